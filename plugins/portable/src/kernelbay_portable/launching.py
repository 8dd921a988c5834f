"""The calling convention of every kernel here, and the size of its blocks.

Grids have one axis, as CUDA's other two stop at 65,535 blocks. An array is passed as the start of its
allocation and a byte offset, as OpenCL can't point into a buffer at an arbitrary place.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbay.plugin import Capabilities, Launch, Program, Region, Runtime

# OpenCL promises 1,024 bytes of arguments.
MOST_ARGUMENTS = 128
_NO_OFFSET = np.int64(0)
# A multiple of every vendor's warp, and small enough for several blocks to share a compute unit.
_USUAL_BLOCK = 256
_PASSED_AS_THEY_ARE = (np.int64, np.int32, np.float32, np.float64)


class Interior(NamedTuple):
    """An operand that starts within a host runtime's array."""

    array: Any
    offset: np.int64


@dataclass(frozen=True)
class DeviceFunction:
    """A compiled `KB_KERNEL` function, from which launches are made. `compile_function` returns one."""

    program: Program
    block_size: int
    """The threads in each of its blocks: a power of two."""

    def per_thread(self, count: int, *scalars: Any) -> Launch:
        """Return a launch of at least `count` threads. The kernel must let those past `count` do nothing."""
        return self.per_block(pieces(count, self.block_size), *scalars)

    def per_block(self, count: int, *scalars: Any) -> Launch:
        """Return a launch of `count` blocks. The kernel gets the launch's operands, and then `scalars`."""
        values = [part for scalar in scalars for part in by_value(scalar)]
        self._check(values)
        if not count:
            return lambda stream, *operands: None
        program, size, block = self.program, (count * self.block_size,), (self.block_size,)

        def launch(stream: Any, *operands: Any) -> None:
            args = arguments(operands)
            args += values
            program.launch(stream, args, size, block)

        return launch

    def _check(self, values: Sequence[Any]) -> None:
        """A driver reads a scalar of the wrong type as a wrong number, and says nothing."""
        for parameter, value in zip(reversed(self.program.parameters or ()), reversed(values), strict=False):
            if parameter.pointer or (parameter.dtype is not None and parameter.dtype != value.dtype):
                wanted = "an array" if parameter.pointer else parameter.dtype
                raise TypeError(
                    f"{self.program.name} takes {wanted} as {parameter.name}, but would get the "
                    f"{value.dtype} {value}. Give a scalar for each parameter after the arrays, in order."
                )


def compile_function(
    runtime: Runtime, source: str | Callable[[int], str], name: str, *, max_block_size: int = _USUAL_BLOCK
) -> DeviceFunction:
    """Compile the kernel `name`, and choose the largest block that the device and the kernel allow.

    Blocks have at most 256 threads. A kernel whose text depends on the block size, as a shared array's
    length does, gives `source` as a function of that size. The runtime caches what it has compiled.
    """
    if max_block_size < 1:
        raise ValueError(f"max_block_size must be at least 1, not {max_block_size}.")
    threads = min(largest_block(runtime.capabilities), _power_of_two(max_block_size))
    while True:
        program = runtime.program(source if isinstance(source, str) else source(threads), name, "portable")
        if threads <= (program.max_block_size or threads):
            return DeviceFunction(program, threads)
        threads = _power_of_two(program.max_block_size or 1)


def subregion(scratch: Any, offset: int, nbytes: int | None = None) -> Any:
    """Return `nbytes` of a launch's scratch memory, by default the rest, as an operand for another launch.

    `offset` counts bytes, and must be a multiple of the size of the elements that are kept there.

    >>> subregion(Region("memory", 64, 32), 8, 16)
    Region(memory='memory', offset=72, nbytes=16, host=None)
    """
    end = scratch.nbytes if nbytes is None else offset + nbytes
    if not 0 <= offset <= end <= scratch.nbytes:
        raise ValueError(
            f"Bytes {offset} to {end} are outside the {scratch.nbytes} bytes of scratch memory. "
            "Ask for more in `Kernel.scratch`."
        )
    if type(scratch) is Region:
        return Region(scratch.memory, scratch.offset + offset, end - offset)
    return scratch[offset:end]


def arguments(operands: Iterable[Any]) -> list[Any]:
    """Return what a kernel gets for a launch's operands, which may be scalars: see `Kernel.with_scalars`."""
    args: list[Any] = []
    for operand in operands:
        if type(operand) is not Region:
            if isinstance(operand, np.generic):
                args += by_value(operand)
            else:
                args += operand if type(operand) is Interior else (operand, _NO_OFFSET)
        elif operand.offset:
            args += Region(operand.memory, 0, operand.offset + operand.nbytes), np.int64(operand.offset)
        else:
            args += operand, _NO_OFFSET
    return args


def by_value(scalar: Any) -> tuple[Any, ...]:
    """Return a scalar in the types that every backend can pass, which `scalar_dtype` names."""
    if type(scalar) in _PASSED_AS_THEY_ARE:
        return (scalar,)
    if isinstance(scalar, np.complex64 | np.complex128):
        return scalar.real, scalar.imag
    if isinstance(scalar, int):
        return (np.int64(scalar),)
    if isinstance(scalar, np.integer | np.bool_):  # a large uint64 wraps around, and keeps its bits
        return (scalar.astype(np.int32 if scalar.dtype == np.int32 else np.int64),)
    raise TypeError(
        f"A portable kernel can't take {scalar!r} by value. Give an int, or a NumPy scalar of the "
        "parameter's type, such as np.float32(0.5)."
    )


def largest_block(capabilities: Capabilities) -> int:
    """Return the most threads to put in a block on a device, as a power of two."""
    limits = _USUAL_BLOCK, capabilities.max_workgroup_size, *(capabilities.max_block_shape or ())[:1]
    return _power_of_two(min(filter(None, limits)))


def sizes(*values: int) -> list[np.int64]:
    return [np.int64(value) for value in values]


def pieces(total: int, size: int) -> int:
    return -(-total // size)


def _power_of_two(most: int) -> int:
    return 1 << (most.bit_length() - 1)
