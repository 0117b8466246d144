"""Finds the example plug-ins, which are built beside the package."""

import os
from pathlib import Path

import jitind
import pytest

FOLDER = Path(os.environ.get("TEST_PLUGINS") or Path(jitind.__file__).parents[2] / "examples")
EXTENSION = FOLDER.resolve() / "extension_device.so"


@pytest.fixture
def load_examples():
    if not EXTENSION.exists():
        pytest.skip(f"there is no {EXTENSION}: `make examples` builds it")
    with jitind.using_settings(plugins=""):
        jitind.load_plugin(EXTENSION)
        jitind.load_plugin(FOLDER / "scalar_device.so")
        yield


def multiply_and_add(a, b, c):
    return a * b + c
