"""Turns the arguments of builders into what the extension passes to C, and their results back."""

from __future__ import annotations

import array
import dataclasses
import enum
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from jitind import _native
from jitind.dtypes import DTypeLike, as_dtype
from jitind.errors import ArgumentError, DTypeError
from jitind.values import Operand, Size, SizeLike, Value

_LOWEST_STATIC_SIZE = -(2**60)
_MOST_WINDOW_AXES = 3


@dataclasses.dataclass(frozen=True)
class Window:
    """How a window slides over the last `rank` axes: a ji_window.

    One size stands for all axes, and zero takes the default. The rank defaults to the length of
    the longest list.
    """

    rank: int = 0
    size: SizeLike | Sequence[SizeLike] = 0
    stride: SizeLike | Sequence[SizeLike] = 0
    padding: SizeLike | Sequence[SizeLike] = 0
    dilation: int | Sequence[int] = 0
    output_padding: SizeLike | Sequence[SizeLike] = 0
    groups: int = 0
    ceil_mode: bool = False
    exclude_padding: bool = False
    divisor: int = 0


def _integer(number: Any, lowest: int, highest: int) -> int:
    number = operator.index(number)
    if not lowest <= number <= highest:
        raise ArgumentError(f"{number} is outside the range {lowest} to {highest}")
    return number


class Recorder:
    """The base of the generated builders."""

    _numbers: ClassVar[dict[str, int]]

    def __init__(self) -> None:
        self.native = _native.Graph()
        self._sealed = False

    def _build(self, builder: str, *arguments: object) -> int:
        if self._sealed:
            raise ArgumentError("the graph has been compiled, so it can no longer change")
        return self.native.build(self._numbers[builder], *arguments)

    def _as_value(self, handle: int) -> Value:
        return Value(self, handle)

    def _as_size(self, handle: int) -> int | Size:
        return handle if handle >= _LOWEST_STATIC_SIZE else Size(self, handle)

    def _own(self, item: Value | Size) -> int:
        if item.graph is not self:
            raise ArgumentError(f"{item!r} belongs to another graph")
        return item.handle

    def _operand(self, x: Operand) -> int:
        if isinstance(x, Value):
            return self._own(x)
        if x is None:
            return 0
        if isinstance(x, Size):
            return self._build("from_size", self._own(x))
        if isinstance(x, bool | np.bool_):
            return self._build("bool", bool(x))
        if type(x) is float:  # asking an abstract class about a type for the first time is slow
            return self._build("real", x)
        if isinstance(x, int | numbers.Integral):
            return self._build("int", self._int64(x))
        if isinstance(x, numbers.Real):
            return self._build("real", float(x))
        raise DTypeError(
            f"expected a value, a size or a number, not {type(x).__name__}; "
            "an array enters a graph as a constant, a weight or a parameter"
        )

    def _size(self, size: SizeLike) -> int:
        if isinstance(size, Size):
            return self._own(size)
        if isinstance(size, float | np.floating):
            return self._build("size_real", float(size))
        return _integer(size, _LOWEST_STATIC_SIZE, 2**63 - 1)

    def _window(self, window: Window) -> tuple[object, ...]:
        fields = [window.size, window.stride, window.padding, window.dilation]
        fields.append(window.output_padding)
        lengths = [len(field) for field in fields if isinstance(field, Sequence) and field]
        rank = _integer(window.rank or max(lengths, default=0), 1, _MOST_WINDOW_AXES)
        if any(length != rank for length in lengths):
            raise ArgumentError(f"each list of a window of rank {rank} has that many sizes")
        lists = [field if isinstance(field, Sequence) else [field] * rank for field in fields]
        padded = [(*map(self._size, sizes), 0, 0, 0)[:_MOST_WINDOW_AXES] for sizes in lists]
        options = window.groups, window.ceil_mode, window.exclude_padding, window.divisor
        return rank, *padded, *options

    _real = float
    _flag = bool
    _tensor = _native.Tensor

    @staticmethod
    def _int32(number: Any) -> int:
        return _integer(number, -(2**31), 2**31 - 1)

    @staticmethod
    def _int64(number: Any) -> int:
        return _integer(number, -(2**63), 2**63 - 1)

    @staticmethod
    def _text(text: object) -> str:
        if not isinstance(text, str):
            raise DTypeError(f"expected a string, not {type(text).__name__}")
        return text

    @staticmethod
    def _dtype(dtype: DTypeLike) -> int:
        return as_dtype(dtype)

    @staticmethod
    def _member(kind: type[enum.IntEnum], member: int | str) -> int:
        try:
            return kind[member.upper()] if isinstance(member, str) else kind(member)
        except (KeyError, ValueError):
            names = ", ".join(known.name.lower() for known in kind)
            raise ArgumentError(f"a {kind.__name__} is one of {names}, not {member!r}") from None

    @staticmethod
    def _list(convert: Callable[[Any], int], items: Sequence[object]) -> array.array[int]:
        return array.array("q", [convert(items[i]) for i in range(len(items))])

    @staticmethod
    def _room(count: int) -> array.array[int]:
        return array.array("q", [0]) * count

    @staticmethod
    def _check_lengths(length: int, items: Sequence[object]) -> None:
        if len(items) != length:
            raise ArgumentError(f"expected a list of {length} items, not {len(items)}")
