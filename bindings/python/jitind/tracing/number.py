"""Stand-ins for Python's numbers: scalar arguments, sizes of arrays, and arithmetic on both."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from jitind.errors import TraceError
from jitind.tracing.dispatch import Traced
from jitind.tracing.trace import Axis, Retrace, Trace
from jitind.values import Size, Value

_COMPARISONS = {"lt", "le", "eq", "ne"}
_ON_SIZES = {name: f"size_{name}" for name in ("add", "sub", "mul", "floor_div", *_COMPARISONS)}
_ON_SIZES["remainder"] = "size_mod"


def _operators(name: str, ufunc: Any) -> tuple[Any, Any]:
    def apply(self: Number, other: Any, a: Any, b: Any) -> Any:
        if type(other) in (Number, bool, int, float):
            return _combine(self.trace, name, a, b)
        return ufunc(a, b) if hasattr(other, "__array__") else NotImplemented

    return (
        lambda self, other: apply(self, other, self, other),
        lambda self, other: apply(self, other, other, self),
    )


def _rounding(builder: str) -> Callable[[Number], Number]:
    def method(self: Number) -> Number:
        if self.kind is not float:
            return self
        graph = self.trace.graph
        whole = graph.cast(getattr(graph, builder)(self.value), int)
        return Number(self.trace, int, whole, self.axes)

    return method


class Number(Traced):
    """Stands for a Python bool, int or float.

    `axes` are those of the inputs that it comes from, or None if an argument has a part in it.
    If Python asks for a number that comes from axes alone, they are fixed and tracing starts over.
    """

    def __init__(
        self,
        trace: Trace,
        kind: type,
        value: Value,
        axes: frozenset[Axis] | None = None,
        find_size: Callable[[], int | Size] | None = None,
    ) -> None:
        self.trace = trace
        self.kind = kind
        self.value = value
        self.axes = axes
        # Lazy, since reading an argument as a size is a step of every run.
        self._find_size = find_size or (lambda: trace.item(value))

    __add__, __radd__ = _operators("add", np.add)
    __sub__, __rsub__ = _operators("sub", np.subtract)
    __mul__, __rmul__ = _operators("mul", np.multiply)
    __truediv__, __rtruediv__ = _operators("div", np.divide)
    __floordiv__, __rfloordiv__ = _operators("floor_div", np.floor_divide)
    __mod__, __rmod__ = _operators("remainder", np.remainder)
    __pow__, __rpow__ = _operators("pow", np.power)
    __lt__, __gt__ = _operators("lt", np.less)
    __le__, __ge__ = _operators("le", np.less_equal)
    __eq__, _ = _operators("eq", np.equal)
    __ne__, _ = _operators("ne", np.not_equal)
    __floor__ = _rounding("floor")
    __ceil__ = _rounding("ceil")
    __trunc__ = _rounding("trunc")
    __round__ = _rounding("round")

    def to_size(self) -> int | Size:
        return super().to_size() if self.kind is float else self._find_size()

    def __pos__(self) -> Any:
        return self * 1

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Number:
        number = +self
        return Number(self.trace, number.kind, self.trace.graph.abs(number.value), self.axes)

    def __hash__(self) -> NoReturn:
        self.__index__()

    def refuse(self, need: str, advice: str) -> NoReturn:
        if self.axes:
            self.trace.demanded |= self.axes
            raise Retrace
        if self.axes is None:
            advice += ", or name the argument that it comes from in jit(static=...)"
        raise TraceError(f"{self!r} is not known until the program runs, but {need}; {advice}")

    def __repr__(self) -> str:
        return f"a traced {self.kind.__name__}"


def from_size(trace: Trace, size: int | Size) -> Any:
    """A size as Python's int, or as a stand-in for one."""
    if isinstance(size, int):
        return size
    return Number(trace, int, trace.graph.from_size(size), trace.axes_behind(size), lambda: size)


def to_size(number: Any) -> int | Size:
    """The size that an integer, or a stand-in for one, amounts to."""
    return number.to_size() if isinstance(number, Traced) else operator.index(number)


def kind_of(number: Any) -> type:
    return number.kind if isinstance(number, Number) else type(number)


def _combine(trace: Trace, name: str, a: Any, b: Any) -> Any:
    graph = trace.graph
    sources = [x.axes for x in (a, b) if isinstance(x, Number)]
    known = [axes for axes in sources if axes is not None]
    axes = frozenset().union(*known) if len(known) == len(sources) else None

    is_real = float in (kind_of(a), kind_of(b)) or name == "div"
    # Python's int ** int is an int or a float by the exponent's sign, so that must be known.
    is_real = is_real or (name == "pow" and operator.index(b) < 0)
    working: type = float if is_real else int
    kind = bool if name in _COMPARISONS else working
    operands = [graph.cast(x.value, working) if isinstance(x, Number) else x for x in (a, b)]
    value = getattr(graph, name)(*operands)
    if is_real or name not in _ON_SIZES:
        return Number(trace, kind, value, axes)

    def find_size() -> int | Size:
        return getattr(graph, _ON_SIZES[name])(to_size(a), to_size(b))

    if axes is not None and isinstance(size := find_size(), int):
        return kind(size)
    return Number(trace, kind, value, axes, find_size)
