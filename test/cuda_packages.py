"""Checks that CUDA packages of the seed models, built with no GPU, run with the loader alone.

    cuda_packages.py build FOLDER      needs torch, jitind and nvrtc
    cuda_packages.py run FOLDER LOADER   needs only libjitind_rt and a GPU

Running imports nothing but the standard library, so that nothing else can bring nvrtc along.
"""

import ctypes
import pathlib
import sys

# The highest batch, and how far a result may be from eager's.
MODELS = {
    "small_mlp": (1024, 1e-4),
    "small_cnn": (16, 1e-3),
    "small_transformer": (32, 1e-3),
    "attention_module": (32, 1e-3),
}

# What to build, and what a GPU of the right kind must choose of it.
TARGETS = {"cubin": "cuda", "ptx": "cuda:ptx80"}


def batches(highest):
    return 1, highest // 2 - 1, highest, highest + 1


def make_model(name):
    import torch

    from bench.workloads import WORKLOADS

    class WithAttentionModule(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, x):
            block, x = self.model.block, self.model.project(x)
            x = block.norm1(x + block.self_attn(x, x, x)[0])
            x = block.norm2(x + block.linear2(block.linear1(x).relu()))
            return self.model.classify(x.mean(1))

    if name in WORKLOADS:
        return WORKLOADS[name].build("cpu")
    model, examples = WORKLOADS["small_transformer"].build("cpu")
    return WithAttentionModule(model).eval(), examples


def build(folder):
    import jitind
    import safetensors.torch
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    for name, (highest, _) in MODELS.items():
        model, examples = make_model(name)
        shapes = ({0: torch.export.Dim("batch", min=1, max=highest)},)
        for kind, targets in TARGETS.items():
            path, blob = folder / f"{name}.{kind}.jip", folder / f"{name}.safetensors"
            jitind.compile_and_package(model, path, examples, shapes, targets=targets, weights=blob)
        cases = {}
        for batch in batches(highest):
            cases[f"x{batch}"] = x = torch.randn(batch, *examples[0].shape[1:])
            cases[f"y{batch}"] = model(x)
        safetensors.torch.save_file(cases, folder / f"{name}.cases")


class Loader:
    """The library's functions, without their `ji_`. Pointers are passed as integers."""

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))

    def call(self, name, *arguments, result=ctypes.c_void_p):
        function = getattr(self.library, "ji_" + name)
        function.restype = result
        value = function(*(ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments))
        if value is None:
            sys.exit(f"ji_{name}: {self.text('last_error')}")
        return value

    def text(self, name, *arguments):
        return self.call(name, *arguments, result=ctypes.c_char_p).decode()

    def floats(self, tensor):
        copy = self.call("tensor_to", tensor, b"cpu", 0, None)
        count = self.call("tensor_count", copy, result=ctypes.c_int64)
        return list((ctypes.c_float * count).from_address(self.call("tensor_data", copy)))

    def run(self, program, tensor):
        """The output's elements, or the error."""
        device = self.text("program_device", program).encode()
        x = ctypes.c_void_p(self.call("tensor_to", tensor, device, 0, None))
        y = ctypes.c_void_p()
        failed = self.call(
            "run", program, 1, ctypes.byref(x), 1, ctypes.byref(y), result=ctypes.c_int
        )
        return self.text("last_error") if failed else self.floats(y)


def check_package(loader, folder, name, kind):
    """Yields what was tried, and whether it passed."""
    highest, tolerance = MODELS[name]
    program = loader.call("program_load", bytes(folder / f"{name}.{kind}.jip"), None)
    reason = loader.text("program_reason", program, 0)
    yield reason, "cuda:" in reason and ("ptx" in reason) == (kind == "ptx")
    cases = loader.call("safetensors_open", bytes(folder / f"{name}.cases"))
    for batch in batches(highest):
        x, y = (loader.call("safetensors_get", cases, f"{key}{batch}".encode()) for key in "xy")
        actual = loader.run(program, x)
        if isinstance(actual, str) or batch > highest:
            yield f"batch {batch}: {actual}", batch > highest and '"batch" is' in actual
            continue
        errors = [abs(a - b) for a, b in zip(actual, loader.floats(y), strict=True)]
        yield f"batch {batch}: off by {max(errors):.1e}", all(e <= tolerance for e in errors)


def run(folder, library):
    loader = Loader(library.resolve())
    results = [
        (f"{name}.{kind}: {what}", passed)
        for name in MODELS
        for kind in TARGETS
        for what, passed in check_package(loader, folder, name, kind)
    ]
    mapped = pathlib.Path("/proc/self/maps").read_text()
    results.append(("the driver is loaded", "libcuda.so" in mapped))
    results.append(("nvrtc is not loaded", "libnvrtc" not in mapped))
    for what, passed in results:
        print("ok  " if passed else "FAIL", what)
    failed = sum(not passed for _, passed in results)
    print(f"{len(results) - failed} passed, {failed} failed, 0 skipped")
    return failed > 0


if __name__ == "__main__":
    sys.exit({"build": build, "run": run}[sys.argv[1]](*map(pathlib.Path, sys.argv[2:])))
