"""PyTorch's CUDA tensors through the binding and both front doors. CPU eager has the answers."""

import copy
import math
import os

import jitind
import pytest
import torch
from hard_cases import CASES, RAISES, RELATIVE_ONLY
from test_torch_training import assert_trains_alike, cnn, gpt2
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only
from torch_support import assert_same, on_jitind, through_dynamo, variants

if not torch.cuda.is_available() and not os.environ.get("TEST_NEEDS_GPU"):
    pytest.skip("PyTorch has no GPU", allow_module_level=True)

GPU = "cuda"
SHAPES = pytest.mark.parametrize("dynamic", [None, True], ids=["automatic", "dynamic"])


def to_gpu(tree):
    """Moves whole storages, so that strides, offsets and shared memory survive."""
    storages, tensors = {}, {}

    def move(x):
        if id(x) not in tensors:
            storage = x.untyped_storage()
            if storage.data_ptr() not in storages:
                storages[storage.data_ptr()] = storage.to(device=GPU)
            moved = storages[storage.data_ptr()]
            empty = torch.empty(0, dtype=x.dtype, device=GPU)
            tensors[id(x)] = empty.set_(moved, x.storage_offset(), x.shape, x.stride())
        return tensors[id(x)]

    return tree_map_only(torch.Tensor, move, tree)


def to_cpu(tree):
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, tree)


def assert_follows_cpu(compiled, function, *inputs, tolerance=(1e-4, 1e-5)):
    with on_jitind():
        actual = compiled(*to_gpu(inputs))
    assert_same(to_cpu(actual), function(*inputs), *tolerance)
    return actual


def hold_up_the_stream():
    torch.cuda._sleep(10**9)


# ---- Training, which takes longest and so starts first


class OnGpu(nn.Module):
    """Looks like a CPU model from outside."""

    def __init__(self, model):
        super().__init__()
        self.compiled = through_dynamo(copy.deepcopy(model).to(GPU))

    def forward(self, x):
        return self.compiled(x.to(GPU)).cpu()

    def state_dict(self):
        return to_cpu(dict(super().state_dict()))


@pytest.mark.parametrize("make", [gpt2, cnn])
def test_training(make):
    torch.manual_seed(0)
    model, make_batch = make()
    assert_trains_alike(OnGpu(model), model, [make_batch(6), make_batch(6)])


@pytest.mark.parametrize("kernel", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_the_gradient_of_attention(kernel):
    def attend(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    def gradients(function, inputs):
        inputs = [x.requires_grad_() for x in inputs]
        return [x.float().cpu() for x in torch.autograd.grad(function(*inputs).sum(), inputs)]

    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 40, 64).half() for _ in range(3)]
    with sdpa_kernel(getattr(SDPBackend, kernel)), on_jitind():
        actual = gradients(through_dynamo(attend), to_gpu(inputs))
    assert_same(actual, gradients(attend, [x.float() for x in inputs]), 1e-2, 1e-2)


# ---- Hard cases and shapes


@SHAPES
@pytest.mark.parametrize("name", CASES)
def test_hard_case(name, dynamic):
    (function, calls), (eager, eager_calls) = CASES[name](), CASES[name]()
    compiled = through_dynamo(function, dynamic)
    atol = 0 if name in RELATIVE_ONLY else 1e-5
    actual, expected = [], []
    for inputs, eager_inputs in zip(to_gpu(calls), eager_calls, strict=True):
        with on_jitind(), torch.device(GPU):
            actual.append(compiled(*inputs))
        expected.append(eager(*eager_inputs))
        assert_same(to_cpu(inputs), eager_inputs, atol=atol)
    assert_same(to_cpu(actual), expected, atol=atol)
    jitind.synchronize()


@pytest.mark.parametrize("checked", [False, True], ids=["later", "checked"])
@pytest.mark.parametrize("name", RAISES)
def test_hard_case_that_raises(name, checked):
    function, (*good, bad) = RAISES[name]()
    compiled = through_dynamo(function, checked=checked)
    for inputs in good:
        assert_follows_cpu(compiled, function, *inputs)
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(*bad)

    def fail():
        compiled(*to_gpu(bad))
        if not checked:
            jitind.synchronize()

    with pytest.raises(eager.type):
        fail()
    assert_follows_cpu(compiled, function, *good[0])


def length_mask(a):
    return ~(torch.arange(0, a.max(), device=a.device) < a.unsqueeze(1))


def pad_same(x, kernel=5, stride=2):
    rows, columns = (max((math.ceil(n / stride) - 1) * stride + kernel - n, 0) for n in x.shape[2:])
    if rows > 0 or columns > 0:
        x = functional.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
    return x


@pytest.mark.parametrize(
    ("function", "make", "recipes"),
    [
        (length_mask, torch.tensor, ([3, 1, 4], [7, 2, 9, 5, 40], [1, 1], [0, 0, 0])),
        (pad_same, torch.randn, ((3, 24, 57, 64), (2, 24, 110, 110), (4, 24, 31, 18))),
    ],
)
def test_one_compile_serves_every_shape(function, make, recipes):
    compiled, before = through_dynamo(function, dynamic=True), variants()
    for recipe in recipes:
        assert_follows_cpu(compiled, function, make(recipe), tolerance=(0, 0))
    assert variants() == before + 1


# ---- Streams and memory


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 8), nn.Softmax(0))


DOORS = pytest.mark.parametrize(
    "door",
    [through_dynamo, lambda model: jitind.compile(model, torch.ones(4, 16, device=GPU))],
    ids=["torch.compile", "jitind.compile"],
)


@DOORS
@torch.no_grad()
def test_a_run_is_on_the_current_stream_and_does_not_wait(door):
    model, x = mlp(), torch.randn(4, 16)
    compiled, stream = door(mlp().to(GPU)), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        source = x.to(GPU)
        for _ in range(4):
            given = torch.zeros_like(source)
            actual = compiled(given)
        hold_up_the_stream()
        actual = compiled(given.copy_(source))
        assert not stream.query()
        assert_same(actual.cpu(), model(x))


@DOORS
@torch.no_grad()
def test_outputs_are_pytorchs_own(door):
    compiled, x = door(mlp().to(GPU)), torch.ones(4, 16, device=GPU)
    first, before = compiled(x), torch.cuda.memory_allocated()
    second = compiled(x)
    assert torch.cuda.memory_allocated() > before
    assert second.data_ptr() != first.data_ptr()
    assert second.untyped_storage().resizable()


@DOORS
@torch.no_grad()
def test_pytorch_can_capture_a_run(door):
    model, x = mlp(), torch.randn(4, 16)
    compiled, given = door(mlp().to(GPU)), torch.zeros(4, 16, device=GPU)
    compiled(given)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = compiled(given)
    given.copy_(x)
    graph.replay()
    assert_same(actual.cpu(), model(x))


def test_a_graph_may_hold_cpu_tensors_too():
    def function(x, scale, shift):
        y = x * scale + shift.to(x.device)
        return y, y.cpu() + shift

    x, scale, shift = torch.randn(3, 4), torch.tensor(2.5), torch.randn(4)
    with on_jitind():
        there, here = through_dynamo(function)(x.to(GPU), scale, shift)
    assert (there.device.type, here.device.type) == (GPU, "cpu")
    assert_same((there.cpu(), here), function(x, scale, shift))


def test_a_fallback_gets_cuda_tensors():
    def function(x):
        return torch.linalg.matrix_exp(x * 0.5).sin()

    x = torch.randn(5, 5)
    compiled = through_dynamo(function, implicit_fallbacks=True)
    with pytest.warns(Warning, match="runs in PyTorch"), on_jitind(fallbacks=1):
        assert_same(compiled(x.to(GPU)).cpu(), function(x))


def test_a_program_takes_and_updates_cuda_tensors_in_place():
    g = jitind.Graph()
    x = g.input("x", jitind.f32, "n")
    g.update(x, x + 1)
    g.output("y", g.cast(x * 2, jitind.bf16))
    program, given = g.compile(device="cuda"), torch.arange(6.0, device=GPU)
    (y,) = program(given[::2])
    assert (y.dtype, y.is_cuda, y.tolist()) == (torch.bfloat16, True, [0, 4, 8])
    assert given.tolist() == [1, 1, 3, 3, 5, 5]
    (own,) = program(jitind.Tensor(given))
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.from_dlpack(own).tolist() == [2, 2, 6, 6, 10, 10]
    with pytest.raises(jitind.ArgumentError, match='must be on "cuda"'):
        program(given.cpu())


def test_running_out_of_memory_is_pytorchs_error():
    g = jitind.Graph()
    x = g.input("x", jitind.f32, "n")
    g.output("y", g.unsqueeze(x, 1) * x)
    program = g.compile(device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        program(torch.ones(2**21, device=GPU))
    assert program(torch.ones(2, device=GPU))[0].tolist() == [[1, 1], [1, 1]]
