"""The workloads, defined once in PyTorch so that every system runs the same work.

On the CPU they are float32. On CUDA they are larger, and bfloat16 except for the `seed` group.
Weights and inputs are random and seeded: speed does not depend on trained values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Definition = tuple[Callable[..., Any], tuple[Tensor, ...]]
Define = Callable[[bool], Definition]


class Function(nn.Module):
    """A function as a module, which is all that the exporters take."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


@dataclass(frozen=True)
class Workload:
    group: str
    define: Define
    dynamic: tuple[int, ...]  # the axes of the first input that count a batch or a sequence

    def dynamic_axes(self, inputs: tuple[Tensor, ...]) -> list[tuple[int, ...]]:
        """For each input. Those that are batched as the first is, such as labels, share them."""
        first = inputs[0]
        shares = (x.shape[0] == first.shape[0] and self._is_batched(x, first) for x in inputs)
        return [self.dynamic if is_shared else () for is_shared in shares]

    @staticmethod
    def _is_batched(x: Tensor, first: Tensor) -> bool:
        return x.ndim == first.ndim or not x.is_floating_point()

    def build(self, device: str) -> tuple[nn.Module, tuple[Tensor, ...]]:
        torch.manual_seed(0)
        gpu = device == "cuda"
        function, inputs = self.define(gpu)
        dtype = torch.bfloat16 if gpu and self.group != "seed" else torch.float32
        model = function if isinstance(function, nn.Module) else Function(function)
        moved = (x.to(device, dtype if x.is_floating_point() else x.dtype) for x in inputs)
        return model.eval().to(device, dtype).requires_grad_(False), tuple(moved)


WORKLOADS: dict[str, Workload] = {}


def workload(group: str, dynamic: tuple[int, ...] = (0,)) -> Callable[[Define], Define]:
    def register(define: Define) -> Define:
        WORKLOADS[define.__name__] = Workload(group, define, dynamic)
        return define

    return register


def rows(gpu: bool, width: int = 1024) -> Tensor:
    return torch.randn(32768 if gpu else 1024, width)


# Fused pointwise and reduction kernels: bound by memory or by transcendentals.


@workload("fusion")
def bias_gelu(gpu: bool) -> Definition:
    return lambda x, b: functional.gelu(x + b), (rows(gpu, 4096), torch.randn(4096))


@workload("fusion")
def swiglu(gpu: bool) -> Definition:
    return lambda a, b: functional.silu(a) * b, (rows(gpu, 4096), rows(gpu, 4096))


@workload("fusion")
def sin_relu_cos(gpu: bool) -> Definition:
    return lambda x: x.sin().sin().sin().relu().cos().cos().cos(), (rows(gpu),)


@workload("fusion")
def softmax(gpu: bool) -> Definition:
    return lambda x: (x * 0.125).softmax(-1), (rows(gpu, 4096),)


@workload("fusion")
def add_layer_norm(gpu: bool) -> Definition:
    def fn(x: Tensor, r: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return functional.layer_norm(x + r, (1024,), w, b)

    return fn, (rows(gpu), rows(gpu), torch.randn(1024), torch.randn(1024))


@workload("fusion")
def cross_entropy(gpu: bool) -> Definition:
    n = 4096 if gpu else 128
    return functional.cross_entropy, (torch.randn(n, 50257), torch.randint(50257, (n,)))


@workload("fusion")
def column_stats(gpu: bool) -> Definition:
    return lambda x: torch.var_mean(x, 0), (rows(gpu, 4096),)


@workload("fusion", (0, 1))
def transpose_add(gpu: bool) -> Definition:
    n = 8192 if gpu else 2048
    return lambda a, b: a + b.t(), (torch.randn(n, n), torch.randn(n, n))


# Contractions with fused neighbours: bound by arithmetic.


@workload("matmul")
def linear_gelu(gpu: bool) -> Definition:
    m, k, n = (8192, 4096, 4096) if gpu else (512, 768, 3072)
    return nn.Sequential(nn.Linear(k, n), nn.GELU()), (torch.randn(m, k),)


@workload("matmul", (0, 2))
def causal_attention(gpu: bool) -> Definition:
    shape = (8, 16, 2048, 128) if gpu else (1, 12, 512, 64)

    def fn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    return fn, tuple(torch.randn(shape) for _ in range(3))


@workload("matmul")
def conv_bn_relu(gpu: bool) -> Definition:
    net = nn.Sequential(nn.Conv2d(128, 128, 3, padding=1), nn.BatchNorm2d(128), nn.ReLU())
    return net, (torch.randn(128 if gpu else 4, 128, 28, 28),)


# Small models: bound by call and launch overhead.


@workload("seed")
def small_mlp(gpu: bool) -> Definition:
    net = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())
    return net, (torch.randn(8, 10),)


@workload("seed")
def small_cnn(gpu: bool) -> Definition:
    layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, 10)), (torch.randn(2, 3, 32, 32),)


class SmallTransformer(nn.Module):
    """Projection, one post-norm encoder block, mean over the sequence, classifier."""

    def __init__(self) -> None:
        super().__init__()
        self.project, self.classify = nn.Linear(128, 256), nn.Linear(256, 10)
        self.block = nn.TransformerEncoderLayer(256, 8, 1024, dropout=0.0, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.block(self.project(x)).mean(1))


@workload("seed", (0, 1))
def small_transformer(gpu: bool) -> Definition:
    return SmallTransformer(), (torch.randn(4, 16, 128),)


# Whole models, as the transformers package defines them.


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)[0]


@workload("model", (0, 1))
def minilm(gpu: bool) -> Definition:
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    tokens = torch.randint(30000, (64 if gpu else 1, 128))
    return FirstOutput(BertModel(config, add_pooling_layer=False)), (tokens,)


@workload("model", (0, 1))
def gpt2(gpu: bool) -> Definition:
    from transformers import GPT2Config, GPT2LMHeadModel

    tokens = torch.randint(50000, (8, 512) if gpu else (1, 64))
    return FirstOutput(GPT2LMHeadModel(GPT2Config(use_cache=False))), (tokens,)


@workload("model")
def resnet18(gpu: bool) -> Definition:
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    return FirstOutput(ResNetModel(config)), (torch.randn(64 if gpu else 1, 3, 224, 224),)
