"""The benchmark's own logic, on a host that makes up its samples. Nothing is timed."""

import functools
import math
import os
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from bench import chart, report  # noqa: E402
from bench.catalog import Plan  # noqa: E402
from bench.race import Race, prepare, turns  # noqa: E402
from bench.results import Results, spread  # noqa: E402
from bench.workers import Worker  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")

SECONDS = {"jitind": 1.0, "jitind-dynamo": 8.0, "inductor": 2.0, "eager": 4.0}
RUN = {
    "machine": "a machine",
    "versions": {},
    "date": "today",
    "jobs": 1,
    "limits": {"flops_per_second": {"f": 100.0}, "bytes_per_second": 10.0},
}
WORK = {"flops": 50, "bytes": 2, "dtype": "f"}


class FakeHost:
    """Goes wrong at one request of one system."""

    def __init__(self, fault=None):
        self.fault, self.prepared = fault, []

    def _step(self, request, name):
        if self.fault == (request, name, "crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == (request, name, "raise"):
            raise ValueError("a wrong answer")

    def prepare(self, name):
        self._step("prepare", name)
        self.prepared.append(name)
        return {"startup": {"total": 2.0, "from_graph": 1.0}} if len(self.prepared) == 1 else {}

    def sample(self, name):
        self._step("sample", name)
        assert name in self.prepared
        return SECONDS[name]

    def check(self, name):
        self._step("check", name)
        return {"error": 0.0}

    def work(self):
        return WORK

    def pid(self):
        return os.getpid()


def race_with(device, folder, fault=None):
    plan = Plan(device, tuple(SECONDS), 1, 3, 1, True, 60, folder)
    race = Race(plan, functools.partial(FakeHost, fault))
    try:
        prepare(race.cold_lanes(), at_once=device == "cuda")
        race.time()
        prepare(race.warm_lanes(), at_once=False)
    finally:
        race.close()
    return race


@pytest.mark.parametrize("device", ["cpu", "cuda"])  # where workers are apart, and shared
@pytest.mark.parametrize("step", ["prepare", "sample", "check"])
@pytest.mark.parametrize(("way", "complaint"), [("crash", "crashed"), ("raise", "wrong answer")])
def test_a_failure_costs_no_other_system_its_figures(device, step, way, complaint, tmp_path):
    race = race_with(device, tmp_path, (step, "jitind-dynamo", way))
    failed = race.entries.pop("jitind-dynamo")
    assert complaint in failed["failure"]
    assert "seconds" not in failed
    for name, entry in race.entries.items():
        assert entry["seconds"]["median"] == SECONDS[name]
        assert ("cold" in entry) == ("warm" in entry) == (name != "eager")
    assert race.work == WORK


def test_a_restarted_worker_reports_no_cold_start(tmp_path):
    entry = race_with("cuda", tmp_path, ("prepare", "jitind", "crash")).entries["jitind-dynamo"]
    assert "seconds" in entry
    assert "cold" not in entry


def test_a_paused_worker_is_stopped_until_it_is_asked():
    worker = Worker(FakeHost, "fork", 60)
    try:
        status = Path(f"/proc/{worker.ask('pid')}/status")
        worker.pause()
        assert "State:\tT" in status.read_text()
        assert worker.ask("work") == WORK
    finally:
        worker.close()
    assert not status.exists()


def test_each_round_starts_with_another_system():
    assert "".join(turns("abc", 3)) == "abcbcacab"


def timed(seconds, **more):
    return {"seconds": spread([seconds]), **more}


@pytest.fixture
def results():
    results = Results("cpu")
    results.begin(dict(RUN))
    peers = {"eager": timed(4.0), "inductor": timed(2.0)}
    cold = {"total": 2.0, "from_graph": 1.0}
    results.record("won", "fusion", WORK, {"jitind": timed(0.25, cold=cold), **peers})
    results.record("lost", "fusion", WORK, {"jitind": timed(4.0), **peers})
    results.record("broke", "fusion", WORK, {"jitind": timed(0.1, failure="why"), **peers})
    return results


def test_tables_show_losses_and_failures(results):
    rows = [
        [x.strip() for x in line.split("|")[1:-1]] for line in report.tables(results).split("\n")
    ]
    assert ["won", "8.00x", "Inductor", "500 ms, arithmetic", "200%"] in rows
    assert ["lost", "**0.50x**", "Inductor", "500 ms, arithmetic", "12%"] in rows
    assert ["broke", "FAILED", "Inductor", "500 ms, arithmetic", "-"] in rows
    assert ["*fusion, mean*", "2.00x (1 left out)", "", "", ""] in rows
    assert "- broke, jitind: `why`" in report.tables(results)


def test_a_merge_replaces_only_what_ran_again(results, tmp_path):
    results.write(tmp_path / "cpu.json")
    merged = Results.read(tmp_path / "cpu.json")
    with pytest.raises(ValueError, match="another machine"):
        merged.begin(RUN | {"machine": "another machine"})
    merged.begin(dict(RUN))
    for name in "won", "broke":
        merged.record(name, "fusion", {}, {"jitind": timed(0.5)})
    assert [merged.speedup(name, "jitind") for name in merged.workloads] == [4, 0.5, 4]
    assert merged.figure("won", "jitind", "cold", "total") == 2
    assert not merged.failures()
    assert "4.00x†" in report.tables(merged)


def test_publishing_writes_a_page_with_its_chart_and_results(results, tmp_path):
    page = tmp_path / "performance/laptop.md"
    for _ in range(2):
        report.publish(results, page)
    text = page.read_text()
    assert text.count(report.tables(results)) == 1
    assert "(laptop.svg)" in text
    assert page.with_suffix(".svg").read_text() == chart.draw(results)
    assert Results.read(page.with_suffix(".json")).workloads.keys() == results.workloads.keys()
    discs = [mark for mark in ElementTree.fromstring(chart.draw(results)) if "cx" in mark.attrib]
    assert len(discs) == 3 + 8  # the legend, and every result but the failed one


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_answers_are_judged_against_float64(dtype):
    torch = pytest.importorskip("torch")
    from bench.cases import Case, WrongAnswerError

    x = torch.linspace(-3, 3, 100_000).to(getattr(torch, dtype))
    case = Case(torch.nn.Tanh(), (x,))
    right = x.tanh()
    assert 0 < case.judge(right)["error"] < torch.finfo(x.dtype).eps
    one_off, one_nan = right.clone(), right.clone()
    one_off[7], one_nan[7] = -0.9, math.nan
    for wrong in one_off, one_nan, right * 1.02, right[None], right.double(), (right, right):
        with pytest.raises(WrongAnswerError):
            case.judge(wrong)


def test_work_counts_products_and_only_the_rows_looked_up():
    torch = pytest.importorskip("torch")
    from bench.cases import Case

    model = torch.nn.Sequential(torch.nn.Embedding(1000, 8), torch.nn.Linear(8, 3))
    work = Case(model, (torch.arange(5),)).work()
    assert work["flops"] == 2 * 5 * 8 * 3
    assert work["bytes"] == 5 * 8 + 4 * (5 * 8 + 8 * 3 + 3 + 5 * 3)


def test_work_counts_a_broadcast_input_once():
    torch = pytest.importorskip("torch")
    from bench.cases import Case
    from bench.workloads import Function

    case = Case(Function(lambda x: x.expand(100, 6).sum()), (torch.ones(6),))
    assert case.work()["bytes"] == 4 * (6 + 1)
