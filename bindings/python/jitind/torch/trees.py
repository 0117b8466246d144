"""Describes PyTorch's nested containers as the nodes of jitind.calling."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from torch.utils._pytree import TreeSpec

import jitind
from jitind.calling import Node

Path = tuple[Any, ...]  # the keys and places that lead to a leaf

_JSON_SCALARS = (type(None), bool, int, float, str)


def describe(spec: TreeSpec, describe_leaf: Callable[[Path], Node], path: Path = ()) -> Node:
    """Leaves are visited in the order that PyTorch flattens them."""
    if spec.is_leaf():
        return describe_leaf(path)
    is_named_tuple = spec.type is collections.namedtuple
    kind: Any = spec.context if is_named_tuple else spec.type
    if not is_named_tuple and issubclass(kind, tuple | list) and not hasattr(kind, "n_fields"):
        children = enumerate(spec.children())
        nodes = [describe(child, describe_leaf, (*path, place)) for place, child in children]
        return {"tuple" if issubclass(kind, tuple) else "list": nodes}
    pairs = zip(_keys(kind, spec), spec.children(), strict=True)
    fields = [[constant(key), describe(child, describe_leaf, (*path, key))] for key, child in pairs]
    if issubclass(kind, Mapping) and not dataclasses.is_dataclass(kind):
        return {"dict": fields}
    name = f"{kind.__module__}:{kind.__qualname__}"
    return {"record": name, "fields": fields, "is_tuple": issubclass(kind, tuple)}


def constant(value: Any) -> Any:
    if type(value) not in _JSON_SCALARS:
        raise jitind.UnsupportedError(
            f"a package cannot hold {value!r} in its arguments or its result: "
            "keys and fixed values are None, bools, numbers or strings"
        )
    return value


def _keys(kind: Any, spec: TreeSpec) -> list[Any]:
    if issubclass(kind, tuple):  # named, or one of torch.return_types
        return list(kind.__match_args__)
    if issubclass(kind, Mapping):
        keys = spec.context[1] if kind is collections.defaultdict else spec.context
    else:
        keys = spec.context[0] if dataclasses.is_dataclass(kind) and spec.context else None
    if not isinstance(keys, list) or len(keys) != spec.num_children:
        raise jitind.UnsupportedError(
            f"a package cannot take or give a {kind.__name__}: "
            "use tuples, lists, dictionaries, named tuples or dataclasses"
        )
    return keys
