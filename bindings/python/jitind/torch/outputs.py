"""Rebuilds eager's outputs, with their strides and shared memory, from a program's.

A program's outputs are contiguous and apart. So it computes each dense tensor in the order that
eager would store it, and the views that a graph returns are taken afterwards, by PyTorch.
"""

from __future__ import annotations

import collections
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from jitind import Graph
from jitind.torch.devices import is_stray
from jitind.torch.source import Source
from jitind.torch.symbols import is_dense, memory_order, scalar_dtype

RESULTS = "results"  # the name of the program's outputs in the generated function


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(_viewed(node))
    return bool(getattr(node.target, "is_view", False))


def _viewed(node: Node) -> Node:
    return node.all_input_nodes[0]


def base_of(node: Node) -> Node:
    while _is_view(node):
        node = _viewed(node)
    return node


class Outputs:
    """Splits a graph's outputs into the nodes that a program must compute and the steps after."""

    def __init__(
        self, outputs: Sequence[Any], arguments: Mapping[Node, int], *, are_apart: bool = False
    ) -> None:
        """`arguments` has the nodes whose value, once the program has run, is an argument's.

        With `are_apart`, each output is known to be a dense tensor with memory of its own.
        """
        self.computed: list[Node] = []
        self._outputs = outputs
        self._arguments = arguments
        self._steps: list[Node] = []
        nodes = dict.fromkeys(output for output in outputs if isinstance(output, Node))
        if are_apart:
            self.computed += nodes
            return
        sharers = collections.Counter(map(base_of, nodes))
        for node in nodes:
            base = base_of(node)
            is_private = sharers[base] == 1 and base not in arguments
            if is_private and _is_view(node) and is_dense(node.meta["val"]):
                self.computed.append(node)
            else:
                self._require(node)

    def _require(self, node: Node) -> None:
        if node in self._arguments or node in self.computed or node in self._steps:
            return
        if not _is_view(node):
            self.computed.append(node)
            return
        for operand in node.all_input_nodes:
            self._require(operand)
        self._steps.append(node)

    def declare(self, g: Graph, values: Sequence[Any]) -> None:
        """Makes outputs of what the computed nodes became."""
        for node, value in zip(self.computed, values, strict=True):
            fake = node.meta["val"]
            if isinstance(fake, torch.Tensor):
                g.output(
                    node.name, g.permute(value, memory_order(fake)) if fake.ndim > 1 else value
                )
            else:
                g.output(node.name, g.cast(value, scalar_dtype(fake)))

    def are_direct(self, device: torch.device) -> bool:
        """Whether the program's outputs are the graph's, just as they come."""
        fakes = [node.meta["val"] for node in self.computed]
        return self.computed == list(self._outputs) and not any(
            is_stray(fake, device) or _restored("", fake) for fake in fakes
        )

    def write(self, source: Source, device: torch.device) -> list[str]:
        """Writes the steps, and returns an expression for each of the graph's outputs."""
        names = {node: source.parameters[place] for node, place in self._arguments.items()}
        for place, node in enumerate(self.computed):
            fake = node.meta["val"]
            result = f"{RESULTS}[{place}]{'.cpu()' if is_stray(fake, device) else ''}"
            names[node] = source.let(_restored(result, fake))

        def text(argument: Any) -> str:
            if isinstance(argument, list | tuple):
                return f"[{', '.join(map(text, argument))}]"
            return names[argument] if isinstance(argument, Node) else source.name(argument)

        for node in self._steps:
            # An argument need not have the strides that it was traced with.
            is_reshape = node.target is torch.ops.aten.view.default
            op = source.name(torch.reshape if is_reshape else node.target)
            keywords = (f"{key}={text(argument)}" for key, argument in node.kwargs.items())
            names[node] = source.let(f"{op}({', '.join([*map(text, node.args), *keywords])})")
        return [text(output) for output in self._outputs]


def _restored(result: str, fake: Any) -> str:
    if not isinstance(fake, torch.Tensor):
        return f"{result}.item()"
    order = memory_order(fake)
    if order == sorted(order):
        return result
    # Autograd refuses writes to a view that comes out of a function, so this must not be one.
    return f"{result}.permute({[order.index(axis) for axis in range(fake.ndim)]}).data"
