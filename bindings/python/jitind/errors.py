"""An exception for each status of the library. Most are also the built-in that they resemble."""

from jitind._enums import Status


class Error(RuntimeError):
    """The base of everything that jitind raises. PyTorch's ops raise RuntimeError too."""


class ArgumentError(Error, ValueError):
    """A bad name, option or buffer."""


class ShapeError(Error, ValueError):
    """Sizes that do not fit an op or a declared range."""


class DTypeError(Error, TypeError):
    """A dtype or a kind of object that an op does not take."""


class OutOfRangeError(Error, IndexError):
    """An index out of range."""


class DivisionError(Error, ZeroDivisionError):
    """An integer division by zero."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class CompileError(Error):
    """Generated code could not be compiled or loaded."""


class UnsupportedError(Error, NotImplementedError):
    """A missing op, option, device or instruction set."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error, ValueError):
    """A file or text is malformed."""


class CallbackError(Error):
    """An extern function did not return what was declared."""


class InternalError(Error):
    """A fault in jitind: please report it."""


class DeviceError(Error):
    """A device's driver failed."""


class AccuracyError(Error):
    """A result differs from the reference interpreter's, with the setting `repro` at accuracy."""


class TraceError(Error):
    """Python asked for the contents of something that has none until the program runs."""


_CLASSES: dict[int, type[Error]] = {
    Status.ARGUMENT: ArgumentError,
    Status.SHAPE: ShapeError,
    Status.TYPE: DTypeError,
    Status.INDEX: OutOfRangeError,
    Status.ARITHMETIC: DivisionError,
    Status.MEMORY: OutOfMemoryError,
    Status.COMPILE: CompileError,
    Status.UNSUPPORTED: UnsupportedError,
    Status.IO: FileError,
    Status.FORMAT: FormatError,
    Status.CALLBACK: CallbackError,
    Status.INTERNAL: InternalError,
    Status.DEVICE: DeviceError,
    Status.ACCURACY: AccuracyError,
}


def class_of(status: int) -> type[Error]:
    return _CLASSES.get(status, Error)
