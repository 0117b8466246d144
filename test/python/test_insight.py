"""Profiles, graphs and reasons, for programs and for jitted functions."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import jitind
import numpy as np
import pytest

X = np.ones((4, 8), np.float32)
ODD_NAME = 'a"b\\N\n*/ &amp; <é>\\'


@jitind.jit
def scan(x):
    return np.exp(np.cumsum(np.sin(x), axis=0))


def test_profile_catches_a_jitted_function(tmp_path):
    with jitind.profile() as profile:
        for _ in range(3):
            scan(X)
    scan(X)
    assert profile.runs == 3
    assert [kernel.calls for kernel in profile.kernels] == [3, 3]
    assert sum(kernel.share for kernel in profile.kernels) == pytest.approx(1)
    (exp,) = [kernel for kernel in profile.kernels if kernel.ops == ("exp",)]
    assert (exp.flops, exp.bytes, exp.device) == (3 * 32, 3 * 32 * 8, "cpu")
    assert exp.gb_per_second == pytest.approx(8 * exp.gflop_per_second)
    assert list(profile.programs.values()) == scan.programs
    assert [line.split()[8] for line in str(profile).splitlines()[1:-1]] == [
        kernel.name for kernel in profile.kernels
    ]
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert [event["cat"] for event in events[1:]] == ["kernel", "kernel", "run"] * 3


def test_profile_stops_on_an_exception_and_can_watch_one_program():
    other = jitind.jit(lambda x: -x)
    other(X)
    with pytest.raises(KeyError), jitind.profile(other.programs[0]) as profile:
        scan(X)
        other(X)
        raise KeyError
    other(X)
    assert [(kernel.ops, kernel.calls) for kernel in profile.kernels] == [(("neg",), 1)]


def test_why_not_fused():
    g = jitind.Graph()
    sine = g.sin(g.input("x", jitind.f32, "n, 8"))
    sums = g.cumsum(sine, 0)
    result = g.exp(sums)
    g.output("y", result)
    program = g.compile()
    assert program.why_not_fused(sine, sums) is None
    assert program.why_not_fused(sums, result).endswith("a scan has its own kernel")
    assert "not fused into #0: a scan" in program.fusion_report()
    with pytest.raises(jitind.ArgumentError, match="graph"):
        program.why_not_fused(sine, jitind.Graph().input("x", jitind.f32, ""))


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_odd_names_as_text():
    g = jitind.Graph()
    call = g.extern(ODD_NAME, [g.sin(g.input(ODD_NAME, jitind.f32, "n"))])
    g.output("&" * 4096, g.extern_result(call, jitind.f32, [2]))
    dot = subprocess.run(
        ["dot", "-Tsvg"], input=g.compile().to_dot().encode(), capture_output=True, check=True
    )
    assert not dot.stderr
    texts = [item.text for item in ElementTree.fromstring(dot.stdout).findall(".//{*}text")]
    shown = ODD_NAME.replace("\n", "\\x0a")
    assert f"input {shown}" in texts
    assert any(text.endswith(f'extern "{shown}"') for text in texts)
    assert "f32[n]" in map(str.strip, texts)


def test_jit_says_why_it_compiled_again(capfd):
    @jitind.jit(static="power", log_recompiles=True)
    def f(arrays, power=1):
        return sum(arrays["x"][row] for row in range(len(arrays["x"]))) ** power

    f({"x": X}, 1)
    f({"x": X[:, :5].copy()}, 1)
    f({"x": X[:3]}, 1)
    f({"x": X}, 2)
    f({"x": X.astype(np.float64)}, 2)
    f({"x": X}, power=2)
    assert f.reasons == [
        "the first run",
        'axis 1 of input "input0" has size 5, not 8',
        "axis 0 of argument 0['x'] has size 3, not 4, and the function reads that size",
        "argument 1 is 2, not 1",
        "argument 0['x'] is ndarray of f64 with rank 2, not ndarray of f32 with rank 2",
        "the call is (_, power=_), not (_, _)",
    ]
    logged = capfd.readouterr().err.splitlines()
    assert logged == [f"jitind: recompiling: {reason}" for reason in f.reasons[1:]]
