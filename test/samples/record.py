"""Writes a sample of each stored format to a folder that is named after this release.

`make record-samples` runs it, once for each release. The answers in expected.json come from
PyTorch, NumPy and plain Python. Only the arguments of a CUDA launch are as jitind gave them.
"""

import contextlib
import json
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import every_op
import jitind
import numpy as np
import safetensors.torch
import torch
from sample_runs import first_launch
from sample_support import command, encode

HERE = Path(__file__).resolve().parent
COMPRESSED = {".jip", ".c", ".sqlite", ".cache"}


def arrays(**named):
    return {name: encode(array) for name, array in named.items()}


def record_graph():
    text, answers = every_op.build()
    Path("graph.txt").write_text(text)
    given = every_op.ARRAYS
    return {
        "inputs": arrays(**given),
        "weights": arrays(**every_op.WEIGHTS),
        "outputs": arrays(**answers),
        "updated": arrays(x=given["x"] + given["y"]),
    }


def record_settings():
    """No value is the default, so one that is dropped is missed."""
    choices = {"compiler": "cc", "isa": "baseline", "repro": "crash", "repro_stage": "decomposed"}
    chosen = {}
    for place, (name, default) in enumerate(jitind.config.items()):
        by_type = {bool: not default, int: place + 1, str: f'{name} "\u00e9" # \\'}
        chosen[name] = choices.get(name, by_type[type(default)])
    chosen |= {"cache_size": 3 << 20, "overrides": "cpu:relu=x + 1\ncpu:sin=x"}
    with jitind.using_settings(chosen):
        jitind.config.save("settings.txt")
    return chosen


def record_package():
    """Its plan has each kind of source, operation, storage and step."""
    w, b = (np.arange(36, dtype="f").reshape(12, 3) % 7 - 3) / 4, np.arange(12, dtype="f") / 8
    shift = np.array([1, -2, 0.5], "f")
    g = jitind.Graph()
    n = g.dim("batch", 1, 64)
    x, total = g.input("x", "f32", "batch, 3"), g.input("total", "f32", "3")
    picks, scale = g.input("picks", "i64", "count"), g.input_scalar("scale", "f64")
    y = g.linear(x + g.constant(shift), g.weight("w", w), g.parameter("b", b))
    kept = g.narrow(g.index_select(y, 1, picks), 1, 0, g.item(g.select(picks, 0, 0), 0, 3))
    g.output("y", g.extern_result(g.extern("negate", [kept * scale]), "f32", kept.shape))
    size, rule = every_op.every_size_function(g, n)
    g.output("sizes", g.from_size(size))
    g.update(total, total + g.select(x, 0, -1))

    cases = []
    for batch, places in (2, [2, 11, 0]), (5, [1, 4]):
        x = (np.arange(batch * 6, dtype="f").reshape(batch, 6) % 5)[:, ::2]
        y = ((x + shift) @ w.T + b)[:, places][:, : places[0]] * -0.5
        given = {"x": x, "total": shift, "picks": np.array(places), "scale": np.array(0.5)}
        outputs = arrays(y=y, sizes=np.array(rule(batch)))
        updated = arrays(total=shift + x[-1])
        cases.append({"inputs": arrays(**given), "outputs": outputs, "updated": updated})
    jitind.compile_and_package(g, "inside.jip", [*given.values()], targets="linux-x86_64:baseline")
    plan = zipfile.ZipFile("inside.jip").read("cpu/plan.json").decode()
    baseline = (HERE.parents[1] / "abi/baseline/packages.txt").read_text()
    words = re.findall(r"^word (?!gpu)\w+\.(.*)", baseline, re.MULTILINE)
    missing = [word for word in words if f'"{word}"' not in plan]
    assert words and not missing, f"the plan lacks {missing}"
    return cases


class Nested(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(torch.tensor([0.5, -1.0, 2.0, 4.0]))

    def forward(self, pair, sign):
        x, picks = pair
        return {"y": [x * self.table[picks] * sign], "tag": "sample"}


def record_portable_package():
    """From PyTorch, for every platform, with its weights beside it."""
    model, batch = Nested(), torch.export.Dim("batch", min=1, max=64)
    x, picks = torch.tensor([1.0, 2.5, -3.0]), torch.tensor([3, 0, -2])
    jitind.compile_and_package(
        model,
        "beside.jip",
        ((x, picks), -1.0),
        (({0: batch}, {0: batch}), None),
        targets=["linux-x86_64:baseline", "linux-aarch64", "windows-x86_64:baseline", "cuda:90"],
        weights="beside.safetensors",
    )
    expected = arrays(x=x, picks=picks, y=model((x, picks), -1.0)["y"][0].detach())
    return expected | {"launch": first_launch(Path.cwd(), expected)}


def record_repro():
    """An override spoils a sum over every element of a weight, and of inputs that share memory."""
    memory, w = np.arange(12), np.array([3, 5, 7])
    a, b = memory[1:7:2], memory[::-4]
    g = jitind.Graph()
    terms = g.input("a", "i64", "n") * g.weight("w", w) + g.input("b", "i64", "n")
    g.output("y", g.relu(g.sum(terms, [0])))
    spoilt = {"overrides": "cpu:relu=x * 3", "repro": "accuracy", "repro_dir": "repros"}
    with contextlib.suppress(jitind.AccuracyError):
        g.compile(**spoilt, cache=False)(a, b)
    (folder,) = Path("repros").iterdir()
    folder.rename("repro")
    Path("repros").rmdir()
    return {"right": int((a * w + b).sum()), "wrong": int((a * w + b).sum() * 3)}


def record_tensors():
    """The command writes what a graph passes through, and others' readers check it."""
    g = jitind.Graph()
    codes = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
    given = {np.dtype(code).name: np.array([[0, -3, 100]]).astype(code) for code in codes}
    given |= {"scalar": np.array(2.5), "empty": np.zeros((0, 2), "f")}
    for name, array in given.items():
        g.output(name, g.constant(array))
    g.output("bfloat16", g.cast(g.constant(given["float32"]), "bf16"))
    Path("g").write_text(g.to_text())
    command("run", "g", "-o", "tensors.safetensors", "-o", "int16=tensor.npy")
    Path("g").unlink()
    read = safetensors.torch.load_file("tensors.safetensors")
    assert read.pop("bfloat16").tolist() == [[0, -3, 100]] and arrays(**read) == arrays(**given)
    assert encode(np.load("tensor.npy")) == encode(given["int16"])
    return {"safetensors": arrays(**given), "bfloat16": [[0, -3, 100]], "npy": "int16"}


def record_cache():
    g = jitind.Graph()
    g.output("y", g.input("x", "f32", "n") * 2 + 1)
    Path("cached.txt").write_text(g.to_text())
    x = np.array([1, -2, 0.5], "f")
    np.save("x.npy", x)
    command("run", "cached.txt", "x.npy", "-s", "cache_dir=folder")
    command("cache", "export", "exported.cache", "-s", "cache_dir=folder")
    Path("x.npy").unlink()
    Path("folder").rename("cache")
    return arrays(x=x, y=x * 2 + 1)


def finish(path):
    data = path.read_bytes()
    for local in (Path.cwd(), HERE.parents[1], Path(sys.prefix), tempfile.gettempdir() + "/"):
        assert os.fsencode(local) not in data, f"{path} holds the path {local}"
    if path.suffix in COMPRESSED:
        path.with_name(path.name + ".xz").write_bytes(lzma.compress(data))
        path.unlink()


def main():
    target = HERE / jitind.__version__.rsplit(".", 1)[0]
    if target.exists():
        sys.exit(f"{target} exists, and a release's samples never change")
    if any(name.startswith("JITIND_") for name in os.environ):
        sys.exit("unset the JITIND_ variables, which the samples would record")
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        recorders = [record_graph, record_settings, record_repro, record_tensors, record_cache]
        recorders += [record_package, record_portable_package]
        expected = {one.__name__.removeprefix("record_"): one() for one in recorders}
        Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        for path in [path for path in Path().rglob("*") if path.is_file()]:
            finish(path)
        shutil.copytree(work, target)


if __name__ == "__main__":
    main()
