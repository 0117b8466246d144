"""Building graphs from Python: the builders' conventions, operators, errors and settings."""

import math
import re
import subprocess
import sys
from pathlib import Path

import jitind
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def run(g, values, *inputs):
    for number, value in enumerate(values):
        g.output(f"y{number}", value)
    return [output.tolist() for output in g.compile()(*inputs)]


@pytest.fixture
def g():
    return jitind.Graph()


def test_every_builder_is_a_method():
    header = (Path(__file__).parents[2] / "include/jitind.h").read_text()
    names = re.findall(r"ji_(\w+)\(\s*ji_graph \*g,", header)
    assert len(names) > 150
    assert [name for name in names if not hasattr(jitind.Graph, name)] == []


def test_import_leaves_torch_alone():
    code = "import sys, jitind; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_operators(g):
    def compute(x):
        arithmetic = x + 1, 1 - x, x * x, x // 4, -7 % x, 2**x, -x, abs(x - 4), x / 2, x @ x
        return *arithmetic, x & 1, 8 | x, x ^ x, ~x, x << 2, 64 >> x, x < 4, x >= 6, x == 3, x != 3

    x = np.array([3, 6])
    assert run(g, compute(g.input("x", int, "n")), x) == [y.tolist() for y in compute(x)]


def test_size_arithmetic(g):
    def compute(n):
        whole = n + 1, 9 - n, n * n, n // 2, -n % 4, n**3, abs(n - 9), n < 8, n >= 8
        return (
            *whole,
            math.ceil(n / 2),
            math.floor(n * 0.3),
            math.trunc(-n / 2),
            round(n / 2),
            1 / n,
        )

    sizes = compute(g.input("x", jitind.f32, "n").shape[0])
    assert run(g, sizes, np.zeros(7, np.float32)) == list(compute(7))


def test_types_and_shapes(g):
    x = g.input("x", np.float16, "batch, 2 * batch, 3")
    batch = x.shape[0]
    assert (x.dtype, x.rank, x.shape) == (jitind.f16, 3, (batch, batch * 2, 3))
    assert batch - batch == 0
    assert [(x * 2.5).dtype, (batch + x).dtype, (np.float64(2) * x).dtype] == [jitind.f16] * 3
    traced = g.input("y", None)
    assert (traced.dtype, traced.rank) == (jitind.DType.ANY, -1)


def test_lists_windows_and_extra_results(g):
    x = g.input("x", "f32", "2, 4")
    left, right = g.split(x, 1, 2)
    values = [
        g.concat([right, left], 1),
        g.split(x, 1, [1, 3])[0],
        g.index(x, [None, g.constant(np.array([3, 0]))]),
        g.max_pool(x, jitind.Window(size=[2]))[0],
        g.avg_pool(x, jitind.Window(2, size=2, stride=[1, 2], divisor=1)),
        g.pad(left, [1, 0], "replicate"),
        g.sum(x, [-1], keep=True),
        *g.max(x, 1),
    ]
    assert run(g, values, np.array([[1, 9, 3, 4], [5, 6, 8, 7]], np.float32)) == [
        [[3, 4, 1, 9], [8, 7, 5, 6]],
        [[1], [5]],
        [[4, 1], [7, 5]],
        [[9, 4], [6, 8]],
        [[21, 22]],
        [[1, 1, 9], [5, 5, 6]],
        [[17], [26]],
        [9, 8],
        [1, 2],
    ]


def test_saved_form(g):
    g.output("y", g.input("x", jitind.f64, "n") * g.weight("w", np.ones(1)))
    program = jitind.Graph.from_text(g.to_text()).compile()
    program.bind("w", np.array([3.0]))
    assert (program.input_names, program.output_names) == (("x",), ("y",))
    assert_array_equal(program(np.array([1.0, 2.0]))[0], [3, 6])
    with pytest.raises(jitind.FormatError):
        jitind.Graph.from_text("nonsense")


def foreign():
    return jitind.Graph().input("x", jitind.f32, "n")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g, x: x + g.input("y", "f32", "4"), jitind.ShapeError, "3 and 4 do not broadcast"),
        (lambda g, x: x & x, jitind.DTypeError, "does not take f32"),
        (lambda g, x: x + np.ones(3), jitind.DTypeError, "a constant, a weight or a parameter"),
        (lambda g, x: x + foreign(), jitind.ArgumentError, "another graph"),
        (lambda g, x: g.reshape(x, foreign().shape), jitind.ArgumentError, "another graph"),
        (lambda g, x: g.reshape(x, [-(2**62)]), jitind.ArgumentError, "outside the range"),
        (lambda g, x: g.softmax(x, 2**32), jitind.ArgumentError, "outside the range"),
        (lambda g, x: g.softmax(x, 0.5), TypeError, "integer"),
        (lambda g, x: g.neg(None), jitind.ArgumentError, "NULL"),
        (lambda g, x: g.output(7, x), jitind.DTypeError, "expected a string"),
        (lambda g, x: g.cast(x, np.complex64), jitind.DTypeError, "no dtype complex64"),
        (lambda g, x: g.pad(x, [1, 1], "edge"), jitind.ArgumentError, "replicate"),
        (lambda g, x: g.as_strided(x, [1, 1], [1], 0), jitind.ArgumentError, "2 items"),
        (lambda g, x: g.avg_pool(x, jitind.Window(1, [2, 2])), jitind.ArgumentError, "rank 1"),
        (lambda g, x: bool(x > 0), jitind.TraceError, "until the program runs"),
        (lambda g, x: max(foreign().shape[0], 1), jitind.TraceError, "until the program runs"),
        (lambda g, x: g.compile(thread=1), jitind.ArgumentError, "did you mean 'threads'"),
        (lambda g, x: [g.output("y", x), g.compile(), -x], jitind.ArgumentError, "compiled"),
    ],
)
def test_errors(g, call, error, message):
    with pytest.raises(error, match=message):
        call(g, g.input("x", jitind.f32, "3"))


def test_settings():
    before = jitind.get_settings()
    assert before["implicit_fallbacks"] == "off"
    with jitind.using_settings(implicit_fallbacks=True, threads=3, dump=Path("a b")):
        changed = {"implicit_fallbacks": "on", "threads": "3", "dump": "a b"}
        assert jitind.get_settings() == before | changed
    with pytest.raises(jitind.ArgumentError), jitind.using_settings(threads=5, fuse="maybe"):
        pass
    assert jitind.get_settings() == before
