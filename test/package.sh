#!/bin/sh
# Installs the Python package as a user would, into a new environment that has no torch.
# `pip install .` runs in an unpacked sdist, which shows that the sdist is whole too.
set -eu

repository=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 JITIND_CACHE_DIR="$work/cache"
python=$work/venv/bin/python

"$PYTHON" -m venv "$work/venv"
"$python" -m pip install --quiet build
"$python" -m build --sdist --outdir "$work" . > "$work/log" 2>&1 || { cat "$work/log"; exit 1; }
cd "$work"
tar -xzf jitind-*.tar.gz
(cd jitind-*/ && CFLAGS=-O0 "$python" -m pip install --quiet .) # which builds soonest
rm -rf jitind-*

"$python" - << 'END'
import importlib.metadata
import importlib.util
import os

import jitind
import numpy as np

assert importlib.util.find_spec("torch") is None
package = importlib.metadata.distribution("jitind")
assert package.version == jitind.__version__
assert "Tag: cp311-abi3-" in package.read_text("WHEEL")
(entry,) = package.entry_points.select(group="torch_dynamo_backends", name="jitind")
needed = {"jitind/py.typed", "jitind/_native.pyi", entry.module.replace(".", "/") + ".py"}
assert needed <= set(map(str, package.files))
assert os.path.isfile(os.path.join(jitind.get_include(), "jitind.h"))
large = [file.name for file in package.files if (file.size or 0) > 500_000]
assert [name for name in large if "sqlite" not in name] == ["libjitind.so.0"], large

g = jitind.Graph()
g.output("y", g.input("x", jitind.f32, "") * 2)
jitind.compile_and_package(g, "double.jip")
assert jitind.load_package("double.jip")(np.float32(4)) == (8,)
END
venv/bin/jitind run double.jip x=21 | grep -qxF 'y: f32[] = 42'
"$python" "$repository/examples/numpy_jit.py"
echo "1 passed, 0 failed, 0 skipped"
