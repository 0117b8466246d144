"""Imports ONNX models, without the onnx package. See docs/onnx.md."""

import os
from collections.abc import Callable, Mapping
from typing import Protocol

from jitind import _onnx
from jitind.graph import Graph


class Message(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


def load(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview | Message,
    *,
    data_folder: str | os.PathLike[str] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    values: Mapping[str, object] | None = None,
    ask_value: Callable[[str], object] | None = None,
) -> Graph:
    """The graph of a model, given as a path, a file's bytes or an onnx.ModelProto.

    `dims` fixes dimensions, or gives them inclusive ranges. `values` replaces inputs with arrays.
    `ask_value(name)` returns an array or None, for an input that the import cannot do without.
    """
    path: bytes | None = None
    data: bytes | bytearray | memoryview = b""
    if isinstance(model, str | os.PathLike):
        path = os.fsencode(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        data = model
    else:
        data = model.SerializeToString()
    ranges = tuple(
        (name, size[0], size[1]) if isinstance(size, tuple | list) else (name, size, size)
        for name, size in (dims or {}).items()
    )
    folder = None if data_folder is None else os.fsencode(data_folder)
    graph = Graph()
    graph.native = _onnx.load(path, data, folder, ranges, tuple((values or {}).items()), ask_value)
    return graph


def list_ops() -> list[str]:
    """The operators that can be imported."""
    names: list[str] = []
    while name := _onnx.op_name(len(names)):
        names.append(name)
    return names
