"""Resizing and grid sampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from jitind import Alignment, Filter, PadMode, Value

from .registry import FLOATS, Call, lowers
from .sizes import LARGEST_SIZE, Extent

Sizes = Sequence[Extent]


def shortcuts(name: str, x: torch.Tensor) -> list[tuple[int, int]]:
    """Where eager's CPU kernel for an op ignores the scale that it is given for an axis.

    It does if the axis grows by one of these multiples, and the result's sizes add up to no more
    than the number beside it.
    """
    if "linear" in name or name.endswith("_aa"):
        return [(1, LARGEST_SIZE)]
    if not name.startswith("upsample_nearest") or x.ndim == 3:
        return []
    channels_last = suggest_memory_format(x) != torch.contiguous_format and x.shape[1] > 3
    largest = LARGEST_SIZE if channels_last else 128 if x.ndim == 4 else 0
    return [(1, largest), (2, largest)]


def _lower_resize(name: str, kind: Filter, usual: Alignment = Alignment.EDGES) -> None:
    """After the shape come align_corners, unless the filter is the nearest, and the scales."""

    @lowers(f"{name}.default")
    def by_shape(c: Call, x: Value, shape: Sizes, *rest: Any) -> Value:
        if kind != Filter.NEAREST and x.dtype not in FLOATS:
            c.refuse(f"with {c.result.dtype}")
        alignment = Alignment.CORNERS if kind != Filter.NEAREST and rest[0] else usual
        g, scales = c.g, rest[-len(shape) :]
        for axis in range(-1, -len(shape) - 1, -1):
            scale = scales[axis] or 0
            for multiple, largest in shortcuts(name, c.fake(0)) if scales[axis] else ():
                taken = g.size_eq(shape[axis], multiple * x.shape[axis])
                scale = g.size_select(g.size_min(taken, sum(shape) <= largest), 0, scale)
            x = g.resize(x, axis, shape[axis], scale, kind, alignment)
        return x

    @lowers(f"{name}.vec")
    def by_shape_or_scales(c: Call, x: Value, shape: Sizes | None, *rest: Any) -> Value:
        scales = rest[-1] or [None] * (x.rank - 2)
        shape = shape or [
            math.trunc(n * scale) for n, scale in zip(x.shape[2:], scales, strict=True)
        ]
        return by_shape(c, x, shape, *rest[:-1], *scales)


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _lower_resize(f"upsample_nearest{_rank}d", Filter.NEAREST, Alignment.START)
    _lower_resize(f"_upsample_nearest_exact{_rank}d", Filter.NEAREST)
    _lower_resize(f"upsample_{_linear}{_rank}d", Filter.LINEAR)
_lower_resize("upsample_bicubic2d", Filter.CUBIC)
_lower_resize("_upsample_bilinear2d_aa", Filter.SMOOTH_LINEAR)
_lower_resize("_upsample_bicubic2d_aa", Filter.SMOOTH_CUBIC)


@lowers("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(c: Call, x: Value, grid: Value, mode: int, padding: int, corners: bool) -> Value:
    kind = (Filter.LINEAR, Filter.NEAREST, Filter.CUBIC)[mode]
    outside = (PadMode.CONSTANT, PadMode.REPLICATE, PadMode.REFLECT)[padding]
    return c.g.grid_sample(x, grid, kind, outside, corners)
