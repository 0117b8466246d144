"""One tracing of a function: its graph, its constants, and the sizes that it turns out to need."""

from typing import Any, TypeAlias

import numpy as np

from jitind.graph import Graph
from jitind.values import Size, Value

Axis: TypeAlias = tuple[int, int]  # the number of an input, and an axis of it

_MOST_FOLDED_ELEMENTS = 64
_SIZE_LIMIT = 2**58


class Retrace(BaseException):
    """Stops a trace that needs to know a size. It is no Exception, so that handlers let it by."""


class Trace:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.open_axes: dict[Size, Axis] = {}
        self.demanded: set[Axis] = set()
        self._constants: dict[tuple[object, ...], Value] = {}

    def constant(self, array: Any) -> Value:
        """A copy of an array that the function made or closed over."""
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            copy = np.frombuffer(key[2], array.dtype).reshape(array.shape)
            if array.size <= _MOST_FOLDED_ELEMENTS:
                self._constants[key] = self.graph.constant(copy)
            else:
                self._constants[key] = self.graph.weight(f"constant{len(self._constants)}", copy)
        return self._constants[key]

    def axes_behind(self, size: Size) -> frozenset[Axis]:
        """The axes of the inputs that a size may depend on."""
        known = size in self.open_axes
        return frozenset([self.open_axes[size]] if known else self.open_axes.values())

    def item(self, value: Value) -> int | Size:
        return self.graph.item(value, -_SIZE_LIMIT, _SIZE_LIMIT)
