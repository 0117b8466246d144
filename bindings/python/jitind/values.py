"""Values and sizes of a graph, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from jitind._enums import DType
from jitind.errors import ShapeError, TraceError


def _operator(builder: str, *, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Value | Size, other: Any) -> Any:
        if isinstance(self, Size) and isinstance(other, Value):
            return NotImplemented
        build = getattr(self.graph, builder)
        return build(other, self) if reflected else build(self, other)

    return method


def _operators(builder: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _operator(builder), _operator(builder, reflected=True)


class _Handle:
    __slots__ = ("graph", "handle")
    __array_ufunc__ = None  # makes NumPy's scalars leave their operators to ours

    def __init__(self, graph: Any, handle: int) -> None:
        self.graph = graph
        self.handle = handle

    def __hash__(self) -> int:
        return hash(self.handle)

    def __bool__(self) -> NoReturn:
        raise TraceError(f"{self!r} is neither true nor false until the program runs")


class Size(_Handle):
    """An expression over dynamic sizes. One that folds to an integer is a plain int instead.

    `==` says whether two sizes are the same expression, so that shapes can be compared.
    `Graph.size_eq` gives the condition that a run evaluates, as `<` and the like do.
    """

    __slots__ = ()

    __add__, __radd__ = _operators("size_add")
    __sub__, __rsub__ = _operators("size_sub")
    __mul__, __rmul__ = _operators("size_mul")
    __truediv__, __rtruediv__ = _operators("size_div")
    __floordiv__, __rfloordiv__ = _operators("size_floor_div")
    __mod__, __rmod__ = _operators("size_mod")
    __lt__, __gt__ = _operators("size_lt")
    __le__, __ge__ = _operators("size_le")
    __rpow__ = _operator("size_pow", reflected=True)
    __hash__ = _Handle.__hash__

    def __pow__(self, exponent: Any) -> Any:
        """A whole exponent multiplies, and so keeps an integer size an integer."""
        if not isinstance(exponent, int) or not 0 <= exponent < 64:
            return _operator("size_pow")(self, exponent)
        return self ** (exponent - 1) * self if exponent else 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and (self.graph, self.handle) == (other.graph, other.handle)

    def __pos__(self) -> Size:
        return self

    def __neg__(self) -> int | Size:
        return self.graph.size_mul(self, -1)

    def __abs__(self) -> int | Size:
        return self.graph.size_max(self, -self)

    def __floor__(self) -> int | Size:
        return self.graph.size_floor(self)

    def __ceil__(self) -> int | Size:
        return self.graph.size_ceil(self)

    def __trunc__(self) -> int | Size:
        return self.graph.size_trunc(self)

    def __round__(self) -> int | Size:
        return self.graph.size_round(self)

    def __repr__(self) -> str:
        return f"Size(#{self.handle & 0xFFFFFFFF:x})"


class Value(_Handle):
    """A tensor in a graph. Its operators record ops, and promote as PyTorch does."""

    __slots__ = ()

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("shift_left")
    __rshift__, __rrshift__ = _operators("shift_right")
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")
    __eq__ = _operator("eq")
    __ne__ = _operator("ne")
    __hash__ = _Handle.__hash__

    def __pos__(self) -> Value:
        return self

    def __neg__(self) -> Value:
        return self.graph.neg(self)

    def __abs__(self) -> Value:
        return self.graph.abs(self)

    def __invert__(self) -> Value:
        return self.graph.bitwise_not(self)

    @property
    def dtype(self) -> DType:
        """DType.ANY while it depends on an input whose dtype or rank is traced."""
        return DType(self.graph.native.describe(self.handle)[0])

    @property
    def rank(self) -> int:
        """-1 while it depends on an input whose dtype or rank is traced."""
        return self.graph.native.describe(self.handle)[1]

    @property
    def shape(self) -> tuple[int | Size, ...]:
        if self.rank < 0:
            raise ShapeError("a value whose rank is traced has no shape yet: use Graph.size_of")
        return tuple(self.graph.size_of(self, axis) for axis in range(self.rank))

    def __repr__(self) -> str:
        return f"Value({self.dtype.name.lower()}, rank {self.rank})"


SizeLike: TypeAlias = Size | int | float
Operand: TypeAlias = Value | SizeLike | None
