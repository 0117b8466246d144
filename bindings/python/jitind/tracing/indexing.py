"""Rules for x[key] and x[key] = y. Basic indices make views, to which any arrays then apply."""

import operator
from typing import Any

import numpy as np

from jitind._enums import Combine
from jitind.errors import UnsupportedError
from jitind.graph import Graph
from jitind.tracing.array import Array, View, as_array, lift, result_type
from jitind.tracing.dispatch import Traced, rule
from jitind.tracing.number import Number, to_size
from jitind.tracing.trace import Trace
from jitind.values import SizeLike, Value

_FAR = 2**58  # beyond any axis

_COMBINES = {
    np.add: Combine.ADD,
    np.multiply: Combine.MUL,
    np.maximum: Combine.MAX,
    np.minimum: Combine.MIN,
}

# ---- Views of one axis


def _from_start(g: Graph, x: Value, axis: int, index: SizeLike) -> SizeLike:
    return g.size_select(g.size_lt(index, 0), g.size_add(index, g.size_of(x, axis)), index)


def add_axis(x: Array, axis: int) -> View:
    g = x.trace.graph
    return View(x, lambda base: g.unsqueeze(base, axis), lambda _, new: g.squeeze(new, axis))


def flip_axes(x: Array, axes: list[int]) -> View:
    def flip(value: Value) -> Value:
        return x.trace.graph.flip(value, axes) if axes else value

    return View(x, flip, lambda _, new: flip(new))


def _select(x: Array, axis: int, index: SizeLike) -> View:
    g = x.trace.graph

    def write(base: Value, new: Value) -> Value:
        start = _from_start(g, base, axis, index)
        return g.slice_scatter(base, g.unsqueeze(new, axis), axis, start)

    return View(x, lambda base: g.select(base, axis, index), write)


def _bound(number: Any, default: int, *, mirrored: bool) -> SizeLike:
    if number is None:
        return default
    size = to_size(number)
    size = min(max(size, -_FAR), _FAR) if isinstance(size, int) else size
    return -1 - size if mirrored else size


def _slice(x: Array, axis: int, item: slice) -> Array:
    g = x.trace.graph
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    x = flip_axes(x, [axis]) if step < 0 else x
    if item.start is None and item.stop is None and abs(step) == 1:
        return x
    start = _bound(item.start, 0, mirrored=step < 0)
    stop = _bound(item.stop, 2**63 - 1, mirrored=step < 0)

    def write(base: Value, new: Value) -> Value:
        first = g.size_max(_from_start(g, base, axis, start), 0)
        return g.slice_scatter(base, new, axis, g.size_min(first, g.size_of(base, axis)), abs(step))

    return View(x, lambda base: g.slice(base, axis, start, stop, abs(step)), write)


# ---- Keys


def _read_item(trace: Trace, item: Any) -> Any:
    """Leaves basic indices as they are, and makes the others arrays."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if type(item) is int or (isinstance(item, Number) and item.kind is int):
        return item
    if not isinstance(item, Traced):
        item = np.asarray(item)
        item = item.astype(np.intp) if item.size == 0 and item.dtype.kind == "f" else item
        if item.ndim == 0 and item.dtype.kind in "iu":
            return int(item)
    array = as_array(trace, item)
    if array.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if array.dtype.kind == "b" and array.ndim == 0:
        raise UnsupportedError("jit cannot trace indexing by a single bool")
    return array


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype.kind == "b"


def _is_array(item: Any) -> bool:
    return isinstance(item, Array) and item.ndim > 0


def _read_key(x: Array, key: Any) -> list[Any]:
    """The items of a key, with colons for its ellipsis."""
    items = [_read_item(x.trace, item) for item in (key if isinstance(key, tuple) else [key])]
    ellipses = [place for place, item in enumerate(items) if item is ...]
    used = sum(item.ndim if _is_mask(item) else item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > x.ndim:
        raise IndexError(f"too many indices for an array of rank {x.ndim}: {used}")
    for place in ellipses:
        if used == x.ndim and 1 < place < len(items) - 1 and any(map(_is_array, items)):
            raise UnsupportedError("jit cannot trace an empty ellipsis among arrays of indices")
        items[place : place + 1] = [slice(None)] * (x.ndim - used)
    return items


def _check_mask(g: Graph, x: Value, axis: int, mask: Value) -> None:
    for size, due in zip(mask.shape, x.shape[axis:], strict=False):
        g.check(g.size_eq(size, due), "a boolean index does not match the indexed array")


def positions(g: Graph, mask: Value) -> list[Value]:
    found = g.nonzero(mask)
    return [g.select(found, 1, axis) for axis in range(mask.rank)]


def _narrow(x: Array, items: list[Any]) -> tuple[Array, list[Value | None]]:
    """The view that the basic items give, and the indices into it, if there are any arrays."""
    g = x.trace.graph
    has_arrays = any(map(_is_array, items))
    indices: list[Value | None] = []
    for item in items:
        axis = len(indices)
        if item is None or isinstance(item, slice):
            x = add_axis(x, axis) if item is None else _slice(x, axis, item)
            indices.append(None)
        elif _is_mask(item):
            _check_mask(g, x.value, axis, item.value)
            indices += positions(g, item.value)
        elif has_arrays:
            indices.append(as_array(x.trace, item).value)
        else:
            x = _select(x, axis, to_size(item))
    return x, indices if has_arrays else []


@rule(operator.getitem)
def _get(trace: Trace, x: Array, key: Any) -> Array:
    view, indices = _narrow(x, _read_key(x, key))
    if indices:
        return Array(trace, trace.graph.index(view.value, indices))
    has_ellipsis = any(item is ... for item in (key if isinstance(key, tuple) else [key]))
    return view if view.ndim > 0 or has_ellipsis else Array(trace, view.value)


@rule(operator.setitem)
def _set(trace: Trace, x: Array, key: Any, source: Any) -> None:
    g = trace.graph
    items = _read_key(x, key)
    value = lift(trace, source, x.dtype)
    if len(items) == 1 and _is_mask(items[0]) and value.rank == 0:
        _check_mask(g, x.value, 0, items[0].value)
        mask = items[0][(..., *[None] * (x.ndim - items[0].ndim))]
        x.assign(Array(trace, g.where(mask.value, value, x.value)))
        return
    view, indices = _narrow(x, items)
    if indices:
        view.store(g.index_put(view.value, indices, value))
    else:
        view.assign(Array(trace, value))


@rule(np.ufunc.at)
def _at(trace: Trace, ufunc: Any, x: Any, key: Any, source: Any) -> None:
    if ufunc not in _COMBINES or not isinstance(x, Array):
        raise UnsupportedError(f"jit cannot trace {ufunc.__name__}.at on {x!r}")
    view, indices = _narrow(x, _read_key(x, key))
    if not indices:
        ufunc(view, source, out=view)
        return
    if result_type(trace, x, source).kind != x.dtype.kind:
        raise UnsupportedError(f"jit cannot trace {ufunc.__name__}.at of {source!r} into {x!r}")
    value = lift(trace, source, x.dtype)
    view.store(trace.graph.index_put(view.value, indices, value, _COMBINES[ufunc]))
