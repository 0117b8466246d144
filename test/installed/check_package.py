"""Checks the jitind that pip installed, and leaves a package named double.jip for the command."""

import importlib.metadata
import importlib.util
import pathlib
import platform
import subprocess

import jitind
import numpy as np

package = importlib.metadata.distribution("jitind")
folder = pathlib.Path(jitind.__file__).parent

assert importlib.util.find_spec("torch") is None
assert package.version == jitind.__version__
assert package.metadata["Requires-Python"] == ">=3.11"
assert "Tag: cp311-abi3-linux_" in package.read_text("WHEEL")
assert "Root-Is-Purelib: false" in package.read_text("WHEEL")

(entry,) = package.entry_points.select(group="torch_dynamo_backends", name="jitind")
needed = {"jitind/py.typed", "jitind/_native.pyi", entry.module.replace(".", "/") + ".py"}
assert needed <= set(map(str, package.files))
assert pathlib.Path(jitind.get_include(), "jitind.h").is_file()
large = [file.name for file in package.files if (file.size or 0) > 500_000]
assert [name for name in large if "sqlite" not in name] == ["libjitind.so.0"], large

# No binary looks for libraries in the folder where it was built.
for name in ("libjitind.so.0", "_native.abi3.so", "jitind"):
    dynamic = subprocess.check_output(["readelf", "-d", folder / name], text=True)
    assert "[/" not in dynamic and ":/" not in dynamic, dynamic

# The metadata names each licence that the notice does.
assert package.read_text("licenses/LICENSE") == pathlib.Path("LICENSE").read_text()
notice = (folder / "third-party/NOTICE.txt").read_text()
own, *others = package.metadata["License-Expression"].split(" AND ")
assert own == "MIT" and len(others) == 3 and all(licence in notice for licence in others)
for name in ("libtcc", "LGPL-2.1", "xxhash", "nanopb"):
    assert (folder / f"third-party/{name}.txt").stat().st_size > 500

g = jitind.Graph()
g.output("y", g.input("x", jitind.f32, "") * 2)
targets = "cpu:baseline" if platform.machine() == "x86_64" else "cpu"  # one is soonest
jitind.compile_and_package(g, "double.jip", targets=targets)
assert jitind.load_package("double.jip")(np.float32(4)) == (8,)
