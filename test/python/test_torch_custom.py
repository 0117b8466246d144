"""Giving PyTorch's custom ops lowerings, and overrides under torch.compile."""

import jitind
import numpy as np
import pytest
import torch
from jitind.torch import register_lowering
from torch_support import assert_follows, through_dynamo


@torch.library.custom_op("jitind_test::shrink", mutates_args=())
def shrink(x: torch.Tensor, *, layout: float = 1.0) -> torch.Tensor:
    """The name of its keyword is one that ATen's lowerings never see."""
    return x / (layout + x.abs())


@shrink.register_fake
def _(x, *, layout=1.0):
    return torch.empty_like(x)


def model(x):
    return shrink(x.sin(), layout=2.0).cos()


def numpy_shrink(x, amount):
    assert type(x) is np.ndarray
    return x / (amount.item() + np.abs(x))


@pytest.fixture(autouse=True)
def _forget():
    yield
    register_lowering(shrink, None)
    torch._dynamo.reset()


@pytest.mark.parametrize(
    ("lowering", "launches"),
    [
        ("x / (y + fabsf(x))", 1),
        (lambda g, x, *, layout: x / (layout + abs(x)), 1),
        (jitind.CustomOp("test_shrink", lambda x, amount: x, numpy_shrink), 2),
    ],
    ids=["expression", "builder", "callback"],
)
def test_a_custom_op_is_lowered(lowering, launches):
    register_lowering(shrink, lowering)
    compiled = through_dynamo(model, dynamic=True)
    for rows in (3, 5):
        x = torch.randn(rows, 4)
        before = jitind.metrics()["kernel_launches"]
        torch.testing.assert_close(compiled(x), model(x))
        assert jitind.metrics()["kernel_launches"] - before == launches


def test_a_lowering_replaces_a_decomposition_until_it_is_taken_back():
    def hard(x):
        return torch.nn.functional.hardswish(x)

    x = torch.randn(5)
    register_lowering(torch.ops.aten.hardswish, "x + 1")
    try:
        torch.testing.assert_close(through_dynamo(hard)(x), x + 1)
    finally:
        register_lowering(torch.ops.aten.hardswish, None)
    torch._dynamo.reset()
    assert_follows(through_dynamo(hard), hard, x)


def test_bad_lowerings_are_refused():
    with pytest.raises(jitind.ArgumentError, match=r"under torch\.ops"):
        register_lowering(torch.relu, "x")
    with pytest.raises(jitind.UnsupportedError, match="changes its arguments"):
        register_lowering(torch.ops.aten.relu_, "x")
    with pytest.raises(jitind.ArgumentError, match="unlike 3"):
        register_lowering(shrink, 3)
    register_lowering(shrink, lambda g, x, *, layout: g.concat([x, x], 0))
    with pytest.raises(Exception, match=r"gave the shape \(8,\)"):
        through_dynamo(model)(torch.randn(4))


def test_an_override_reaches_torch_compile():
    x = torch.randn(4)
    with jitind.overriding("relu", "x + 1"):
        torch.testing.assert_close(through_dynamo(lambda x: x.relu())(x), x + 1)
