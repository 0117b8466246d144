"""Keeps the frozen copies of a model's weights up to date."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import jitind
from jitind._watch import stamp_of
from jitind.torch.alignment import aligned
from jitind.torch.source import Source, tuple_of

_lock = threading.RLock()
_everyone: weakref.WeakSet[FrozenWeights] = weakref.WeakSet()


def can_freeze(tensor: object) -> bool:
    """Whether a change would show: a tensor made in inference mode has no version counter."""
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return isinstance(tensor, torch.Tensor) and plain and not tensor.is_inference()


def _memory(tensors: Iterable[torch.Tensor]) -> set[int]:
    return {t.untyped_storage().data_ptr() for t in tensors if can_freeze(t) and not t.is_sparse}


class FrozenWeights:
    """The arguments of a program that it holds as weights. Replacing one calls for `refresh`.

    A change to one rebinds them all, even if the program does not read that one. Batch norm
    needs this: it updates its statistics without counting a version, but its counter shows it.
    """

    def __init__(
        self, program: jitind.Program, names: Mapping[int, str | None], examples: Sequence[Any]
    ) -> None:
        """`names` has a key for the place of each frozen argument. Unread ones have no name."""
        self._program = program
        self._names = names
        self._note([examples[place] for place in names])
        with _lock:
            _everyone.add(self)
            _watch_optimisers()

    def _note(self, tensors: Sequence[torch.Tensor]) -> None:
        # While their memory is held, no other tensor can come to have its address.
        self._held = [tensor.untyped_storage() for tensor in tensors]
        self.memory = _memory(tensors)
        self.stamp: bytes | None = stamp_of(tuple(tensors))

    def write_check(self, source: Source) -> None:
        """Has a function of all the arguments rebind the weights where they have changed."""
        tensors = source.let(tuple_of(source.parameters[place] for place in self._names))
        me = source.name(self)
        source.do(f"if {source.name(stamp_of)}({tensors}) != {me}.stamp: {me}.rebind({tensors})")

    def rebind(self, tensors: Sequence[torch.Tensor]) -> None:
        for name, tensor in zip(self._names.values(), tensors, strict=True):
            if name:
                self._program.bind(name, aligned(tensor))
        self._note(tensors)


def refresh(changed: torch.nn.Module | Iterable[torch.Tensor] | None = None) -> None:
    """Has frozen weights read again at their next use: a model's, some tensors, or all.

    Call it after a write that PyTorch does not count, such as one through `.data` or NumPy.
    """
    with _lock:
        everyone = list(_everyone)
    if isinstance(changed, torch.nn.Module):
        changed = [*changed.parameters(), *changed.buffers()]
    memory = _memory(changed) if everyone and changed is not None else None
    for weights in everyone:
        if memory is None or not memory.isdisjoint(weights.memory):
            weights.stamp = None


@functools.cache
def _watch_optimisers() -> None:
    """Fused optimisers, and those that write through `.data`, leave version counters alone."""

    def after_step(optimiser: torch.optim.Optimizer, *_: object) -> None:
        refresh(tensor for group in optimiser.param_groups for tensor in group["params"])

    register_optimizer_step_post_hook(after_step)
