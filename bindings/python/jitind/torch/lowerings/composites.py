"""Common ops that PyTorch writes in terms of others, which only an exported graph still has.

A refusal here costs nothing but time: AOTAutograd then takes the op apart.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jitind
from jitind import Value

from .reductions import Axes, spread
from .registry import Call, Lowering, Operand, cast, equals, lower_directly, lowers
from .sizes import Extent
from .views import identity, reverse_axes, split_with_sizes
from .windows import convolution

_MEAN, _SUM = 1, 2  # of a loss

# The composite overloads whose lowerings, here or in their families' files, give eager's answers.
_VIEWS = """
    broadcast_to.default chunk.default contiguous.default dropout.default expand_as.default
    flatten.using_ints mT.default narrow.default numpy_T.default reshape.default reshape_as.default
    to.device to.dtype to.dtype_layout type_as.default unflatten.int view_as.default
"""
_OTHERS = """
    __and__.Tensor __or__.Tensor adaptive_avg_pool1d.default adaptive_avg_pool2d.default
    adaptive_avg_pool3d.default avg_pool1d.default batch_norm.default conv1d.default conv2d.default
    conv3d.default cross_entropy_loss.default diff.default group_norm.default isfinite.default
    layer_norm.default linear.default log_softmax.int matmul.default max_pool1d.default
    max_pool2d.default max_pool3d.default pad.default relu6.default rms_norm.default
    scaled_dot_product_attention.default softmax.int square.default std.default std.dim
    std_mean.default std_mean.dim sym_size.int var.default var.dim var_mean.default var_mean.dim
    conv_transpose1d.default conv_transpose2d.input conv_transpose3d.input max.other min.other
    where.Scalar where.ScalarOther where.ScalarSelf
"""
MAY_ALIAS = frozenset(_VIEWS.split())  # whatever their schemas say
COMPOSITES = MAY_ALIAS | frozenset(_OTHERS.split())


# ---- Views and conversions

lower_directly("flatten", "flatten.using_ints")
lower_directly("expand", "broadcast_to")
lowers("numpy_T")(reverse_axes)
lowers("view_as", "reshape_as")(lambda c, x, other: c.g.reshape(x, other.shape))
lowers("expand_as")(lambda c, x, other: c.g.expand(x, other.shape))
lowers("mT")(lambda c, x: c.g.transpose(x, -2, -1) if x.rank else x)


@lowers("to.device", "to.dtype", "to.dtype_layout", "type_as")
def convert(c: Call, x: Value, *_: object, copy: bool = False) -> Value:
    return identity(c, x)


@lowers("unflatten.int")
def unflatten(c: Call, x: Value, axis: int, sizes: Sequence[Extent]) -> Value:
    axis, shape = axis % x.rank, x.shape
    if -1 in sizes:  # which a reshape cannot work out where another axis is empty
        others = math.prod(size for size in sizes if not equals(size, -1))
        sizes = [shape[axis] // others if equals(size, -1) else size for size in sizes]
    return c.g.reshape(x, [*shape[:axis], *sizes, *shape[axis + 1 :]])


@lowers("chunk")
def chunk(c: Call, x: Value, count: int, axis: int) -> list[Value]:
    if not isinstance(c.fake(0).shape[axis], int):
        c.refuse("along a dynamic axis")
    return split_with_sizes(c, x, [part.shape[axis] for part in c.node.meta["val"]], axis)


@lowers("dropout")
def dropout(c: Call, x: Value, chance: float, train: bool) -> Value:
    return c.refuse("in training") if train and not equals(chance, 0) else x


@lowers("pad")
def pad(c: Call, x: Value, amounts: Sequence[Extent], mode: str, fill: float | None) -> Value:
    if mode == "circular":
        c.refuse("in circular mode")
    return c.g.pad(x, amounts, jitind.PadMode[mode.upper()], fill if mode == "constant" else None)


# ---- Arithmetic

lower_directly("bitwise_and", "__and__.Tensor")
lower_directly("bitwise_or", "__or__.Tensor")
lower_directly("maximum", "max.other")
lower_directly("minimum", "min.other")
lowers("square")(lambda c, x: c.g.pow(x, 2))
lowers("relu6")(lambda c, x: c.g.clamp(x, 0, 6))


@lowers("where.Scalar", "where.ScalarOther", "where.ScalarSelf")
def where(c: Call, condition: Value, a: Operand, b: Operand) -> Value:
    g = c.g
    return g.where(cast(g, condition, jitind.bool), cast(g, a, c.dtype), cast(g, b, c.dtype))


@lowers("diff")
def diff(c: Call, x: Value, order: int, axis: int, before: Any, after: Any) -> Value:
    if order != 1:
        c.refuse("of another order than 1")
    g = c.g
    x = g.concat([cast(g, part, c.dtype) for part in (before, x, after) if part is not None], axis)
    later, earlier = g.slice(x, axis, 1, jitind.END, 1), g.slice(x, axis, 0, -1, 1)
    return g.ne(later, earlier) if x.dtype == jitind.bool else later - earlier


def _lower_spread(name: str, corrected: Lowering) -> None:
    def along(c: Call, x: Value, axes: Axes, unbiased: bool, keep: bool) -> Any:
        return corrected(c, x, axes, int(unbiased), keep)

    lowers(f"{name}.dim")(along)
    lowers(f"{name}.default")(lambda c, x, unbiased: along(c, x, None, unbiased, False))


for _name in ("var", "std"):
    _lower_spread(_name, spread(_name, False))
    _lower_spread(f"{_name}_mean", spread(_name, True))


# ---- Layers


@lowers("conv1d.default", "conv2d.default", "conv3d.default")
def conv(c: Call, x: Value, weight: Value, bias: Value | None, *rest: Any) -> Value:
    if x.rank != weight.rank:
        c.refuse("without a batch")
    stride, padding, dilation, groups = rest
    return convolution(c, x, weight, bias, stride, padding, dilation, False, (), groups)


@lowers("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(c: Call, x: Value, weight: Value, bias: Value | None, *rest: Any) -> Value:
    if x.rank != weight.rank:
        c.refuse("without a batch")
    stride, padding, extra, groups, dilation = rest
    return convolution(c, x, weight, bias, stride, padding, dilation, True, extra, groups)


@lowers("layer_norm")
def layer_norm(c: Call, x: Value, shape: Sequence[Extent], *rest: Any) -> Value:
    weight, bias, epsilon, _ = rest
    return c.g.layer_norm(x, len(shape), weight, bias, epsilon)[0]


@lowers("group_norm")
def group_norm(c: Call, x: Value, groups: int, *rest: Any) -> Value:
    weight, bias, epsilon, _ = rest
    return c.g.group_norm(x, groups, weight, bias, epsilon)[0]


@lowers("batch_norm")
def batch_norm(c: Call, x: Value, *rest: Any) -> Value:
    weight, bias, mean, variance, training, _, epsilon, _ = rest
    if training:  # it then writes to the statistics, though its schema does not say so
        c.refuse("in training")
    return c.g.batch_norm(x, mean, variance, weight, bias, epsilon)


@lowers("cross_entropy_loss")
def cross_entropy(c: Call, x: Value, target: Value, weight: Value | None, *rest: Any) -> Value:
    g, (reduction, ignored, smoothing) = c.g, rest
    is_plain = x.rank == 2 and target.dtype == jitind.i64 and target.rank == 1
    if not is_plain or weight is not None or not equals(smoothing, 0):
        c.refuse("but for a row of scores and a class for each item")
    counts = g.ne(target, ignored)
    picked = g.gather(g.log_softmax(x, 1), 1, g.unsqueeze(g.where(counts, target, 0), 1))
    losses = g.where(counts, -g.squeeze(picked, 1), 0)
    if reduction not in (_MEAN, _SUM):
        return losses
    total = g.sum(losses, [], False)
    return total if reduction == _SUM else total / g.sum(counts, [], False)
