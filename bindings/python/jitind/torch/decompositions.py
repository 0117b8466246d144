"""The decompositions of PyTorch's that jitind traces with.

They are listed by name, because some of PyTorch's do not give eager's answers, and others take
apart ops that jitind has. An overload with a lowering is never decomposed.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp import decomposition_table, get_decompositions
from torch._decomp.decompositions import upsample_compute_output_size

from . import fused_layers
from .lowerings import find
from .lowerings.sampling import shortcuts

_POINTWISE = """
    addcdiv addcmul celu deg2rad frac glu hardshrink hardsigmoid hardswish heaviside isin isneginf
    isposinf lerp log_sigmoid_forward logaddexp logaddexp2 logit mish mvlgamma nan_to_num
    _prelu_kernel rad2deg sinc softshrink special_entr special_xlog1py
    xlogy
"""
_REARRANGING = """
    block_diag channel_shuffle _chunk_cat col2im diag_embed im2col index_add index_copy index_fill
    max_unpool2d max_unpool3d pixel_shuffle pixel_unshuffle roll rot90
    _unsafe_masked_index _unsafe_masked_index_put_accumulate
"""
_SUMMING = """
    addr _addmm_activation affine_grid_generator count_nonzero dist _euclidean_dist linalg_cross
    nansum norm renorm trace _weight_norm_interface
"""
_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits huber_loss mse_loss multi_margin_loss
    multilabel_margin_loss_forward nll_loss_forward nll_loss2d_forward smooth_l1_loss
    soft_margin_loss
"""
_GRADIENTS = """
    binary_cross_entropy_backward diagonal_backward elu_backward embedding_dense_backward
    _fused_rms_norm_backward gelu_backward glu_backward hardsigmoid_backward hardswish_backward
    hardtanh_backward huber_loss_backward leaky_relu_backward log_sigmoid_backward logit_backward
    mish_backward mse_loss_backward native_batch_norm_backward native_dropout_backward
    native_group_norm_backward native_layer_norm_backward nll_loss_backward nll_loss2d_backward
    cudnn_batch_norm_backward _prelu_kernel_backward select_backward silu_backward slice_backward
    smooth_l1_loss_backward soft_margin_loss_backward softplus_backward unfold_backward
"""


@functools.cache
def _table() -> dict[Any, Callable[..., Any]]:
    names = (_POINTWISE + _REARRANGING + _SUMMING + _LOSSES + _GRADIENTS).split()
    found = get_decompositions([getattr(torch.ops.aten, name) for name in names])
    return {op: rule for op, rule in found.items() if not op._schema.is_mutable}


def table() -> dict[Any, Callable[..., Any]]:
    """A new mapping from overloads to decompositions, as make_fx and AOTAutograd take it."""
    lacking = {op: rule for op, rule in _table().items() if not find(op)}
    return lacking | fused_layers.DECOMPOSITIONS


# ---- Ops that PyTorch's Python kernels take apart before any table is consulted

_RESIZES = """
    upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_nearest2d upsample_nearest3d
"""
_KEYS = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)
_kernels_lock = threading.RLock()


def _resize(name: str, x: torch.Tensor, size: Any, *rest: Any) -> torch.Tensor:
    shape = upsample_compute_output_size(x.shape, size, rest[-1])

    def scale_of(axis: int) -> float | None:
        scale = rest[-1][axis] if rest[-1] else None
        ignored = scale is not None and any(
            multiple < scale < multiple + 1
            and shape[axis] == multiple * x.shape[2 + axis]
            and sum(shape) <= largest
            for multiple, largest in shortcuts(name, x)
        )
        return None if ignored else scale

    decompose = decomposition_table[getattr(torch.ops.aten, name).default]
    return decompose(x, shape, *rest[:-1], *map(scale_of, range(len(shape))))


def _dropout(x: torch.Tensor, chance: float, train: bool) -> torch.Tensor:
    """PyTorch's copies where eager returns x itself, and so loses a later write to either."""
    return torch.native_dropout(x, chance, train)[0] if train and chance != 0 else x


def _set_kernels(op: Any, kernels: dict[Any, Any]) -> None:
    op.py_kernels.update(kernels)
    op._dispatch_cache.clear()


@contextlib.contextmanager
def eager_kernels() -> Iterator[None]:
    """Trace within this, or dropout and a scale that eager would ignore give other answers."""
    ours: dict[Any, Callable[..., Any]] = {torch.ops.aten.dropout.default: _dropout}
    for name in _RESIZES.split():
        ours[getattr(torch.ops.aten, name).vec] = functools.partial(_resize, name)
    with _kernels_lock, contextlib.ExitStack() as restorers:
        for op, kernel in ours.items():
            theirs = {key: op.py_kernels[key] for key in _KEYS if key in op.py_kernels}
            restorers.callback(_set_kernels, op, theirs)
            _set_kernels(op, dict.fromkeys(theirs, kernel))
        yield
