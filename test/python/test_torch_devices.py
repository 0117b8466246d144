"""A plug-in's device as an option of torch.compile and of jitind.compile."""

import copy
import ctypes

import jitind
import pytest
import torch
from plugins import EXTENSION, load_examples, multiply_and_add
from torch_support import assert_follows, assert_same, on_jitind, through_dynamo

pytestmark = pytest.mark.usefixtures(load_examples.__name__)


def device_launches():
    """The plug-in's own count, which follows its table, `fill` and three other counts."""
    table = ctypes.c_size_t.in_dll(ctypes.CDLL(str(EXTENSION)), "extension")
    return ctypes.c_int64.from_address(ctypes.addressof(table) + table.value + 4 * 8).value


def test_multiply_and_add_is_one_launch_there():
    before = device_launches()
    inputs = [torch.full((2, 16), value) for value in (1.0, 2.0, 3.0)]
    result = through_dynamo(multiply_and_add, device="extension")(*inputs)
    assert_same(result, torch.full((2, 16), 5.0), 0, 0)
    assert device_launches() == before + 1


def test_training_with_dynamic_sizes_and_updated_buffers():
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3), torch.nn.Tanh())
    eager = copy.deepcopy(model)
    compiled = through_dynamo(model, dynamic=True, device="extension")
    x = torch.randn(6, 4)
    compiled(x).sum().backward()
    eager(x).sum().backward()
    assert_same(model[0].weight.grad, eager[0].weight.grad)
    assert_same(list(model.buffers()), list(eager.buffers()))


@torch.no_grad()
def test_frozen_weights_follow_their_changes():
    model, x = torch.nn.Linear(4, 3).bfloat16(), torch.ones(2, 4).bfloat16()
    compiled = jitind.compile(model, (x,), device="extension")
    before = device_launches()
    assert_follows(compiled, model, x, tolerance=(0.02, 0.02))
    model.weight.add_(1)
    assert_follows(compiled, model, x, tolerance=(0.02, 0.02))
    assert device_launches() > before


@pytest.mark.filterwarnings("ignore::jitind.torch.FallbackWarning")
def test_fallbacks_and_seeds_come_from_the_host():
    def function(x):
        return torch.linalg.matrix_exp(x * 0.5) + torch.rand_like(x).floor()

    x = torch.randn(3, 3)
    with on_jitind(fallbacks=1):
        result = through_dynamo(function, device="extension", implicit_fallbacks=True)(x)
    assert_same(result, function(x))
