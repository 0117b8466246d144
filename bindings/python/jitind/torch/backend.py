"""The backend of torch.compile(model, backend="jitind")."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.utils import counters, get_metrics_context
from torch._guards import TracingContext
from torch._subclasses import FakeTensor
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import free_symbols

import jitind
from jitind.inspection import tracing_because
from jitind.torch.executable import Runner, build
from jitind.torch.options import Options, read_options
from jitind.torch.tracing import Trace, fake_tensor
from jitind.torch.weights import can_freeze


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Runner:
    """Compiles one of Dynamo's graphs. `options` are those of docs/pytorch.md."""
    if mode is not None:
        raise jitind.ArgumentError(f"jitind has no mode {mode!r}: it takes options")
    chosen = read_options(options or {}, freeze=False)
    freezing = functools.partial(_build_frozen, examples=examples, options=chosen)
    with tracing_because(_dynamos_reason(), chosen.settings):
        trace = Trace(module, _apart(module, examples), chosen, freezing if chosen.freeze else None)
    # The count is how Dynamo, having split a graph for DistributedDataParallel, knows that
    # AOTAutograd ran. It then makes a first call with fake tensors, which have no memory to check.
    counters["aot_autograd"]["total"] += 1
    guarded = trace.guarded(trace.run)
    if not TracingContext.get().fakify_first_call:
        return guarded
    runners = itertools.chain([trace.run], itertools.repeat(guarded))
    return lambda *arguments: next(runners)(*arguments)


def _dynamos_reason() -> str | None:
    """The guard that failed, if this frame was compiled before. Dynamo keeps it as a metric."""
    context = get_metrics_context()
    metrics = getattr(context, "_metrics", {}) if context.in_progress() else {}
    reason = metrics.get("recompile_reason")
    return f"a guard of Dynamo's failed: {reason.splitlines()[0]}" if reason else None


def _apart(module: GraphModule, examples: Sequence[Any]) -> list[Any]:
    """The examples, with a stand-in for each tensor that shares a storage with an earlier one."""
    arguments = list(examples)
    seen = set()
    for place, node in enumerate(module.graph.find_nodes(op="placeholder")):
        example = examples[place]
        if not isinstance(example, torch.Tensor) or example.layout != torch.strided:
            continue
        if example.untyped_storage() in seen:
            fake = example if isinstance(example, FakeTensor) else node.meta["example_value"]
            mode: Any = TracingContext.get().fake_mode
            with mode, mode.shape_env.suppress_guards():
                layout = fake.shape, fake.stride(), fake.storage_offset()
                arguments[place] = fake_tensor(example, *layout)
        seen.add(example.untyped_storage())
    return arguments


def _build_frozen(module: GraphModule, examples: Sequence[Any], options: Options) -> Runner:
    """Freezes the parameters and buffers that the graph was traced with.

    Dynamo also runs a graph for other instances of the same module. Those read their weights
    live, since to take turns at rebinding would repack them on every call.
    """
    facts: Any = TracingContext.get().fw_metadata
    fakes = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    places = facts.static_input_indices if len(fakes) == len(examples) else []
    weights = {i: examples[i] for i in places if can_freeze(examples[i])}
    weights = {i: weight for i, weight in weights.items() if not free_symbols(fakes[i])}
    frozen = build(module, options, examples, weights)

    @functools.cache
    def live() -> Runner:
        with tracing_because("the weights are not those that were frozen", options.settings):
            return build(module, options)

    def call(*arguments: Any) -> Sequence[Any]:
        is_same = all(arguments[place] is weight for place, weight in weights.items())
        return (frozen if is_same else live())(*arguments)

    return call
