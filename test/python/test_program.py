"""Running programs from Python: arrays in and out, lifetimes, callbacks, threads and counters."""

import array
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import jitind
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def compile_one(build, dtype=jitind.f64, shape="n", **settings):
    g = jitind.Graph()
    g.output("y", build(g, g.input("x", dtype, shape)))
    return g.compile(**settings)


def compile_extern():
    def build(g, x):
        return g.extern_result(g.extern("host", [x + 1]), jitind.f64, x.shape) * 2

    return compile_one(build)


class OnlyDLPack:
    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **keywords):
        return self.source.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


class OnlyOldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


# ---- Arrays


@pytest.mark.parametrize("code", "?bhilqBHILefd")
def test_dtypes(code):
    x = np.array([[0, 1], [1, 1]], code)
    (y,) = compile_one(lambda g, x: g.flip(x, [1]), None, None)(x)
    assert type(y) is np.ndarray
    assert y.flags.writeable
    assert_array_equal(y, x[:, ::-1], strict=True)


def test_layouts():
    program = compile_one(lambda g, x: x * 2, shape="m, n")
    x = np.arange(12.0).reshape(3, 4)
    for view in x, x.T, x[::-1, 1::2], np.broadcast_to(x[0], (5, 4)), x[:0]:
        assert_array_equal(program(view)[0], view * 2, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, jitind.Tensor, OnlyDLPack, OnlyOldDLPack])
def test_inputs_are_not_copied(wrap):
    g = jitind.Graph()
    x = g.input("x", jitind.f64, "n")
    g.update(x, x + 1)
    data = np.zeros(4)
    references = sys.getrefcount(data)
    assert g.compile()(wrap(data[::2])) == ()
    assert_array_equal(data, [1, 0, 1, 0])
    assert sys.getrefcount(data) == references


def test_outputs_are_not_copied_and_outlive_the_program():
    (y,) = compile_one(lambda g, x: -x)(array.array("d", [1, 2]))
    gc.collect()
    assert not y.flags.owndata
    assert_array_equal(y, [-1, -2])


def test_a_tensor_lends_its_memory():
    x = np.arange(6.0).reshape(2, 3).T
    tensor = jitind.Tensor(x)
    assert (tensor.dtype, tensor.shape, tensor.strides) == (jitind.f64, (3, 2), (1, 3))
    for view in np.asarray(tensor), np.from_dlpack(tensor), np.from_dlpack(OnlyOldDLPack(tensor)):
        assert np.shares_memory(view, x)
        assert_array_equal(view, x)
    with pytest.raises(BufferError, match="not contiguous"):
        array.array("d").frombytes(tensor)
    x.flags.writeable = False
    assert not np.asarray(jitind.Tensor(x)).flags.writeable


def test_bf16_comes_back_as_a_tensor():
    (half,) = compile_one(lambda g, x: g.cast(x, jitind.bf16))(np.array([1.5]))
    assert (type(half), half.dtype) == (jitind.Tensor, jitind.bf16)
    assert_array_equal(compile_one(lambda g, x: g.cast(x, float), jitind.bf16)(half)[0], [1.5])


def test_numbers_and_many_inputs():
    g = jitind.Graph()
    numbers = [True, 2**60 + 1, 0.1, *range(50)]
    for place, number in enumerate(numbers):
        g.output(f"y{place}", g.input_scalar(f"x{place}", type(number)))
    assert [y.item() for y in g.compile()(*numbers)] == numbers


def test_torch_tensors():
    torch = pytest.importorskip("torch", minversion="2.10")
    g = jitind.Graph()
    x = g.input("x", jitind.f32, "n")
    g.output("y", g.cast(x, jitind.bf16))
    g.update(x, x * 2)
    program = g.compile()
    data = torch.arange(4.0)
    (y,) = program(data[1::2])
    assert (y.dtype, y.tolist(), data.tolist()) == (torch.bfloat16, [1, 3], [0, 2, 2, 6])
    program.return_as(torch.Tensor)
    assert torch.is_tensor(program(np.ones(2, np.float32))[0])


def add_in_place(x, step):
    x += step


def compile_add_in_place():
    g = jitind.Graph()
    x = g.input("x", jitind.f32, "n")
    g.update(x, x + g.input("step", jitind.f32, "n"))
    return g.compile()


@pytest.mark.parametrize("make", [compile_add_in_place, lambda: jitind.jit(add_in_place)])
def test_autograd_notices_an_update(make):
    torch = pytest.importorskip("torch", minversion="2.10")
    update, w = make(), torch.ones(4, requires_grad=True)
    x, step = torch.ones(4), torch.ones(4)
    stale, sound = (w * x).sum(), (w * step).sum()
    update(x[2:], step[2:])
    assert (x.tolist(), x._version, step._version) == ([1, 1, 2, 2], 1, 0)
    sound.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()
    with torch.inference_mode():
        unversioned = torch.ones(4)
    update(unversioned, step)
    update(jitind.Tensor(unversioned), step)
    assert unversioned.tolist() == [3] * 4


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ([], jitind.ArgumentError, "input"),
        ([[1.0]], jitind.DTypeError, "list"),
        ([np.zeros(2, np.float32)], jitind.DTypeError, "f32"),
        ([np.zeros(2, complex)], jitind.DTypeError, "no dtype"),
        ([np.zeros(2, ">f8")], jitind.DTypeError, "no dtype"),
        ([np.zeros((2, 2))], jitind.ShapeError, "rank"),
        ([np.zeros((1,) * 17)], jitind.ShapeError, "at most 16"),
        ([np.zeros(2, "f8, i4")["f0"]], jitind.ArgumentError, "whole number of elements"),
        ([np.zeros(17, np.uint8)[1:].view(float)], jitind.ArgumentError, "not aligned"),
        ([np.frombuffer(bytes(16))], jitind.ArgumentError, "read-only"),
        ([2**64], OverflowError, "too big"),
    ],
)
def test_bad_inputs(inputs, error, message):
    program = compile_one(lambda g, x: g.update(x, -x) or x)
    with pytest.raises(error, match=message):
        program(*inputs)


def test_errors_of_kernels():
    program = compile_one(lambda g, x: g.index(x, [6 // x]), jitind.i64)
    with pytest.raises(IndexError):
        program(np.array([1, 6]))
    with pytest.raises(ZeroDivisionError):
        program(np.array([0, 6]))


def test_weights_live_as_long_as_they_are_bound():
    weight = np.array([2.0])
    alive = weakref.ref(weight)
    program = compile_one(lambda g, x: x * g.parameter("w", alive()))
    weight[0] = 3
    del weight
    gc.collect()
    assert_array_equal(program(np.ones(1))[0], [3])
    program.bind("w", np.array([5.0]))
    assert_array_equal(program(np.ones(1))[0], [5])
    del program
    assert alive() is None


# ---- Callbacks


def test_a_lazily_negated_tensor_is_refused():
    torch = pytest.importorskip("torch", minversion="2.10")
    program = compile_one(lambda g, x: g.abs(x) + x, jitind.f32)
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    with pytest.raises(jitind.UnsupportedError, match="resolve_neg"):
        program(negated)
    assert program(negated.resolve_neg())[0].tolist() == [0, 0]


def test_names_that_are_not_utf8_can_be_read():
    g = jitind.Graph()
    g.output("y", -g.input("NAME", jitind.f64, "?"))
    program = jitind.Graph.from_text(g.to_text().replace("NAME", "\\xff")).compile()
    program(np.ones(2))
    program(np.ones(3))
    assert program.input_names == ("\\xff",)
    assert "\\xff" in program.sources[0] and "\\xff" in program.reasons[1]


def test_an_extern_is_called_and_counted():
    program, kept = compile_extern(), []
    program.bind_extern("host", lambda x: kept.append(x) or x[::-1])
    before = jitind.metrics()["fallback_calls"]
    assert_array_equal(program(np.array([1.0, 2.0]))[0], [6, 4])
    program(np.zeros(2))
    assert_array_equal(kept, [[2, 3], [1, 1]])
    assert jitind.metrics()["fallback_calls"] - before == program.metrics()["fallback_calls"] == 2


def test_an_extern_may_run_programs():
    program, inner = compile_extern(), compile_one(lambda g, x: x * 10)
    program.bind_extern("host", inner)
    assert_array_equal(program(np.ones(1))[0], [40])


def test_an_externs_exception_propagates():
    def fail(x):
        raise KeyboardInterrupt("stop")

    program = compile_extern()
    program.bind_extern("host", fail)
    with pytest.raises(KeyboardInterrupt, match="stop") as caught:
        program(np.ones(1))
    assert caught.traceback[-1].name == "fail"
    program.bind_extern("host", np.negative)
    assert_array_equal(program(np.ones(1))[0], [-4])


@pytest.mark.parametrize("host", [np.sum, np.float32, lambda x: x[1:], lambda x: (x, x)])
def test_an_externs_results_are_checked(host):
    program = compile_extern()
    program.bind_extern("host", host)
    with pytest.raises(jitind.CallbackError, match="'host' returned"):
        program(np.ones(3))


# ---- Threads and counters


def test_the_gil_is_released_while_kernels_run():
    """With switching all but off, the other thread can run only if a call lets go of the GIL."""
    program = compile_one(lambda g, x: g.cumsum(x, 0), threads=1)
    x, go, ran = np.ones(1 << 20), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    program(x)
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        ran_meanwhile = any(program(x) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


def test_threads_share_a_program_while_it_is_rebound():
    program = compile_extern()

    def work(size):
        program.bind_extern("host", lambda x: -x)
        return program(np.ones(size))[0].sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == [-4 * size for size in range(200)]


def test_metrics_and_settings_of_a_program(tmp_path):
    def run(**settings):
        program = compile_one(lambda g, x: g.exp(x) + 1, cache_dir=tmp_path, **settings)
        program(np.ones(100))
        assert len(program.sources) == len(program.reasons) == 1
        counts = program.metrics()
        return [counts[name] for name in ("kernel_launches", "compiles", "cache_hits")]

    before = jitind.metrics()
    assert [run(), run(), run(fuse=False)] == [[1, 1, 0], [1, 0, 1], [2, 1, 0]]
    assert jitind.metrics()["kernel_launches"] - before["kernel_launches"] == 4
