"""Profiles and reasons through both of PyTorch's front doors."""

import jitind
import pytest
import torch
from jitind.torch.backend import backend


def test_torch_compile_is_profiled_and_explained(capfd):
    def f(x, flag):
        return torch.relu(x @ x.T) if flag else x.softmax(1)

    compiled = torch.compile(f, backend=backend, options={"log_recompiles": True})
    with jitind.profile() as profile:
        compiled(torch.ones(4, 8), True)
        compiled(torch.ones(4, 8), False)
    first, second = profile.programs.values()
    (product,) = [kernel for kernel in profile.kernels if kernel.program == first.number]
    assert {"matmul", "relu"} <= set(product.ops)
    assert product.flops == 2 * 4 * 4 * 8 + 4 * 4
    assert first.reasons == ("the first run",)
    assert "Dynamo" in second.reasons[0] and "flag" in second.reasons[0]
    assert f"jitind: recompiling: {second.reasons[0]}" in capfd.readouterr().err
    assert "softmax" in second.to_dot()


def test_compiled_model_says_why_it_compiled_again():
    model = torch.nn.Sequential(torch.nn.Linear(8, 4))
    x = torch.ones(2, 8)
    with torch.no_grad():
        compiled = jitind.compile(model, x)
        compiled(x)
    with jitind.profile() as profile:
        compiled(x).sum().backward()
    assert profile.runs == len(profile.programs) == 2
    assert compiled.reasons == ["the first run", "the tensors that need gradients are not the same"]
    model[0].weight = torch.nn.Parameter(torch.ones(3, 8))
    model[0].bias = None
    with torch.no_grad():
        compiled(x)
    assert compiled.reasons == ["part of the model was replaced"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
@pytest.mark.parametrize("size", [1 << 10, 1 << 20, 1 << 26])
def test_gpu_kernels_are_timed_with_events(size):
    """Prints the times beside those of PyTorch's profiler, which has them from CUPTI."""
    x = torch.ones(size, device="cuda")
    compiled = jitind.compile(lambda x: x.sin() + 1, x)
    compiled(x)
    with torch.cuda.stream(torch.cuda.Stream()), jitind.profile() as profile:
        results = [compiled(x) for _ in range(20)]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
        for _ in range(20):
            compiled(x)
        torch.cuda.synchronize()
    times = [event.device_time for event in theirs.events() if event.name.startswith("kernel_")]
    print(f"\n{profile}CUPTI's least, in us: {min(times, default=None)}")
    (kernel,) = profile.kernels
    assert (kernel.device, kernel.calls, kernel.bytes) == ("cuda", 20, 20 * 8 * size)
    assert kernel.least_ns > 0
    torch.testing.assert_close(results[-1], x.sin() + 1)
