"""Runs the ops that jitind lacks in PyTorch, as extern calls from the compiled program."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import jitind
from jitind import Graph, Size, Value
from jitind.torch.convert import DTYPES, size_from_sympy
from jitind.torch.lowerings.sizes import Symbols
from jitind.torch.symbols import scalar_dtype

_warned: set[str] = set()


class FallbackWarning(UserWarning):
    """An op runs in PyTorch, because jitind lacks it."""


class Fallbacks:
    """The `fallback` of one conversion. It gathers the functions that the program will call."""

    def __init__(self, symbols: Symbols) -> None:
        self.functions: dict[str, Callable[..., object]] = {}
        self._symbols = symbols

    def __call__(self, g: Graph, node: Node, args: Any, kwargs: dict[str, Any]) -> Any:
        leaves, structure = tree_flatten((args, kwargs))
        fakes = _fake_leaves(node)
        places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, Value | Size)]
        self._learn_symbols(fakes, leaves)
        results, result_structure = tree_flatten(node.meta.get("val"))
        _check_results(node, results)

        call = g.extern(node.name, [_operand(g, leaves[place], fakes[place]) for place in places])
        values = [None if fake is None else self._declare(g, node, call, fake) for fake in results]
        readers = {place: _reader(fakes[place]) for place in places}
        constants = [None if place in readers else leaf for place, leaf in enumerate(leaves)]
        self.functions[node.name] = _caller(node.target, constants, structure, readers)
        _warn_once(str(node.target))
        return tree_unflatten(values, result_structure)

    def _learn_symbols(self, fakes: list[Any], values: list[Any]) -> None:
        for fake, value in zip(fakes, values, strict=True):
            if isinstance(fake, torch.Tensor):
                self._learn_symbols(list(fake.shape), list(value.shape))
            elif isinstance(fake, torch.SymInt) and not isinstance(value, Value):
                self._symbols.setdefault(fake.node.expr, value)

    def _declare(self, g: Graph, node: Node, call: Value, fake: torch.Tensor) -> Value:
        try:
            shape = [
                size if isinstance(size, int) else size_from_sympy(g, size.node.expr, self._symbols)
                for size in fake.shape
            ]
        except jitind.UnsupportedError as error:
            raise _refusal(node, "the shape of its result depends on data") from error
        return g.extern_result(call, DTYPES[fake.dtype], shape)


def _fake_leaves(node: Node) -> list[Any]:
    arguments = torch.fx.node.map_arg((node.args, node.kwargs), lambda n: n.meta.get("val"))
    return list(tree_leaves(arguments))


def _refusal(node: Node, reason: str) -> Exception:
    return jitind.UnsupportedError(f"{node.target} is not supported, even as a fallback: {reason}")


def _check_results(node: Node, results: list[Any]) -> None:
    if all(fake is None for fake in results):
        raise _refusal(node, "it returns nothing")
    for fake in results:
        if fake is not None and not isinstance(fake, torch.Tensor):
            raise _refusal(node, f"it returns a {type(fake).__name__}")
        if fake is not None and (fake.dtype not in DTYPES or fake.layout != torch.strided):
            raise _refusal(node, f"it returns {fake.dtype}, {fake.layout}")


def _operand(g: Graph, value: Value | Size, fake: Any) -> Value:
    if isinstance(fake, torch.Tensor) and isinstance(value, Value):
        return value
    return g.cast(value, scalar_dtype(fake))


def _reader(fake: Any) -> Callable[[torch.Tensor], Any]:
    return (lambda tensor: tensor) if isinstance(fake, torch.Tensor) else torch.Tensor.item


def _caller(
    op: Any, constants: list[Any], structure: Any, readers: dict[int, Callable[..., Any]]
) -> Callable[..., object]:
    def call(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        leaves = list(constants)
        for (place, read), tensor in zip(readers.items(), tensors, strict=True):
            leaves[place] = read(tensor)
        args, kwargs = tree_unflatten(leaves, structure)
        # The graph already holds the casts that autocast asked for.
        with torch.no_grad(), torch._C._DisableAutocast():
            results = tree_leaves(op(*args, **kwargs))
        return tuple(result.contiguous() for result in results if result is not None)

    return call


def _warn_once(op: str) -> None:
    if op not in _warned:
        _warned.add(op)
        warnings.warn(f"jitind lacks {op}, so it runs in PyTorch", FallbackWarning, stacklevel=1)
