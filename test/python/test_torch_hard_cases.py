"""The hard cases through torch.compile, with no fallback."""

import pytest
from hard_cases import CASES, RAISES, RELATIVE_ONLY
from torch_support import assert_same, on_jitind, through_dynamo

SHAPES = pytest.mark.parametrize("dynamic", [None, True], ids=["automatic", "dynamic"])


@SHAPES
@pytest.mark.parametrize("name", CASES)
def test_case(name, dynamic):
    # Each side makes its own inputs: a clone would lose their strides, offsets and aliasing.
    (function, calls), (eager, eager_calls) = CASES[name](), CASES[name]()
    compiled = through_dynamo(function, dynamic)
    atol = 0 if name in RELATIVE_ONLY else 1e-5
    actual, expected = [], []
    for inputs, eager_inputs in zip(calls, eager_calls, strict=True):
        with on_jitind():
            actual.append(compiled(*inputs))
        expected.append(eager(*eager_inputs))
        assert_same(inputs, eager_inputs, atol=atol)
    # Compared only now, in case a later call wrote over an earlier result.
    assert_same(actual, expected, atol=atol)


@SHAPES
@pytest.mark.parametrize("name", RAISES)
def test_case_that_raises(name, dynamic):
    function, (*good, bad) = RAISES[name]()
    compiled = through_dynamo(function, dynamic)
    for inputs in good:
        with on_jitind():
            assert_same(compiled(*inputs), function(*inputs))
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(*bad)
    with pytest.raises(eager.type):
        compiled(*bad)
    with on_jitind():
        assert_same(compiled(*good[0]), function(*good[0]))
