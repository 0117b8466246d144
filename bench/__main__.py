"""Races jitind against its peers. The exit status is 1 if any system failed."""

import argparse
import dataclasses
import functools
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from bench import chart, report
from bench.catalog import SWEEPS, SYSTEMS, Plan
from bench.race import Race, prepare
from bench.results import Results
from bench.workers import Worker, WorkerError

MOST_JOBS = 9  # the CUDA workloads of that many fit in 80 GB together


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", help="workloads and groups; by default all but the sweeps")
    add("--device", choices=list(SYSTEMS), default="cpu")
    add("--systems", help="a list with commas, such as jitind,eager")
    add("--output", type=Path, help="the JSON; the tables and the chart go beside it")
    add("--merge", action="store_true", help="keep what the JSON has and this run does not")
    add("--no-startup", action="store_true", help="skip cold and warm start")
    add("--cache", type=Path, help="keep compiled code here between runs; implies --no-startup")
    add("--check-only", action="store_true", help="check jitind through torch.compile; no timing")
    add("--threads", type=positive, help="CPU threads of each system; all cores by default")
    add("--rounds", type=positive, default=11, help="samples of each system")
    add("--jobs", type=positive, help="CUDA workloads that compile at once")
    add("--timeout", type=positive, default=150, help="seconds that one system's step may take")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def require_known(words: Sequence[str], known: Collection[str], kind: str) -> None:
    for word in words:
        if word not in known:
            raise ValueError(f"there is no {kind} {word!r}: choose from {', '.join(known)}")


def make_plan(options: argparse.Namespace, folder: Path) -> Plan:
    known = SYSTEMS[options.device]
    usual = ["jitind-dynamo"] if options.check_only else [s for s in known if known[s].default]
    chosen = options.systems.split(",") if options.systems else usual
    require_known(chosen, known, "system")
    cores, is_cpu = len(os.sched_getaffinity(0)), options.device == "cpu"
    if is_cpu and options.jobs:
        raise ValueError("--jobs is for CUDA: on the CPU, compiles would disturb each other")
    most_jobs = 2 * MOST_JOBS if options.check_only else MOST_JOBS
    jobs = 1 if is_cpu else options.jobs or min(cores + 1, most_jobs)
    return Plan(
        device=options.device,
        systems=tuple(name for name in known if name in chosen),
        threads=options.threads or (cores if jobs == 1 else 1),
        rounds=0 if options.check_only else options.rounds,
        jobs=jobs,
        startup=not (options.no_startup or options.cache or options.check_only),
        timeout=options.timeout,
        folder=folder,
    )


def set_environment(plan: Plan) -> None:
    """These are read when torch is imported, so the modules that use it are imported late."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's pool, which no system uses
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or its import starts a thread that uploads events
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # looks for a GPU without making a context
    if plan.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif plan.jobs > 1:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the cores are already taken


def survey(plan: Plan, make_host: Callable[[], Any]) -> dict[str, Any]:
    """The machine and its limits."""
    worker = Worker(make_host, plan.start_method, plan.timeout)
    try:
        run = worker.ask("describe")
        try:
            return run | ({"limits": worker.ask("limits")} if plan.rounds else {})
        except WorkerError as error:
            print(f"bench: cannot measure the hardware's limits: {error}", file=sys.stderr)
            return run
    finally:
        worker.close()


def run_together(plan: Plan, races: dict[str, Race], save: Callable[[str, Race], None]) -> None:
    """Compiles the workloads side by side, then times them one by one."""
    at_once = plan.jobs > 1
    try:
        prepare([lane for race in races.values() for lane in race.cold_lanes()], at_once)
        for name, race in races.items():
            race.time()
            race.close()
            save(name, race)
        prepare([lane for race in races.values() for lane in race.warm_lanes()], at_once)
    finally:
        for race in races.values():
            race.close()


def run(options: argparse.Namespace, plan: Plan, results: Results, output: Path) -> bool:
    start = time.monotonic()
    set_environment(plan)
    from bench import machine, preload
    from bench.host import Host
    from bench.workloads import WORKLOADS

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", ".*LeafSpec|TensorFloat32")  # PyTorch's own, and repeated
    groups = {name: workload.group for name, workload in WORKLOADS.items()}
    require_known(options.only, dict.fromkeys([*groups.values(), *groups]), "workload or group")
    wanted = {*options.only} or {*groups.values()} - {*SWEEPS}
    names = [name for name in groups if {name, groups[name]} & wanted]
    facts = preload.preload(plan, names)
    try:
        facts |= survey(plan, functools.partial(Host, plan, ""))
    except WorkerError as error:  # an import may have made a CUDA context, which forks cannot use
        print(
            f"bench: a forked worker failed, so workers will be spawned: {error}", file=sys.stderr
        )
        plan = dataclasses.replace(plan, start_method="spawn")
        facts |= survey(plan, functools.partial(Host, plan, ""))
    settings = machine.jitind_settings()
    results.begin(facts | {"rounds": plan.rounds, "jobs": plan.jobs, "settings": settings})

    def record(name: str, race: Race) -> None:
        results.runs[-1]["seconds"] = time.monotonic() - start
        results.record(name, groups[name], race.work, race.entries)
        results.write(output)

    def announce(name: str, race: Race) -> None:
        record(name, race)
        print(f"[{time.monotonic() - start:4.0f} s] {report.line(results, name)}", flush=True)

    for first in range(0, len(names), plan.jobs):
        wave = names[first : first + plan.jobs]
        if plan.device == "cpu":
            preload.share(wave[0])
        races = {name: Race(plan, functools.partial(Host, plan, name)) for name in wave}
        run_together(plan, races, announce)
        for name, race in races.items():
            record(name, race)
            if not options.cache:
                shutil.rmtree(plan.folder / name, ignore_errors=True)
    return not any(name in names and s in plan.systems for name, s, _ in results.failures())


def main() -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    stem = options.device + ("-check" if options.check_only else "")
    output = options.output or Path("build/bench") / f"{stem}.json"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers are ended
    with tempfile.TemporaryDirectory(prefix="jitind-bench-", ignore_cleanup_errors=True) as scratch:
        try:
            plan = make_plan(options, (options.cache or Path(scratch)).absolute())
            plan.folder.mkdir(parents=True, exist_ok=True)
            is_merging = options.merge and output.exists()
            results = Results.read(output) if is_merging else Results(plan.device)
            passed = run(options, plan, results, output)
        except (ValueError, WorkerError) as error:
            parser.error(str(error))
    tables = report.tables(results)
    output.with_suffix(".md").write_text(tables)
    if plan.rounds:
        output.with_suffix(".svg").write_text(chart.draw(results))
    print(f"\n{tables}\nWritten to {output}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
