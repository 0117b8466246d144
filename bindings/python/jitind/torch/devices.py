"""Chooses where a graph runs: all on its GPU if it has one, even what eager does on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

import jitind
from jitind.staging import BUILT_IN_DEVICES
from jitind.torch.symbols import device_of_fake, tensors_in

CPU = torch.device("cpu")


def device_of(graph: torch.fx.Graph) -> torch.device:
    fakes = tensors_in([node.meta.get("val") for node in graph.nodes])
    gpus = {device for device in set(map(device_of_fake, fakes)) if device.type == "cuda"}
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
    return device != CPU and isinstance(fake, torch.Tensor) and device_of_fake(fake).type == "cpu"
