"""Programs that take the host's arrays to a plug-in's device, and bring their results back.

Neither NumPy nor PyTorch has arrays on such a device, so the front ends build their graphs here.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jitind import _devices
from jitind.devices import count_writes
from jitind.dtypes import DTypeLike
from jitind.graph import Graph
from jitind.program import Program
from jitind.settings import Setting, as_text, get_setting
from jitind.values import Operand, Value

BUILT_IN_DEVICES = "cpu", "cuda"


def graph_for(settings: Mapping[str, Setting]) -> Graph:
    """A graph to compile with these settings."""
    device = settings.get("device") or get_setting("device")
    return Graph() if device in BUILT_IN_DEVICES else _StagedGraph(settings)


@dataclass(frozen=True)
class Place:
    """One of a backend's devices."""

    device: str
    index: int

    def take(self, array: object) -> object:
        if _devices.device_of(array) == self.device:
            return array
        return _devices.copy_to(array, self.device, self.index, None)


def _place_for(settings: Mapping[str, Setting]) -> Place:
    # A program checks the settings, and loads the plug-ins that they name.
    Graph().compile(**settings)
    device, index = (
        as_text(settings[name]) if name in settings else get_setting(name)
        for name in ("device", "device_index")
    )
    return Place(device, int(index))


class StagedProgram(Program):
    """If some input is on the device already, the outputs stay there."""

    place: Place
    arrays: list[int]  # the places of the inputs that are not numbers
    updated: list[int]
    _array_type: type | None = None

    def __call__(self, *inputs: object) -> tuple[Any, ...]:
        staged = [self.place.take(x) if i in self.arrays else x for i, x in enumerate(inputs)]
        outputs = super().__call__(*staged)
        for i in self.updated:
            if staged[i] is not inputs[i]:
                count_writes([inputs[i]])
                _devices.copy_into(inputs[i], staged[i])
        if any(staged[i] is inputs[i] for i in self.arrays):
            return outputs
        kinds = (type(x) for x in inputs if hasattr(x, "__dlpack_c_exchange_api__"))
        kind = self._array_type or next(kinds, None)
        return tuple(_devices.copy_to(y, "cpu", 0, kind) for y in outputs)

    def bind(self, name: str, array: object, /) -> None:
        super().bind(name, self.place.take(array))

    def bind_extern(self, name: str, function: Callable[..., object]) -> None:
        kind = self._array_type
        super().bind_extern(
            name, lambda *arrays: function(*(_devices.copy_to(x, "cpu", 0, kind) for x in arrays))
        )

    def return_as(self, array_type: type) -> None:
        self._array_type = array_type


class _StagedGraph(Graph):
    def __init__(self, settings: Mapping[str, Setting]) -> None:
        super().__init__()
        self._place = _place_for(settings)
        self._input_count = 0
        self._arrays: dict[builtins.int, builtins.int] = {}  # inputs' places, by their handles
        self._updated: list[builtins.int] = []

    def input(self, name: str, dtype: DTypeLike, shape: str | None = None) -> Value:
        value = super().input(name, dtype, shape)
        self._arrays[value.handle] = self._input_count
        self._input_count += 1
        return value

    def input_scalar(self, name: str, dtype: DTypeLike) -> Value:
        self._input_count += 1
        return super().input_scalar(name, dtype)

    def update(self, input: Operand, value: Operand) -> None:
        super().update(input, value)
        self._updated.append(self._arrays[self._operand(input)])

    def weight(self, name: str, tensor: object) -> Value:
        return super().weight(name, self._place.take(tensor))

    def compile(self, **settings: Setting) -> Program:
        texts = {name: as_text(value) for name, value in settings.items()}
        program = StagedProgram(self.native, texts)
        program.place = self._place
        program.arrays = list(self._arrays.values())
        program.updated = self._updated
        program._return_as(None)  # whatever the numbers among the inputs are
        self._sealed = True
        return program
