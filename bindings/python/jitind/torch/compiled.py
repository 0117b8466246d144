"""jitind.compile: a model that runs without Dynamo, and with little work on each call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx._pytree import tree_flatten_spec
from torch.fx.immutable_collections import immutable_dict, immutable_list
from torch.utils._pytree import (
    SUPPORTED_NODES,
    TreeSpec,
    tree_flatten,
    tree_structure,
    tree_unflatten,
)

import jitind
from jitind._watch import WithShortcuts, any_replaced, kinds_of
from jitind.inspection import tracing_because
from jitind.torch.capture import Capture, tracing_lock
from jitind.torch.executable import Runner, build
from jitind.torch.exported import build_exported
from jitind.torch.options import Options, read_options
from jitind.torch.shortcuts import Shortcuts
from jitind.torch.signature import Signature, Sizes
from jitind.torch.source import Source, tuple_of

_Mode = tuple[Hashable, Hashable, Hashable]  # gradients, autocast, and squeezed sizes of 1
_MOST_REMEMBERED_SHAPES = 4096
_requires_grad = operator.attrgetter("requires_grad")
_STALE = object()  # in place of outputs, when part of the model has been replaced


def compile(
    model: Any,
    example_inputs: Any,
    dynamic_shapes: Any = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    reuse_outputs: bool = False,
    **options: Any,
) -> CompiledModel:
    """Compiles a module, an FX graph, an ExportedProgram or a function. See docs/pytorch.md.

    `example_inputs` is a tuple or a list of the positional arguments, or else the only one.
    `dynamic_shapes` is as for torch.export.export. The options are `freeze`, `implicit_fallbacks`
    and the library's settings. With `reuse_outputs`, a call may overwrite the last one's results.
    """
    is_sequence = type(example_inputs) in (tuple, list)
    args = tuple(example_inputs) if is_sequence else (example_inputs,)
    chosen = read_options(options, freeze=True)
    kwargs = dict(example_kwargs or {})
    return CompiledModel(model, args, kwargs, dynamic_shapes, chosen, reuse_outputs)


class CompiledModel(WithShortcuts):
    """What jitind.compile returns. Call it as the model was called in the example."""

    def __init__(
        self,
        model: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        dynamic_shapes: Any,
        options: Options,
        reuse_outputs: bool,
    ) -> None:
        self._capture = functools.partial(Capture, model, dynamic_shapes=dynamic_shapes)
        self._dispatch = functools.partial(_Dispatcher, options, reuse_outputs)
        with tracing_lock:
            self._model = self._dispatch(self._capture(args, kwargs))
        self._shortcuts = self._model.shortcuts
        self._model.choose(self._model.flatten(args, kwargs))

    @property
    def programs(self) -> list[jitind.Program]:
        """Those that its traces made. A backward pass has one more, which a profile can find."""
        return list(self._model.programs)

    @property
    def reasons(self) -> list[str]:
        """Why each variant of each of those was compiled."""
        return [reason for program in self.programs for reason in program.reasons]

    @property
    def retraces(self) -> list[str]:
        """Why the exported graph had to be traced again, each time that it was, which is slow."""
        return list(self._model.retraces)

    def _call_in_full(self, /, *args: Any, **kwargs: Any) -> Any:
        model = self._model
        is_flat = not kwargs and len(args) == model.plain_count
        try:
            outputs = model.call(*(args if is_flat else model.flatten(args, kwargs)))
        except (jitind.ShapeError, jitind.DTypeError):
            if not model.capture.has_outgrown_state():
                raise
            outputs = _STALE
        return self._follow(args, kwargs) if outputs is _STALE else outputs

    def _follow(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with tracing_lock:
            if self._model.capture.follow():
                self._model.take_state()
            else:
                reason = "part of the model was replaced"
                self._model = self._dispatch(self._capture(args, kwargs), reason)
            self._shortcuts = self._model.shortcuts
        return self(*args, **kwargs)


@dataclass
class _Variant:
    """The exported graph in jitind's ops, and the calls for which it holds."""

    mode: _Mode
    guards: list[Any]  # over the export's symbols
    run: Runner

    def serves(self, mode: _Mode, sizes: Sizes) -> bool:
        return mode == self.mode and all(g.xreplace(sizes) is sympy.true for g in self.guards)

    def why_not(self, mode: _Mode, sizes: Sizes, signature: Signature) -> str:
        """Why it does not serve a call."""
        changes = [
            "the tensors that need gradients are not the same",
            "autocast was changed",
            "the model squeezes an axis whose size has changed to or from 1",
        ]
        for change, now, before in zip(changes, mode, self.mode, strict=True):
            if now != before:
                return change
        failed = next(g for g in self.guards if g.xreplace(sizes) is not sympy.true)
        return signature.explain(failed, sizes)


class _Dispatcher:
    """Finds the variant for a call. Inputs are checked once, and then known by their key."""

    def __init__(
        self, options: Options, reuse_outputs: bool, capture: Capture, reason: str | None = None
    ) -> None:
        self.capture = capture
        self.programs: list[jitind.Program] = []
        self.retraces: list[str] = []
        self._first_reason = reason
        self._runners: dict[Hashable, Runner] = {}
        self._options = options
        self._reuse_outputs = reuse_outputs
        self._variants: list[_Variant] = []
        self._inputs, self._outputs = capture.in_spec, capture.out_spec
        count = len(capture.signature.fakes)
        is_plain = self._inputs == tree_structure(((0,) * count, {}))
        self.plain_count = count if is_plain else None
        source = Source(1)
        self._nest = None if self._outputs.is_leaf() else source.returning(self._tree(source, "a0"))
        self.take_state()

    def _tree(self, source: Source, outputs: str) -> str:
        leaves = (f"{outputs}[{place}]" for place in range(self._outputs.num_leaves))
        return _write_tree(source, self._outputs, leaves)

    def take_state(self) -> None:
        """Starts afresh, with the state as it is now."""
        self.shortcuts = Shortcuts(self.capture.entries(), {})
        self._runners.clear()  # so that each is chosen again, and gets a route
        source = Source(len(self.capture.signature.fakes))
        self._key = source.returning(self._write_key(source))
        vars(self).pop("call", None)

    @functools.cached_property
    def call(self) -> Callable[..., Any]:
        """From flat inputs to the model's outputs. Calls that take a shortcut never need it."""
        source = Source(len(self.capture.signature.fakes))
        is_stale = f"{source.name(any_replaced)}({source.name(self.shortcuts.entries)})"
        source.do(f"if {is_stale}: return {source.name(_STALE)}")
        source.do(f"try: run = {source.name(self._runners)}[{self._write_key(source)}]")
        source.do("except (KeyError, AttributeError, TypeError): run = None")
        choice = f"run or {source.name(self.choose)}({tuple_of(source.parameters)})"
        arguments = tuple_of([f"*{source.name(tuple(self.capture.state))}", *source.parameters])
        outputs = source.let(f"({choice}){arguments}")
        return source.returning(self._tree(source, outputs))

    def _write_key(self, source: Source) -> str:
        """The gradients wanted, the autocast dtype, and all that the signature checks."""
        name = source.name
        pairs = list(zip(source.parameters, self.capture.signature.fakes, strict=True))
        tensors = [x for x, fake in pairs if torch.is_tensor(fake)]
        slowly = tuple_of(f"{x}.shape, {x}.dtype, {x}.is_neg()" for x in tensors)
        kinds = [f"{name(kinds_of)}({tuple_of(tensors)}) or {slowly}"]
        kinds += [f"repr({x})" for x, fake in pairs if not torch.is_tensor(fake)]
        of_state = f"*map({name(_requires_grad)}, {name(tuple(self.capture.state))})"
        wanted = tuple_of([of_state, *(f"{x}.requires_grad" for x in tensors)])
        gradients = f"{name(torch.is_grad_enabled)}() and {wanted}"
        autocast = f"{name(torch._C._is_any_autocast_enabled)}() and {name(_autocast)}()"
        return tuple_of([gradients, autocast, *kinds])

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The leaves in the example's order, however the arguments are named and ordered."""
        names, count = self.capture.parameter_names, self._inputs.child(0).num_children
        if len(args) != count and max(len(args), count) <= len(names):
            named = dict(**dict(zip(names, args, strict=False)), **kwargs)
            args, kwargs = tuple(named.pop(name) for name in names[:count] if name in named), named
        leaves, structure = tree_flatten((args, kwargs))
        if structure == self._inputs:
            return tuple(leaves)
        try:
            ordered = tree_flatten_spec((args, kwargs), self._inputs)
        except (LookupError, TypeError, RuntimeError):
            ordered = []
        if sorted(map(id, ordered)) != sorted(map(id, leaves)) or not ordered:
            given, due = _outline(structure), _outline(self._inputs)
            raise jitind.ArgumentError(f"the arguments are {given} where the model takes {due}")
        return tuple(ordered)

    def choose(self, inputs: Sequence[Any]) -> Runner:
        sizes = self.capture.signature.check(inputs)
        key = self._key(*inputs)
        gradients, autocast = key[:2]
        squeezes = self.capture.signature.squeezes(sizes)
        mode = gradients if gradients and any(gradients) else None, autocast, squeezes
        with tracing_lock:
            variant = next((v for v in self._variants if v.serves(mode, sizes)), None)
            if variant is None:
                fixed = {symbol for term in squeezes for symbol in term.free_symbols}
                variant = self._add(inputs, sizes, mode, fixed)
                if not variant.serves(mode, sizes):
                    small = {symbol for symbol, size in sizes.items() if size < 2}
                    variant = self._add(inputs, sizes, mode, fixed | small)
            if len(self._runners) == _MOST_REMEMBERED_SHAPES:
                self._runners.clear()
                self.shortcuts.routes.clear()
            self._runners[key] = variant.run
            if gradients is False and not autocast:
                self._add_route(variant.run, inputs)
        return variant.run

    def _add_route(self, run: Runner, inputs: Sequence[Any]) -> None:
        direct, kinds = getattr(run, "direct", None), kinds_of(tuple(inputs))
        if direct and kinds is not None and self.plain_count is not None:
            route = direct.route(self.capture.state, len(inputs), self._nest)
            if route:
                self.shortcuts.routes[kinds] = route

    def _add(self, inputs: Sequence[Any], sizes: Sizes, mode: _Mode, fixed: set[Any]) -> _Variant:
        options = self._options
        frozen = self.capture.freezable() if options.freeze else []
        reason = self._first_reason
        if self._variants:
            reason = self._variants[-1].why_not(mode, sizes, self.capture.signature)
        with tracing_because(reason, options.settings) as made:
            run = self._as_exported(inputs, mode, fixed, frozen)
            if run:
                variant = _Variant(mode, [], run)
            else:
                variant = self._trace(inputs, sizes, mode, fixed, frozen)
        self.programs += made
        self._variants.append(variant)
        return variant

    def _as_exported(
        self, inputs: Sequence[Any], mode: _Mode, fixed: set[Any], frozen: list[int]
    ) -> Runner | None:
        """The runner of the exported graph itself, unless that must be traced."""
        gradients, autocast, _ = mode
        if gradients or autocast:
            reason = "gradients are wanted" if gradients else "autocast is on"
        elif fixed:
            reason = "a dynamic size is less than 2"
        else:
            program, state = self.capture.program, self.capture.state
            try:
                return build_exported(
                    program, state, inputs, self._options, frozen, self._reuse_outputs
                )
            except jitind.UnsupportedError as error:
                reason = str(error)
        self.retraces.append(reason)
        return None

    def _trace(
        self, inputs: Sequence[Any], sizes: Sizes, mode: _Mode, fixed: set[Any], frozen: list[int]
    ) -> _Variant:
        state, options = self.capture.state, self._options
        build_inference = functools.partial(
            build, options=options, examples=state, frozen=frozen, reuse_outputs=self._reuse_outputs
        )
        trace, env, renamed = self.capture.trace(inputs, sizes, fixed, options, build_inference)
        exported = {new: old for old, new in renamed.items() if old not in fixed}
        guards = [guard.expr.xreplace(exported) for guard in env.guards]
        guards += [sympy.Eq(symbol, sizes[symbol]) for symbol in fixed]
        return _Variant(mode, guards, trace.guarded(trace.bare()))


def _autocast() -> Hashable:
    return torch._C._is_any_autocast_enabled() and tuple(
        torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind)
        for kind in ("cpu", "cuda")
    )


def _write_tree(source: Source, node: TreeSpec, leaves: Iterator[str]) -> str:
    """Gives plain lists and dictionaries, even where an FX graph has its immutable ones."""
    if node.is_leaf():
        return next(leaves)
    children = tuple_of(_write_tree(source, child, leaves) for child in node.children())
    if node.type is tuple:
        return children
    if node.type in (list, immutable_list):
        return f"list({children})"
    if node.type in (dict, immutable_dict):
        return f"dict(zip({source.name(node.context)}, {children}))"
    unflatten = SUPPORTED_NODES[node.type].unflatten_fn
    return f"{source.name(unflatten)}(list({children}), {source.name(node.context)})"


def _outline(structure: TreeSpec) -> str:
    """Arguments with their leaves left out, as in `(_, [_, _], mask=_)`."""
    args, kwargs = tree_unflatten([sympy.Symbol("_")] * structure.num_leaves, structure)
    parts = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
    return f"({', '.join(parts)})"
