"""The systems that can be raced, and what a run has been asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class System:
    label: str
    route: Literal["jitind", "jitind-dynamo", "jitind-onnx", "eager", "inductor", "onnxruntime"]
    options: Mapping[str, Any] = field(default_factory=dict)
    replayed: bool = False  # recorded with torch.cuda.graph
    default: bool = True
    dynamic: bool = False  # compiled for any batch and sequence
    seed_options: Mapping[str, Any] = field(default_factory=dict)  # more, for that group

    @property
    def is_peer(self) -> bool:
        return not self.route.startswith("jitind")

    @property
    def reads_onnx(self) -> bool:
        """Such a system starts from the exported file, and has no use for the module's weights."""
        return self.route in ("jitind-onnx", "onnxruntime")

    @property
    def has_cache(self) -> bool:
        return self.route not in ("eager", "onnxruntime")


SWEEPS = ("widths", "awkward")  # the groups of bench/sweeps.py

_REUSE = {"reuse_outputs": True}  # as a replayed graph does

SYSTEMS = {
    "cpu": {
        "jitind": System("jitind", "jitind", {"compiler": "tcc"}),
        "jitind-dynamic": System("jitind, dynamic", "jitind", {"compiler": "tcc"}, dynamic=True),
        "jitind-cc": System("jitind, cc", "jitind", {"compiler": "cc"}),
        "jitind-dynamo": System("jitind, torch.compile", "jitind-dynamo", {"compiler": "tcc"}),
        "jitind-onnx": System("jitind, ONNX", "jitind-onnx", {"compiler": "tcc"}),
        **{
            f"jitind-{n}": System(f"jitind on {n}", "jitind", {"threads": n}, default=False)
            for n in (1, 2, 4, 8)
        },
        "eager": System("eager", "eager"),
        "inductor": System("Inductor", "inductor"),
        "onnxruntime": System("ONNX Runtime", "onnxruntime"),
    },
    "cuda": {
        "jitind": System("jitind", "jitind", seed_options=_REUSE),
        "jitind-dynamic": System("jitind, dynamic", "jitind", dynamic=True, seed_options=_REUSE),
        "jitind-fresh": System("jitind, fresh outputs", "jitind"),
        "jitind-plain": System("jitind, no graphs", "jitind", {"cuda_graphs": "off"}),
        "jitind-dynamo": System("jitind, torch.compile", "jitind-dynamo"),
        "inductor": System("Inductor", "inductor"),
        "inductor-graphs": System("Inductor, graphs", "inductor", replayed=True),
        "inductor-tuned": System(
            "Inductor, max-autotune", "inductor", {"max_autotune": True}, True, default=False
        ),
        "eager": System("eager", "eager"),
        "eager-graphs": System("eager, graphs", "eager", replayed=True),
    },
}


@dataclass(frozen=True)
class Plan:
    device: str
    systems: tuple[str, ...]
    threads: int
    rounds: int  # with none, answers are only checked
    jobs: int  # workloads that compile at once
    startup: bool
    timeout: float
    folder: Path  # for caches and exported models
    start_method: str = "fork"

    def system(self, name: str) -> System:
        return SYSTEMS[self.device][name]
