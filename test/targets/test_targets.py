"""Packages that are made here, and run by the loader alone on each platform.

To save time most are for AVX2 alone. With ALL_ISAS=1 they are for every instruction set."""

import dataclasses
import functools
import os
import re
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import jitind
import machines
import numpy as np
import pytest
import sample_runs
import sample_support
import torch
from machines import BUILD, Shipment, lack, tool
from torch import nn

from bench.workloads import WORKLOADS

PLATFORMS = ["linux-x86_64", "linux-aarch64", "windows-x86_64"]
ALL_ISAS = bool(os.environ.get("ALL_ISAS"))


class AttentionByHand(nn.Module):
    """The small transformer, with its block written out around nn.MultiheadAttention."""

    def __init__(self):
        super().__init__()
        self.project, self.classify = nn.Linear(128, 256), nn.Linear(256, 10)
        self.attention = nn.MultiheadAttention(256, 8, batch_first=True)
        self.feed = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256))
        self.norms = nn.ModuleList([nn.LayerNorm(256), nn.LayerNorm(256)])

    def forward(self, x):
        x = self.project(x)
        x = self.norms[0](x + self.attention(x, x, x)[0])
        return self.classify(self.norms[1](x + self.feed(x)).mean(1))


# The most in a batch, and the tolerance.
MODELS = {
    "small_mlp": (1024, 1e-4),
    "small_cnn": (16, 1e-3),
    "small_transformer": (32, 1e-3),
    "multihead_attention": (32, 1e-3),
}


@functools.cache
def export(name):
    model, examples = WORKLOADS[name if name in WORKLOADS else "small_transformer"].build("cpu")
    if name not in WORKLOADS:
        model = AttentionByHand().eval().requires_grad_(False)
    batch = torch.export.Dim("batch", min=1, max=MODELS[name][0])
    return model, examples[0], torch.export.export(model, examples, dynamic_shapes=({0: batch},))


def batches(name):
    most = MODELS[name][0]
    return [1, most // 2 - 1, most]


@functools.cache
def batch_of(name, size):
    return torch.randn(size, *export(name)[1].shape[1:], generator=torch.manual_seed(size))


def cpu_targets(several_isas):
    """Those whose runner was built."""
    isas = "" if ALL_ISAS else ":avx2+baseline" if several_isas else ":avx2"
    runners = {
        "linux-x86_64" + isas: "targets/runner",
        "linux-aarch64": "linux-aarch64/runner",
        "windows-x86_64" + isas: "windows-x86_64/runner.exe",
    }
    return [target for target, runner in runners.items() if (BUILD / runner).exists()]


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    def pack(model, inputs, targets, examples=None, **settings):
        folder = tmp_path_factory.mktemp("shipment") / "na\u00efve \u6a21\u578b"
        folder.mkdir()
        made = Shipment(folder / "model.jip", folder / "weights", folder / "inputs")
        jitind.compile_and_package(
            model, made.package, examples, targets=targets, weights=made.weights, **settings
        )
        machines.save_arrays(made.inputs, {name: x.numpy() for name, x in inputs.items()})
        return made

    return pack


@pytest.fixture(scope="module")
def ship(pack):
    @functools.cache
    def ship(name, targets=None):
        sizes = [0, *batches(name), MODELS[name][0] + 1]
        inputs = {f"{size}.0": batch_of(name, size) for size in sizes}
        return pack(export(name)[2], inputs, targets or cpu_targets(name == "small_mlp"))

    return ship


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    windows = machines.Wine(tmp_path_factory.mktemp("wine"))
    yield windows
    windows.close()


@pytest.fixture
def machine(request):
    if request.param == "windows-x86_64":
        return request.getfixturevalue("wine").machine()
    return machines.linux() if request.param == "linux-x86_64" else machines.aarch64()


def on(*platforms):
    return pytest.mark.parametrize("machine", platforms, indirect=True)


def check_batches(name, report):
    tolerance = MODELS[name][1]
    for size in batches(name):
        [actual] = report.arrays(str(size), [np.float32])
        expected = export(name)[0](batch_of(name, size)).numpy()
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


# ---- CPUs


@on(*PLATFORMS)
@pytest.mark.parametrize("name", MODELS)
def test_models_match_eager_and_refuse_other_batches(ship, name, machine):
    too_many = MODELS[name][0] + 1
    report = machine.run(ship(name), [too_many, 0, *batches(name)])
    assert machine.platform in report.loaded
    check_batches(name, report)
    for size in (0, too_many):
        assert re.search(rf"batch.*\b{size}\b", report.errors[str(size)])


def isas_here():
    flags = Path("/proc/cpuinfo").read_text().split()
    count = 1 + ("avx2" in flags) + (ALL_ISAS and "avx512vl" in flags)
    return ["baseline", "avx2", "avx512"][:count]


@on("linux-x86_64", "windows-x86_64")
@pytest.mark.parametrize("name", MODELS if ALL_ISAS else ["small_mlp"])
def test_the_instruction_set_is_chosen_at_load(ship, name, machine):
    assert machine.run(ship(name), []).loaded.endswith(isas_here()[-1])
    for isa in isas_here():
        report = machine.run(ship(name), batches(name), JITIND_ISA=isa)
        assert report.loaded.endswith(isa)
        check_batches(name, report)


def test_an_old_cpu_gets_the_baseline(ship):
    old = (tool("qemu-x86_64", "qemu-user"), "-cpu", "Nehalem", *machines.linux().command)
    machine = machines.Machine("linux-x86_64", old)
    report = machine.run(ship("small_mlp"), batches("small_mlp"))
    assert report.loaded.endswith("baseline")
    check_batches("small_mlp", report)


@on(*PLATFORMS)
def test_threads_do_not_change_the_answer(ship, machine):
    alone, shared = (
        machine.run(ship("small_cnn"), [16] * 3, JITIND_THREADS=count) for count in ("1", "4")
    )
    assert len(alone.outputs["16"]) == 3 and alone.outputs == shared.outputs


class Awkward(nn.Module):
    """Routines that the models do not reach, and those that call a platform's libm."""

    def forward(self, x, picks):
        narrow = x.float()
        wide = [x.sin(), x.cos(), x.exp(), x.lgamma(), x.erf(), x.abs() ** 35.5, x % 0.7]
        single = [narrow.sin(), narrow.tan(), narrow.round(), narrow.half().float()]
        whole = [narrow.clamp(-1e9, 1e9).int().long() // 7, narrow.argsort(stable=True)]
        return torch.stack(wide), torch.stack(single), torch.stack(whole), x[picks].cumsum(0)


AWKWARD = torch.tensor(
    [1e-310, -1e-9, 0.3, 0.5, -0.7, 1.0000001, -2.5, torch.pi, 26.3, 355, 700.5, 1e13, 1e22],
    dtype=torch.float64,
)


@pytest.fixture(scope="module")
def awkward(pack):
    good, bad = torch.tensor([2, -4, 7]), torch.tensor([2, 99, 7])
    inputs = {"good.0": AWKWARD, "good.1": good, "bad.0": AWKWARD, "bad.1": bad}
    return pack(Awkward(), inputs, cpu_targets(False), (AWKWARD, good)), Awkward()(AWKWARD, good)


@on(*PLATFORMS)
def test_awkward_values_and_faults(awkward, machine):
    shipment, outputs = awkward
    expected = [output.numpy() for output in outputs]
    report = machine.run(shipment, ["bad", "good"])
    assert "index 99 is out of range" in report.errors["bad"]
    actual = report.arrays("good", [array.dtype for array in expected])
    for ours, theirs, tolerance in zip(actual, expected, [2e-15, 1e-6, 0, 1e-15], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=1e-320, strict=True)


@on(*PLATFORMS)
def test_bad_files_are_named(ship, machine, tmp_path):
    whole = ship("small_mlp")
    for weights, cause in [(tmp_path / "absent", "absent"), (tmp_path, "not a regular file")]:
        report = machine.run(dataclasses.replace(whole, weights=weights), [])
        assert re.search(f"missing its weights.*{cause}", report.errors["loading"])
    other = "linux-aarch64" if machine.platform == "linux-x86_64" else "linux-x86_64:avx2"
    if other in cpu_targets(False):
        report = machine.run(ship("small_mlp", other), [])
        assert re.search(f"another target.*none for {machine.platform}", report.errors["loading"])


def test_windows_takes_long_paths_and_leaves_no_file(ship, wine, tmp_path):
    folder = tmp_path.joinpath(*["a long name " * 8 + "x"] * 3)
    folder.mkdir(parents=True)
    whole = ship("small_mlp")
    far = dataclasses.replace(whole, package=shutil.copy(whole.package, folder))
    [temporary] = wine.folder.glob("drive_c/users/**/Temp")
    for name in ("jitind-code-old.dll", "unrelated.dll"):
        (temporary / name).touch()
        os.utime(temporary / name, (1e9, 1e9))
    check_batches("small_mlp", wine.machine().run(far, batches("small_mlp")))
    assert [path.name for path in temporary.glob("*.dll")] == ["unrelated.dll"]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def extract(shipment, ending, folder):
    with zipfile.ZipFile(shipment.package) as package:
        [name] = [name for name in package.namelist() if name.endswith(ending)]
        return Path(package.extract(name, folder))


@on("linux-aarch64")
def test_aarch64_products_keep_24_sums_in_neon_registers(ship, machine, tmp_path):
    library = extract(ship("small_transformer"), "linux-aarch64/baseline.so", tmp_path)
    code = output_of("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", library)
    stretches = re.split(r"\tb[.l\t].*|\bsp\b", code)  # with no branch and no use of the stack
    assert max(len(set(re.findall(r"fmla\s+(v\d+)\.4s", text))) for text in stretches) == 24


# ---- The loader


def imports_of(library, prefix):
    return re.findall(r"(?:NEEDED|DLL Name:) +(\S+)", output_of(prefix + "objdump", "-p", library))


@on(*PLATFORMS)
def test_the_loader_is_small_and_needs_only_the_system(machine, tmp_path):
    prefix, library = {
        "linux-x86_64": ("", "libjitind_rt.so"),
        "linux-aarch64": ("aarch64-linux-gnu-", "linux-aarch64/libjitind_rt.so"),
        "windows-x86_64": ("x86_64-w64-mingw32-", "windows-x86_64/libjitind_rt.dll"),
    }[machine.platform]
    output_of(prefix + "strip", "-o", tmp_path / "stripped", BUILD / library)
    assert (tmp_path / "stripped").stat().st_size <= 1_000_000
    needed = imports_of(BUILD / library, prefix)
    system = r"lib(c|m|dl|pthread)\.so|ld-linux|KERNEL32|msvcrt|api-ms-win-crt"
    assert needed and [name for name in needed if not re.match(system, name)] == []


@on("windows-x86_64")
def test_windows_code_needs_only_the_system(awkward, machine, tmp_path):
    needed = imports_of(extract(awkward[0], "avx2.dll", tmp_path), "x86_64-w64-mingw32-")
    assert needed and all(name.startswith("api-ms-win-crt-") for name in needed)


# ---- What earlier releases packaged


@on(*PLATFORMS)
@pytest.mark.parametrize("release", sample_support.RELEASES)
def test_a_sample_package_runs_and_reports_faults(release, machine, tmp_path):
    expected = sample_support.unpack(release, tmp_path)["portable_package"]
    report = sample_runs.run(machine, tmp_path, expected, JITIND_DEVICE="cpu")
    assert machine.platform in report.loaded
    sample_support.check(*report.arrays("good", [np.float32]), expected["y"])
    assert re.search(r"\b77\b.*\b4\b", report.errors["bad"])


@pytest.mark.parametrize("release", sample_support.RELEASES)
def test_a_sample_kernel_is_launched_as_its_release_launched_it(release, tmp_path):
    expected = sample_support.unpack(release, tmp_path)["portable_package"]
    assert sample_runs.first_launch(tmp_path, expected) == expected["launch"]


# ---- CUDA, with no GPU


@pytest.fixture
def ship_cuda(ship):
    def ship_cuda(name, targets="cuda:90"):
        try:
            return ship(name, targets)
        except jitind.UnsupportedError as error:
            if "nvrtc" not in str(error):
                raise
            return lack(str(error))

    return ship_cuda


def cubins_of(shipment):
    with zipfile.ZipFile(shipment.package) as package:
        return [package.read(name) for name in package.namelist() if name.endswith(".cubin")]


def test_windows_reports_the_missing_driver(ship_cuda, wine):
    error = wine.machine().run(ship_cuda("small_mlp"), []).errors["loading"]
    assert re.search("needs NVIDIA's driver.*nvcuda.dll", error)


def test_a_windows_package_carries_the_same_device_code(ship_cuda, wine):
    cubins = cubins_of(ship_cuda("small_mlp", "linux-x86_64:avx2,cuda:90"))
    assert cubins and cubins == cubins_of(ship_cuda("small_mlp", "windows-x86_64:avx2,cuda:90"))


@pytest.mark.parametrize("name", MODELS)
def test_windows_makes_the_driver_calls_that_linux_does(ship_cuda, name, wine, tmp_path):
    shipment = ship_cuda(name)
    beside_the_double = str(BUILD / "windows-x86_64/double/runner.exe")
    records = []
    for machine in (machines.linux(), wine.machine(beside_the_double)):
        record = tmp_path / machine.platform
        variables = {"DRIVER_RECORD": str(record), "LD_LIBRARY_PATH": str(BUILD / "targets/double")}
        report = machine.run(shipment, batches(name), **variables)
        assert report.loaded.endswith("cuda:90") and not report.errors
        records.append(record.read_text().splitlines())
    assert records[0] == records[1]
    loads = [line.split()[1:] for line in records[0] if line.startswith("load")]
    for (size, checksum), cubin in zip(loads, cubins_of(shipment), strict=True):
        assert zlib.adler32(cubin[: int(size)]) == int(checksum) and not any(cubin[int(size) :])
    assert len({line for line in records[0] if "kernel_" in line}) >= len(batches(name))


# ---- Debug symbols

JIT_SCRIPT = """
import numpy, jitind
jitind.jit(lambda x: numpy.exp(x) + 1)(numpy.ones(100, "float32"))
"""


def stop_in_kernel(command, line, **options):
    """Runs under gdb to the line, or to a kernel. Gives the line's number, and its text."""
    script = ["set breakpoint pending on", f"break {line}", "run"]
    arguments = [word for order in script for word in ("-ex", order)]
    gdb = [tool("gdb", "gdb"), "-batch", "-nx", "-iex", "set debuginfod enabled off"]
    shown = output_of(*gdb, *arguments, "--args", *command, **options)
    stop = re.search(r"Breakpoint 1[.\d]*, .*kernels\.c:(\d+)\n\1\t(.*)", shown)
    assert stop, shown
    return int(stop[1]), stop[2]


def test_gdb_stops_in_a_jit_kernel_that_came_from_the_cache():
    environment = {**os.environ, "JITIND_DEBUG_SYMBOL": "1"}
    command = [sys.executable, "-c", JIT_SCRIPT]
    output_of(*command, env=environment)
    _, text = stop_in_kernel(command, "kernel_0", env=environment)
    assert re.search(r"call->|int64_t|kernel_0", text)


@pytest.fixture(scope="module")
def ship_debug(pack):
    @functools.cache
    def ship_debug(target):
        inputs = {f"{size}.0": batch_of("small_mlp", size) for size in batches("small_mlp")}
        return pack(export("small_mlp")[2], inputs, target, debug_symbol=True)

    return ship_debug


def test_only_a_debug_package_has_dwarf(ship, ship_debug, tmp_path):
    def sections(shipment):
        return output_of("readelf", "-S", extract(shipment, "linux-x86_64/avx2.so", tmp_path))

    assert ".debug_info" in sections(ship_debug("linux-x86_64:avx2"))
    assert ".debug_info" not in sections(ship("small_mlp"))


def test_gdb_stops_on_a_line_of_a_packaged_kernel(ship_debug, tmp_path):
    shipment = ship_debug("linux-x86_64:avx2")
    source = extract(shipment, "linux-x86_64/avx2.c", tmp_path).read_text().splitlines()
    line = max(number for number, text in enumerate(source, 1) if "gemm_f32(call" in text)
    orders = f"{shipment.package}\n{shipment.weights}\n{shipment.inputs}\n1\n"
    stop = stop_in_kernel(machines.linux().command, f"kernels.c:{line}", input=orders)
    assert stop == (line, source[line - 1])


@on("windows-x86_64")
def test_a_windows_debug_package_has_a_pdb_and_runs(ship_debug, machine, tmp_path):
    tool("clang", "clang"), tool("ld.lld", "lld")
    shipment = ship_debug("windows-x86_64:avx2")
    pdb = extract(shipment, "avx2.pdb", tmp_path)
    dump = output_of(tool("llvm-pdbutil", "llvm"), "dump", "-summary", "-l", "-publics", pdb)
    assert "kernels.c" in dump and "kernel_0" in dump
    dll = extract(shipment, "avx2.dll", tmp_path)
    directory = output_of("llvm-readobj", "--coff-debug-directory", dll)
    assert "PDBFileName: avx2.pdb" in directory
    check_batches("small_mlp", machine.run(shipment, batches("small_mlp")))
