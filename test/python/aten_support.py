"""Runs a PyTorch function on jitind by the shortest ways: make_fx or export, then convert."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jitind
import torch
from jitind.torch import decompositions
from jitind.torch.capture import Capture
from jitind.torch.convert import DTYPES, convert
from jitind.torch.exported import build_exported
from jitind.torch.options import read_options
from torch._dispatch.python import enable_python_dispatcher
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

Function = Callable[..., list[Any]]

_GENERATOR = torch.Generator().manual_seed(0)


def reals(*shape: int) -> torch.Tensor:
    return torch.rand(shape, generator=_GENERATOR) * 2 - 1


def ints(low: int, high: int, *shape: int) -> torch.Tensor:
    return torch.randint(low, high, shape, generator=_GENERATOR)


def of_tensors(
    call: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> tuple[Function, list[Any]]:
    """A call as a function from the tensors in its arguments to flat results, and those tensors."""
    leaves, structure = tree_flatten((args, kwargs))
    places = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def function(*tensors: torch.Tensor) -> list[Any]:
        given = dict(zip(places, tensors, strict=True))
        args, kwargs = tree_unflatten([given.get(*pair) for pair in enumerate(leaves)], structure)
        return tree_leaves(call(*args, **kwargs))

    # Tracing would take one tensor that is given twice for one input.
    return function, copies([leaves[i] for i in places])


def copies(tensors: Sequence[torch.Tensor], dtype: torch.dtype | None = None) -> list[Any]:
    """Copies that keep their strides and offsets, and the memory round them."""

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout != torch.strided:
            return tensor.detach().clone()
        memory = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().clone())
        memory = memory.to(dtype) if dtype and tensor.dtype == torch.float32 else memory
        return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()

    return [copy(tensor).requires_grad_(tensor.requires_grad) for tensor in tensors]


def eager(function: Function, tensors: list[Any], dtype: torch.dtype | None = None) -> list[Any]:
    """The results, and then the inputs as they are left."""
    inputs = copies(tensors, dtype)
    return [*function(*inputs), *inputs]


def trace(
    function: Callable[..., Any],
    tensors: Sequence[torch.Tensor],
    *,
    dynamic: bool = False,
    like_dynamo: bool = True,
) -> torch.fx.GraphModule:
    """A functional ATen graph. Under Dynamo, PyTorch's Python kernels take a few more ops apart."""
    mode = "symbolic" if dynamic else "fake"
    options = {"tracing_mode": mode, "_allow_non_fake_inputs": True}
    table = decompositions.table()
    dispatcher = enable_python_dispatcher() if like_dynamo else contextlib.nullcontext()
    with dispatcher, decompositions.eager_kernels():
        module = make_fx(function, table, **options)(*tensors)
        if any(map(_mutates, module.graph.nodes)):
            plain = [tensor.detach() for tensor in tensors]
            module = make_fx(torch.func.functionalize(module), table, **options)(*plain)
    return module


def _mutates(node: torch.fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _return_updates(module: torch.fx.GraphModule) -> list[int]:
    """Turns the closing writes to inputs into last outputs, and says which inputs they are."""
    graph = module.graph
    inputs = list(graph.find_nodes(op="placeholder"))
    writes = list(graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default))
    updates = dict(write.args[:2] for write in writes if write.args[0] in inputs)
    output = graph.output_node()
    results = [updates.get(result, result) for result in tree_leaves(output.args)]
    output.args = ([*results, *updates.values()],)
    for write in writes:
        if write.args[0] in updates:
            write.replace_all_uses_with(write.args[1])
            graph.erase_node(write)
    return [inputs.index(target) for target in updates]


def _declare(g: jitind.Graph, node: torch.fx.Node) -> jitind.Value:
    fake = node.meta["val"]
    if fake.dtype not in DTYPES or fake.layout != torch.strided:
        raise jitind.UnsupportedError(f"an input of {fake.dtype}, {fake.layout} is not supported")
    # Tracing may have tied a size to an expression over others.
    sizes = [s if s.isalnum() else f"{node.name}_{i}" for i, s in enumerate(map(str, fake.shape))]
    return g.input(node.name, DTYPES[fake.dtype], ", ".join(sizes))


@dataclass
class Run:
    outputs: list[Any]
    inputs: list[torch.Tensor]  # as the function would leave them
    launches: int


def run(module: torch.fx.GraphModule, tensors: Sequence[torch.Tensor], seed: int = 0) -> Run:
    """Compiles a traced graph, with no fallback, and calls it once. Uses the module up."""
    updated = _return_updates(module)
    g = jitind.Graph()
    arguments = [_declare(g, node) for node in module.graph.find_nodes(op="placeholder")]
    seed_input = g.input_scalar("seed", jitind.i64)
    results = convert(g, module, arguments, seed=lambda: seed_input)
    for i, result in enumerate(results):
        if isinstance(result, jitind.Value | jitind.Size):
            g.output(f"output{i}", result)
    program = g.compile()
    inputs = [tensor.detach() for tensor in tensors]
    computed = list(program(*inputs, torch.tensor(seed)))

    fakes = [getattr(node, "meta", {}).get("val") for node in module.graph.output_node().args[0]]
    for i, fake in enumerate(fakes):
        if isinstance(results[i], jitind.Value | jitind.Size):
            results[i] = computed.pop(0)
            if not torch.is_tensor(fake):
                results[i] = results[i].item()
        if isinstance(fake, torch.SymBool):
            results[i] = bool(results[i])
    for place in reversed(updated):
        inputs[place] = results.pop()
    return Run(results, inputs, program.metrics()["kernel_launches"])


class _Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.function(*tensors)


def export(
    function: Callable[..., Any], tensors: Sequence[torch.Tensor], *, dynamic: bool = False
) -> ExportedProgram:
    shapes = [tuple([Dim.AUTO] * x.ndim for x in tensors)] if dynamic and tensors else None
    return torch.export.export(_Module(function), tuple(tensors), dynamic_shapes=shapes)


def run_exported(program: ExportedProgram, tensors: Sequence[torch.Tensor]) -> Run:
    """Compiles the graph as it stands, and calls it once. One that needs tracing is refused."""
    state = Capture(program, (), {}, None).state
    options = read_options({}, freeze=True)
    before = jitind.metrics()["kernel_launches"]
    outputs = build_exported(program, state, tensors, options, (), False)(*state, *tensors)
    return Run(list(outputs), list(tensors), jitind.metrics()["kernel_launches"] - before)


def memory_of(tensors: Sequence[torch.Tensor]) -> list[Any]:
    """For each, the strides that matter and the first of the tensors that shares its memory."""
    first: dict[int, int] = {}
    return [
        x.numel()
        and (
            [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1],
            first.setdefault(x.untyped_storage().data_ptr(), place),
        )
        for place, x in enumerate(tensors)
    ]


def check(call: Callable[..., Any], *arguments: Any, **how: bool) -> Run:
    """Holds the results, and what becomes of the inputs, to eager's."""
    function, tensors = of_tensors(call, *arguments)
    ran = run(trace(function, tensors, **how), tensors)
    torch.testing.assert_close(
        [*ran.outputs, *ran.inputs], eager(function, tensors), equal_nan=True
    )
    return ran
