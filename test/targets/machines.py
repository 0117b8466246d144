"""The machines that packages run on in these tests, each through test/targets/runner.c."""

import json
import os
import pathlib
import platform
import shutil
import struct
import subprocess
from dataclasses import dataclass, field

import numpy as np
import pytest

BUILD = pathlib.Path(os.environ.get("BUILD", "build")).resolve()
TIMEOUT = 300


def lack(reason):
    (pytest.fail if os.environ.get("TEST_NEEDS_TARGETS") else pytest.skip)(reason)


def tool(name, package):
    return shutil.which(name) or lack(f"needs {name}, from the package {package}")


def save_arrays(path, arrays):
    """As safetensors."""
    dtypes = {"float32": "F32", "float64": "F64", "int64": "I64"}
    header, data = {}, b""
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):
        offsets = [len(data), len(data) + array.nbytes]
        dtype = dtypes[array.dtype.name]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


@dataclass(frozen=True)
class Shipment:
    """What is copied to a machine: a package, its weights, and inputs for each case."""

    package: pathlib.Path
    weights: pathlib.Path
    inputs: pathlib.Path


@dataclass
class Report:
    loaded: str = ""
    outputs: dict = field(default_factory=dict)
    errors: dict = field(default_factory=dict)

    def arrays(self, case, dtypes):
        assert not self.errors.get("loading") and not self.errors.get(case), self.errors
        return [
            np.frombuffer(data, dtype).reshape(shape)
            for (shape, data), dtype in zip(self.outputs[case], dtypes, strict=True)
        ]


def read_report(text):
    report = Report()
    for line in text.splitlines():
        verb, rest = line.split(" ", 1)
        if verb == "loaded":
            report.loaded = rest
            continue
        case, rest = rest.split(" ", 1)
        if verb == "error":
            report.errors[case] = rest
        else:
            sizes, digits = rest.split(" ")
            shape = [int(size) for size in sizes.split(",") if size]
            report.outputs.setdefault(case, []).append((shape, bytes.fromhex(digits)))
    return report


@dataclass(frozen=True)
class Machine:
    platform: str
    command: tuple
    environment: dict = field(default_factory=dict)

    def run(self, shipment, cases, **variables):
        """The runner's PATH is empty, and it has no variables but those that are given."""
        lines = [shipment.package, shipment.weights, shipment.inputs, *cases]
        done = subprocess.run(
            self.command,
            input="".join(f"{line}\n" for line in lines),
            env={"PATH": "", **self.environment, **variables},
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT,
        )
        assert done.returncode == 0, done.stderr
        return read_report(done.stdout)


def built(path, package):
    return str(path) if path.exists() else lack(f"needs {path.name}, built with {package}")


def linux():
    if platform.machine() != "x86_64":
        lack("these tests cross-compile from x86-64")
    return Machine("linux-x86_64", (str(BUILD / "targets/runner"),))


def aarch64():
    runner = built(BUILD / "linux-aarch64/runner", "gcc-aarch64-linux-gnu")
    qemu = tool("qemu-aarch64", "qemu-user")
    return Machine("linux-aarch64", (qemu, "-L", "/usr/aarch64-linux-gnu", runner))


class Wine:
    """A Windows of its own, whose server stays up until it is closed."""

    def __init__(self, folder):
        self.folder = folder
        self.runner = built(BUILD / "windows-x86_64/runner.exe", "gcc-mingw-w64-x86-64")
        debian = "/usr/lib/wine:" + os.environ.get("PATH", "")
        self.wine = shutil.which("wine64", path=debian) or tool("wine", "wine64")
        self.server = shutil.which("wineserver", path=debian)
        self.environment = {
            "WINEPREFIX": str(folder),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "PATH": "/usr/bin:/bin",
        }
        # What these start would hold a pipe open, so they come before any run whose output is read.
        self._call(self.server, f"--persistent={TIMEOUT}")
        self._call(self.wine, "wineboot")

    def _call(self, *command):
        quiet = subprocess.DEVNULL
        subprocess.run(command, env=self.environment, stdout=quiet, stderr=quiet, timeout=TIMEOUT)

    def machine(self, runner=None):
        return Machine("windows-x86_64", (self.wine, runner or self.runner), self.environment)

    def close(self):
        self._call(self.server, "--kill")
        self._call(self.server, "--wait")
        shutil.rmtree(self.folder, ignore_errors=True)
