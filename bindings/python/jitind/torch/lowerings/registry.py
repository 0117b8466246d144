"""The table of lowerings, and what each of them is given.

A lowering takes a Call and then the op's arguments as its schema lists them, with defaults filled
in. It returns a Value, or a sequence for an op with several results. Each result is then cast to
the dtype that PyTorch gives it, so arguments that only place or type the result are left out.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import torch

import jitind
from jitind import Graph, Size, Value
from jitind.torch import whole_attention

from .sizes import Extent, Symbols, size_of

Lowering = Callable[..., Any]
Function = TypeVar("Function", bound=Lowering)
Number = bool | int | float
Operand = Value | Size | Number

DTYPES = {
    torch.bool: jitind.bool,
    torch.int8: jitind.i8,
    torch.int16: jitind.i16,
    torch.int32: jitind.i32,
    torch.int64: jitind.i64,
    torch.uint8: jitind.u8,
    torch.uint16: jitind.u16,
    torch.uint32: jitind.u32,
    torch.uint64: jitind.u64,
    torch.float16: jitind.f16,
    torch.bfloat16: jitind.bf16,
    torch.float32: jitind.f32,
    torch.float64: jitind.f64,
}
FLOATS = (jitind.f16, jitind.bf16, jitind.f32, jitind.f64)

# By ATen name: "add.Tensor" for one overload, "add" for every one without an entry of its own.
LOWERINGS: dict[str, Lowering] = {}

# Those of register_lowering, by overload or by packet. They come before the others.
_USERS_LOWERINGS: dict[object, Lowering] = {}


@dataclass
class Call:
    """One node of an FX graph, as it is lowered."""

    g: Graph
    node: torch.fx.Node
    values: Mapping[torch.fx.Node, Any]  # what the earlier nodes became
    symbols: Symbols
    seed: Callable[[], Value]  # a new stream each time

    @property
    def result(self) -> Any:
        """PyTorch's fake result, or the first of several."""
        fake = self.node.meta["val"]
        return fake[0] if isinstance(fake, list | tuple) else fake

    @property
    def dtype(self) -> jitind.DType:
        return DTYPES[self.result.dtype]

    def fake(self, index: int) -> Any:
        """PyTorch's fake value for a positional argument."""
        return self.node.args[index].meta["val"]

    def size(self, size: Any) -> Any:
        """A size, stride or offset of a fake value, in the graph's terms."""
        return size_of(self.g, size, self.symbols)

    def is_used(self, index: int) -> bool:
        """Whether anything reads this one of several results."""
        return any(
            user.target is not operator.getitem or (user.args[1] == index and user.users)
            for user in self.node.users
        )

    def refuse(self, what: str) -> NoReturn:
        raise jitind.UnsupportedError(f"{self.node.target} is not supported {what}")


def lowers(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for name in names:
            if LOWERINGS.setdefault(name, function) is not function:
                raise ValueError(f"{name} has two lowerings")
        return function

    return register


def lower_directly(builder: str, *names: str) -> None:
    """Registers ops whose arguments are just those of a builder."""
    lowers(*names)(lambda c, *arguments: getattr(c.g, builder)(*arguments))


def register_lowering(op: Any, lowering: str | Lowering | None) -> None:
    """Says how to compile a functional op of PyTorch's, in models that are compiled from now on.

    `op` is what torch.library.custom_op returned, or something under torch.ops. The lowering is
    - a C expression over the op's arguments, in the order of its schema, or
    - a CustomOp, whose inputs they are, or
    - a function `(graph, *arguments, **keywords)` that returns a Value or a sequence of them.
    Results are cast to the dtypes that PyTorch gives them. None takes a registration back.
    """
    op = op._opoverload if isinstance(op, torch.library.CustomOpDef) else op
    if not isinstance(op, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise jitind.ArgumentError(f"expected a custom op or one under torch.ops, not {op!r}")
    is_packet = isinstance(op, torch._ops.OpOverloadPacket)
    overloads = [getattr(op, name) for name in op.overloads()] if is_packet else [op]
    if all(overload._schema.is_mutable for overload in overloads):
        raise jitind.UnsupportedError(f"{op} changes its arguments, so it cannot have a lowering")
    if lowering is None:
        _USERS_LOWERINGS.pop(op, None)
    elif isinstance(lowering, str) or callable(lowering):
        _USERS_LOWERINGS[op] = functools.partial(_lower_as_told, lowering)
    else:
        raise jitind.ArgumentError(f"a lowering is a text or can be called, unlike {lowering!r}")


def _lower_as_told(lowering: str | Lowering, c: Call, /, *arguments: Any, **keywords: Any) -> Any:
    operands = [*arguments, *keywords.values()]
    if isinstance(lowering, str):
        results: Any = c.g.expression(lowering, operands, c.dtype)
    elif isinstance(lowering, jitind.CustomOp):
        results = lowering.record(c.g, operands)
    else:
        results = lowering(c.g, *arguments, **keywords)

    results = [results] if isinstance(results, Value) else results
    fake = c.node.meta["val"]
    fakes = fake if isinstance(fake, list | tuple) else [fake]
    if not isinstance(results, list | tuple) or len(results) != len(fakes):
        c.refuse(f"by its lowering, which gave {results!r} for {len(fakes)} results")
    for result, due in zip(results, fakes, strict=True):
        if isinstance(result, Value) and torch.is_tensor(due) and _differ(result.shape, due.shape):
            c.refuse(f"by its lowering, which gave the shape {result.shape} for {due.shape}")
    return results if fakes is fake else results[0]


def _differ(shape: Sequence[Extent], due: Sequence[Any]) -> bool:
    pairs = zip(shape, due, strict=False)
    return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)


def replaces_aten() -> bool:
    """Whether register_lowering has been given one of ATen's own ops."""
    return any(str(op).startswith("aten.") for op in _USERS_LOWERINGS)


def find(op: Any) -> Lowering | None:
    """The lowering of a functional overload."""
    if not isinstance(op, torch._ops.OpOverload):
        return None
    if _USERS_LOWERINGS and not op._schema.is_mutable:
        users = _USERS_LOWERINGS.get(op) or _USERS_LOWERINGS.get(op.overloadpacket)
        if users:
            return users
    return next(filter(None, map(LOWERINGS.get, _names_of(op))), None)


@functools.cache
def _names_of(op: Any) -> tuple[str, ...]:
    """The keys of LOWERINGS under which it may be."""
    if op is torch.ops.prims.convert_element_type.default:  # how AOTAutograd casts float inputs
        return ("_to_copy",)
    if op is whole_attention.WHOLE:
        return ("scaled_dot_product_attention",)
    if op.namespace != "aten" or op._schema.is_mutable:
        return ()
    return op.__name__, op.overloadpacket.__name__


def cast(g: Graph, x: Operand, dtype: jitind.DType) -> Value:
    return x if isinstance(x, Value) and x.dtype == dtype else g.cast(x, dtype)


def widen(g: Graph, x: Value) -> Value:
    """16-bit floats as f32, in which eager computes with them."""
    return g.cast(x, jitind.f32) if x.dtype in (jitind.f16, jitind.bf16) else x


def equals(x: object, number: Number) -> bool:
    """Whether an operand or a size is known to be this number."""
    return isinstance(x, Number) and x == number


def scaled(g: Graph, x: Value, factor: Operand) -> Value:
    return x if equals(factor, 1) else g.mul(x, factor)


def plain_axis(x: Value, axis: int) -> int:
    return axis % max(x.rank, 1)


def with_axis(g: Graph, x: Value) -> Value:
    """Rank 0 as [1], which is how ATen takes it along an axis."""
    return x if x.rank else g.reshape(x, [1])


def with_size(shape: Sequence[Extent], axis: int, size: Extent) -> list[Extent]:
    return [size if i == axis % len(shape) else old for i, old in enumerate(shape)]


def along(g: Graph, vector: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return g.reshape(vector, with_size([1] * rank, axis, vector.shape[0]))


def move_axis(g: Graph, x: Value, source: int, target: int) -> Value:
    axes = list(range(x.rank))
    axes.insert(target % x.rank, axes.pop(source))
    return g.permute(x, axes)


def iota(g: Graph, count: Extent) -> Value:
    return g.arange(0, count, 1, jitind.i64)


def zeros(g: Graph, shape: Sequence[Extent], dtype: jitind.DType) -> Value:
    return g.full(shape, 0, dtype)
