"""Packages a pretrained sentence encoder, with token ids and eager's answers for main.c to check.

python export.py FOLDER [MODEL]
"""

import sys
from pathlib import Path

import jitind
import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

TEXT = "The keeper climbed the stairs each evening, lit the lamp, and watched the ships go by. "
SHAPES = [(1, 2), (1, 7), (1, 32), (1, 128), (1, 512), (4, 45)]


class Encoder(torch.nn.Module):
    """The mean of the tokens' vectors, scaled to a length of 1."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(name)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> dict[str, torch.Tensor]:
        vectors = self.bert(input_ids=ids, attention_mask=mask).last_hidden_state
        total = (vectors * mask.unsqueeze(-1)).sum(1)
        return {"embedding": torch.nn.functional.normalize(total)}


def main(folder: str, name: str = "sentence-transformers/all-MiniLM-L6-v2") -> None:
    encoder, tokenizer = Encoder(name).eval(), AutoTokenizer.from_pretrained(name)
    cases: dict[str, torch.Tensor] = {}
    for number, (batch, length) in enumerate(SHAPES):
        texts = (
            [TEXT * (1 + row * 9) for row in reversed(range(batch))] if batch > 1 else [TEXT * 40]
        )
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
        )
        inputs = tokens.input_ids, tokens.attention_mask
        with torch.no_grad():
            tensors = {"ids": inputs[0], "mask": inputs[1], **encoder(*inputs)}
        cases |= {f"{number}.{key}": tensor for key, tensor in tensors.items()}

    Path(folder).mkdir(parents=True, exist_ok=True)
    save_file(cases, Path(folder, "cases.safetensors"))
    axes = {
        0: torch.export.Dim("batch", min=1, max=64),
        1: torch.export.Dim("length", min=1, max=512),
    }
    jitind.compile_and_package(
        encoder,
        Path(folder, "minilm.jip"),
        inputs,
        dynamic_shapes=(axes, axes),
        weights=Path(folder, "minilm.safetensors"),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
