"""Turns a graph of ATen ops into a Python function that runs a jitind program."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

import jitind
from jitind.staging import graph_for
from jitind.torch.alignment import run_aligned
from jitind.torch.convert import convert
from jitind.torch.devices import device_of, settings_to_run
from jitind.torch.fallbacks import Fallbacks
from jitind.torch.inputs import Inputs
from jitind.torch.options import Options
from jitind.torch.outputs import RESULTS, Outputs
from jitind.torch.shortcuts import Direct
from jitind.torch.source import Source, tuple_of
from jitind.torch.weights import FrozenWeights

Runner = Callable[..., Sequence[Any]]  # from flat arguments to flat outputs


def build(
    module: GraphModule,
    options: Options,
    examples: Sequence[Any] = (),
    frozen: Collection[int] = (),
    reuse_outputs: bool = False,
) -> Runner:
    """The graph is functional, but for a last `copy_` into each argument that it updates.

    The arguments at the places in `frozen` become weights, and `examples` holds their values.
    The runner's attribute `direct` is a Direct, or None.
    """
    graph = torch.fx.Graph()
    returned = tree_leaves(graph.graph_copy(module.graph, {}))
    placeholders = list(graph.find_nodes(op="placeholder"))
    copies = list(graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default))
    updated = [placeholders.index(copy.args[0]) for copy in copies]
    arguments = {node: place for place, node in enumerate(placeholders) if place not in updated}
    outputs = Outputs(returned, arguments | dict(zip(copies, updated, strict=True)))
    for copy in copies:
        copy.target = torch.ops.aten.copy.default
    graph.output([*outputs.computed, *copies])
    module = GraphModule(module, graph)
    return assemble(module, outputs, updated, options, examples, frozen, reuse_outputs)


@unset_fake_temporarily()  # weights and constants are real tensors
def assemble(
    module: GraphModule,
    outputs: Outputs,
    updated: list[int],
    options: Options,
    examples: Sequence[Any],
    frozen: Collection[int],
    reuse_outputs: bool,
    functional: Callable[[Any], Any] | None = None,
) -> Runner:
    """The graph returns `outputs.computed`, and then a new value for each updated argument."""
    graph = module.graph
    placeholders = list(graph.find_nodes(op="placeholder"))
    device = device_of(graph)
    settings = settings_to_run(device, options.settings)
    g = graph_for(settings)
    weights = {i: examples[i] for i in frozen if i not in updated and examples[i].device == device}
    inputs = Inputs(g, placeholders, weights, device)
    fallbacks = Fallbacks(inputs.symbols)
    fallback = fallbacks if options.implicit_fallbacks else None
    values = convert(g, module, inputs.values, fallback, inputs.seed, functional)
    outputs.declare(g, values[: len(outputs.computed)])
    for place, value in zip(updated, values[len(outputs.computed) :], strict=True):
        inputs.update(place, value)

    source, direct = Source(len(placeholders)), None
    if values or _has_assertions(graph):
        program = g.compile(**settings)
        program.return_as(torch.Tensor)
        program.reuse_outputs(reuse_outputs)
        for name, function in fallbacks.functions.items():
            program.bind_extern(name, function)
        held = FrozenWeights(program, inputs.weight_names, examples) if weights else None
        if held:
            held.write_check(source)
        _write_run(source, program, inputs, updated)
        if not updated and inputs.are_direct() and outputs.are_direct(device):
            direct = Direct(program, inputs.passed, list(weights), held)
    run = source.returning(f"[{', '.join(outputs.write(source, device))}]")
    vars(run)["direct"] = direct
    return run


def _has_assertions(graph: torch.fx.Graph) -> bool:
    calls: list[Node] = [node for node in graph.nodes if node.op == "call_function"]
    return any(node.is_impure() for node in calls)


def _write_run(source: Source, program: jitind.Program, inputs: Inputs, updated: list[int]) -> None:
    if updated:
        tensors = tuple_of(source.parameters[place] for place in updated)
        source.do(f"{source.name(torch.autograd.graph.increment_version)}({tensors})")
    passed = inputs.write(source)
    if inputs.has_seed:
        passed.append(source.let(f"{source.name(_draw_seed)}()"))
    run, given = source.name(program), tuple_of(passed)
    again = (
        f"{source.name(run_aligned)}({run}, {given}, {list(map(inputs.passed.index, updated))}, e)"
    )
    source.do(f"try: {RESULTS} = {run}{given}")
    source.do(f"except {source.name(jitind.ArgumentError)} as e: {RESULTS} = {again}")


def _draw_seed() -> torch.Tensor:
    return torch.empty((), dtype=torch.int64, device="cpu").random_()
