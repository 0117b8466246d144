"""Takes apart the ops that nn.MultiheadAttention and the encoder layer use in inference."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_PADDING_MASK = 1  # of shape [batch, keys]; the other kinds of mask broadcast as they are


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    if query is key and key is value:
        parts = functional.linear(query, in_weight, in_bias).split(width, -1)
    else:
        inputs = query, key, value
        parts = map(functional.linear, inputs, in_weight.split(width), in_bias.split(width))
    q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    hidden = None if mask is None else mask.bool()
    if hidden is not None and mask_type == _PADDING_MASK:
        hidden = hidden[:, None, None]

    if need_weights:
        scores = q / math.sqrt(width // heads) @ k.mT
        weights = (scores if hidden is None else scores.masked_fill(hidden, -math.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_weights else weights
    else:
        seen = None if hidden is None else ~hidden
        mixed, weights = functional.scaled_dot_product_attention(q, k, v, seen), None
        if hidden is not None:
            mixed = mixed.masked_fill(hidden.all(-1, keepdim=True), math.nan)
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections = rest[0], rest[1], rest[2], rest[3]
    use_gelu, norm_first, epsilon = rest[4:7]
    first_norm, second_norm, up, down = (rest[i : i + 2] for i in range(7, 15, 2))
    mask, mask_type = (*rest[15:], None, None)[:2]
    activation = functional.gelu if use_gelu else functional.relu

    def attend(h: Tensor) -> Tensor:
        return _attention(h, h, h, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed(h: Tensor) -> Tensor:
        return functional.linear(activation(functional.linear(h, *up)), *down)

    for step, norm in (attend, first_norm), (feed, second_norm):
        if norm_first:
            x = x + step(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + step(x), [width], *norm, epsilon)
    return x


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
