"""The process's settings, which start from the environment. docs/settings.md lists them."""

import contextlib
import os
from collections.abc import Iterator
from typing import TypeAlias

from jitind import _native

Setting: TypeAlias = str | bool | int | os.PathLike[str]


def as_text(value: Setting) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def get_setting(name: str) -> str:
    """A setting as text, with "on" or "off" for a flag."""
    return _native.get_setting(name)


def get_settings() -> dict[str, str]:
    return {name: get_setting(name) for name, _ in _native.list_settings()}


def set_settings(**settings: Setting) -> None:
    """Changes the settings of programs that are compiled from now on."""
    for name, value in settings.items():
        _native.set_setting(name, as_text(value))


@contextlib.contextmanager
def using_settings(**settings: Setting) -> Iterator[None]:
    """Changes settings, for all threads, until the end of a `with` block."""
    before = {name: get_setting(name) for name in settings}
    try:
        set_settings(**settings)
        yield
    finally:
        set_settings(**before)
