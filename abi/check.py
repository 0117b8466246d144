"""Holds a build against the promises that baseline/ records.

python -m abi.check check BUILD     fails for a break, or for an addition that is not recorded
python -m abi.check record BUILD    records the additions, unless there is a break
"""

import importlib
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from abi import headers, interfaces, modules, rules
from abi.interfaces import ROOT
from abi.rules import Facts

FOLDER = ROOT / "abi/baseline"

# What a package's code shares with the loader. The rest of these headers is free to change.
KERNEL_HEADERS = [ROOT / "lib/backend_cpu/tile/abi.h", ROOT / "lib/backend_cuda/tensor_map.h"]
KERNEL_NAMES = ["JI_CALL_VERSION", "JI_FAULT_", "ji_fault", "ji_call", "ji_kernel_function"]
KERNEL_NAMES += ["ji_code_linkage", "ji_map_recipe", "JI_BOX_WIDTH"]


class LackError(Exception):
    """This machine cannot read a surface."""


def _c(_: Path) -> dict[str, Facts]:
    found = headers.describe(sorted(ROOT.glob("include/*.h")), [ROOT / "include"])
    return {path.stem: {} for path in FOLDER.glob("*.h.txt")} | found  # some may be gone


def _packages(_: Path) -> dict[str, Facts]:
    described = headers.describe(KERNEL_HEADERS, [ROOT / "include", ROOT / "lib"])
    shared = {
        key: value
        for facts in described.values()
        for key, value in facts.items()
        if any(name in key for name in KERNEL_NAMES)
    }
    return {"packages": shared | interfaces.plan_words()}


def _lua(build: Path) -> dict[str, Facts]:
    if not shutil.which("luajit"):
        raise LackError("there is no luajit")
    return {"lua": interfaces.lua(build)}


def _python(name: str) -> dict[str, Facts]:
    try:
        return {f"python-{name}": modules.describe(importlib.import_module(name))}
    except ModuleNotFoundError as error:
        if (error.name or "").split(".")[0] not in ("torch", "sympy"):
            raise
        raise LackError(f"{name} needs {error.name}") from error


# Each reads a build, and gives the facts for some of the baseline's files, by their stems.
SURFACES: dict[str, Callable[[Path], dict[str, Facts]]] = {
    "c": _c,
    "symbols": lambda build: {"symbols": interfaces.symbols(build)},
    "packages": _packages,
    "settings": lambda build: {"settings": interfaces.settings(build)},
    "command": lambda build: {"command": interfaces.command(build)},
    "json": lambda build: {"command-json": interfaces.command_json(build)},
    "lua": _lua,
    "python": lambda _: _python("jitind"),
    "torch": lambda _: _python("jitind.torch"),
}


def hold(found: Mapping[str, Facts], folder: Path = FOLDER, records: bool = False) -> list[str]:
    """The complaints. Recording takes care of additions, but only where there is no break."""
    breaks, additions = [], []
    for stem, facts in found.items():
        path = folder / f"{stem}.txt"
        verdict = rules.compare(rules.from_text(path.read_text() if path.exists() else ""), facts)
        breaks += [f"BREAK in {stem}: {line}" for line in verdict.breaks]
        additions += [f"{stem}: {line}: run `make record-abi`" for line in verdict.additions]
    if breaks or not records:
        return breaks or additions
    for stem, facts in found.items():
        (folder / f"{stem}.txt").write_text(rules.to_text(facts))
    return []


def main(action: str, build: str) -> None:
    found: dict[str, Facts] = {}
    for read in SURFACES.values():
        try:
            found |= read(Path(build).resolve())
        except LackError as lack:
            print(f"skipped: {lack}")
    if complaints := hold(found, records=action == "record"):
        sys.exit("\n".join(complaints))
    print(f"{sum(map(len, found.values()))} facts agree with {FOLDER.relative_to(ROOT)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
