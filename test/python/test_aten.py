"""What the OpInfo database does not reach: memory, data-dependent sizes, randomness, refusals."""

import itertools
import math

import jitind
import pytest
import sympy
import torch
import torch.nn.functional as F  # noqa: N812
from aten_support import check, reals, run, trace
from jitind.torch import decompositions
from jitind.torch.convert import convert, size_from_sympy
from jitind.torch.lowerings import find
from torch.utils._sympy import functions as size_functions

aten = torch.ops.aten
both_ways = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def outputs(function, *tensors, seed=0):
    return run(trace(function, tensors), tensors, seed).outputs


def test_no_op_is_both_lowered_and_decomposed():
    assert [op for op in decompositions.table() if find(op)] == []


# ---- Eager's memory

STRIDED = {
    "transposed input": (lambda x: x.as_strided((3, 4), (5, 1), 2), reals(6, 5).t()),
    "offset left out": (lambda x: x[2:, 1:].as_strided((2, 2), (1, 3)), reals(6, 5)),
    "beyond a view": (lambda x: x[1, ::2].as_strided((4, 4), (5, 1), 0), reals(6, 5)),
    "part of a split": (lambda x: x.chunk(2, 1)[1].as_strided((5,), (2,)), reals(4, 6)),
    "result in its operand's order": (lambda x: (x.t() * 2).as_strided((7,), (3,)), reals(6, 5)),
    "channels last": (
        lambda x: x.contiguous(memory_format=torch.channels_last).as_strided((8,), (1,)),
        reals(2, 3, 4, 5),
    ),
    "scatter": (lambda x: x.t().as_strided_scatter(x[:2, :2] * 2, (2, 2), (7, 2), 3), reals(6, 5)),
}


@both_ways
@pytest.mark.parametrize("name", STRIDED)
def test_as_strided_sees_eagers_memory(name, dynamic):
    check(*STRIDED[name], dynamic=dynamic)


def test_as_strided_counts_from_the_start_of_an_inputs_memory():
    check(lambda x: x.as_strided((2, 3), (4, 1), 9), reals(30)[7:])


def test_as_strided_refuses_memory_that_is_no_input():
    with pytest.raises(jitind.UnsupportedError, match=r"as_strided.*gaps"):
        outputs(lambda x: x.as_strided((4,), (1,)), reals(8)[::2])


# ---- Sizes that depend on data


def _head(x, count):
    n = count.item()
    torch._check(n >= 0)
    torch._check(n <= x.shape[0])
    return x.narrow(0, 0, n) * n


DATA_DEPENDENT = {
    "item": lambda x, i: _head(x, i[0]),
    "float item": lambda x, i: (x * (x[0, 0].item() + 1), i * x.sum().item()),
    "arange": lambda x, i: torch.arange(i.max().item()) < i[:, None],
    "nonzero": lambda x, i: (x > 0).nonzero().sum(0),
    "mask": lambda x, i: (x[x > 0].exp(), x[:, x[0] > 0], x.masked_select(x < 0)),
    "masked write": lambda x, i: x.index_put((x > 0,), x[x > 0] * 2),
    "repeats": lambda x, i: x.repeat_interleave(i, 0),
}


@both_ways
@pytest.mark.parametrize("name", DATA_DEPENDENT)
def test_sizes_from_data(name, dynamic):
    check(DATA_DEPENDENT[name], reals(4, 5), torch.tensor([3, 0, 2, 1]), dynamic=dynamic)


def test_assertions_fail_the_run():
    def function(x):
        aten._assert_scalar(x.sum().item() % 2 == 1, "even")
        aten._assert_async.msg(x.min() >= 0, "negative")
        return x + 1

    assert outputs(function, torch.tensor([1, 2]))[0].tolist() == [2, 3]
    for values, message in (([4, 2], "even"), ([-1, 2], "negative")):
        with pytest.raises(jitind.ShapeError, match=message):
            outputs(function, torch.tensor(values))


def test_arithmetic_on_sizes():
    def function(x):
        n, m = x.shape
        half = torch.sym_max(math.ceil(n / 2), m // 3)
        return x.new_ones(half, (n - m) % 4 + 1) * math.sqrt(3) / n**0.5, n**2, -m, n > m

    check(function, reals(7, 9), dynamic=True)


def test_sympy_expressions():
    n = sympy.Symbol("n", integer=True, positive=True)
    two, three, four = map(sympy.Integer, (2, 3, 4))
    expressions = [
        2 * n**2 - 1,
        size_functions.FloorDiv(n - 9, two),
        size_functions.PythonMod(n - 9, four),
        size_functions.Max(n, four),
        size_functions.CeilToInt(size_functions.IntTrueDiv(n, three)),
        size_functions.TruncToInt(size_functions.ToFloat(n) * 1.7),
    ]
    g = jitind.Graph()
    symbols = {n: g.input("x", jitind.f32, "n").shape[0]}
    for i, expression in enumerate(expressions):
        g.output(f"output{i}", size_from_sympy(g, expression, symbols))
    program = g.compile()
    for size in (2, 7):
        expected = [int(expression.subs(n, size)) for expression in expressions]
        assert [int(result) for result in program(torch.ones(size))] == expected


# ---- Whole ops


@both_ways
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
@pytest.mark.parametrize("like_dynamo", [False, True], ids=["whole", "as Dynamo gives it"])
def test_resizing(mode, dynamic, like_dynamo):
    targets = [{"size": (1, 13)}, {"scale_factor": (0.6, 1.7)}, {"scale_factor": (1.1, 2.05)}]
    flags = [False, True] if mode.startswith("bi") else [None]

    def function(x):
        return [
            F.interpolate(x, mode=mode, align_corners=corners, antialias=bool(smooth), **target)
            for target, corners, smooth in itertools.product(targets, flags, flags)
        ]

    check(function, reals(1, 2, 7, 10), dynamic=dynamic, like_dynamo=like_dynamo)


@pytest.mark.parametrize("options", [{}, {"is_causal": True, "scale": 0.3}, {"masked": True}])
def test_attention_and_its_gradient(options):
    options = dict(options)
    mask = reals(5, 7) > 0 if options.pop("masked", False) else None
    if mask is not None:
        mask[2] = False

    def function(q, k, v):
        y = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)
        return y, torch.autograd.grad(y, (q, k, v), y.cos())

    operands = reals(2, 4, 5, 8), reals(2, 2, 7, 8), reals(2, 2, 7, 8)
    check(function, *(x.requires_grad_() for x in operands))


SPELLINGS = {
    "flash": lambda q: aten._scaled_dot_product_flash_attention(q, q, q, 0.0, True),
    "efficient": lambda q: aten._scaled_dot_product_efficient_attention(
        q, q, q, None, False, 0.0, True
    ),
    "cudnn": lambda q: aten._scaled_dot_product_cudnn_attention(q, q, q, None, False, 0.0, True),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_attention_as_gpus_spell_it(name):
    q = reals(2, 3, 5, 8)
    (actual,) = outputs(lambda q: SPELLINGS[name](q)[0], q)
    torch.testing.assert_close(actual, F.scaled_dot_product_attention(q, q, q, is_causal=True))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.gelu(F.linear(x, x, x[0])),
        lambda x: F.layer_norm(x + x, [8]),
        lambda x: x.softmax(-1),
        lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3),
    ],
    ids=["linear", "layer norm", "softmax", "attention"],
)
def test_whole_ops_are_one_launch(function):
    assert check(function, reals(8, 8)).launches == 1


# ---- Random values

COUNT = 20_000

# Each with its mean and its standard deviation.
DISTRIBUTIONS = {
    "rand": (torch.rand_like, 0.5, 12**-0.5),
    "randn": (torch.randn_like, 0, 1),
    "randint": (lambda x: torch.randint(-2, 3, x.shape), 0, 2**0.5),
    "uniform": (lambda x: x.clone().uniform_(2, 8), 5, 3**0.5),
    "normal": (lambda x: torch.normal(x, 3.0), 1, 3),
    "normal in place": (lambda x: x.clone().normal_(-2, 0.5), -2, 0.5),
    "exponential": (lambda x: x.clone().exponential_(4), 0.25, 0.25),
    "bernoulli": (lambda x: torch.bernoulli(x * 0.2), 0.2, 0.4),
    "dropout": (lambda x: F.dropout(x, 0.2), 1, 0.5),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distributions(name):
    function, mean, deviation = DISTRIBUTIONS[name]
    values = outputs(function, torch.ones(COUNT))[0].double()
    assert values.mean().item() == pytest.approx(mean, abs=5 * deviation / COUNT**0.5)
    assert values.std().item() == pytest.approx(deviation, rel=0.05)


def test_each_random_op_has_its_own_stream():
    def function():
        return torch.rand(COUNT), torch.rand(COUNT)

    draws = torch.stack([*outputs(function, seed=1), *outputs(function, seed=2)])
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 5 / COUNT**0.5
    assert torch.equal(torch.stack(outputs(function, seed=1)), draws[:2])


def test_randperm_shuffles():
    (order,) = outputs(lambda: torch.randperm(100))
    assert sorted(order.tolist()) == list(range(100)) != order.tolist()


def test_dropouts_gradient_follows_its_mask():
    def function(x):
        y = F.dropout(x, 0.5)
        return y, *torch.autograd.grad(y.sum(), x)

    y, gradient = outputs(function, torch.ones(99, requires_grad=True))
    assert torch.equal(y, gradient)
    assert set(y.tolist()) == {0, 2}


# ---- Refusals


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (torch.linalg.det, "aten._linalg_det"),
        (lambda x: x.to(torch.complex64), "_to_copy.*complex64"),
        (lambda x: x.view(torch.int16), "view.dtype.*widths"),
        (lambda x: aten._embedding_bag(x, torch.arange(2), torch.arange(1))[1], "result 1"),
    ],
)
def test_refusals_name_the_cause(function, message):
    with pytest.raises(jitind.UnsupportedError, match=message):
        outputs(function, reals(2, 2))


def test_a_fallback_supplies_what_has_no_lowering():
    x, seen = reals(3), []

    def fallback(g, node, args, kwargs):
        seen.append(node.target)
        return g.neg(*args)

    g = jitind.Graph()
    module = trace(lambda x: torch.special.airy_ai(x + 1) * 2, [x])
    g.output("output", *convert(g, module, [g.input("x", jitind.f32, "3")], fallback))
    assert seen == [aten.special_airy_ai.default]
    torch.testing.assert_close(g.compile()(x)[0], -(x + 1) * 2)
