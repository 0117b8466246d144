"""Notices when an argument that a graph writes to shares memory with another.

A functional graph reads every argument as it was before the call, which is eager's answer only
while they are apart. AOTAutograd takes overlap into account as it traces, but does not check it
on later calls. So the usual graph is traced with its arguments apart, and each way in which they
come to overlap gets a graph of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import torch

import jitind
from jitind.torch.executable import Runner

_MOST_GRAPHS = 64


def guard_overlap(
    run: Runner, written: Collection[int], trace_exactly: Callable[[Sequence[Any]], Runner]
) -> Runner:
    """`trace_exactly` gives a runner for arguments that lie in memory just as those given do."""

    @functools.lru_cache(_MOST_GRAPHS)
    def slot(key: Hashable) -> list[Runner]:
        return []

    def call(*arguments: Any) -> Sequence[Any]:
        if not _overlap(arguments, written):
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
