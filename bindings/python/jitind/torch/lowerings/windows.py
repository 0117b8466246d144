"""Convolution and pooling, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from jitind import Combine, Graph, Value, Window

from .registry import Call, along, iota, lowers, widen, zeros
from .sizes import Extent

Sizes = Sequence[Extent]


def _for_each_axis(sizes: Extent | Sizes, rank: int) -> list[Any]:
    """ATen lets one size stand for all."""
    listed = list(sizes) if isinstance(sizes, list | tuple) else [sizes]
    return listed * rank if len(listed) == 1 else listed


def _crop(g: Graph, x: Value, sizes: Sizes) -> Value:
    for axis, size in enumerate(sizes, -len(sizes)):
        x = g.narrow(x, axis, 0, size)
    return x


# ---- Convolution


def _conv_options(c: Call, rank: int, groups: Extent, **lists: Sizes) -> dict[str, Any]:
    options = {name: _for_each_axis(sizes, rank) for name, sizes in lists.items()}
    if not all(isinstance(size, int) for size in (groups, *options["dilation"])):
        c.refuse("with dynamic groups or dilation")
    return {"rank": rank, "groups": groups, **options}


@lowers("convolution", "_convolution")
def convolution(c: Call, x: Value, weight: Value, bias: Value | None, *rest: Any) -> Value:
    stride, padding, dilation, transposed, extra, groups = rest[:6]
    options = _conv_options(
        c, x.rank - 2, groups, stride=stride, padding=padding, dilation=dilation
    )
    if not transposed:
        return c.g.conv(x, weight, bias, Window(**options))
    window = Window(**options, output_padding=_for_each_axis(extra, x.rank - 2))
    return c.g.conv_transpose(x, weight, bias, window)


def _weight_gradient(
    g: Graph, x: Value, gradient: Value, weight: Value, options: dict[str, Any]
) -> Value:
    """A convolution of x by the gradient that sums over the batch as if it were the channels."""
    batch, groups, spatial = x.shape[0], options["groups"], x.shape[2:]
    grouped = g.transpose(g.reshape(x, [batch, groups, weight.shape[1], *spatial]), 0, 2)
    swapped = {**options, "stride": options["dilation"], "dilation": options["stride"]}
    sums = g.conv(g.flatten(grouped, 1, 2), g.transpose(gradient, 0, 1), None, Window(**swapped))
    return _crop(g, g.transpose(sums, 0, 1), weight.shape[2:])


def _input_gradient(
    g: Graph, x: Value, gradient: Value, weight: Value, options: dict[str, Any]
) -> Value:
    steps = zip(options["stride"], options["padding"], options["dilation"], strict=True)
    unread = [
        (x.shape[axis] + 2 * padding - (weight.shape[axis] - 1) * dilation - 1) % stride
        for axis, (stride, padding, dilation) in enumerate(steps, 2)
    ]
    return g.conv_transpose(gradient, weight, None, Window(**options, output_padding=unread))


@lowers("convolution_backward")
def convolution_backward(
    c: Call, gradient: Value, x: Value, weight: Value, *rest: Any
) -> list[Any]:
    g = c.g
    _, stride, padding, dilation, transposed, _, groups, _ = rest
    options = _conv_options(
        c, x.rank - 2, groups, stride=stride, padding=padding, dilation=dilation
    )
    if not all(isinstance(size, int) for size in options["stride"]):
        c.refuse("with a dynamic stride")
    if transposed:
        of_x = _crop(g, g.conv(gradient, weight, None, Window(**options)), x.shape[2:])
        of_weight = _weight_gradient(g, gradient, x, weight, options)
    else:
        of_x = _input_gradient(g, x, gradient, weight, options)
        of_weight = _weight_gradient(g, x, gradient, weight, options)
    return [of_x, of_weight, g.sum(gradient, [0, *range(2, x.rank)], False)]


# ---- Pooling


def _rank(c: Call) -> int:
    """The digit in the op's name, as in avg_pool2d."""
    return next(int(letter) for letter in c.node.target.__name__ if letter.isdigit())


def _pool_options(c: Call, size: Sizes, stride: Sizes, padding: Sizes) -> dict[str, Any]:
    lists = {"size": size, "stride": stride or size, "padding": padding}
    return {"rank": _rank(c), **{name: _for_each_axis(s, _rank(c)) for name, s in lists.items()}}


def _in_each_rank(*patterns: str) -> list[str]:
    return [pattern.format(rank) for pattern in patterns for rank in (1, 2, 3)]


@lowers(*_in_each_rank("max_pool{}d_with_indices"))
def max_pool(c: Call, x: Value, size: Sizes, stride: Sizes, padding: Sizes, *rest: Any) -> Any:
    dilation, ceil_mode = _for_each_axis(rest[0], _rank(c)), rest[1]
    options = _pool_options(c, size, stride, padding)
    return c.g.max_pool(x, Window(**options, dilation=dilation, ceil_mode=ceil_mode))


@lowers(*_in_each_rank("max_pool{}d"))
def max_pool_values(c: Call, *arguments: Any) -> Value:
    return max_pool(c, *arguments)[0]


@lowers(*_in_each_rank("avg_pool{}d"))
def avg_pool(
    c: Call,
    x: Value,
    size: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Value:
    options = _pool_options(c, size, stride, padding)
    options.update(ceil_mode=ceil_mode, exclude_padding=not count_padding, divisor=divisor or 0)
    return c.g.avg_pool(x, Window(**options))


@lowers(*_in_each_rank("adaptive_max_pool{}d"))
def adaptive_max_pool(c: Call, x: Value, shape: Sizes) -> Sequence[Value]:
    return c.g.adaptive_max_pool(x, _for_each_axis(shape, _rank(c)))


@lowers(*_in_each_rank("adaptive_avg_pool{}d", "_adaptive_avg_pool{}d"))
def adaptive_avg_pool(c: Call, x: Value, shape: Sizes) -> Value:
    return c.g.adaptive_avg_pool(x, _for_each_axis(shape, _rank(c)))


@lowers(*_in_each_rank("max_pool{}d_with_indices_backward", "adaptive_max_pool{}d_backward"))
def max_pool_backward(c: Call, gradient: Value, x: Value, *rest: Any) -> Value:
    g, first = c.g, x.rank - _rank(c)
    gradient, indices = g.flatten(gradient, first, -1), g.flatten(rest[-1], first, -1)
    empty = zeros(g, [*x.shape[:first], math.prod(x.shape[first:])], gradient.dtype)
    return g.reshape(g.scatter(empty, -1, indices, gradient, Combine.ADD), x.shape)


def _share_out(
    g: Graph, shares: Value, axis: int, length: Extent, first: Value, last: Value, most: Extent
) -> Value:
    """Gives each of `length` places the shares of the windows from its first to its last.

    A gather fuses where a scatter would not. No place lies in more than `most` windows.
    """
    windows = g.unsqueeze(first, 1) + iota(g, most)
    taken = g.index_select(shares, axis, g.minimum(windows, shares.shape[axis] - 1))
    covers = g.le(windows, g.unsqueeze(g.minimum(last, shares.shape[axis] - 1), 1))
    covers = g.reshape(covers, [length, most, *[1] * (shares.rank - 1 - axis)])
    return g.sum(g.where(covers, taken, 0), [axis + 1], False)


@lowers(*_in_each_rank("avg_pool{}d_backward"))
def avg_pool_backward(c: Call, gradient: Value, x: Value, *rest: Any) -> Value:
    g, options = c.g, _pool_options(c, *rest[:3])
    count_padding, divisor = rest[4:]
    shares = widen(g, gradient) / divisor if divisor else widen(g, gradient)
    steps = zip(options["size"], options["stride"], options["padding"], strict=True)
    for axis, (size, stride, padding) in enumerate(steps, x.rank - _rank(c)):
        length, counted = x.shape[axis], padding if count_padding else 0
        if not divisor:
            start = iota(g, shares.shape[axis]) * stride - padding
            sizes = g.minimum(start + size, length + counted) - g.maximum(start, -counted)
            shares = shares / along(g, sizes, axis, x.rank)
        places = iota(g, length) + padding
        first = g.maximum(g.floor_div(places - size, stride) + 1, 0)
        last = g.floor_div(places, stride)
        shares = _share_out(g, shares, axis, length, first, last, g.size_ceil_div(size, stride))
    return shares


@lowers(*_in_each_rank("_adaptive_avg_pool{}d_backward"))
def adaptive_avg_pool_backward(c: Call, gradient: Value, x: Value) -> Value:
    g, shares = c.g, widen(c.g, gradient)

    def overlapped(count: Extent, others: Extent) -> tuple[Value, Value]:
        """Of `others` equal parts of a line, the first and last under each of `count` parts."""
        scaled = iota(g, count) * others
        return g.floor_div(scaled, count), g.floor_div(scaled + (others - 1), count)

    for axis in range(x.rank - _rank(c), x.rank):
        length, count = x.shape[axis], shares.shape[axis]
        start, end = overlapped(count, length)
        shares = shares / along(g, end - start + 1, axis, x.rank)
        most = g.size_min(g.size_ceil_div(count, length) + 1, count)
        shares = _share_out(g, shares, axis, length, *overlapped(length, count), most)
    return shares
