from collections.abc import Callable

from jitind._native import Graph

def load(
    path: bytes | None,
    data: bytes | bytearray | memoryview,
    data_folder: bytes | None,
    dims: tuple[tuple[str, int, int], ...],
    values: tuple[tuple[str, object], ...],
    ask_value: Callable[[str], object] | None,
    /,
) -> Graph: ...
def op_name(index: int, /) -> str | None: ...
