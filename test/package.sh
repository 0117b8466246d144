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
(cd jitind-*/ && "$python" -m pip install --quiet .)
rm -rf jitind-*

"$python" - << 'END'
import importlib.metadata
import importlib.util

import jitind

assert importlib.util.find_spec("torch") is None
package = importlib.metadata.distribution("jitind")
assert package.version == jitind.__version__
assert "Tag: cp311-abi3-" in package.read_text("WHEEL")
(entry,) = package.entry_points.select(group="torch_dynamo_backends", name="jitind")
needed = {"jitind/py.typed", "jitind/_native.pyi", entry.module.replace(".", "/") + ".py"}
assert needed <= set(map(str, package.files))
END
"$python" "$repository/examples/numpy_jit.py"
echo "1 passed, 0 failed, 0 skipped"
