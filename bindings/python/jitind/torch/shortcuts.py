"""What ext/watch.c needs to take a call straight to its program, with no Python in between.

It does so for tensors passed by place, without gradients or autocast, while no part of the model
has been replaced or changed. Any other call is made in full, so a shortcut changes only the time.
C reads both tuples by position.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jitind
from jitind.torch.weights import FrozenWeights


class Route(NamedTuple):
    program: jitind.Program
    live: tuple[Any, ...]  # the tensors that it takes before the call's own
    frozen: tuple[Any, ...]  # whose stamp must still be that of `weights`
    weights: FrozenWeights | None
    finish: Callable[[Sequence[Any]], Any] | None  # nests the outputs; None gives the only one


class Shortcuts(NamedTuple):
    entries: tuple[object, ...]  # as for any_replaced
    routes: dict[bytes, Route]  # by kinds_of the inputs


@dataclass(frozen=True)
class Direct:
    """Says of a runner that it only checks its weights, and passes arguments to its program."""

    program: jitind.Program
    passed: list[int]  # the places of those arguments
    frozen: list[int]
    weights: FrozenWeights | None

    def route(self, state: Sequence[Any], input_count: int, finish: Any) -> Route | None:
        """For arguments that are the state and then the inputs, if it takes all of the latter."""
        live = [place for place in self.passed if place < len(state)]
        if self.passed != [*live, *range(len(state), len(state) + input_count)]:
            return None
        frozen = tuple(state[place] for place in self.frozen)
        return Route(self.program, tuple(state[i] for i in live), frozen, self.weights, finish)
