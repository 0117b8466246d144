"""Writes the few Python functions that run on every call.

A small model runs in microseconds, so a loop over its arguments would cost as much as its kernels.
These functions are straight-line code instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class Source:
    """One function, whose parameters are a0, a1 and so on."""

    def __init__(self, parameter_count: int = 0) -> None:
        self.parameters = [f"a{index}" for index in range(parameter_count)]
        self._lines: list[str] = []
        self._globals: dict[str, Any] = {}

    def name(self, thing: object) -> str:
        """A name by which the function can refer to an object."""
        name = f"g{len(self._globals)}"
        self._globals[name] = thing
        return name

    def do(self, statement: str) -> None:
        self._lines.append(statement)

    def let(self, expression: str) -> str:
        """Evaluates an expression once, and returns its name."""
        name = f"v{len(self._lines)}"
        self.do(f"{name} = {expression}")
        return name

    def returning(self, expression: str) -> Callable[..., Any]:
        head = f"def call({', '.join(self.parameters)}):"
        text = "\n    ".join([head, *self._lines, f"return {expression}"])
        exec(compile(text, "<jitind>", "exec"), self._globals)
        function: Callable[..., Any] = self._globals.pop("call")
        return function


def tuple_of(expressions: Iterable[str]) -> str:
    return f"({''.join(f'{expression}, ' for expression in expressions)})"
