"""Ops of your own, and code of your own for jitind's ops. See docs/custom-ops.md."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jitind import _custom
from jitind._enums import DType
from jitind.dtypes import DTypeLike
from jitind.errors import ArgumentError, CallbackError, DTypeError
from jitind.graph import PYTHON_OPS, Graph
from jitind.settings import get_setting, using_settings
from jitind.tracing.array import Array, as_array, is_weak
from jitind.tracing.dispatch import Traced
from jitind.tracing.number import Number
from jitind.tracing.trace import Trace
from jitind.values import Operand, Size, Value


def override(op: str, expression: str | None, device: str | None = None) -> None:
    """Has programs that are compiled from now on compute scalar C in place of a pointwise op.

    None goes back to the op's own code. The device is by default that of the settings.
    """
    _custom.override(device, op, expression)


@contextlib.contextmanager
def overriding(op: str, expression: str | None, device: str | None = None) -> Iterator[None]:
    """An override, for all threads, until the end of a `with` block."""
    with using_settings(overrides=get_setting("overrides")):
        override(op, expression, device)
        yield


def expression(text: str, *operands: Any, dtype: DTypeLike = DType.ANY) -> Any:
    """Scalar C as a pointwise op, on the values of a Graph or the arrays of a `jit` function."""
    outputs = _record(lambda g, values: [g.expression(text, values, dtype)], operands)
    if outputs is None:
        raise ArgumentError("an expression needs a value of a graph, or an array that jit traces")
    return outputs[0]


class CustomOp:
    """A Python function that compiled programs call by name. Making one registers it, in place of
    any earlier CustomOp of that name.

    `rule(*values)` gives the type of the output, or a list of types. A type is a pair of a dtype
    and a shape, or a value to be like. `function(*arrays)` serves the CPU: it gets NumPy arrays of
    its own, and returns the output or a tuple of them.
    """

    def __init__(
        self, name: str, rule: Callable[..., Any], function: Callable[..., object] | None = None
    ) -> None:
        if not callable(rule):
            raise ArgumentError(f"a shape rule can be called, unlike {rule!r}")
        if name not in PYTHON_OPS:
            _custom.register(name)
        self.name = name
        self._rule = rule
        self._function: Callable[..., object] | None = None
        PYTHON_OPS[name] = self.record
        if function is not None:
            self.implement("cpu", function)

    def implement(self, device: str, function: Callable[..., object]) -> None:
        """Gives the op its function for a device, where it gets arrays of the run's kind."""
        if not callable(function):
            raise ArgumentError(f"an op's function can be called, unlike {function!r}")
        _custom.implement(self.name, device, function)
        if device == "cpu":
            self._function = function

    def record(self, g: Graph, inputs: Sequence[Operand]) -> list[Value]:
        """Adds a call to a graph, and returns its outputs."""
        values = [g._as_value(g._operand(x)) for x in inputs]
        if any(x is None for x in inputs) or any(value.rank < 0 for value in values):
            raise DTypeError(f"the shape rule of {self.name!r} needs each input's dtype and rank")
        declared = self._rule(*values)
        types = declared if isinstance(declared, list) else [declared]
        pairs = [(x.dtype, x.shape) if isinstance(x, Value) else x for x in types]
        if not pairs or not all(map(_is_type, pairs)):
            raise CallbackError(
                f"the shape rule of {self.name!r} gave {declared!r}, and not a value, "
                "a (dtype, shape) pair, or a list of those"
            )
        call = g.extern(self.name, values)
        return [g.extern_result(call, dtype, shape) for dtype, shape in pairs]

    def __call__(self, *inputs: Any) -> Any:
        """Records a call on values or traced arrays. On ordinary arrays it runs the function."""
        outputs = _record(self.record, inputs)
        if outputs is not None:
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        if self._function is None:
            raise ArgumentError(f"{self.name!r} has no function for the CPU")
        return self._function(*inputs)


def _is_type(pair: object) -> bool:
    return isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[1], Sequence)


def _record(
    build: Callable[[Graph, Sequence[Operand]], list[Value]], operands: Sequence[Any]
) -> Sequence[Any] | None:
    """Builds in the graph that the operands belong to, if any of them does."""
    for operand in operands:
        if isinstance(operand, Value | Size):
            return build(operand.graph, operands)
        if isinstance(operand, Traced):
            trace = operand.trace
            values = build(trace.graph, [_value_of(trace, x) for x in operands])
            return [Array(trace, value) for value in values]
    return None


def _value_of(trace: Trace, x: Any) -> Any:
    if isinstance(x, Number):
        return x.value
    return x if is_weak(x) else as_array(trace, x).value
