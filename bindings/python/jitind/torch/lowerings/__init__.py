"""Lowerings of ATen ops to graph builders. Importing a family registers its ops."""

from . import (  # noqa: F401
    attention,
    composites,
    creation,
    indexing,
    norms,
    pointwise,
    products,
    reductions,
    sampling,
    scalars,
    views,
    windows,
)
from .registry import LOWERINGS, Call, find

__all__ = ["LOWERINGS", "Call", "composites", "find", "scalars"]
