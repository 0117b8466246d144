"""Runs the node tests that come with the onnx package, and sorts them by outcome.

    python test/python/onnx_suite.py [-v] [--device CUDA] [--form FORM] [PATTERN ...]

The tests run in a child process, so that a crash costs one of them. A wrong answer or a crash
fails. The other forms rewrite each model, to reach symbolic sizes and folding.
"""

import argparse
import collections
import fnmatch
import json
import pathlib
import subprocess
import sys

import jitind
import numpy as np
import onnx
from jitind import onnx_backend
from onnx import TensorProto, numpy_helper

ROOT = pathlib.Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
PLAIN_TYPES = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1), TensorProto.BFLOAT16}
PLAIN_TYPES.remove(TensorProto.STRING)
RANDOM_OPS = {"Bernoulli", "RandomUniformLike"}

# Tests whose expected values are at fault. docs/onnx.md says why, and test_onnx_nodes.py shows it.
FAULTY = {
    "test_dft_inverse",
    "test_dft_inverse_opset19",
    "test_maxunpool_export_with_output_shape",
    *(f"test_qlinearmatmul_{rank}D_int8_float{bits}" for rank in (2, 3) for bits in (16, 32)),
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}


def is_plain(model):
    """Whether it has only ordinary tensors, and nothing of training or of chance."""
    ports = [*model.graph.input, *model.graph.output]
    return (
        all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in ports)
        and not any("training" in opset.domain for opset in model.opset_import)
        and not any(node.op_type in RANDOM_OPS for node in model.graph.node)
        and not model.graph.name.startswith("test_training_")
    )


def read_tensors(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def read_case(name):
    folder = ROOT / name / "test_data_set_0"
    return read_tensors(folder, "input"), read_tensors(folder, "output")


def assert_matches(actual, expected, rtol=1e-3, atol=1e-7):
    """With the tolerances of onnx's own runner."""
    assert len(actual) == len(expected), "the numbers of outputs differ"
    for x, y in zip(actual, expected, strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), (
            f"{x.dtype}{x.shape}, not {y.dtype}{y.shape}"
        )
        if y.dtype.kind in "biu":
            np.testing.assert_array_equal(x, y)
        else:
            coarse = 2**-6 if y.dtype.name == "bfloat16" else 0
            np.testing.assert_allclose(x.astype(float), y.astype(float), max(rtol, coarse), atol)


def make_dynamic(model, inputs):
    """Gives each axis of each input a dimension of its own."""
    for port in model.graph.input:
        for dim in port.type.tensor_type.shape.dim:
            dim.Clear()
    return inputs


def make_constant(model, inputs):
    """Makes each input an initializer too."""
    for port, array in zip(model.graph.input, inputs, strict=True):
        model.graph.initializer.append(numpy_helper.from_array(array, port.name))
    return []


FORMS = {"given": None, "dynamic": make_dynamic, "constant": make_constant}


def judge(name, form, device):
    model = onnx.load(ROOT / name / "model.onnx")
    try:
        prepared = onnx_backend.prepare(model, device)
        inputs, expected = read_case(name)
        if FORMS[form]:
            inputs = FORMS[form](model, inputs)
            prepared = onnx_backend.prepare(model, device)
        assert_matches(prepared.run(inputs), expected)
    except jitind.UnsupportedError as error:
        return "refused", str(error)
    except AssertionError as error:
        return "faulty" if name in FAULTY else "wrong", " ".join(str(error).split())[:300]
    except jitind.Error as error:
        return "wrong", str(error)
    return "passed", ""


def work(form, device):
    for name in sys.stdin.read().split():
        print(json.dumps(judge(name, form, device)), flush=True)


def run(names, form="given", device="CPU"):
    """An outcome and a reason for each name."""
    results = []
    while left := names[len(results) :]:
        command = [sys.executable, __file__, "--worker", "--form", form, "--device", device]
        child = subprocess.run(command, input="\n".join(left), capture_output=True, text=True)
        results += map(json.loads, child.stdout.splitlines())
        if child.returncode and len(results) < len(names):
            results.append(("crashed", f"status {child.returncode}: {child.stderr[-300:]}"))
    return dict(zip(names, results, strict=True))


def names_matching(patterns):
    names = sorted(path.name for path in ROOT.iterdir())
    return [name for name in names if any(fnmatch.fnmatch(name, f"test_{p}") for p in patterns)]


def count_plain(results):
    return collections.Counter(
        outcome
        for name, (outcome, _) in results.items()
        if is_plain(onnx.load(ROOT / name / "model.onnx"))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'conv*'")
    parser.add_argument("-v", "--verbose", action="store_true", help="list all that do not pass")
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--form", choices=FORMS, default="given")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(options.form, options.device)
    results = run(names_matching(options.patterns), options.form, options.device)
    for name, (outcome, reason) in results.items():
        if outcome in ("wrong", "crashed") or (options.verbose and outcome != "passed"):
            print(f"{outcome}: {name}: {reason}")
    everything = collections.Counter(outcome for outcome, _ in results.values())
    for title, counts in ("plain tensor types", count_plain(results)), ("all", everything):
        outcomes = "passed", "refused", "faulty", "wrong", "crashed"
        print(f"{title}: {counts.total()} tests,", ", ".join(f"{counts[o]} {o}" for o in outcomes))
    return bool(everything["wrong"] or everything["crashed"])


if __name__ == "__main__":
    sys.exit(main())
