"""A seeded slice of the OpInfo sweep, and proof that the sweep notices faults."""

import json
import os
import random
import signal

import opinfo
import pytest
from jitind.torch.lowerings import LOWERINGS

# For each mode: how many entries, how many samples of each dtype, and what share must match.
SLICES = {
    "static": (240, 3, 0.65),
    "dynamic": (80, 2, 0.65),
    "gradient": (80, 2, 0.65),
    "exported": (100, 1, 0.3),
    "exported-dynamic": (30, 1, 0.3),
}


@pytest.mark.parametrize("mode", SLICES)
def test_slice(mode):
    count, samples, share = SLICES[mode]
    names = random.Random(mode).sample(opinfo.names_for(mode), count)
    records = [opinfo.check_entry(name, mode, samples) for name in names]
    assert [record for record in records if record["verdict"] in opinfo.FAILURES] == []
    assert sum(record["verdict"] == "match" for record in records) >= share * count


def test_a_slightly_wrong_answer_is_noticed(monkeypatch):
    assert opinfo.check_entry("exp", "static")["verdict"] == "match"
    monkeypatch.setitem(LOWERINGS, "exp", lambda c, x: c.g.exp(x) * 1.00002)
    assert opinfo.check_entry("exp", "static")["verdict"] == "wrong"


def test_wrong_indices_do_not_pass_as_ties(monkeypatch):
    def topk(c, x, k, axis, largest, _):
        return c.g.topk(x, k, axis, largest)[0], c.g.topk(x, k, axis, not largest)[1]

    monkeypatch.setitem(LOWERINGS, "topk", topk)
    assert opinfo.check_entry("topk", "static")["verdict"] == "wrong"


def test_a_sweep_outlives_a_crash_and_resumes(monkeypatch, tmp_path):
    def check_entry(name, mode, *_):
        if name == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        return {"name": name, "mode": mode, "verdict": "match"}

    monkeypatch.setattr(opinfo, "check_entry", check_entry)
    path = tmp_path / "results.jsonl"
    work = [("static", name) for name in ("first", "fatal", "next", "last")]
    opinfo.sweep(work[:3], path, None)
    opinfo.sweep(work, path, None)
    verdicts = [json.loads(line)["verdict"] for line in path.read_text().splitlines()]
    assert verdicts == ["match", "crash", "match", "match"]
