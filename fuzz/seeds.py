"""Writes the first inputs of each fuzz target: seeds.py BUILD FOLDER.

Graphs come from the op table, and models from the onnx package's node tests.
"""

import io
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

LONGEST = 4000

# It has something for every table of a manifest and of a plan.
PACKAGED_GRAPH = """jitind graph 1
main {
  %0 = dim "n" [1, 64]
  %1 = input "x" [f32, false, 2, %0, 2]
  %2 = input "k" [i64, true, 0]
  %3 = weight "w" [f32, 2]
  %4 = constant [f32, 2] 3f800000 c0000000
  %5 = neg(%3)
  %6 = mul(%1, %5)
  %7 = argmax(%6) [false, 0, 1]
  %8 = item(%7) [0, 200]
  %9 = item(%2) [0, 9]
  %10 = iota [%8 + %9 // 2]
  %11 = extern(%4) "host"
  %12 = result(%11) [f32, 2]
  %13 = update(%1, %12)
  %14 = output(%10) "y"
}
"""

REPRO_GRAPH = """jitind graph 1
main {
  %0 = input "x" [any, false, -1]
  %1 = weight "w" [f32, 2]
}
"""

TYPED_TEXTS = [
    "\ufeffthreads = 2\r\ndump = 'a b' # note\r\ncache_size = 64M\r\n",
    'jitind settings 1\noverrides = "cpu:exp=expf(x)\\ncuda:add = a + b\\x21"\nisa = AVX2\n',
    "n, 2 * n + 1, ?, max(n // 3, m % 5);select(n <= m, ceil(sqrt(n) / 1.5), -m)",
    "a, b;floor(pow(real(a), 0.5)) - trunc(1e3 * b) + round(bits(3ff0000000000000)) != min(a, inf)",
]


def run(*command: str | Path, **settings: str) -> None:
    variables = {f"JITIND_{name.upper()}": value for name, value in settings.items()}
    subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)


def cones(text: str) -> Iterator[list[str]]:
    """For each output or update of a graph, the lines that it needs."""
    lines = [line.split("  #")[0] for line in text.splitlines()[2:-1]]
    places = {line.split()[0]: place for place, line in enumerate(lines)}
    needs: list[set[int]] = []
    for place, line in enumerate(lines):
        used = [needs[places[label]] for label in re.findall(r"[%$]\d+", line)[1:]]
        needs.append({place}.union(*used))
        if re.search(r"= (output|update)\(", line):
            yield [lines[needed] for needed in sorted(needs[place])]


def graphs(build: Path, scratch: Path) -> Iterator[bytes]:
    run(build / "test", "--jobs", "1", "ops/*/dynamic", dump=str(scratch))
    by_ops = {}
    for dump in sorted(scratch.glob("*/1-recorded.txt")):
        for lines in cones(dump.read_text()):
            text = "\n".join(["jitind graph 1", "main {", *lines, "}", ""])
            by_ops[dump, tuple(re.findall(r"%\d+ = (\w+)", text)), "f32" in text] = text
    for text in [*by_ops.values(), PACKAGED_GRAPH, REPRO_GRAPH]:
        yield text.encode()
        yield re.sub(r"(?<=[ \[])%[012]\b(?![^(]*\))(?! =)", "5", text).encode()  # static sizes


def own_models() -> Iterator[bytes]:
    heading = '<ir_version: 8, opset_import: ["": 17, "own": 1]>'
    for text in Path(__file__).with_name("models.txt").read_text().split("\n\n")[1:]:
        yield onnx.parser.parse_model(heading + text).SerializeToString()


def node_tests() -> Iterator[bytes]:
    """Each as given, with all but its first input stored, with that dynamic, and with it stored."""
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        model = onnx.load(path)
        model.producer_name = model.graph.name = ""
        yield model.SerializeToString()
        for place, port in reversed(list(enumerate(model.graph.input))):
            if place == 0:
                yield model.SerializeToString()
                for dim in port.type.tensor_type.shape.dim:
                    dim.Clear()
                yield model.SerializeToString()
            if port.type.HasField("tensor_type"):
                tensor = onnx.load_tensor(path.parent / f"test_data_set_0/input_{place}.pb")
                array = numpy_helper.to_array(tensor)
                model.graph.initializer.append(numpy_helper.from_array(array, port.name))
        yield model.SerializeToString()


def safetensors(**tensors: tuple[str, list[int], int]) -> bytes:
    """From each tensor's dtype, shape and bytes."""
    header: dict[str, object] = {"__metadata__": {"é\n😀": "1.5e3"}}
    end = 0
    for name, (dtype, shape, size) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(end)


def tensor_sets(folder: Path) -> Iterator[bytes]:
    yield safetensors(a=("F32", [2, 3], 24), b=("BOOL", [3], 3), c=("I64", [], 8))
    yield safetensors(empty=("BF16", [0, 4], 0), odd=("F8_E4M3", [2], 2))
    (folder / "repro/data").mkdir(parents=True, exist_ok=True)
    (folder / "repro/data/a").write_bytes(bytes(4096))
    (folder / "repro/graph.txt").write_text(REPRO_GRAPH)
    (folder / "repro/settings.txt").write_text("")
    place = {"dtype": "f32", "storage": 0, "offset": 64}
    manifest = {
        "format": "jitind repro",
        "version": 1,
        "failure": {"kind": "error", "status": 2, "signal": 0, "message": "m"},
        "generic": False,
        "inputs": [{"name": "x", "shape": [3, 2], "strides": [-2, 1], **place}],
        "weights": [{"name": "w", "shape": [2], "strides": [1], **place}],
        "storages": ["a"],
    }
    yield json.dumps(manifest, indent=0).encode()


def arrays() -> Iterator[bytes]:
    for dtype in "<f4", ">f8", "|b1", ">i2", "<u8", "<f2":
        for shape, order in ((), "C"), ((2, 0), "F"), ((2, 3, 1), "F"), ((4,), "C"):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), (1 + len(shape) % 3, 0))
            yield file.getvalue()
    entry = struct.pack("<16sqIIQ", b"key", 1, 2, 3, 4) + b"b\0la\0data"
    yield struct.pack("<8sIIQ", b"jitcache", 1, 2, 0) + 2 * entry + 16 * b"\1"


def packages(build: Path, scratch: Path) -> Iterator[bytes]:
    """With text in place of their code: as lists of members, and as a whole archive."""
    (scratch / "graph").write_text(PACKAGED_GRAPH)
    (scratch / "weights").write_bytes(safetensors(w=("F32", [2], 8)))
    files = scratch / "graph", "-w", scratch / "weights", "-o", scratch / "package"
    run(build / "jitind", "compile", "-q", "-t", "cpu:baseline", *files)
    with zipfile.ZipFile(scratch / "package") as package:
        members = {name: package.read(name) for name in package.namelist()}
    members |= {name: b"code" for name in members if name.endswith((".c", ".so"))}
    manifest = json.loads(members["manifest.json"])
    del manifest["files"]
    members["manifest.json"] = json.dumps(manifest).encode()
    listed = b"".join(b"\n@@%s\n%s" % (name.encode(), data) for name, data in members.items())
    yield listed
    gpu = b'"cuda", "kind": "ptx", "architecture": 80, "shared_bytes": 9, "toolkit": 12000'
    yield listed.replace(b'"device": "cpu"', b'"device": ' + gpu)
    for is_wide in False, True:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name in "note.txt", "manifest.json":
                with archive.open(name, "w", force_zip64=is_wide) as member:
                    member.write(b"{}")
        yield file.getvalue()
    # The least that has zip64's end records.
    wide_end = struct.pack("<4sQ20xQQQ", b"PK\6\6", 44, 0, 0, 4)
    yield b"PK\3\4" + wide_end + struct.pack("<4sIQI4s18x", b"PK\6\7", 0, 4, 1, b"PK\5\6")


def main() -> None:
    build, folder = (Path(argument) for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        seeds = {
            "graph": graphs(build, Path(scratch)),
            "npy": arrays(),
            "onnx": (model for model in (*own_models(), *node_tests()) if len(model) <= LONGEST),
            "package": packages(build, Path(scratch)),
            "safetensors": tensor_sets(folder),
            "settings": (text.encode() for text in TYPED_TEXTS),
        }
        for target, inputs in seeds.items():
            corpus = folder / "corpus" / target
            corpus.mkdir(parents=True, exist_ok=True)
            for number, data in enumerate(dict.fromkeys(inputs)):
                (corpus / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
