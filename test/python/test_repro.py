"""Repros and the minifier from torch.compile.

GPT-2 is small by default. With JITIND_TEST_FULL_SIZE set, as by `make minify-gpt2`, it has its
real size.
"""

import faulthandler
import json
import os
import signal
import subprocess
from pathlib import Path

import jitind
import pytest
import torch
from torch_support import on_jitind, through_dynamo

COMMAND = Path(jitind.__file__).parents[2] / "jitind"
EXTENSION = COMMAND.parent / "examples" / "extension_device.so"

# For each level of the setting: an override, and the kind, status and signal that it fails with.
PLANTED = {
    "error": ("x +* ; not C", ("error", 7, 0)),
    "crash": ("*(volatile int *)0", ("crash", 0, signal.SIGSEGV)),
    "accuracy": ("x + 1", ("mismatch", 14, 0)),
}
RAISED = {"error": jitind.CompileError, "accuracy": jitind.AccuracyError}
STAGES = pytest.mark.parametrize("stage", ["recorded", "decomposed"])
NEEDS_GPU = pytest.mark.skipif(
    not torch.cuda.is_available() and not os.environ.get("TEST_NEEDS_GPU"),
    reason="PyTorch has no GPU",
)
CASES = pytest.mark.parametrize(
    ("device", "level"),
    [("cpu", level) for level in PLANTED]
    + [pytest.param("cuda", level, marks=NEEDS_GPU) for level in RAISED],
)


def command(*words):
    done = subprocess.run([COMMAND, *words, "--json"], capture_output=True, check=False)
    return done.returncode, json.loads(done.stdout)


def ending_of(call):
    """Runs a call in a forked child, and gives its exit status, or minus its signal."""
    child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            torch.set_num_threads(1)
            call()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def watched(model, folder, level, device="cpu", **options):
    overrides = f"{device}:relu={PLANTED[level][0]}"
    return through_dynamo(model, repro=level, repro_dir=folder, overrides=overrides, **options)


def fail_and_minify(call, folder, level):
    """Checks the kind of failure at every step, and gives the minifier's report."""
    if level == "crash":
        assert ending_of(call) == -signal.SIGSEGV
    else:
        with pytest.raises(RAISED[level], match=f"a repro is in {folder.resolve()}"):
            call()
    (repro,) = folder.iterdir()
    code, report = command("minify", repro)
    assert code == 0, report
    _, replay = command("repro", report["folder"])
    assert replay["recurred"]
    for failure in report["failure"], replay["failure"]:
        assert (failure["kind"], failure["status"], failure["signal"]) == PLANTED[level][1]
    return report


def ops_of(report):
    lines = report["graph"].splitlines()
    return [line.split()[2].partition("(")[0] for line in lines if line.startswith("  %")]


def sandwich(x):
    return x.sin().sin().sin().relu().cos().cos().cos()


def no_relu(x):
    return x.sin().sin().sin().cos().cos().cos()


@STAGES
@CASES
def test_a_bad_relu_is_minified_to_itself(tmp_path, device, level, stage):
    compiled = watched(sandwich, tmp_path, level, device, repro_stage=stage, threads=5)
    report = fail_and_minify(lambda: compiled(torch.randn(20, 20).to(device)), tmp_path, level)
    assert report["nodes_before"] >= 7
    assert ops_of(report) == ["input", "relu", "output"]
    assert "\nthreads = 5\n" in Path(report["folder"], "settings.txt").read_text()


@CASES
def test_without_the_relu_there_is_no_repro(tmp_path, device, level):
    x = torch.randn(20, 20).to(device)
    with on_jitind():
        torch.testing.assert_close(watched(no_relu, tmp_path, level, device)(x), no_relu(x))
    assert not list(tmp_path.iterdir())


def test_a_plugin_comes_along(tmp_path):
    """Its device is known only through the plug-in, which the command is not told about."""

    def call():
        options = {"plugins": EXTENSION, "device": "extension", "repro": "accuracy"}
        with jitind.using_settings(options, repro_dir=tmp_path, overrides="extension:abs=x + 1"):
            jitind.jit(lambda x: abs(-x) * 2)(torch.randn(2, 16).numpy())

    assert ending_of(call) == 0
    (repro,) = tmp_path.iterdir()
    code, report = command("minify", repro)
    assert (code, ops_of(report)) == (0, ["input", "abs", "output"])
    assert "\ndevice = extension\n" in Path(report["folder"], "settings.txt").read_text()
    assert command("repro", report["folder"], "--set", "overrides=")[0] == 0
    source, program = Path(report["folder"], "repro.c"), tmp_path / "repro"
    flags = [f"-I{Path(__file__).parents[2] / 'include'}", f"-L{COMMAND.parent}", "-ljitind"]
    subprocess.run(["cc", source, *flags, "-o", program], check=True)
    environment = {"LD_LIBRARY_PATH": str(COMMAND.parent), "JITIND_CACHE": "off"}
    assert subprocess.run([program], env=environment, check=False).returncode == 14


# ---- Whole models


def gpt2(dtype=torch.float32):
    """Seeded, with a relu after the attention of one late layer. Gives a model and its input."""
    transformers = pytest.importorskip("transformers")
    is_full = bool(os.environ.get("JITIND_TEST_FULL_SIZE"))
    sizes = {} if is_full else {"n_embd": 32, "n_layer": 2, "n_head": 4, "vocab_size": 200}
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, use_cache=False))
    block = model.transformer.h[len(model.transformer.h) * 3 // 4]
    block.attn.resid_dropout = torch.nn.ReLU()
    model.eval().requires_grad_(False).to(dtype)
    return (lambda tokens: model(tokens).logits), torch.randint(200, (1, 32))


@pytest.mark.parametrize("level", PLANTED)
def test_a_bad_op_in_gpt2_is_minified_to_itself(tmp_path, level):
    model, tokens = gpt2()
    report = fail_and_minify(lambda: watched(model, tmp_path, level)(tokens), tmp_path, level)
    print("\n{nodes_before} nodes to {nodes} in {replays} runs, {seconds:.1f} s".format(**report))
    assert ops_of(report) == ["input", "relu", "output"]


def test_gpt2_in_16_bits_is_told_from_a_wrong_one(tmp_path):
    model, tokens = gpt2(torch.bfloat16)
    with on_jitind():
        through_dynamo(model, repro="accuracy", repro_dir=tmp_path)(tokens)
    with pytest.raises(jitind.AccuracyError):
        watched(model, tmp_path, "accuracy")(tokens)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_a_healthy_training_step_raises_no_alarm(tmp_path, device):
    nn = torch.nn
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(8 * 25, 10)).to(device)
    compiled = through_dynamo(model, repro="accuracy", repro_dir=tmp_path)
    with on_jitind():
        compiled(torch.randn(4, 3, 12, 12).to(device)).logsumexp(1).mean().backward()
    assert not list(tmp_path.iterdir())
