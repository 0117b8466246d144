"""Workloads that look for cliffs. They run only when named, and count in no overall mean."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.workloads import WORKLOADS, Definition, Workload, workload

# Rows of every width, with the same number of elements in all.


def _matrix(width: int, gpu: bool) -> Tensor:
    return torch.randn((1 << (26 if gpu else 22)) // width, width)


def _softmax(width: int, gpu: bool) -> Definition:
    return lambda x: x.softmax(-1), (_matrix(width, gpu),)


def _layer_norm(width: int, gpu: bool) -> Definition:
    return nn.LayerNorm(width), (_matrix(width, gpu),)


for _define in _softmax, _layer_norm:
    for _width in 64, 256, 1023, 4096, 16384, 50257, 262144:
        _name = f"{_define.__name__.strip('_')}_{_width}"
        WORKLOADS[_name] = Workload("widths", functools.partial(_define, _width), (0,))


# Awkward sizes and layouts.


@workload("awkward")
def bias_gelu_1023(gpu: bool) -> Definition:
    return lambda x, b: functional.gelu(x + b), (_matrix(1023, gpu), torch.randn(1023))


@workload("awkward")
def bias_gelu_3(gpu: bool) -> Definition:
    return lambda x, b: functional.gelu(x + b), (_matrix(3, gpu), torch.randn(3))


@workload("awkward")
def norm_3(gpu: bool) -> Definition:
    return lambda x: x * (x * x).sum(-1, keepdim=True).rsqrt(), (_matrix(3, gpu),)


@workload("awkward")
def swiglu_transposed(gpu: bool) -> Definition:
    return lambda a, b: functional.silu(a) * b, (
        _matrix(2048, gpu),
        _matrix(2048, gpu).mT.contiguous().mT,
    )


@workload("awkward")
def softmax_transposed(gpu: bool) -> Definition:
    return lambda x: x.softmax(-1), (_matrix(2048, gpu).mT,)


@workload("awkward")
def linear_1023(gpu: bool) -> Definition:
    return nn.Linear(1023, 1023), (torch.randn(8191 if gpu else 1023, 1023),)


@workload("awkward")
def linear_50257(gpu: bool) -> Definition:
    return nn.Linear(256, 50257), (torch.randn(4096 if gpu else 64, 256),)


@workload("awkward")
def linear_3(gpu: bool) -> Definition:
    return nn.Linear(3, 256), (torch.randn(1 << (18 if gpu else 14), 3),)


@workload("awkward")
def linear_transposed(gpu: bool) -> Definition:
    return nn.Linear(1024, 1024), (torch.randn(1024, 8192 if gpu else 1024).mT,)
