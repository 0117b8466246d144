"""Traces a function with AOTAutograd, and compiles the graphs that come out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.aot_autograd import aot_module_simplified
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from jitind.torch import decompositions
from jitind.torch.executable import Runner, build
from jitind.torch.memory import Pin, find_pins, guard_memory
from jitind.torch.options import Options
from jitind.torch.whole_attention import keeping_attention_whole


class Opaque(torch.nn.Module):
    """A function as a module, which AOTAutograd calls without looking inside."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = functools.partial(function)  # a module would become a child


def new_fake_mode() -> FakeTensorMode:
    return FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)


class Trace:
    """One run of AOTAutograd, inside a TracingContext.

    `build_inference` makes the runner where no gradient is wanted. Otherwise there is a forward
    graph, and a backward one that is compiled when it first runs.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        arguments: Sequence[Any],
        options: Options,
        build_inference: Callable[[GraphModule], Runner] | None = None,
        *,
        static: bool = False,
    ) -> None:
        self._module = module
        self._options = options
        self._argument_count = len(arguments)
        self._inference: Runner | None = None
        self._build_inference = build_inference or functools.partial(build, options=options)
        self._metadata: Any = None
        self._pins: list[Pin] = []
        compilers: Any = self._compile_forward, self._compile_backward, self._compile_inference
        with decompositions.eager_kernels(), keeping_attention_whole():
            self.run: Runner = aot_module_simplified(
                module,
                arguments,
                fw_compiler=compilers[0],
                bw_compiler=torch.compiler.disable(compilers[1]),
                inference_compiler=compilers[2],
                partition_fn=min_cut_rematerialization_partition,
                decompositions=decompositions.table(),
                keep_inference_input_mutations=True,
                ignore_shape_env=static,
            )

    def _note(self, module: GraphModule) -> None:
        self._metadata = TracingContext.get().fw_metadata
        placeholders = self._own(module.graph.find_nodes(op="placeholder"))
        self._pins = find_pins(placeholders, module.graph)

    def _own(self, items: Sequence[Any]) -> Sequence[Any]:
        """Those that are for the arguments. Any tensors of the module's own come before them."""
        return items[len(items) - self._argument_count :]

    def _compile_inference(self, module: GraphModule, _: object) -> Any:
        self._note(module)
        self._inference = self._build_inference(module)
        return _boxed(self._inference)

    def _compile_forward(self, module: GraphModule, _: object) -> Any:
        self._note(module)
        return _boxed(build(module, self._options))

    def _compile_backward(self, module: GraphModule, _: object) -> Any:
        return _boxed(torch.compiler.disable(build(module, self._options)))

    def bare(self) -> Runner:
        """`run`, but without AOTAutograd's wrappers where they would have nothing to do."""
        facts = self._metadata
        has_work = (
            facts.num_mutated_inp_runtime_indices
            or facts.num_outputs_aliased
            or facts.num_intermediate_bases
            or facts.tokens
        )
        return self.run if has_work or self._inference is None else self._inference

    def guarded(self, run: Runner) -> Runner:
        """Makes a runner that was traced with its arguments apart right for any arguments."""
        infos = self._own(self._metadata.input_info)
        written = {place for place, info in enumerate(infos) if info.mutates_data}
        if not written and not self._pins:
            return run
        retrace = functools.partial(_trace_exactly, self._module, self._options)
        return guard_memory(run, written, self._pins, retrace)


def _trace_exactly(module: torch.nn.Module, options: Options, arguments: Sequence[Any]) -> Runner:
    with tracing(TracingContext(new_fake_mode())):
        return Trace(Opaque(module), arguments, options, static=True).run


def _boxed(run: Runner) -> Any:
    """AOTAutograd's convention: the callee empties the list, so saved tensors are freed early."""

    def call(arguments: list[Any]) -> Sequence[Any]:
        outputs = run(*arguments)
        arguments.clear()
        return outputs

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def fake_tensor(
    like: torch.Tensor, shape: Sequence[Any], strides: Sequence[Any], offset: Any = 0
) -> torch.Tensor:
    """A tensor with memory of its own, which autograd treats as it does `like`. Needs a mode."""
    if isinstance(offset, int) and offset == 0:
        tensor = torch.empty_strided(shape, strides, dtype=like.dtype, device=like.device)
    else:
        reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        memory = torch.empty(offset + max(reach, 0) + 1, dtype=like.dtype, device=like.device)
        tensor = memory.as_strided(shape, strides, offset).data
    if like.is_leaf:
        return tensor.requires_grad_(like.requires_grad)
    with torch.enable_grad():
        return tensor.copy_(torch.empty_like(tensor, requires_grad=True))
