"""Elementwise ops: one NumPy call when small, and else a compiled loop or NumPy's on pieces."""

import contextvars
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbay.plugin import ArraySpec, Call, Launch, Step, strided_layout
from kernelbay_cpu.ops import exact, formulas, maths
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.threads.spans import CACHED_PIECE, LEAST_PIECE_BYTES
from kernelbay_cpu.tiles import Array, Shape, Tile, contiguous_tile, piece_size, strided_view, tiles

Loop = Callable[..., object]
"""`loop(*inputs, out)`, which broadcasts."""


# From the second number on, a sigmoid rounds to 1. A ufunc takes these arrays sooner than Python's numbers,
# and they make it compute float16 in float32.
_ONE, _SATURATED = np.array(1, np.float32), np.array(40, np.float32)


@np.errstate(all="ignore")
def _sigmoid(x: Array, out: Array) -> None:
    # Neither exponential can overflow, and both keep the precision of results near 0.
    if x.dtype.kind == "c":
        left = x.real < 0
        small = np.exp(np.where(left, x, -x))
        np.divide(np.where(left, small, 1), 1 + small, out)
    else:
        odds = np.exp(np.minimum(x, _SATURATED))
        np.divide(odds, odds + _ONE, out)


_UFUNCS = (
    *("add", "subtract", "multiply", "divide", "negative", "abs", "sqrt", "sin", "cos", "exp", "log"),
    *("tanh", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
)
LOOPS: dict[str, Loop] = {
    **exact.LOOPS,
    **{name: getattr(np, name) for name in _UFUNCS},
    "maximum": lambda a, b, out: np.maximum(a, b, out=out),  # NumPy deprecates a positional `out` here
    "minimum": lambda a, b, out: np.minimum(a, b, out=out),
    # NumPy's `conj` of real numbers is not vectorised.
    "conj": lambda x, out: np.conj(x, out) if x.dtype.kind == "c" else np.copyto(out, x),
    "real": lambda x, out: np.copyto(out, x.real),
    "imag": lambda x, out: np.copyto(out, x.imag),
    "relu": lambda x, out: np.maximum(x, 0, out=out),
    "sigmoid": _sigmoid,
    **maths.LOOPS,
    "where": lambda condition, a, b, out: np.copyto(out, np.where(condition, a, b)),
}

# NumPy is slower at these. From this many float32 elements, a call took it 1.3 times as long as the kernel.
_COMPILED_FROM = {
    **exact.COMPILED_FROM,
    **maths.COMPILED_FROM,
    **dict.fromkeys(("where", "sigmoid"), 1 << 8),
    **dict.fromkeys(("exp", "sin", "cos"), 1 << 11),
    **dict.fromkeys(("log", "tanh"), 1 << 13),
}
# How many times longer than a copy these take NumPy. With complex numbers or float16, all take 5 or more.
_EFFORT = {"divide": 2, "sqrt": 2, "relu": 5, "where": 5, **dict.fromkeys(formulas.WITH_SERIES, 15)}
_EFFORT |= dict.fromkeys((*exact.DIVISIONS, "nextafter"), 15)
_ZERO_BYTES = formulas.COMPILED_FROM_BYTES // 2
_SHORT_ROW, _LONG_ROW = 256, 4096
# NumPy warns of nothing in this context, and entering a copy of it is much quicker than `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def _through_copy(ufunc: np.ufunc) -> Loop:
    return lambda x, out: np.copyto(out, ufunc(x))


# With a strided `out`, NumPy 2.4 negates the wrong elements for some strides of `x`, and its tests of floats
# leave most of `out` wrong.
_FOR_VIEWS = {
    ufunc.__name__: _through_copy(ufunc)
    for ufunc in (np.negative, np.isnan, np.isinf, np.isfinite, np.signbit)
}


def loop_of(op: str, result: np.dtype[Any], *, strided: bool) -> Loop:
    if own := maths.FOR_KIND.get((op, result.kind)):
        return own
    return _FOR_VIEWS[op] if strided and op in _FOR_VIEWS else LOOPS[op]


@functools.cache
def _zeros() -> bytes:
    """NumPy takes six times as long for a maximum with the number 0 as with an array of zeros."""
    return bytes(_ZERO_BYTES)


def prepare(runtime: CpuRuntime, call: Call) -> Launch:
    size, itemsizes = call.outputs[0].size, sum(dtype.itemsize for dtype in call.dtypes)
    large = size * itemsizes >= formulas.COMPILED_FROM_BYTES
    large |= size >= _COMPILED_FROM.get(call.op, math.inf) or formulas.has_many_rows(call)
    if large and maths.numpy_keeps_up(runtime.capabilities, call):
        large = formulas.has_many_rows(call)
    launch = _compiled(runtime, call) if large and not exact.numpy_is_faster(call) else None
    if call.op == "sigmoid" and not large:  # NumPy's four steps take twice as long as the kernel at any size
        launch = runtime.without_waiting(lambda: _compiled(runtime, call), same_bits=False)
    return launch or _with_numpy(runtime.pool, call, itemsizes)


def _compiled(runtime: CpuRuntime, call: Call) -> Launch | None:
    result = call.outputs[0]
    if call.op != "where" or result.dtype.kind == "u" or result.dtype.itemsize > 8:
        return formulas.prepare(runtime, call, (Step(call.op, tuple(range(len(call.inputs))), result.dtype),))
    # `where` only moves bits, so one loop serves every dtype of a size, even those that Numba lacks.
    bits = np.dtype(f"u{result.dtype.itemsize}")
    *choices, chosen = (ArraySpec(spec.shape, bits) for spec in (*call.inputs[1:], result))
    return _compiled(runtime, Call("where", (call.inputs[0], *choices), (chosen,), strides=call.strides))


def _with_numpy(pool: Pool, call: Call, itemsizes: int) -> Launch:
    result = call.outputs[0]
    loop = loop_of(call.op, result.dtype, strided=call.strides is not None)
    effort = _EFFORT.get(call.op, 1)
    if call.inputs[0].dtype.char in "eFD":
        effort = max(effort, 5)
    least = LEAST_PIECE_BYTES // (itemsizes * effort)
    if result.size < 2 * least:
        if call.op == "relu" and result.dtype.char in "fd" and result.nbytes <= _ZERO_BYTES:
            zeros = np.ndarray(result.shape, result.dtype, _zeros())
            return lambda stream, x, out: np.maximum(x, zeros, out=out)
        if call.op == "divide":  # scikit-learn's scalers divide 0 by 0, and expect only NumPy to warn of it
            return lambda stream, a, b, out: _QUIET.copy().run(loop, a, b, out)
        if len(call.inputs) == 1:
            return lambda stream, x, out: loop(x, out)
        if len(call.inputs) == 2:
            return lambda stream, a, b, out: loop(a, b, out)
        return lambda stream, condition, a, b, out: loop(condition, a, b, out)

    size = piece_size(result.size, pool.threads, least)
    if call.op in ("where", "sigmoid") or (call.op, result.dtype.kind) in maths.FOR_KIND:
        size = min(size, CACHED_PIECE)  # these make temporary arrays
    shape, strides = strided_layout(call)
    short_rows = len(shape) == 2 and shape[1] < _SHORT_ROW and shape[0] > _LONG_ROW
    if short_rows and call.strides is None and (1, 0) not in strides:
        return _with_longer_rows(pool, loop, shape, strides, size)
    return _in_pieces(pool, loop, shape, strides, size)


def _in_pieces(pool: Pool, loop: Loop, shape: Shape, strides: Sequence[Shape], size: int) -> Launch:
    pieces = list(tiles(shape, contiguous_tile(shape, size)))
    # NumPy copies rows that are shorter than its buffer, which halves the speed of all but the shortest.
    unbuffered = len(shape) > 1 and shape[-1] >= _SHORT_ROW

    def launch(stream: Any, *operands: Array) -> None:
        arrays = [strided_view(array, shape, steps) for array, steps in zip(operands, strides, strict=True)]

        def fill(tile: Tile) -> None:
            with np.errstate(all="ignore"):  # restores the buffer size too
                if unbuffered:
                    np.setbufsize(_SHORT_ROW)
                loop(*[array[tile] for array in arrays])

        pool.run(fill, pieces)

    return launch


def _with_longer_rows(pool: Pool, loop: Loop, shape: Shape, strides: Sequence[Shape], size: int) -> Launch:
    """Repeat a short row that is broadcast, such as one factor a colour. NumPy is 10x slower along it."""
    repeats = _LONG_ROW // shape[1]
    (count, rest), width = divmod(shape[0], repeats), repeats * shape[1]
    wide = [(width, 1) if steps[0] else steps for steps in strides]
    most = _in_pieces(pool, loop, (count, width), wide, size)
    last = _in_pieces(pool, loop, (rest, shape[1]), strides, size) if rest else None
    whole = [steps[0] != 0 for steps in strides]

    def launch(stream: Any, *operands: Array) -> None:
        flat = [(array.reshape(-1), is_whole) for array, is_whole in zip(operands, whole, strict=True)]
        most(
            stream,
            *[array[: count * width] if is_whole else np.tile(array, repeats) for array, is_whole in flat],
        )
        if last:
            last(stream, *[array[count * width :] if is_whole else array for array, is_whole in flat])

    return launch
