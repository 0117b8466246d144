"""PyTorch's symbolic size expressions, as jitind's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, MutableMapping
from typing import Any

import torch

import jitind
from jitind import Graph, Size

Extent = int | Size
Symbols = MutableMapping[Any, Any]  # from SymPy symbols to sizes
LARGEST_SIZE = 2**60 - 1
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _folding(builder: str) -> Callable[..., Any]:
    return lambda g, *terms: functools.reduce(getattr(g, builder), terms)


def _applying(builder: str) -> Callable[..., Any]:
    return lambda g, term: getattr(g, builder)(term)


def _power(g: Graph, base: Extent, exponent: Extent) -> Any:
    if isinstance(exponent, int) and exponent > 0:
        return functools.reduce(operator.mul, [base] * exponent)
    return g.size_pow(base, exponent)


# By the name of the SymPy class. Conditions are sizes that are 0 or 1.
_BY_NAMES: dict[str, Callable[..., Any]] = {
    "Add": _folding("size_add"),
    "Mul": _folding("size_mul"),
    "Min And": _folding("size_min"),
    "Max Or": _folding("size_max"),
    "FloorDiv CleanDiv": _folding("size_floor_div"),
    "Mod PythonMod": _folding("size_mod"),
    "IntTrueDiv FloatTrueDiv": _folding("size_div"),
    "FloatPow": _folding("size_pow"),
    "Equality": _folding("size_eq"),
    "Unequality": _folding("size_ne"),
    "StrictLessThan": _folding("size_lt"),
    "LessThan": _folding("size_le"),
    "StrictGreaterThan": lambda g, a, b: g.size_lt(b, a),
    "GreaterThan": lambda g, a, b: g.size_le(b, a),
    "Not": lambda g, a: g.size_eq(a, 0),
    "FloorToInt floor": _applying("size_floor"),
    "CeilToInt ceiling": _applying("size_ceil"),
    "TruncToInt": _applying("size_trunc"),
    "RoundToInt": _applying("size_round"),
    "OpaqueUnaryFn_sqrt": _applying("size_sqrt"),
    "ToFloat": lambda g, a: g.size_div(a, 1),
    "Abs": lambda g, a: g.size_max(a, -a),
    "Identity": lambda g, a: a,
    "Where": lambda g, condition, a, b: g.size_select(condition, a, b),
    "Pow": _power,
    "PowByNatural": lambda g, a, b: g.size_round(_power(g, a, b)),
}
_FUNCTIONS = {name: function for names, function in _BY_NAMES.items() for name in names.split()}


def size_from_sympy(g: Graph, expr: Any, symbols: Symbols) -> Any:
    """A Size, or a Python number where the expression is constant."""
    if expr in symbols:
        return symbols[expr]
    if expr.is_Integer:
        return int(expr)
    if expr.is_Number:
        return float(expr)
    if expr.is_Boolean and not expr.args:
        return bool(expr)
    if expr.is_Symbol:
        raise jitind.UnsupportedError(f"the size {expr} does not follow from the inputs")
    function = _FUNCTIONS.get(type(expr).__name__)
    if function is None:
        raise jitind.UnsupportedError(f"{type(expr).__name__} is not supported in the size {expr}")
    return function(g, *(size_from_sympy(g, term, symbols) for term in expr.args))


def size_of(g: Graph, size: Any, symbols: Symbols) -> Any:
    """A Python number or a SymInt, SymFloat or SymBool."""
    return size_from_sympy(g, size.node.expr, symbols) if isinstance(size, SYMBOLIC) else size
