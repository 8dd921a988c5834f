"""Tools for writing a `Kernel` in the portable dialect. docs/extending/portable-kit.md is the guide."""

from kernelbay_portable.launching import DeviceFunction, compile_function, subregion
from kernelbay_portable.sorting import sort_keys
from kernelbay_portable.source import border_mode, make_source, supports, vector_length

__all__ = [
    "DeviceFunction",
    "border_mode",
    "compile_function",
    "make_source",
    "sort_keys",
    "subregion",
    "supports",
    "vector_length",
]
