"""Rules for ufuncs. NumPy picks the dtypes, and every operand is cast before jitind sees it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitind._enums import DType
from jitind.errors import TraceError, UnsupportedError
from jitind.graph import Graph
from jitind.tracing.array import Array, as_array, cast, is_weak, lift
from jitind.tracing.dispatch import rule
from jitind.tracing.number import kind_of
from jitind.tracing.trace import Trace
from jitind.values import Value

_FLOATS = DType.F16, DType.F32, DType.F64


def _unless_bool(build: Callable[[Graph, Value], Value]) -> Callable[[Graph, Value], Value]:
    return lambda g, x: x if x.dtype == DType.BOOL else build(g, x)


def _sign(g: Graph, x: Value) -> Value:
    return g.where(g.isnan(x), x, g.sign(x)) if x.dtype in _FLOATS else g.sign(x)


def _logaddexp(g: Graph, a: Value, b: Value) -> Value:
    """Equal operands are a case apart, since infinities have no difference."""
    return g.where(a == b, a + math.log(2), g.maximum(a, b) + g.log1p(g.exp(-abs(a - b))))


_SAME_NAME = (
    "add exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh isnan isinf isfinite "
    "signbit remainder fmod hypot copysign nextafter maximum minimum fmax fmin logical_and "
    "logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor matmul"
)

_COMPARISONS: dict[Any, Callable[..., Value]] = {
    np.equal: Graph.eq,
    np.not_equal: Graph.ne,
    np.less: Graph.lt,
    np.less_equal: Graph.le,
    np.greater: Graph.gt,
    np.greater_equal: Graph.ge,
}

_BUILDERS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(Graph, name) for name in _SAME_NAME.split()},
    **{getattr(np, f"arc{name}"): getattr(Graph, f"a{name}") for name in ("sin", "cos", "tan")},
    **{getattr(np, f"arc{name}h"): getattr(Graph, f"a{name}h") for name in ("sin", "cos", "tan")},
    **_COMPARISONS,
    np.arctan2: Graph.atan2,
    np.subtract: Graph.sub,
    np.multiply: Graph.mul,
    np.divide: Graph.div,
    np.floor_divide: Graph.floor_div,
    np.power: Graph.pow,
    np.float_power: Graph.pow,
    np.negative: Graph.neg,
    np.fabs: Graph.abs,
    np.rint: Graph.round,
    np.invert: Graph.bitwise_not,
    np.left_shift: Graph.shift_left,
    np.right_shift: Graph.shift_right,
    np.absolute: _unless_bool(Graph.abs),
    np.floor: _unless_bool(Graph.floor),
    np.ceil: _unless_bool(Graph.ceil),
    np.trunc: _unless_bool(Graph.trunc),
    np.sign: _sign,
    np.logaddexp: _logaddexp,
    np.positive: lambda _, x: x,
    np.square: lambda _, x: x * x,
    np.reciprocal: lambda g, x: g.reciprocal(x) if x.dtype in _FLOATS else g.trunc_div(1, x),
    np.divmod: lambda _, a, b: (a // b, a % b),
    **dict.fromkeys((np.deg2rad, np.radians), lambda _, x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda _, x: x * (180 / math.pi)),
}


def _compare_integers(trace: Trace, ufunc: Any, a: Any, b: Any) -> Value:
    """Compares by worth, where no one dtype need hold both operands."""
    graph, compare = trace.graph, _COMPARISONS[ufunc]
    arrays = as_array(trace, a), as_array(trace, b)
    wide = [cast(trace, x.value, np.int64) for x in arrays]
    if np.uint64 not in [x.dtype for x in arrays]:
        return compare(graph, *wide)
    signs = [graph.cast(x.dtype.kind == "u" or x.value >= 0, int) for x in arrays]
    unsigned = [graph.cast(x, np.uint64) for x in wide]
    return graph.where(signs[0] == signs[1], compare(graph, *unsigned), compare(graph, *signs))


def _fits(x: Any, dtype: Any) -> bool:
    """Whether an integer operand keeps its worth in the dtype."""
    if type(x) is int:
        return np.iinfo(dtype).min <= x <= np.iinfo(dtype).max
    return np.can_cast(kind_of(x) if is_weak(x) else x.dtype, dtype)


def _resolve(ufunc: Any, operands: list[Any], dtype: Any) -> tuple[Any, ...]:
    given = [kind_of(x) if is_weak(x) else x.dtype for x in operands]
    given = [np.dtype(bool) if kind is bool else kind for kind in given]
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    return ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)


def _compute(trace: Trace, ufunc: Any, inputs: tuple[Any, ...], dtype: Any) -> list[Array]:
    if ufunc not in _BUILDERS:
        raise UnsupportedError(f"jit cannot trace the ufunc {ufunc.__name__}")
    operands = [x if is_weak(x) else as_array(trace, x) for x in inputs]
    dtypes = _resolve(ufunc, operands, dtype)
    compares_integers = ufunc in _COMPARISONS and dtypes[0].kind in "iu"
    if compares_integers and not all(_fits(x, dtypes[0]) for x in operands):
        return [Array(trace, _compare_integers(trace, ufunc, *operands))]
    values: list[Any] = [lift(trace, x, kind) for x, kind in zip(operands, dtypes, strict=False)]
    if ufunc is np.power and type(operands[1]) in (int, float):
        values[1] = operands[1]  # a literal, so that small powers become products
    results = _BUILDERS[ufunc](trace.graph, *values)
    results = results if ufunc.nout > 1 else [results]
    return [
        Array(trace, cast(trace, *pair)) for pair in zip(results, dtypes[ufunc.nin :], strict=True)
    ]


def _write_out(name: str, result: Array, out: Any) -> Array:
    if out is None:
        return result
    if not isinstance(out, Array):
        raise TraceError(
            f"{name} cannot write a traced result into an ordinary array: "
            "write `a = a + b` for `a += b`, or make the array with np.zeros_like(x)"
        )
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result of {name} from {result.dtype} to {out.dtype}")
    if result.ndim > out.ndim:
        raise ValueError(f"the result of {name} has rank {result.ndim}, not {out.ndim}")
    out.assign(result)
    return out


@rule(np.ufunc.__call__)
def _call(trace: Trace, ufunc: Any, *inputs: Any, out: Any = None, dtype: Any = None) -> Any:
    results = _compute(trace, ufunc, inputs, dtype)
    pairs = zip(results, out or [None] * ufunc.nout, strict=True)
    written = tuple(_write_out(ufunc.__name__, *pair) for pair in pairs)
    return written if ufunc.nout > 1 else written[0]


@rule(np.ufunc.outer)
def _outer(trace: Trace, ufunc: Any, a: Any, b: Any) -> Any:
    b = as_array(trace, b)
    return ufunc(as_array(trace, a)[(..., *[None] * b.ndim)], b)
