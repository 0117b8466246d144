"""Ops that rearrange elements. Values have no layout, so a view and its copy are alike."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

import jitind
from jitind import END, Graph, Value
from jitind.torch.symbols import device_of_fake

from .registry import (
    DTYPES,
    Call,
    Lowering,
    Operand,
    cast,
    equals,
    iota,
    lower_directly,
    lowers,
    plain_axis,
    with_axis,
    zeros,
)
from .sizes import LARGEST_SIZE, Extent

Shape = Sequence[Extent]

lower_directly("reshape", "view", "view_copy", "_unsafe_view", "reshape", "_reshape_copy")
lower_directly("permute", "permute", "permute_copy")
lower_directly("transpose", "transpose.int", "transpose_copy")
lower_directly("unsqueeze", "unsqueeze", "unsqueeze_copy")
lower_directly("select", "select.int", "select_copy")
lower_directly("narrow", "narrow.default", "narrow_copy")
lower_directly("repeat", "repeat")
lower_directly("stack", "stack.default")


@lowers("alias", "alias_copy", "detach", "detach_copy", "lift_fresh", "lift_fresh_copy", "lift")
@lowers("clone", "contiguous", "_to_copy", "_conj_physical", "conj_physical")
def identity(c: Call, x: Value) -> Value:
    if device_of_fake(c.result).type not in ("cpu", "cuda"):
        c.refuse(f"to {c.result.device}")
    return x


@lowers("copy")
def copy(c: Call, x: Value, source: Value, *_: bool) -> Value:
    g = c.g
    source = cast(g, source, x.dtype)
    return g.expand(g.reshape(source, source.shape[max(source.rank - x.rank, 0) :]), x.shape)


@lowers("view.dtype", "view_copy.dtype")
def bitcast(c: Call, x: Value) -> Value:
    if c.fake(0).element_size() != c.result.element_size():
        c.refuse("between dtypes of different widths")
    return c.g.bitcast(x, c.dtype)


@lowers("_reshape_alias")
def reshape_alias(c: Call, x: Value, shape: Shape, strides: Shape) -> Value:
    return c.g.reshape(x, shape)


@lowers("expand", "expand_copy")
def expand(c: Call, x: Value, shape: Shape, implicit: bool) -> Value:
    return c.g.expand(x, shape)


@lowers("t", "t_copy")
def reverse_axes(c: Call, x: Value) -> Value:
    return c.g.permute(x, range(x.rank)[::-1])


@lowers("squeeze", "squeeze_copy")
def squeeze(c: Call, x: Value, axes: int | Sequence[int] | None = None) -> Value:
    listed = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    chosen = {plain_axis(x, axis) for axis in listed}
    # Tracing has asked the same of each size, so this adds no guard.
    ones = {axis for axis in chosen if x.rank and guard_or_false(c.fake(0).shape[axis] == 1)}
    return c.g.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in ones])


@lowers("flip")
def flip(c: Call, x: Value, axes: Sequence[int]) -> Value:
    return c.g.flip(x, axes) if axes else x


@lowers("unfold", "unfold_copy")
def unfold(c: Call, x: Value, axis: int, size: Extent, step: Extent) -> Value:
    if x.rank == 0:
        return c.g.narrow(with_axis(c.g, x), 0, 0, size)
    return c.g.unfold(x, axis, size, step, 1)


# ---- Parts of an axis


def _static_step(c: Call, step: Extent) -> int:
    return step if isinstance(step, int) else c.refuse("with a dynamic step")


@lowers("slice.Tensor", "slice_copy")
def slice_axis(c: Call, x: Value, axis: int, start: Any, end: Any, step: Extent) -> Value:
    start, end = 0 if start is None else start, END if end is None else end
    # Plain integers below -2^60 would be taken for handles.
    start, end = (max(at, -LARGEST_SIZE) if isinstance(at, int) else at for at in (start, end))
    if isinstance(step, int):
        return c.g.slice(x, axis, start, end, step)
    x = c.g.slice(x, axis, start, end, 1)
    return c.g.index_select(x, axis, c.g.arange(0, x.shape[axis], step, jitind.i64))


def _from_front(g: Graph, index: Extent, size: Extent) -> Extent:
    return g.size_select(g.size_lt(index, 0), index + size, index)


@lowers("slice_scatter")
def slice_scatter(
    c: Call, x: Value, source: Value, axis: int, start: Any, end: Any, step: Extent
) -> Value:
    g, size = c.g, x.shape[axis]
    start = g.size_max(_from_front(g, 0 if start is None else start, size), 0)
    return g.slice_scatter(x, source, axis, g.size_min(start, size), _static_step(c, step))


@lowers("select_scatter")
def select_scatter(c: Call, x: Value, source: Value, axis: int, index: Extent) -> Value:
    start = _from_front(c.g, index, x.shape[axis])
    return c.g.slice_scatter(x, c.g.unsqueeze(source, axis), axis, start, 1)


@lowers("split_with_sizes", "split_with_sizes_copy", "unsafe_split_with_sizes")
def split_with_sizes(c: Call, x: Value, sizes: Shape, axis: int) -> list[Value]:
    starts = itertools.accumulate(sizes, operator.add, initial=0)
    return [c.g.narrow(x, axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@lowers("split.Tensor", "split_copy", "unsafe_split")
def split(c: Call, x: Value, size: Extent, axis: int) -> list[Value]:
    whole = len(c.node.meta["val"]) - 1
    return split_with_sizes(c, x, [size] * whole + [x.shape[axis] - size * whole], axis)


@lowers("unbind.int", "unbind_copy")
def unbind(c: Call, x: Value, axis: int) -> list[Value]:
    return [c.g.select(x, axis, i) for i in range(len(c.node.meta["val"]))]


@lowers("cat.default")
def concat(c: Call, parts: Sequence[Value], axis: int) -> Value:
    # An empty vector may stand beside tensors of any rank.
    parts = [cast(c.g, part, c.dtype) for part in parts if part.rank == c.result.ndim]
    return c.g.concat(parts, axis if c.result.ndim > 1 else 0)


# ---- Padding


@lowers("constant_pad_nd")
def constant_pad(c: Call, x: Value, amounts: Shape, fill: Operand) -> Value:
    return c.g.pad(x, amounts, jitind.PadMode.CONSTANT, fill)


def _pad(mode: jitind.PadMode) -> Lowering:
    return lambda c, x, amounts: c.g.pad(x, amounts, mode, None)


def _pad_backward(mode: jitind.PadMode) -> Lowering:
    def lower(c: Call, gradient: Value, x: Value, amounts: Shape) -> Value:
        g = c.g
        for i in range(len(amounts) // 2):
            axis = x.rank - 1 - i
            sources = g.pad(iota(g, x.shape[axis]), amounts[2 * i : 2 * i + 2], mode, None)
            empty = zeros(g, [*gradient.shape[:axis], *x.shape[axis:]], gradient.dtype)
            gradient = g.index_put(empty, [None] * axis + [sources], gradient, jitind.Combine.ADD)
        return gradient

    return lower


_PAD_MODES = {"reflection": jitind.PadMode.REFLECT, "replication": jitind.PadMode.REPLICATE}
for (_name, _mode), _rank in itertools.product(_PAD_MODES.items(), (1, 2, 3)):
    lowers(f"{_name}_pad{_rank}d")(_pad(_mode))
    lowers(f"{_name}_pad{_rank}d_backward")(_pad_backward(_mode))


# ---- Diagonals


def _diagonal_offsets(g: Graph, x: Value) -> Value:
    """Which diagonal of the last two axes each element is on."""
    return iota(g, x.shape[-1]) - g.unsqueeze(iota(g, x.shape[-2]), 1)


@lowers("tril")
def tril(c: Call, x: Value, offset: Extent) -> Value:
    return c.g.where(c.g.le(_diagonal_offsets(c.g, x), offset), x, False)


@lowers("triu")
def triu(c: Call, x: Value, offset: Extent) -> Value:
    return c.g.where(c.g.ge(_diagonal_offsets(c.g, x), offset), x, False)


def _matrices_last(x: Value, row_axis: int, column_axis: int) -> list[int]:
    pair = [plain_axis(x, row_axis), plain_axis(x, column_axis)]
    return [axis for axis in range(x.rank) if axis not in pair] + pair


@lowers("diagonal.default", "diagonal_copy")
def diagonal(c: Call, x: Value, offset: int, row_axis: int, column_axis: int) -> Value:
    g = c.g
    x = g.permute(x, _matrices_last(x, row_axis, column_axis))
    x = g.slice(x, -1 if offset > 0 else -2, abs(offset), END, 1)
    length = g.size_min(*x.shape[-2:])
    square = g.narrow(g.narrow(x, -1, 0, length), -2, 0, length)
    strides = [math.prod(square.shape[axis + 1 :]) for axis in range(x.rank - 2)]
    return g.as_strided(square, square.shape[:-1], [*strides, length + 1], 0)


@lowers("diagonal_scatter")
def diagonal_scatter(
    c: Call, x: Value, source: Value, offset: int, row_axis: int, column_axis: int
) -> Value:
    g = c.g
    order = _matrices_last(x, row_axis, column_axis)
    x = g.permute(x, order)
    spare = x.shape[-1 if offset < 0 else -2] - source.shape[-1]
    source = g.pad(cast(g, source, x.dtype), [0, spare], jitind.PadMode.CONSTANT, None)
    source = g.unsqueeze(source, -2 if offset < 0 else -1)
    return _undo_permute(g, g.where(g.eq(_diagonal_offsets(g, x), offset), source, x), order)


def _undo_permute(g: Graph, x: Value, order: list[int]) -> Value:
    return g.permute(x, [order.index(axis) for axis in range(x.rank)])


# ---- Ops that see eager's memory


def _viewed(node: torch.fx.Node) -> torch.fx.Node:
    """The node whose memory this one would share in eager."""
    while node.target is operator.getitem or getattr(node.target, "is_view", False):
        if node.target is operator.getitem and not getattr(node.args[0].target, "is_view", False):
            break
        node = node.args[0]
    return node


def _memory_order(c: Call, fake: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    left = [i for i, size in enumerate(fake.shape) if not statically_known_true(size == 1)]
    order = [i for i in range(fake.ndim) if i not in left]
    if statically_known_true(fake.numel() == 0):
        return list(range(fake.ndim))
    stride = 1
    while left:
        inner = [i for i in left if statically_known_true(fake.stride(i) == stride)]
        if not inner:
            c.refuse("on an input whose elements overlap or have gaps between them")
        left.remove(inner[0])
        order.insert(0, inner[0])
        stride = stride * fake.shape[inner[0]]
    return order


def _memory(c: Call, offset: Extent | None) -> tuple[Value, Extent]:
    """All that is known of the memory under the first argument, and `offset` within that."""
    base = _viewed(c.node.args[0])
    fake = base.meta["val"]
    if fake.dtype != c.result.dtype:
        c.refuse(f"on a view of {DTYPES[fake.dtype]} memory as another dtype")
    if offset is None:
        offset = c.size(c.fake(0).storage_offset() - fake.storage_offset())
    else:
        offset = offset - c.size(fake.storage_offset())
    return c.g.reshape(c.g.permute(c.values[base], _memory_order(c, fake)), [-1]), offset


@lowers("as_strided", "as_strided_copy")
def as_strided(c: Call, x: Value, shape: Shape, strides: Shape, offset: Extent | None) -> Value:
    memory, offset = _memory(c, offset)
    return c.g.as_strided(memory, shape, strides, offset)


@lowers("as_strided_scatter")
def as_strided_scatter(
    c: Call, x: Value, source: Value, shape: Shape, strides: Shape, offset: Extent | None
) -> Value:
    g = c.g
    memory, own_offset = _memory(c, None)
    places = g.as_strided(iota(g, memory.shape[0]), shape, strides, _memory(c, offset)[1])
    memory = g.index_put(memory, [places], source, jitind.Combine.REPLACE)
    return g.as_strided(memory, x.shape, [c.size(s) for s in c.fake(0).stride()], own_offset)


@lowers("resize")
def resize(c: Call, x: Value, shape: Shape) -> Value:
    g = c.g
    memory, offset = _memory(c, None)
    spare = g.size_max(offset + math.prod(shape) - memory.shape[0], 0)
    if not equals(spare, 0):
        memory = g.pad(memory, [0, spare], jitind.PadMode.CONSTANT, None)
    return g.as_strided(memory, shape, [c.size(s) for s in c.result.stride()], offset)


@lowers("resize_as")
def resize_as(c: Call, x: Value, other: Value) -> Value:
    return resize(c, x, other.shape)
