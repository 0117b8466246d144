"""Reads the promised surfaces that are not C: settings, the command, Lua and a plan's words."""

import ctypes
import itertools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from abi.rules import Facts

ROOT = Path(__file__).resolve().parents[1]


def symbols(build: Path) -> Facts:
    return {
        f"{library} {line.split()[-1]}": ""
        for library in ("libjitind", "libjitind_rt")
        for line in _output("nm", "-D", "--defined-only", build / f"{library}.so").splitlines()
        if " ji_" in line
    }


def _output(*words: str | Path, **variables: str) -> str:
    return subprocess.check_output(words, text=True, env=os.environ | {"LC_ALL": "C"} | variables)


def settings(build: Path) -> Facts:
    """The library does not list values, but a test holds the manual's table to its own."""
    library = ctypes.CDLL(str(build / "libjitind.so"))
    columns = library.ji_setting_name, library.ji_setting_kind, library.ji_setting_default
    for column in columns:
        column.restype = ctypes.c_char_p
    manual = (ROOT / "docs/settings.md").read_text("utf-8")
    values = dict(re.findall(r"^\| `(\w+)` \|.*?\| (.*?) \|", manual, re.MULTILINE))
    facts = {}
    for index in itertools.takewhile(library.ji_setting_name, itertools.count()):
        name, kind, default = (column(index).decode() for column in columns)
        facts[f"setting {name}"] = f'{kind}, by default "{default}"'
        facts |= {f"choice {name}.{word}": "" for word in re.findall(r"`(\w+)`", values[name])}
        if kind == "count":
            facts[f"maximum {name}"] = values[name].split()[-1]
    return facts


def plan_words() -> Facts:
    tables = re.findall(r"(\w+)\[\] = \{(.*?)\}", _source("lib/aot/load/words.c"), re.DOTALL)
    return {
        f"word {table}.{word}": "" for table, rows in tables for word in re.findall('"(.*?)"', rows)
    }


def _source(path: str) -> str:
    return (ROOT / path).read_text("utf-8")


# ---- Lua

LUA_SCRIPT = """
local jitind = require("jitind")
local g = jitind.graph()
local tables = { jitind = jitind, graph = getmetatable(g), program = getmetatable(g:compile()),
                 tensor = getmetatable(jitind.tensor(1)) }
for owner, members in pairs(tables) do
    for name in pairs(members) do
        if name ~= "__index" then print(owner .. "." .. name) end
    end
end
"""


def lua(build: Path) -> Facts:
    names = _output("luajit", "-e", LUA_SCRIPT, LUA_PATH=f"{build}/lua/?.lua;;").split()
    return {f"name {name}": "" for name in sorted(names)}


# ---- The command


def command(build: Path) -> Facts:
    program, facts = build / "jitind", {}
    for name in re.findall(r"^  (\w+)  ", _output(program, "--help"), re.MULTILINE):
        facts[f"command {name}"] = ""
        options = _output(program, name, "--help").split("\noptions:\n")[1]
        for letter, option, value in re.findall(r"^ +(?:(-\w), )?(--\S+)( \S)?", options, re.M):
            facts[f"option {name} {option}"] = "takes a value" if value else ""
            if letter:
                facts[f"letter {name} {letter}"] = option
    codes = dict(re.findall(r"(CLI_EXIT_\w+) = (\d+)", _source("cli/cli.h")))
    for code, kind in re.findall(r'\[(CLI_EXIT_\w+)\] = "(\w+)"', _source("cli/report.c")):
        facts[f"exit {kind}"] = codes[code]
    return facts


GRAPH = """jitind graph 1
main {
  %0 = dim "n" [1, 8]
  %1 = input "x" [f32, false, 1, %0]
  %2 = weight "w" [f32, 1]
  %3 = add(%1, %2)
  %4 = output(%3) "y"
}
"""
WEIGHTS = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}  '

# In order, since each may use the files of those before it.
CALLS = [
    "--version",
    "compile graph -w weights -t cpu:{isa} -o package --weights-out beside --note text",
    "inspect package",
    "inspect package --graph",
    "inspect package --dot",
    "inspect package --fusion",
    "run graph -w weights x=1 -o y.npy",
    "bench package --runs 3 --profile",
    "cache list",
    "cache export archive",
    "cache prune --all",
    "cache import archive",
    "run graph -w weights x=1 -s overrides=cpu:add=x*y -s repro=accuracy -s repro_dir=repros",
    "repro {repro}",
    "minify {repro} -o least",
]


def command_json(build: Path) -> Facts:
    """The keys that each command prints for a small model, with their types."""
    facts: Facts = {}
    with tempfile.TemporaryDirectory() as work:
        Path(work, "graph").write_text(GRAPH)
        Path(work, "weights").write_bytes(len(WEIGHTS).to_bytes(8, "little") + WEIGHTS + bytes(4))
        for call in CALLS:
            isa = "baseline" if os.uname().machine == "x86_64" else "neon"
            words = call.format(isa=isa, repro=next(Path(work).glob("repros/[!.]*"), "")).split()
            done = subprocess.run(
                [build / "jitind", *words, "--json"],
                cwd=work,
                env=os.environ | {"JITIND_CACHE_DIR": "cache", "JITIND_CACHE": "on"},
                capture_output=True,
                check=False,
            )
            title = " ".join(words[: 1 + (words[0] == "cache")])
            facts |= _keys(f"key {title} ", json.loads(done.stdout))
    return facts


def _keys(path: str, item: object) -> Iterator[tuple[str, str]]:
    if isinstance(item, dict):
        for key, value in item.items():
            yield from _keys(f"{path}.{key}", value)
    elif isinstance(item, list) and item:
        yield from _keys(f"{path}[]", item[0])
    else:
        names = {bool: "bool", int: "number", float: "number", str: "text", list: "list"}
        yield path, names.get(type(item), "null")
