"""Whole ONNX models against ONNX Runtime, at three sizes from one compile.

By default the models are small, seeded, and from the old exporter, which is quick. With
JITIND_TEST_PRETRAINED set, as by `make test-onnx-models`, the real ones are downloaded and go
through both exporters.
"""

import os

import jitind
import numpy as np
import onnxruntime
import pytest
import transformers  # noqa: F401 (without it, the module is skipped)
from huggingface_hub import hf_hub_download
from jitind.onnx import load
from onnx_models import exported, feeds_for

PRETRAINED = bool(os.environ.get("JITIND_TEST_PRETRAINED"))
SIZES = (1, 1), (2, 40), (3, 17)


def assert_follows_onnx_runtime(name, path, device="cpu"):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    program = load(path).compile(device=device)
    for batch, length in SIZES:
        feeds = feeds_for(name, batch, length)
        if "token_type_ids" in program.input_names:
            feeds["token_type_ids"] = feeds["input_ids"] % 2
        inputs = [jitind.to_device(feeds[key], device) for key in program.input_names]
        actual = jitind.to_device(program(*inputs)[0], "cpu")
        expected = session.run(None, feeds)[0]
        print(f"{batch} by {length}: off by at most {abs(actual - expected).max():.1e}")
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)
    assert len(program.sources) == 1
    assert name == "resnet" or "attention" in program.sources[0]
    assert "softmax" not in program.sources[0]


@pytest.mark.parametrize("exporter", ["old", "new"] if PRETRAINED else ["old"])
@pytest.mark.parametrize("name", ["bert", "gpt2", "resnet", "vit"])
def test_exported_model(name, exporter):
    assert_follows_onnx_runtime(name, exported(name, exporter, PRETRAINED and name != "bert"))


@pytest.mark.skipif(not PRETRAINED, reason="it downloads a model: make test-onnx-models")
def test_published_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    assert_follows_onnx_runtime("bert", path)


def test_a_bert_of_minilms_shape_on_cuda():
    try:
        jitind.to_device(np.zeros(1), "cuda")
    except jitind.Error as error:
        if not os.environ.get("TEST_NEEDS_GPU"):
            pytest.skip(f"there is no GPU: {error}")
    assert_follows_onnx_runtime("bert", exported("minilm-shaped", "old"), "cuda")
