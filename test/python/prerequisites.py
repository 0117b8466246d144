"""Fails, saying why, if this Python cannot build the package and run its tests."""

import importlib.util
import pathlib
import sys
import sysconfig


def find_lack():
    if sys.hexversion < 0x030B0000:
        return "is older than 3.11"
    if not pathlib.Path(sysconfig.get_path("include"), "Python.h").exists():
        return "has no Python.h"
    for package in ("numpy", "pytest"):
        if not importlib.util.find_spec(package):
            return "has no " + package
    if int(importlib.import_module("numpy").__version__.split(".")[0]) < 2:
        return "has a NumPy older than 2.0"
    return None


lack = find_lack()
sys.exit(lack and " ".join([sys.executable, lack, "(PYTHON=... names another)"]))
