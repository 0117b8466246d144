"""Why a jitted function has to be traced again, in terms of its arguments."""

import reprlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from jitind._native import Tensor
from jitind.tracing.structure import Static, is_leaf

# What a trace depends on, as pairs such as ("argument 0['w']", "a float32 ndarray of rank 2").
Outline: TypeAlias = list[tuple[str, str]]


def _parts(place: str, item: Any) -> Iterator[tuple[str, Any]]:
    yield place, item
    if isinstance(item, dict | tuple | list):
        for key, part in item.items() if isinstance(item, dict) else enumerate(item):
            yield from _parts(f"{place}[{key!r}]", part)


def _all_parts(arguments: Any, keywords: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for where, item in [*enumerate(arguments), *keywords.items()]:
        yield from _parts(f"argument {where}", item)


def _describe(item: Any) -> str:
    kind = type(item).__name__
    if isinstance(item, dict):
        return f"a dict with the keys {list(item)}"
    if isinstance(item, tuple | list):
        return f"a {kind} of {len(item)}"
    if not is_leaf(item):
        return reprlib.repr(item.value if isinstance(item, Static) else item)
    if type(item) in (int, float):
        return f"a Python {kind}"
    tensor = Tensor(item)
    kind = "scalar" if isinstance(item, np.generic) else kind
    return f"{kind} of {tensor.dtype.name.lower()} with rank {len(tensor.shape)}"


def outline(arguments: Any, keywords: dict[str, Any]) -> Outline:
    shape = ", ".join(["_"] * len(arguments) + [f"{name}=_" for name in keywords])
    parts = [(place, _describe(item)) for place, item in _all_parts(arguments, keywords)]
    return [("the call", f"({shape})"), *parts]


def difference(new: Outline, old: Outline) -> str:
    for (place, now), (_, before) in zip(new, old, strict=False):
        if now != before:
            return f"{place} is {now}, not {before}"
    return "a static argument, or the type of an argument, is new"


def new_sizes(
    arguments: Any, keywords: dict[str, Any], sizes: dict[tuple[int, int], tuple[int, int]]
) -> str:
    """`sizes` has the new one and the last, for a leaf and an axis that the function looks at."""
    leaves = [
        place
        for place, item in _all_parts(arguments, keywords)
        if not isinstance(item, dict | tuple | list) and is_leaf(item)
    ]
    changes = [
        f"axis {axis} of {leaves[leaf]} has size {now}, not {before}"
        for (leaf, axis), (now, before) in sizes.items()
        if now != before
    ]
    return f"{' and '.join(changes)}, and the function reads that size"
