"""Ops that read or write at positions held in tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jitind
from jitind import Combine, Graph, Value

from .registry import (
    FLOATS,
    Call,
    Operand,
    along,
    cast,
    equals,
    lower_directly,
    lowers,
    plain_axis,
    with_axis,
    zeros,
)
from .sizes import LARGEST_SIZE, Extent

Indices = Sequence[Value | None]

_COMBINES = {
    None: Combine.REPLACE,
    "add": Combine.ADD,
    "sum": Combine.ADD,
    "mean": Combine.ADD,
    "multiply": Combine.MUL,
    "prod": Combine.MUL,
    "amax": Combine.MAX,
    "amin": Combine.MIN,
}

lower_directly("nonzero", "nonzero")


def _is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (jitind.bool, jitind.u8)


def _without_masks(g: Graph, indices: Indices) -> Indices:
    """Each mask becomes the positions of its true elements, with one index for each axis."""
    expanded: list[Value | None] = []
    for index in indices:
        if index is not None and _is_mask(index):
            found = g.nonzero(index)
            expanded += [g.select(found, 1, axis) for axis in range(index.rank)]
        else:
            expanded.append(index)
    return expanded


@lowers("index.Tensor", "_unsafe_index")
def index(c: Call, x: Value, indices: Indices) -> Value:
    return c.g.index(x, _without_masks(c.g, indices))


@lowers("index_put", "_unsafe_index_put")
def index_put(c: Call, x: Value, indices: Indices, source: Value, accumulate: bool) -> Value:
    g = c.g
    source = cast(g, source, x.dtype)
    mask = indices[-1]
    only_mask = mask is not None and _is_mask(mask) and all(i is None for i in indices[:-1])
    if mask is not None and only_mask and equals(math.prod(source.shape), 1):
        # One value under a mask needs no size that depends on data.
        trailing = x.rank - (len(indices) - 1) - mask.rank
        mask = g.reshape(cast(g, mask, jitind.bool), [*mask.shape, *[1] * trailing])
        source = g.reshape(source, [])
        return g.where(mask, x + source if accumulate else source, x)
    while source.rank and equals(source.shape[0], 1):
        source = g.squeeze(source, 0)
    combine = Combine.ADD if accumulate else Combine.REPLACE
    return g.index_put(x, _without_masks(g, indices), source, combine)


@lowers("index_select.default")
def index_select(c: Call, x: Value, axis: int, indices: Value) -> Value:
    result = c.g.index_select(x, axis, with_axis(c.g, indices))
    return result if x.rank else c.g.reshape(result, [])


@lowers("gather.default")
def gather(c: Call, x: Value, axis: int, indices: Value, sparse_grad: bool) -> Value:
    if equals(math.prod(indices.shape), 0):
        return zeros(c.g, indices.shape, x.dtype)
    return c.g.gather(x, axis, indices)


@lowers("masked_select")
def masked_select(c: Call, x: Value, mask: Value) -> Value:
    g = c.g
    x = g.where(mask, x, x)  # broadcasts
    return index(c, g.reshape(x, [-1]), [g.reshape(g.expand(mask, x.shape), [-1])])


@lowers("masked_scatter")
def masked_scatter(c: Call, x: Value, mask: Value, source: Value) -> Value:
    g = c.g
    x = g.where(mask, x, x)  # broadcasts
    chosen = g.reshape(g.expand(mask, x.shape), [-1])
    # Place 0 is a spare for the elements that are not chosen, since the source may be empty.
    spared = g.pad(g.reshape(source, [-1]), [1, 0], jitind.PadMode.CONSTANT, None)
    return g.where(mask, g.reshape(g.index_select(spared, 0, g.cumsum(chosen, 0)), x.shape), x)


@lowers("masked_scatter_backward")
def masked_scatter_backward(
    c: Call, gradient: Value, mask: Value, shape: Sequence[Extent]
) -> Value:
    g, count = c.g, math.prod(shape)
    chosen = g.reshape(g.expand(mask, gradient.shape), [-1])
    places = g.where(chosen, g.cumsum(chosen, 0) - 1, count)  # the last place is a spare
    empty = zeros(g, [count + 1], gradient.dtype)
    filled = g.scatter(empty, 0, places, g.reshape(gradient, [-1]), Combine.REPLACE)
    return g.reshape(g.narrow(filled, 0, 0, count), shape)


@lowers("bincount")
def bincount(c: Call, x: Value, weights: Value | None, least: Extent) -> Value:
    g = c.g
    if weights is not None and weights.dtype not in (jitind.f32, jitind.f64):
        c.refuse(f"with weights of {c.fake(1).dtype}, for which tracing gives the wrong dtype")
    ends = g.pad(cast(g, x, jitind.i64) + 1, [0, 1], jitind.PadMode.CONSTANT, least)
    empty = zeros(g, [g.item(g.amax(ends, [], False), 0, LARGEST_SIZE)], c.dtype)
    return scatter(c, empty, 0, x, 1 if weights is None else weights, "add")


@lowers("repeat_interleave.Tensor")
def repeat_positions(c: Call, counts: Value, output_size: Extent | None) -> Value:
    """Each position, as many times as its count says."""
    g = c.g
    g.check(g.item(g.all(g.ge(counts, 0), [], False), 0, 1), "a repeat count is negative")
    total = g.item(g.sum(counts, [], False), 0, LARGEST_SIZE)
    if output_size is not None:
        g.check(g.size_eq(total, output_size), "the repeat counts do not add up to output_size")
        total = output_size
    ends = g.scatter(zeros(g, [total + 1], jitind.i64), 0, g.cumsum(counts, 0), 1, Combine.ADD)
    return g.cumsum(g.narrow(ends, 0, 0, total), 0)


@lowers("searchsorted")
def searchsorted(
    c: Call,
    bounds: Value,
    x: Operand,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    """A binary search, unrolled for the longest that the bounds could be."""
    g, length = c.g, bounds.shape[-1]
    if sorter is not None:
        bounds = g.gather(bounds, -1, sorter)
    bounds = g.pad(bounds, [1, 0], jitind.PadMode.CONSTANT, None)  # counts from 1
    beyond = g.gt if right or side == "right" else g.ge
    below = zeros(g, x.shape if isinstance(x, Value) else [], jitind.i64)
    for bit in reversed(range(length.bit_length() if isinstance(length, int) else 32)):
        trial = g.minimum(below + (1 << bit), length)
        bound = (g.gather if bounds.rank > 1 else g.index_select)(bounds, -1, trial)
        below = g.where(beyond(bound, x), below, trial)
    return below


@lowers("bucketize")
def bucketize(c: Call, x: Operand, bounds: Value, *, out_int32: bool, right: bool) -> Value:
    return searchsorted(c, bounds, x, out_int32=out_int32, right=right)


# ---- Scattering


@lowers("scatter")
def scatter(
    c: Call, x: Value, axis: int, indices: Value, source: Operand, reduce: str | None = None
) -> Value:
    if equals(math.prod(indices.shape), 0):
        return x
    return c.g.scatter(x, axis, indices, cast(c.g, source, x.dtype), _COMBINES[reduce])


@lowers("scatter_add")
def scatter_add(c: Call, x: Value, axis: int, indices: Value, source: Value) -> Value:
    return scatter(c, x, axis, indices, source, "add")


@lowers("scatter_reduce")
def scatter_reduce(
    c: Call, x: Value, axis: int, indices: Value, source: Value, reduce: str, include_self: bool
) -> Value:
    if not include_self:
        # Any one of its sources is as good a start for an extreme as the identity.
        start = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, source)
        x = scatter(c, x, axis, indices, start)
    result = scatter(c, x, axis, indices, source, reduce)
    if reduce != "mean":
        return result
    counts = scatter(c, c.g.full(x.shape, include_self, jitind.i64), axis, indices, 1, "add")
    return (c.g.div if x.dtype in FLOATS else c.g.floor_div)(result, c.g.maximum(counts, 1))


def _lined_up(g: Graph, indices: Value, source: Value, axis: int) -> Value:
    """A vector of indices along an axis, as a scatter takes them."""
    source = with_axis(g, source)
    return g.expand(along(g, with_axis(g, indices), axis, source.rank), source.shape)


@lowers("index_reduce")
def index_reduce(
    c: Call, x: Value, axis: int, indices: Value, source: Value, reduce: str, include_self: bool
) -> Value:
    indices = _lined_up(c.g, indices, source, plain_axis(x, axis))
    return scatter_reduce(c, x, axis, indices, source, reduce, include_self)


@lowers("take")
def take(c: Call, x: Value, indices: Value) -> Value:
    return c.g.index(c.g.reshape(x, [-1]), [indices])


@lowers("put")
def put(c: Call, x: Value, indices: Value, source: Value, accumulate: bool) -> Value:
    flat, indices, source = (c.g.reshape(value, [-1]) for value in (x, indices, source))
    return c.g.reshape(index_put(c, flat, [indices], source, accumulate), x.shape)


# ---- Embeddings


@lowers("embedding")
def embedding(c: Call, table: Value, indices: Value, *_: object) -> Value:
    return c.g.embedding(table, indices)


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    c: Call,
    table: Value,
    indices: Value,
    offsets: Value,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    include_last_offset: bool,
    padding_index: int,
) -> list[Value]:
    """Only the first result, since the others are private to eager's backward kernel."""
    g, count = c.g, indices.shape[0]
    bag_count = offsets.shape[0] - include_last_offset
    starts = g.scatter(zeros(g, [count + 1], jitind.i64), 0, offsets, 1, Combine.ADD)
    bags = g.cumsum(g.narrow(starts, 0, 0, count), 0) - 1
    bags = g.where(g.eq(indices, padding_index), bag_count, bags)  # a spare bag
    rows = g.embedding(table, indices)
    if weights is not None:
        rows = rows * g.unsqueeze(weights, 1)
    empty = zeros(g, [bag_count + 1, table.shape[1]], table.dtype)
    filled = index_reduce(c, empty, 0, bags, rows, ("sum", "mean", "amax")[mode], False)
    return [g.narrow(filled, 0, 0, bag_count)]
