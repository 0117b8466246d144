"""Derives from the headers the parts of the package that repeat them, and prints one of them.

    generate.py HEADER... _enums.py | _builders.py | builders.inc

A builder is any function that returns a value, a size or nothing, and whose first parameter is
`ji_graph *g`. So a new one needs no change here, unless it brings a new type of parameter.
"""

import keyword
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

# For each C type: its Python annotation, and the method of Recorder that converts it.
# Inside the class, `int` and `bool` are the builders of those names.
SINGLES = {
    "ji_value": ("Operand", "_operand"),
    "ji_size": ("SizeLike", "_size"),
    "ji_dtype": ("DTypeLike", "_dtype"),
    "int32_t": ("builtins.int", "_int32"),
    "int64_t": ("builtins.int", "_int64"),
    "double": ("float", "_real"),
    "bool": ("builtins.bool", "_flag"),
    "const char *": ("str", "_text"),
    "ji_tensor *": ("object", "_tensor"),
    "const ji_tensor *": ("object", "_tensor"),
    "const ji_window *": ("Window", "_window"),
}
LISTS = {"const ji_value *": "ji_value", "const ji_size *": "ji_size", "const int64_t *": "int64_t"}
RESULTS = {
    "ji_value": ("Value", "self._as_value({})"),
    "ji_size": ("builtins.int | Size", "self._as_size({})"),
}

# Python's defaults for trailing parameters, by declaration.
DEFAULTS = {
    "bool keep": "False",
    "bool descending": "False",
    "bool largest": "True",
    "int64_t step": "1",
    "ji_value bias": "None",
    "ji_value fill": "None",
    "ji_value mask": "None",
    "ji_pad_mode mode": "PadMode.CONSTANT",
    "ji_combine combine": "Combine.REPLACE",
    "ji_causal causal": "Causal.NONE",
    "double scale": "math.nan",
}

ANY_DTYPE = {("expression", "dtype")}

# Graph has its own methods for these, whose lists do not follow the conventions.
IRREGULAR = {"split"}


@dataclass
class Builder:
    name: str
    result: str
    parameters: list[tuple[str, str]]
    comment: str


def prose(comment: str) -> str:
    return " ".join(re.sub(r"^\s*\*", "", comment, flags=re.MULTILINE).split())


def read_builders(header: str) -> list[Builder]:
    comment = r"(?:/\*((?:(?!\*/).)*)\*/)?"
    pattern = (
        rf"^{comment}\n?JI_API (ji_value|ji_size|void) ji_(?!graph_)(\w+)"
        rf"\(\s*ji_graph \*g\b([^)]*)\); *{comment}"
    )
    builders = []
    for above, result, name, rest, beside in re.findall(pattern, header, re.DOTALL | re.MULTILINE):
        parameters = re.findall(r",\s*([^,]*?) ?(\w+)(?=,|$)", " ".join(rest.split()))
        builders.append(Builder(name, result, parameters, prose(f"{above} {beside}")))
    return builders


def read_enums(header: str) -> dict[str, list[tuple[str, str]]]:
    found = re.findall(r"typedef enum (\w+) \{(.*?)\}", header, re.DOTALL)
    return {name: re.findall(r"(JI_\w+) = (\d+)", body) for name, body in found}


def class_name(enum: str) -> str:
    return "DType" if enum == "ji_dtype" else enum.removeprefix("ji_").title().replace("_", "")


def write_enums(header: str) -> str:
    text = '"""The enums of jitind.h, from which this file is generated."""\n\nimport enum\n'
    for enum, members in read_enums(header).items():
        prefix = re.compile(rf"^JI_({enum.split('_')[1].upper()}_|ERROR_)?|_DTYPE$")
        text += f"\n\nclass {class_name(enum)}(enum.IntEnum):\n"
        text += "".join(f"    {prefix.sub('', name)} = {number}\n" for name, number in members)
    return text


def write_switch(header: str) -> str:
    """Writes the C function that spreads an array of slots over a builder's parameters."""
    builders = read_builders(header)
    most = max(len(builder.parameters) for builder in builders)
    text = "/* Generated from the headers. */\n#include <jitind_custom.h>\n\n"
    text += f"enum {{ MOST_ARGUMENTS = {most} }};\n\n"
    text += "/* NOLINTNEXTLINE(readability-function-size) */\n"
    text += "static int64_t call_builder(ji_graph *g, int64_t number, const slot *a) {\n"
    text += "    switch (number) {\n"
    for number, builder in enumerate(builders):
        arguments = ["g"]
        for index, (kind, _) in enumerate(builder.parameters):
            is_pointer = kind.endswith("*") or kind == "ji_value"
            member = "pointer" if is_pointer else "real" if kind == "double" else "integer"
            arguments.append(f"({kind})a[{index}].{member}")
        call = f"ji_{builder.name}({', '.join(arguments)})"
        statement = f"{call}; break" if builder.result == "void" else f"return (int64_t){call}"
        text += f"    case {number}: {statement};\n"
    return text + "    default: break;\n    }\n    return 0;\n}\n"


@dataclass
class Method:
    """The pieces of a builder's Python method, gathered a parameter at a time."""

    parameters: list[tuple[str, str | None]] = field(default_factory=list)  # with their defaults
    checks: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    extra_results: list[str] = field(default_factory=list)

    def add(self, kind: str, name: str, default: str | None) -> None:
        default = default or DEFAULTS.get(f"{kind} {name}")
        name += "_" * keyword.iskeyword(name)
        if kind == "ji_value *":
            self.extra_results.append(name)
            self.arguments.append(name)
            return
        if kind in LISTS:
            annotation, convert = SINGLES[LISTS[kind]]
            annotation = f"Sequence[{annotation}]"
            if self.arguments[-1].startswith("self._int32("):
                self.parameters.pop()
                self.arguments[-1] = f"len({name})"
            else:
                self.checks.append(f"self._check_lengths({self.counted()}, {name})")
            argument = f"self._list(self.{convert}, {name})"
        elif kind in SINGLES:
            annotation, convert = SINGLES[kind]
            argument = f"self.{convert}({name})"
        else:
            annotation = f"{class_name(kind)} | str"
            argument = f"self._member({class_name(kind)}, {name})"
        self.parameters.append((f"{name}: {annotation}", default))
        self.arguments.append(argument)

    def counted(self) -> str:
        return next(text for text in reversed(self.arguments) if text.startswith("len("))

    def signature(self) -> str:
        last = max((i for i, row in enumerate(self.parameters) if not row[1]), default=-1)
        rows = enumerate(self.parameters)
        texts = (f"{text} = {default}" if i > last else text for i, (text, default) in rows)
        return ", ".join(["self", *texts])


def write_method(builder: Builder) -> str:
    method = Method()
    for kind, name in builder.parameters:
        if (builder.name, name) == ("input", "shape"):
            method.parameters.append(("shape: str | None", "None"))
            method.arguments.append("None if shape is None else self._text(shape)")
        else:
            method.add(kind, name, "DType.ANY" if (builder.name, name) in ANY_DTYPE else None)
    call = f'self._build("{builder.name}", {", ".join(method.arguments)})'
    annotation, wrap = RESULTS.get(builder.result, ("None", "{}"))
    results = [wrap.format(call), *(f"self._as_value({name}[0])" for name in method.extra_results)]
    if method.extra_results:
        annotation = f"tuple[{', '.join(['Value'] * len(results))}]"
    body = [repr(f"ji_{builder.name}. {builder.comment}".strip()), *method.checks]
    body += [f"{name} = self._room(1)" for name in method.extra_results]
    body.append(call if builder.result == "void" else f"return {', '.join(results)}")
    lines = "".join(f"        {line}\n" for line in body)
    return f"\n    def {builder.name}({method.signature()}) -> {annotation}:\n{lines}"


def write_builders(header: str) -> str:
    builders = read_builders(header)
    numbers = {builder.name: number for number, builder in enumerate(builders)}
    methods = "".join(write_method(one) for one in builders if one.name not in IRREGULAR)
    return f'''"""A method for each builder of jitind.h, from which this file is generated."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence

from jitind._enums import {", ".join(map(class_name, read_enums(header)))}
from jitind.dtypes import DTypeLike
from jitind.recorder import Recorder, Window
from jitind.values import Operand, Size, SizeLike, Value


class Builders(Recorder):
    _numbers = {numbers}
{methods}'''


if __name__ == "__main__":
    writers = {
        "_enums.py": write_enums,
        "_builders.py": write_builders,
        "builders.inc": write_switch,
    }
    headers = "".join(Path(path).read_text(encoding="utf-8") for path in sys.argv[1:-1])
    sys.stdout.write(writers[sys.argv[-1]](headers))
