"""Small questions about PyTorch's symbolic sizes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_symbols

import jitind

_GUESSED_SIZE = sympy.Integer(64)  # for a size that depends on data


def expression(size: Any) -> Any:
    """An int or a SymInt, in SymPy."""
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def symbols_of(fakes: Iterable[Any]) -> set[Any]:
    """PyTorch's free_symbols, which is slow to find that a tensor has none."""
    symbolic = [x for x in fakes if getattr(x, "_has_symbolic_sizes_strides", True)]
    return set(free_symbols(symbolic)) if symbolic else set()


def shape_env_of(fakes: Sequence[Any]) -> ShapeEnv | None:
    """That of the tensors' dynamic sizes, if they have any."""
    sizes = (size for tensor in tensors_in(fakes) for size in tensor.shape)
    return next((size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)), None)


def device_of_fake(fake: torch.Tensor) -> torch.device:
    """A fake tensor answers `device` or `is_cpu` through PyTorch's dispatcher, which is slow."""
    return getattr(fake, "fake_device", None) or fake.device


def tensors_in(fake: Any) -> list[torch.Tensor]:
    """Those of a node's fake value, or of a list of such."""
    tensors = []
    for part in fake if isinstance(fake, list | tuple) else (fake,):
        if isinstance(part, torch.Tensor):
            tensors.append(part)
        elif isinstance(part, list | tuple):
            tensors += tensors_in(part)
    return tensors


def scalar_dtype(fake: object) -> jitind.DType:
    if isinstance(fake, torch.SymBool | bool):
        return jitind.bool
    return jitind.f64 if isinstance(fake, torch.SymFloat | float) else jitind.i64


def example_layout(fake: torch.Tensor) -> tuple[list[int], list[int]]:
    """A shape and strides that the tensor could have. Asking for them adds no guard."""
    sizes: list[Any] = [*fake.shape, *fake.stride()]
    known = [size if isinstance(size, int) else size.node.hint for size in sizes]
    if None in known:
        terms = map(expression, sizes)
        known = [int(t.xreplace(dict.fromkeys(t.free_symbols, _GUESSED_SIZE))) for t in terms]
    return known[: fake.ndim], known[fake.ndim :]


def memory_order(fake: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    shape, strides = example_layout(fake)
    moving = [axis for axis in range(fake.ndim) if shape[axis] > 1 and strides[axis]]
    if 0 in shape or moving == sorted(moving, key=lambda axis: -strides[axis]):
        return list(range(fake.ndim))
    return sorted(range(fake.ndim), key=lambda axis: (-strides[axis], shape[axis] == 1))


def is_dense(fake: torch.Tensor) -> bool:
    """Whether the elements fill their memory from its start, in some order of the axes."""
    shape, strides = example_layout(fake)
    step = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size != 1 and stride != step:
            return False
        step *= size
    offset = fake.storage_offset()
    return bool((offset if isinstance(offset, int) else expression(offset)) == 0)
