"""Decides which differences from a baseline would break a program that relies on it.

A fact is a line, `KIND NAME: VALUE`. None may go, and none may change but as its kind allows.
"""

import ast
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

Facts: TypeAlias = dict[str, str]


class Verdict(NamedTuple):
    breaks: list[str]
    additions: list[str]  # safe, but still to be recorded


def from_text(text: str) -> Facts:
    return {key: value for key, _, value in (line.partition(": ") for line in text.splitlines())}


def to_text(facts: Facts) -> str:
    return "".join(f"{key}: {value}\n" if value else f"{key}\n" for key, value in facts.items())


def compare(old: Facts, new: Facts) -> Verdict:
    breaks = [f"{key} is gone" for key in old if key not in new]
    additions = []
    for key, value in new.items():
        kind, name = key.split(" ", 1)
        if key not in old:
            fault = kind in _FAULTS_OF_NEW and _FAULTS_OF_NEW[kind](name, old, new)
            if fault:
                breaks.append(f"{key} {fault}")
            else:
                additions.append(f"{key} is new")
        elif value != old[key]:
            is_safe = kind in _SAFE_CHANGES and _SAFE_CHANGES[kind](old[key], value)
            (additions if is_safe else breaks).append(f"{key} was `{old[key]}`, and is `{value}`")
    return Verdict(breaks, additions)


def _numbers(value: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", value)]


# ---- New facts


def _fault_of_field(name: str, old: Facts, new: Facts) -> str | None:
    """An older caller's padding is garbage, and a newer one's would look like a field in use."""
    struct = name.split(".")[0]
    if f"struct {struct}" not in old:
        return None
    if f"field {struct}.struct_size" not in old:
        return "is added to a struct that has no struct_size, and so cannot grow"
    (old_size,), (new_size,) = (_numbers(facts[f"struct {struct}"]) for facts in (old, new))
    if _numbers(new[f"field {name}"])[0] < old_size:
        return f"lies within the {old_size} bytes that the struct had"
    added = [key for key in new if key.startswith(f"field {struct}.") and key not in old]
    if sum(_numbers(new[key])[1] for key in added) < new_size - old_size:
        return "leaves padding: the new fields must fill all the new bytes"
    return None


def _fault_of_enumerator(name: str, old: Facts, new: Facts) -> str | None:
    enum, value = name.split(".")[0], new[f"enumerator {name}"]
    if not -(2**31) <= int(value) < 2**31:
        return "does not fit an int"
    taken = [key for key in old if key.startswith(f"enumerator {enum}.") and old[key] == value]
    return f"has the value of {taken[0]}" if taken else None


_FAULTS_OF_NEW = {"field": _fault_of_field, "enumerator": _fault_of_enumerator}


# ---- Changed facts


def _grows(old: str, new: str) -> bool:
    return _numbers(new) > _numbers(old)


def _parameters(signature: str) -> Iterator[tuple[str, str, int | None, str | None]]:
    """Each one's kind, name, position and default."""
    function = ast.parse(f"def f{signature}: ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    given = function.args
    by_position = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(by_position) - len(given.defaults)), *given.defaults]
    for position, (one, default) in enumerate(zip(by_position, defaults, strict=True)):
        name = "" if one in given.posonlyargs else one.arg
        yield "plain", name, position, ast.unparse(default) if default else None
    for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        yield "plain", one.arg, None, ast.unparse(default) if default else None
    if given.vararg:
        yield "*", "", len(by_position), "()"
    if given.kwarg:
        yield "**", "", None, "{}"


def _takes_every_old_call(old: str, new: str) -> bool:
    before, after = ({row[:3]: row[3] for row in _parameters(text)} for text in (old, new))
    kept = all(key in after and default in (None, after[key]) for key, default in before.items())
    return kept and all(default for key, default in after.items() if key not in before)


_SAFE_CHANGES: dict[str, Callable[[str, str], bool]] = {
    "struct": _grows,  # its new fields are judged one by one
    "maximum": _grows,
    "def": _takes_every_old_call,
    "class": lambda old, new: set(old.split()) <= set(new.split()),  # its bases
}
