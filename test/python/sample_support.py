"""What the recorder of the samples shares with their tests."""

import json
import lzma
import re
import subprocess
from pathlib import Path

import jitind
import numpy as np

SAMPLES = Path(__file__).parents[1] / "samples"
RELEASES = sorted(path.parent.name for path in SAMPLES.glob("*/expected.json"))
COMMAND = Path(jitind.__file__).with_name("jitind")


def unpack(release, folder):
    """Copies a release's samples, since opening a cache writes to it. Gives expected.json."""
    source = SAMPLES / release
    for path in sorted(source.rglob("*")):
        copy = folder / path.relative_to(source)
        if path.is_dir():
            copy.mkdir(0o700)
        elif path.suffix == ".xz":
            copy.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
        else:
            copy.write_bytes(path.read_bytes())
    return json.loads((folder / "expected.json").read_text())


def command(*words, codes=(0,)):
    """What the jitind command prints, as JSON."""
    done = subprocess.run([COMMAND, *words, "--json"], capture_output=True, text=True, check=False)
    assert done.returncode in codes, done.stderr
    return json.loads(done.stdout)


# ---- An array is a line, such as "float32[2, 1] 0.5 -1.0".


def encode(array):
    array = array if isinstance(array, np.ndarray) else array.numpy()
    elements = array.astype(int) if array.dtype == bool else array
    return " ".join([f"{array.dtype}{list(array.shape)}", *map(str, elements.flat)])


def decode(line):
    dtype, shape, elements = re.fullmatch(r"(\w+)(\[.*\])(.*)", line).groups()
    read = float if dtype.startswith("float") else int
    return np.array([read(word) for word in elements.split()], dtype).reshape(json.loads(shape))


def check(actual, line, name=""):
    expected = decode(line)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, err_msg=name, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, name, strict=True)
