"""Lowerings of ATen ops to graph builders. Importing a family registers its ops."""

from . import (
    attention,
    creation,
    indexing,
    norms,
    pointwise,
    products,
    reductions,
    scalars,
    views,
    windows,
)
from .registry import LOWERINGS, Call, find

__all__ = [
    "LOWERINGS",
    "Call",
    "attention",
    "creation",
    "find",
    "indexing",
    "norms",
    "pointwise",
    "products",
    "reductions",
    "scalars",
    "views",
    "windows",
]
