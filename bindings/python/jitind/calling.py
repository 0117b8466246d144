"""How a packaged model is called: where a program's flat tensors lie in its arguments and result.

A package's note holds this as JSON. Each node is an object with one of these keys:

    array, number    the place of one of the program's inputs or outputs
    constant         a value that tracing fixed
    tuple, list      nodes
    dict             pairs of a key and a node
    record           the name of a class, with "fields" as for a dict, and maybe "is_tuple"
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from jitind._native import Tensor
from jitind.devices import to_device
from jitind.errors import ArgumentError, DTypeError

Node = dict[str, Any]

NOTE_KEY = "python_call"
VERSION = 1


class Record(dict[str, Any]):
    """Stands in for a result whose class is not loaded. Read a field by name, key or place."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        is_place = isinstance(key, int | slice)
        return tuple(self.values())[key] if is_place else super().__getitem__(key)


# ---- Arguments


def take_arguments(call: Node, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The program's inputs. An argument may come by place or by name, however the example's did."""
    nodes, names = call["arguments"], call["positional"]
    if len(args) > len(names):
        raise ArgumentError(f"the model takes {len(names)} arguments by place, not {len(args)}")
    given = dict(zip(names, args, strict=False))
    for name, argument in kwargs.items():
        if name in given:
            raise ArgumentError(f"{name} is given twice")
        given[name] = argument
    if given.keys() != nodes.keys():
        raise ArgumentError(
            f"the arguments are ({', '.join(given)}) where the model takes ({', '.join(nodes)})"
        )
    inputs: list[Any] = []
    for name, node in nodes.items():
        _take(node, given[name], name, inputs)
    return inputs


def _take(node: Node, given: Any, place: str, inputs: list[Any]) -> None:
    if "array" in node or "number" in node:
        inputs.append(given)
    elif "constant" in node:
        if repr(given) != repr(node["constant"]):
            fixed = node["constant"]
            raise ArgumentError(f"{place} is {given!r}, but was fixed at {fixed!r} by tracing")
    elif "dict" in node or "record" in node:
        fields = node["dict" if "dict" in node else "fields"]
        values = _read_fields(given, [key for key, _ in fields], place, "record" in node)
        for (key, child), value in zip(fields, values, strict=True):
            _take(child, value, f"{place}[{key!r}]", inputs)
    else:
        children = node["tuple" if "tuple" in node else "list"]
        if not isinstance(given, tuple | list):
            raise DTypeError(f"{place} is {type(given).__name__} where the model takes a sequence")
        if len(given) != len(children):
            raise ArgumentError(f"{place} has {len(given)} items, not {len(children)}")
        for index, (child, value) in enumerate(zip(children, given, strict=True)):
            _take(child, value, f"{place}[{index}]", inputs)


def _read_fields(given: Any, keys: list[Any], place: str, is_record: bool) -> Sequence[Any]:
    if isinstance(given, Mapping):
        if given.keys() != set(keys):
            raise ArgumentError(f"{place} has the keys {list(given)}, not {keys}")
        return [given[key] for key in keys]
    if is_record and all(hasattr(given, key) for key in keys):
        return [getattr(given, key) for key in keys]
    raise DTypeError(f"{place} is {type(given).__name__} where the model takes the fields {keys}")


# ---- Results


def make_result(node: Node, outputs: Sequence[Any]) -> Any:
    if "array" in node:
        return outputs[node["array"]]
    if "number" in node:
        number = outputs[node["number"]]
        return (to_device(number, "cpu") if type(number) is Tensor else number).item()
    if "constant" in node:
        return node["constant"]
    if "tuple" in node:
        return tuple(make_result(child, outputs) for child in node["tuple"])
    if "list" in node:
        return [make_result(child, outputs) for child in node["list"]]
    pairs = node["dict" if "dict" in node else "fields"]
    fields = {key: make_result(child, outputs) for key, child in pairs}
    return fields if "dict" in node else _make_record(node, fields)


def _make_record(node: Node, fields: dict[str, Any]) -> Any:
    """Imports nothing: the class is used only if it is there already, and has these fields."""
    module, _, path = node["record"].partition(":")
    kind: Any = sys.modules.get(module)
    for name in path.split("."):
        kind = getattr(kind, "__dict__", {}).get(name)
    if node.get("is_tuple"):
        if getattr(kind, "_fields", None) != tuple(fields):
            kind = _named_tuple(name, tuple(fields))
        return kind(*fields.values())
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        taken = {field.name for field in dataclasses.fields(kind) if field.init}
        if fields.keys() <= taken:
            return kind(**{**dict.fromkeys(taken), **fields})
    return Record(fields)


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)
