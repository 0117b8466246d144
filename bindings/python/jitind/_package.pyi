from collections.abc import Callable
from typing import TypeVar

from jitind._native import Graph, Program

_Program = TypeVar("_Program", bound=Program)

def save(
    graph: Graph,
    path: bytes,
    settings: dict[str, str],
    targets: str | None,
    examples: tuple[object, ...],
    weights_path: bytes | None,
    omit_weights: bool,
    note: str | None,
    progress: Callable[[str, int, int], object] | None,
    /,
) -> None: ...
def open(path: bytes, /) -> tuple[object, bytes, bytes]: ...
def load(
    package: object,
    weights_path: bytes | None,
    settings: dict[str, str],
    on_cpu: type[_Program],
    elsewhere: type[_Program],
    /,
) -> tuple[_Program, str, int, list[int], list[int]]: ...
