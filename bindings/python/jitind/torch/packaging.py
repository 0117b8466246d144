"""Records a PyTorch model as the one jitind graph that a package is made from.

Nothing is traced again where a package runs. So whatever tracing assumed of the sizes becomes part
of the graph: a dimension's name and range, and a check for each guard.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

import jitind
from jitind import Graph, Value, calling
from jitind.torch import trees
from jitind.torch.alignment import aligned
from jitind.torch.capture import Capture, tracing_lock
from jitind.torch.convert import convert, size_from_sympy
from jitind.torch.devices import CPU, device_of, settings_for
from jitind.torch.exported import check_exported, functional
from jitind.torch.inputs import checked_dtype
from jitind.torch.lowerings.sizes import SYMBOLIC
from jitind.torch.options import read_options
from jitind.torch.signature import Signature, Sizes, holds_from_two
from jitind.torch.symbols import example_layout, expression, scalar_dtype, shape_env_of

# State that no state_dict holds, such as a table of positions, becomes part of the graph up to this
# many elements. A file of the state_dict's tensors is then all that a package needs as its weights.
_LARGEST_CONSTANT = 2**20

# Limits on the search for sizes on the other side of a guard.
_MOST_TRACES = 6
_MOST_TRIES = 2000
_LARGE_SIZE = 4096


def record(
    model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> tuple[Graph, calling.Node, dict[str, Any]]:
    """The graph, how it is called, and the settings that name the model's GPU if it has one."""
    if isinstance(model, ExportedProgram) and (args or kwargs):
        raise jitind.ArgumentError("an ExportedProgram already has its examples")
    with tracing_lock, torch.no_grad():
        capture = Capture(model, args, kwargs, dynamic_shapes)
        signature = capture.signature
        examples = [_example_of(fake) for fake in signature.fakes]
        sizes = signature.check(examples)
        try:
            recording, condition = _Recording(capture, examples, sizes, traces=False), sympy.true
        except jitind.UnsupportedError:
            recording = _Recording(capture, examples, sizes)
            condition = _widest_condition(capture, examples, sizes, recording)
    for assumption in [*signature.assumptions(), *sympy.And.make_args(condition)]:
        recording.check(assumption)
    device = recording.device
    return recording.g, recording.call, {} if device == CPU else settings_for(device)


def _widest_condition(
    capture: Capture, examples: list[Any], sizes: Sizes, first: _Recording
) -> Any:
    """The sizes for which the first recording serves.

    Most guards come from PyTorch's choice of a kernel or a layout, as for a convolution's batch
    being under 16. Such a guard shows itself by leaving the graph the same on its other side.
    """
    alike, traced = [first.condition], [first.condition]
    for _ in range(_MOST_TRACES):
        other_sizes = _sizes_outside(sympy.Or(*traced), capture.signature, sizes)
        if other_sizes is None:
            break
        try:
            other = _Recording(capture, examples, other_sizes)
        except RuntimeError:  # the model, or jitind, refuses these sizes
            traced.append(sympy.And(*(sympy.Eq(*pair) for pair in other_sizes.items())))
            continue
        traced.append(other.condition)
        if other.g.to_text() == first.g.to_text():
            alike.append(other.condition)
    return sympy.Or(*alike)


def _sizes_outside(condition: Any, signature: Signature, sizes: Sizes) -> Sizes | None:
    """Sizes that the model takes and the condition does not, from its bounds and their ranges."""
    near = {abs(int(n)) + step for n in condition.atoms(sympy.Integer) for step in (-1, 0, 1)}
    symbols = sorted(condition.free_symbols & sizes.keys(), key=str)
    choices = []
    for symbol in symbols:
        lowest, highest = signature.range_of(symbol)
        tries = [int(sizes[symbol]), min(highest, _LARGE_SIZE), *sorted(near), max(lowest, 2)]
        choices.append([sympy.Integer(n) for n in tries if max(lowest, 2) <= n <= highest])
    wanted = sympy.And(sympy.Not(condition), *signature.assumptions())
    for chosen in itertools.islice(itertools.product(*choices), _MOST_TRIES):
        other = {**sizes, **dict(zip(symbols, chosen, strict=True))}
        if wanted.xreplace(other) is sympy.true:
            return other
    return None


class _Recording:
    """One trace, as a graph. `condition` is what the trace assumed, over the export's symbols.

    Without `traces`, it takes the exported graph as it stands, or raises UnsupportedError.
    """

    def __init__(
        self, capture: Capture, examples: list[Any], sizes: Sizes, *, traces: bool = True
    ) -> None:
        self.g = Graph()
        self._capture = capture
        self._signature = capture.signature
        self._seed: Value | None = None
        self._inputs: dict[int, Value] = {}  # by the place among the flat arguments
        self._outputs: list[str] = []

        module, env, renamed = (self._trace if traces else self._take_export)(examples, sizes)
        self.device = device_of(module.graph)
        self._dims = {symbol: self.g.dim(*dim) for symbol, dim in self._signature.dims().items()}
        self.call = self._declare_inputs()
        results = self._convert(module, env, renamed)
        result_tree = capture.out_spec
        self.call["result"] = trees.describe(result_tree, lambda p: self._output(p, *next(results)))
        self.call["has_seed"] = self._seed is not None
        exported = {new: old for old, new in renamed.items()}
        guards = (guard.expr.xreplace(exported) for guard in (env.guards if traces else ()))
        self.condition = sympy.And(*(guard for guard in guards if not holds_from_two(guard)))

    def check(self, assumption: Any) -> None:
        if assumption.free_symbols <= self._dims.keys():
            holds = size_from_sympy(self.g, assumption, self._dims)
            if holds != 1:
                self.g.check(holds, f"the model was traced for {self._signature.show(assumption)}")

    def _take_export(self, examples: list[Any], sizes: Sizes) -> tuple[GraphModule, Any, Sizes]:
        program = self._capture.program
        check_exported(program, self._capture.state, examples)
        return program.graph_module, shape_env_of(self._signature.fakes), {s: s for s in sizes}

    def _trace(self, examples: list[Any], sizes: Sizes) -> tuple[GraphModule, Any, Sizes]:
        modules: list[GraphModule] = []

        def keep(module: GraphModule) -> Any:
            modules.append(module)
            return lambda *_: ()

        options = read_options({}, freeze=True)
        _, env, renamed = self._capture.trace(examples, sizes, set(), options, keep)
        returned = modules[0].graph.output_node().args[0] if modules else ()
        if not modules or len(returned) != self._capture.out_spec.num_leaves:
            raise jitind.UnsupportedError(
                "a packaged model cannot turn gradients on, or change an argument's shape"
            )
        return modules[0], env, renamed

    # ---- What goes in

    def _declare_inputs(self) -> calling.Node:
        signature = self._signature
        places = iter(range(len(signature.fakes)))

        def declare(_: trees.Path) -> calling.Node:
            place = next(places)
            name, fake = signature.input_names[place], signature.fakes[place]
            if isinstance(fake, torch.Tensor):
                shape = ", ".join(signature.show(expression(size)) for size in fake.shape)
                self._inputs[place] = self.g.input(name, checked_dtype(name, fake), shape)
                return {"array": len(self._inputs) - 1}
            if isinstance(fake, torch.SymInt):
                self._inputs[place] = self.g.input_scalar(name, jitind.i64)
                self._tie_number(name, fake, self._inputs[place])
                return {"number": len(self._inputs) - 1}
            return {"constant": trees.constant(fake)}

        by_place, by_name = self._capture.in_spec.children()
        known = self._capture.parameter_names
        positional = [*known, *(f"args[{i}]" for i in range(len(known), by_place.num_children))]
        names = [*positional[: by_place.num_children], *by_name.context]
        nodes = [trees.describe(x, declare) for x in [*by_place.children(), *by_name.children()]]
        arguments = dict(zip(names, nodes, strict=True))
        return {"version": calling.VERSION, "positional": positional, "arguments": arguments}

    def _tie_number(self, name: str, fake: Any, value: Value) -> None:
        """A dynamic integer argument defines a size, unless it must equal one that is known."""
        term = expression(fake)
        size = self.g.item(value, *self._signature.range_of(term))
        if term.is_Symbol and term not in self._dims:
            self._dims[term] = size
        else:
            is_equal = self.g.size_eq(size, size_from_sympy(self.g, term, self._dims))
            self.g.check(is_equal, f"{name} must be {self._signature.show(term)}")

    def _state(self, placeholders: Sequence[Any]) -> list[Any]:
        """Weights have the names that the state_dict gives them. Tied ones have the first."""
        specs = self._capture.program.graph_signature.input_specs
        values: dict[int, Value] = {}
        used = {
            id(x) for x, node in zip(self._capture.state, placeholders, strict=False) if node.users
        }
        for tensor, spec in zip(self._capture.state, specs, strict=False):
            if id(tensor) in values or id(tensor) not in used:
                continue
            checked_dtype(spec.target, tensor)
            data = aligned(tensor).cpu().contiguous()
            is_saved = spec.kind == InputKind.PARAMETER or spec.persistent
            if is_saved or tensor.numel() > _LARGEST_CONSTANT:
                values[id(tensor)] = self.g.weight(spec.target, data)
            else:
                values[id(tensor)] = self.g.constant(data)
        return [values.get(id(tensor)) for tensor in self._capture.state]

    def _argument(self, place: int, fake: Any) -> Any:
        if isinstance(fake, torch.SymInt):
            return size_from_sympy(self.g, expression(fake), self._dims)
        return self._inputs.get(place, fake)

    def _ask_for_seed(self) -> Value:
        if self._seed is None:
            self._seed = self.g.input_scalar("random seed", jitind.i64)
        return self._seed

    # ---- What comes out

    def _convert(self, module: GraphModule, env: Any, renamed: dict[Any, Any]) -> Any:
        """Adds the ops and the updates. Gives each flat result with its fake value."""
        graph = torch.fx.Graph()
        returned = tree_leaves(graph.graph_copy(module.graph, {}))
        placeholders = list(graph.find_nodes(op="placeholder"))
        copies = list(graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default))
        updated = [self._updated_input(placeholders.index(copy.args[0])) for copy in copies]
        for copy in copies:
            copy.target = torch.ops.aten.copy.default
        graph.output([*returned, *copies])

        fakes = self._signature.fakes
        arguments = [*self._state(placeholders), *map(self._argument, range(len(fakes)), fakes)]
        for old, new in renamed.items():  # one may be in no shape by itself, only as in 2 * n
            with graph.inserting_before():
                graph.placeholder(str(new)).meta["val"] = env.create_symintnode(new, hint=None)
            arguments.insert(0, self._dims[old])
        module = GraphModule(module, graph)
        values = convert(self.g, module, arguments, None, self._ask_for_seed, functional)
        for target, value in zip(updated, values[len(returned) :], strict=True):
            self.g.update(target, value)
        results = [x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in returned]
        return zip(values, results, strict=False)

    def _updated_input(self, place: int) -> Value:
        if place < len(self._capture.state):
            name = self._capture.program.graph_signature.input_specs[place].target
            raise jitind.UnsupportedError(
                f"the model writes to {name}, but a package's weights are read-only: "
                "call eval() on it, or pass that tensor as an argument"
            )
        return self._inputs[place - len(self._capture.state)]

    def _output(self, path: trees.Path, value: Any, fake: Any) -> calling.Node:
        if not isinstance(fake, (torch.Tensor, *SYMBOLIC)):
            return {"constant": trees.constant(fake)}
        is_named = path and isinstance(path[0], str)
        name = ".".join(map(str, path if is_named else ("output", *path)))
        while name in self._outputs:
            name += "_"
        self._outputs.append(name)
        is_array = isinstance(fake, torch.Tensor)
        self.g.output(name, value if is_array else self.g.cast(value, scalar_dtype(fake)))
        return {"array" if is_array else "number": len(self._outputs) - 1}


def _example_of(fake: Any) -> Any:
    """Like what export was given, but with no memory behind it."""
    if isinstance(fake, torch.Tensor):
        shape, _ = example_layout(fake)
        return torch.empty((), dtype=fake.dtype, device=fake.device).expand(shape)
    return fake.node.hint if isinstance(fake, torch.SymInt) else fake
