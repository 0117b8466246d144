"""Takes a case to its first result on each system, and times the way there."""

import functools
import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from bench.cases import Case
from bench.catalog import Plan, System

ONNX_FOLDER = "exported"  # beside the systems' caches


def synchronise(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def jitind_metrics() -> dict[str, int]:
    return importlib.import_module("jitind").metrics()


class Launch:
    """`call()` runs the case, and `first` is the result of its first run.

    `startup` has the seconds until then: `total` from the module, and `from_graph` from the moment
    at which PyTorch had captured it.
    """

    def __init__(self, system: System, case: Case, plan: Plan, cache: Path) -> None:
        self._system, self._case, self._plan, self._cache = system, case, plan, cache
        routes = {
            "jitind": self._jitind,
            "jitind-dynamo": self._jitind_dynamo,
            "jitind-onnx": self._jitind_onnx,
            "eager": self._eager,
            "inductor": self._inductor,
            "onnxruntime": self._onnxruntime,
        }
        before = {} if system.is_peer else jitind_metrics()
        synchronise(plan.device)
        start = self._captured = time.perf_counter()
        self.call: Callable[[], Any] = routes[system.route]()
        with self._watching_dynamo():
            self.first = self.call()
        synchronise(plan.device)
        end = time.perf_counter()
        self.startup: dict[str, float] = {"total": end - start, "from_graph": end - self._captured}
        if system.replayed:
            self.call = _replayed(self.call)
        if not system.is_peer:
            counts = {name: count - before[name] for name, count in jitind_metrics().items()}
            if counts["fallback_calls"] or not counts["kernel_launches"]:
                raise RuntimeError(f"jitind did not do all the work: {counts}")
            self.startup["library"] = counts["compile_ns"] * 1e-9
            self.startup["compiles"] = counts["compiles"]

    def _watching_dynamo(self) -> Any:
        """Notes when Dynamo hands over its graph. Wrapping the backend would change the run."""
        graph_class = importlib.import_module("torch._dynamo.output_graph").OutputGraph
        original = graph_class.call_user_compiler

        def noted(*args: Any, **kwargs: Any) -> Any:
            self._captured = time.perf_counter()
            return original(*args, **kwargs)

        return mock.patch.object(graph_class, "call_user_compiler", noted)

    def _bind(self, function: Callable[..., Any]) -> Callable[[], Any]:
        return functools.partial(function, *self._case.inputs)

    def _jitind_options(self) -> dict[str, Any]:
        is_seed = self._case.workload and self._case.workload.group == "seed"
        return {
            "device": self._plan.device,
            "threads": self._plan.threads,
            "cache": True,
            "cache_dir": str(self._cache),
            "freeze": True,
            "implicit_fallbacks": False,
            **self._system.options,
            **(self._system.seed_options if is_seed else {}),
        }

    def _jitind(self) -> Callable[[], Any]:
        compile_model = importlib.import_module("jitind").compile
        examples, shapes = self._case.inputs, None
        if self._system.dynamic:
            examples, shapes = _dynamic_examples(self._case)
        program = torch.export.export(
            self._case.model, examples, dynamic_shapes=shapes, strict=False
        )
        self._captured = time.perf_counter()
        return self._bind(compile_model(program, self._case.inputs, **self._jitind_options()))

    def _jitind_dynamo(self) -> Callable[[], Any]:
        if "jitind" not in torch._dynamo.list_backends():  # a build folder has no entry points
            backend = importlib.import_module("jitind.torch.backend").backend
            torch._dynamo.register_backend(backend, "jitind")
        return self._dynamo("jitind", self._jitind_options())

    def _jitind_onnx(self) -> Callable[[], Any]:
        settings = self._jitind_options()
        del settings["freeze"]
        program = importlib.import_module("jitind.onnx").load(self._onnx_file()).compile(**settings)
        return functools.partial(program, *(x.numpy() for x in self._case.inputs))

    def _onnx_file(self) -> Path:
        return self._cache.with_name(ONNX_FOLDER) / "model.onnx"

    def _eager(self) -> Callable[[], Any]:
        return self._bind(self._case.model)

    def _inductor(self) -> Callable[[], Any]:
        torch._inductor.config.freezing = True  # Dynamo reads it too, so it is not just an option
        if self._plan.device == "cpu" and not inductor_isa():
            raise RuntimeError("Inductor's vector probe failed, so it would generate scalar code")
        return self._dynamo("inductor", dict(self._system.options) or None)

    def _dynamo(self, backend: str, options: dict[str, Any] | None) -> Callable[[], Any]:
        model = self._case.model
        return self._bind(
            torch.compile(model, backend=backend, fullgraph=True, dynamic=False, options=options)
        )

    def _onnxruntime(self) -> Callable[[], Any]:
        runtime = importlib.import_module("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = self._plan.threads
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
        path = str(self._onnx_file())
        session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        pairs = zip(session.get_inputs(), self._case.inputs, strict=True)
        names = [output.name for output in session.get_outputs()]
        return functools.partial(session.run, names, {put.name: x.numpy() for put, x in pairs})


def _dynamic_examples(case: Case) -> tuple[tuple[torch.Tensor, ...], Any]:
    """Export fixes an axis whose example has size 1, so a batch of one is doubled."""
    assert case.workload
    examples, shapes = [], torch.export.ShapesCollection()
    for x, axes in zip(case.inputs, case.workload.dynamic_axes(case.inputs), strict=True):
        examples.append(torch.cat([x, x]) if axes and len(x) == 1 else x)
        shapes[examples[-1]] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    return tuple(examples), shapes.dynamic_shapes(case.model, tuple(examples))


def export_onnx(case: Case, cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(case.model, case.inputs, cache / "model.onnx", dynamo=True, verbose=False)


def inductor_isa() -> str:
    """The vector instructions of Inductor's C++, or nothing if it has fallen back to scalars."""
    isa = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
    return str(isa) if isa else ""


def _replayed(call: Callable[[], Any]) -> Callable[[], Any]:
    """Replays a CUDA graph of the call. Unlike reduce-overhead, it copies and guards nothing."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = call()

    def replay(_owner_of_constants: object = call) -> Any:
        graph.replay()
        return result

    return replay
