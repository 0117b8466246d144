"""What a worker process does for one workload. Each public method of Host is a request."""

import contextlib
import fcntl
import importlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from bench import cases, machine
from bench.catalog import Plan
from bench.systems import ONNX_FOLDER, Launch, export_onnx, synchronise

_SAMPLE_SECONDS = {"cpu": 0.025, "cuda": 0.01}
_WARMING_CALLS = 3


def use_cache(folder: Path) -> None:
    """Points Inductor's, Triton's and nvrtc's caches into a folder."""
    for name in "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH":
        os.environ[name] = str(folder / name.lower())
    importlib.import_module("torch._inductor.utils").clear_caches()


class Host:
    def __init__(self, plan: Plan, workload: str) -> None:
        self._plan, self._workload = plan, workload
        self._launches: dict[str, Launch] = {}
        self._counts: dict[str, int] = {}
        torch.set_grad_enabled(False)
        torch.set_num_threads(plan.threads)
        if plan.device == "cuda":
            torch.backends.cudnn.allow_tf32 = False
            self._tune_alone()

    @property
    def _case(self) -> cases.Case:
        return cases.load(self._workload, self._plan.device)

    def _cache(self, system: str) -> Path:
        return self._plan.folder / self._workload / system

    @contextlib.contextmanager
    def _device_alone(self) -> Iterator[None]:
        """Workers take turns at what times kernels or needs much memory. Exit frees the lock."""
        synchronise(self._plan.device)
        with (self._plan.folder / "lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _tune_alone(self) -> None:
        """Inductor picks block sizes by timing them, which other workers' tuning would upset."""
        timer: Any = importlib.import_module("torch._inductor.runtime.benchmarking").benchmarker
        timer.benchmark_gpu = self._device_alone()(timer.benchmark_gpu)

    def describe(self) -> dict[str, Any]:
        return machine.describe(self._plan)

    def limits(self) -> dict[str, Any]:
        return machine.limits(self._plan)

    def work(self) -> dict[str, Any]:
        return self._case.work()

    def export(self) -> float:
        start = time.perf_counter()
        export_onnx(self._case, self._cache(ONNX_FOLDER))
        return time.perf_counter() - start

    def prepare(self, name: str) -> dict[str, Any]:
        """Compiles and checks. Start-up counts only for a process's first system."""
        plan, system = self._plan, self._plan.system(name)
        is_first = not self._launches
        if is_first:
            use_cache(self._cache(name))
        case = self._case
        memory = machine.Memory() if plan.device == "cpu" else None
        launch = self._launches[name] = Launch(system, case, plan, self._cache(name))
        machine.time_calls(launch.call, _WARMING_CALLS, plan.device)
        facts: dict[str, Any] = {"startup": launch.startup} if is_first else {}
        if memory:
            inherited = [*case.inputs, *([] if system.reads_onnx else case.weights)]
            facts["peak_bytes"] = memory.growth() + sum(x.nbytes for x in inherited)
        if plan.device == "cuda" and is_first:
            case.model(*case.inputs)  # loads the vendor's libraries before the lock is taken
        self._judge(launch.first)
        launch.first = None
        return facts | self.check(name)

    def check(self, name: str) -> dict[str, float]:
        return self._judge(self._launches[name].call())

    def _judge(self, result: Any) -> dict[str, float]:
        if self._plan.device == "cuda" and "answers" not in vars(self._case):
            with self._device_alone():
                _ = self._case.answers
                torch.cuda.empty_cache()
        return self._case.judge(result)

    def sample(self, name: str) -> float:
        """Seconds a call. One untimed call wakes the threads and refills the caches."""
        call, device = self._launches[name].call, self._plan.device
        once = machine.time_calls(call, 1, device)
        if name not in self._counts:
            goal = _SAMPLE_SECONDS[device]
            each = machine.time_calls(call, math.ceil(goal / 2 / once), device)
            self._counts[name] = math.ceil(goal / each)
        return machine.time_calls(call, self._counts[name], device)
