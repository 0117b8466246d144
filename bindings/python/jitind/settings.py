"""The process's settings, which start from the environment. docs/settings.md lists them."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from jitind import _settings
from jitind.errors import ArgumentError

Setting: TypeAlias = str | bool | int | os.PathLike[str]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_KINDS = {name: kind for name, kind, _, _ in _settings.table()}


def as_text(value: Setting) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if type(value) in (str, int):
        return str(value)
    if value is None:
        raise ArgumentError('a setting cannot be None: an empty one is ""')
    return os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value)


def get_setting(name: str) -> str:
    """A setting as text, with "on" or "off" for a flag."""
    return os.fsdecode(_settings.get(name))


def get_settings() -> dict[str, str]:
    return {name: get_setting(name) for name in _KINDS}


def set_settings(**settings: Setting) -> None:
    """Changes the settings of programs that are compiled from now on: all of these, or none."""
    with contextlib.ExitStack() as undo:
        for name, value in settings.items():
            with contextlib.suppress(ArgumentError):  # a bad variable may still be overridden
                undo.callback(_settings.put, name, _settings.get(name))
            _settings.put(name, os.fsencode(as_text(value)))
        undo.pop_all()


@contextlib.contextmanager
def using_settings(
    settings: Mapping[str, Setting] | None = None, /, **more: Setting
) -> Iterator[None]:
    """Changes settings, for all threads, within a `with` block or each call of a function."""
    changes = {**(settings or {}), **more}
    before = {name: get_setting(name) for name in changes}
    set_settings(**changes)
    try:
        yield
    finally:
        set_settings(**before)


def _read_bytes(text: str) -> int:
    return int(text.rstrip("KMG")) << 10 * ("KMG".find(text[-1]) + 1)


_READERS: dict[str, Callable[[str], Any]] = {
    "flag": lambda text: text == "on",
    "count": int,
    "bytes": _read_bytes,
}


class _UnknownSettingError(ArgumentError, AttributeError):
    """So that hasattr works, and one `except` catches every bad name."""


class Config(Mapping[str, Any]):
    """The process's settings, as attributes or as items: flags are bools, and numbers ints."""

    __slots__ = ()

    patch = staticmethod(using_settings)

    def __getitem__(self, name: str) -> Any:
        text = get_setting(name)
        return _READERS.get(_KINDS[name], str)(text)

    def __setitem__(self, name: str, value: Setting) -> None:
        set_settings(**{name: value})

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except ArgumentError as error:
            if name in _KINDS:
                raise
            raise _UnknownSettingError(*error.args) from None

    def __setattr__(self, name: str, value: Setting) -> None:
        self[name] = value

    def __contains__(self, name: object) -> bool:
        return name in _KINDS

    def __iter__(self) -> Iterator[str]:
        return iter(_KINDS)

    def __len__(self) -> int:
        return len(_KINDS)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_KINDS]

    def __repr__(self) -> str:
        return f"jitind.config({', '.join(f'{name}={value!r}' for name, value in self.items())})"

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in _KINDS else default

    def to_text(self) -> str:
        return os.fsdecode(_settings.to_text())

    def from_text(self, text: str) -> None:
        """Changes the settings that the text names or, if any line is bad, none."""
        _settings.from_text(os.fsencode(text))

    def save(self, path: Path) -> None:
        _settings.save(os.fsencode(path))

    def load(self, path: Path) -> None:
        _settings.load(os.fsencode(path))


Config.__doc__ = "\n\n    ".join(
    [Config.__doc__ or ""]
    + [
        f"{name} = {default!r}\n        {meaning}"
        for name, _, default, meaning in _settings.table()
    ]
)

config = Config()
