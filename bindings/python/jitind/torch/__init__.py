"""PyTorch's models on jitind, through torch.compile or without it. See docs/pytorch.md."""

from jitind.torch.compiled import CompiledModel, compile
from jitind.torch.fallbacks import FallbackWarning
from jitind.torch.lowerings.registry import register_lowering
from jitind.torch.weights import refresh

__all__ = ["CompiledModel", "FallbackWarning", "compile", "refresh", "register_lowering"]
