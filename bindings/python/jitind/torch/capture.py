"""Exports a model, and keeps track of where its parameters and buffers live."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.exc import UserError
from torch._guards import TracingContext, tracing
from torch.export import Dim, ExportedProgram
from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import TreeSpec, tree_leaves, tree_map_only

import jitind
from jitind.torch.executable import Runner
from jitind.torch.options import Options
from jitind.torch.signature import Signature, Sizes
from jitind.torch.tracing import Opaque, Trace, fake_tensor, new_fake_mode
from jitind.torch.weights import can_freeze, refresh

Slot = tuple[Mapping[str, Any], str]  # an entry of a dictionary

tracing_lock = threading.RLock()  # PyTorch traces on one thread at a time

_STATE_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class _Function(torch.nn.Module):
    """A function, as a module whose children are the modules that it belongs to or names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()

        def forward(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        self.forward = forward
        reached = [getattr(function, "__self__", None)]
        if inspect.isfunction(function) or inspect.ismethod(function):
            forward.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
            variables = inspect.getclosurevars(function)
            reached += [*variables.nonlocals.values(), *variables.globals.values()]
        self.used = torch.nn.ModuleList(x for x in reached if isinstance(x, torch.nn.Module))


class Capture:
    """A model as a flat function, from its state and then its inputs to its outputs."""

    def __init__(
        self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
    ) -> None:
        dims: dict[tuple[int, int], Any] = {}
        self._root: torch.nn.Module | None = None
        self.parameter_names: list[str] = []
        if isinstance(model, ExportedProgram):
            if dynamic_shapes is not None:
                raise jitind.ArgumentError("an ExportedProgram already has its dynamic shapes")
            self.program = model
        elif callable(model):
            self._root = model if isinstance(model, torch.nn.Module) else _Function(model)
            self.parameter_names = _positional_names(self._root)
            args, kwargs = _distinct(self._root, (args, kwargs))
            self.program = _export(self._root, args, kwargs, dynamic_shapes)
            dims = _named_dims(self._root, args, kwargs, dynamic_shapes)
        else:
            raise jitind.DTypeError(f"expected a module, a graph or a function, not {model!r}")

        # The program's call_spec has the same trees, but defines a class each time that it is read.
        call: Any = self.program.module_call_graph[0].signature
        self.in_spec: TreeSpec = call.in_spec
        self.out_spec: TreeSpec = call.out_spec
        if self._root is None:  # the names of the arguments that its example gave by place
            count = self.in_spec.child(0).num_children
            self.parameter_names = list(call.forward_arg_names or ())[:count]

        specs = self.program.graph_signature.input_specs
        for spec in specs:
            if spec.kind not in (*_STATE_KINDS, InputKind.USER_INPUT):
                raise jitind.UnsupportedError(f"a {spec.kind.name.lower()} input is not supported")
        self._slots = [self._find(str(spec.target)) for spec in specs if spec.kind in _STATE_KINDS]
        nodes = self.program.graph.find_nodes(op="placeholder")
        self.signature = Signature(self.program, nodes[len(self._slots) :], dims)
        modules = self._root.modules() if self._root else ()
        self._structure = [
            (slot, slot[0].get(slot[1])) for m in modules for slot in _structure_of(m)
        ]
        self.state = self._read_state()
        self._kinds = _kinds(self.state)

    def _find(self, target: str) -> Slot:
        """The dictionary in which a tensor would be replaced."""
        *path, name = target.split(".")
        module = self._root
        for step in path:
            module = getattr(module, step, None)
        if isinstance(module, torch.nn.Module):
            for table in (module._parameters, module._buffers, vars(module)):
                if isinstance(table.get(name), torch.Tensor):
                    return table, name
        saved = self.program.state_dict
        return (saved if target in saved else self.program.constants), target

    def _read_state(self) -> list[Any]:
        return [table.get(key) for table, key in self._slots]

    def entries(self) -> tuple[object, ...]:
        """For any_replaced, which then tells if a tensor, a child or a mode has been replaced."""
        pairs = [*self._structure, *zip(self._slots, self.state, strict=True)]
        return tuple(part for (table, key), x in pairs for part in (table, key, x))

    def freezable(self) -> list[int]:
        """Export's own constants are left out: they may share memory but not a version counter."""
        pairs = enumerate(zip(self._slots, self.state, strict=True))
        constants = self.program.constants
        return [
            place for place, ((table, _), x) in pairs if table is not constants and can_freeze(x)
        ]

    def has_outgrown_state(self) -> bool:
        """Whether a tensor has another shape or dtype, which `.data = ...` gives it unseen."""
        return _kinds(self.state) != self._kinds

    def follow(self) -> bool:
        """Takes up replaced tensors. False if the model has changed in a way that needs a trace."""
        state = self._read_state()
        is_alike = all(table.get(key) is held for (table, key), held in self._structure)
        if not is_alike or _kinds(state) != self._kinds:
            return False
        refresh(self.state)
        self.state = state
        return True

    def trace(
        self,
        inputs: Sequence[Any],
        sizes: Sizes,
        fixed: set[Any],
        options: Options,
        build_inference: Callable[[GraphModule], Runner],
    ) -> tuple[Trace, ShapeEnv, Sizes]:
        """Traces down to jitind's ops. Also gives the new symbol for each of the export's."""
        fake_mode: Any = new_fake_mode()
        env = fake_mode.shape_env
        with fake_mode:
            fakes = [fake_tensor(x, x.shape, x.stride()) for x in self.state]
            stand_ins, renamed = self.signature.stand_ins(inputs, sizes, env, fixed)
        with tracing(TracingContext(fake_mode)):
            trace = Trace(Opaque(self), [*fakes, *stand_ins], options, build_inference, static=True)
        return trace, env, renamed

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        """Runs the graph. One that has been made functional returns its updates: they are made."""
        signature = self.program.graph_signature
        targets = [spec.target or spec.arg.name for spec in signature.input_specs]
        results = self.program.graph_module(*arguments)
        outputs = []
        for spec, result in zip(signature.output_specs, results, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(result)
            elif spec.kind.name.endswith("_MUTATION"):
                with torch.set_grad_enabled(spec.kind == OutputKind.USER_INPUT_MUTATION):
                    arguments[targets.index(spec.target)].copy_(result)
            else:
                raise jitind.UnsupportedError(f"a {spec.kind.name.lower()} output is not supported")
        return outputs


def _structure_of(module: torch.nn.Module) -> list[Slot]:
    """Its mode, its children, and the parameters that it lacks, such as a bias."""
    absent = [(module._parameters, name) for name, p in module._parameters.items() if p is None]
    children = [(module._modules, name) for name in module._modules]
    if isinstance(module, torch.nn.Sequential | torch.nn.ModuleList):
        children.append((module._modules, str(len(module))))  # where one would be appended
    return [(vars(module), "training"), *children, *absent]


def _kinds(state: Sequence[Any]) -> list[Any]:
    """What a trace assumes of the state, which includes where one tensor is tied to another."""
    first: dict[int, int] = {}
    return [
        (x.dtype, x.shape, x.device, can_freeze(x), first.setdefault(id(x), place))
        for place, x in enumerate(state)
        if isinstance(x, torch.Tensor)
    ]


def _positional_names(module: torch.nn.Module) -> list[str]:
    parameters = inspect.signature(module.forward).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _distinct(module: torch.nn.Module, inputs: Any) -> Any:
    """Copies any tensor that appears again, which export would take to be always the same."""
    seen = set(map(id, [*module.parameters(), *module.buffers()]))

    def visit(x: torch.Tensor) -> torch.Tensor:
        is_repeat = id(x) in seen
        seen.add(id(x))
        return x.clone() if is_repeat else x

    return tree_map_only(torch.Tensor, visit, inputs)


def _export(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> ExportedProgram:
    def export() -> ExportedProgram:
        return torch.export.export(
            module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False
        )

    try:
        return export()
    except UserError:
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if not any(size < 2 for tensor in tensors for size in tensor.shape):
            raise
    # Unless told otherwise, export takes an example's size of 0 or 1 to be fixed.
    with shape_config.patch(backed_size_oblivious=True):
        return export()


def _named_dims(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> dict[tuple[int, int], Any]:
    """The Dim of each axis that has one, by the tensor's place among the inputs and the axis."""
    if not isinstance(dynamic_shapes, dict | tuple | list) or not dynamic_shapes:
        return {}
    places = {id(leaf): place for place, leaf in enumerate(tree_leaves((args, kwargs)))}
    dims = {}

    def note(_: object, tensor: Any, shape: Any) -> None:
        if isinstance(tensor, torch.Tensor) and shape:
            for axis, dim in shape.items() if isinstance(shape, dict) else enumerate(shape):
                if isinstance(dim, Dim):
                    dims[places[id(tensor)], axis] = dim

    inputs: Any = _combine_args(module, args, kwargs)
    if not isinstance(dynamic_shapes, dict):
        inputs = type(dynamic_shapes)(inputs.values())
    _tree_map_with_path(note, inputs, dynamic_shapes, tree_name="inputs")
    return dims
