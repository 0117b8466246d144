"""Runs the sample package that is for every platform, with the loader alone."""

import re
import tempfile
from pathlib import Path

import machines
import numpy as np
from sample_support import decode


def run(machine, folder, expected, **variables):
    """The case "good" has the recorded inputs, and "bad" an index that is out of range."""
    x, picks = decode(expected["x"]), decode(expected["picks"])
    cases = {"good.0": x, "good.1": picks, "bad.0": x, "bad.1": np.full_like(picks, 77)}
    with tempfile.NamedTemporaryFile() as inputs:
        machines.save_arrays(Path(inputs.name), cases)
        shipment = machines.Shipment(
            folder / "beside.jip", folder / "beside.safetensors", inputs.name
        )
        return machine.run(shipment, ["good", "bad"], **variables)


def first_launch(folder, expected):
    """The first launch that a double of the CUDA driver sees, with memory named as it appears."""
    with tempfile.NamedTemporaryFile("r") as record:
        variables = {"LD_LIBRARY_PATH": str(machines.BUILD / "targets/double")}
        variables |= {"DRIVER_RECORD": record.name, "JITIND_DEVICE": "cuda"}
        report = run(machines.linux(), folder, expected, **variables)
        assert report.loaded.endswith("cuda:90") and not report.errors, report
        launch = next(line for line in record if line.startswith("launch")).strip()
    blocks = re.findall(r"block\d+", launch)
    return re.sub(r"block\d+", lambda block: f"block{blocks.index(block[0])}", launch)
