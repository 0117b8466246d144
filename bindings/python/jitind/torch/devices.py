"""Chooses where a graph runs: all on its GPU if it has one, even what eager does on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

import jitind
from jitind.staging import BUILT_IN_DEVICES

CPU = torch.device("cpu")


def device_of(graph: torch.fx.Graph) -> torch.device:
    fakes = tree_leaves([node.meta.get("val") for node in graph.nodes])
    gpus = {fake.device for fake in fakes if isinstance(fake, torch.Tensor) and fake.is_cuda}
    if len(gpus) > 1:
        names = " and ".join(sorted(map(str, gpus)))
        raise jitind.UnsupportedError(f"a graph runs on one GPU, but this has tensors on {names}")
    return gpus.pop() if gpus else CPU


def settings_for(device: torch.device) -> dict[str, Any]:
    return {"device": device.type, "device_index": device.index or 0}


def settings_to_run(device: torch.device, given: Mapping[str, Any]) -> dict[str, Any]:
    """Tensors choose among the built-in devices. A plug-in's takes the place of the CPU."""
    if given["device"] in BUILT_IN_DEVICES:
        return {**given, **settings_for(device)}
    if device != CPU:
        raise jitind.UnsupportedError(
            f"the device {given['device']!r} takes tensors from the CPU, not from {device}"
        )
    return dict(given)


def is_stray(fake: Any, device: torch.device) -> bool:
    """Whether it is a CPU tensor of a graph that runs on a GPU."""
    return isinstance(fake, torch.Tensor) and fake.is_cpu and device != CPU
