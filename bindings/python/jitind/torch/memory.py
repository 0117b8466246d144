"""Notices when arguments lie in memory in a way that changes a graph's answer.

A functional graph reads every argument as it was before the call, which is eager's answer only
while those that it writes to are apart from the others. And as_strided sees where an argument lies
in its storage. PyTorch takes both into account as it traces, but checks neither on later calls.
So the usual graph is traced with its arguments apart, and any other layout that matters gets a
graph of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

import jitind
from jitind.torch.executable import Runner
from jitind.torch.outputs import base_of
from jitind.torch.symbols import expression, memory_order

_MOST_GRAPHS = 64
_STRIDED = (
    torch.ops.aten.as_strided,
    torch.ops.aten.as_strided_copy,
    torch.ops.aten.as_strided_scatter,
)


@dataclass(frozen=True)
class Pin:
    """The layout that an op assumes of the argument at a place."""

    place: int
    order: list[int]
    offset: int | None

    def holds(self, arguments: Sequence[Any]) -> bool:
        x = arguments[self.place]
        return self.offset in (None, x.storage_offset()) and x.permute(self.order).is_contiguous()


def find_pins(placeholders: Sequence[Node], graph: torch.fx.Graph) -> list[Pin]:
    pins = []
    for node in graph.nodes:
        if getattr(node.target, "overloadpacket", None) not in _STRIDED:
            continue
        base = base_of(node.all_input_nodes[0])
        if base in placeholders:
            fake = base.meta["val"]
            names = (formal.name for formal in node.target._schema.arguments)
            given = dict(zip(names, node.args, strict=False), **node.kwargs)
            offset = expression(fake.storage_offset())
            is_fixed = offset.is_Integer and given.get("storage_offset") is not None
            place = placeholders.index(base)
            pins.append(Pin(place, memory_order(fake), int(offset) if is_fixed else None))
    return pins


def guard_memory(
    run: Runner,
    written: Collection[int],
    pins: Sequence[Pin],
    trace_exactly: Callable[[Sequence[Any]], Runner],
) -> Runner:
    """`trace_exactly` gives a runner for arguments that lie in memory just as those given do."""

    @functools.lru_cache(_MOST_GRAPHS)
    def slot(key: Hashable) -> list[Runner]:
        return []

    def call(*arguments: Any) -> Sequence[Any]:
        if not _overlap(arguments, written) and all(pin.holds(arguments) for pin in pins):
            return run(*arguments)
        runners = slot(_describe(arguments))
        if not runners:
            runners.append(trace_exactly(arguments))
        return runners[0](*arguments)

    return call


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.itemsize


def _overlap(arguments: Sequence[Any], written: Collection[int]) -> bool:
    spans = [(*_span(x), i) for i, x in enumerate(arguments) if isinstance(x, torch.Tensor)]
    found = False
    reach, farthest = 0, 0  # where the earlier spans end, and which one ends there
    reach_of_written, farthest_written = 0, 0
    for start, end, place in sorted(span for span in spans if span[0] != span[1]):
        if start < reach_of_written or (start < reach and place in written):
            other = farthest_written if start < reach_of_written else farthest
            _check_traceable(arguments[place], arguments[other])
            found = True
        if end > reach:
            reach, farthest = end, place
        if end > reach_of_written and place in written:
            reach_of_written, farthest_written = end, place
    return found


def _check_traceable(a: torch.Tensor, b: torch.Tensor) -> None:
    if a.untyped_storage() is not b.untyped_storage() or a.dtype != b.dtype:
        raise jitind.UnsupportedError(
            "an input that is written to overlaps another, which is supported only where "
            "they have one dtype and are views of one PyTorch storage"
        )


def _describe(arguments: Sequence[Any]) -> Hashable:
    """All that a trace depends on. Objects are numbered in the order that they first appear."""
    numbers: dict[int, int] = {}

    def number(thing: object) -> int:
        return numbers.setdefault(id(thing), len(numbers))

    def describe(x: Any) -> Hashable:
        if not isinstance(x, torch.Tensor):
            return repr(x)
        layout = x.dtype, x.shape, x.stride(), x.storage_offset(), x.requires_grad
        return number(x), number(x.untyped_storage()), layout, describe(x._base)

    return tuple(map(describe, arguments))
