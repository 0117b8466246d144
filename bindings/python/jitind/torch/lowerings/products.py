"""Matrix products, and the other ops that sum over pairs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jitind
from jitind import Value

from .reductions import vector_norm
from .registry import Call, Operand, equals, iota, lower_directly, lowers, scaled, widen

lower_directly("matmul", "mm.default", "bmm.default", "mv", "dot", "vdot", "matmul")


@lowers("linear")
def linear(c: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    if weight.rank == 2:
        return c.g.linear(x, weight, bias)
    return c.g.matmul(x, weight) if bias is None else c.g.matmul(x, weight) + bias


@lowers("addmm.default", "addmv", "baddbmm.default")
def add_product(c: Call, bias: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    g = c.g
    if not c.result.is_floating_point():
        beta, alpha = (int(x) if isinstance(x, float) else x for x in (beta, alpha))
    product = scaled(g, g.matmul(a, b), alpha)
    # With a zero beta even a NaN in the bias is ignored.
    return product if equals(beta, 0) else product + scaled(g, bias, beta)


@lowers("addbmm")
def add_products(c: Call, bias: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    g = c.g
    a, b = g.flatten(g.transpose(a, 0, 1), 1, 2), g.flatten(b, 0, 1)
    return add_product(c, bias, a, b, beta, alpha)


@lowers("_trilinear")
def trilinear(
    c: Call,
    a: Value,
    b: Value,
    d: Value,
    a_axes: Sequence[int],
    b_axes: Sequence[int],
    d_axes: Sequence[int],
    summed: Sequence[int],
    unrolled_axis: int,
) -> Value:
    factors = []
    for x, new_axes in ((a, a_axes), (b, b_axes), (d, d_axes)):
        for axis in sorted(new_axes):
            x = c.g.unsqueeze(x, axis)
        factors.append(x)
    product = factors[0] * factors[1] * factors[2]
    return c.g.sum(product, summed, False) if summed else product


@lowers("_cdist_forward")
def distances(c: Call, a: Value, b: Value, order: float, mode: int | None = None) -> Value:
    g = c.g
    differences = g.unsqueeze(widen(g, a), -2) - g.unsqueeze(b, -3)
    if math.isinf(order):  # a zero, so that no features make no distance
        differences = g.pad(differences, [0, 1], jitind.PadMode.CONSTANT, None)
    return vector_norm(g, differences, order, [-1], False)


@lowers("_pdist_forward")
def distances_within(c: Call, x: Value, order: float) -> Value:
    """The pairs of the upper triangle, whose rows start at the triangular numbers from its end."""
    g, count = c.g, x.shape[0]
    pairs = count * (count - 1) // 2
    from_end = pairs - 1 - iota(g, pairs)
    rows_after = g.cast((g.sqrt(g.cast(from_end, jitind.f64) * 8 + 1) - 1) / 2, jitind.i64)
    rows = count - 2 - rows_after
    columns = count - 1 - from_end + g.floor_div(rows_after * (rows_after + 1), 2)
    a, b = (g.unsqueeze(g.index_select(x, 0, picked), 1) for picked in (rows, columns))
    return g.reshape(distances(c, a, b, order), [pairs])
