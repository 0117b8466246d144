"""jitind: a tensor compiler that lives inside your process. See docs/python.md."""

import importlib
import pathlib
from typing import Any

from jitind import _native
from jitind._enums import Alignment, Causal, Combine, DType, Filter, PadMode
from jitind._native import Tensor
from jitind.custom import CustomOp, expression, override, overriding
from jitind.devices import list_devices, load_plugin, synchronize, to_device
from jitind.dtypes import as_dtype
from jitind.errors import (
    AccuracyError,
    ArgumentError,
    CallbackError,
    CompileError,
    DeviceError,
    DivisionError,
    DTypeError,
    Error,
    FileError,
    FormatError,
    InternalError,
    OutOfMemoryError,
    OutOfRangeError,
    ShapeError,
    TraceError,
    UnsupportedError,
)
from jitind.graph import Graph
from jitind.onnx import load as load_onnx
from jitind.packages import Package, compile_and_package, load_package
from jitind.profiling import KernelProfile, Profile, profile
from jitind.program import Program, metrics
from jitind.recorder import Window
from jitind.settings import config, get_setting, get_settings, set_settings, using_settings
from jitind.tracing import Jitted, jit
from jitind.values import Size, Value

__all__ = [
    "END",
    "AccuracyError",
    "Alignment",
    "ArgumentError",
    "CallbackError",
    "Causal",
    "Combine",
    "CompileError",
    "CustomOp",
    "DType",
    "DTypeError",
    "DeviceError",
    "DivisionError",
    "Error",
    "FileError",
    "Filter",
    "FormatError",
    "Graph",
    "InternalError",
    "Jitted",
    "KernelProfile",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Package",
    "PadMode",
    "Profile",
    "Program",
    "ShapeError",
    "Size",
    "Tensor",
    "TraceError",
    "UnsupportedError",
    "Value",
    "Window",
    "as_dtype",
    "bf16",
    "bool",
    "compile",
    "compile_and_package",
    "config",
    "expression",
    "f16",
    "f32",
    "f64",
    "get_include",
    "get_setting",
    "get_settings",
    "i8",
    "i16",
    "i32",
    "i64",
    "jit",
    "list_devices",
    "load_onnx",
    "load_package",
    "load_plugin",
    "metrics",
    "override",
    "overriding",
    "profile",
    "set_settings",
    "synchronize",
    "to_device",
    "u8",
    "u16",
    "u32",
    "u64",
    "using_settings",
]
__version__ = _native.version

END = 2**63 - 1  # as the end of a slice

bool = DType.BOOL
i8, i16, i32, i64 = DType.I8, DType.I16, DType.I32, DType.I64
u8, u16, u32, u64 = DType.U8, DType.U16, DType.U32, DType.U64
f16, bf16, f32, f64 = DType.F16, DType.BF16, DType.F32, DType.F64


def compile(model: Any, example_inputs: Any, dynamic_shapes: Any = None, **options: Any) -> Any:
    """Compiles a PyTorch model without Dynamo: jitind.torch.compile, which imports torch."""
    front_end = importlib.import_module("jitind.torch")
    return front_end.compile(model, example_inputs, dynamic_shapes, **options)


def get_include() -> str:
    """The folder of the C headers, which is all that building a plug-in needs."""
    return str(pathlib.Path(__file__).with_name("include"))
