"""What an exported graph asks of its inputs: their dtypes, sizes, ranges and constant values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

import jitind
from jitind.torch.lowerings.sizes import LARGEST_SIZE
from jitind.torch.symbols import expression, memory_order, symbols_of
from jitind.torch.tracing import fake_tensor

Sizes = dict[Any, Any]  # from the export's symbols to their values, in SymPy

_SQUEEZES = (torch.ops.aten.squeeze, torch.ops.aten.squeeze_, torch.ops.aten.squeeze_copy)


class Signature:
    def __init__(
        self, program: ExportedProgram, nodes: Sequence[Node], dims: Mapping[tuple[int, int], Any]
    ) -> None:
        """`dims` has the torch.export.Dim, where it is known, for an input's place and an axis."""
        self.input_names = [node.name for node in nodes]
        self.fakes = [node.meta.get("val") for node in nodes]
        self._names: dict[Any, str] = {}
        # Export records a least size of 2 where none was declared, and means it to allow less.
        self._ranges = {
            symbol: (0 if bounds.lower == 2 else bounds.lower, bounds.upper)
            for symbol, bounds in program.range_constraints.items()
        }
        for (place, axis), dim in dims.items():
            for symbol in expression(self.fakes[place].shape[axis]).free_symbols:
                root = getattr(dim, "root", dim)
                self._names[symbol] = root.__name__
                self._ranges[symbol] = root.min, root.max
        self._name_other_symbols()
        self._symbols = symbols_of(x for x in self.fakes if _sizes_of(x))
        self._guards = self._export_guards(program)
        self._squeezed = [
            term
            for node in (program.graph.nodes if self._symbols else ())
            for term in _squeezed_sizes(node)
            if term.free_symbols and term.free_symbols <= self._symbols
        ]

    def _name_other_symbols(self) -> None:
        """After the Dim that export remembers, or else after the first axis that has the size."""
        for name, fake in zip(self.input_names, self.fakes, strict=True):
            for axis, size in enumerate(_sizes_of(fake)):
                symbols = set() if isinstance(size, int) else expression(size).free_symbols
                for symbol in sorted(symbols - self._names.keys(), key=str):
                    place = f"{name}_{axis}" if torch.is_tensor(fake) else name
                    chosen = _remembered_name(size.node.shape_env, symbol) or place
                    while chosen in self._names.values():
                        chosen += "_"
                    self._names[symbol] = chosen

    def range_of(self, term: Any) -> tuple[int, int]:
        lowest, highest = self._ranges.get(term, (0, LARGEST_SIZE))
        return int(max(lowest, -LARGEST_SIZE)), int(min(highest, LARGEST_SIZE))

    def dims(self) -> dict[Any, tuple[str, int, int]]:
        """The name and the range of each symbol that is in a tensor's shape."""
        sizes = [size for fake in self.fakes if torch.is_tensor(fake) for size in fake.shape]
        used = {symbol for size in sizes for symbol in expression(size).free_symbols}
        return {s: (name, *self.range_of(s)) for s, name in self._names.items() if s in used}

    def assumptions(self) -> list[Any]:
        """What must hold, beside the ranges, for a trace with sizes of 2 or more to serve."""
        return [*self._guards, *(sympy.Ne(term, 1) for term in self._squeezed)]

    def _export_guards(self, program: ExportedProgram) -> list[Any]:
        """What the model's own branches assumed, where export was left to work the ranges out."""
        sizes = [size for fake in self.fakes for size in _sizes_of(fake)]
        envs = {size.node.shape_env for size in sizes if isinstance(size, torch.SymInt)}
        if program._guards_code and any(not env.guards for env in envs):
            _restore_guards(program, self.fakes)
        guards = [env.replace(guard.expr) for env in envs for guard in env.guards]
        return [guard for guard in guards if not holds_from_two(guard)]

    def check(self, inputs: Sequence[Any]) -> Sizes:
        """Raises unless the inputs fit, and returns the value of each dynamic size."""
        axes = []
        for name, fake, given in zip(self.input_names, self.fakes, inputs, strict=True):
            _check_kind(name, fake, given)
            values = given.shape if isinstance(fake, torch.Tensor) else [given]
            for axis, (size, value) in enumerate(zip(_sizes_of(fake), values, strict=False)):
                place = f"axis {axis} of {name}" if torch.is_tensor(fake) else name
                if not isinstance(size, int) or size != value:
                    axes.append((expression(size), value, place))
        sizes: Sizes = {}
        for term, value, place in sorted(axes, key=lambda axis: not axis[0].is_Atom):
            self._bind(term, value, place, sizes)
        for guard in self._guards:
            if guard.xreplace(sizes) is sympy.false:
                raise jitind.ShapeError(self.explain(guard, sizes))
        return sizes

    def explain(self, guard: Any, sizes: Sizes) -> str:
        """Words for a guard that the sizes fail."""
        known = [symbol for symbol in guard.free_symbols if symbol in sizes]
        values = ", ".join(f"{self.show(symbol)} is {sizes[symbol]}" for symbol in known)
        return f"the model was traced for {self.show(guard)}; {values}"

    def _bind(self, term: Any, value: int, place: str, sizes: Sizes) -> None:
        offset, rest = term.xreplace(sizes).as_coeff_Add() if not term.is_Atom else (0, term)
        factor, symbol = rest.as_coeff_Mul()
        if symbol.is_Symbol and symbol not in sizes:
            size = sizes[symbol] = (sympy.Integer(value) - offset) // factor
            lowest, highest = self._ranges.get(symbol, (size, size))
            if not lowest <= size <= highest:
                limit = f"{lowest} to {highest}".replace("to int_oo", "and up")
                name = self.show(symbol)
                raise jitind.ShapeError(f"{name} is {size} at {place}, outside its range {limit}")
        if term.xreplace(sizes) != value:
            due = f"{self.show(term)} = {term.xreplace(sizes)}" if term.free_symbols else term
            raise jitind.ShapeError(f"{place} is {value} where the model takes {due}")

    def show(self, term: Any) -> str:
        return str(term.xreplace({s: sympy.Symbol(name) for s, name in self._names.items()}))

    def squeezes(self, sizes: Sizes) -> tuple[Any, ...]:
        """The dynamic sizes that are 1 where the graph squeezes them, which changes its ranks."""
        return tuple(term for term in self._squeezed if term.xreplace(sizes) == 1)

    def stand_ins(
        self, inputs: Sequence[Any], sizes: Sizes, env: ShapeEnv, fixed: set[Any]
    ) -> tuple[list[Any], Sizes]:
        """Fake inputs in the current fake mode, and the symbol of `env` for each of the export's.

        The symbols in `fixed` keep their values. The others are traced as at least 2.
        """
        hints = {s: size if s in fixed else max(size, 2) for s, size in sizes.items()}
        renamed = {
            symbol: env.create_symbol(
                int(hint),
                ConstantSource(str(symbol)),
                DimDynamic.STATIC if symbol in fixed else DimDynamic.DYNAMIC,
            )
            for symbol, hint in hints.items()
        }

        def size_of(size: Any) -> Any:
            term = expression(size)
            hint = int(term.xreplace(hints))
            return env.create_symintnode(sympy.sympify(term.xreplace(renamed)), hint=hint)

        def stand_in(fake: Any, given: Any) -> Any:
            if not isinstance(fake, torch.Tensor):
                return size_of(fake) if isinstance(fake, torch.SymInt) else given
            shape = [size_of(size) for size in fake.shape]
            strides, step = [0] * fake.ndim, 1
            for axis in reversed(memory_order(fake)):
                strides[axis], step = step, step * torch.sym_max(shape[axis], 1)
            return fake_tensor(given, shape, strides)

        return list(map(stand_in, self.fakes, inputs)), renamed


def _restore_guards(program: ExportedProgram, fakes: Sequence[Any]) -> None:
    """Saving keeps guards only as code. Running that on the symbolic inputs records them again."""
    check = getattr(program.module(), "_guards_fn", None)
    if check is None:
        raise jitind.UnsupportedError(
            "the saved program has guards on its sizes, which PyTorch cannot restore without its "
            "example inputs: save it with them"
        )
    check(*fakes)


def _sizes_of(fake: Any) -> Sequence[Any]:
    if isinstance(fake, torch.Tensor):
        return fake.shape
    return [fake] if isinstance(fake, torch.SymInt) else []


def _remembered_name(env: ShapeEnv, symbol: Any) -> str | None:
    """A Dim that is derived from another has a name such as "2*n + 1"."""
    for source in env.var_to_sources.get(symbol, ()):
        text = env.source_name_to_debug_name.get(source.name, source.name)
        if found := re.fullmatch(r"(?:\d+\*)?(\w+)(?: [-+] \d+)?", text):
            return found[1]
    return None


def holds_from_two(guard: Any) -> bool:
    """Whether it follows from export's convention that dynamic sizes are at least 2."""
    shifted = {s: sympy.Dummy(integer=True, nonnegative=True) + 2 for s in guard.free_symbols}
    return guard.xreplace(shifted) is sympy.true


def _squeezed_sizes(node: Node) -> list[Any]:
    if getattr(node.target, "overloadpacket", None) not in _SQUEEZES:
        return []
    shape = node.all_input_nodes[0].meta["val"].shape
    axes: Any = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim", range(len(shape)))
    axes = [axes] if isinstance(axes, int) else axes
    return [expression(shape[axis]) for axis in axes if shape]


def _check_kind(name: str, fake: Any, given: Any) -> None:
    if isinstance(fake, torch.Tensor):
        if not isinstance(given, torch.Tensor) or given.dtype != fake.dtype:
            kind = given.dtype if isinstance(given, torch.Tensor) else type(given).__name__
            raise jitind.DTypeError(f"{name} is {kind} where the model takes {fake.dtype}")
        if given.is_neg():
            raise jitind.UnsupportedError(f"{name} is negated lazily: call resolve_neg()")
        if given.ndim != fake.ndim:
            raise jitind.ShapeError(f"{name} has rank {given.ndim}, not {fake.ndim}")
    elif isinstance(fake, torch.SymInt):
        if type(given) is not int:
            raise jitind.DTypeError(f"{name} is {type(given).__name__} where the model takes int")
    elif repr(given) != repr(fake):
        raise jitind.ArgumentError(f"{name} is {given!r}, but was fixed at {fake!r} by tracing")
