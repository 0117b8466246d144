"""Whole models at three sizes from one dynamic compile, through both front doors.

By default the architectures are small and seeded. With JITIND_TEST_PRETRAINED set, as by
`make test-models`, the real models are downloaded instead.
"""

import copy
import os

import jitind
import pytest
import torch
import transformers
from llama import Llama
from torch.export import Dim
from torch_support import assert_follows, assert_same, dynamo_graphs, through_dynamo, variants

TOLERANCE = 1e-3, 1e-3
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": ("BertModel", {**ENCODER, "intermediate_size": 48}),
    "openai-community/gpt2": ("GPT2LMHeadModel", {"n_embd": 32, "n_layer": 2, "n_head": 4}),
    "microsoft/resnet-50": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]},
    ),
    "google/vit-base-patch16-224": (
        "ViTForImageClassification",
        {**ENCODER, "intermediate_size": 48, "image_size": 48},
    ),
}
DOORS = pytest.mark.parametrize("door", ["torch.compile", "jitind.compile"])


def load(name):
    class_name, small = MODELS[name]
    kind = getattr(transformers, class_name)
    torch.manual_seed(0)
    if os.environ.get("JITIND_TEST_PRETRAINED"):
        model = kind.from_pretrained(name)
    else:
        model = kind(kind.config_class(**small, initializer_range=0.2))
    model.config.use_cache = False
    return model.eval()


def calls_for(model):
    """Keyword arguments at three sizes, and which of their axes are dynamic."""
    batch = Dim("batch", min=1, max=16)
    if model.main_input_name == "pixel_values":
        side = getattr(model.config, "image_size", 224)
        calls = [{"pixel_values": torch.randn(n, 3, side, side)} for n in (2, 4, 5)]
        return calls, {"pixel_values": {0: batch}}
    calls = []
    for shape in (2, 9), (3, 40), (5, 17):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[0, -3:] = 0
        calls.append({"input_ids": torch.randint(1000, shape), "attention_mask": mask})
    return calls, dict.fromkeys(calls[0], (batch, Dim("length", min=1, max=511)))


@DOORS
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_model(name, door):
    model = load(name)
    calls, shapes = calls_for(model)
    graphs, before = dynamo_graphs(), variants()
    if door == "torch.compile":
        compiled = through_dynamo(model, dynamic=True)
    else:
        compiled = jitind.compile(model, (), shapes, example_kwargs=calls[0])
        calls.append({key: x[:1, :1] if x.ndim == 2 else x[:1] for key, x in calls[0].items()})
    for keywords in calls:
        assert_follows(compiled, model, tolerance=TOLERANCE, **keywords)
    assert dynamo_graphs() - graphs == (door == "torch.compile")
    assert variants() - before == 1


PADDING = torch.arange(7) >= torch.tensor([[7], [4], [0]])  # the last row hides every key
CAUSAL = torch.ones(7, 7, dtype=torch.bool).triu(1)


@pytest.mark.parametrize(
    ("options", "masks"),
    [
        ({}, {}),
        ({"norm_first": True, "activation": "gelu"}, {"src_key_padding_mask": PADDING}),
        ({}, {"src_mask": CAUSAL}),
    ],
)
@torch.no_grad()
def test_pytorchs_encoder_layer(options, masks):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 4, 24, batch_first=True, **options).eval()
    assert_follows(through_dynamo(layer), layer, torch.randn(3, 7, 16), **masks)


@pytest.mark.parametrize(("need_weights", "average"), [(False, True), (True, True), (True, False)])
@torch.no_grad()
def test_pytorchs_fused_attention(need_weights, average):
    def attend(x, memory):
        inputs = x, memory, memory, 16, 4, *layer.parameters(), PADDING, need_weights, average, 1
        return torch._native_multi_head_attention(*inputs)[: 1 + need_weights]

    torch.manual_seed(0)
    layer = torch.nn.MultiheadAttention(16, 4)
    assert_follows(through_dynamo(attend), attend, *torch.randn(2, 3, 7, 16))


@DOORS
@torch.no_grad()
def test_a_decoder_with_a_cache(door):
    torch.manual_seed(0)
    model = Llama().eval()
    twin = copy.deepcopy(model)
    steps = torch.arange(33).split([7, 3, 20, 1, 1, 1])
    calls = [(torch.randint(100, (2, len(positions))), positions) for positions in steps]
    before = variants()
    if door == "torch.compile":
        compiled = through_dynamo(model, dynamic=True)
    else:
        length = Dim("length", min=1, max=40)
        compiled = jitind.compile(model, calls[0], [{1: length}, {0: length}])
    for inputs in calls[:3]:
        assert_follows(compiled, twin, *inputs, tolerance=TOLERANCE)
    assert variants() - before == 1
    for inputs in calls[3:]:
        assert_follows(compiled, twin, *inputs, tolerance=TOLERANCE)
    # Dynamo always gives a size of 1 a graph of its own.
    assert variants() - before == (2 if door == "torch.compile" else 1)
    assert_same(model.state_dict(), twin.state_dict(), *TOLERANCE)
