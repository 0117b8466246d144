"""Attention in each of its ATen spellings, and its gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

import jitind
from jitind import Causal, Graph, Value

from .registry import DTYPES, Call, Operand, equals, iota, lowers, widen, zeros


def _attend(
    c: Call,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    dropout: float,
    causal: bool,
    scale: Any,
) -> Value:
    if not equals(dropout, 0):
        c.refuse("with dropout")
    if not isinstance(scale, int | float | None):
        q, scale = q * scale, 1.0
    order = Causal.START if causal else Causal.NONE
    return c.g.attention(q, k, v, mask, order, math.nan if scale is None else scale)


def _scale(g: Graph, q: Value, scale: Operand | None) -> Any:
    return 1 / g.size_sqrt(q.shape[-1]) if scale is None else scale


def _for_each_query_head(g: Graph, x: Value, q: Value) -> Value:
    batch, heads, *rest = x.shape
    repeated = g.expand(g.unsqueeze(x, 2), [batch, heads, q.shape[1] // heads, *rest])
    return g.reshape(widen(g, repeated), [batch, q.shape[1], *rest])


def _scores(g: Graph, q: Value, k: Value, mask: Value | None, causal: bool, scale: Any) -> Value:
    keys = g.transpose(_for_each_query_head(g, k, q), -1, -2)
    scores = g.matmul(widen(g, q), keys) * _scale(g, q, scale)
    if mask is not None:
        scores = g.where(mask, scores, -math.inf) if mask.dtype == jitind.bool else scores + mask
    if causal:
        seen = g.le(iota(g, k.shape[-2]), g.unsqueeze(iota(g, q.shape[-2]), 1))
        scores = g.where(seen, scores, -math.inf)
    return scores


@lowers("scaled_dot_product_attention")
def attention(
    c: Call, q: Value, k: Value, v: Value, *rest: Any, scale: Any, enable_gqa: bool
) -> Value:
    mask, dropout, causal = rest
    if not q.rank == k.rank == v.rank == 4:
        c.refuse("without a batch and heads")
    return _attend(c, q, k, v, mask, dropout, causal, scale)


def _attend_and_save(
    c: Call, operands: tuple[Value, Value, Value, Any], dropout: float, causal: bool, scale: Any
) -> list[Any]:
    """The results after the first are for the gradient. Only each query's log-sum-exp matters."""
    g, (q, k, _, mask), fakes = c.g, operands, c.node.meta["val"]
    output = _attend(c, *operands, dropout, causal, scale)
    if not any(map(c.is_used, range(1, len(fakes)))):
        return [output]
    totals = g.logsumexp(_scores(g, q, k, mask, causal, scale), [-1], False)
    totals = g.where(g.eq(totals, -math.inf), 0, totals)
    padding = c.size(fakes[1].shape[2]) - q.shape[2]  # some kernels keep a multiple of 32
    if not equals(padding, 0):
        totals = g.pad(totals, [0, padding], jitind.PadMode.CONSTANT, None)

    def filler(fake: Any) -> Any:
        if isinstance(fake, torch.Tensor):
            return zeros(g, [c.size(size) for size in fake.shape], DTYPES[fake.dtype])
        return None if fake is None else c.size(fake)

    totals = g.unsqueeze(totals, -1) if fakes[1].ndim == 4 else totals
    return [output, totals, *map(filler, fakes[2:])]


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention_on_cpu(
    c: Call, q: Value, k: Value, v: Value, dropout: float, causal: bool, attn_mask: Any, scale: Any
) -> list[Any]:
    return _attend_and_save(c, (q, k, v, attn_mask), dropout, causal, scale)


@lowers("_scaled_dot_product_flash_attention")
def flash_attention(c: Call, q: Value, k: Value, v: Value, *rest: Any, scale: Any) -> list[Any]:
    dropout, causal, debugs = rest
    if debugs:
        c.refuse("with return_debug_mask")
    return _attend_and_save(c, (q, k, v, None), dropout, causal, scale)


@lowers("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def masked_attention(c: Call, q: Value, k: Value, v: Value, *rest: Any, scale: Any) -> list[Any]:
    mask, _, dropout, causal, *debugs = rest
    if any(debugs):
        c.refuse("with return_debug_mask")
    return _attend_and_save(c, (q, k, v, mask), dropout, causal, scale)


def _gradients(c: Call, saved: Sequence[Value], mask: Any, causal: bool, scale: Any) -> list[Value]:
    """Those of q, k, v and the mask, from the result's gradient, q, k, v, it and the totals."""
    g = c.g
    gradient, q, k, v, output, totals = saved
    gradient = widen(g, gradient)
    totals = g.narrow(totals if totals.rank == 4 else g.unsqueeze(totals, -1), 2, 0, q.shape[2])
    weights = g.exp(_scores(g, q, k, mask, causal, scale) - totals)
    of_weights = g.matmul(gradient, g.transpose(_for_each_query_head(g, v, q), -1, -2))
    of_mask = weights * (of_weights - g.sum(gradient * output, [-1], True))
    of_scores = of_mask * _scale(g, q, scale)

    def for_key_heads(per_key: Value, per_query: Value) -> Value:
        """Sums over the queries, which takes in every head that shares a key."""
        batch, heads, length, _ = q.shape
        grouped = [batch, k.shape[1], heads // k.shape[1] * length]
        a, b = (g.reshape(x, [*grouped, x.shape[-1]]) for x in (per_key, per_query))
        return g.matmul(g.transpose(a, -1, -2), b)

    of_q = g.matmul(of_scores, _for_each_query_head(g, k, q))
    return [of_q, for_key_heads(of_scores, widen(g, q)), for_key_heads(weights, gradient), of_mask]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def backward_on_cpu(c: Call, *arguments: Any, attn_mask: Any, scale: Any) -> list[Value]:
    return _gradients(c, arguments[:6], attn_mask, arguments[7], scale)[:3]


@lowers("_scaled_dot_product_flash_attention_backward")
def flash_backward(c: Call, *arguments: Any, scale: Any) -> list[Value]:
    return _gradients(c, arguments[:6], None, arguments[11], scale)[:3]


@lowers("_scaled_dot_product_cudnn_attention_backward")
def cudnn_backward(c: Call, *arguments: Any, scale: Any) -> list[Value]:
    return _gradients(c, arguments[:6], arguments[8], arguments[14], scale)[:3]


@lowers("_scaled_dot_product_efficient_attention_backward")
def efficient_backward(c: Call, *arguments: Any, scale: Any) -> list[Value]:
    gradient, q, k, v, mask, output, totals, *_, causal = arguments
    return _gradients(c, (gradient, q, k, v, output, totals), mask, causal, scale)
