"""A call that goes straight from C to its program notices all that a call in full would."""

import sys

import jitind
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch_support import assert_same


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.after = nn.Linear(4, 3), nn.ReLU()

    def forward(self, x, y):
        z = self.after(self.layer(x))
        return {"sum": z + y, "product": [z * y]}


def python_calls(function, *args):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return calls


@pytest.fixture(params=[True, False], ids=["frozen", "live"])
def warm(request):
    model, inputs = Pair(), (torch.randn(2, 4), torch.randn(3))
    with torch.no_grad():
        shapes = {0: Dim("batch", max=8)}, None
        compiled = jitind.compile(model, inputs, shapes, freeze=request.param)
        compiled(*inputs)
        assert len(python_calls(compiled, *inputs)) == 1  # which nests the outputs
        yield compiled, model, inputs


def test_it_follows_the_model(warm):
    compiled, model, inputs = warm
    changes = [
        lambda: model.layer.weight.mul_(2),
        lambda: setattr(model.layer.bias, "data", torch.randn(3)),
        lambda: (model.layer.bias.data.add_(1), jitind.torch.refresh(model)),
        lambda: setattr(model.layer, "weight", nn.Parameter(torch.randn(3, 4))),
        lambda: setattr(model, "after", nn.Tanh()),
    ]
    for change in changes:
        change()
        for _ in range(2):
            assert_same(compiled(*inputs), model(*inputs))
        assert len(python_calls(compiled, *inputs)) == 1


def set_data(layer, change):
    for p in layer.parameters():
        p.data = change(p.data)


@pytest.mark.parametrize("freeze", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda model: set_data(model[0], torch.t),
        lambda model: set_data(model[0], lambda x: x[:2]),
        lambda model: model.append(nn.ReLU()),
        nn.Module.double,
    ],
    ids=["transposed", "pruned", "appended", "widened"],
)
@torch.no_grad()
def test_it_follows_changes_that_replace_nothing(change, freeze):
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(5, 4)
    compiled = jitind.compile(model, x, freeze=freeze)
    for _ in range(2):
        compiled(x)
    change(model)
    x = x.to(model[0].weight.dtype)
    for _ in range(2):
        assert_same(compiled(x), model(x))


def test_a_reused_output_has_no_history():
    model, x = nn.Linear(4, 3).requires_grad_(False), torch.randn(2, 4)
    compiled = jitind.compile(model, x, reuse_outputs=True)
    b = torch.zeros(3, requires_grad=True)
    for _ in range(3):
        y, b.grad = compiled(x), None
        y += b
        y.sum().backward()
        assert b.grad.tolist() == [2, 2, 2]


def test_it_leaves_other_modes_and_inputs_to_the_call_in_full(warm):
    compiled, model, (x, y) = warm
    with torch.enable_grad():
        assert compiled(x, y)["sum"].requires_grad
    with torch.autocast("cpu"):
        assert_same(compiled(x, y), model(x, y), 3e-2, 3e-2)
        assert compiled(x, y.clone())["sum"].dtype == model(x, y)["sum"].dtype
        assert len(python_calls(compiled, x, y)) > 1
    misaligned = torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1).view(2, 4)
    for other in (misaligned.copy_(x), torch.randn(4, 2).t(), torch.randn(5, 4)):
        assert_same(compiled(other, y), model(other.clone(), y))
    assert_same(compiled(y=y, x=x), model(x, y))
    wrong = [
        ((x.double(), y), jitind.DTypeError, "x is torch.float64"),
        ((x.numpy(), y), jitind.DTypeError, "x is ndarray"),
        ((torch.randn(9, 4), y), jitind.ShapeError, "batch is 9"),
        ((torch.complex(x, x).conj().imag, y), jitind.UnsupportedError, "x is negated"),
        ((x,), jitind.ArgumentError, "the model takes"),
    ]
    for inputs, error, message in wrong:
        with pytest.raises(error, match=message):
            compiled(*inputs)


def test_a_plain_model_runs_no_python_and_reports_a_failed_run():
    table, good = nn.Embedding(3, 2), torch.tensor([2])
    with torch.no_grad():
        compiled = jitind.compile(table, good)
        compiled(good)
        assert python_calls(compiled, good) == []
        assert_same(compiled(good), table(good))
        with pytest.raises(jitind.OutOfRangeError):
            compiled(good + 1)
