"""An exported graph gives eager's results, whether compiled as it stands or traced again."""

import copy
import io

import jitind
import jitind.torch
import pytest
import torch
from aten_support import copies, export, memory_of, reals
from hard_cases import CASES, RAISES, RELATIVE_ONLY
from jitind.torch import compiled as front_end
from jitind.torch.capture import Capture
from jitind.torch.lowerings import composites, find
from jitind.torch.packaging import record
from torch import nn
from torch.export import Dim
from torch.nn import functional
from torch.utils._pytree import tree_leaves
from torch_support import assert_follows, assert_same, on_jitind, through_dynamo


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def traced(model, inputs):
    def refuse(*_):
        raise jitind.UnsupportedError("the test says so")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(front_end, "build_exported", refuse)
        compiled = jitind.compile(model, inputs)
    assert compiled.retraces == ["the test says so"]
    return compiled


def assert_like_eager(compiled, model, inputs):
    """The results and the inputs afterwards: their values, strides and shared memory."""
    ours, theirs = copies(inputs), copies(inputs)
    with on_jitind():
        actual = tree_leaves([compiled(*ours), ours])
    expected = tree_leaves([model(*theirs), theirs])
    assert_same(actual, expected)
    assert memory_of(actual) == memory_of(expected)


def test_every_listed_composite_has_a_lowering():
    names = (name.split(".") for name in composites.COMPOSITES)
    ops = [getattr(getattr(torch.ops.aten, name), overload) for name, overload in names]
    assert [op for op in ops if not find(op)] == []


# ---- Graphs that are compiled as they stand


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.norm.running_mean.normal_()
        self.rest = nn.Sequential(
            nn.ReLU6(inplace=True), nn.MaxPool2d(2), nn.GroupNorm(2, 4), nn.Dropout()
        )

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += x
        return self.rest(y)


def read_then_write(x):
    y = x + 1
    before = y * 2
    return before, y.relu_().mul_(3)


def write_each_way(x):
    y = (x * 2).add_(x, alpha=3).sub_(1).div_(x + 3).neg_().clamp_(-1, 1).clamp_min_(-0.9)
    y = functional.silu(y.clamp_max_(0.9).masked_fill_(x > 0.8, 0.1), inplace=True)
    y = functional.elu_(functional.leaky_relu_(functional.hardtanh_(y, -0.2, 0.5)))
    return torch.ops.aten.gelu_(y.tanh_().exp_().sqrt_().rsqrt_().sigmoid_())


LABELS = torch.tensor([2, -100, 0, 4])
AS_IT_STANDS = {
    "convolutions": lambda: (Residual().eval(), reals(2, 4, 6, 6)),
    "channels last": lambda: (Residual().eval(), reals(2, 6, 6, 4).permute(0, 3, 1, 2)),
    "encoder": lambda: (nn.TransformerEncoderLayer(8, 2, 16).eval(), reals(5, 3, 8)),
    "read before a write": lambda: (read_then_write, reals(3, 4)),
    "each write": lambda: (write_each_way, reals(3, 4)),
    "write to narrow integers": lambda: (lambda x: x.to(torch.int8).add_(LABELS * 3) // 2, LABELS),
    "view as the output": lambda: (lambda x: (x + 1).t(), reals(3, 4)),
    "conversion of an input": lambda: (lambda x: x.half(), reals(3, 4).t()),
    "two results of an op": lambda: (lambda x: torch.var_mean(x, 0), reals(3, 4)),
    "constant": lambda: (lambda x: x + torch.tensor([1.0, 2.0]), reals(3, 2)),
    "ignored class": lambda: (functional.cross_entropy, reals(4, 5), LABELS),
    "only ignored classes": lambda: (functional.cross_entropy, reals(1, 5), LABELS[1:2]),
}


@pytest.mark.parametrize("name", AS_IT_STANDS)
def test_both_routes_give_eagers_results(name):
    model, *inputs = AS_IT_STANDS[name]()
    compiled = jitind.compile(model, inputs)
    assert compiled.retraces == []
    assert_like_eager(compiled, model, inputs)
    assert_like_eager(traced(model, inputs), model, inputs)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
@pytest.mark.parametrize("name", ["convolutions", "encoder", "each write", "ignored class"])
def test_a_graph_on_a_gpu_needs_no_trace(name):
    model, *inputs = AS_IT_STANDS[name]()
    expected = model(*inputs)
    model, inputs = (
        model.cuda() if isinstance(model, nn.Module) else model,
        [x.cuda() for x in inputs],
    )
    compiled = jitind.compile(model, inputs)
    with on_jitind():
        assert_same(compiled(*inputs), expected.cuda(), 5e-3, 5e-3)
    assert compiled.retraces == []


def test_dynamic_sizes_need_no_trace():
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    compiled = jitind.compile(model, reals(3, 5, 8), [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])
    for batch, length in (3, 5), (2, 9), (1, 4), (4, 1):
        assert_follows(compiled, model, reals(batch, length, 8))
    assert compiled.retraces == []


def test_an_empty_batch_is_unflattened():
    def function(x):
        return x.unflatten(1, (2, -1)) + 1

    compiled = jitind.compile(function, reals(3, 6), [{0: Dim("batch")}])
    assert (compiled(reals(0, 6)).shape, compiled.retraces) == ((0, 2, 3), [])


def test_a_package_needs_no_trace(monkeypatch):
    monkeypatch.delattr(Capture, "trace")
    model, shapes = Residual().eval(), [{0: Dim("batch", max=8)}]
    g, _, _ = record(model, (reals(2, 4, 6, 6),), {}, shapes)
    x = reals(5, 4, 6, 6)
    assert_same(g.compile()(x)[0], model(x))


@pytest.mark.parametrize("label", [5, -1])
def test_both_routes_refuse_a_class_out_of_range(label):
    inputs = reals(1, 5), torch.tensor([label])
    for compile_model in jitind.compile, traced:
        with pytest.raises(IndexError):
            compile_model(functional.cross_entropy, inputs)(*inputs)


# ---- Graphs that must be traced


def write_under(view):
    def function(x):
        y = x + 1
        seen = view(y)
        y.mul_(2)
        return seen + 1

    return function


def write_through(view):
    def function(x):
        y = x + 1
        view(y).mul_(2)
        return y + 1

    return function


def twice(x):
    y = x.sin()
    return y, y


VIEWS = {
    "slice": lambda x: x[1:],
    "reshape": lambda x: x.reshape(-1),
    "flatten": lambda x: x.flatten(),
    "chunk": lambda x: x.chunk(2)[1],
    "detach": lambda x: x.detach(),
    "to": lambda x: x.to(torch.float32).t(),
    "type_as": lambda x: x.t().type_as(x),
    "dropout": lambda x: functional.dropout(x.t(), training=False),
}
WRITE, SHARED = "writes to memory that is seen elsewhere", "may share memory"
TRACED = {
    **{f"write under {name}": (write_under(view), WRITE) for name, view in VIEWS.items()},
    **{f"write through {name}": (write_through(view), WRITE) for name, view in VIEWS.items()},
    **{
        f"output from {name}": (lambda x, view=view: (view(x), x + 1), f"{SHARED}|not a dense")
        for name, view in VIEWS.items()
    },
    "write to an input": (lambda x: x.relu_() + 1, WRITE),
    "one output twice": (twice, SHARED),
    "an output and its view": (lambda x: (y := x + 1, y.t()), SHARED),
    "an output with gaps": (lambda x: (x + 1)[:, ::2], "not a dense tensor"),
    "strides": (lambda x: (x + 1).as_strided((2, 2), (1, 3)) * 2, "as_strided"),
    "an unknown composite": (lambda x: torch.einsum("ij,kj->ik", x, x), "einsum"),
    "a size from data": (lambda x: x[x > 0] * 2, "depends on data"),
    "mixed floats": (lambda x: x.double() + x, "mixes floats"),
    "statistics of the batch": (
        lambda x: functional.batch_norm(x, None, None, training=True),
        "in training",
    ),
}


@pytest.mark.parametrize("name", TRACED)
def test_what_is_not_plain_is_traced(name):
    function, reason = TRACED[name]
    inputs = [reals(4, 3)]
    compiled = jitind.compile(function, inputs)
    (given,) = compiled.retraces
    assert any(part in given for part in reason.split("|"))
    assert_like_eager(compiled, function, inputs)


def test_dropout_shares_memory_under_dynamo_too():
    function = write_under(VIEWS["dropout"])
    assert_follows(through_dynamo(function), function, reals(4, 3))


def test_a_saved_program_still_shows_its_views():
    inputs, function = [reals(4, 3)], write_under(VIEWS["reshape"])
    program = saved_and_loaded(export(function, inputs))
    assert_like_eager(jitind.compile(program, inputs), function, inputs)


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


@pytest.mark.parametrize(
    ("function", "same", "other"),
    [
        (lambda x: x.split(3)[1] * 2, 6, 7),
        (lambda x: x + 1 if x.shape[0] % 2 else x * 2, 9, 8),
        (lambda x: x + 1 if x.shape[0] != 7 else x * 2, 2, 7),
    ],
)
def test_a_saved_program_keeps_what_it_assumed_of_its_sizes(function, same, other):
    compiled = jitind.compile(
        saved_and_loaded(export(function, [reals(5)], dynamic=True)), reals(5)
    )
    assert compiled.retraces == []
    assert_follows(compiled, function, reals(same))
    with pytest.raises(jitind.ShapeError, match=r"was traced for|outside its range"):
        compiled(reals(other))


def test_guards_that_cannot_be_restored_are_refused():
    program = export(lambda x: x + 1 if x.shape[0] % 2 else x * 2, [reals(5)], dynamic=True)
    program.example_inputs = None
    with pytest.raises(jitind.UnsupportedError, match="example inputs"):
        jitind.compile(saved_and_loaded(program), reals(5))


def test_an_edited_conversion_is_followed():
    x = reals(3)
    program = export(lambda x: x.to(torch.float16), [x])
    (node,) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.to.dtype)
    node.update_arg(1, torch.float64)
    program.graph_module.recompile()
    assert_same(jitind.compile(program, x)(x), x.double())


def test_autocast_at_export_does_not_stay():
    model, x = nn.Linear(8, 8), reals(3, 8)
    with torch.autocast("cpu"):
        program = torch.export.export(model, (x,))
    assert_follows(jitind.compile(program, x), model, x)


def test_weights_that_changed_since_export():
    model, x = nn.Conv2d(4, 4, 3), reals(2, 4, 6, 6)
    program = torch.export.export(model, (x,))
    model.to(memory_format=torch.channels_last)
    compiled = jitind.compile(program, x)
    assert "since export" in compiled.retraces[0]
    assert_like_eager(compiled, model, [x])


def test_dropout_in_training_drops():
    compiled = jitind.compile(nn.Dropout(), torch.ones(1000))
    assert 400 < compiled(torch.ones(1000)).count_nonzero() < 600


def test_gradients_and_autocast_are_traced_when_they_come():
    model, x = nn.Linear(8, 8), reals(3, 8)
    compiled = jitind.compile(model, x)
    with torch.enable_grad():
        assert compiled(x).requires_grad
    with torch.autocast("cpu"):
        assert compiled(x).dtype == torch.bfloat16
    assert compiled.retraces == ["gradients are wanted", "autocast is on"]


def test_a_registered_lowering_reaches_into_composites():
    model, x = nn.Linear(8, 8), reals(3, 8)
    jitind.torch.register_lowering(torch.ops.aten.addmm, lambda g, _, a, b, **__: a @ b)
    try:
        compiled = jitind.compile(model, x)
    finally:
        jitind.torch.register_lowering(torch.ops.aten.addmm, None)
    assert_same(compiled(x), x @ model.weight.t())


def test_the_program_is_left_as_it_was():
    model, x = Residual().eval(), reals(2, 4, 6, 6)
    program = torch.export.export(model, (x,))
    before = str(program.graph), copy.deepcopy(program.state_dict)
    jitind.compile(program, x)(x)
    assert str(program.graph) == before[0]
    assert_same(program.state_dict, before[1])


# ---- The hard cases

HARD_AND_TRACED = {
    "overlapping_self_copy",
    "arguments_start_to_alias",
    "float_math_on_sizes",
    "half_accumulation",
}


@pytest.mark.parametrize("name", CASES)
def test_hard_case(name):
    (function, calls), (eager, eager_calls) = CASES[name](), CASES[name]()
    atol = 0 if name in RELATIVE_ONLY else 1e-5
    for inputs, eager_inputs in zip(calls, eager_calls, strict=True):
        compiled = jitind.compile(function, inputs)
        assert bool(compiled.retraces) == (name in HARD_AND_TRACED), compiled.retraces
        assert_same((compiled(*inputs), inputs), (eager(*eager_inputs), eager_inputs), atol=atol)


@pytest.mark.parametrize("name", RAISES)
def test_hard_case_that_raises(name):
    function, (good, *_, bad) = RAISES[name]()
    compiled = jitind.compile(function, good)
    assert compiled.retraces == []
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(*bad)
    with pytest.raises(eager.type):
        compiled(*bad)
    assert_follows(compiled, function, *good)
