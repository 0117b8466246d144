"""Attention in each of its ATen spellings, and its gradient."""

from __future__ import annotations

import math
from typing import Any

import jitind
from jitind import Causal, Graph, Value

from .registry import Call, Operand, equals, iota, lowers, widen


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
    return _attend(c, q, k, v, mask, dropout, causal, scale)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention_on_cpu(
    c: Call, q: Value, k: Value, v: Value, dropout: float, causal: bool, attn_mask: Any, scale: Any
) -> tuple[Value, Value]:
    """The second result is each query's log-sum-exp, which only the gradient reads."""
    g = c.g
    output = _attend(c, q, k, v, attn_mask, dropout, causal, scale)
    totals = g.logsumexp(_scores(g, q, k, attn_mask, causal, scale), [-1], False)
    return output, g.where(g.eq(totals, -math.inf), 0, totals)


@lowers("_scaled_dot_product_flash_attention")
def flash_attention(c: Call, q: Value, k: Value, v: Value, *rest: Any, scale: Any) -> list[Value]:
    dropout, causal, _ = rest
    return [_attend(c, q, k, v, None, dropout, causal, scale)]


@lowers("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def masked_attention(c: Call, q: Value, k: Value, v: Value, *rest: Any, scale: Any) -> list[Value]:
    mask, _, dropout, causal = rest[:4]
    return [_attend(c, q, k, v, mask, dropout, causal, scale)]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    c: Call, gradient: Value, q: Value, k: Value, v: Value, *rest: Any, attn_mask: Any, scale: Any
) -> tuple[Value, Value, Value]:
    g = c.g
    output, totals, _, causal = rest
    gradient = widen(g, gradient)
    weights = g.exp(_scores(g, q, k, attn_mask, causal, scale) - g.unsqueeze(totals, -1))
    of_weights = g.matmul(gradient, g.transpose(_for_each_query_head(g, v, q), -1, -2))
    of_scores = weights * (of_weights - g.sum(gradient * output, [-1], True)) * _scale(g, q, scale)

    def for_key_heads(per_key: Value, per_query: Value) -> Value:
        """Sums over the queries, which takes in every head that shares a key."""
        batch, heads, length, _ = q.shape
        grouped = [batch, k.shape[1], heads // k.shape[1] * length]
        a, b = (g.reshape(x, [*grouped, x.shape[-1]]) for x in (per_key, per_query))
        return g.matmul(g.transpose(a, -1, -2), b)

    of_q = g.matmul(of_scores, _for_each_query_head(g, k, q))
    return of_q, for_key_heads(of_scores, widen(g, q)), for_key_heads(weights, gradient)
