"""Array computations on the best device a machine has.

The examples in the docstrings assume `import numpy as np` and `import kernelbay as kb`.
"""

import typing as _typing

from kernelbay._array.array import Array
from kernelbay._array.creation import asarray, empty, zeros
from kernelbay._base.errors import (
    BackendUnavailableError,
    CompileError,
    DeviceClosedError,
    DeviceNotFoundError,
    KernelbayError,
    LaunchError,
    NotSupportedError,
    OutOfMemoryError,
    SyncError,
)
from kernelbay._bridges.dlpack import from_dlpack
from kernelbay._contract.devices import Capabilities
from kernelbay._devices.buffer import Buffer
from kernelbay._devices.control import configure, register, shutdown, unregister, use
from kernelbay._devices.device import Device, backends, best_device, device, devices
from kernelbay._devices.stream import Event, Stream
from kernelbay._ops.bitwise import (
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
)
from kernelbay._ops.elementwise import (
    abs,
    add,
    conj,
    cos,
    divide,
    equal,
    exp,
    greater,
    greater_equal,
    imag,
    less,
    less_equal,
    log,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    real,
    relu,
    sigmoid,
    sin,
    sqrt,
    subtract,
    tanh,
    where,
)
from kernelbay._ops.filters import convolve, correlate
from kernelbay._ops.floats import copysign, isfinite, isinf, isnan, nextafter, sign, signbit
from kernelbay._ops.fourier import fft, fftn, ifft, ifftn, irfft, irfftn, rfft, rfftn
from kernelbay._ops.indexed import gather, scatter
from kernelbay._ops.layers import batch_norm, dropout
from kernelbay._ops.maths import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cosh,
    erf,
    expm1,
    hypot,
    log1p,
    log2,
    log10,
    logaddexp,
    sinh,
    tan,
)
from kernelbay._ops.maths import pow as pow
from kernelbay._ops.movement import concatenate, roll
from kernelbay._ops.products import matmul, sparse_matmul
from kernelbay._ops.quantization import dequantize, quantize
from kernelbay._ops.recurrent import gru, lstm, rnn
from kernelbay._ops.reductions import argmax, max, mean, min, softmax, sum
from kernelbay._ops.rounding import ceil, floor, floor_divide, remainder, trunc
from kernelbay._ops.rounding import round as round
from kernelbay._ops.windows import conv2d, max_pool2d

if _typing.TYPE_CHECKING:
    from kernelbay._bridges.acceleration.switch import accelerate
    from kernelbay._bridges.scipy_fft import scipy_fft
    from kernelbay._ops.user.custom import custom_op, op
    from kernelbay._ops.user.fusion import fuse
    from kernelbay._scheduling.executor import Executor
    from kernelbay._scheduling.graph import Graph
    from kernelbay._scheduling.shared import submit
    from kernelbay._scheduling.stream_pool import StreamPool
    from kernelbay._scheduling.task import Task
    from kernelbay._tools.calibration import calibrate
    from kernelbay._tools.explanation import explain
    from kernelbay._tools.profiler import profile

# What a plain call doesn't need loads on first use.
_LAZY = {
    "accelerate": "_bridges.acceleration.switch",
    "load_ipython_extension": "_bridges.acceleration.switch",
    "unload_ipython_extension": "_bridges.acceleration.switch",
    "custom_op": "_ops.user.custom",
    "op": "_ops.user.custom",
    "fuse": "_ops.user.fusion",
    "scipy_fft": "_bridges.scipy_fft",
    "Executor": "_scheduling.executor",
    "Graph": "_scheduling.graph",
    "submit": "_scheduling.shared",
    "StreamPool": "_scheduling.stream_pool",
    "Task": "_scheduling.task",
    "calibrate": "_tools.calibration",
    "explain": "_tools.explanation",
    "profile": "_tools.profiler",
}

__version__ = "0.1.0"

__all__ = [
    "Array",
    "BackendUnavailableError",
    "Buffer",
    "Capabilities",
    "CompileError",
    "Device",
    "DeviceClosedError",
    "DeviceNotFoundError",
    "Event",
    "Executor",
    "Graph",
    "KernelbayError",
    "LaunchError",
    "NotSupportedError",
    "OutOfMemoryError",
    "Stream",
    "StreamPool",
    "SyncError",
    "Task",
    "abs",
    "accelerate",
    "acos",
    "acosh",
    "add",
    "argmax",
    "asarray",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "backends",
    "batch_norm",
    "best_device",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "calibrate",
    "ceil",
    "concatenate",
    "configure",
    "conj",
    "conv2d",
    "convolve",
    "copysign",
    "correlate",
    "cos",
    "cosh",
    "custom_op",
    "dequantize",
    "device",
    "devices",
    "divide",
    "dropout",
    "empty",
    "equal",
    "erf",
    "exp",
    "explain",
    "expm1",
    "fft",
    "fftn",
    "floor",
    "floor_divide",
    "from_dlpack",
    "fuse",
    "gather",
    "greater",
    "greater_equal",
    "gru",
    "hypot",
    "ifft",
    "ifftn",
    "imag",
    "irfft",
    "irfftn",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "lstm",
    "matmul",
    "max",
    "max_pool2d",
    "maximum",
    "mean",
    "min",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "op",
    "profile",
    "quantize",
    "real",
    "register",
    "relu",
    "remainder",
    "rfft",
    "rfftn",
    "rnn",
    "roll",
    "scatter",
    "scipy_fft",
    "shutdown",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "softmax",
    "sparse_matmul",
    "sqrt",
    "submit",
    "subtract",
    "sum",
    "tan",
    "tanh",
    "trunc",
    "unregister",
    "use",
    "where",
    "zeros",
]

# `from kernelbay import *` must leave these two of Python's own functions as they are.
_PUBLIC = [*__all__, "pow", "round"]


def _publish(name: str, public: _typing.Any) -> None:
    """Make pickles, tracebacks and help() name the public place, so that private modules can move."""
    if not isinstance(public, type) or issubclass(public, Exception):  # `inspect` finds classes by module
        public.__module__ = __name__
    globals()[name] = public


for _name in set(_PUBLIC) - _LAZY.keys():
    _publish(_name, globals()[_name])

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        import importlib

        if name not in _LAZY:
            raise AttributeError(f"module 'kernelbay' has no attribute {name!r}")
        _publish(name, getattr(importlib.import_module(f"kernelbay.{_LAZY[name]}"), name))
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_PUBLIC, "__version__"]
