"""Compiled programs, and the counts of what they have done."""

import threading
from collections.abc import Callable

import numpy as np

from jitind import _native
from jitind._enums import Counter
from jitind.inspection import Inspectable

_METRIC_NAMES = {Counter.LAUNCHES: "kernel_launches", Counter.EXTERN_CALLS: "fallback_calls"}


def _read_counters(count: Callable[[int], int]) -> dict[str, int]:
    return {_METRIC_NAMES.get(counter, counter.name.lower()): count(counter) for counter in Counter}


def metrics() -> dict[str, int]:
    """The counters of the whole process, which only ever grow."""
    return _read_counters(_native.count)


class Program(Inspectable):
    """What Graph.compile makes. `program(*inputs)` returns a tuple of new arrays.

    An input is a NumPy array, anything else with a buffer or DLPack, or a Python number, which
    is a bool, an i64 or an f64. Outputs are PyTorch's tensors if any input is, or else NumPy's.
    """

    def __init__(self, *_: object) -> None:
        super().__init__()
        self._bindings: dict[str, tuple[str, Callable[..., object]]] = {}
        self._binding_lock = threading.Lock()

    def bind_extern(self, name: str, function: Callable[..., object]) -> None:
        """Has the graph's calls to `name` run `function(*arrays)`.

        It gets arrays of its own, and returns the declared result or a tuple of them. Whatever it
        raises comes out of the run.
        """
        binding = name, function
        with self._binding_lock:  # so that the one kept alive is the one that C holds
            self._bind_extern(binding)
            self._bindings[name] = binding

    def return_as(self, array_type: type) -> None:
        """Fixes the type of outputs, as np.ndarray or torch.Tensor, whatever the inputs are."""
        self._return_as(None if array_type is np.ndarray else array_type)

    def metrics(self) -> dict[str, int]:
        """This program's share of jitind.metrics()."""
        return _read_counters(self._count)
