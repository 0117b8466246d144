"""Times imported MiniLM against the PyTorch front door, and its start against ONNX Runtime's."""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jitind
import numpy as np
from jitind.onnx import load

SIZES = (1, 16), (1, 128), (8, 128)


def feeds_for(batch: int, length: int) -> dict[str, Any]:
    ids = np.random.default_rng(0).integers(30000, size=(batch, length))
    mask = np.ones_like(ids)
    mask[0, -3:] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def time_one_start(system: str, path: str) -> None:
    """Prints the seconds until the model is loaded, and until it has given its first result."""
    import onnxruntime

    feeds = feeds_for(*SIZES[0])
    start = time.perf_counter()
    if system == "jitind":
        program = load(path).compile(cache=False)
        loaded = time.perf_counter()
        program(*feeds.values())
    else:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        loaded = time.perf_counter()
        session.run(None, feeds)
    print(loaded - start, time.perf_counter() - start)


def compare_starts(path: str, rounds: int) -> None:
    times: dict[str, list[list[float]]] = {"jitind": [], "onnxruntime": []}
    for _ in range(rounds):
        for system, found in times.items():
            command = [sys.executable, __file__, "--start", system, path]
            found.append(list(map(float, subprocess.check_output(command).split())))
    print(f"Start in a new process, with no cache: median of {rounds}, in ms")
    for system, found in times.items():
        loaded, first = np.median(found, axis=0) * 1e3
        print(f"  {system:12} loaded {loaded:6.1f}   first result {first:6.1f}")


def median_times(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The calls take turns, so that they meet the same noise."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, found in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            found.append(time.perf_counter() - start)
    return [statistics.median(found) * 1e3 for found in times]


def compare_runs(path: str, rounds: int) -> None:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.BertModel.from_pretrained(name, add_pooling_layer=False).eval()
    example = {key: torch.from_numpy(x) for key, x in feeds_for(2, 9).items()}
    dims = torch.export.Dim("batch", min=1, max=64), torch.export.Dim("length", min=1, max=511)
    traced = jitind.compile(model, (), dict.fromkeys(example, dims), example_kwargs=example)
    imported = load(path).compile()
    print(f"A run, with dynamic sizes: median of {rounds}, in ms")
    for batch, length in SIZES:
        feeds = {key: torch.from_numpy(x) for key, x in feeds_for(batch, length).items()}
        torch.testing.assert_close(
            imported(*feeds.values())[0], traced(**feeds)[0], atol=1e-3, rtol=0
        )
        calls = [functools.partial(imported, *feeds.values()), functools.partial(traced, **feeds)]
        ours, theirs = median_times([*calls], rounds)
        figures = f"ONNX {ours:7.2f}   PyTorch {theirs:7.2f}   ratio {ours / theirs:.3f}"
        print(f"  {batch} x {length:3}   {figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="starts; runs get five times as many")
    parser.add_argument("--start", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.start:
        time_one_start(*options.start)
        return
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    compare_starts(path, options.rounds)
    compare_runs(path, 5 * options.rounds)


if __name__ == "__main__":
    main()
