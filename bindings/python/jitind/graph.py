"""Graphs, built an op at a time."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence

from jitind import _native
from jitind._builders import Builders
from jitind.program import Program
from jitind.settings import Setting, as_text
from jitind.values import Operand, SizeLike, Value

# What records a call of each op whose shape rule is in Python.
PYTHON_OPS: dict[str, Callable[[Graph, Sequence[Operand]], Sequence[Value]]] = {}


class Graph(Builders):
    """Has a method for each builder of jitind.h, without the `ji_`.

    A list stands for a count and a pointer, None for NULL, and a number for a literal. Results
    that C returns through pointers follow the main one in a tuple. An error is raised at once,
    and again by every later call, since it leaves the graph unusable.
    """

    def split(
        self, x: Operand, axis: builtins.int, lengths: builtins.int | Sequence[SizeLike]
    ) -> tuple[Value, ...]:
        """Cuts an axis into pieces of the given lengths, or into that many equal ones."""
        if isinstance(lengths, Sequence):
            count, sizes = len(lengths), self._list(self._size, lengths)
        else:
            count, sizes = self._int32(lengths), None
        parts = self._room(count)
        self._build("split", self._operand(x), self._int32(axis), count, sizes, parts)
        return tuple(map(self._as_value, parts))

    def custom(self, name: str, inputs: Sequence[Operand]) -> Value:
        """Calls an op that was registered in C or as a CustomOp, and gives its first output."""
        if name in PYTHON_OPS:
            return PYTHON_OPS[name](self, inputs)[0]
        return super().custom(name, inputs)

    def compile(self, **settings: Setting) -> Program:
        """Makes a program and seals the graph. Keywords override the process's settings."""
        program = Program(self.native, {name: as_text(value) for name, value in settings.items()})
        self._sealed = True
        return program

    def to_text(self) -> str:
        """The saved form, which names weights and parameters but does not hold them."""
        return self.native.to_text()

    @classmethod
    def from_text(cls, text: str) -> Graph:
        graph = cls()
        graph.native = _native.Graph(text)
        return graph
