"""torch.compile(backend="jitind"): sizes, scalars, mutation, layouts, randomness and options."""

import math

import jitind
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_support import (
    assert_follows,
    assert_same,
    dynamo_graphs,
    on_jitind,
    through_dynamo,
    variants,
)


def ramp(*shape):
    return torch.arange(math.prod(shape), dtype=torch.float32).reshape(shape)


def assert_one_compile(function, calls, tolerance=(0, 0)):
    compiled = through_dynamo(function, dynamic=True)
    before = dynamo_graphs(), variants()
    for inputs in calls:
        assert_follows(compiled, function, *inputs, tolerance=tolerance)
    assert (dynamo_graphs(), variants()) == (before[0] + 1, before[1] + 1)


# ---- Sizes and scalars


def test_length_mask():
    def mask(a):
        return ~(torch.arange(0, a.max()) < a.unsqueeze(1))

    lengths = [3, 1, 4], [7, 2, 9, 5, 40], [1, 1], [0, 0, 0]
    assert_one_compile(mask, [(torch.tensor(a),) for a in lengths])


def test_same_padding():
    def pad_same(x, kernel=5, stride=2):
        height, width = x.shape[-2:]
        rows = max((math.ceil(height / stride) - 1) * stride + kernel - height, 0)
        columns = max((math.ceil(width / stride) - 1) * stride + kernel - width, 0)
        if rows > 0 or columns > 0:
            x = functional.pad(
                x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
            )
        return x

    # Dynamo ties sizes that are equal in the first call, so that one is not square.
    shapes = (3, 24, 57, 64), (2, 24, 110, 110), (4, 24, 31, 18)
    assert_one_compile(pad_same, [(torch.randn(shape),) for shape in shapes])
    assert_one_compile(pad_same, [(torch.randn(2, 24, n, n),) for n in (110, 57, 64)])


def test_numbers_are_read_at_run_time():
    def function(x, count, scale):
        return x[:count] * scale + count

    assert_one_compile(function, [(ramp(9), 3, 0.5), (ramp(12), 7, -2.0), (ramp(20), 2, 1e9)])


def test_an_integer_too_large_for_a_size():
    assert_one_compile(lambda x, k: x * k, [(torch.arange(5), k) for k in (7, 2**62 + 3)])


def test_sizes_as_outputs():
    def function(x):
        found = x.nonzero()
        return found, found.shape[0], x.shape[0] * 2, x.shape[0] / 4, None

    assert_one_compile(function, [(ramp(n) % 3,) for n in (5, 11)])


def test_a_failed_check_raises_with_no_output_to_compute():
    def function(x):
        torch._check(x.sum().item() > 0)
        return x

    compiled = through_dynamo(function)
    assert_follows(compiled, function, torch.tensor([1, 2]))
    with pytest.raises(RuntimeError):
        compiled(torch.tensor([1, -2]))


# ---- Layouts


def shared_views(x):
    y = x + 1
    return y, y[1], y.transpose(0, 2), *y.split(2, 1)


LAYOUTS = {
    "permuted": lambda x: x.permute(2, 0, 3, 1) * 2,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last).relu(),
    "stepped": lambda x: (x + 1)[:, 1::2, -1],
    "expanded": lambda x: x.sum(1, keepdim=True).expand_as(x),
    "of_the_input": lambda x: (x[1:].flatten(1), x + 1),
    "shared": shared_views,
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_outputs_lie_in_memory_as_eagers_do(name, dynamic):
    def layout(x, outputs):
        tensors = [x, *outputs] if isinstance(outputs, tuple) else [x, outputs]
        memory = [tensor.untyped_storage().data_ptr() for tensor in tensors]
        return [(t.stride(), t.storage_offset()) for t in tensors], list(map(memory.index, memory))

    function = LAYOUTS[name]
    compiled = through_dynamo(function, dynamic)
    for x in ramp(3, 4, 5, 6), ramp(5, 4, 2, 7):
        assert layout(x, assert_follows(compiled, function, x)) == layout(x, function(x))


def test_a_permuted_output_can_be_written_to_in_training():
    def gradient(function):
        x = ramp(3, 4).requires_grad_()
        function(x).mul_(2).sum().backward()
        return x.grad

    with on_jitind():
        actual = gradient(through_dynamo(lambda x: x.t() * 3))
    assert_same(actual, gradient(lambda x: x.t() * 3))


@pytest.mark.parametrize("dynamic", [False, True])
def test_as_strided_sees_where_an_input_lies(dynamic):
    def function(x):
        return x.as_strided((2,), (1,), 5) * 2

    for compiled in through_dynamo(function, dynamic), jitind.compile(function, ramp(10)):
        for start in 0, 3, 2, 0:
            assert_follows(compiled, function, ramp(20)[start : start + 10])


def test_a_lazily_negated_input_is_refused():
    def function(x):
        return x + 1

    z = torch.randn(4, dtype=torch.complex64)
    for compiled in through_dynamo(function), jitind.compile(function, z.imag):
        assert_follows(compiled, function, z.imag)
        with pytest.raises(RuntimeError, match="resolve_neg"):
            compiled(z.conj().imag)


def misaligned(tensor):
    memory = bytearray(tensor.nbytes + 1)
    copy = torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)
    return copy.copy_(tensor)


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_tensors_at_odd_addresses(freeze):
    def function(x):
        return model(x.mul_(2))

    model = nn.Linear(6, 5)
    model.weight.data = misaligned(model.weight)
    compiled = through_dynamo(function, freeze=freeze)
    for _ in range(2):
        x, y = misaligned(ramp(4, 6)), ramp(4, 6)
        with on_jitind():
            assert_same((compiled(x), x), (function(y), y))
        model.weight.add_(1)


# ---- Mutation


def test_an_input_is_updated_in_place():
    def append(cache, row, position):
        cache[position : position + 1] = row
        return cache, cache[: position + 1].sum(0)

    compiled = through_dynamo(append, dynamic=True)
    cache, expected = torch.zeros(9, 4), torch.zeros(9, 4)
    for position in range(2, 6):
        row, version = torch.randn(1, 4), cache._version
        with on_jitind():
            outputs = compiled(cache, row, position)
        assert_same(outputs, append(expected, row, position))
        assert outputs[0] is cache
        assert cache._version > version


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_view_of_an_updated_input(dynamic):
    def function(x):
        x.add_(1)
        return x[1:, 2]

    x, eager_x = ramp(5, 4)[1:], ramp(5, 4)[1:]
    with on_jitind():
        view = through_dynamo(function, dynamic)(x)
    assert_same(view.mul_(2), function(eager_x).mul_(2))
    assert_same(x, eager_x)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "offsets", [(20, 3, 7, 20, 3), (3, 20, 7, 3)], ids=["apart", "overlapping"]
)
def test_inputs_begin_and_cease_to_overlap(offsets, dynamic):
    def function(a, b, scale):
        a.mul_(scale)
        return a + b

    compiled = through_dynamo(function, dynamic)
    for offset in offsets:
        x, y = ramp(50), ramp(50)
        with on_jitind():
            actual = compiled(x[2:12], x[offset : offset + 10], 1.5)
        assert_same((actual, x), (function(y[2:12], y[offset : offset + 10], 1.5), y))


def test_overlap_that_pytorch_cannot_see_is_refused():
    compiled = through_dynamo(lambda a, b: a.mul_(2) + b)
    memory = np.ones(9, np.float32)
    with pytest.raises(jitind.UnsupportedError, match="overlaps another"):
        compiled(torch.from_numpy(memory[:6]), torch.from_numpy(memory[3:]))


# ---- Random ops


def test_random_ops_follow_pytorchs_generator():
    compiled = through_dynamo(lambda x: (torch.rand_like(x), torch.rand_like(x)))
    x = torch.empty(4000)
    with on_jitind():
        torch.manual_seed(1)
        first, second = compiled(x), compiled(x)
        torch.manual_seed(1)
        assert_same(compiled(x), first, 0, 0)
    correlations = torch.corrcoef(torch.stack([*first, *second])) - torch.eye(4)
    assert correlations.abs().max() < 0.1
    assert abs(first[0].mean() - 0.5) < 0.03


def test_dropout_uses_one_mask_in_both_directions():
    x = torch.ones(2000, requires_grad=True)
    with on_jitind():
        y = through_dynamo(lambda x: functional.dropout(x, 0.25))(x)
        y.sum().backward()
    assert_same(x.grad, y)
    assert 400 < (y == 0).sum() < 600


# ---- Weights and options


@torch.no_grad()
def test_weights_are_live_by_default():
    model, x = nn.Linear(6, 5), torch.randn(4, 6)
    compiled = through_dynamo(model)
    assert_follows(compiled, model, x)
    model.weight.data.mul_(2)
    assert_follows(compiled, model, x)


@torch.no_grad()
def test_frozen_weights_follow_changes_and_other_instances(monkeypatch):
    bound = []
    bind = jitind.Program.bind
    monkeypatch.setattr(jitind.Program, "bind", lambda *args: bound.append(bind(*args)))
    compiled = through_dynamo(lambda model, x: model(x), freeze=True)
    model, other, x = nn.Linear(6, 5), nn.Linear(6, 5), torch.randn(4, 6)
    for instance in model, other, model, other:
        assert_follows(compiled, lambda model, x: model(x), instance, x)
    assert not bound
    model.load_state_dict(nn.Linear(6, 5).state_dict())
    assert_follows(compiled, lambda model, x: model(x), model, x)
    assert len(bound) == 2


def test_options_are_settings():
    def launches(**options):
        before = jitind.metrics()["kernel_launches"]
        through_dynamo(lambda x: x.sin().cos().exp(), **options)(ramp(8))
        return jitind.metrics()["kernel_launches"] - before

    assert (launches(), launches(fuse=False)) == (1, 3)
    with pytest.raises(RuntimeError, match="did you mean 'threads'"):
        launches(treads=1)
