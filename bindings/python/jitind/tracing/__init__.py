"""`jit`, which turns a NumPy function into programs by running it on stand-ins for its arrays."""

from jitind.tracing import creation, functions, indexing, reductions, ufuncs
from jitind.tracing.jitted import Jitted, jit

# Importing the lower-case names fills the tables that the stand-ins dispatch on.
__all__ = ["Jitted", "creation", "functions", "indexing", "jit", "reductions", "ufuncs"]
