"""The node tests of the onnx package, and the evidence against those that it has wrong."""

import pathlib

import numpy as np
import onnx
import onnx_suite
import pytest
from jitind import onnx_backend
from jitind.onnx import list_ops
from onnx_suite import FAULTY, ROOT, assert_matches, read_case
from onnx_support import onnx_runtime

pytestmark = pytest.mark.skipif(
    not onnx.__version__.startswith("1.21."), reason="the counts are those of onnx 1.21"
)


def test_no_node_test_is_wrong(monkeypatch):
    monkeypatch.setenv("JITIND_CACHE", "off")
    results = onnx_suite.run(onnx_suite.names_matching(["*"]))
    assert {name: why for name, (outcome, why) in results.items() if outcome == "crashed"} == {}
    assert {name: why for name, (outcome, why) in results.items() if outcome == "wrong"} == {}
    assert {name for name, (outcome, _) in results.items() if outcome == "faulty"} == FAULTY
    assert onnx_suite.count_plain(results)["passed"] >= 1400


def exact_inverse_transform(model, x, *_):
    signal = np.fft.ifft(x[..., 0].astype(float) + 1j * x[..., 1], axis=1)
    return [np.stack([signal.real, signal.imag], -1).astype(np.float32)]


def saturated_product(model, *inputs):
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = (x.astype(float) for x in inputs)
    real = (a - a_zero) @ (b - b_zero) * a_scale * b_scale / y_scale
    return [np.clip(np.rint(real) + y_zero, -128, 127).astype(np.int8)]


@pytest.mark.parametrize("name", sorted(FAULTY))
def test_an_independent_answer_is_jitinds_and_not_the_tests(name):
    model = onnx.load(ROOT / name / "model.onnx")
    inputs, expected = read_case(name)
    witnesses = {"DFT": exact_inverse_transform, "QLinearMatMul": saturated_product}
    independent = witnesses.get(model.graph.node[0].op_type, onnx_runtime)(model, *inputs)
    assert_matches(onnx_backend.run_model(model, inputs), independent)
    with pytest.raises(AssertionError):
        assert_matches(independent, expected)


def test_the_manual_lists_the_ops_that_are_missing():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert list_ops() == sorted(list_ops())  # the table is searched by halves
    assert set(list_ops()) <= standard
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
    listed = manual.split("These are missing:")[1].split(".")[0].replace(" and ", ",")
    assert {name.strip() for name in listed.split(",")} == standard - set(list_ops())
