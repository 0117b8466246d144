"""Rules for reductions, scans and sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from jitind.errors import UnsupportedError
from jitind.graph import Graph
from jitind.tracing.array import Array, as_array, cast, lift
from jitind.tracing.dispatch import rule
from jitind.tracing.trace import Trace
from jitind.values import Value

_REDUCERS: dict[Any, Callable[..., Value]] = {
    np.add: Graph.sum,
    np.multiply: Graph.prod,
    np.maximum: Graph.amax,
    np.minimum: Graph.amin,
    np.logical_or: Graph.any,
    np.logical_and: Graph.all,
    np.logaddexp: Graph.logsumexp,
}

_SCANS: dict[Any, Callable[..., Value]] = {
    np.add: Graph.cumsum,
    np.multiply: Graph.cumprod,
    np.maximum: lambda g, x, axis: g.cummax(x, axis)[0],
    np.minimum: lambda g, x, axis: g.cummin(x, axis)[0],
    np.logaddexp: Graph.logcumsumexp,
}


def _over_axes(
    x: Array, build: Callable[..., Value], dtype: Any, axis: Any, keep: bool, *rest: Any
) -> Array:
    trace = x.trace
    value = lift(trace, x, dtype)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if not axes:  # to jitind, no axes would mean all of them
        value, axes, keep = trace.graph.unsqueeze(value, 0), (0,), False
    return Array(trace, cast(trace, build(trace.graph, value, axes, keep, *rest), dtype))


def _result_dtype(function: Any, x: Array, dtype: Any) -> Any:
    return function(np.ones(1, x.dtype), dtype=dtype).dtype


def _flat_or_axis(trace: Trace, a: Any, axis: Any) -> tuple[Array, int]:
    x = as_array(trace, a)
    return (np.ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


@rule(np.ufunc.reduce)
def _reduce(
    trace: Trace, ufunc: Any, a: Any, axis: Any = 0, dtype: Any = None, keepdims: bool = False
) -> Array:
    if ufunc not in _REDUCERS:
        raise UnsupportedError(f"jit cannot trace {ufunc.__name__}.reduce")
    x = as_array(trace, a)
    return _over_axes(x, _REDUCERS[ufunc], _result_dtype(ufunc.reduce, x, dtype), axis, keepdims)


@rule(np.ufunc.accumulate)
def _accumulate(trace: Trace, ufunc: Any, a: Any, axis: Any = 0, dtype: Any = None) -> Array:
    if ufunc not in _SCANS:
        raise UnsupportedError(f"jit cannot trace {ufunc.__name__}.accumulate")
    x, axis = _flat_or_axis(trace, a, axis)
    dtype = _result_dtype(ufunc.accumulate, x, dtype)
    return Array(trace, cast(trace, _SCANS[ufunc](trace.graph, lift(trace, x, dtype), axis), dtype))


def _add_reduction(ufunc: Any, *functions: Any) -> None:
    @rule(*functions)
    def _(trace: Trace, a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
        return _reduce(trace, ufunc, a, axis, None, keepdims)


def _add_arithmetic(ufunc: Any, reduction: Any, scan: Any) -> None:
    @rule(reduction)
    def reduce(
        trace: Trace, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
    ) -> Array:
        return _reduce(trace, ufunc, a, axis, dtype, keepdims)

    @rule(scan)
    def accumulate(trace: Trace, a: Any, axis: Any = None, dtype: Any = None) -> Array:
        return _accumulate(trace, ufunc, a, axis, dtype)


def _add_spread(function: Any, build: Callable[..., Value]) -> None:
    @rule(function)
    def _(
        trace: Trace,
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Array:
        x = as_array(trace, a)
        return _over_axes(x, build, _result_dtype(np.mean, x, dtype), axis, keepdims, ddof)


def _add_search(function: Any, build: Callable[..., Value]) -> None:
    @rule(function)
    def _(trace: Trace, a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
        x, along = _flat_or_axis(trace, a, axis)
        found = build(trace.graph, x.value, along, keepdims)
        if keepdims and axis is None:
            found = trace.graph.reshape(found, [1] * a.ndim)
        return Array(trace, found)


def _add_sort(function: Any, result: int) -> None:
    @rule(function)
    def _(trace: Trace, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
        x, axis = _flat_or_axis(trace, a, axis)
        return Array(trace, trace.graph.sort(x.value, axis)[result])


_add_reduction(np.maximum, np.max, np.amax)
_add_reduction(np.minimum, np.min, np.amin)
_add_reduction(np.logical_or, np.any)
_add_reduction(np.logical_and, np.all)
_add_arithmetic(np.add, np.sum, np.cumsum)
_add_arithmetic(np.multiply, np.prod, np.cumprod)
_add_spread(np.var, Graph.var)
_add_spread(np.std, Graph.std)
_add_search(np.argmax, Graph.argmax)
_add_search(np.argmin, Graph.argmin)
_add_sort(np.sort, 0)
_add_sort(np.argsort, 1)


@rule(np.mean)
def _mean(
    trace: Trace, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Array:
    x = as_array(trace, a)
    return _over_axes(x, Graph.mean, _result_dtype(np.mean, x, dtype), axis, keepdims)


@rule(np.count_nonzero)
def _count_nonzero(trace: Trace, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(as_array(trace, a) != 0, axis, keepdims=keepdims)


@rule(np.linalg.norm)
def _norm(trace: Trace, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(trace, x)
    x = x if x.dtype.kind == "f" else x.astype(float)
    is_vector = isinstance(axis, int) or (axis is None and x.ndim == 1)
    if ord is None or (is_vector and ord == 2):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if is_vector and ord in (1, np.inf):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    raise UnsupportedError(f"jit cannot trace numpy.linalg.norm with ord={ord!r} over these axes")
