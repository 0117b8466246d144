"""Profiles: the time that each kernel takes. See docs/profiling.md."""

import os
import pathlib
from dataclasses import dataclass
from typing import Self

from jitind import _insight
from jitind.inspection import living_programs
from jitind.program import Program


@dataclass(frozen=True)
class KernelProfile:
    """The launches in one variant that have the same code and ops, or its calls to an extern."""

    name: str
    ops: tuple[str, ...]
    device: str
    program: int
    variant: int
    is_extern: bool
    calls: int
    total_ns: int
    least_ns: int
    most_ns: int
    bytes: float  # these two are sums over the calls
    flops: float
    share: float  # of the time of all rows, from 0 to 1

    @property
    def gb_per_second(self) -> float:
        return self.bytes / self.total_ns if self.total_ns else 0.0

    @property
    def gflop_per_second(self) -> float:
        return self.flops / self.total_ns if self.total_ns else 0.0


class Profile:
    """Records the kernels that run within a `with` block, on any thread. It may be used again."""

    def __init__(self, program: Program | None = None) -> None:
        self._native = _insight.new_profile()
        self._only = program

    def __enter__(self) -> Self:
        _insight.start(self._native, self._only)
        return self

    def __exit__(self, *_: object) -> None:
        _insight.stop(self._native)

    def __str__(self) -> str:
        return self.table()

    @property
    def runs(self) -> int:
        return _insight.runs(self._native)

    @property
    def kernels(self) -> list[KernelProfile]:
        """With the costliest first, as in the table."""
        rows = sorted(_insight.rows(self._native), key=lambda row: -row[7])
        total_ns = sum(row[7] for row in rows) or 1
        return [
            KernelProfile(
                _decode(row[0]),
                tuple(_decode(row[1]).split(", ")),
                _decode(row[2]),
                *row[3:],
                row[7] / total_ns,
            )
            for row in rows
        ]

    @property
    def programs(self) -> dict[int, Program]:
        """Those that ran a kernel and still exist, by number. It reaches torch.compile's too."""
        living = {program.number: program for program in living_programs()}
        numbers = sorted({kernel.program for kernel in self.kernels})
        return {number: living[number] for number in numbers if number in living}

    def table(self) -> str:
        return _insight.table(self._native)

    def trace(self) -> str:
        """JSON for Perfetto or chrome://tracing."""
        return _insight.trace(self._native)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        pathlib.Path(path).write_text(self.trace(), encoding="utf-8")


def _decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def profile(program: Program | None = None) -> Profile:
    """`with jitind.profile() as p:` records every program that runs, or only the one given."""
    return Profile(program)
