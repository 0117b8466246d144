"""Copes with tensors whose address is not a multiple of their element size.

jitind refuses them, but PyTorch makes them: transformers maps a safetensors file into memory, and
older files do not pad their headers.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import torch

import jitind


def _is_misaligned(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.data_ptr() % x.itemsize != 0


def aligned(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's values, copied only if they must be."""
    if not _is_misaligned(tensor):
        return tensor.detach()
    with torch.inference_mode(tensor.is_inference()):
        return tensor.detach().clone()


def run_aligned(
    program: jitind.Program, inputs: Sequence[Any], updated: Collection[int], error: Exception
) -> Sequence[Any]:
    """Tries a refused run again. A parameter is moved for good, to spare a copy on every call."""
    if not any(map(_is_misaligned, inputs)):
        raise error
    for x in inputs:
        if isinstance(x, torch.nn.Parameter) and _is_misaligned(x):
            x.data = aligned(x)
    copies = [aligned(x) if _is_misaligned(x) else x for x in inputs]
    outputs = program(*copies)
    for place in updated:
        if copies[place] is not inputs[place]:
            inputs[place].data.copy_(copies[place])
    return outputs
