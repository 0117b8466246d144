"""jitind.compile: the forms of a model, its arguments, dynamic shapes and changing weights."""

import copy
import gc
import io
import weakref

import jitind
import jitind.torch
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch_support import assert_follows, assert_same, on_jitind, variants


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(10, 16), nn.Linear(16, 3)

    def forward(self, x):
        return self.second(self.first(x).relu()).sigmoid()


class TupleMlp(Mlp):
    def forward(self, x):
        return (super().forward(x),)


class DictMlp(Mlp):
    def forward(self, x):
        return {"result": super().forward(x["key"][0] + x["key"][1] * 2)}


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


FORMS = {
    "module": lambda model, x: model,
    "symbolic_trace": lambda model, x: torch.fx.symbolic_trace(model),
    "make_fx": lambda model, x: make_fx(model)(x),
    "dynamo_export": lambda model, x: torch._dynamo.export(model)(x).graph_module,
    "exported_program": lambda model, x: torch.export.export(model, (x,)),
}


def example_for(kind):
    return (
        {"key": [torch.randn(8, 10), torch.randn(8, 10)]} if kind is DictMlp else torch.randn(8, 10)
    )


# ---- Forms


@pytest.mark.parametrize("kind", [Mlp, TupleMlp, DictMlp])
@pytest.mark.parametrize("form", FORMS)
def test_form(form, kind):
    model, example = kind(), example_for(kind)
    compiled = jitind.compile(FORMS[form](model, example), [example])
    assert_follows(compiled, model, example_for(kind))
    model.load_state_dict(kind().state_dict())
    assert_follows(compiled, model, example_for(kind))


def test_a_graph_of_one_layer_norm():
    def function(x, weight, bias):
        return torch.ops.aten.native_layer_norm.default(x, [128], weight, bias, 1e-5)

    inputs = torch.randn(2, 512, 128), torch.randn(128), torch.randn(128)
    compiled = jitind.compile(make_fx(function)(*inputs), inputs)
    assert len(assert_follows(compiled, function, *inputs)) == 3


def test_a_method_and_a_closure():
    model, x = Mlp(), torch.randn(8, 10)
    for function in model.forward, lambda x: model(x) + torch.tensor([1.0, 2.0, 3.0]):
        compiled = jitind.compile(function, x)
        model.load_state_dict(Mlp().state_dict())
        assert_follows(compiled, function, x)


# ---- Arguments


def with_keywords(x, scale, *, shift, parts):
    return [x * scale + shift, {"difference": parts["a"] - parts["b"]}, None, 3, x[1:]]


def test_keywords_and_keys_come_in_any_order():
    x, shift, a, b = torch.randn(4, 5).unbind()
    keywords = {"shift": shift, "parts": {"a": a, "b": b}}
    compiled = jitind.compile(with_keywords, (x, 2.0), example_kwargs=keywords)
    assert_follows(compiled, with_keywords, x, 2.0, **keywords)
    assert_follows(compiled, with_keywords, x, 2.0, parts={"b": b, "a": a}, shift=shift)
    with pytest.raises(jitind.ArgumentError, match=r"is 3\.0, but was fixed at 2\.0"):
        compiled(x, 3.0, **keywords)
    with pytest.raises(jitind.ArgumentError, match=r"takes \(_, _, shift=_, parts="):
        compiled(x, 2.0, **keywords, other=x)
    with pytest.raises(jitind.ArgumentError, match=r"the arguments are \(_\)"):
        compiled(x)


def test_arguments_go_by_name_or_position():
    def function(a, b):
        return a - 2 * b

    # One tensor as both examples must not tie the two arguments.
    x = torch.ones(4)
    compiled = jitind.compile(function, x, example_kwargs={"b": x})
    a, b = torch.randn(2, 4)
    assert_follows(compiled, function, a, b)
    assert_follows(compiled, function, b=b, a=a)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (torch.ones(7, 10), jitind.ShapeError, "axis 0 of x is 7 where the model takes 8"),
        (torch.ones(10), jitind.ShapeError, "x has rank 1, not 2"),
        (torch.ones(8, 10).double(), jitind.DTypeError, "x is torch.float64 where"),
        ([1.0], jitind.DTypeError, "x is list where"),
    ],
)
def test_an_input_that_does_not_fit(given, error, message):
    with pytest.raises(error, match=message):
        jitind.compile(Mlp(), torch.ones(8, 10))(given)


def test_inputs_that_overlap():
    def function(a, b):
        return a.mul_(2) + b

    compiled = jitind.compile(function, (torch.ones(6), torch.ones(6)))
    for offset in 0, 2, 6:
        x, y = torch.arange(12.0), torch.arange(12.0)
        with on_jitind():
            actual = compiled(x[:6], x[offset : offset + 6])
        assert_same((actual, x), (function(y[:6], y[offset : offset + 6]), y))


# ---- Dynamic shapes


@pytest.mark.parametrize("example", [1, 8])
def test_a_range_is_honoured(example):
    model = Mlp()
    compiled = jitind.compile(
        model, torch.ones(example, 10), {"x": {0: Dim("batch", min=1, max=64)}}
    )
    assert_follows(compiled, model, torch.randn(5, 10))
    before = variants()
    for batch in 1, 2, 64:
        assert_follows(compiled, model, torch.randn(batch, 10))
    assert variants() == before
    for batch in 0, 65:
        with pytest.raises(jitind.ShapeError, match=f"batch is {batch} at .* range 1 to 64"):
            compiled(torch.ones(batch, 10))


def test_a_declared_minimum_of_two_is_kept():
    compiled = jitind.compile(Mlp(), torch.ones(8, 10), [{0: Dim("batch", min=2)}])
    with pytest.raises(jitind.ShapeError, match="range 2 and up"):
        compiled(torch.ones(1, 10))


@pytest.mark.parametrize("prepare", [lambda program: program, saved_and_loaded])
def test_an_exported_program_keeps_its_range(prepare):
    model, shapes = Mlp(), [{0: Dim("batch", max=9)}]
    program = prepare(torch.export.export(model, (torch.ones(4, 10),), dynamic_shapes=shapes))
    compiled = jitind.compile(program, torch.ones(4, 10))
    for batch in 1, 9:
        assert_follows(compiled, model, torch.randn(batch, 10))
    with pytest.raises(jitind.ShapeError, match="is 10 at axis 0 of x"):
        compiled(torch.ones(10, 10))


def test_derived_dimensions():
    def function(a, b):
        return a.view(-1, 2).sum(1) + b[1:]

    n = Dim("n", min=1, max=50)
    compiled = jitind.compile(function, (torch.ones(8), torch.ones(5)), [{0: 2 * n}, {0: n + 1}])
    for size in 1, 7:
        assert_follows(compiled, function, torch.randn(2 * size), torch.randn(size + 1))
    with pytest.raises(jitind.ShapeError, match=r"b is 5 where the model takes n \+ 1 = 4"):
        compiled(torch.ones(6), torch.ones(5))


def test_a_size_of_one_that_changes_the_rank():
    def function(x):
        return x.squeeze(0) * 2

    compiled = jitind.compile(function, torch.ones(4, 3), [{0: Dim("rows"), 1: Dim("columns")}])
    for shape in (5, 3), (1, 4), (1, 6), (2, 1):
        assert_follows(compiled, function, torch.randn(shape))


def test_a_branch_on_a_size_is_checked():
    def function(x):
        return x * 2 if x.shape[0] % 2 == 0 else x

    compiled = jitind.compile(function, torch.ones(4), [{0: Dim.AUTO}])
    assert_follows(compiled, function, torch.randn(6))
    with pytest.raises(jitind.ShapeError, match="was traced for"):
        compiled(torch.ones(5))


def test_a_dynamic_integer():
    def function(x, count):
        return x.repeat(count) + count

    compiled = jitind.compile(function, (torch.ones(3), 4), [None, Dim.DYNAMIC])
    for count in 2, 9:
        assert_follows(compiled, function, torch.randn(3), count)


# ---- Weights


def step(model, **options):
    with torch.enable_grad():
        model(torch.randn(8, 10)).sum().backward()
    torch.optim.Adam(model.parameters(), lr=0.1, **options).step()


def write_and_refresh(model):
    model.first.weight.data.mul_(3)
    jitind.torch.refresh(model)


def reordered(weight):
    """A parameter with the address and the version of another, but not its values."""
    return nn.Parameter(weight.view(10, 16).t())


CHANGES = {
    "optimiser": step,
    "fused_optimiser": lambda model: step(model, fused=True),
    "in_place": lambda model: model.second.bias.add_(1),
    "new_parameter": lambda model: setattr(model.first, "weight", nn.Parameter(torch.ones(16, 10))),
    "new_data": lambda model: setattr(model.first.weight, "data", torch.randn(10, 16).t()),
    "assigned": lambda model: model.load_state_dict(Mlp().state_dict(), assign=True),
    "new_layer": lambda model: setattr(model, "second", nn.Sequential(nn.Linear(16, 7))),
    "same_memory": lambda model: setattr(model.first, "weight", reordered(model.first.weight)),
    "no_bias": lambda model: setattr(model.second, "bias", None),
    "refreshed": write_and_refresh,
    "by_jitind": lambda model: jitind.compile(torch.relu_, model.first.weight)(model.first.weight),
}


@pytest.mark.parametrize("change", CHANGES)
def test_results_follow_the_weights(change):
    model, x = Mlp(), torch.randn(8, 10)
    compiled = jitind.compile(model, x)
    before = assert_follows(compiled, model, x)
    CHANGES[change](model)
    after = assert_follows(compiled, model, x)
    assert before.shape != after.shape or not torch.allclose(before, after)


def test_weights_are_bound_again_only_when_they_change(monkeypatch):
    bound = []
    bind = jitind.Program.bind
    monkeypatch.setattr(jitind.Program, "bind", lambda *args: bound.append(bind(*args)))
    model, x = Mlp(), torch.randn(8, 10)
    compiled = jitind.compile(model, x)
    compiled(x)
    step(Mlp())
    compiled(x)
    assert not bound
    step(model)
    before = variants()
    for _ in range(2):
        compiled(x)
    assert (len(bound), variants()) == (4, before)


def test_live_weights_see_every_write():
    model, x = Mlp(), torch.randn(8, 10)
    compiled = jitind.compile(model, x, freeze=False)
    assert_follows(compiled, model, x)
    model.first.weight.detach().numpy()[:] = 0.5
    assert_follows(compiled, model, x)


def test_a_model_made_in_inference_mode():
    with torch.inference_mode():
        model, x = Mlp(), torch.randn(8, 10)
        compiled = jitind.compile(model, x)
        assert_follows(compiled, model, x)
        model.first.weight.mul_(2)
        assert_follows(compiled, model, x)


def test_folded_statistics_follow_training_in_eager():
    model, x = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3)).eval(), torch.randn(4, 2, 6, 6)
    compiled = jitind.compile(model, x)
    assert_follows(compiled, model, x)
    model.train()(x * 5)
    assert_follows(compiled, model.eval(), x)


@pytest.mark.parametrize("functional", [False, True])
def test_buffers_are_updated(functional):
    model, x = nn.BatchNorm1d(5), torch.randn(8, 5)
    twin = copy.deepcopy(model)
    form = torch.export.export(model, (x,)).run_decompositions() if functional else model
    compiled = jitind.compile(form, x)
    for _ in range(2):
        assert_follows(compiled, twin, torch.randn(8, 5))
    assert_same(model.state_dict(), twin.state_dict())


def test_a_change_of_mode_is_followed():
    model, x = nn.BatchNorm1d(5), torch.randn(8, 5)
    compiled = jitind.compile(model, x)
    assert_follows(compiled, model.eval(), x)


def test_gradients_flow_when_they_are_wanted():
    model, x = Mlp(), torch.randn(8, 10)
    compiled = jitind.compile(model, x, [{0: Dim("batch")}])
    assert not compiled(x).requires_grad
    for batch in 5, 1:
        x = torch.randn(batch, 10, requires_grad=True)
        leaves = [x, *model.parameters()]
        with torch.enable_grad():
            loss = compiled(x).sum()
            with on_jitind():
                actual = torch.autograd.grad(loss, leaves)
            assert_same(actual, torch.autograd.grad(model(x).sum(), leaves))


def test_autocast_is_followed():
    model, x = Mlp(), torch.randn(8, 10)
    compiled = jitind.compile(model, x)
    with torch.autocast("cpu"):
        assert_follows(compiled, model, x, tolerance=(2e-2, 0))
    assert_follows(compiled, model, x)


def test_nothing_keeps_a_dropped_model_alive():
    model = Mlp()
    jitind.compile(model, torch.ones(8, 10))(torch.ones(8, 10))
    weight = weakref.ref(model.first.weight)
    del model
    gc.collect()
    assert weight() is None
