"""Checks on a GPU that the seed models' packages, built without one, run with the loader alone.

cuda_packages.py build    needs torch, jitind and nvrtc, and fills $BUILD/cuda-packages
cuda_packages.py run      needs that folder, the runner and libjitind_rt
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import machines
import numpy as np

FOLDER = machines.BUILD / "cuda-packages"
TARGETS = {"cubin": "cuda", "ptx": "cuda:ptx80"}


def shipment_of(name, kind):
    files = (f"{name}.{kind}.jip", f"{name}.safetensors", f"{name}.inputs")
    return machines.Shipment(*(FOLDER / file for file in files))


def build():
    import jitind
    from test_targets import MODELS, batch_of, batches, export

    FOLDER.mkdir(exist_ok=True)
    for name, (most, tolerance) in MODELS.items():
        model, _, exported = export(name)
        for kind, targets in TARGETS.items():
            made = shipment_of(name, kind)
            jitind.compile_and_package(
                exported, made.package, targets=targets, weights=made.weights
            )
        inputs = {f"{size}.0": batch_of(name, size).numpy() for size in [*batches(name), most + 1]}
        machines.save_arrays(made.inputs, inputs)
        expected = {str(size): model(batch_of(name, size)).numpy() for size in batches(name)}
        np.savez(FOLDER / f"{name}.npz", tolerance=tolerance, too_many=most + 1, **expected)


def run_and_list_libraries(shipment, cases):
    with tempfile.TemporaryDirectory() as logs:
        report = machines.linux().run(
            shipment,
            cases,
            LD_DEBUG="libs",
            LD_DEBUG_OUTPUT=f"{logs}/libraries",
            **{key: value for key, value in os.environ.items() if re.match("LD_LIB|CUDA_", key)},
        )
        return report, "".join(log.read_text() for log in Path(logs).iterdir())


def check(name, kind):
    """Yields what was found, and whether that is right."""
    expected = dict(np.load(FOLDER / f"{name}.npz"))
    tolerance, too_many = expected.pop("tolerance"), str(expected.pop("too_many"))
    report, libraries = run_and_list_libraries(shipment_of(name, kind), [too_many, *expected])
    is_chosen = "cuda:" in report.loaded and ("ptx" in report.loaded) == (kind == "ptx")
    yield report.errors.get("loading", report.loaded), is_chosen
    yield (
        "it looks for the driver, and not for nvrtc",
        "libcuda.so" in libraries and "nvrtc" not in libraries,
    )
    refusal = report.errors.get(too_many, "nothing is refused")
    yield refusal, f'"batch" is {too_many}' in refusal
    for size, eager in expected.items():
        if size not in report.outputs:
            yield f"batch {size}: {report.errors.get(size)}", False
            continue
        [actual] = report.arrays(size, [np.float32])
        error = np.abs(actual - eager).max() if actual.shape == eager.shape else np.inf
        yield f"batch {size} is within {error:.1e} of eager", error <= tolerance


def run():
    names = sorted(path.stem for path in FOLDER.glob("*.npz"))
    if not names:
        return f"{FOLDER} has no packages: make cuda-packages"
    results = [(n, kind, *found) for n in names for kind in TARGETS for found in check(n, kind)]
    for name, kind, what, is_right in results:
        print("ok  " if is_right else "FAIL", f"{name}, {kind}: {what}")
    failed = sum(not is_right for *_, is_right in results)
    print(f"{len(results) - failed} passed, {failed} failed, 0 skipped")
    return failed > 0


if __name__ == "__main__":
    sys.exit({"build": build, "run": run}[sys.argv[1]]())
