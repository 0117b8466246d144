"""What each release stored still opens whole, and gives the answers that were recorded with it."""

import os
import platform
import re
import subprocess
from pathlib import Path

import jitind
import numpy as np
import pytest
from sample_support import COMMAND, RELEASES, check, command, decode, unpack

MISMATCH_EXIT, UNSUPPORTED_EXIT, ACCURACY_ERROR = 1, 5, 14

on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its code is for x86-64")
on_a_gpu = pytest.mark.skipif(not os.environ.get("TEST_NEEDS_GPU"), reason="needs an sm_90 GPU")


@pytest.fixture(params=RELEASES)
def expected(request, tmp_path, monkeypatch):
    """The samples lie in the current folder."""
    monkeypatch.chdir(tmp_path)
    return unpack(request.param, tmp_path)


def test_no_release_has_lost_its_samples():
    assert {"0.1", jitind.__version__.rsplit(".", 1)[0]} <= set(RELEASES)


def check_case(program, case):
    inputs = {name: decode(line) for name, line in case["inputs"].items()}
    program.bind_extern("negate", np.negative)
    outputs = program(*(inputs[name] for name in program.input_names))
    assert list(program.output_names) == list(case["outputs"])
    for output, (name, line) in zip(outputs, case["outputs"].items(), strict=True):
        check(output, line, name)
    for name, line in case["updated"].items():
        check(inputs[name], line, name)


def test_a_graph_of_every_op(expected):
    case = expected["graph"]
    program = jitind.Graph.from_text(Path("graph.txt").read_text()).compile()
    for name, line in case["weights"].items():
        program.bind(name, decode(line))
    check_case(program, case)


def test_every_setting(expected):
    with jitind.using_settings(jitind.get_settings()):
        jitind.config.load("settings.txt")
        assert {name: jitind.config[name] for name in expected["settings"]} == expected["settings"]


@on_x86_64
def test_a_package_with_its_weights_inside(expected):
    program = jitind.load_package("inside.jip").program
    for case in expected["package"]:
        check_case(program, case)
    x, total, picks, scale = map(decode, case["inputs"].values())
    with pytest.raises(jitind.ShapeError, match=r"batch.*\b65\b"):
        program(np.ones((65, 3), "f"), total, picks, scale)
    with pytest.raises(jitind.OutOfRangeError, match=r"\b77\b.*\b12\b"):
        program(x, total, np.array([2, 77]), scale)
    assert program.metrics()["compiles"] == 0


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_a_gpu)])
def test_a_package_from_torch_with_its_weights_beside(expected, device):
    case = expected["portable_package"]
    model = jitind.load_package("beside.jip", device=device)
    result = model((decode(case["x"]), decode(case["picks"])), sign=-1.0)
    assert list(result) == ["y", "tag"] and result["tag"] == "sample"
    check(*result["y"], case["y"])


def test_the_graph_in_a_package_compiles_again(expected):
    case = expected["portable_package"]
    for name in ("x", "picks"):
        np.save(name, decode(case[name]))
    command("run", "--jit", "beside.jip", "x.npy", "picks.npy", "-o", "y.npy")
    check(np.load("y.npy"), case["y"])


def numbers_in(message):
    return set(map(int, re.findall(r"\d+", message)))


def test_a_repro_fails_as_it_did(expected):
    replay = command("repro", "repro", codes=[MISMATCH_EXIT])
    assert replay["recurred"]
    assert set(expected["repro"].values()) <= numbers_in(replay["failure"]["message"])


def test_the_program_in_a_repro_still_builds(expected):
    library = COMMAND.with_name("libjitind.so.0")
    flags = [f"-I{jitind.get_include()}", library, f"-Wl,-rpath,{library.parent}", "-o", "replay"]
    subprocess.run([os.environ.get("CC", "cc"), "-Werror", "repro/repro.c", *flags], check=True)
    done = subprocess.run(["./replay"], capture_output=True, text=True, check=False)
    assert done.returncode == ACCURACY_ERROR
    assert set(expected["repro"].values()) <= numbers_in(done.stdout + done.stderr)


def test_safetensors_and_npy(expected):
    case = expected["tensors"]
    g = jitind.Graph()
    g.output("npy", g.input("npy", "any", None))
    g.output("bfloat16", g.cast(g.input("bfloat16", "bf16", None), "i64"))
    for name in case["safetensors"]:
        g.output(name, g.input(name, "any", None))
    Path("copy.txt").write_text(g.to_text())
    command("run", "copy.txt", "npy=tensor.npy", "tensors.safetensors", "-o", "read/")
    for name, line in case["safetensors"].items():
        check(np.load(f"read/{name}.npy"), line, name)
    check(np.load("read/npy.npy"), case["safetensors"][case["npy"]])
    assert np.load("read/bfloat16.npy").tolist() == case["bfloat16"]


@pytest.mark.parametrize("folder", ["cache", "imported"])
def test_an_old_cache_does_no_harm(expected, folder):
    there = f"--set=cache_dir={folder}"
    if folder == "imported":
        command("cache", "import", "exported.cache", there, codes=[0, UNSUPPORTED_EXIT])
    np.save("x.npy", decode(expected["cache"]["x"]))
    command("run", "cached.txt", "x.npy", "-o", "y.npy", there)
    check(np.load("y.npy"), expected["cache"]["y"])
    entries = command("cache", "list", there)["entries"]
    assert any(entry["this_build"] for entry in entries)
