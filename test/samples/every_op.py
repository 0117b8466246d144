"""A graph with every op and every word of the saved form, and PyTorch's answers for it."""

import math
import re
from pathlib import Path
from types import SimpleNamespace

import jitind
import numpy as np
import torch
import torch.nn.functional as functional
from jitind import Window

IR = Path(__file__).parents[2] / "lib/ir"
SEED = 7

ARRAYS = {
    "x": torch.tensor([[0.125, 0.5, 0.875], [0.75, 0.25, 0.625]]),
    "y": torch.tensor([[-1.5, 0.5, 2.25], [0.375, -0.75, 1.5]]),
    "i": torch.tensor([[2, 0, 1], [1, 1, 0]]),
    "image": (torch.arange(24.0) * 7 % 11 / 4 - 1).reshape(1, 2, 3, 4),
    "seed": torch.tensor(SEED),
}
WEIGHTS = {
    "w": torch.tensor([0.5, -1.0, 2.0]),
    "b": torch.tensor([0.25, 1.5, 0.75]),
    "filters": torch.tensor([1.0, -2, 0.5, 3, -1, 0.25, 2, 1]).reshape(2, 1, 2, 2),
}


def build():
    """The graph's text, and the answer for each output."""
    g = jitind.Graph()
    g.dim("n", 1, 64)
    v = SimpleNamespace(
        x=g.input("x", "f32", "n, 3"),
        y=g.input("y", "f32", "?, 3"),
        i=g.input("i", "i64", "n, 3"),
        image=g.input("image", "any", None),
        seed=g.input_scalar("seed", "i64"),
        w=g.weight("w", WEIGHTS["w"]),
        b=g.parameter("b", WEIGHTS["b"]),
        filters=g.weight("filters", WEIGHTS["filters"]),
    )
    t = SimpleNamespace(**ARRAYS, **WEIGHTS)
    answers = {}
    for rows in (pointwise, elements, views, indexing, reductions, networks, windows, random):
        for name, values, expected in rows(g, v, t):
            if not isinstance(values, tuple):
                values, expected = [values], [expected]
            for part, (value, answer) in enumerate(zip(values, expected, strict=True)):
                label = f"{name} {part}" if part else name
                g.output(label, value)
                answers[label] = answer
    g.check(g.size_le(v.x.shape[0], v.y.shape[0]), 'x has more rows than "y"\n')
    g.update(v.x, v.x + v.y)
    text = jitind.Graph.from_text(add_primitives(g.to_text(), answers)).to_text()
    definitions = (IR / "ops.def").read_text() + (IR / "pointwise.def").read_text()
    ops = re.findall(r"^(?:OP|POINTWISE)\(\w+, +(\w+)", definitions, re.MULTILINE)
    missing = set(ops) - set(re.findall(r"= (\w+)", text))
    assert not missing, f"add rows for {missing}"
    return text, answers


def add_primitives(text, answers):
    """No builder makes these, but a repro of a decomposed graph holds them."""
    x, seed = (re.search(rf'(%\d+) = input "{name}"', text)[1] for name in ("x", "seed"))
    answers["iota"] = torch.arange(3)
    answers["random_bits"] = np.array([random_bits(i) for i in range(3)], np.uint64)
    answers["deviation"] = ARRAYS["x"].double().var(1, keepdim=True) * 2
    answers["narrow backwards"] = ARRAYS["x"].flip(1)[:, ::2]
    lines = f"""
        %9000 = iota [3]
        %9001 = output(%9000) "iota"
        %9002 = cast({seed}) [i64]
        %9003 = random_bits(%9002, %9000)
        %9004 = output(%9003) "random_bits"
        %9005 = deviation({x}) [true, 1]
        %9006 = output(%9005) "deviation"
        %9007 = narrow({x}) [1, 2, 2, -2]
        %9008 = output(%9007) "narrow backwards"
    """
    return text.rstrip().removesuffix("}") + lines + "}\n"


def every_size_function(g, n):
    """One size that depends on each, and a function from `n` to its value."""
    half = g.size_div(n, 2)
    sizes = [
        (n * n // 3 + n % 3, lambda n: n * n // 3 + n % 3),
        (g.size_ceil_div(50, n), lambda n: -(-50 // n)),
        (g.size_min(n, 4) - g.size_max(n, 9), lambda n: min(n, 4) - max(n, 9)),
        (g.size_select(g.size_eq(n, 2), n + 5, 1), lambda n: n + 5 if n == 2 else 1),
        (g.size_ne(n, 3) + g.size_lt(n, 5), lambda n: (n != 3) + (n < 5)),
        (math.floor(g.size_sqrt(n * 50) + 0.5), lambda n: math.floor(math.sqrt(n * 50) + 0.5)),
        (math.ceil(g.size_pow(half, 1.5) * 2.5), lambda n: math.ceil((n / 2) ** 1.5 * 2.5)),
        (math.trunc(0.25 - half * 3.0), lambda n: math.trunc(0.25 - n / 2 * 3)),
        (round(g.size_min(half, 2.5)), lambda n: round(min(n / 2, 2.5))),
        (round(g.size_max(half, 3.5)), lambda n: round(max(n / 2, 3.5))),
        (g.size_lt(half, 2.5) + g.size_le(half, 2.5), lambda n: (n < 5) + (n <= 5)),
    ]
    total = sum(size * 3**place for place, (size, _) in enumerate(sizes))
    return total, lambda n: sum(rule(n) * 3**place for place, (_, rule) in enumerate(sizes))


# ---- Rows: a name, a value or a tuple of them, and the same from PyTorch

TORCH_POINTWISE = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda a: functional.gelu(a, approximate="tanh"),
    "floor_div": torch.floor_divide,
    "trunc_div": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
}
SIGNED = {"abs", "sign", "floor", "ceil", "round", "trunc", "relu", "signbit"}


def pointwise(g, v, t):
    """Each on one row, which keeps the answers short."""
    ours = [g.select(x, 0, 0) for x in (v.x, v.y, v.i)] + [g.select(v.i, 0, 1)]
    theirs = [t.x[0], t.y[0], t.i[0], t.i[1]]
    pattern = r"^POINTWISE\(\w+, +(\w+), +(\d), (\w+)"
    for name, arity, typing in re.findall(pattern, (IR / "pointwise.def").read_text(), re.M):
        first = 2 if typing in ("LOGICAL", "BITWISE", "INTEGER") else int(name in SIGNED)
        a, b = (operands[first : first + int(arity)] for operands in (ours, theirs))
        if name == "acosh":
            a, b = [a[0] + 1], [b[0] + 1]
        yield name, getattr(g, name)(*a), (TORCH_POINTWISE.get(name) or getattr(torch, name))(*b)


def elements(g, v, t):
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"):
        array = np.array([0, -3, 100]).astype(code)
        yield f"constant {array.dtype}", g.constant(array), array
    narrow = torch.tensor([1.5, -math.inf]).bfloat16()
    yield "constant bfloat16", g.cast(g.constant(narrow), "f32"), narrow.float()
    yield "literals", g.where(True, v.w * 0.1, 3), t.w * 0.1
    yield "bitcast", g.bitcast(v.w, "i32"), t.w.view(torch.int32)
    yield "where", g.where(v.w > 0, v.w, v.b), torch.where(t.w > 0, t.w, t.b)
    yield "clamp", g.clamp(v.w, None, v.b), t.w.clamp(max=t.b)
    yield "leaky_relu", g.leaky_relu(v.w, 0.2), functional.leaky_relu(t.w, 0.2)
    yield "elu", g.elu(v.w, 1.5), functional.elu(t.w, 1.5)
    yield "softplus", g.softplus(v.w, 2, 1.5), functional.softplus(t.w, 2, 1.5)
    yield "full", g.full([1, 2], 2.5, "any"), torch.full([1, 2], 2.5)
    yield "arange", g.arange(1, 3, 0.75, "f64"), torch.arange(1, 3, 0.75).double()
    yield "expression", g.expression("x * x - y", [v.w, v.b]), t.w * t.w - t.b
    yield "extern", g.extern_result(g.extern("negate", [v.b]), "f32", [3]), -t.b
    yield "item", g.from_size(g.item(v.seed, 0, 100) * 2), torch.tensor(SEED * 2)
    size, rule = every_size_function(g, v.x.shape[0])
    yield "sizes", g.from_size(size), torch.tensor(rule(2))


def views(g, v, t):
    yield "reshape", g.reshape(v.y, [-1, v.y.shape[0]]), t.y.reshape(-1, 2)
    yield "permute", g.permute(v.x, [1, 0]), t.x.T
    yield "transpose", g.transpose(v.x, -1, 0), t.x.T
    yield "expand", g.expand(v.w, [2, -1]), t.w.expand(2, -1)
    yield "repeat", g.repeat(v.w, [1, 2]), t.w.repeat(1, 2)
    yield "flatten", g.flatten(v.filters, 1, 2), t.filters.flatten(1, 2)
    yield "squeeze", g.squeeze(v.filters, 1), t.filters.squeeze(1)
    yield "unsqueeze", g.unsqueeze(v.w, -1), t.w[:, None]
    yield "flip", g.flip(v.x, [1]), t.x.flip(1)
    yield "slice", g.slice(v.x, 1, -3, jitind.END, 2), t.x[:, -3::2]
    yield "narrow", g.narrow(v.x, 1, 1, 2), t.x[:, 1:]
    yield "concat", g.concat([v.w, v.b], 0), torch.cat([t.w, t.b])
    line, flat = g.flatten(v.x, 0, 1), t.x.flatten()
    yield "unfold", g.unfold(line, 0, 2, 3, 2), flat.unfold(0, 3, 3)[:, ::2]
    yield "as_strided", g.as_strided(v.x, [2, 2], [1, 3], 1), t.x.as_strided([2, 2], [1, 3], 1)
    yield "pad", g.pad(v.w, [2, -1], "constant", 9), functional.pad(t.w, [2, -1], value=9)
    for mode in ("reflect", "replicate", "circular"):
        yield f"pad {mode}", g.pad(v.w, [2, 1], mode), functional.pad(t.w[None], [2, 1], mode)[0]
    yield "slice_scatter", g.slice_scatter(line, v.w, 0, 1, 2), flat.slice_scatter(t.w, 0, 1, 6, 2)


def indexing(g, v, t):
    picks, places = g.select(v.i, 0, 0), t.i[0]
    yield "index", g.index(v.x, [None, picks]), t.x[:, places]
    yield "index_select", g.index_select(v.w, 0, v.i), t.w[t.i]
    yield "gather", g.gather(v.x, 1, v.i), t.x.gather(1, t.i)
    yield "index_put", g.index_put(v.w, [picks], v.b), t.w.index_put([places], t.b)
    for combine, theirs in {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}.items():
        expected = t.x.scatter_reduce(1, t.i, t.y, theirs)
        yield f"scatter {combine}", g.scatter(v.x, 1, v.i, v.y, combine), expected
    yield "nonzero", g.nonzero(v.i), t.i.nonzero()


def reductions(g, v, t):
    for name in ("sum", "prod", "mean", "amax", "amin", "logsumexp"):
        yield name, getattr(g, name)(v.y, [1], True), getattr(torch, name)(t.y, 1, True)
    for name in ("any", "all"):
        yield name, getattr(g, name)(v.i, [0]), getattr(torch, name)(t.i, 0)
    for name in ("var", "std"):
        yield name, getattr(g, name)(v.y, [], False, 2), getattr(torch, name)(t.y, correction=2)
    for name in ("argmax", "argmin", "cumsum", "cumprod", "logcumsumexp", "cummax", "cummin"):
        yield name, getattr(g, name)(v.x, 1), getattr(torch, name)(t.x, 1)
    yield "sort", g.sort(v.w, 0), t.w.sort()
    yield "topk", g.topk(v.b, 2, 0), t.b.topk(2)


def networks(g, v, t):
    yield "matmul", g.matmul(v.x, v.w), t.x @ t.w
    yield "linear", g.linear(v.x, v.y, g.narrow(v.b, 0, 0, 2)), t.x @ t.y.T + t.b[:2]
    yield "softmax", g.softmax(v.x, 0), t.x.softmax(0)
    yield "log_softmax", g.log_softmax(v.x, -1), t.x.log_softmax(-1)
    expected = torch.native_layer_norm(t.x, [3], t.w, t.b, 0.01)
    yield "layer_norm", g.layer_norm(v.x, 1, v.w, v.b, 0.01), expected
    yield "rms_norm", g.rms_norm(v.x, 1, v.w, 0.01), functional.rms_norm(t.x, [3], t.w, 0.01)
    expected = torch.native_group_norm(t.x, t.w, t.b, 2, 3, 1, 1, 0.01)
    yield "group_norm", g.group_norm(v.x, 1, v.w, v.b, 0.01), expected
    expected = functional.batch_norm(t.x, t.w, t.b, None, t.w, eps=0.01)
    yield "batch_norm", g.batch_norm(v.x, v.w, v.b, None, v.w, 0.01), expected
    q, k = g.reshape(v.w, [1, 3, 1]), g.reshape(v.x, [1, 6, 1])
    for causal, reach in {"none": 6, "start": 0, "end": 3}.items():
        scores = (0.5 * t.w[:, None] * t.x.flatten()).masked_fill(
            ~torch.ones(3, 6, dtype=torch.bool).tril(reach), -math.inf
        )
        expected = scores.softmax(-1) @ t.y.reshape(1, 6, 1)
        attended = g.attention(q, k, g.reshape(v.y, [1, 6, 1]), None, causal, 0.5)
        yield f"attention {causal}", attended, expected


def windows(g, v, t):
    sliding = {"stride": [2, 3], "padding": [0, 1], "dilation": [1, 2], "groups": 2}
    expected = functional.conv2d(t.image, t.filters, t.b[:2], **sliding)
    yield "conv", g.conv(v.image, v.filters, g.narrow(v.b, 0, 0, 2), Window(**sliding)), expected
    sliding = {"stride": [1, 2], "padding": [1, 3], "output_padding": [0, 1]}
    expected = functional.conv_transpose2d(t.image, t.filters, **sliding)
    yield "conv_transpose", g.conv_transpose(v.image, v.filters, None, Window(**sliding)), expected
    expected = functional.max_pool2d(t.image, [2, 3], ceil_mode=True, return_indices=True)
    yield "max_pool", g.max_pool(v.image, Window(size=[2, 3], ceil_mode=True)), expected
    expected = functional.avg_pool2d(t.image, 3, padding=[0, 1], count_include_pad=False)
    window = Window(size=3, padding=[0, 1], exclude_padding=True)
    yield "avg_pool", g.avg_pool(v.image, window), expected
    expected = functional.avg_pool2d(t.image, [3, 2], divisor_override=5)
    yield "avg_pool divisor", g.avg_pool(v.image, Window(size=[3, 2], divisor=5)), expected
    expected = functional.adaptive_max_pool2d(t.image, [1, 3], return_indices=True)
    yield "adaptive_max_pool", g.adaptive_max_pool(v.image, [1, 3]), expected
    expected = functional.adaptive_avg_pool2d(t.image, [2, 1])
    yield "adaptive_avg_pool", g.adaptive_avg_pool(v.image, [2, 1]), expected
    for kind, alignment, mode, options in [
        ("nearest", "start", "nearest", {}),
        ("linear", "corners", "bilinear", {"align_corners": True}),
        ("cubic", "edges", "bicubic", {}),
        ("smooth_linear", "edges", "bilinear", {"antialias": True}),
        ("smooth_cubic", "edges", "bicubic", {"antialias": True}),
    ]:
        expected = functional.interpolate(t.x.reshape(1, 1, 1, 6), [1, 4], mode=mode, **options)
        resized = g.resize(g.flatten(v.x, 0, 1), 0, 4, 0, kind, alignment)
        yield f"resize {kind}", resized, expected.flatten()
    expected = functional.grid_sample(t.image, t.y.view(1, 1, 3, 2), "bilinear", "border", True)
    sampled = g.grid_sample(v.image, g.reshape(v.y, [1, 1, 3, 2]), "linear", "replicate", True)
    yield "grid_sample", sampled, expected


# ---- Random values, by the formulas of docs/ops.md


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def random_bits(position):
    return mix((mix(SEED) + (position + 1) * 0x9E3779B97F4A7C15) % 2**64)


def random(g, v, t):
    unit = torch.tensor([(random_bits(i) >> 40) / 2**24 for i in range(6)])
    normal = (-2 * (1 - unit[::2]).log()).sqrt() * (2 * math.pi * unit[1::2]).cos()
    whole = torch.tensor([5 + (random_bits(i) >> 1) % 95 for i in range(3)])
    yield "random_uniform", g.random_uniform(v.seed, [3], "f32"), unit[:3]
    yield "random_normal", g.random_normal(v.seed, [3], "f32"), normal
    yield "random_int", g.random_int(v.seed, [3], 5, 100, "i64"), whole
