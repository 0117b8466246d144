"""Ahead-of-time packages: making one from a model, and running one. See docs/python.md."""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from jitind import _package, calling
from jitind.errors import ArgumentError, UnsupportedError
from jitind.graph import Graph
from jitind.program import Program
from jitind.settings import Setting, as_text
from jitind.staging import Place, StagedProgram

Path: TypeAlias = str | os.PathLike[str]


def compile_and_package(
    model: Any,
    path: Path,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    targets: str | Sequence[str] | None = None,
    weights: Path | bool = True,
    progress: Callable[[str, int, int], object] | None = None,
    **settings: Setting,
) -> str:
    """Compiles a model into the one file at `path`, which it returns.

    The model is a Graph, an ExportedProgram, or a PyTorch module or function with examples and
    `dynamic_shapes` as for jitind.compile. `targets` are such as "windows-x86_64" and "cuda:90".
    `weights` is True to put them inside, a path to write them there as safetensors, or False to
    write them nowhere. `progress(step, done, total)` is called as each step begins.
    """
    is_sequence = type(example_inputs) in (tuple, list)
    examples = tuple(example_inputs) if is_sequence else (example_inputs,)
    examples = () if example_inputs is None else examples
    graph, note = model, None
    if not isinstance(model, Graph):
        front_end = importlib.import_module("jitind.torch.packaging")
        kwargs = dict(example_kwargs or {})
        graph, call, device = front_end.record(model, examples, kwargs, dynamic_shapes)
        examples, note = (), json.dumps({calling.NOTE_KEY: call})
        settings = {**device, **settings}
    elif dynamic_shapes is not None or example_kwargs:
        raise ArgumentError("a Graph has its own dimensions, and takes its examples by place")
    _package.save(
        graph.native,
        os.fsencode(path),
        _as_texts(settings),
        targets if targets is None or isinstance(targets, str) else ",".join(targets),
        examples,
        None if isinstance(weights, bool) else os.fsencode(weights),
        weights is False,
        note,
        progress,
    )
    return os.fspath(path)


def load_package(path: Path, weights: Path | None = None, **settings: Setting) -> Package:
    """Loads a package, which is native code: trust it as you would a shared library.

    `weights` is a safetensors file to use in place of its own.
    """
    package, manifest, note = _package.open(os.fsencode(path))
    call = _read_call(note, path)
    weights_path = None if weights is None else os.fsencode(weights)
    program, device, index, arrays, updated = _package.load(
        package, weights_path, _as_texts(settings), Program, StagedProgram
    )
    Program.__init__(program)
    if isinstance(program, StagedProgram):
        program.place, program.arrays, program.updated = Place(device, index), arrays, updated
    return Package(program, json.loads(manifest), call)


class Package:
    """What load_package returns. Call it as the model was called, with torch's or NumPy's arrays.

    One that was made from a graph takes its inputs by place or by name, and returns a tuple.
    """

    def __init__(self, program: Program, manifest: Any, call: calling.Node | None) -> None:
        self.program = program
        self.manifest = manifest
        self._call = call or _flat_call(program)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs = calling.take_arguments(self._call, args, kwargs)
        if self._call.get("has_seed"):
            inputs.append(_draw_seed())
        return calling.make_result(self._call["result"], self.program(*inputs))


def _as_texts(settings: Mapping[str, Setting]) -> dict[str, str]:
    return {name: as_text(value) for name, value in settings.items()}


def _read_call(note: bytes, path: Path) -> calling.Node | None:
    """A note may be any text, if the package was not made here."""
    try:
        call: calling.Node = json.loads(note)[calling.NOTE_KEY]
    except (ValueError, LookupError, TypeError):
        return None
    if call["version"] > calling.VERSION:
        raise UnsupportedError(
            f"'{os.fspath(path)}' describes its arguments in version {call['version']}, "
            f"and this jitind reads up to {calling.VERSION}"
        )
    return call


def _flat_call(program: Program) -> calling.Node:
    return {
        "positional": program.input_names,
        "arguments": {name: {"array": place} for place, name in enumerate(program.input_names)},
        "result": {"tuple": [{"array": place} for place in range(len(program.output_names))]},
    }


def _draw_seed() -> int:
    """From the generator that the caller is likely to have seeded."""
    torch = sys.modules.get("torch")
    if torch:
        return int(torch.empty((), dtype=torch.int64, device="cpu").random_())
    return int(np.random.randint(2**63, dtype=np.int64))
