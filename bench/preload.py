"""Pays once, before any worker is forked, for what every worker would otherwise repeat.

The parent must start no thread pool and no CUDA context, since neither survives a fork.
"""

import gc
import importlib
import sys
import time
from collections.abc import Sequence
from typing import Any

import torch

from bench import cases
from bench.catalog import Plan
from bench.host import use_cache
from bench.systems import export_onnx, inductor_isa
from bench.workloads import WORKLOADS, Function

_MODULES = {
    "eager": [],
    "jitind": ["jitind.torch", "torch.export._trace"],
    "jitind-dynamo": ["jitind.torch.backend"],
    "jitind-onnx": ["jitind.onnx"],
    "inductor": ["torch._inductor.compile_fx"],
    "onnxruntime": ["onnxruntime"],
}
_MODEL_MODULES = [f"transformers.models.{x}.modeling_{x}" for x in ("bert", "gpt2", "resnet")]


def preload(plan: Plan, workloads: Sequence[str]) -> dict[str, Any]:
    """Returns facts for the record. What fails here fails again, and is recorded, in a worker."""
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    routes = {plan.system(name).route for name in plan.systems}
    modules = ["torch._dynamo", *(module for route in sorted(routes) for module in _MODULES[route])]
    has_models = any(WORKLOADS[name].group == "model" for name in workloads)
    for module in modules + (_MODEL_MODULES if has_models else []):
        try:
            importlib.import_module(module)
        except Exception as error:
            print(f"bench: cannot import {module}: {error}", file=sys.stderr)
    use_cache(plan.folder / "preload")
    facts: dict[str, Any] = {}
    if plan.device == "cpu":  # where there is a GPU, tracing would make a context
        for route in ["jitind", *sorted(routes & {"inductor", "onnxruntime"})]:
            try:
                facts |= _rehearse(route, plan)
            except Exception as error:
                print(f"bench: cannot rehearse {route}: {error}", file=sys.stderr)
        # glibc reuses blocks up to the largest freed, so this spares every system page faults.
        torch.empty(31 << 20, dtype=torch.uint8)
    gc.freeze()
    return facts


def _rehearse(route: str, plan: Plan) -> dict[str, Any]:
    """Takes a graph that is no workload through PyTorch's part of a route."""
    model, inputs = Function(lambda x: x.tanh().sum(0)), (torch.ones(5, 37),)
    facts: dict[str, Any] = {}
    if route == "onnxruntime":
        export_onnx(cases.Case(model.eval(), inputs), plan.folder / "preload")
    elif route == "inductor":
        start = time.perf_counter()
        with torch._inductor.config.patch(freezing=True, compile_threads=1):
            torch.compile(model, fullgraph=True)(*inputs)
        facts = {"inductor_isa": inductor_isa(), "inductor_setup": time.perf_counter() - start}
    else:
        torch.export.export(model, inputs, strict=False)
        torch.compile(model, backend="aot_eager", fullgraph=True)(*inputs)
    torch._dynamo.reset()
    return facts


def share(workload: str) -> None:
    """Builds a CPU workload and its answers for workers to inherit."""
    try:
        _ = cases.load(workload, "cpu").answers
    except Exception as error:
        print(f"bench: cannot build {workload}: {error}", file=sys.stderr)
