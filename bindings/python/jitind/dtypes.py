"""Reading other libraries' names for dtypes."""

from typing import Any, TypeAlias

from jitind._enums import DType
from jitind.errors import DTypeError

# A DType, its name, a NumPy or PyTorch dtype, Python's bool, int or float, or None for any.
DTypeLike: TypeAlias = Any


def long_name(dtype: DType) -> str:
    """The name that NumPy and PyTorch give the dtype, such as "float32"."""
    kind = dtype.name.rstrip("0123456789")
    words = {"I": "int", "U": "uint", "F": "float", "BF": "bfloat"}
    return words.get(kind, kind.lower()) + dtype.name.removeprefix(kind)


_BY_NAME = {name: dtype for dtype in DType for name in (dtype.name.lower(), long_name(dtype))}
_BY_NAME |= {"None": DType.ANY, "int": DType.I64, "float": DType.F64}


def as_dtype(dtype: DTypeLike) -> DType:
    if isinstance(dtype, DType):
        return dtype
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in _BY_NAME:
        raise DTypeError(f"jitind has no dtype {name}")
    return _BY_NAME[name]
