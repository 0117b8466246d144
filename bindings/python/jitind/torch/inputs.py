"""Declares the placeholders of an FX graph as the inputs and weights of a jitind graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node

import jitind
from jitind import Graph, Value
from jitind.torch.alignment import aligned
from jitind.torch.convert import DTYPES, size_from_sympy
from jitind.torch.devices import is_stray
from jitind.torch.lowerings.sizes import LARGEST_SIZE, SYMBOLIC, Symbols
from jitind.torch.source import Source
from jitind.torch.symbols import device_of_fake, expression, scalar_dtype, symbols_of


class Inputs:
    """`values` has what each placeholder became, and `passed` the places of those a run takes.

    Dimensions get no range. PyTorch's guards have checked them before a run, and the least size
    that they record, 2, is a convention that an exported graph is not held to.
    """

    def __init__(
        self, g: Graph, nodes: list[Node], frozen: Mapping[int, torch.Tensor], device: torch.device
    ) -> None:
        self.values: list[Any] = [None] * len(nodes)
        self.passed: list[int] = []
        self.weight_names: dict[int, str | None] = dict.fromkeys(frozen)
        self.symbols: Symbols = {}
        self._g = g
        self._nodes = nodes
        self._device = device
        self._seed: Value | None = None

        fakes = dict(enumerate(node.meta.get("val") for node in nodes))
        tensors = {place: fake for place, fake in fakes.items() if isinstance(fake, torch.Tensor)}
        self._layout_symbols = symbols_of(tensors.values())
        for place, fake in tensors.items():
            if nodes[place].users and place in frozen:
                self._declare_weight(place, frozen[place])
            elif nodes[place].users and is_stray(fake, device) and fake.ndim == 0:
                self._declare_number(place, fake)
            elif nodes[place].users or any(isinstance(size, torch.SymInt) for size in fake.shape):
                self._declare_tensor(place, fake)
        for place, fake in fakes.items():
            if place not in tensors:
                self.values[place] = self._scalar(place, fake)
        self._declared = list(self.values)  # as ji_update needs them
        for place in tensors.keys() & self.passed:
            if tensors[place]._has_symbolic_sizes_strides:
                self._tie_sizes(place, tensors[place])

    @property
    def has_seed(self) -> bool:
        return self._seed is not None

    def seed(self) -> Value:
        """The last input, if any op asks for it."""
        if self._seed is None:
            self._seed = self._g.input_scalar("seed", jitind.i64)
        return self._seed

    def update(self, place: int, value: Value) -> None:
        node = self._nodes[place]
        if is_stray(node.meta["val"], self._device):
            where = f"a graph on {self._device} cannot write to {node.name}, which is on the CPU"
            raise jitind.UnsupportedError(where)
        self._g.update(self._declared[place], value)

    def are_direct(self) -> bool:
        """Whether the program takes the arguments that are passed, just as they come."""
        fakes = (self._nodes[place].meta["val"] for place in self.passed)
        return not self.has_seed and not any(is_stray(fake, self._device) for fake in fakes)

    def write(self, source: Source) -> list[str]:
        """An expression for each input but the seed."""

        def text(place: int) -> str:
            name, fake = source.parameters[place], self._nodes[place].meta["val"]
            is_moved = is_stray(fake, self._device) and fake.ndim
            return source.let(f"{name}.to({source.name(self._device)})") if is_moved else name

        return [text(place) for place in self.passed]

    def _declare_number(self, place: int, fake: torch.Tensor) -> None:
        """Eager too hands a GPU's kernels a CPU tensor of rank 0 by value."""
        name = self._nodes[place].name
        dtype = checked_dtype(name, fake)
        self.values[place] = self._g.cast(self._g.input_scalar(name, dtype), dtype)
        self.passed.append(place)

    def _declare_weight(self, place: int, tensor: torch.Tensor) -> None:
        name = self.weight_names[place] = self._nodes[place].name
        checked_dtype(name, tensor)
        self.values[place] = self._g.weight(name, aligned(tensor))

    def _declare_tensor(self, place: int, fake: torch.Tensor) -> None:
        name = self._nodes[place].name
        terms = {i: expression(n) for i, n in enumerate(fake.shape) if not isinstance(n, int)}
        names = {i: str(term) if term.is_Atom else f"{name}_{i}" for i, term in terms.items()}
        shape = [names.get(axis) or str(size) for axis, size in enumerate(fake.shape)]
        value = self.values[place] = self._g.input(
            name, checked_dtype(name, fake), ", ".join(shape)
        )
        self.passed.append(place)
        for axis, term in terms.items():
            if term.is_Symbol:
                self.symbols[term] = value.shape[axis]

    def _scalar(self, place: int, fake: Any) -> Any:
        if not isinstance(fake, SYMBOLIC):
            return fake
        node, term = self._nodes[place], fake.node.expr
        if term.free_symbols <= self.symbols.keys() and not isinstance(fake, torch.SymFloat):
            return size_from_sympy(self._g, term, self.symbols)
        value = self._g.input_scalar(node.name, scalar_dtype(fake))
        self.passed.append(place)
        is_operand = all(torch.Tag.pointwise in getattr(u.target, "tags", ()) for u in node.users)
        if isinstance(fake, torch.SymFloat) or (is_operand and term not in self._layout_symbols):
            return value
        lowest = 0 if isinstance(fake, torch.SymBool) or term.is_nonnegative else -LARGEST_SIZE
        self.symbols[term] = self._g.item(value, lowest, LARGEST_SIZE)
        return self.symbols[term]

    def _tie_sizes(self, place: int, fake: torch.Tensor) -> None:
        """Gives an axis whose size is a formula that formula, so that ops can see what matches."""
        g = self._g
        for axis, term in enumerate(map(expression, fake.shape)):
            if term.is_Atom:
                continue
            value = self.values[place]
            self._solve(term, value.shape[axis])
            if term.free_symbols <= self.symbols.keys():
                self.values[place] = g.narrow(
                    value, axis, 0, size_from_sympy(g, term, self.symbols)
                )

    def _solve(self, term: Any, size: Any) -> None:
        """Finds n from a size a * n + b, as with a dimension that is derived from an unseen one."""
        offset, rest = term.as_coeff_Add()
        factor, symbol = rest.as_coeff_Mul()
        if symbol.is_Symbol and symbol not in self.symbols:
            self.symbols[symbol] = (size - int(offset)) // int(factor)


def checked_dtype(name: str, tensor: torch.Tensor) -> jitind.DType:
    is_reachable = device_of_fake(tensor).type in ("cpu", "cuda")
    if tensor.dtype not in DTYPES or tensor.layout != torch.strided or not is_reachable:
        kind = f"{tensor.dtype}, {tensor.layout}, on {tensor.device}"
        raise jitind.UnsupportedError(f"the input {name} is not supported: it is {kind}")
    if tensor.is_neg():
        raise jitind.UnsupportedError(f"the input {name} is negated lazily: call resolve_neg()")
    return DTYPES[tensor.dtype]
