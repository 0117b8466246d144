"""Overrides, expressions and custom ops from Python."""

import jitind
import numpy as np
import pytest

X = np.array([-3, 1, 2], np.float32)


def run(build, *inputs):
    g = jitind.Graph()
    g.output("y", build(g, *(g.input(f"x{i}", x.dtype, "n") for i, x in enumerate(inputs))))
    return g.compile()(*inputs)[0]


def test_overrides():
    with jitind.overriding("relu", "x + 1"):
        assert jitind.get_setting("overrides") == "cpu:relu=x + 1"
        assert run(lambda g, x: g.relu(x), X).tolist() == [-2, 2, 3]
        jitind.override("relu", "x +")
        with pytest.raises(jitind.CompileError, match="override of relu"):
            run(lambda g, x: g.relu(x), X)
    assert run(lambda g, x: g.relu(x), X).tolist() == [0, 1, 2]
    with pytest.raises(jitind.ArgumentError, match="did you mean 'relu'"):
        jitind.override("rellu", "x")


def test_expressions():
    assert run(lambda g, x: g.expression("x * y", [x, 2]), X).tolist() == [-6, 2, 4]
    flags = run(lambda g, x: jitind.expression("x > 1", x, dtype=bool), X)
    assert flags.dtype == np.bool_ and flags.tolist() == [False, False, True]
    with pytest.raises(jitind.ArgumentError, match="needs a value"):
        jitind.expression("x", X)


def test_an_expression_fuses_under_jit():
    @jitind.jit
    def f(x, scale):
        return np.abs(jitind.expression("fmaxf(x, y) * z", x - 1, np.zeros_like(X), scale)) + 1

    before = jitind.metrics()["kernel_launches"]
    result = f(X, 2.0)
    assert result.dtype == np.float32 and result.tolist() == [1, 1, 3]
    assert jitind.metrics()["kernel_launches"] == before + 1


def test_custom_op_in_a_graph_under_jit_and_alone():
    def convolve(x, taps):
        assert type(x) is np.ndarray
        return np.convolve(x, taps), x[::-1]

    def rule(x, taps):
        return [(x.dtype, [x.shape[0] + taps.shape[0] - 1]), x]

    op = jitind.CustomOp("test_convolve", rule, convolve)

    def f(x):
        full, flipped = op(x * 2, x[:2])
        return full[1:] + flipped

    jitted = jitind.jit(f)
    for length in (3, 5, 8):
        x = np.arange(length, dtype=np.float32)
        np.testing.assert_array_equal(jitted(x), f(x))

    g = jitind.Graph()
    x = g.input("x", "f32", "n")
    full = g.custom("test_convolve", [x, x])
    g.output("full", full)
    g.output("flipped", g.custom_output(full, 1))
    full, flipped = jitind.Graph.from_text(g.to_text()).compile()(X)
    assert full.tolist() == np.convolve(X, X).tolist() and flipped.tolist() == [2, 1, -3]


def test_a_custom_op_can_be_defined_again():
    for factor in (2, 3):
        op = jitind.CustomOp("test_scale", lambda x: x, lambda x, factor=factor: x * factor)
        assert run(lambda g, x, op=op: op(x), X).tolist() == (X * factor).tolist()


def test_custom_op_failures():
    def attempt(rule, function):
        return run(lambda g, x: jitind.CustomOp("test_faulty", rule, function)(x), X)

    with pytest.raises(jitind.UnsupportedError, match='no function for "cpu"'):
        attempt(lambda x: x, None)
    with pytest.raises(KeyError, match="mine"):
        attempt(lambda x: x, lambda x: {}["mine"])
    with pytest.raises(jitind.CallbackError, match="was declared"):
        attempt(lambda x: x, lambda x: x[1:])
    with pytest.raises(jitind.CallbackError, match="shape rule"):
        attempt(lambda x: x.shape, np.negative)
    with pytest.raises(jitind.DTypeError, match="dtype and rank"):
        jitind.CustomOp("test_faulty", lambda x: x)(jitind.Graph().input("x", None))
    with pytest.raises(jitind.ArgumentError, match="no custom op is named"):
        run(lambda g, x: g.custom("unheard_of", [x]), X)
