"""Rules for the rest of NumPy's functions: choosing, rearranging, joining and products."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from jitind._enums import PadMode
from jitind.errors import UnsupportedError
from jitind.tracing.array import Array, Reshaped, View, as_array, lift, result_type
from jitind.tracing.creation import to_sizes
from jitind.tracing.dispatch import rule
from jitind.tracing.indexing import add_axis, flip_axes, positions
from jitind.tracing.number import to_size
from jitind.tracing.trace import Trace

_PAD_MODES = {
    "constant": PadMode.CONSTANT,
    "reflect": PadMode.REFLECT,
    "edge": PadMode.REPLICATE,
    "wrap": PadMode.CIRCULAR,
}


def _along(x: Array, axis: int, item: Any) -> Any:
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), item)]


# ---- Asking

rule(np.shape)(lambda trace, a: as_array(trace, a).shape)
rule(np.ndim)(lambda trace, a: as_array(trace, a).ndim)
rule(np.size)(lambda trace, a: as_array(trace, a).size)
rule(np.result_type)(lambda trace, *operands: result_type(trace, *operands))

# ---- Choosing


@rule(np.where)
def _where(trace: Trace, condition: Any, *choices: Any) -> Any:
    if not choices:
        return _nonzero(trace, condition)
    dtype = result_type(trace, *choices)
    a, b = (lift(trace, choice, dtype) for choice in choices)
    return Array(trace, trace.graph.where(lift(trace, condition, bool), a, b))


@rule(np.nonzero)
def _nonzero(trace: Trace, a: Any) -> tuple[Array, ...]:
    return tuple(Array(trace, axis) for axis in positions(trace.graph, as_array(trace, a).value))


@rule(np.clip)
def _clip(
    trace: Trace, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    x = np.copy(as_array(trace, a))
    for bound, ufunc in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
        x = x if bound is None else ufunc(x, bound)
    return x


@rule(np.round, np.around)
def _round(trace: Trace, a: Any, decimals: int = 0) -> Any:
    x = as_array(trace, a)
    scale = 10.0 ** abs(operator.index(decimals))
    if decimals < 0:
        return (np.rint(x / scale) * scale).astype(x.dtype)
    return np.rint(x * scale) / scale if x.dtype.kind == "f" else np.copy(x)


def _diagonals(x: Array) -> Any:
    rows, columns = (np.arange(size, like=x) for size in (x.shape[-2], x.shape[-1]))
    return columns - rows[:, None]


rule(np.tril)(lambda trace, m, k=0: np.where(_diagonals(m) <= k, m, m.dtype.type(0)))
rule(np.triu)(lambda trace, m, k=0: np.where(_diagonals(m) >= k, m, m.dtype.type(0)))


@rule(np.take)
def _take(trace: Trace, a: Any, indices: Any, axis: int | None = None) -> Any:
    x = as_array(trace, a)
    indices = as_array(trace, indices).astype(np.intp)
    return np.copy(_along(x.ravel() if axis is None else x, axis or 0, indices))


@rule(np.take_along_axis)
def _take_along_axis(trace: Trace, arr: Any, indices: Any, axis: int = -1) -> Any:
    x = as_array(trace, arr)
    ranges = [np.arange(size, like=x) for size in x.shape]
    key = [one[(..., *[None] * (x.ndim - 1 - place))] for place, one in enumerate(ranges)]
    key[normalize_axis_index(axis, x.ndim)] = indices
    return x[tuple(key)]


# ---- Rearranging


@rule(np.reshape)
def _reshape(trace: Trace, a: Any, shape: Any) -> Array:
    x = as_array(trace, a)
    return Reshaped(x, trace.graph.reshape(x.value, to_sizes(shape)))


@rule(np.ravel)
def _ravel(trace: Trace, a: Any) -> Array:
    return _reshape(trace, a, [as_array(trace, a).size])


@rule(np.transpose)
def _transpose(trace: Trace, a: Any, axes: Any = None) -> Array:
    g, x = trace.graph, as_array(trace, a)
    order = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return View(x, lambda base: g.permute(base, order), lambda _, new: g.permute(new, inverse))


@rule(np.swapaxes)
def _swapaxes(trace: Trace, a: Any, axis1: int, axis2: int) -> Array:
    order = list(range(a.ndim))
    axis1, axis2 = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    order[axis1], order[axis2] = axis2, axis1
    return _transpose(trace, a, order)


@rule(np.moveaxis)
def _moveaxis(trace: Trace, a: Any, source: Any, destination: Any) -> Array:
    labelled = np.broadcast_to(0, range(1, a.ndim + 1))
    moved = np.moveaxis(labelled, source, destination)
    return _transpose(trace, a, [label - 1 for label in moved.shape])


@rule(np.expand_dims)
def _expand_dims(trace: Trace, a: Any, axis: Any) -> Array:
    x = as_array(trace, a)
    for new in sorted(normalize_axis_tuple(axis, x.ndim + np.size(axis))):
        x = add_axis(x, new)
    return x


@rule(np.squeeze)
def _squeeze(trace: Trace, a: Any, axis: Any = None) -> Any:
    g, x = trace.graph, as_array(trace, a)
    axes = [place for place, size in enumerate(x.shape) if size == 1] if axis is None else axis
    axes = normalize_axis_tuple(axes, x.ndim)
    for place in axes:
        g.check(g.size_eq(x.value.shape[place], 1), "squeeze: the axis must have size 1")
    return x[(*[0 if place in axes else slice(None) for place in range(x.ndim)], ...)]


@rule(np.broadcast_to)
def _broadcast_to(trace: Trace, array: Any, shape: Any) -> Array:
    sizes = to_sizes(shape)
    return View(as_array(trace, array), lambda base: trace.graph.expand(base, sizes), None)


@rule(np.flip)
def _flip(trace: Trace, m: Any, axis: Any = None) -> Array:
    return flip_axes(m, list(range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)))


@rule(np.roll)
def _roll(trace: Trace, a: Any, shift: Any, axis: int | None = None) -> Any:
    x = as_array(trace, a)
    if axis is None:
        return np.copy(_roll(trace, x.ravel(), shift, 0).reshape(x.shape))
    if not isinstance(axis, int) or isinstance(shift, tuple | list):
        raise UnsupportedError("jit cannot trace numpy.roll over several axes")
    size = x.shape[axis]
    return np.take(x, (np.arange(size, like=x) - shift) % np.maximum(size, 1), axis)


@rule(np.tile)
def _tile(trace: Trace, a: Any, reps: Any) -> Array:
    x, counts = as_array(trace, a), to_sizes(reps)
    return Array(trace, trace.graph.repeat(x.value, [*[1] * (x.ndim - len(counts)), *counts]))


@rule(np.repeat)
def _repeat(trace: Trace, a: Any, repeats: Any, axis: int | None = None) -> Array:
    if np.ndim(repeats) > 0:
        raise UnsupportedError("jit cannot trace numpy.repeat with a count for each element")
    g, x = trace.graph, as_array(trace, a)
    x = x.ravel() if axis is None else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    sizes = [*[-1] * (axis + 1), to_size(repeats), *[-1] * (x.ndim - axis - 1)]
    return Array(trace, g.flatten(g.expand(g.unsqueeze(x.value, axis + 1), sizes), axis, axis + 1))


@rule(np.pad)
def _pad(
    trace: Trace, array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Array:
    if mode not in _PAD_MODES or np.ndim(constant_values) > 0:
        raise UnsupportedError(f"jit traces numpy.pad with one value, in modes {list(_PAD_MODES)}")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    fill = lift(trace, constant_values, array.dtype) if mode == "constant" else None
    amounts = to_sizes(widths[::-1].ravel())
    return Array(trace, trace.graph.pad(array.value, amounts, _PAD_MODES[mode], fill))


@rule(np.diff)
def _diff(trace: Trace, a: Any, n: int = 1, axis: int = -1) -> Any:
    subtract = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = subtract(_along(a, axis, slice(1, None)), _along(a, axis, slice(-1)))
    return a


# ---- Joining and splitting


@rule(np.concatenate)
def _concatenate(trace: Trace, arrays: Any, axis: int | None = 0) -> Array:
    parts = [as_array(trace, part) for part in arrays]
    dtype = result_type(trace, *parts)
    values = [lift(trace, part.ravel() if axis is None else part, dtype) for part in parts]
    return Array(trace, trace.graph.concat(values, axis or 0))


@rule(np.stack)
def _stack(trace: Trace, arrays: Any, axis: int = 0) -> Array:
    return _concatenate(trace, [_expand_dims(trace, part, axis) for part in arrays], axis)


def _with_rank(trace: Trace, arrays: Any, rank: int) -> list[Array]:
    parts = [as_array(trace, part) for part in arrays]
    return [part[(*[None] * (rank - part.ndim), ...)] for part in parts]


@rule(np.vstack)
def _vstack(trace: Trace, tup: Any) -> Array:
    return _concatenate(trace, _with_rank(trace, tup, 2))


@rule(np.hstack)
def _hstack(trace: Trace, tup: Any) -> Array:
    parts = _with_rank(trace, tup, 1)
    return _concatenate(trace, parts, min(parts[0].ndim - 1, 1))


@rule(np.split)
def _split(trace: Trace, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    cuts = indices_or_sections
    if not hasattr(cuts, "__len__"):
        g, count, size = trace.graph, operator.index(cuts), ary.shape[axis]
        g.check(g.size_eq(to_size(size % count), 0), "split: the pieces must be equal")
        cuts = [size // count * piece for piece in range(1, count)]
    return [_along(ary, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


# ---- Products


@rule(np.dot)
def _dot(trace: Trace, a: Any, b: Any) -> Any:
    a, b = as_array(trace, a), as_array(trace, b)
    if a.ndim > 1 and b.ndim > 2:
        raise UnsupportedError("jit cannot trace numpy.dot of stacks of matrices: use @")
    return a * b if 0 in (a.ndim, b.ndim) else a @ b


@rule(np.outer)
def _outer(trace: Trace, a: Any, b: Any) -> Any:
    return np.multiply.outer(_ravel(trace, a), _ravel(trace, b))
