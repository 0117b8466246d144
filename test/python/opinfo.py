"""Holds jitind to eager PyTorch on its OpInfo database. docs/aten.md defines the verdicts.

Each entry's verdict is appended to a file as it is reached, and a later run goes on from there.
"""

from __future__ import annotations

import argparse
import collections
import fnmatch
import functools
import json
import os
import random
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jitind
import numpy as np
import torch
from aten_support import (
    Function,
    Run,
    copies,
    eager,
    export,
    memory_of,
    of_tensors,
    run,
    run_exported,
    trace,
)

MODES = ("static", "dynamic", "gradient", "exported", "exported-dynamic")
FAILURES = ("crash", "wrong", "error")
# An entry takes the first of these that any of its samples has.
VERDICTS = (*FAILURES, "refused", "untraced", "undefined", "ill-conditioned", "match")
SECONDS_FOR_A_SAMPLE = 120

UNINITIALISED = re.compile(r"(new_)?empty(_like|_permuted|_strided)?")

# PyTorch leaves open which of several equal elements these point to. The number is where the axis
# lies among a sample's arguments.
FREE_TO_BREAK_TIES = {"topk": 1, "kthvalue": 1, "median": 0, "nanmedian": 0}

# Some of its samples take a softmax of scores so large that float32 barely determines the result.
ILL_CONDITIONED = {"nn.functional.multi_head_attention_forward"}


@functools.cache
def entries() -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


def _dtypes(op: Any, mode: str) -> list[torch.dtype]:
    if mode == "gradient":
        differentiable = op.supports_autograd and torch.float32 in op.supported_backward_dtypes(
            "cpu"
        )
        return [torch.float32] if differentiable else []
    return [dtype for dtype in (torch.float32, torch.int64) if op.supports_dtype(dtype, "cpu")]


def names_for(mode: str) -> list[str]:
    return [name for name, op in entries().items() if _dtypes(op, mode)]


# ---- One sample


def _as_gradient(forward: Function, tensors: list[torch.Tensor]) -> tuple[Function, list[Any]]:
    """The gradients as a function of the tensors and of a random gradient for each result."""

    def differentiable(values: Sequence[Any]) -> list[torch.Tensor]:
        return [value for value in values if torch.is_tensor(value) and value.requires_grad]

    def function(*arguments: torch.Tensor) -> list[Any]:
        inputs, seeds = arguments[: len(tensors)], arguments[len(tensors) :]
        results = differentiable(forward(*inputs))
        return list(torch.autograd.grad(results, differentiable(inputs), seeds, allow_unused=True))

    seeds = [torch.randn_like(result) for result in differentiable(forward(*copies(tensors)))]
    return function, [*tensors, *seeds]


def _difference(actual: Any, expected: Any, **options: Any) -> str | None:
    """By default with PyTorch's tolerances, under which integers and bools must be equal."""
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True, **options)
    except (AssertionError, TypeError) as error:
        return " ".join(str(error).split())
    return None


def _rounds_as_well(actual: Any, expected: Any, exact: Any) -> bool:
    """Whether a float32 result is about as near as eager's to what eager gives in float64.

    Sums that cancel depend on their order by more than any fixed tolerance allows.
    """
    alike = all(torch.is_tensor(x) and x.shape == exact.shape for x in (actual, expected))
    if not alike or not actual.dtype == expected.dtype == torch.float32:
        return False
    eagers_error = (expected - exact).abs().nan_to_num(0, 0).max().item()
    return not _difference(
        actual.double(), exact.double(), rtol=1.3e-6, atol=1e-5 + 2 * eagers_error
    )


def _forms(values: Sequence[Any]) -> list[Any]:
    return [(x.shape, x.dtype) if torch.is_tensor(x) else x for x in values]


def _is_random(module: torch.fx.GraphModule) -> bool:
    """Attention and `dropout` are always tagged as random, but are refused where they are."""
    ops = [node.target for node in module.graph.nodes]
    ops = [op for op in ops if not re.search(r"attention|aten\.dropout\.", str(op))]
    return any(torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()) for op in ops)


def _compare(function: Function, tensors: list[Any], ran: Run, expected: list[Any]) -> str | None:
    """Raises AssertionError, or says whether it took float64 to tell."""
    actual, note = [*ran.outputs, *ran.inputs], None
    assert len(actual) == len(expected), "the numbers of results differ"
    for i, pair in enumerate(zip(actual, expected, strict=True)):
        if difference := _difference(*pair):
            try:
                exact = eager(function, tensors, torch.float64)[i]
            except RuntimeError:
                exact = None
            assert torch.is_tensor(exact) and _rounds_as_well(*pair, exact), f"{i}: {difference}"
            note = "float64"
    return note


def _breaks_ties_otherwise(name: str, sample: Any, ran: Run, expected: list[Any]) -> bool:
    """Whether the indices differ from eager's, yet point to distinct elements of equal values."""
    if len(ran.outputs) < 2 or _forms(ran.outputs) != _forms(expected[:2]):
        return False
    x, indices, theirs = sample.input, ran.outputs[1], expected[1]
    if torch.equal(indices, theirs):
        return False
    axis = sample.kwargs.get("dim", (*sample.args, -1)[FREE_TO_BREAK_TIES[name]])
    if indices.ndim < x.ndim:
        indices, theirs = indices.unsqueeze(axis), theirs.unsqueeze(axis)
    distinct = indices.sort(axis).values.diff(dim=axis).all()
    return bool(distinct) and torch.equal(x.gather(axis, indices), x.gather(axis, theirs))


def _within_input_rounding(function: Function, tensors: list[Any], ran: Run) -> bool:
    """Whether moving each input by float32's rounding error moves the exact results further."""
    wide = copies(tensors, torch.float64)
    exact, slack = eager(function, wide), [0.0] * len(ran.outputs)
    for seed in range(4):
        noise = functools.partial(torch.randn, generator=torch.Generator().manual_seed(seed))
        moved = [
            x + x * noise(x.shape).sign() * 2**-24 if x.is_floating_point() else x for x in wide
        ]
        for i, result in enumerate(function(*moved)):
            if result is not None:
                slack[i] = max(slack[i], (result - exact[i]).abs().max().item())
    return not any(
        _difference(actual, right, rtol=1.3e-6, atol=1e-5 + most, check_dtype=False)
        for actual, right, most in zip(ran.outputs, exact, slack, strict=False)
    )


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().splitlines()[:1]}"[:300]


def check_sample(name: str, sample: Any, mode: str) -> tuple[str, str | None, int] | None:
    """A verdict, its reason and the number of launches, or None where eager has no answer."""
    function, tensors = of_tensors(entries()[name], sample.input, *sample.args, **sample.kwargs)
    try:
        if mode == "gradient":
            function, tensors = _as_gradient(function, tensors)
        expected = eager(function, tensors)
    except Exception:
        return None
    is_exported = mode.startswith("exported")
    try:
        module = (export if is_exported else trace)(function, tensors, dynamic="dynamic" in mode)
    except Exception as error:
        return "untraced", _first_line(error), 0
    ran = None
    try:
        reason = (
            "random" if _is_random(module) else UNINITIALISED.fullmatch(name) and "uninitialised"
        )
        ran = run_exported(module, tensors) if is_exported else run(module, tensors)
        if is_exported:
            got, due = memory_of([*ran.outputs, *ran.inputs]), memory_of(expected)
            assert got == due, f"the strides and shared memory are {got}, not {due}"
        if reason:
            assert _forms([*ran.outputs, *ran.inputs]) == _forms(expected), (
                "shapes or dtypes differ"
            )
            return "undefined", reason, ran.launches
        if name in FREE_TO_BREAK_TIES and _breaks_ties_otherwise(name, sample, ran, expected):
            ran.outputs[1] = expected[1]
            return "match", _compare(function, tensors, ran, expected) or "ties", ran.launches
        return "match", _compare(function, tensors, ran, expected), ran.launches
    except jitind.UnsupportedError as error:
        return "refused", str(error), 0
    except AssertionError as error:
        if name in ILL_CONDITIONED and ran and _within_input_rounding(function, tensors, ran):
            return "ill-conditioned", str(error), ran.launches
        return "wrong", str(error), 0
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return "error", f"{_first_line(error)} at {Path(place.filename).name}:{place.lineno}", 0


# ---- One entry


def _seeded(op: Any, dtype: torch.dtype, requires_grad: bool) -> Iterator[Any]:
    """What op.sample_inputs gives, without its slow walks of the stack for each sample."""

    def reseed() -> None:
        for seed in (torch.default_generator.manual_seed, random.seed, np.random.seed):
            seed(1234)

    reseed()
    for sample in op.sample_inputs_func(op, "cpu", dtype, requires_grad):
        yield sample
        reseed()


def _samples(name: str, mode: str, limit: int | None) -> Iterator[tuple[str, Any]]:
    op = entries()[name]
    for dtype in _dtypes(op, mode):
        samples = list(enumerate(_seeded(op, dtype, mode == "gradient")))
        if limit is not None and limit < len(samples):
            samples = random.Random(name).sample(samples, limit)
        yield from ((f"{dtype} sample {i}", sample) for i, sample in samples)


def check_entry(
    name: str, mode: str, limit: int | None = None, before_each: Callable[[], Any] = lambda: None
) -> dict[str, Any]:
    """`limit` takes a seeded choice of that many samples for each dtype."""
    counts: collections.Counter[str] = collections.Counter()
    reasons: dict[str, str] = {}
    with warnings.catch_warnings(), jitind.using_settings(cache=False):
        warnings.simplefilter("ignore")
        for label, sample in _samples(name, mode, limit):
            before_each()
            if outcome := check_sample(name, sample, mode):
                verdict, reason, launches = outcome
                counts.update({verdict: 1, "launches": launches})
                if verdict == "match" and reason:
                    counts[f"of which by {reason}"] += 1
                reasons.setdefault(verdict, f"{reason} ({label})")
    verdict = next((verdict for verdict in VERDICTS if counts[verdict]), "no samples")
    if verdict == "match" and not counts["launches"]:
        verdict = "no kernel"
    reason = None if verdict == "match" else reasons.get(verdict)
    return {"name": name, "mode": mode, "verdict": verdict, "reason": reason, "counts": +counts}


# ---- The sweep


def _read(path: Path) -> dict[tuple[str, str], dict[str, Any]]:
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {(record["mode"], record["name"]): record for record in records}


def _append(path: Path, record: dict[str, Any]) -> None:
    with path.open("a") as file:
        print(json.dumps(record), file=file)
    if record["verdict"] in FAILURES:
        print(
            f"{record['mode']} {record['name']}: {record['verdict']}: {record['reason']}",
            flush=True,
        )


def sweep(work: list[tuple[str, str]], path: Path, limit: int | None) -> None:
    """Works in a child process, and starts another after the entry that kills one."""

    def left() -> list[tuple[str, str]]:
        done = _read(path)
        return [item for item in work if item not in done]

    while pending := left():
        if (child := os.fork()) == 0:
            try:
                for mode, name in pending:
                    wind_alarm = functools.partial(signal.alarm, SECONDS_FOR_A_SAMPLE)
                    _append(path, check_entry(name, mode, limit, wind_alarm))
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        for mode, name in left()[:1]:
            reason = signal.strsignal(-status) if status < 0 else "the runner failed"
            record = {"name": name, "mode": mode, "verdict": "crash", "reason": reason}
            _append(path, {**record, "counts": {}})


def report(records: list[dict[str, Any]], verbose: bool) -> None:
    for mode in MODES:
        own = [record for record in records if record["mode"] == mode]
        samples = sum((collections.Counter(r["counts"]) for r in own), collections.Counter())
        if own:
            print(f"{mode}: entries {dict(collections.Counter(r['verdict'] for r in own))}")
            print(f"{mode}: samples {dict(samples)}")
        for record in own:
            if record["verdict"] in FAILURES or (verbose and record["verdict"] != "match"):
                print(f"  {record['verdict']:10} {record['name']}: {record['reason']}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names, such as 'nn.*pool*'")
    parser.add_argument("--results", type=Path, required=True, help="the file of verdicts")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--samples", type=int, help="at most this many for each entry and dtype")
    parser.add_argument("--again", nargs="+", default=[], help="verdicts to forget, or 'all'")
    parser.add_argument("--verbose", action="store_true", help="give every reason")
    options = parser.parse_args()

    torch.set_num_threads(1)
    work = [
        (mode, name)
        for mode in options.modes
        for name in names_for(mode)
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.patterns)
    ]
    if not work:
        parser.error("no entry has such a name")
    kept = [
        record
        for item, record in _read(options.results).items()
        if item not in work or not {"all", record["verdict"]} & set(options.again)
    ]
    options.results.write_text("".join(json.dumps(record) + "\n" for record in kept))
    sweep(work, options.results, options.samples)

    done = _read(options.results)
    report([done[item] for item in work], options.verbose)
    return any(done[item]["verdict"] in FAILURES for item in work)


if __name__ == "__main__":
    sys.exit(main())
