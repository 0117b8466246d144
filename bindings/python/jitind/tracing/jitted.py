"""The decorator: finds or makes the program for a call's arguments, and runs it."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar, overload

import numpy as np

from jitind._enums import DType
from jitind._native import Tensor
from jitind.devices import to_device
from jitind.errors import ArgumentError, UnsupportedError
from jitind.graph import Graph
from jitind.inspection import tracing_because
from jitind.program import Program
from jitind.settings import Setting
from jitind.staging import graph_for
from jitind.tracing.array import Array, as_array
from jitind.tracing.dispatch import Traced
from jitind.tracing.number import Number
from jitind.tracing.reasons import Outline, difference, new_sizes, outline
from jitind.tracing.structure import AlreadyTracingError, Static, is_leaf, map_nested, take_apart
from jitind.tracing.trace import Axis, Retrace, Trace
from jitind.values import Size

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Gets a result, or a part of one, from a run's outputs and the leaves of its arguments.
_Fetch: TypeAlias = Callable[[tuple[Any, ...], list[Any]], Any]


class _Family(NamedTuple):
    """The programs for one kind of call, by the sizes of the axes that the function looks at."""

    fixed: tuple[Axis, ...]
    members: dict[tuple[int, ...], tuple[Program, _Fetch]]

    def sizes(self, leaves: list[Any]) -> tuple[int, ...]:
        return tuple([_shape(leaves[leaf])[axis] for leaf, axis in self.fixed])


def _shape(array: Any) -> tuple[int, ...]:
    return array.shape if hasattr(array, "shape") else Tensor(array).shape


def _on_host(array: Any) -> Any:
    return to_device(array, "cpu") if type(array) is Tensor else array


class _Recording(Trace):
    """Runs the function on stand-ins, and declares the graph's inputs, updates and outputs."""

    def __init__(self, graph: Graph, fixed: tuple[Axis, ...]) -> None:
        super().__init__(graph)
        self._fixed = fixed
        self._inputs: list[Any] = []
        self._output_count = 0

    def record(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> _Fetch:
        arguments, keywords = map_nested(self._stand_in, (arguments, keywords))
        before = [x.value for x in self._inputs]
        layout = map_nested(id, (arguments, keywords))
        result = function(*arguments, **keywords)
        if map_nested(id, (arguments, keywords)) != layout:
            raise UnsupportedError(
                "jit cannot trace a change to a list or a dict that is an argument: "
                "write into its arrays, as in d['w'][...] = new, or return the new ones"
            )
        for old, x in zip(before, self._inputs, strict=True):
            if x.value.handle != old.handle:
                self.graph.update(old, x.value)
        fetches = map_nested(self._declare_result, result)
        if callable(fetches):
            return fetches
        return lambda outputs, leaves: map_nested(lambda fetch: fetch(outputs, leaves), fetches)

    def _stand_in(self, item: Any) -> Any:
        if not is_leaf(item):
            return item.value if isinstance(item, Static) else item
        name = f"input{len(self._inputs)}"
        if type(item) in (int, float):
            self._inputs.append(Number(self, type(item), self.graph.input_scalar(name, type(item))))
        else:
            self._inputs.append(self._declare_array(name, item))
        return self._inputs[-1]

    def _declare_array(self, name: str, item: Any) -> Array:
        tensor = Tensor(item)
        if tensor.dtype == DType.BF16:
            raise UnsupportedError("jit follows NumPy's dtypes, which do not include bfloat16")
        axes = [(len(self._inputs), axis) for axis in range(len(tensor.shape))]
        sizes = [str(tensor.shape[axis[1]]) if axis in self._fixed else "?" for axis in axes]
        value = self.graph.input(name, tensor.dtype, ", ".join(sizes))
        for size, axis in zip(value.shape, axes, strict=True):
            if isinstance(size, Size):
                self.open_axes[size] = axis
        array = Array(self, value)
        array.is_scalar = isinstance(item, np.generic)
        return array

    def _declare_result(self, item: Any) -> _Fetch:
        for leaf, x in enumerate(self._inputs):
            if item is x:
                return lambda _, leaves, leaf=leaf: leaves[leaf]  # type: ignore[misc]
        if not isinstance(item, Traced | np.ndarray):
            if is_leaf(item) and not np.isscalar(item):
                raise UnsupportedError(f"jit cannot return a {type(item).__name__}")
            return lambda _, __: item
        array = as_array(self, item)
        place = self._output_count
        self._output_count += 1
        self.graph.output(f"output{place}", array.value)
        if isinstance(item, Number):
            return lambda outputs, _: _on_host(outputs[place]).item()
        if array.is_scalar:
            return lambda outputs, _: _on_host(outputs[place])[()]
        return lambda outputs, _: outputs[place]


class Jitted(Generic[_P, _R]):
    """What `jit` returns. It traces once for each mix of dtypes, ranks and static arguments."""

    def __init__(
        self, function: Callable[_P, _R], static: Iterable[str], settings: dict[str, Setting]
    ) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._settings = settings
        self._families: dict[tuple[Any, ...], _Family] = {}
        self._latest: Outline = []  # of the arguments that were last traced
        self._static = _find_static(function, [static] if isinstance(static, str) else [*static])

    @property
    def programs(self) -> list[Program]:
        """One for each trace in use."""
        families = self._families.values()
        return [program for family in families for program, _ in family.members.values()]

    @property
    def reasons(self) -> list[str]:
        """Why each variant of each of those was compiled."""
        return [reason for program in self.programs for reason in program.reasons]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *given: _P.args, **named: _P.kwargs) -> _R:
        arguments, keywords = self._mark_static(given, named) if self._static else (given, named)
        parts: list[Any] = []
        leaves: list[Any] = []
        try:
            take_apart(arguments, parts, leaves)
            if keywords:
                parts.append(None)
                take_apart((keywords,), parts, leaves)
        except AlreadyTracingError:
            return self._function(*given, **named)
        key = tuple(parts)
        family = self._families.get(key)
        member = family and family.members.get(family.sizes(leaves) if family.fixed else ())
        program, fetch = member or self._trace(key, leaves, arguments, keywords)
        return fetch(program(*leaves), leaves)

    def _mark_static(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        def mark(where: int | str, item: Any) -> Any:
            return Static(item) if where in self._static else item

        marked = [mark(place, item) for place, item in enumerate(arguments)]
        return marked, {name: mark(name, item) for name, item in keywords.items()}

    def _trace(
        self, key: tuple[Any, ...], leaves: list[Any], arguments: Any, keywords: Any
    ) -> tuple[Program, _Fetch]:
        family = self._families.get(key) or _Family((), {})
        given = outline(arguments, keywords)
        reason = difference(given, self._latest) if self._latest else None
        if family.fixed:
            pairs = zip(family.sizes(leaves), [*family.members][-1], strict=True)
            reason = new_sizes(arguments, keywords, dict(zip(family.fixed, pairs, strict=True)))
        while True:
            recording = _Recording(graph_for(self._settings), family.fixed)
            try:
                fetch = recording.record(self._function, arguments, keywords)
            except (Retrace, Exception):
                # NumPy may have put an error of its own in the place of Retrace.
                if not recording.demanded:
                    raise
            if not recording.demanded:
                break
            family = _Family((*family.fixed, *recording.demanded), {})
        with tracing_because(reason, self._settings):
            member = recording.graph.compile(**self._settings), fetch
        self._latest = given
        family.members[family.sizes(leaves)] = member
        self._families[key] = family
        return member


def _find_static(function: Callable[..., Any], names: list[str]) -> set[int | str]:
    """The names, and the positions at which they may also be passed."""
    parameters = inspect.signature(function).parameters if names else {}
    for name in names:
        if name not in parameters:
            raise ArgumentError(f"static: the function has no parameter {name!r}")
    by_position = [name for name, one in parameters.items() if one.kind < one.VAR_POSITIONAL]
    return {*names, *(by_position.index(name) for name in names if name in by_position)}


@overload
def jit(
    function: Callable[_P, _R], /, *, static: Iterable[str] = (), **settings: Setting
) -> Jitted[_P, _R]: ...
@overload
def jit(
    *, static: Iterable[str] = (), **settings: Setting
) -> Callable[[Callable[_P, _R]], Jitted[_P, _R]]: ...
def jit(function: Any = None, /, *, static: Iterable[str] = (), **settings: Setting) -> Any:
    """Compiles a function that is written with NumPy's operators, methods and functions.

    Arrays and Python's ints and floats are inputs of the program, in any nesting of tuples, lists
    and dicts. Parameters named in `static` keep their Python values, at a trace for each.
    """
    if function is None:
        return lambda function: Jitted(function, static, settings)
    return Jitted(function, static, settings)
