"""Reads what C headers declare, with the offsets and values that the compiler gives it."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from abi.rules import Facts

# Their names are promised, but their values follow the release or the compiler.
VARYING_MACROS = {"JI_API", "JI_VERSION", "JI_VERSION_NUMBER"}

# Stands in a fact for the value of the C expression inside it.
NUMBER = re.compile(r"@(.*?)@")


def describe(paths: Sequence[Path], folders: Sequence[Path]) -> dict[str, Facts]:
    """The facts of each header, by its file name. `folders` are searched for includes."""
    source = "".join(f'#include "{path}"\n' for path in paths)
    flags = [f"-I{folder}" for folder in folders]
    texts = _split_by_file(_compile(source, "-E", "-dD", *flags))
    found = {path.name: dict(_read_header(path, texts[path.name])) for path in paths}

    wanted = NUMBER.findall(repr(found))
    probes = "".join(f'__asm__(".ascii \\"=%0\\"" :: "i"((long long)({one})));' for one in wanted)
    assembly = _compile(f"{source}void probe(void) {{ {probes} }}", "-S", "-o-", *flags)
    numbers = dict(zip(wanted, re.findall(r'\.ascii\s+"=[$#]?(-?\d+)"', assembly), strict=True))
    return {
        name: {key: NUMBER.sub(lambda m: numbers[m[1]], value) for key, value in facts.items()}
        for name, facts in found.items()
    }


def _compile(source: str, *flags: str) -> str:
    command = [*shlex.split(os.environ.get("CC", "cc")), "-std=c11", "-x", "c", *flags, "-"]
    return subprocess.check_output(command, input=source, text=True)


def _split_by_file(preprocessed: str) -> dict[str, str]:
    _, *parts = re.split(r'^# \d+ "(.*)".*$', preprocessed, flags=re.MULTILINE)
    texts: dict[str, str] = {}
    for path, text in zip(parts[::2], parts[1::2], strict=True):
        texts[Path(path).name] = texts.get(Path(path).name, "") + text
    return texts


def _read_header(path: Path, text: str) -> Iterator[tuple[str, str]]:
    for included in re.findall(r"^#include <(.*)>", path.read_text("utf-8"), re.MULTILINE):
        yield f"include {included}", ""
    for name, definition in re.findall(r"^#define (JI_\w+)(.*)", text, re.MULTILINE):
        yield f"macro {name}", "" if name in VARYING_MACROS else _tidy(definition)
    code = re.sub(r"^#.*|__attribute__\(\((?:[^()]|\([^()]*\))*\)\)", "", text, flags=re.MULTILINE)
    for declaration in re.findall(r"(?:[^;{]|\{[^}]*\})+(?=;)", code):
        yield from _read_declaration(_tidy(declaration))


def _tidy(code: str) -> str:
    """The same for any layout of the source."""
    code = " ".join(code.replace("_Bool", "bool").split())
    return re.sub(r"(?<=[(\[*]) | (?=[)\],])", "", code)


def _read_declaration(code: str) -> Iterator[tuple[str, str]]:
    if match := re.fullmatch(r"(?:typedef )?enum (\w*) ?\{(.*)\} ?\1", code):
        for name in re.findall(r"(?:^|,) *(\w+)", match[2]):
            yield f"enumerator {match[1] or 'unnamed'}.{name}", f"@{name}@"
    elif match := re.fullmatch(r"(?:typedef )?struct (\w+) \{(.*);\s*\} ?\1?", code):
        struct = f"struct {match[1]}"
        yield struct, f"size @sizeof({struct})@"
        for field in map(str.strip, match[2].split(";")):
            name = _declared_name(field)
            offset, size = f"__builtin_offsetof({struct}, {name})", f"sizeof(({struct} *)0)->{name}"
            yield f"field {match[1]}.{name}", f"offset @{offset}@, size @{size}@, {field}"
    elif code.startswith("typedef ") or "(" not in code:
        yield f"type {_declared_name(code)}", code
    else:
        yield f"function {_declared_name(code)}", code.removeprefix("extern ")


def _declared_name(code: str) -> str:
    match = re.match(r"[\w *]*?(?:\(\*(\w+)\)|\b(\w+)(?:\(|\[.*\]$|$))", code)
    if not match:
        raise ValueError(f"cannot read `{code}`: declare one plain name at a time")
    return match[1] or match[2]
