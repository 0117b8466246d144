"""The example plug-ins' devices, from jitind.jit and from graphs."""

import os
import subprocess
import sys

import jitind
import numpy as np
import pytest
from plugins import EXTENSION, load_examples, multiply_and_add

pytestmark = pytest.mark.usefixtures(load_examples.__name__)


def filled():
    return [np.full((2, 16), value, np.float32) for value in (1, 2, 3)]


@pytest.mark.parametrize("device, mark", [("extension", '"extension"'), ("scalar", "scalar_0")])
def test_jit_takes_arrays_there_and_back(device, mark):
    jitted = jitind.jit(multiply_and_add, device=device)
    result = jitted(*filled())
    assert type(result) is np.ndarray and result.shape == (2, 16) and (result == 5).all()
    (program,) = jitted.programs
    assert mark in program.sources[0]
    assert program.metrics()["kernel_launches"] == 1


def test_results_stay_where_an_input_is():
    a, b, c = filled()
    result = jitind.jit(multiply_and_add, device="extension")(
        jitind.to_device(a, "extension"), b, c
    )
    assert result.device == "extension"
    assert (jitind.to_device(result, "cpu") == 5).all()
    with pytest.raises(jitind.UnsupportedError, match="extension"):
        np.from_dlpack(result)


def test_jit_has_numbers_large_constants_updates_and_scalar_results():
    table = np.arange(200.0)

    def step(x, scale):
        x[:, ::2] += table * scale
        return x.sum()

    x, expected = np.ones((400, 3)).T, np.ones((3, 400))
    with jitind.using_settings(device="extension"):
        jitted = jitind.jit(step)
        assert jitted(x, 0.5) == step(expected, 0.5)
        assert jitted(jitind.to_device(x, "extension"), 0.0) == expected.sum()
    np.testing.assert_array_equal(x, expected)


def test_an_update_that_is_copied_back_counts_a_version():
    torch = pytest.importorskip("torch", minversion="2.10")
    x = torch.ones(3)
    jitind.jit(lambda x: np.negative(x, out=x), device="extension")(x)
    assert (x.tolist(), x._version) == ([-1, -1, -1], 1)


def test_a_bad_index_is_reported():
    with pytest.raises(jitind.OutOfRangeError, match="index 7"):
        jitind.jit(lambda x, i: x[i], device="scalar")(np.ones(3), np.array([7]))


def test_a_graph_takes_only_tensors_on_its_device():
    g = jitind.Graph()
    g.output("y", -g.input("x", jitind.f32, "2, 16"))
    program = g.compile(device="extension")
    (y,) = program(jitind.to_device(filled()[1], "extension"))
    assert (jitind.to_device(y, "cpu") == -2).all()
    with pytest.raises(jitind.ArgumentError, match='is on "cpu"'):
        program(filled()[1])


def test_plugins_are_listed_and_bad_ones_are_errors(tmp_path):
    assert {"cpu", "cuda", "extension", "scalar"} <= set(jitind.list_devices())
    assert str(EXTENSION) in jitind.get_setting("plugins")
    with pytest.raises(jitind.FileError, match=r"absent\.so"):
        jitind.load_plugin(tmp_path / "absent.so")
    with pytest.raises(jitind.UnsupportedError, match='no device named "extention"'):
        jitind.jit(multiply_and_add, device="extention")(*filled())


def test_a_setting_is_enough_to_load_one():
    script = (
        "import jitind, numpy, sys\n"
        "f = jitind.jit(lambda x: x + numpy.ones(99), plugins=sys.argv[1], device='extension')\n"
        "print(f(numpy.ones(99)).sum())"
    )
    command = [sys.executable, "-c", script, os.path.relpath(EXTENSION)]
    assert subprocess.check_output(command, text=True) == "198.0\n"
