"""For libraries that bring CPU kernels: compile and cache them, run them on the pool, and use vectors.

Importing this module, or decorating functions with it, doesn't import Numba.
docs/extending/cpu-kit.md is the guide.
"""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import DTypeLike

from kernelbay.plugin import DeviceInfo, Runtime, plugin_options
from kernelbay_cpu.compiler import jit
from kernelbay_cpu.compiler.code import Compiled, Helper
from kernelbay_cpu.compiler.placeholders import Placeholder, deferred
from kernelbay_cpu.compiler.signatures import ArrayType, check_arguments, checked_dtype, type_of
from kernelbay_cpu.compiler.source import helper, inlined, kernel
from kernelbay_cpu.devices import BACKEND
from kernelbay_cpu.options import read_options
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads import blas, spans
from kernelbay_cpu.threads.pool import Pool

__all__ = [
    "add",
    "array",
    "at",
    "bit_count",
    "bitmask",
    "broadcaster",
    "converter",
    "equal",
    "helper",
    "inlined",
    "is_cpu",
    "jit_refusal",
    "kernel",
    "less",
    "loader",
    "maximum",
    "minimum",
    "multiply",
    "multiply_add",
    "parallel",
    "select",
    "serial_blas",
    "store",
    "subtract",
    "thread_count",
    "threaded",
    "trailing_zeros",
    "viewer",
]


def is_cpu(device: DeviceInfo) -> bool:
    """Say whether kernels made with this kit run on `device`. OpenCL's view of the processor is not it."""
    return device.backend == BACKEND


def jit_refusal() -> str | None:
    """Return why kernels can't be compiled now, or `None` if they can. `Kernel.refuses` may return it.

    Asking imports nothing. If Numba turns out to be broken when it is first needed, the core asks again.
    """
    problem = jit.known_problem(read_options(plugin_options(BACKEND)).jit)
    return problem.reason if problem else None


def array(dtype: DTypeLike, ndim: int = 1) -> ArrayType:
    """Return the type of a parameter that is a C-contiguous array."""
    if operator.index(ndim) < 1:
        raise ValueError(f"a kernel's array has at least one axis, not {ndim}. Pass a scalar by its dtype.")
    return ArrayType(checked_dtype(dtype), operator.index(ndim))


def parallel(
    runtime: Runtime,
    kernel: Compiled,
    tasks: int,
    *,
    nbytes: int,
    scratch: tuple[int, DTypeLike] | None = None,
) -> Callable[..., None]:
    """Return `run(*arguments)`, which spreads `range(tasks)` over the CPU's threads and waits for them.

    Each thread calls `kernel(*arguments, first, last)` for the tasks from `first` up to `last`.

    Args:
        nbytes: the cost of all the tasks, as the bytes that could be copied in the same time. It decides
            how many threads are worth waking.
        scratch: the length and dtype of an array that each thread gets for itself, just before `first`.
    """
    pool = _pool(runtime)
    if isinstance(kernel, Placeholder):
        spans.compiled(pool, kernel, max(tasks, 1), max(int(nbytes), 1))  # asks for the pool's kernels
        return deferred(
            [kernel], lambda ready: parallel(runtime, ready, tasks, nbytes=nbytes, scratch=scratch)
        )
    if not isinstance(kernel, Compiled):
        raise TypeError("parallel takes a compiled kernel. Call the function that @kit.kernel decorates.")
    tasks = operator.index(tasks)
    own = None if scratch is None else (operator.index(scratch[0]), checked_dtype(scratch[1]))
    if tasks < 0 or (own and own[0] < 0):
        raise ValueError(f"the tasks and the scratch length of {kernel.name} can't be negative")
    ending = (*([array(own[1])] if own else []), type_of(int), type_of(int))
    if kernel.signature[-len(ending) :] != ending or kernel.share is None:
        wanted = f"{ending[0]} for scratch, and " if own else ""
        raise TypeError(
            f"to run in parallel, {kernel.name} must return nothing, and its last parameters must be "
            f"{wanted}two ints for the first task and the one after the last"
        )
    given = kernel.signature[: -len(ending)]
    spread = spans.compiled(pool, kernel, tasks, max(int(nbytes), 1), scratch=own) if tasks else None

    def run(*arguments: object) -> None:
        check_arguments(kernel.name, given, arguments)
        if spread:
            spread(*arguments)

    return run


def threaded(
    runtime: Runtime, function: Callable[..., object], tasks: int, *, nbytes: int
) -> Callable[..., object]:
    """As `parallel`, for a Python function whose time goes into calls that release the GIL, as NumPy's do."""
    pool, tasks = _pool(runtime), operator.index(tasks)
    if tasks < 0:
        raise ValueError(f"the number of tasks can't be negative, but is {tasks}")
    return spans.in_python(pool, function, tasks, max(int(nbytes), 1)) if tasks else lambda *arguments: None


def thread_count(runtime: Runtime) -> int:
    """Return how many threads share a kernel's tasks, which the user may have set below the cores."""
    return _pool(runtime).threads


def serial_blas() -> AbstractContextManager[None]:
    """Return a context in which NumPy's BLAS and LAPACK wake none of their own threads."""
    return blas.serial()


def _pool(runtime: Runtime) -> Pool:
    if not isinstance(runtime, CpuRuntime):
        raise TypeError(
            f"a CPU kernel can't run on {runtime.device.id}. Offer it only if kit.is_cpu(device)."
        )
    return runtime.pool


def _vectors() -> Any:
    from kernelbay_cpu.vectors import vector

    return vector


def _lanewise() -> Any:
    from kernelbay_cpu.vectors import lanewise

    return lanewise


def _in_kernels(make: Callable[[], Any]) -> Callable[..., Any]:
    """Decorate a function that returns one of `vectors`, to stand for it until a kernel is compiled."""
    stand_in = Helper(make, make)
    del vars(stand_in)["__wrapped__"]  # or `help` would show the empty parameter list of `make`
    return stand_in


def _checked_lanes(lanes: int) -> int:
    if operator.index(lanes) < 1:
        raise ValueError(f"a vector has at least one lane, not {lanes}")
    return operator.index(lanes)


def _lane_dtype(dtype: DTypeLike) -> Any:
    if (element := checked_dtype(dtype)).kind not in "iuf":
        raise TypeError(f"a vector holds integers or floats, not {element}")
    return element


def loader(dtype: DTypeLike, lanes: int) -> Callable[..., Any]:
    """Return `load(array, index)` for kernels, which reads `lanes` elements and widens them to `dtype`."""
    element, count = _lane_dtype(dtype), _checked_lanes(lanes)
    return Helper(lambda: _vectors().loader(element, count), loader)


def broadcaster(lanes: int) -> Callable[..., Any]:
    """Return `broadcast(scalar)` for kernels, which puts the scalar in each of `lanes` lanes."""
    count = _checked_lanes(lanes)
    return Helper(lambda: _vectors().broadcaster(count), broadcaster)


def converter(dtype: DTypeLike) -> Callable[..., Any]:
    """Return `convert(value)` for kernels, which converts a vector or a scalar as `astype` does."""
    element = _lane_dtype(dtype)
    return Helper(lambda: _lanewise().converter(element), converter)


def viewer(dtype: DTypeLike) -> Callable[..., Any]:
    """Return `view(array)` for kernels, which gives a pointer to the same memory as elements of `dtype`."""
    element = _lane_dtype(dtype)
    return Helper(lambda: _lanewise().viewer(element), viewer)


@_in_kernels
def at() -> Any:
    """`at(array, index)` is a pointer to that element. Unlike a slice, it costs nothing to make or index."""
    return _vectors().at


@_in_kernels
def store() -> Any:
    """`store(array, index, vector)` writes the lanes from that element on. The dtypes must be the same."""
    return _vectors().store


@_in_kernels
def add() -> Any:
    """`add(a, b)` works lane by lane on two vectors, or two scalars, of one type. Integers wrap."""
    return _vectors().operation("add")


@_in_kernels
def subtract() -> Any:
    """`subtract(a, b)` takes what `add` does."""
    return _vectors().operation("sub")


@_in_kernels
def multiply() -> Any:
    """`multiply(a, b)` takes what `add` does. It is never fused with an addition."""
    return _vectors().operation("mul")


@_in_kernels
def minimum() -> Any:
    """`minimum(a, b)` takes what `add` does. A NaN on either side wins."""
    return _vectors().operation("min")


@_in_kernels
def maximum() -> Any:
    """`maximum(a, b)` takes what `add` does. A NaN on either side wins."""
    return _vectors().operation("max")


@_in_kernels
def multiply_add() -> Any:
    """`multiply_add(a, b, c)` is `a * b + c` for floats. It rounds once or twice, whichever is faster."""
    return _lanewise().multiply_add


@_in_kernels
def less() -> Any:
    """`less(a, b)` takes what `add` does, and gives a mask with a bool for each lane."""
    return _lanewise().comparison("<")


@_in_kernels
def equal() -> Any:
    """`equal(a, b)` takes what `add` does, and gives a mask with a bool for each lane."""
    return _lanewise().comparison("==")


@_in_kernels
def select() -> Any:
    """`select(mask, a, b)` takes each lane from `a` where the mask is true, and else from `b`."""
    return _lanewise().select


@_in_kernels
def bitmask() -> Any:
    """`bitmask(mask)` is a uint64 with a bit for each of 2 to 64 lanes, the first lane lowest."""
    return _lanewise().bitmask


@_in_kernels
def trailing_zeros() -> Any:
    """`trailing_zeros(word)` is the position of the lowest set bit of a uint64, or 64 if there is none."""
    return _lanewise().trailing_zeros


@_in_kernels
def bit_count() -> Any:
    """`bit_count(word)` is the number of set bits in a uint64."""
    return _lanewise().bit_count
