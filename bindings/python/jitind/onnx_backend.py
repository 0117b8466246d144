"""The standard onnx.backend interface. This module alone needs the onnx package."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from jitind._enums import DType
from jitind._native import Tensor
from jitind.devices import to_device
from jitind.errors import ArgumentError, Error, ShapeError, UnsupportedError
from jitind.graph import Graph
from jitind.onnx import load
from jitind.program import Program
from jitind.settings import Setting

_BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
_MOST_PROGRAMS = 16


@functools.cache
def _bit_caster(dtype: DType) -> Program:
    graph = Graph()
    graph.output("y", graph.bitcast(graph.input("x", None, None), dtype))
    return graph.compile(device="cpu")


def _from_numpy(array: Any) -> Any:
    """onnx's bfloat16 is an extension of NumPy, which crosses neither buffers nor DLPack."""
    array = np.asarray(array)
    return _bit_caster(DType.BF16)(array.view(np.uint16))[0] if array.dtype == _BFLOAT16 else array


def _to_numpy(array: Any) -> Any:
    is_bfloat16 = isinstance(array, Tensor)
    return _bit_caster(DType.U16)(array)[0].view(_BFLOAT16) if is_bfloat16 else array


class BackendRep(base.BackendRep):
    """A prepared model.

    Where an input's value decides an axis, a rank or a branch, the model is imported when a run
    first brings that value. Each such program checks its inputs, so runs try the latest in turn.
    """

    def __init__(self, model: onnx.ModelProto, device: str, settings: dict[str, Setting]) -> None:
        self._data = model.SerializeToString()
        self._data_folder: Any = settings.pop("data_folder", None)
        name, _, index = device.lower().partition(":")
        self._device = name, int(index or 0)
        self._settings = {"device": name, "device_index": self._device[1], **settings}
        self._defaults = {tensor.name for tensor in model.graph.initializer}
        self._names = [port.name for port in model.graph.input if port.name not in self._defaults]
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.graph.output])
        self._programs: list[Program] = []
        asked: list[str] = []
        try:
            program = self._import(ask_value=asked.append)
        except UnsupportedError:
            if not asked:
                raise
        self._depends_on_inputs = bool(asked)
        if not asked:
            self._programs.append(program)

    def _import(self, **options: Any) -> Program:
        graph = load(self._data, data_folder=self._data_folder, **options)
        return graph.compile(**self._settings)

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(arrays) != len(self._names):
                raise ArgumentError(f"the model takes {len(self._names)} inputs, not {len(arrays)}")
            inputs = dict(zip(self._names, arrays, strict=True))
        if wrong := (inputs.keys() ^ self._names) - self._defaults:
            raise ArgumentError(f"these inputs are missing or unknown: {', '.join(sorted(wrong))}")
        return {name: _from_numpy(array) for name, array in inputs.items()}

    def _call(self, program: Program, feeds: dict[str, Any]) -> tuple[Any, ...]:
        arrays = [feeds[name] for name in self._names]
        if self._device[0] == "cpu":
            results = program(*arrays)
        else:
            moved = [to_device(array, *self._device) for array in arrays]
            results = tuple(to_device(result, "cpu") for result in program(*moved))
        return self._outputs(*map(_to_numpy, results))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays in order or by name. By name, they may also replace initializers."""
        feeds = self._by_name(inputs)
        if overrides := {name: feeds[name] for name in feeds.keys() & self._defaults}:
            return self._call(self._import(values=overrides, ask_value=feeds.get), feeds)
        for program in self._programs:
            try:
                return self._call(program, feeds)
            except ShapeError:
                if not self._depends_on_inputs:
                    raise
        program = self._import(ask_value=feeds.get)
        results = self._call(program, feeds)
        self._programs = [program, *self._programs[: _MOST_PROGRAMS - 1]]
        return results


class Backend(base.Backend):
    """Keywords are jitind's settings, or `data_folder` for external data."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        for tolerance in ("rtol", "atol"):  # which onnx's test runner passes to every backend
            kwargs.pop(tolerance, None)
        return BackendRep(model, device, kwargs)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", ports, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs
        )

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name, _, index = device.lower().partition(":")
        try:
            to_device(np.zeros(1), name, int(index or 0))
        except Error:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
