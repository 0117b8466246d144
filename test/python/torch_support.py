"""Compiles through the PyTorch front doors in such a way that no test can pass in eager."""

import contextlib
import importlib.metadata

import jitind
import torch
from jitind.torch.backend import backend
from torch.utils._pytree import tree_flatten

# A build folder on PYTHONPATH has no entry point; an installed package has.
if "jitind" not in importlib.metadata.entry_points(group="torch_dynamo_backends").names:
    torch._dynamo.register_backend(backend, name="jitind")
torch._dynamo.config.fail_on_recompile_limit_hit = True


def through_dynamo(model, dynamic=None, **options):
    torch._dynamo.reset()
    return torch.compile(model, backend="jitind", fullgraph=True, dynamic=dynamic, options=options)


def dynamo_graphs():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def variants():
    """How many programs or variants of them have been made, whether compiled or loaded."""
    counts = jitind.metrics()
    return counts["compiles"] + counts["cache_hits"]


@contextlib.contextmanager
def on_jitind(fallbacks=0):
    """Fails unless the block launches kernels, and calls back into PyTorch just so often."""
    before = jitind.metrics()
    yield
    after = jitind.metrics()
    assert after["kernel_launches"] > before["kernel_launches"]
    assert after["fallback_calls"] - before["fallback_calls"] == fallbacks


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """Structure, shapes, dtypes and values. Only floats get a tolerance, and NaN equals NaN."""
    (got, got_structure), (due, due_structure) = tree_flatten(actual), tree_flatten(expected)
    assert got_structure == due_structure
    for a, b in zip(got, due, strict=True):
        if torch.is_tensor(b):
            tolerance = (rtol, atol) if b.is_floating_point() else (0, 0)
            torch.testing.assert_close(a, b, rtol=tolerance[0], atol=tolerance[1], equal_nan=True)
        else:
            assert repr(a) == repr(b)


def assert_follows(compiled, model, *args, tolerance=(1e-4, 1e-5), **kwargs):
    """Calls both, and returns what the compiled one gave."""
    with on_jitind():
        actual = compiled(*args, **kwargs)
    assert_same(actual, model(*args, **kwargs), *tolerance)
    return actual
