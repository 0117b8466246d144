"""What a program can say of itself: its kernels, and why it was compiled."""

import contextlib
import contextvars
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from jitind import _insight, _native
from jitind.errors import ArgumentError
from jitind.settings import Setting, as_text, get_setting
from jitind.values import Value

_living: weakref.WeakSet[Any] = weakref.WeakSet()
_living_lock = threading.Lock()

# While a front end traces: its reason, and the list that takes the programs which it makes.
_cause: contextvars.ContextVar[tuple[str | None, list[Any]]] = contextvars.ContextVar("cause")


class Inspectable(_native.Program):
    """The part of Program that docs/profiling.md describes. A variant of -1 is the latest."""

    def __init__(self) -> None:
        self._first_reason, made = _cause.get((None, []))
        made.append(self)
        with _living_lock:
            _living.add(self)

    @property
    def number(self) -> int:
        """What profiles call the program, or 0 if none has seen it."""
        return _insight.number(self)

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why each variant was needed."""
        reasons = super().reasons
        return (self._first_reason, *reasons[1:]) if reasons and self._first_reason else reasons

    def to_dot(self, variant: int = -1) -> str:
        """The fused graph, for Graphviz."""
        return _insight.to_dot(self, variant)

    def fusion_report(self, variant: int = -1) -> str:
        """The kernels with their ops, and why each is apart from those it might have joined."""
        return _insight.fusion_report(self, variant)

    def why_not_fused(self, a: Value, b: Value, variant: int = -1) -> str | None:
        """Why no kernel computes both of two values of the graph, or None if one does."""
        if not isinstance(a, Value) or not isinstance(b, Value):
            raise ArgumentError("why_not_fused takes two values of the program's graph")
        return _insight.why_not_fused(self, variant, a.handle, b.handle) or None


def living_programs() -> list[Any]:
    with _living_lock:
        return list(_living)


@contextlib.contextmanager
def tracing_because(reason: str | None, settings: Mapping[str, Setting]) -> Iterator[list[Any]]:
    """For a front end, which may trace again where the library sees only a new program.

    The reason is None for a first trace. Yields a list that receives the programs that are made.
    """
    flags = [settings.get(name, get_setting(name)) for name in ("log_recompiles", "debug")]
    if reason and any(as_text(flag).lower() in ("on", "1", "true", "yes") for flag in flags):
        print(f"jitind: recompiling: {reason}", file=sys.stderr)
    made: list[Any] = []
    token = _cause.set((reason, made))
    try:
        yield made
    finally:
        _cause.reset(token)
