"""Keeps attention whole through tracing, where no gradient is wanted.

PyTorch picks one of its kernels while it traces. For a mask that those kernels cannot read it picks
separate products and a softmax, and for cuDNN it turns a bool mask into finite numbers.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey

_OP = torch.ops.aten.scaled_dot_product_attention.default
_KEY = DispatchKey.CompositeImplicitAutograd

_library = torch.library.Library("jitind", "FRAGMENT")
_library.define("attention" + str(_OP._schema).removeprefix(_OP._schema.name))
WHOLE = torch.ops.jitind.attention.default

_lock = threading.RLock()
_tracers: list[int] = []  # the one thread that is within keeping_attention_whole, once a level


def _as_pytorch_would(*args: Any, **kwargs: Any) -> Tensor:
    result: Tensor = _OP._op_dk(_KEY, *args, **kwargs)
    return result


# Views of the result were traced with the strides that PyTorch's kernel gives it.
torch.library.register_fake("jitind::attention", _as_pytorch_would, lib=_library)
_library.impl("attention", _as_pytorch_would, "CompositeExplicitAutograd")


def _can_stay_whole(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: Any) -> bool:
    tensors = [x for x in (q, k, v, mask) if x is not None]
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        return False
    is_plain = q.ndim == k.ndim == v.ndim == 4 and not any(x.is_nested for x in tensors)
    return is_plain and dropout == 0 and (mask is None or mask.dtype in (torch.bool, q.dtype))


def _attend(q: Tensor, k: Tensor, v: Tensor, *rest: Any, **keywords: Any) -> Tensor:
    named = dict(zip(("attn_mask", "dropout_p"), rest, strict=False)) | keywords
    whole = threading.get_ident() in _tracers and _can_stay_whole(
        q, k, v, named.get("attn_mask"), named.get("dropout_p", 0)
    )
    attend = WHOLE if whole else _as_pytorch_would
    result: Tensor = attend(q, k, v, *rest, **keywords)
    return result


@contextlib.contextmanager
def keeping_attention_whole() -> Iterator[None]:
    with _lock:
        theirs = dict(_OP.py_kernels)
        _tracers.append(threading.get_ident())
        _OP.py_kernels[_KEY] = _attend
        _OP._dispatch_cache.clear()
        try:
            yield
        finally:
            _tracers.pop()
            _OP.py_kernels.clear()
            _OP.py_kernels.update(theirs)
            _OP._dispatch_cache.clear()
