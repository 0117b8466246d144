"""Normalisation. PyTorch's decompositions supply the gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

import jitind
from jitind import Value

from .registry import Call, lowers, widen, zeros
from .sizes import Extent

Factor = Value | None


@lowers("native_layer_norm")
def layer_norm(
    c: Call, x: Value, shape: Sequence[Extent], weight: Factor, bias: Factor, epsilon: float
) -> Sequence[Value]:
    return c.g.layer_norm(x, len(shape), weight, bias, epsilon)


@lowers("native_group_norm")
def group_norm(c: Call, x: Value, weight: Factor, bias: Factor, *rest: Any) -> Sequence[Value]:
    *_, groups, epsilon = rest
    return c.g.group_norm(x, groups, weight, bias, epsilon)


@lowers("rms_norm", "_fused_rms_norm")
def rms_norm(
    c: Call, x: Value, shape: Sequence[Extent], weight: Factor, epsilon: float | None
) -> Value | tuple[Value, Value]:
    g = c.g
    if epsilon is None:
        epsilon = torch.finfo(torch.promote_types(c.result.dtype, torch.float32)).eps
    y = g.rms_norm(x, len(shape), weight, epsilon)
    if isinstance(c.node.meta["val"], torch.Tensor):
        return y
    x = widen(g, x)
    return y, g.rsqrt(g.mean(x * x, range(-len(shape), 0), True) + epsilon)


# ---- Batch norm


def _batch_statistics(c: Call, x: Value) -> tuple[Value, Value]:
    axes = [0, *range(2, x.rank)]
    x = widen(c.g, x)
    return c.g.mean(x, axes, False), c.g.var(x, axes, False, 0)


@lowers("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def batch_norm(
    c: Call, x: Value, weight: Factor, bias: Factor, mean: Value, variance: Value, *rest: float
) -> list[Value]:
    g, epsilon = c.g, rest[-1]
    y = g.batch_norm(x, mean, variance, weight, bias, epsilon)
    if c.result.device.type == "cpu":  # where eager saves no statistics
        return [y, zeros(g, [0], x.dtype), zeros(g, [0], x.dtype)]
    return [y, mean, g.rsqrt(widen(g, variance) + epsilon)]


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_of_batch(c: Call, x: Value, weight: Factor, bias: Factor, *rest: Any) -> list[Value]:
    epsilon = rest[-1]
    mean, variance = _batch_statistics(c, x)
    y = c.g.batch_norm(x, mean, variance, weight, bias, epsilon)
    return [y, mean, c.g.rsqrt(variance + epsilon)]


@lowers("_native_batch_norm_legit_functional")
def batch_norm_with_update(
    c: Call, x: Value, weight: Factor, bias: Factor, mean: Value, variance: Value, *rest: Any
) -> list[Value]:
    """The last two results are the new running statistics."""
    training, momentum, epsilon = rest
    if not training:
        return [*batch_norm(c, x, weight, bias, mean, variance, epsilon), mean, variance]
    batch_mean, batch_variance = _batch_statistics(c, x)
    count = c.g.from_size(x.shape[0] * math.prod(x.shape[2:]))
    unbiased = batch_variance * (count / (count - 1))
    return [
        *batch_norm_of_batch(c, x, weight, bias, epsilon),
        batch_mean * momentum + mean * (1 - momentum),
        unbiased * momentum + variance * (1 - momentum),
    ]


@lowers("_batch_norm_with_update_functional")
def batch_norm_with_reserve(c: Call, *arguments: Any) -> list[Value]:
    """The fourth result is a workspace of cuDNN's."""
    results = batch_norm_with_update(c, *arguments[:5], True, *arguments[5:])
    return [*results[:3], zeros(c.g, [0], jitind.u8), *results[3:]]
