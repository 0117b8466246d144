"""Rules for making arrays. Those that take no array reach the trace through `like=`."""

from typing import Any

import numpy as np

from jitind.tracing.array import Array, as_array, lift, result_type
from jitind.tracing.dispatch import Traced, rule
from jitind.tracing.number import to_size
from jitind.tracing.trace import Trace
from jitind.values import Size


def to_sizes(shape: Any) -> list[int | Size]:
    is_list = isinstance(shape, tuple | list) or getattr(shape, "ndim", 0) > 0
    return [to_size(size) for size in (shape if is_list else [shape])]


@rule(np.full)
def _full(trace: Trace, shape: Any, fill_value: Any, dtype: Any = None, **_layout: Any) -> Array:
    value = lift(trace, fill_value, result_type(trace, fill_value) if dtype is None else dtype)
    array = Array(trace, trace.graph.expand(value, to_sizes(shape)))
    array.is_scalar = False
    return array


@rule(np.full_like)
def _full_like(
    trace: Trace, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None
) -> Array:
    x = as_array(trace, a)
    dtype = x.dtype if dtype is None else dtype
    return _full(trace, x.shape if shape is None else shape, fill_value, dtype)


def _add_filled(fill: int, plain: Any, like: Any) -> None:
    @rule(plain)
    def make(trace: Trace, shape: Any, dtype: Any = None, **_layout: Any) -> Array:
        return _full(trace, shape, fill, np.dtype(dtype))

    @rule(like)
    def make_like(trace: Trace, a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
        return _full_like(trace, a, fill, dtype, shape=shape)


_add_filled(0, np.zeros, np.zeros_like)
_add_filled(0, np.empty, np.empty_like)
_add_filled(1, np.ones, np.ones_like)


@rule(np.arange)
def _arange(trace: Trace, *bounds: Any, dtype: Any = None) -> Array:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not any(isinstance(bound, Traced) for bound in bounds):
        return as_array(trace, np.arange(start, stop, step, dtype=dtype))
    g = trace.graph
    start, stop, step = map(to_size, (start, stop, step))
    count = g.size_max(g.size_ceil_div(g.size_sub(stop, start), step), 0)
    steps = Array(trace, g.arange(0, count, 1, int) * step + start)
    return Array(trace, lift(trace, steps, dtype or int))


@rule(np.asarray, np.asanyarray)
def _asarray(trace: Trace, a: Any, dtype: Any = None) -> Array:
    x = as_array(trace, a)
    return x if dtype is None else _astype(trace, x, dtype, copy=False)


@rule(np.astype)
def _astype(trace: Trace, x: Any, dtype: Any, *, copy: bool = True) -> Array:
    return x if x.dtype == dtype and not copy else Array(trace, lift(trace, x, dtype))


@rule(np.copy)
def _copy(trace: Trace, a: Any) -> Array:
    return Array(trace, as_array(trace, a).value)
