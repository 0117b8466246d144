"""The options that both front doors take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jitind
from jitind.settings import as_text


@dataclass(frozen=True)
class Options:
    freeze: bool
    implicit_fallbacks: bool
    settings: Mapping[str, Any]  # the library's


def read_options(given: Mapping[str, Any], *, freeze: bool) -> Options:
    """Reads and checks them all now, since some graphs are compiled only when they first run."""
    settings = {**jitind.get_settings(), **given}
    freeze = settings.pop("freeze", freeze)
    if not isinstance(freeze, bool):
        raise jitind.ArgumentError(f"freeze is True or False, not {freeze!r}")
    g = jitind.Graph()
    g.output("y", g.input("x", jitind.f32, ""))
    g.compile(**settings)
    fallbacks = as_text(settings["implicit_fallbacks"]).lower() in ("on", "1", "true", "yes")
    return Options(freeze, fallbacks, settings)
