"""Reads the public names of a Python module, with their signatures."""

import dis
import enum
import inspect
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from abi.rules import Facts

# Users are given these, and never call them.
GIVEN = {"CompiledModel", "Config", "Jitted", "KernelProfile", "Package", "Profile", "Program"}
GIVEN |= {"Size", "Value"}

# Members that the package's own modules share, and that the manual does not mention.
INTERNAL = {"handle", "native", "record"}

# What every class has, or what making one leaves in it.
MACHINERY = {"__class_getitem__", "__init_subclass__", "__new__", "__init__", "__repr__"}
MACHINERY |= {"__setattr__", "__delattr__", "__dir__", "__replace__"}


def describe(module: ModuleType) -> Facts:
    facts: Facts = {}
    for name in sorted(module.__all__):
        facts |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    return facts


def _describe(name: str, item: Any) -> Iterator[tuple[str, str]]:
    if inspect.isclass(item):
        yield from _describe_class(name, item)
    elif callable(item):
        yield f"def {name}", _signature(item)
    elif isinstance(item, int):
        yield f"constant {name}", str(int(item))
    else:
        yield from _describe_class(name, type(item))


def _describe_class(name: str, kind: type) -> Iterator[tuple[str, str]]:
    if issubclass(kind, enum.Enum):
        yield from ((f"constant {name}.{one.name}", str(one.value)) for one in kind)
        return
    is_error = issubclass(kind, BaseException)  # `except` clauses rely on its bases
    yield f"class {name}", " ".join(base.__name__ for base in kind.__mro__[1:-2] if is_error)
    if not is_error and kind.__name__ not in GIVEN:
        yield f"def {name}", _signature(_with_signatures(kind))
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.split(".")[0] == name.split(".")[0]:
            members |= dict.fromkeys([*inspect.get_annotations(base), *_set_by_init(base)])
            members |= {key: vars(_with_signatures(base)).get(key) for key in vars(base)}
    for key, member in sorted(members.items()):
        function = getattr(member, "__func__", member)
        if key.startswith("__") and inspect.isfunction(function) and key not in MACHINERY:
            yield f"operator {name}.{key}", ""
        elif key.startswith("_") or key in INTERNAL:
            continue
        elif inspect.isfunction(function):
            skipped = 0 if isinstance(member, staticmethod) else 1
            yield f"def {name}.{key}", _signature(function, skipped)
        else:
            yield f"attribute {name}.{key}", ""


def _set_by_init(kind: type) -> list[str]:
    initialiser = vars(kind).get("__init__")
    steps = dis.get_instructions(initialiser) if inspect.isfunction(initialiser) else []
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def _with_signatures(kind: type) -> type:
    """A class of the extension's has them only in its stub."""
    if kind not in vars(sys.modules["jitind._native"]).values():
        return kind
    stubs = Path(__file__).parents[1] / "bindings/python/jitind/_native.pyi"
    stub: type = runpy.run_path(str(stubs))[kind.__name__]
    return stub


def _signature(function: Any, skipped: int = 0) -> str:
    """Without annotations, and with each default as Python that can be read back."""
    parameters = [
        one.replace(annotation=one.empty, default=_plain(one.default))
        for one in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[skipped:]))


def _plain(default: Any) -> Any:
    return default.name.lower() if isinstance(default, enum.Enum) else default
