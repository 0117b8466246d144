"""ONNX files of whole models, as PyTorch's two exporters write them.

Exports are slow, so the files are kept in JITIND_TEST_ONNX_DIR if that is set.
"""

import os
import pathlib
import tempfile
import warnings

import numpy as np

ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12}

# The class, the pretrained model, and a small configuration to seed.
MODELS = {
    "bert": ("BertModel", None, {**ENCODER, "intermediate_size": 48, "vocab_size": 1000}),
    "minilm-shaped": ("BertModel", None, {**MINILM, "intermediate_size": 1536}),
    "gpt2": (
        "GPT2LMHeadModel",
        "openai-community/gpt2",
        {"n_embd": 32, "n_layer": 2, "n_head": 4, "vocab_size": 1000},
    ),
    "resnet": (
        "ResNetForImageClassification",
        "microsoft/resnet-50",
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]},
    ),
    "vit": (
        "ViTForImageClassification",
        "google/vit-base-patch16-224",
        {**ENCODER, "intermediate_size": 48, "image_size": 224},
    ),
}
SCRATCH = tempfile.TemporaryDirectory(prefix="jitind-onnx-")


def feeds_for(name, batch, length):
    """Inputs by name. The first row of a text model's batch ends in padding."""
    random = np.random.default_rng([batch, length])
    if name in ("resnet", "vit"):
        return {"pixel_values": random.standard_normal((batch, 3, 224, 224), np.float32)}
    mask = np.ones((batch, length), np.int64)
    mask[0, length - length // 3 :] = 0
    return {"input_ids": random.integers(1000, size=mask.shape), "attention_mask": mask}


def build(name, pretrained):
    import torch
    import transformers

    class_name, hub_name, small = MODELS[name]
    kind = getattr(transformers, class_name)
    torch.manual_seed(0)
    spread = 0.05 if name == "minilm-shaped" else 0.2
    if pretrained:
        model = kind.from_pretrained(hub_name)
    else:
        model = kind(kind.config_class(**small, initializer_range=spread))
    model.config.use_cache = False

    class Text(torch.nn.Module):
        def forward(self, input_ids, attention_mask):
            return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]

    class Image(torch.nn.Module):
        def forward(self, pixel_values):
            return self.model(pixel_values=pixel_values)[0]

    wrapper = Image() if model.main_input_name == "pixel_values" else Text()
    wrapper.model = model
    return wrapper.eval()


def export(name, exporter, pretrained, path):
    import torch

    feeds = feeds_for(name, 2, 9)
    axes = {0: "batch"} if "pixel_values" in feeds else {0: "batch", 1: "length"}
    if exporter == "new":
        options = {"dynamic_shapes": [axes] * len(feeds), "verbose": False}
    else:
        options = {"dynamic_axes": dict.fromkeys([*feeds, "output"], axes), "opset_version": 14}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            build(name, pretrained),
            tuple(map(torch.from_numpy, feeds.values())),
            path,
            input_names=list(feeds),
            output_names=["output"],
            dynamo=exporter == "new",
            **options,
        )


def exported(name, exporter, pretrained=False):
    """The model's path. `exporter` is "old", for TorchScript's at opset 14, or "new"."""
    root = pathlib.Path(os.environ.get("JITIND_TEST_ONNX_DIR", SCRATCH.name))
    folder = root / f"{name}-{'pretrained' if pretrained else 'seeded'}-{exporter}"
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        unfinished.mkdir(parents=True, exist_ok=True)
        export(name, exporter, pretrained, unfinished / "model.onnx")
        unfinished.rename(folder)
    return folder / "model.onnx"
