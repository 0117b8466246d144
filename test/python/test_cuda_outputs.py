"""Outputs that a call writes to again, on a GPU where there is one and on the CPU."""

import concurrent.futures
import os
import threading

import jitind
import numpy as np
import pytest
import torch
from torch import nn
from torch_support import assert_same

HAS_GPU = torch.cuda.is_available() or bool(os.environ.get("TEST_NEEDS_GPU"))
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="PyTorch has no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def reversing(device):
    """Its answers are wrong if an output shares memory with the input or with the other."""
    g = jitind.Graph()
    x = g.input("x", jitind.f32, "n, 2")
    g.output("y", g.flip(x, [0]) + g.parameter("p", torch.zeros(1, 2, device=device)))
    g.output("z", -x)
    program = g.compile(device=device)
    program.reuse_outputs()
    return program


def call(program, x, offset=0):
    before = x.clone()
    y, z = program(x)
    assert_same((x, y, z), (before, before.flip(0) + offset, -before))
    return y, z


def test_outputs_are_reused_while_their_shapes_match(device):
    program = reversing(device)
    first, second = (call(program, torch.randn(300, 2, device=device)) for _ in range(2))
    assert first[0] is second[0] and first[1] is second[1]
    kept = first[0].clone()
    shorter = call(program, torch.randn(7, 2, device=device))
    assert shorter[0] is call(program, torch.randn(7, 2, device=device))[0]
    assert torch.equal(first[0], kept)
    program.reuse_outputs(False)
    assert shorter[0] is not call(program, torch.randn(7, 2, device=device))[0]


def test_an_output_that_is_fed_back_or_bound_is_left_alone(device):
    program = reversing(device)
    y, z = call(program, torch.randn(300, 2, device=device))
    again = call(program, y)
    assert again[0] is not y and again[1] is z
    _, z = call(program, torch.ones(1, 2, device=device))
    program.bind("p", z)
    for _ in range(3):
        call(program, torch.full((1, 2), 5.0, device=device), offset=-1)


@pytest.mark.parametrize(
    "change",
    [
        lambda y, z: y.t_(),
        lambda y, z: y.resize_(1, 2),
        lambda y, z: y.set_(z),
        lambda y, z: setattr(y, "data", y.double()),
        lambda y, z: setattr(y, "data", y[:1].expand(2, 2)),
        lambda y, z: setattr(y, "data", y.cpu().clone()),
    ],
)
def test_an_output_that_its_owner_changed_is_looked_at_afresh(device, change):
    program = reversing(device)
    change(*call(program, torch.randn(2, 2, device=device)))
    call(program, torch.randn(2, 2, device=device))


def test_numpy_gets_its_own_arrays_and_keeps_a_frozen_one():
    program, x = reversing("cpu"), np.float32([[1, 2], [3, 4]])
    program(torch.from_numpy(x))
    y, z = program(x)
    y.flags.writeable = False
    again = program(x * 2)
    assert type(y) is np.ndarray and again[1] is z
    assert y.tolist() == [[3, 4], [1, 2]] and again[0].tolist() == [[6, 8], [2, 4]]


def test_no_thread_overwrites_anothers_outputs(device):
    program = reversing(device)

    def work(number):
        x = torch.full((50, 2), float(number), device=device)
        return [call(program, x) for _ in range(30)][-1][0]

    results = []
    for numbers in ([0, 1, 2], [3], [4]):  # a later thread may get an earlier one's id
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            barrier = threading.Barrier(len(numbers))
            results += pool.map(lambda n, b=barrier: (b.wait(), work(n))[1], numbers)
    assert [y.unique().tolist() for y in results] == [[0], [1], [2], [3], [4]]


@needs_gpu
def test_no_stream_overwrites_anothers_outputs():
    program, x = reversing("cuda"), torch.randn(300, 2, device="cuda")
    y, _ = call(program, x)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert call(program, x)[0] is not y


def test_a_compiled_model_reuses_outputs_only_in_inference(device):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).to(device)
    a, b = torch.randn(2, 3, 4, device=device)
    compiled = jitind.compile(model, a, reuse_outputs=True)
    with torch.no_grad():
        y = compiled(a)
        assert compiled(b) is y
        assert_same(y, model(b))
        assert_same(compiled(y), model(model(b)))
    assert_same(
        *(torch.autograd.grad((f(a) * f(b)).sum(), model[0].weight) for f in (compiled, model))
    )
