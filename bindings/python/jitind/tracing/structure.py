"""Taking nested arguments and results apart, and putting them together again."""

import enum
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jitind._native import Tensor
from jitind.errors import UnsupportedError
from jitind.tracing.dispatch import Traced

_PLAIN = bool, str, type(None), type(...), type, np.dtype, enum.Enum


class Static:
    """Marks an argument that the function sees as it is, so that each value has its own trace."""

    def __init__(self, value: Any) -> None:
        self.value = value


class AlreadyTracingError(Exception):
    """An argument is a stand-in, since another function is being traced."""


def _static_key(value: Any) -> Hashable:
    """Tells apart what == does not, such as 1 and 1.0, or 0.0 and -0.0."""
    if isinstance(value, Traced):
        raise AlreadyTracingError
    if isinstance(value, tuple | list):
        return type(value), *map(_static_key, value)
    if not isinstance(value, Hashable):
        raise UnsupportedError(f"a static argument must be hashable, unlike {type(value).__name__}")
    return type(value), repr(value) if isinstance(value, float | np.floating) else value


def _is_sequence(kind: type) -> bool:
    return kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


def _array_key(item: Any) -> Hashable:
    if isinstance(item, Traced):
        raise AlreadyTracingError
    # Other subclasses of ndarray, such as masked arrays, have arithmetic of their own.
    is_subclass = isinstance(item, np.ndarray) and not isinstance(item, np.memmap)
    if is_subclass or not (isinstance(item, np.generic) or hasattr(item, "__dlpack__")):
        raise UnsupportedError(
            f"jit cannot trace an argument of type {type(item).__name__}: "
            "pass arrays and numbers, or name it in jit(static=...)"
        )
    if hasattr(item, "dtype") and hasattr(item, "ndim"):
        return item.dtype, item.ndim
    tensor = Tensor(item)
    return tensor.dtype, len(tensor.shape)


def take_apart(items: Any, key: list[Any], leaves: list[Any]) -> None:
    """Collects the arrays and numbers, and a key for all else. It runs on every call."""
    for item in items:
        kind = type(item)
        if kind is np.ndarray:
            key += item.dtype.num, item.ndim
            leaves.append(item)
        elif kind is float or kind is int:
            key.append(kind)
            leaves.append(item)
        elif kind is dict:
            key.append((kind, *item))
            take_apart(item.values(), key, leaves)
        elif _is_sequence(kind):
            key.append((kind, len(item)))
            take_apart(item, key, leaves)
        elif kind is Static or isinstance(item, _PLAIN):
            key.append((Static, _static_key(item.value if kind is Static else item)))
        else:
            key.append((kind, _array_key(item)))
            leaves.append(item)


def is_leaf(item: Any) -> bool:
    """Whether take_apart collects something that is not a container."""
    return not isinstance(item, (Static, *_PLAIN))


def map_nested(function: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of nested containers, with the function applied to all that they hold, in order."""
    kind = type(tree)
    if kind is dict:
        return {name: map_nested(function, item) for name, item in tree.items()}
    if not _is_sequence(kind):
        return function(tree)
    items = [map_nested(function, item) for item in tree]
    return kind(items) if kind in (tuple, list) else kind(*items)
