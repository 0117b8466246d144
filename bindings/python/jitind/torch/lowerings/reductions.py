"""Reductions, scans and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jitind
from jitind import Graph, Value

from .registry import (
    FLOATS,
    Call,
    Lowering,
    cast,
    equals,
    lower_directly,
    lowers,
    widen,
    with_axis,
)
from .sizes import Extent

Axes = int | Sequence[int] | None


def _listed(axes: Axes) -> Sequence[int]:
    return [axes] if isinstance(axes, int) else axes or []


def _reduction(builder: str) -> Lowering:
    """These convert to the result's dtype before they reduce."""

    def lower(c: Call, x: Value, axes: Axes = None, keep: bool = False) -> Value:
        return getattr(c.g, builder)(cast(c.g, x, c.dtype), _listed(axes), keep)

    return lower


def _truth(builder: str) -> Lowering:
    def lower(c: Call, x: Value, axes: Axes = None, keep: bool = False) -> Value:
        x = cast(c.g, x, jitind.bool)
        return x if axes == [] else getattr(c.g, builder)(x, _listed(axes), keep)

    return lower


def _scan(builder: str) -> Lowering:
    return lambda c, x, axis: getattr(c.g, builder)(cast(c.g, x, c.dtype), axis)


def _place(builder: str) -> Lowering:
    def lower(c: Call, x: Value, axis: int | None, keep: bool) -> Value:
        if axis is not None:
            return getattr(c.g, builder)(x, axis, keep)
        place = getattr(c.g, builder)(c.g.reshape(x, [-1]), 0, False)
        return c.g.reshape(place, [1] * c.result.ndim)

    return lower


for _name in ("sum", "prod", "mean", "amax", "amin", "logsumexp"):
    lowers(_name)(_reduction(_name))
for _name in ("any", "all"):
    lowers(_name)(_truth(_name))
for _name in ("cumsum", "cumprod", "logcumsumexp"):
    lowers(_name)(_scan(_name))
for _name in ("max", "min"):
    lowers(f"{_name}.default")(_reduction(f"a{_name}"))
    lowers(f"arg{_name}")(_place(f"arg{_name}"))
    lower_directly(_name, f"{_name}.dim")
    lower_directly(f"cum{_name}", f"cum{_name}")


@lowers("aminmax")
def extremes(c: Call, x: Value, dim: Axes, keepdim: bool) -> tuple[Value, Value]:
    return c.g.amin(x, _listed(dim), keepdim), c.g.amax(x, _listed(dim), keepdim)


def spread(builder: str, with_mean: bool) -> Lowering:
    def lower(c: Call, x: Value, axes: Axes, correction: float | None, keepdim: bool) -> Any:
        correction = 1 if correction is None else correction
        result = getattr(c.g, builder)(x, _listed(axes), keepdim, correction)
        return (result, c.g.mean(x, _listed(axes), keepdim)) if with_mean else result

    return lower


for _name in ("var", "std"):
    lowers(f"{_name}.correction")(spread(_name, False))
    lowers(f"{_name}_mean.correction")(spread(_name, True))


def vector_norm(g: Graph, x: Value, order: float, axes: Sequence[int], keep: bool) -> Value:
    sizes = g.abs(widen(g, x))
    if order == 0:
        return g.sum(cast(g, g.ne(x, 0), sizes.dtype), axes, keep)
    if math.isinf(order):
        return (g.amax if order > 0 else g.amin)(sizes, axes, keep)
    return g.pow(g.sum(g.pow(sizes, order), axes, keep), 1 / order)


@lowers("linalg_vector_norm")
def norm(c: Call, x: Value, order: float, axes: Axes, keep: bool) -> Value:
    return vector_norm(c.g, cast(c.g, x, c.dtype), order, _listed(axes), keep)


# ---- Softmax


def _softmax(builder: str) -> Lowering:
    return lambda c, x, axis, *_: getattr(c.g, builder)(cast(c.g, x, c.dtype), axis)


lowers("_softmax", "softmax.int")(_softmax("softmax"))
lowers("_log_softmax", "log_softmax.int")(_softmax("log_softmax"))


@lowers("_safe_softmax")
def safe_softmax(c: Call, x: Value, axis: int) -> Value:
    g = c.g
    hidden = g.all(g.eq(x, -math.inf), [axis], True)
    return g.where(hidden, 0, g.softmax(cast(g, x, c.dtype), axis))


@lowers("_softmax_backward_data")
def softmax_backward(c: Call, gradient: Value, y: Value, axis: int, dtype: object) -> Value:
    gradient = widen(c.g, gradient)
    return y * (gradient - c.g.sum(gradient * y, [axis], True))


@lowers("_log_softmax_backward_data")
def log_softmax_backward(c: Call, gradient: Value, y: Value, axis: int, dtype: object) -> Value:
    gradient = widen(c.g, gradient)
    return gradient - c.g.exp(widen(c.g, y)) * c.g.sum(gradient, [axis], True)


# ---- Sorting. It is always stable.

lower_directly("sort", "sort.default")


@lowers("sort.stable")
def stable_sort(c: Call, x: Value, stable: bool, dim: int, descending: bool) -> Sequence[Value]:
    return c.g.sort(x, dim, descending)


@lowers("topk")
def topk(c: Call, x: Value, k: Extent, axis: int, largest: bool, _: bool) -> Sequence[Value]:
    return c.g.topk(x, k, axis, largest)


def _ranked(g: Graph, x: Value, axis: int, keep: bool, rank: Value) -> list[Value]:
    """The element that sorting puts at `rank`, and its place. `rank` keeps the axis."""
    found = [g.gather(part, axis, rank) for part in g.sort(x, axis, False)]
    return found if keep or x.rank == 0 else [g.squeeze(part, axis) for part in found]


def _nan_count(g: Graph, x: Value, axis: int) -> Value:
    return g.sum(g.isnan(x), [axis], True)


@lowers("kthvalue.default")
def kth_value(c: Call, x: Value, k: Extent, axis: int, keep: bool) -> list[Value]:
    shape = _nan_count(c.g, x, axis).shape
    return _ranked(c.g, x, axis, keep, c.g.full(shape, k - 1, jitind.i64))


@lowers("median.dim")
def median(c: Call, x: Value, axis: int, keep: bool) -> list[Value]:
    g = c.g
    length, nans = with_axis(g, x).shape[axis], _nan_count(g, x, axis)
    return _ranked(g, x, axis, keep, g.where(g.gt(nans, 0), length - nans, (length - 1) // 2))


@lowers("nanmedian.dim")
def median_of_numbers(c: Call, x: Value, axis: int, keep: bool) -> list[Value]:
    g = c.g
    last = with_axis(g, x).shape[axis] - 1 - _nan_count(g, x, axis)
    return _ranked(g, x, axis, keep, g.floor_div(g.maximum(last, 0), 2))


def _median_of_all(along_axis: Lowering) -> Lowering:
    def lower(c: Call, x: Value) -> Value:
        if equals(math.prod(x.shape), 0) and x.dtype in FLOATS:
            return c.g.full([], math.nan, x.dtype)
        return along_axis(c, c.g.reshape(x, [-1]), 0, False)[0]

    return lower


lowers("median.default")(_median_of_all(median))
lowers("nanmedian.default")(_median_of_all(median_of_numbers))
