"""The tables of what can be traced, and the base through which NumPy's calls reach them."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from jitind.errors import TraceError, UnsupportedError
from jitind.tracing.trace import Trace
from jitind.values import Size

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

# A rule takes the trace, and then the arguments of what it stands for.
_RULES: dict[object, tuple[Callable[..., Any], inspect.Signature]] = {}


def rule(*callables: object) -> Callable[[_Rule], _Rule]:
    """Registers a rule for NumPy's functions, or for the methods of ufuncs."""

    def register(function: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(callables, (function, inspect.signature(function))))
        return function

    return register


def apply(trace: Trace, key: object, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if key not in _RULES:
        raise UnsupportedError(f"jit cannot trace {name}")
    function, signature = _RULES[key]
    try:
        signature.bind(trace, *arguments, **keywords)
    except TypeError as error:
        raise UnsupportedError(f"jit cannot trace this call of {name}: {error}") from None
    return function(trace, *arguments, **keywords)


class Traced:
    """Something that stands in for an array or a number while a function is traced."""

    trace: Trace

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = f"numpy.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
        return apply(self.trace, getattr(np.ufunc, method), name, ufunc, *inputs, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}"
        return apply(self.trace, function, name, *arguments, **keywords)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse(
            "NumPy wants its elements",
            "np.array and assignment into an ordinary array cannot be traced: "
            "use np.stack, or start from np.zeros_like(x, shape=...)",
        )

    def to_size(self) -> int | Size:
        raise TypeError(f"{self!r} cannot be interpreted as an integer")

    def refuse(self, need: str, advice: str) -> NoReturn:
        raise TraceError(f"{self!r} has no contents until the program runs, but {need}; {advice}")

    def __bool__(self) -> NoReturn:
        self.refuse("Python's control flow depends on it", "use np.where")

    def __index__(self) -> NoReturn:
        self.refuse("Python wants it as a number", "use NumPy's functions on it")

    __int__ = __float__ = __complex__ = __index__
