"""Plug-ins, copies between devices, waiting for a GPU, and what runs need of PyTorch."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from jitind import _devices, _native
from jitind._enums import DType

_TORCH_KINDS = {"i": "int", "u": "uint", "f": "float", "bf": "bfloat"}


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a shared library that adds devices or ops: see docs/backends.md."""
    _devices.load_plugin(path)


def list_devices() -> list[str]:
    """The names of the backends, whether or not this machine can use them."""
    names: list[str] = []
    while name := _devices.name_at(len(names)):
        names.append(name)
    return names


def to_device(array: object, device: str, device_index: int = 0) -> Any:
    """A contiguous copy on a device, as a Tensor; on "cpu" it is NumPy's unless it is bf16."""
    return _devices.copy_to(array, device, device_index, None)


def synchronize(device_index: int = 0, stream: int | None = None) -> None:
    """Waits for a CUDA stream, and raises for a bad index or a zero divisor that its runs met.

    The stream is a handle. By default it is PyTorch's current one, or else CUDA's default.
    """
    torch = sys.modules.get("torch")
    if stream is None and torch and torch.cuda.is_initialized():
        stream = torch.cuda.current_stream(device_index).cuda_stream
    _native.synchronize("cuda", device_index, stream or 0)


def count_writes(arrays: Iterable[object]) -> None:
    """Counts a version on each torch tensor, which is how autograd notices a write."""
    torch = sys.modules.get("torch")
    if torch:
        torch.autograd.graph.increment_version([x for x in arrays if isinstance(x, torch.Tensor)])


def output_maker(array_type: type, dtype: int, device_index: int) -> Callable[..., Any] | None:
    """A function from a shape to a new CUDA array, or None to leave that to jitind's pool."""
    torch = sys.modules.get("torch")
    if not torch or not issubclass(array_type, torch.Tensor):
        return None
    name = DType(dtype).name.lower()
    kind = name.rstrip("0123456789")
    torch_dtype = getattr(torch, name.replace(kind, _TORCH_KINDS.get(kind, kind)))
    device = torch.device("cuda", device_index)
    maker: Callable[..., Any] = torch.empty(0, dtype=torch_dtype, device=device).new_empty
    return maker
