"""Stand-ins for arrays. Graphs are functional, so writes and views are emulated here."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitind.dtypes import as_dtype, long_name
from jitind.errors import UnsupportedError
from jitind.tracing.dispatch import Traced, apply
from jitind.tracing.number import Number, from_size
from jitind.tracing.trace import Trace
from jitind.values import Size, Value

# Methods that take what NumPy's function of the same name does.
_METHODS = (
    "all any argmax argmin argsort astype clip copy cumprod cumsum dot max mean min nonzero prod "
    "ravel repeat round squeeze std sum swapaxes take var"
)

_IN_PLACE_OPERATORS = "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or"

_AMBIGUOUS = (
    "jit cannot trace a write to an array while both it and a reshape of it are in use, since "
    "NumPy shares their memory only for some layouts: call .copy() on the reshaped one"
)


def _in_place(name: str) -> Any:
    write = getattr(np.lib.mixins.NDArrayOperatorsMixin, name)
    return lambda self, other: NotImplemented if self.is_scalar else write(self, other)


class Array(Traced, np.lib.mixins.NDArrayOperatorsMixin):
    """An array with memory of its own. Rank 0 stands for one of NumPy's immutable scalars."""

    def __init__(self, trace: Trace, value: Value) -> None:
        self.trace = trace
        self.dtype = np.dtype(long_name(value.dtype))
        self.ndim = value.rank
        self.is_scalar = value.rank == 0
        self._value: Value | None = value

    @property
    def value(self) -> Value:
        """What it holds at this point of the function."""
        if self._value is None:
            raise UnsupportedError(_AMBIGUOUS)
        return self._value

    def store(self, value: Value | None) -> None:
        """Replaces the contents with a value of the same type, or with None if they are unknown."""
        self._value = value

    def assign(self, source: Any) -> None:
        """self[...] = source"""
        graph = self.trace.graph
        value = lift(self.trace, source, self.dtype)
        while value.rank > self.ndim:
            value = graph.squeeze(value, 0)
        if value.handle != self.value.handle:
            self.store(graph.expand(value, self.value.shape))

    def to_size(self) -> int | Size:
        is_integer = self.ndim == 0 and self.dtype.kind in "iu"
        return self.trace.item(self.value) if is_integer else super().to_size()

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(from_size(self.trace, size) for size in self.value.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:  # noqa: N802
        return np.transpose(self)

    @property
    def mT(self) -> Any:  # noqa: N802
        return np.swapaxes(self, -1, -2)

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return np.copy(np.ravel(self))

    def fill(self, value: Any) -> None:
        self.assign(value)

    def sort(self, *arguments: Any, **keywords: Any) -> None:
        self.assign(np.sort(self, *arguments, **keywords))

    def item(self, *_: Any) -> Any:
        return self.__index__()

    tolist = item

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS.split():
            key = getattr(np, name)
            return lambda *rest, **keywords: apply(self.trace, key, name, self, *rest, **keywords)
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            raise UnsupportedError(f"jit cannot trace ndarray.{name}")
        raise AttributeError(f"an array has no attribute {name!r}")

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return apply(self.trace, operator.getitem, "indexing", self, key)

    def __setitem__(self, key: Any, source: Any) -> None:
        apply(self.trace, operator.setitem, "assignment", self, key, source)

    def __repr__(self) -> str:
        return f"a traced {self.dtype} array of rank {self.ndim}"


for _name in _IN_PLACE_OPERATORS.split():
    setattr(Array, f"__i{_name}__", _in_place(f"__i{_name}__"))


class View(Array):
    """Part of another array. `write` takes the base's value and the view's new one."""

    def __init__(
        self,
        base: Array,
        read: Callable[[Value], Value],
        write: Callable[[Value, Value], Value] | None,
    ) -> None:
        super().__init__(base.trace, read(base.value))
        self.is_scalar = False
        self._base = base
        self._read = read
        self._write = write

    @property
    def value(self) -> Value:
        return self._read(self._base.value)

    def store(self, value: Value | None) -> None:
        if self._write is None:
            raise ValueError("assignment destination is read-only")
        self._base.store(None if value is None else self._write(self._base.value, value))


class Reshaped(Array):
    """A view or a copy, by a layout that tracing cannot see. A write to it or to its base makes the
    other one unusable, which is right in either case."""

    def __init__(self, base: Array, value: Value) -> None:
        super().__init__(base.trace, value)
        self._base: Array | None = base
        self._base_handle = base.value.handle

    @property
    def value(self) -> Value:
        if self._base is not None and self._base.value.handle != self._base_handle:
            raise UnsupportedError(_AMBIGUOUS)
        return super().value

    def store(self, value: Value | None) -> None:
        if self._base is not None:
            self._base.store(None)
            self._base = None
        super().store(value)


def as_array(trace: Trace, x: Any) -> Array:
    """np.asarray"""
    if isinstance(x, Array):
        return x
    if isinstance(x, Number):
        return Array(trace, trace.graph.cast(x.value, x.kind))
    return Array(trace, lift(trace, x, np.asarray(x).dtype))


def is_weak(x: Any) -> bool:
    """Whether it is a Python number, which takes on the dtype of the arrays that it meets."""
    return type(x) in (bool, int, float, Number)


def result_type(trace: Trace, *operands: Any) -> Any:
    examples = [x.kind() if isinstance(x, Number) else x for x in operands]
    return np.result_type(*(x if is_weak(x) else as_array(trace, x).dtype for x in examples))


def cast(trace: Trace, value: Value, dtype: Any) -> Value:
    dtype = as_dtype(np.dtype(dtype))
    return value if value.dtype == dtype else trace.graph.cast(value, dtype)


def lift(trace: Trace, x: Any, dtype: Any) -> Value:
    """Anything array-like as a value of exactly that dtype."""
    if isinstance(x, Array):
        return cast(trace, x.value, dtype)
    if isinstance(x, Number):
        return trace.graph.cast(x.value, np.dtype(dtype))
    array = np.asarray(x, long_name(as_dtype(np.dtype(dtype).name)))
    if array.ndim > 0 or array.dtype == np.uint64:  # a literal cannot hold every uint64
        return trace.constant(array)
    return trace.graph.cast(array.item(), array.dtype)
