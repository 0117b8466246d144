"""Ops that jitind lacks: refused by name, or run in PyTorch when implicit_fallbacks is on."""

import warnings

import jitind
import pytest
import torch
from jitind.torch import FallbackWarning
from torch_support import assert_same, on_jitind, through_dynamo

pytestmark = pytest.mark.filterwarnings("ignore::jitind.torch.FallbackWarning")


@torch.library.custom_op("tests::head", mutates_args=())
def head(parts: list[torch.Tensor], count: int, scale: float) -> tuple[torch.Tensor, torch.Tensor]:
    if scale < 0:
        raise ValueError("the scale is negative")
    return parts[0][:count] * scale, parts[1].t().clone()


@head.register_fake
def _(parts, count, scale):
    return parts[0].new_empty(count, parts[0].shape[1]), parts[1].t().clone()


@torch.library.custom_op("tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def uses_head(x, scale=2.0):
    top, turned = head([x + 1, x * 2], x.shape[0] - 1, scale)
    return top.sin(), turned + 1


def test_an_unknown_op_is_refused_by_name():
    with pytest.raises(RuntimeError, match=r"tests\.head.* is not supported"):
        through_dynamo(uses_head)(torch.randn(4, 3))
    with pytest.raises(jitind.UnsupportedError, match=r"tests\.head"):
        jitind.compile(uses_head, torch.randn(4, 3))


def test_a_fallback_runs_at_any_size_and_is_counted():
    compiled = through_dynamo(uses_head, dynamic=True, implicit_fallbacks=True)
    for x in torch.randn(4, 3), torch.randn(9, 5):
        with on_jitind(fallbacks=1):
            assert_same(compiled(x), uses_head(x))


def test_a_fallback_warns_once(monkeypatch):
    monkeypatch.setattr("jitind.torch.fallbacks._warned", set())

    def function(x):
        return torch.linalg.matrix_exp(torch.linalg.matrix_exp(x) / 9)

    x = torch.randn(3, 3)
    with warnings.catch_warnings(record=True) as caught, on_jitind(fallbacks=4):
        warnings.simplefilter("always")
        with jitind.using_settings(implicit_fallbacks=True):
            for _ in range(2):
                assert_same(jitind.compile(function, x)(x), function(x))
    (warning,) = (w for w in caught if w.category is FallbackWarning)
    assert "linalg_matrix_exp" in str(warning.message)


def test_a_fallback_that_writes_to_its_argument():
    def function(x):
        double_(x[1:])
        return x + 1

    x, y = torch.ones(4), torch.ones(4)
    with on_jitind(fallbacks=1):
        actual = through_dynamo(function, implicit_fallbacks=True)(x)
    assert_same((actual, x), (function(y), y))


def test_what_a_fallback_raises_reaches_the_caller():
    compiled = jitind.compile(uses_head, (torch.ones(4, 3), -1.0), implicit_fallbacks=True)
    with pytest.raises(ValueError, match="the scale is negative"):
        compiled(torch.ones(4, 3), -1.0)


def test_a_result_that_jitind_cannot_hold_is_refused():
    with pytest.raises(jitind.UnsupportedError, match=r"_fft_r2c.*complex64"):
        jitind.compile(lambda x: torch.fft.rfft(x).abs(), torch.ones(8), implicit_fallbacks=True)
