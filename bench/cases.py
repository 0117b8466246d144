"""A built workload: what its answer should be, and how much work that takes."""

import copy
import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench import sweeps  # noqa: F401 (it adds to WORKLOADS)
from bench.workloads import WORKLOADS, Workload

# An error passes if it is within a multiple of eager's, or under a floor: eager may be lucky.
TIMES_EAGER = {"norm": 2, "peak": 4}
FLOORS = {torch.float32: 2e-5, torch.bfloat16: 2.0**-8, torch.float16: 2.0**-11}

_CHUNK = 1 << 22  # elements widened to float64 at a time


class WrongAnswerError(Exception):
    pass


def errors_of(actual: Tensor, exact: Tensor) -> dict[str, float]:
    """The error's norm over the answer's, and its largest element over the answer's largest."""
    rows = []
    for got, due in zip(*(x.reshape(-1).split(_CHUNK) for x in (actual, exact)), strict=True):
        pair = got.double() - due.double(), due.double()
        rows.append(torch.stack([x.norm(p) for p in (2, math.inf) for x in pair]))
    table = torch.stack(rows)
    norms, peaks = table[:, :2].norm(dim=0), table[:, 2:].amax(0)
    return {"norm": float(norms[0] / norms[1]), "peak": float(peaks[0] / peaks[1])}


class Answer:
    """One output in float64, and how far eager is from it."""

    def __init__(self, exact: Tensor, eager: Tensor) -> None:
        self.dtype = eager.dtype
        self.eager_errors = errors_of(eager, exact)
        self.exact = exact.float() if eager.element_size() == 2 else exact  # saves device memory

    def judge(self, actual: Tensor) -> float:
        """Returns the error by norm, or raises WrongAnswerError."""
        got, due = (actual.dtype, tuple(actual.shape)), (self.dtype, tuple(self.exact.shape))
        if got != due:
            raise WrongAnswerError(f"the result is {got}, not {due}")
        errors = errors_of(actual, self.exact)
        for kind, times in TIMES_EAGER.items():
            error, eager = errors[kind], self.eager_errors[kind]
            if not error <= times * max(eager, FLOORS[self.dtype] / 2):  # NaN fails
                raise WrongAnswerError(f"the {kind} error is {error:.1e}; eager's is {eager:.1e}")
        return errors["norm"]


class Case:
    def __init__(
        self, model: nn.Module, inputs: tuple[Tensor, ...], workload: Workload | None = None
    ) -> None:
        self.model, self.inputs, self.workload = model, inputs, workload
        self.weights = [*model.parameters(), *model.buffers()]

    @functools.cached_property
    def answers(self) -> list[Answer]:
        wide_inputs = [x.double() if x.is_floating_point() else x for x in self.inputs]
        exact = tree_leaves(copy.deepcopy(self.model).double()(*wide_inputs))
        eager = tree_leaves(self.model(*self.inputs))
        return [Answer(*pair) for pair in zip(exact, eager, strict=True)]

    def judge(self, result: Any) -> dict[str, float]:
        """The worst output's error and eager's. Raises WrongAnswerError."""
        outputs = [torch.as_tensor(x) for x in tree_leaves(result)]
        if len(outputs) != len(self.answers):
            raise WrongAnswerError(f"there are {len(outputs)} results, not {len(self.answers)}")
        return {
            "error": max(a.judge(x) for a, x in zip(self.answers, outputs, strict=True)),
            "eager_error": max(a.eager_errors["norm"] for a in self.answers),
        }

    def work(self) -> dict[str, Any]:
        """The contractions' arithmetic, and the bytes that must be read or written."""
        was_fused = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)  # one op would hide a block's products
        try:
            with _Counter([*self.weights, *self.inputs]) as counter:
                outputs = tree_leaves(self.model(*self.inputs))
        finally:
            torch.backends.mha.set_fastpath_enabled(was_fused)
        moved = sum(counter.read.values()) + sum(x.nbytes for x in outputs)
        return {"flops": counter.flops, "bytes": moved, "dtype": str(outputs[0].dtype)}


@functools.lru_cache(maxsize=1)
def load(name: str, device: str) -> Case:
    """Remembered, so that workers inherit a case that was built before they were forked."""
    return Case(*WORKLOADS[name].build(device), WORKLOADS[name])


class _Counter(TorchDispatchMode):
    def __init__(self, sources: Sequence[Tensor]) -> None:
        super().__init__()
        self.flops = 0
        self._sizes = {x.data_ptr(): x.nbytes for x in sources}
        self.read = dict.fromkeys(self._sizes, 0)

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        name = op.overloadpacket.__name__
        names = (argument.name for argument in op._schema.arguments)
        named = dict(zip(names, args, strict=False)) | (kwargs or {})
        self.flops += _flops(name, named, result)
        for x in tree_leaves(named):
            if isinstance(x, Tensor) and x.data_ptr() in self.read:
                is_table = name == "embedding" and x is named["weight"]
                whole = self._sizes[x.data_ptr()]  # a broadcast view is larger than its memory
                count = min(whole, result.nbytes if is_table else x.nbytes)
                self.read[x.data_ptr()] = max(self.read[x.data_ptr()], count)
        return result


def _flops(name: str, named: dict[str, Any], result: Any) -> int:
    if name in ("mm", "bmm", "addmm", "baddbmm"):
        return 2 * result.numel() * named["batch2" if name == "baddbmm" else "mat2"].shape[-2]
    if name == "convolution":
        return 2 * result.numel() * math.prod(named["weight"].shape[1:])
    if name.startswith("_scaled_dot_product"):
        query, value = named["query"], named["value"]
        scores = math.prod(query.shape[:-1]) * value.shape[-2]
        return (1 if named.get("is_causal") else 2) * scores * (query.shape[-1] + value.shape[-1])
    return 0
