"""How `jit` treats arguments and results, when it traces again, and what it refuses."""

import collections
import math

import jitind
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

Pair = collections.namedtuple("Pair", "left right")


def variants(function):
    return sum(len(program.sources) for program in function.programs)


def test_many_shapes_and_scalars_cost_one_trace_and_few_compiles():
    def softmax(x, temperature):
        exponentials = np.exp((x - x.max(-1, keepdims=True)) / temperature)
        return exponentials / exponentials.sum(-1, keepdims=True)

    jitted = jitind.jit(softmax)
    for size in range(2, 40):
        x = np.random.default_rng(size).random((size, 50 - size), np.float32)
        assert_allclose(jitted(x, size / 7), softmax(x, size / 7), rtol=1e-5, strict=True)
    assert len(jitted.programs) == 1
    assert variants(jitted) <= 4
    assert jitted.programs[0].metrics()["kernel_launches"] >= 38


def test_only_the_axes_that_python_reads_are_fixed():
    jitted = jitind.jit(lambda x: x / math.sqrt(x.shape[1] * 4))
    for shape in (2, 4), (3, 4), (9, 4), (2, 9), (5, 9), (7, 4):
        assert_allclose(jitted(np.ones(shape)), np.full(shape, 0.5 / math.sqrt(shape[1])))
    assert len(jitted.programs) == 2


def test_nested_arguments_and_results():
    @jitind.jit
    def function(tree, *rest, scale=1):
        a, b = tree["key"]
        return {"sum": [a + b.left * scale, None], "rest": Pair(rest[0] - b.right, "text")}

    x = np.ones(2)
    result = function({"key": [x, Pair(x * 2, 3)]}, x, scale=5)
    assert_array_equal(result["sum"][0], [11, 11])
    assert_array_equal(result["rest"].left, [-2, -2])
    assert (result["sum"][1], result["rest"].right) == (None, "text")


def test_keywords_and_keys_in_any_order():
    jitted = jitind.jit(lambda a, b: a - b["x"] * b["y"])
    x = np.ones(1)
    assert jitted(a=x, b={"x": x, "y": 3}) == jitted(b={"y": 3, "x": x}, a=x) == -2


def test_an_updated_argument_comes_back_as_itself():
    @jitind.jit
    def bump(x, counter):
        x += 1
        counter += 1
        return x

    x, counter = np.zeros(4), np.array(5)
    view = x[::2]
    assert bump(view, counter) is view
    assert (x.tolist(), counter) == ([1, 0, 1, 0], 6)


def test_static_arguments():
    @jitind.jit(static=("axis", "fill"))
    def function(x, axis, fill, negate=False):
        total = x.sum(axis) * fill
        return -total if negate else total

    x = np.array([[1, 2], [3, 4]])
    assert_array_equal(function(x, 0, 1), np.array([4, 6]), strict=True)
    assert_array_equal(function(x, 0, 1.0), np.array([4.0, 6.0]), strict=True)
    assert_array_equal(function(x, fill=1, axis=1, negate=True), [-3, -7])
    assert np.signbit([function(x, (0, 1), 0.0), function(x, (0, 1), -0.0)]).tolist() == [0, 1]
    with pytest.raises(jitind.ArgumentError, match="no parameter 'axes'"):
        jitind.jit(lambda x, axis: x, static="axes")


def test_methods_and_nested_calls():
    double = jitind.jit(lambda x: x * 2)

    class Model:
        def __init__(self, size):
            self.weight = np.arange(size, dtype=np.float32)

        @jitind.jit(static="self")
        def apply(self, x):
            return double(x) + self.weight

    for size in 3, 1000:
        assert_array_equal(Model(size).apply(np.float32(1)), np.arange(size) + 2)
    assert double.programs == []


def test_arrays_that_are_closed_over_are_copied_when_traced():
    scratch = np.zeros(100)

    @jitind.jit
    def function(x):
        for number in 1, 2:
            scratch[:] = number
            x = x + scratch
        return x

    assert_array_equal(function(np.zeros(100)), np.full(100, 3))


def test_settings():
    fused, unfused = (jitind.jit(lambda x: np.exp(x) + 1, fuse=fuse) for fuse in (True, False))
    assert_allclose(fused(np.ones(9)), unfused(np.ones(9)))
    assert [one.programs[0].metrics()["kernel_launches"] for one in (fused, unfused)] == [1, 2]


def test_torch_tensors_follow_numpys_rules():
    torch = pytest.importorskip("torch", minversion="2.10")
    result = jitind.jit(lambda x: x / len(x))(torch.tensor([1, 2]))
    assert (result.dtype, result.tolist()) == (torch.float64, [0.5, 1])


def write_through_reshape(x, n):
    x.reshape(-1)[0] = 1


def read_stale_reshape(x, n):
    flat = x.ravel()
    x += 1
    return flat


def accumulate_into_numpy(x, n):
    total = np.zeros(3)
    total += x


def narrow_in_place(x, n):
    whole = x.astype(int)
    whole += x


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, n: x if x.sum() > 0 else -x, jitind.TraceError, "control flow.*np.where"),
        (lambda x, n: x if n > 0 else -x, jitind.TraceError, r"control flow.*static=\.\.\."),
        (lambda x, n: [x for _ in range(n)], jitind.TraceError, "static="),
        (lambda x, n: x.sum(n), jitind.TraceError, "static="),
        (lambda x, n: math.exp(x[0]), jitind.TraceError, "as a number"),
        (lambda x, n: x.item(), jitind.TraceError, "as a number"),
        (lambda x, n: len(x[x > 0]), jitind.TraceError, "not known until"),
        (lambda x, n: np.array([x, x]), jitind.TraceError, "np.stack"),
        (accumulate_into_numpy, jitind.TraceError, "ordinary array"),
        (lambda x, n: np.fft.fft(x), jitind.UnsupportedError, "numpy.fft.fft"),
        (lambda x, n: np.gcd(n, n), jitind.UnsupportedError, "gcd"),
        (lambda x, n: x.view(int), jitind.UnsupportedError, "ndarray.view"),
        (lambda x, n: x.sum(where=x > 0), jitind.UnsupportedError, "sum.*'where'"),
        (lambda x, n: np.exp(x, where=True), jitind.UnsupportedError, "numpy.exp.*'where'"),
        (lambda x, n: x * 1j, jitind.DTypeError, "complex128"),
        (lambda x, n: {x.ndim}, jitind.UnsupportedError, "cannot return a set"),
        (write_through_reshape, jitind.UnsupportedError, "reshape"),
        (read_stale_reshape, jitind.UnsupportedError, "reshape"),
        (narrow_in_place, TypeError, "from float64 to int64"),
        (lambda x, n: np.broadcast_to(x, (2, 3)).fill(0), ValueError, "read-only"),
        (lambda x, n: x + np.ones(4), ValueError, "do not broadcast"),
        (lambda x, n: x[np.ones(4, bool)], ValueError, "boolean index"),
        (lambda x, n: x[0, 0], IndexError, "too many indices"),
        (lambda x, n: x[[3]], IndexError, "index"),
        (lambda x, n: x[x], IndexError, "integer"),
    ],
)
def test_refusals(function, error, message):
    x = np.ones(3)
    with pytest.raises(error, match=message):
        jitind.jit(function)(x, 0)
    assert_array_equal(x, np.ones(3))


@pytest.mark.parametrize("argument", [object(), 1j, np.ma.ones(2)])
def test_refused_arguments(argument):
    with pytest.raises(jitind.UnsupportedError, match=type(argument).__name__):
        jitind.jit(lambda x: x)(argument)


def test_a_change_to_a_container_is_refused():
    @jitind.jit
    def step(weights):
        weights["w"] = weights["w"] + 1

    with pytest.raises(jitind.UnsupportedError, match="a list or a dict"):
        step({"w": np.ones(1)})
