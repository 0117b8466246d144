"""The jitind command, run as a user would. NumPy's own files are the judge of .npy."""

import json
import os
import pathlib
import pty
import struct
import subprocess

import jitind
import numpy as np
import pytest
from plugins import EXTENSION

COMMAND = pathlib.Path(jitind.__file__).with_name("jitind")
USAGE, IO, FORMAT, UNSUPPORTED, COMPILE, MISFIT, RUN = range(2, 9)
SAFETENSORS_DTYPES = {"F32": np.float32, "I64": np.int64, "BF16": np.uint16}

RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((4, 10), np.float32)
X = RANDOM.standard_normal((3, 10), np.float32)
Y = np.maximum(X @ W.T, 0)


def call(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([COMMAND, *words], check=False, encoding="utf-8", **options)


def succeed(*words):
    done = call(*words, "--quiet")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def ask(*words):
    return json.loads(succeed(*words, "--json"))


def assert_fails(code, message, *words):
    """In words on stderr, and as JSON on stdout."""
    done = call(*words, "--json")
    error = json.loads(done.stdout)["error"]
    assert message in done.stderr and message in error["message"]
    assert done.returncode == error["exit_code"] == code


def write_safetensors(path, **arrays):
    header, end = {}, 0
    for name, array in arrays.items():
        dtype = next(key for key, kind in SAFETENSORS_DTYPES.items() if kind == array.dtype)
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    data = b"".join(array.tobytes() for array in arrays.values())
    pathlib.Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def read_safetensors(path):
    whole = pathlib.Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", whole)[0]
    return {
        name: np.frombuffer(
            whole[start:][slice(*entry["data_offsets"])], SAFETENSORS_DTYPES[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in json.loads(whole[8:start]).items()
        if name != "__metadata__"
    }


def save_graph(build, path="graph"):
    g = jitind.Graph()
    build(g)
    pathlib.Path(path).write_text(g.to_text())
    return path


def layer(g):
    g.dim("batch", 1, 64)
    x = g.input("x", jitind.f32, "batch, 10")
    g.output("y", g.relu(g.linear(x, g.weight("w", W))))


def identity(g):
    g.output("y", g.input("x", jitind.DType.ANY, None))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_graph(layer, "layer")
    write_safetensors("weights", w=W)
    np.save("x.npy", X)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """Its weights are apart from it, in a folder whose name no shell would pass."""
    place = tmp_path_factory.mktemp("packages") / "a 'b' $c é"
    place.mkdir()
    write_safetensors(place / "w", w=W)
    graph, path = save_graph(layer, place / "layer"), place / "layer.jip"
    options = "-w", place / "w", "--weights-out", place / "blob", "--note", "hello"
    made = ask("compile", graph, "-o", path, "-t", "cpu:baseline", *options)
    assert made["bytes"] == path.stat().st_size and made["targets"]
    return path


# ---- The frame


def test_every_command_has_help_that_fits_a_terminal():
    overview = call("--help").stdout
    names = [line.split()[0] for line in overview.splitlines() if line.startswith("  ")]
    assert {"bench", "cache", "compile", "inspect", "run"} <= set(names)
    for name in names:
        text = succeed(name, "--help")
        assert text == call("help", name).stdout and text.startswith(f"usage: jitind {name} ")
        assert max(map(len, text.splitlines())) <= 100
    assert call().returncode == USAGE
    assert ask("--version") == {"version": jitind.__version__}


@pytest.mark.parametrize(
    ("code", "message", "line"),
    [
        (USAGE, "did you mean 'compile'", "compiel"),
        (USAGE, "`jitind --help` lists them", "frobnicate"),
        (USAGE, "did you mean --weights", "run layer --wieghts=w"),
        (USAGE, "did you mean 'list'", "cache lsit"),
        (USAGE, "threads", "run layer --set thraeds=2"),
        (USAGE, "needs MODEL", "run"),
        (USAGE, "needs --all", "cache prune"),
        (USAGE, "such as 500M", "cache prune --keep 5X"),
        (USAGE, "from 1 to", "bench layer --runs 0"),
        (USAGE, "NAME=SIZE", "bench layer --dim batch"),
        (USAGE, "only an ONNX model's", "compile layer --dim batch=2"),
        (USAGE, "must end in .npy", "run layer x.npy -w weights -o y.txt"),
        (USAGE, "has no output 'z'", "run layer x.npy -w weights -o z=y.npy"),
        (USAGE, "would overwrite the model", "compile layer -w weights -o ./layer"),
        (USAGE, "overwrite the weights", "compile layer -w weights --weights-out weights"),
        (IO, "could not open 'absent'", "run absent"),
        (IO, "it is a folder", "run ."),
        (IO, "absent", "run layer x.npy -w weights -o absent/y.npy"),
        (IO, "absent", "run layer --settings absent"),
        (FORMAT, "holds tensors, not a model", "run x.npy layer"),
        (FORMAT, "is not a .npy file", "run layer layer"),
        (FORMAT, "not an exported cache", "cache import layer"),
        (USAGE, "sparc", "compile layer -w weights -t linux-sparc"),
        (MISFIT, "pass --weights", "run layer x.npy"),
        (MISFIT, 'input "x" was not given', "run layer -w weights"),
        (MISFIT, "has no input 'z'", "run layer z=x.npy -w weights"),
        (MISFIT, "no input left", "run layer x.npy x.npy -w weights"),
        (MISFIT, "did you mean 'batch'", "bench layer --dim bacth=2"),
        (MISFIT, '"batch" is 65', "bench layer --dim batch=65"),
    ],
)
def test_a_mistake_is_named(code, message, line):
    assert_fails(code, message, *line.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"hello", "is not a saved graph, a package or an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf# a comment\r\n\r\njitind graph 1\nmain {\n nonsense", "line 5"),
        (b"# a comment\r\xc2\xa0jitind \tgraph 1\rmain {\r nonsense", "line 4"),
    ],
)
def test_a_model_is_known_by_its_content(content, message):
    pathlib.Path("model.onnx").write_bytes(content)
    assert_fails(FORMAT, message, "inspect", "model.onnx")


def test_set_overrides_a_settings_file_which_overrides_the_environment():
    pathlib.Path("settings").write_text("cache_dir = from-file\n")
    assert "from-file" in ask("cache", "list", "--settings", "settings")["cache"]
    assert "mine" in ask("cache", "list", "-s", "cache_dir=mine", "--settings=settings")["cache"]


def test_a_terminal_gets_progress_that_is_erased():
    def shown(*options):
        ours, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "xterm"}
        done = call(
            "run", "layer", "x.npy", "-w", "weights", *options, stderr=theirs, env=environment
        )
        os.write(theirs, b"$")
        text = b""
        while not text.endswith(b"$"):
            text += os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        assert done.returncode == 0
        return text

    assert shown().endswith(b"\rrunning layer\x1b[K\r\x1b[K$")
    assert shown("--quiet") == b"$"


def test_a_failed_write_to_stdout_is_an_error():
    with pathlib.Path("/dev/full").open("w") as full:
        assert call("inspect", "layer", stdout=full).returncode == IO


# ---- run


@pytest.mark.parametrize(
    "code", ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
def test_every_form_of_npy_comes_back_as_numpy_writes_it(code):
    clean = (RANDOM.random((2, 3, 4)) * 100 - (code[0] in "if") * 50).astype(code)
    np.save("clean.npy", clean)
    forms = [
        (clean, (1, 0)),
        (np.asfortranarray(clean), (2, 0)),
        (clean.astype(">" + code), (3, 0)),
    ]
    for array, version in forms:
        with pathlib.Path("x.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
        (y,) = ask("run", save_graph(identity), "x.npy", "-o", "y.npy")["outputs"]
        assert pathlib.Path("y.npy").read_bytes() == pathlib.Path("clean.npy").read_bytes()
        due = [*clean.flat[:8], clean.min(), clean.max(), clean.mean(dtype=np.float64)]
        np.testing.assert_allclose([*y["first"], y["min"], y["max"], y["mean"]], due, rtol=1e-8)


@pytest.mark.parametrize(
    "text", ["0.1", "-2049.5", "65519", "65520", "1e-7", "2e-8", "-0", "6.1e-5", "inf"]
)
def test_a_number_is_rounded_to_its_inputs_dtype(text):
    save_graph(lambda g: g.output("y", g.input("x", jitind.f16, "")))
    succeed("run", "graph", f"x={text}", "-o", "y.npy")
    with np.errstate(over="ignore"):
        assert np.load("y.npy").tobytes() == np.float16(float(text)).tobytes()


def test_bf16_goes_through_safetensors_but_not_npy():
    bits = np.uint16([0x3FC0, 0xC2F7, 0x0001])
    write_safetensors("half", any_name=bits)
    (y,) = ask("run", save_graph(identity), "half", "-o", "y.safetensors")["outputs"]
    np.testing.assert_allclose(y["first"], [1.5, -123.5, 2.0**-133], rtol=1e-8)
    np.testing.assert_array_equal(read_safetensors("y.safetensors")["y"], bits)
    assert_fails(UNSUPPORTED, "no bf16", "run", "graph", "half", "-o", "y.npy")


def test_inputs_come_by_name_or_in_order_and_updates_go_out():
    def build(g):
        a, b = g.input("a", jitind.f32, "n, 10"), g.input("b=c", jitind.f32, "n, 10")
        g.output("difference", (a - b) * g.input_scalar("scale", jitind.i8))
        g.update(a, a + 1)

    write_safetensors("some", a=X * 3, unused=W)
    for inputs in (["some", "x.npy"], ["x.npy", "some"], ["b=c=x.npy", "a=some"]):
        succeed("run", save_graph(build), *inputs, "scale=-2", "-o", "all.safetensors")
        results = read_safetensors("all.safetensors")
        np.testing.assert_array_equal(results.pop("difference"), (X * 3 - X) * -2)
        np.testing.assert_array_equal(results.pop("a"), X * 3 + 1)
        assert not results
    assert_fails(MISFIT, "i8, which cannot hold 200", "run", "graph", "some", "x.npy", "scale=200")
    assert_fails(USAGE, "the model gives 2", "run", "graph", "-o", "y.npy")


def test_odd_names_stay_text_and_inside_the_folder():
    names = ["../up", 'quote"\x1b[2J\n', "é" * 150, "é" * 151]

    def build(g):
        x = g.input("x", jitind.f32, "3, 10")
        for place, name in enumerate(names):
            g.output(name, x + place)

    assert "\x1b" not in succeed("run", save_graph(build), "x.npy", "-o", "out/")
    assert [output["name"] for output in ask("inspect", "graph")["outputs"]] == names
    firsts = sorted(np.load(path)[0, 0] for path in pathlib.Path("out").iterdir())
    np.testing.assert_array_equal(firsts, X[0, 0] + np.arange(4, dtype=np.float32))


def test_a_failed_run_leaves_the_old_output():
    save_graph(lambda g: g.output("y", 1 // g.input("x", jitind.i64, "")))
    assert succeed("run", "graph", "x=-1", "-o", "y.npy") == "y: i64[] = -1\n"
    assert_fails(RUN, "zero", "run", "graph", "x=0", "-o", "y.npy")
    assert np.load("y.npy") == -1


# ---- Packages


def test_a_package_runs_with_its_own_weights_or_others(package):
    write_safetensors("doubled", w=W * 2)
    for options, due in [((), Y), (("-w", "doubled"), Y * 2), (("--jit",), Y)]:
        assert call("run", package, "x.npy", "-o", "y.npy", *options, env={}).returncode == 0
        np.testing.assert_allclose(np.load("y.npy"), due, atol=1e-5)
    write_safetensors("wrong", v=W)
    assert_fails(MISFIT, "w", "run", package, "x.npy", "-w", "wrong")


def test_a_package_is_compiled_again_with_its_note(package):
    assert "wrote layer.jip" in succeed("compile", package, "-t", "cpu:baseline")
    assert ask("inspect", "layer.jip")["note"] == "hello"
    succeed("run", "layer.jip", "x.npy", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), Y, atol=1e-5)
    assert_fails(USAGE, "would overwrite", "compile", "layer.jip")


def test_no_command_destroys_a_model_or_its_weights():
    start = "compile", "layer", "-w", "weights", "-t", "cpu:baseline"
    succeed(*start, "-o", "apart.jip", "--weights-out", "w.safetensors")
    succeed(*start, "-o", "whole.jip")
    assert_fails(USAGE, "part of the model", "run", "apart.jip", "x.npy", "-o", "w.safetensors")
    assert_fails(USAGE, "part of the model", "bench", "apart.jip", "--trace", "w.safetensors")
    assert_fails(USAGE, "part of the model", "bench", "layer", "--trace", "layer")
    assert_fails(USAGE, "overwrite the weights", "compile", "apart.jip", "-o", "w.safetensors")
    assert_fails(USAGE, "discard", "compile", "whole.jip", "-o", "whole.jip", "--omit-weights")
    pathlib.Path("away").mkdir()
    assert "beside the package" in call(*start, "--weights-out", "away/w.safetensors").stderr


def test_code_is_made_with_no_weights_at_hand():
    succeed("compile", "layer", "-t", "cpu:baseline", "--omit-weights", "--weights-out", "later")
    assert "digraph" in succeed("inspect", "layer.jip", "--dot")
    assert_fails(IO, "missing its weights", "run", "layer.jip", "x.npy")
    pathlib.Path("weights").rename("later")
    succeed("run", "layer.jip", "x.npy", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), Y, atol=1e-5)


def test_weights_of_every_kind_follow_a_model_to_a_device(package):
    if not EXTENSION.exists():
        pytest.skip(f"there is no {EXTENSION}: `make examples` builds it")

    def build(g):
        g.output("y", g.relu(g.linear(g.input("x", jitind.f32, "3, 10"), g.parameter("w", W))))

    there = "--set", f"plugins={EXTENSION}", "--set", "device=extension"
    succeed("compile", save_graph(build), "-w", "weights", "-t", "cpu:baseline", *there)
    for model in ([package, "--jit"], ["graph.jip", "--jit"], ["graph", "-w", "weights"]):
        succeed("run", *model, "x.npy", "-o", "y.npy", *there)
        np.testing.assert_allclose(np.load("y.npy"), Y, atol=1e-5)
    assert ask("bench", "layer", "--runs", "1", *there)["device"] == "extension"


def test_a_model_is_described_without_its_device():
    assert ask("inspect", "layer", "--set", "device=cuda", "--set", "nvrtc=/absent")["inputs"]


def test_a_damaged_package_is_refused(package):
    pathlib.Path("cut").write_bytes(package.read_bytes()[:-100])
    assert_fails(FORMAT, "truncated", "run", "cut", "x.npy")


def test_a_missing_toolchain_is_named():
    options = "-t", "windows-x86_64", "--set", "cc_windows=/absent/cc"
    assert_fails(COMPILE, "mingw", "compile", "layer", "-w", "weights", *options)
    assert sorted(map(str, pathlib.Path().iterdir())) == ["layer", "weights", "x.npy"]


def test_inspect_describes_graphs_and_packages_alike(package):
    for path, kind in (("layer", "graph"), (package, "package")):
        facts = ask("inspect", path)
        assert (facts["kind"], facts["weight_bytes"]) == (kind, W.nbytes)
        assert facts["dimensions"] == [{"name": "batch", "min": 1, "max": 64}]
        assert facts["outputs"] == [{"name": "y", "dtype": "f32", "shape": ["batch", 4]}]
        assert "x: f32[batch, 10]" in succeed("inspect", path)
        assert succeed("inspect", path, "--graph") == pathlib.Path("layer").read_text()
        assert "digraph" in succeed("inspect", path, "--dot")
        assert "relu" in succeed("inspect", path, "--fusion")
    assert facts["manifest"] == json.loads(succeed("inspect", package, "--manifest"))


def test_an_onnx_file_is_a_model_too():
    helper = pytest.importorskip("onnx.helper")
    ports = [helper.make_tensor_value_info(name, 1, ["batch", None]) for name in "xy"]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Relu", ["h"], ["y"])]
    weight = helper.make_tensor("w", 1, [10, 4], W.T.flatten())
    model = helper.make_model(helper.make_graph(nodes, "layer", ports[:1], ports[1:], [weight]))
    pathlib.Path("model").write_bytes(model.SerializeToString())
    assert ask("inspect", "model")["kind"] == "onnx"
    assert ask("bench", "model", "--shape", "x=5,10", "-n", "1")["inputs"][0]["shape"] == [5, 10]
    succeed("compile", "model", "--dim", "batch=1:8", "-t", "cpu:baseline")
    assert {"name": "batch", "min": 1, "max": 8} in ask("inspect", "model.jip")["dimensions"]
    for path in ("model", "model.jip"):
        succeed("run", path, "x.npy", "-o", "y.npy")
        np.testing.assert_allclose(np.load("y.npy"), Y, atol=1e-5)


# ---- bench


def test_bench_makes_inputs_from_the_signature():
    def build(g):
        g.dim("m", 4, 9)
        table, places = g.input("table", jitind.f32, "n, m"), g.input("at", jitind.i64, "2 * n + 1")
        g.output("y", g.index_select(table, 0, places))

    def shapes(*words):
        return [x["shape"] for x in ask("bench", "graph", "--runs", "2", *words)["inputs"]]

    save_graph(build)
    assert shapes("--dim", "n=5") == [[5, 4], [11]]
    assert shapes("--shape", "table=2,6") == [[2, 6], [5]]
    assert shapes("--values", "at=0") == [[1, 4], [3]]
    assert_fails(RUN, "index", "bench", "graph", "--dim", "n=50", "--values", "at=0:99")
    assert_fails(MISFIT, "--shape x=", "bench", save_graph(identity))


def test_bench_profiles_each_kernel(package):
    for path, is_seeded in (("layer", True), (package, False)):
        report = ask("bench", path, "x.npy", "--runs", "5", "--profile", "--trace", "trace")
        assert (report["runs"], report["seeded_weights"]) == (5, is_seeded)
        assert (report["code_from"] == "package") == (path == package)
        assert 0 < report["seconds"]["min"] <= report["seconds"]["median"]
        (row,) = report["profile"]
        assert row["calls"] == 5 and "relu" in row["ops"]
        assert row["name"] in pathlib.Path("trace").read_text()
    assert "GFLOP/s" in succeed("bench", "layer", "--seconds", "0", "--profile")


# ---- cache


def test_an_exported_cache_warms_another():
    def code_from(cache):
        return ask("bench", "layer", "--runs", "1", "--set", f"cache_dir={cache}")["code_from"]

    assert code_from("first") == "compiler"
    (entry,) = ask("cache", "export", "warm", "--set", "cache_dir=first")["entries"]
    assert entry["this_build"] and entry["intact"]
    there = "--set", "cache_dir=second"
    assert ask("cache", "import", "warm", *there)["entries"] == [entry]
    assert code_from("second") == "cache"
    assert entry["key"][:12] in succeed("cache", "list", *there)
    spared = "--older-than", "1", "--other-builds", "--keep", "1m"
    assert ask("cache", "prune", *spared, *there)["entries"] == []
    assert ask("cache", "prune", "--keep", "1", *there)["entries"] == [entry]
    assert code_from("second") == "compiler"
