"""Ops that make tensors, random ones included."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jitind
from jitind import Value

from .registry import Call, Lowering, Operand, cast, equals, iota, lowers, widen
from .sizes import Extent

Shape = Sequence[Extent]


def _full(c: Call, shape: Shape, fill: Operand) -> Value:
    return c.g.full(shape, fill, c.dtype)


def _lower_forms(name: str, make: Lowering) -> None:
    """Registers name(shape, ...), name_like(x, ...) and x.new_name(shape, ...)."""
    lowers(name)(make)
    lowers(f"{name}_like")(lambda c, x, *rest: make(c, x.shape, *rest))
    lowers(f"new_{name}")(lambda c, x, *rest: make(c, *rest))


# Whatever is uninitialised in eager is zero here. The order of its memory means nothing.
for _name in ("zeros", "empty", "empty_strided", "empty_permuted", "_efficientzerotensor"):
    _lower_forms(_name, lambda c, shape, *_: _full(c, shape, 0))
_lower_forms("ones", lambda c, shape: _full(c, shape, 1))
_lower_forms("full", _full)
lowers("fill")(lambda c, x, fill: _full(c, x.shape, fill))
lowers("zero")(lambda c, x: _full(c, x.shape, 0))
lowers("scalar_tensor")(lambda c, fill: _full(c, [], fill))


@lowers("arange.start", "arange.start_step")
def arange(c: Call, start: Any, end: Any, step: Any = 1) -> Value:
    bounds = (start, end, step)
    if any(isinstance(bound, Value) for bound in bounds):
        c.refuse("with a float bound that comes from data")
    if not c.result.is_floating_point() and any(isinstance(bound, float) for bound in bounds):
        return iota(c.g, c.size(c.result.shape[0])) * int(step) + int(start)
    return c.g.arange(start, end, step, c.dtype)


@lowers("arange.default")
def arange_from_zero(c: Call, end: Any) -> Value:
    return arange(c, 0, end)


@lowers("linspace")
def linspace(c: Call, start: Operand, end: Operand, count: Extent) -> Value:
    """The ends take the result's dtype first, and each half is counted from its own end."""
    g = c.g
    first, last = (cast(g, cast(g, bound, c.dtype), jitind.f64) for bound in (start, end))
    places = iota(g, count)
    step = (last - first) / g.size_max(count - 1, 1)
    early = g.lt(places, g.size_max(count // 2, 1))
    return g.where(early, first + step * places, last - step * (count - 1 - places))


@lowers("logspace")
def logspace(c: Call, start: Operand, end: Operand, count: Extent, base: float) -> Value:
    exponent = start if equals(count, 1) else linspace(c, start, end, count)
    return c.g.expand(c.g.pow(base, cast(c.g, exponent, jitind.f64)), [count])


@lowers("eye")
def eye(c: Call, *sizes: Extent) -> Value:
    return c.g.eq(c.g.unsqueeze(iota(c.g, sizes[0]), 1), iota(c.g, sizes[-1]))


# ---- Random values. They follow eager's distributions, but not its sequences.


def _uniform(c: Call, shape: Shape, dtype: jitind.DType = jitind.f32) -> Value:
    return c.g.random_uniform(c.seed(), shape, dtype)


def _normal(c: Call, shape: Shape) -> Value:
    return c.g.random_normal(c.seed(), shape, c.dtype)


def _integers(c: Call, shape: Shape, *bounds: Extent) -> Value:
    if any(isinstance(bound, Value) for bound in bounds):
        c.refuse("with a tensor as a bound")
    low, high = bounds if len(bounds) == 2 else (0, *bounds)
    return c.g.random_int(c.seed(), shape, low, high, c.dtype)


_lower_forms("rand", lambda c, shape: _uniform(c, shape, c.dtype))
_lower_forms("randn", _normal)
lowers("randint")(lambda c, *arguments: _integers(c, arguments[-1], *arguments[:-1]))
lowers("randint_like")(lambda c, x, *bounds: _integers(c, x.shape, *bounds))


@lowers("randperm")
def randperm(c: Call, count: Extent) -> Value:
    return c.g.sort(_uniform(c, [count], jitind.f64), 0, False)[1]


@lowers("uniform")
def uniform(c: Call, x: Value, low: float, high: float) -> Value:
    return widen(c.g, _uniform(c, x.shape, c.dtype)) * (high - low) + low


@lowers("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor", "normal.float_float")
def normal(c: Call, mean: Operand, deviation: Operand, *_: Shape) -> Value:
    return _normal(c, [c.size(size) for size in c.result.shape]) * deviation + mean


@lowers("normal_functional")
def normal_like(c: Call, x: Value, mean: float, deviation: float) -> Value:
    return _normal(c, x.shape) * deviation + mean


@lowers("exponential")
def exponential(c: Call, x: Value, rate: float) -> Value:
    return c.g.log1p(-_uniform(c, x.shape, widen(c.g, x).dtype)) / -rate


@lowers("bernoulli")
def bernoulli(c: Call, x: Value, chance: Operand | None = None) -> Value:
    return c.g.lt(_uniform(c, x.shape), x if chance is None else chance)


@lowers("native_dropout")
def dropout(c: Call, x: Value, chance: float, train: bool | None) -> tuple[Value, Value]:
    g = c.g
    if train is False:
        return x, g.full(x.shape, True, jitind.bool)
    kept = g.ge(_uniform(c, x.shape), chance)
    return x * cast(g, kept, x.dtype) * (0 if equals(chance, 1) else 1 / (1 - chance)), kept
