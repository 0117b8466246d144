"""Ops that compute each element by itself."""

from __future__ import annotations

import math
from typing import Any

import jitind
from jitind import Value

from .registry import (
    FLOATS,
    Call,
    Operand,
    cast,
    equals,
    lower_directly,
    lowers,
    scaled,
    widen,
)

_SAME_NAME = """
    neg abs sign floor ceil trunc reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc erfinv lgamma digamma
    relu sigmoid silu isnan isinf isfinite signbit logical_not bitwise_not
    mul remainder fmod pow atan2 hypot copysign nextafter maximum minimum fmax fmin
    eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
    clamp leaky_relu softplus
"""
for _name in _SAME_NAME.split():
    lower_directly(_name, _name)
lower_directly("sign", "sgn")
lower_directly("round", "round.default")
lower_directly("clamp", "hardtanh")
lower_directly("floor_div", "floor_divide")
lower_directly("shift_left", "bitwise_left_shift", "__lshift__")
lower_directly("shift_right", "bitwise_right_shift", "__rshift__")


def _times_alpha(c: Call, x: Any, alpha: Operand) -> Any:
    return x if equals(alpha, 1) else c.g.mul(widen(c.g, cast(c.g, x, c.dtype)), alpha)


@lowers("add")
def add(c: Call, a: Value, b: Operand, alpha: Operand) -> Value:
    return c.g.add(a, _times_alpha(c, b, alpha))


@lowers("sub")
def sub(c: Call, a: Value, b: Operand, alpha: Operand) -> Value:
    return c.g.sub(a, _times_alpha(c, b, alpha))


@lowers("rsub")
def rsub(c: Call, a: Value, b: Operand, alpha: Operand) -> Value:
    return c.g.sub(b, _times_alpha(c, a, alpha))


@lowers("div", "true_divide")
def div(c: Call, a: Value, b: Operand, rounding_mode: str | None = None) -> Value:
    return {None: c.g.div, "floor": c.g.floor_div, "trunc": c.g.trunc_div}[rounding_mode](a, b)


@lowers("round.decimals")
def round_decimals(c: Call, x: Value, decimals: int) -> Value:
    if x.dtype not in FLOATS:
        return x
    x, unit = widen(c.g, x), 10.0 ** abs(decimals)
    return c.g.round(x * unit) / unit if decimals >= 0 else c.g.round(x / unit) * unit


@lowers("clamp_min")
def clamp_min(c: Call, x: Value, low: Operand) -> Value:
    return c.g.clamp(x, low, None)


@lowers("clamp_max")
def clamp_max(c: Call, x: Value, high: Operand) -> Value:
    return c.g.clamp(x, None, high)


@lowers("where.self")
def where(c: Call, condition: Value, a: Value, b: Value) -> Value:
    return c.g.where(cast(c.g, condition, jitind.bool), a, b)


@lowers("masked_fill")
def masked_fill(c: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return c.g.where(mask, cast(c.g, fill, x.dtype), x)


@lowers("gcd")
def gcd(c: Call, a: Value, b: Value) -> Value:
    """Euclid's algorithm, for as many steps as the largest Fibonacci numbers take."""
    g = c.g
    a, b = g.abs(cast(g, a, c.dtype)), g.abs(cast(g, b, c.dtype))
    for _ in range(math.ceil(1.45 * 8 * c.result.dtype.itemsize) + 1):
        done = g.eq(b, 0)
        a, b = g.where(done, a, b), g.fmod(a, g.where(done, 1, b))
    return a


@lowers("lcm")
def lcm(c: Call, a: Value, b: Value) -> Value:
    divisor = gcd(c, a, b)
    return c.g.abs(c.g.trunc_div(a, c.g.where(c.g.eq(divisor, 0), 1, divisor)) * b)


@lowers("angle")
def angle(c: Call, x: Value) -> Value:
    x = cast(c.g, x, c.dtype)
    return c.g.where(c.g.isnan(x), x, cast(c.g, c.g.lt(x, 0), c.dtype) * math.pi)


# ---- Activations


@lowers("gelu")
def gelu(c: Call, x: Value, approximate: str) -> Value:
    return c.g.gelu_tanh(x) if approximate == "tanh" else c.g.gelu(x)


@lowers("elu")
def elu(c: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    g = c.g
    if equals(input_scale, 1):
        return scaled(g, g.elu(x, alpha), scale)
    return g.where(g.gt(x, 0), x * scale, g.expm1(x * input_scale) * (alpha * scale))


@lowers("threshold")
def threshold(c: Call, x: Value, limit: Operand, fill: Operand) -> Value:
    return c.g.where(c.g.le(x, limit), cast(c.g, fill, x.dtype), x)


@lowers("threshold_backward")
def threshold_backward(c: Call, gradient: Value, x: Value, limit: Operand) -> Value:
    return c.g.where(c.g.le(x, limit), 0, gradient)


@lowers("tanh_backward")
def tanh_backward(c: Call, gradient: Value, y: Value) -> Value:
    return gradient * (1 - y * y)


@lowers("sigmoid_backward")
def sigmoid_backward(c: Call, gradient: Value, y: Value) -> Value:
    return gradient * (1 - y) * y
