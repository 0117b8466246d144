"""Python's arithmetic on sizes, numbers read from tensors, and assertions.

Integers and conditions are sizes, even when they come from data. A float that comes from data
cannot be a size, so it stays a rank-0 f64 value.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import torch

import jitind
from jitind import Size, Value

from .registry import Call, Operand, cast, lowers
from .sizes import LARGEST_SIZE, Extent

# For each function, the builder that takes sizes and the one that takes values.
_BUILDERS: dict[Any, tuple[str | None, str]] = {
    operator.add: ("size_add", "add"),
    operator.sub: ("size_sub", "sub"),
    operator.mul: ("size_mul", "mul"),
    operator.truediv: ("size_div", "div"),
    operator.floordiv: ("size_floor_div", "floor_div"),
    operator.mod: ("size_mod", "remainder"),
    operator.pow: ("size_pow", "pow"),
    operator.eq: ("size_eq", "eq"),
    operator.ne: ("size_ne", "ne"),
    operator.lt: ("size_lt", "lt"),
    operator.le: ("size_le", "le"),
    operator.and_: (None, "bitwise_and"),
    operator.or_: (None, "bitwise_or"),
    operator.xor: (None, "bitwise_xor"),
    operator.lshift: (None, "shift_left"),
    operator.rshift: (None, "shift_right"),
    math.floor: ("size_floor", "floor"),
    math.ceil: ("size_ceil", "ceil"),
    math.trunc: ("size_trunc", "trunc"),
    torch.sym_int: ("size_trunc", "trunc"),
    round: ("size_round", "round"),
    min: ("size_min", "minimum"),
    max: ("size_max", "maximum"),
    torch.sym_min: ("size_min", "minimum"),
    torch.sym_max: ("size_max", "maximum"),
    torch.sym_ite: ("size_select", "where"),
    math.sqrt: ("size_sqrt", "sqrt"),
    torch._sym_sqrt: ("size_sqrt", "sqrt"),
    **{
        getattr(torch, f"_sym_{name}"): (None, name)
        for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "log2")
    },
}
_CONDITIONS = {operator.and_: min, operator.or_: max, operator.xor: operator.ne}

# Functions that are written in those above.
_REWRITES: dict[Any, Any] = {
    operator.gt: lambda c, a, b: _apply(c, operator.lt, b, a),
    operator.ge: lambda c, a, b: _apply(c, operator.le, b, a),
    operator.pos: lambda c, a: a,
    operator.neg: lambda c, a: a * -1,
    operator.abs: lambda c, a: _apply(c, max, a, a * -1),
    abs: lambda c, a: _apply(c, max, a, a * -1),
    operator.not_: lambda c, a: _apply(c, operator.eq, a, 0),
    torch.sym_not: lambda c, a: _apply(c, operator.eq, a, 0),
    torch.sym_float: lambda c, a: a / 1,
    torch.sym_sum: lambda c, terms: sum(terms),
}


def is_scalar_function(function: Any) -> bool:
    return function in _BUILDERS or function in _REWRITES


def lower_scalar_function(c: Call, *operands: Any) -> Any:
    function, fake = c.node.target, c.node.meta.get("val")
    if function in _REWRITES:
        result = _REWRITES[function](c, *operands)
    else:
        if isinstance(fake, torch.SymBool):
            function = _CONDITIONS.get(function, function)
        result = _apply(c, function, *operands)
    if isinstance(result, Value) and not isinstance(fake, torch.SymFloat):
        return _read(c, cast(c.g, result, jitind.i64))
    if function is operator.pow and isinstance(fake, torch.SymInt):
        return c.g.size_round(result)
    return result


def _apply(c: Call, function: Any, *operands: Any) -> Any:
    if not any(isinstance(operand, Value | Size) for operand in operands):
        return function(*operands)
    if function is round and len(operands) > 1:
        c.refuse("with a number of digits")
    for_sizes, for_values = _BUILDERS[function]
    if for_sizes and not any(isinstance(operand, Value) for operand in operands):
        return getattr(c.g, for_sizes)(*operands)
    if function is torch.sym_ite:
        operands = (c.g.cast(operands[0], jitind.bool), *operands[1:])
    return getattr(c.g, for_values)(*operands)


def _read(c: Call, x: Value) -> Extent:
    """The one integer in x as a size, within the range that PyTorch has worked out for it."""
    fake = c.node.meta.get("val")
    if isinstance(fake, torch.SymBool):
        return c.g.item(x, 0, 1)
    low, high = -LARGEST_SIZE, LARGEST_SIZE
    if isinstance(fake, torch.SymInt):
        bounds = fake.node.shape_env.bound_sympy(fake.node.expr)
        low, high = int(max(bounds.lower, low)), int(min(bounds.upper, high))
    return c.g.item(x, low, high)


@lowers("_local_scalar_dense", "item")
def item(c: Call, x: Value) -> Operand:
    if c.fake(0).is_floating_point():
        return c.g.cast(c.g.reshape(x, []), jitind.f64)
    return _read(c, x)


# ---- What eager's tensor would say of itself


@lowers("sym_size", "size")
def size(c: Call, x: Value, axis: int | None = None) -> Extent | tuple[Extent, ...]:
    return x.shape if axis is None else x.shape[axis]


@lowers("sym_numel")
def count(c: Call, x: Value) -> Extent:
    return math.prod(x.shape)


@lowers("sym_stride.int", "sym_storage_offset", "sym_is_contiguous", "is_same_size")
def layout(c: Call, *_: Any) -> Any:
    return c.size(c.result)


# ---- Assertions


@lowers("_assert_scalar")
def assert_scalar(c: Call, condition: Extent, message: str) -> None:
    c.g.check(condition, message)


@lowers("_assert_async")
def assert_tensor(c: Call, x: Value, message: str = "an assertion on a tensor failed") -> None:
    c.g.check(c.g.item(cast(c.g, x, jitind.bool), 0, 1), message)


@lowers("sym_constrain_range")
def constrain(c: Call, size: Extent, *, min: int | None, max: int | None) -> None:
    if min is not None:
        c.g.check(c.g.size_le(min, size), f"{c.node.args[0]} must be at least {min}")
    if max is not None:
        c.g.check(c.g.size_le(size, max), f"{c.node.args[0]} must be at most {max}")


@lowers("sym_constrain_range_for_size")
def constrain_size(c: Call, size: Extent, *, min: int | None, max: int | None) -> None:
    constrain(c, size, min=min or 0, max=max)


@lowers("_assert_tensor_metadata")
def assert_metadata(c: Call, *_: Any) -> None:
    """Tracing has checked it."""
