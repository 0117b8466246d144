"""Describes the machine, measures its limits, and reads a process's memory."""

import ctypes
import functools
import importlib.metadata
import mmap
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from bench.catalog import Plan
from bench.systems import synchronise

_LIMIT_SECONDS = {"cpu": 1.0, "cuda": 0.1}


def time_calls(call: Callable[[], Any], count: int, device: str) -> float:
    """Seconds a call, by the host's clock, from an idle device to an idle device."""
    synchronise(device)
    start = time.perf_counter()
    for _ in range(count):
        call()
    synchronise(device)
    return (time.perf_counter() - start) / count


def _best_time(call: Callable[[], Any], device: str) -> float:
    call()
    count = 5 if device == "cuda" else 1
    times = [time_calls(call, count, device)]
    while len(times) < 3 or sum(times) * count < _LIMIT_SECONDS[device]:
        times.append(time_calls(call, count, device))
    return min(times)


def _copy_rate(device: str) -> float:
    """Bytes read and written in a second, by memcpy or a vector loop, whichever is faster."""
    source = torch.ones(1 << (28 if device == "cuda" else 26), device=device)
    target = torch.zeros_like(source)
    ways = [lambda: target.copy_(source), lambda: torch.neg(source, out=target)]
    return 2 * source.nbytes / min(_best_time(way, device) for way in ways)


@functools.cache
def _loops() -> ctypes.CDLL:
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/limits.so"
        subprocess.run(
            ["cc", *flags, Path(__file__).with_name("limits.c"), "-o", library], check=True
        )
        return ctypes.CDLL(library)


def read_rate(byte_count: int, threads: int) -> float:
    """Bytes read in a second from a block of huge pages, by the best number of streams."""
    loop = _loops().bench_read
    loop.argtypes = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64
    share = byte_count // threads // mmap.PAGESIZE * mmap.PAGESIZE
    block = mmap.mmap(-1, share * threads, mmap.MAP_PRIVATE)
    block.madvise(mmap.MADV_HUGEPAGE)
    start = torch.frombuffer(block, dtype=torch.float32).fill_(1).data_ptr()

    def read(streams: int) -> None:
        list(pool.map(lambda i: loop(start + i * share, share, streams), range(threads)))

    with ThreadPoolExecutor(threads) as pool:
        ways = (functools.partial(read, streams) for streams in (1, 3, 5, 7))
        return len(block) / min(time_calls(way, 4, "cpu") for way in ways)


def _cpu_peak(plan: Plan) -> float:
    loop = _loops().bench_multiply_add
    loop.restype = ctypes.c_int64

    def spin(_: int) -> int:
        return loop(ctypes.c_int64(10_000_000), ctypes.byref(ctypes.c_float()))

    with ThreadPoolExecutor(plan.threads) as pool:
        seconds = _best_time(lambda: list(pool.map(spin, range(plan.threads))), "cpu")
    return plan.threads * spin(0) / seconds


def _cuda_peak(dtype: Any, size: int) -> float:
    matrix = torch.randn(size, size, dtype=dtype, device="cuda")
    return 2 * size**3 / _best_time(functools.partial(torch.mm, matrix, matrix.t()), "cuda")


def limits(plan: Plan) -> dict[str, Any]:
    if plan.device == "cuda":
        sizes = {torch.bfloat16: 8192, torch.float32: 4096}
        peaks = {str(dtype): _cuda_peak(dtype, size) for dtype, size in sizes.items()}
    else:
        peaks = {str(torch.float32): _cpu_peak(plan)}
    return {"flops_per_second": peaks, "bytes_per_second": _copy_rate(plan.device)}


def describe(plan: Plan) -> dict[str, Any]:
    if plan.device == "cuda":
        name = torch.cuda.get_device_name()
    else:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        isa = torch.backends.cpu.get_cpu_capability()
        name = f"{model[1] if model else platform.machine()} ({isa}), threads: {plan.threads}"
    versions = {"Python": platform.python_version(), "torch": str(torch.__version__)}
    for package in "transformers", "triton" if plan.device == "cuda" else "onnxruntime":
        for found in importlib.metadata.distributions(name=package):
            versions[package] = found.version
    return {"machine": name, "versions": versions, "date": time.strftime("%Y-%m-%d")}


def jitind_settings() -> dict[str, str]:
    """The process's settings, but for paths, or none if the package did not load."""
    settings = sys.modules["jitind"].get_settings() if "jitind" in sys.modules else {}
    return {name: text for name, text in settings.items() if "/" not in text}


class Memory:
    """How far this process's resident memory has grown at its peak, not counting code."""

    def __init__(self) -> None:
        ctypes.CDLL(None).malloc_trim(0)  # or free memory that it inherited would hide growth
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        self._start = self._read("RssAnon")

    def growth(self) -> int:
        return max(self._read("VmHWM") - self._read("RssFile") - self._start, 0)

    @staticmethod
    def _read(field: str) -> int:
        status = Path("/proc/self/status").read_text()
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])
