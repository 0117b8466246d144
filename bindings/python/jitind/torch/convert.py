"""Builds a jitind graph from a functional FX graph of ATen ops."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

import jitind
from jitind import Graph, Size, Value

from .lowerings import Call, find, scalars
from .lowerings.registry import DTYPES, cast
from .lowerings.sizes import SYMBOLIC, Symbols, size_from_sympy
from .symbols import tensors_in

__all__ = ["DTYPES", "Fallback", "convert", "size_from_sympy"]

Fallback = Callable[[Graph, Node, tuple[Any, ...], dict[str, Any]], Any]

# Arguments that only say where the result lies or what its type is, which its fake value shows.
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}

# Odd, and about 2^64 over the golden ratio, so that the streams of nearby seeds stay apart.
_STREAM_STEP = 0x1E3779B97F4A7C15


def convert(
    g: Graph,
    module: torch.fx.GraphModule,
    arguments: Sequence[Any],
    fallback: Fallback | None = None,
    seed: Callable[[], Value] | None = None,
    functional: Callable[[Any], Any] | None = None,
) -> list[Any]:
    """Adds the module's ops to g, and returns its flat outputs.

    Every node needs a fake value in meta["val"]. `arguments` and the outputs hold a Value, a Size
    or a Python number for each tensor or scalar. What has no lowering raises UnsupportedError,
    unless `fallback(g, node, args, kwargs)` supplies its result. `seed()` gives a rank-0 integer,
    from which each random op takes a stream of its own; it is called only if there is one.
    `functional(op)` gives the op to lower in place of one whose write nothing else sees.
    """
    return _Converter(g, module, fallback, seed, functional).run(arguments)


class _Converter:
    def __init__(
        self,
        g: Graph,
        module: torch.fx.GraphModule,
        fallback: Fallback | None,
        seed: Callable[[], Value] | None,
        functional: Callable[[Any], Any] | None,
    ) -> None:
        self.g = g
        self.module = module
        self.fallback = fallback
        self.seed = seed
        self.functional = functional
        self.streams = itertools.count()
        self.values: dict[Node, Any] = {}
        self.symbols: Symbols = {}

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        graph = self.module.graph
        for node, argument in zip(graph.find_nodes(op="placeholder"), arguments, strict=True):
            self.define(node, argument)
        for node in graph.nodes:
            if node.op == "get_attr":
                self.define(node, self.constant(node))
            elif node.op.startswith("call_"):
                self.define(node, self.call(node))
        return [self.load(output) for output in tree_leaves(graph.output_node().args)]

    def load(self, argument: Any) -> Any:
        return torch.fx.node.map_arg(argument, self.values.__getitem__)

    def define(self, node: Node, value: Any) -> None:
        self.values[node] = value
        self.learn_symbols(node.meta.get("val"), value)

    def learn_symbols(self, fake: Any, value: Any) -> None:
        """Notes the size that each of PyTorch's symbols stands for, where it first appears."""
        if isinstance(fake, torch.Tensor) and isinstance(value, Value):
            if fake._has_symbolic_sizes_strides:
                self.learn_symbols(fake.shape, value.shape)
        elif isinstance(fake, list | tuple) and isinstance(value, list | tuple):
            for pair in zip(fake, value, strict=False):
                self.learn_symbols(*pair)
        elif isinstance(fake, SYMBOLIC) and isinstance(value, Size | int):
            self.symbols.setdefault(fake.node.expr, value)

    def constant(self, node: Node) -> Any:
        attribute = operator.attrgetter(node.target)(self.module)
        if not isinstance(attribute, torch.Tensor):
            return attribute
        _check_tensor(node, attribute)
        return self.g.constant(attribute.detach().cpu())

    def call(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return operator.getitem(*self.load(node.args))
        try:
            return self.lower(Call(self.g, node, self.values, self.symbols, self.next_stream))
        except jitind.UnsupportedError:
            if self.fallback is None:
                raise
            return self.fallback(self.g, node, self.load(node.args), self.load(node.kwargs))
        except jitind.Error as error:
            # PyTorch took these arguments. The error is sticky, so it is too late to fall back.
            raise jitind.UnsupportedError(f"{node.target} is not supported: {error}") from error

    def lower(self, c: Call) -> Any:
        node = c.node
        fakes = [operand.meta.get("val") for operand in node.all_input_nodes]
        tensors = tensors_in([*fakes, node.meta.get("val")])
        if scalars.is_scalar_function(node.target) and not tensors:
            return scalars.lower_scalar_function(c, *self.load(node.args))
        lowering = find(self.functional(node.target) if self.functional else node.target)
        if lowering is None:
            raise jitind.UnsupportedError(f"{_name(node)} is not supported")
        for tensor in tensors:
            _check_tensor(node, tensor)
        wide = any(tensor.dtype == torch.float64 for tensor in tensors)
        positional, keywords = torch.fx.node.map_arg(
            _complete_arguments(c), lambda operand: self.operand(operand, wide)
        )
        return self.conform(c, lowering(c, *positional, **keywords))

    def operand(self, node: Node, wide: bool) -> Any:
        """A node's value, such that a scalar promotes as Python's would."""
        value, fake = self.values[node], node.meta.get("val")
        if isinstance(fake, torch.SymFloat) and isinstance(value, Value) and not wide:
            return cast(self.g, value, jitind.f32)
        return value

    def conform(self, c: Call, result: Any) -> Any:
        """Gives each result PyTorch's dtype. A lowering may leave out last ones that are unused."""
        fake = c.node.meta.get("val")
        if not isinstance(fake, list | tuple):
            return self.conform_tensor(c, fake, result)
        for index in range(len(result), len(fake)):
            if c.is_used(index):
                c.refuse(f"where its result {index} is used")
        pairs = itertools.zip_longest(fake, result)
        return [self.conform_tensor(c, *pair) for pair in pairs]

    def conform_tensor(self, c: Call, fake: Any, result: Any) -> Any:
        if fake is None or result is None:
            return None
        if not isinstance(fake, torch.Tensor):
            return result
        rank = result.rank
        if rank != fake.ndim:
            c.refuse(f"here: it gives rank {rank} where PyTorch gives {fake.ndim}")
        # At rank 0 the cast also keeps the result from promoting as a literal.
        dtype = DTYPES[fake.dtype]
        return result if result.dtype == dtype and rank else self.g.cast(result, dtype)

    def next_stream(self) -> Value:
        if self.seed is None:
            raise jitind.UnsupportedError("a random op needs a seed")
        return self.g.cast(self.seed(), jitind.i64) + self.g.mul(next(self.streams), _STREAM_STEP)


def _name(node: Node) -> str:
    is_op = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target if is_op else getattr(node.target, "__name__", node.target))


def _check_tensor(node: Node, tensor: torch.Tensor) -> None:
    if tensor.dtype not in DTYPES:
        raise jitind.UnsupportedError(f"{_name(node)} is not supported with {tensor.dtype}")
    if tensor.layout != torch.strided:
        raise jitind.UnsupportedError(f"{_name(node)} is not supported with {tensor.layout}")


@functools.cache
def _formals(op: Any) -> list[tuple[str, Any, bool]]:
    """The name and the default of each, and whether it is a keyword. A schema is slow to read."""
    return [(x.name, x.default_value, x.kwarg_only) for x in op._schema.arguments]


def _complete_arguments(c: Call) -> tuple[list[Any], dict[str, Any]]:
    """The node's arguments as its schema lists them, with defaults, less those of placement."""
    positional, keywords = [], {}
    args, kwargs = c.node.args, c.node.kwargs
    for place, (name, default, is_keyword) in enumerate(_formals(c.node.target)):
        argument = args[place] if place < len(args) else kwargs.get(name, default)
        if isinstance(argument, complex):
            c.refuse("with a complex number")
        if name in ("generator", "names"):
            if argument is not None:
                c.refuse(f"with {name}=")
        elif name in _PLACEMENT and c.node.target.namespace in ("aten", "prims"):
            continue
        elif is_keyword:
            keywords[name] = argument
        else:
            positional.append(argument)
    return positional, keywords
