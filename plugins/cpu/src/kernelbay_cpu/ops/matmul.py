"""`matmul`: BLAS, on tiles of the result. Integers go through it too, exactly."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads import blas
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.tiles import Array, Shape, contiguous_tile, is_contiguous, tiles

# Work is counted in multiply-adds, of which a core does about 45 a nanosecond in float32.
LEAST_PIECE = 1 << 22
LONGEST_PIECE = 1 << 33
# OpenBLAS starts no threads for a matrix product below this, so there are none to hold back.
SERIAL_WORK = 1 << 18
# The work that takes as long as reading or writing an element does, and as long as a call of BLAS does.
_ELEMENT_WORK, _CALL_WORK = 8, 4096
# NumPy's own loop for integers and float16 is faster than converting them up to here.
_LOOP_WORK = 1 << 13
# BLAS sums in the operands' precision, so longer sums are cut up and their parts added in float64.
LONGEST_SUM = 4096
# It keeps only one running sum of each result for a row times a matrix. With AVX-512, OpenBLAS does so
# for any product of up to a million multiply-adds.
_LONGEST_RUNNING_SUM, _SMALL_PRODUCT = 1024, 1 << 20
# Short parts round less, which single precision needs, and cost little where they have few results.
_SHORT_SUM, _FEW_RESULTS = 128, 64
# For a product of up to a million multiply-adds, OpenBLAS with AVX-512 neither packs the operands nor clears
# the result. On a Xeon, bands of rows that small were 1.2 to 1.6 times as fast while `b` had up to 48 KiB.
# Longer sums would round more that way.
_UNPACKED_WORK, _UNPACKED_BYTES, _UNPACKED_SUM = 10**6, 48 << 10, 256
# With this many rows in `a`, a transposed `b` is copied for that. 30,000 x 100 by 100 x 20 took a third less.
_ROWS_FOR_A_COPY = 1024
_PARTS_AT_ONCE = 1 << 18
_LIMB_BITS = 16
# Threads share out the sum, and not the result, if each gets this many terms and this many times more
# operands to read than results to add up afterwards. Each then reads only its own part of a tall matrix.
_LEAST_SHARED_SUM, _OPERANDS_A_RESULT = 1024, 8
# Mirroring a result is a transposing copy, which only a sum of some hundred terms repays.
_LEAST_MIRRORED_SUM = 256


def takes_strides(call: Call) -> bool:
    """Say whether BLAS can use each matrix as it is. NumPy's own loop for others is slower than a copy."""
    if call.strides is None:
        return True
    result, has_matrices = call.outputs[0], len(call.outputs[0].shape) == len(call.inputs[0].shape)
    return all(map(_suits_blas, (spec.shape for spec in call.inputs), call.strides)) and (
        is_contiguous(result.shape, call.strides[2])
        or (has_matrices and _suits_blas(result.shape, call.strides[2]))
    )


def _suits_blas(shape: Shape, strides: Shape) -> bool:
    (rows, columns), (down, across) = shape[-2:], strides[-2:]
    if min(rows, columns) <= 1:
        return (rows <= 1 or down > 0) and (columns <= 1 or across > 0)
    return (across == 1 and down >= columns) or (down == 1 and across >= rows)


def _stacks(call: Call) -> bool:
    """Say whether the matrices of `a`, and those of the result, can be taken as one without a copy."""
    if call.strides is None or math.prod(call.options["batch"]) == 1:
        return True
    specs, strides = (call.inputs[0], call.outputs[0]), call.strides[::2]
    return all(map(is_contiguous, (spec.shape for spec in specs), strides))


def is_small(call: Call) -> bool:
    """Say whether neither BLAS nor the pool would share the product among threads."""
    (m, k), n = call.inputs[0].shape[-2:], call.inputs[1].shape[-1]
    work = m * n * k * (4 if call.outputs[0].dtype.kind == "c" else 1)
    return work <= SERIAL_WORK and _work((*call.options["batch"], m, n), k) < 2 * LEAST_PIECE


def prepare(runtime: CpuRuntime, call: Call) -> Launch:
    (m, k), n = call.inputs[0].shape[-2:], call.inputs[1].shape[-1]
    batch, dtype, pool = call.options["batch"], call.outputs[0].dtype, runtime.pool
    shape = (*batch, m, n)
    if k == 0:
        return lambda stream, a, b, out: out.fill(0)
    plain = dtype.char in "fdFD" or math.prod(shape) * k <= _LOOP_WORK
    product: Callable[..., object] = np.matmul if plain and k <= _LONGEST_RUNNING_SUM else multiply
    if is_small(call):
        if call.outputs[0].shape == shape:
            return lambda stream, a, b, out: product(a, b, out)
        return lambda stream, a, b, out: product(a, b, out.reshape(shape))

    if math.prod(call.inputs[1].shape[:-2]) == 1 and _stacks(call):  # one tall product packs `b` only once
        shapes: list[Shape] = [(math.prod(shape[:-1]), k), (k, n), (math.prod(shape[:-1]), n)]
    else:
        shapes = [call.inputs[0].shape, call.inputs[1].shape, shape]
    count = _piece_count(shapes[2], k, dtype.itemsize, pool.threads)
    in_blas = count > 1 and dtype.char in "fdFD" and math.prod(batch) == 1
    if in_blas and k >= count * max(_LEAST_SHARED_SUM, _OPERANDS_A_RESULT * m * n / (m + n)):
        return functools.partial(_share_sum, pool, count, shapes)
    may_be_symmetric = in_blas and m == n and k >= _LEAST_MIRRORED_SUM
    pieces = list(tiles(shapes[2], _tile(shapes[2], count)))
    # Batch axes of length 1 are left whole, for NumPy to broadcast.
    whole = slice(None)
    a_parts, b_parts = (
        [
            tuple(cut if length > 1 else whole for cut, length in zip(piece, own[:-2], strict=False))
            for piece in pieces
        ]
        for own in shapes[:2]
    )
    parts = [
        ((*left, piece[-2], whole), (*right, whole, piece[-1]), piece)
        for left, right, piece in zip(a_parts, b_parts, pieces, strict=True)
    ]

    unpacked = (
        dtype.char in "fd" and k <= _UNPACKED_SUM and k * n * dtype.itemsize <= _UNPACKED_BYTES and n > 1
    )
    repays_copy = len(shapes[0]) == 2 and shapes[0][0] >= _ROWS_FOR_A_COPY
    in_rows = call.strides is None or (call.strides[0][-1] == 1 and (call.strides[1][-1] == 1 or repays_copy))
    if unpacked and in_rows and "avx512f" in runtime.capabilities.features:
        product = functools.partial(_multiply_in_bands, _UNPACKED_WORK // (k * n))
    else:
        product = multiply

    def launch(stream: Any, *operands: Array) -> None:
        a, b, out = (operand.reshape(own) for operand, own in zip(operands, shapes, strict=True))
        if may_be_symmetric and a.strides == b.strides[::-1] and a.ctypes.data == b.ctypes.data:
            _multiply_symmetric(pool, count, a, out)
        else:
            blas.run(pool, lambda part: product(a[part[0]], b[part[1]], out[part[2]]), parts)

    return launch


def _cuts(length: int, count: int) -> list[slice]:
    return [slice(length * piece // count, length * (piece + 1) // count) for piece in range(count)]


def _share_sum(pool: Pool, count: int, shapes: list[Shape], stream: Any, *operands: Array) -> None:
    """Multiply `count` parts of the inner axis, and add their products in a fixed order."""
    a, b, out = (operand.reshape(own) for operand, own in zip(operands, shapes, strict=True))
    cuts, products = _cuts(len(b), count), np.empty((count, *out.shape), out.dtype)
    blas.run(pool, lambda at: multiply(a[:, cuts[at]], b[cuts[at]], products[at]), range(count))
    with np.errstate(all="ignore"):
        out[...] = products.sum(0, np.promote_types(out.dtype, np.float64))


def _multiply_symmetric(pool: Pool, count: int, a: Array, out: Array) -> None:
    """Compute `a @ a.T` in half the work: the tiles of one triangle, which are then mirrored.

    NumPy hands a tile on the diagonal to BLAS's `syrk`. Those take half as long, so they come last.
    """
    cuts = _cuts(len(a), min(math.ceil(math.sqrt(2 * count)), len(a)))

    def fill(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        multiply(a[rows], a[columns].T, out[rows, columns])
        if rows != columns:
            out[columns, rows] = out[rows, columns].T

    blas.run(pool, fill, [*itertools.combinations(cuts, 2), *zip(cuts, cuts, strict=True)])


def _work(shape: Shape, k: int) -> int:
    *batch, m, n = shape
    return math.prod(batch) * (m * n * k + _ELEMENT_WORK * (m * k + k * n + m * n) + _CALL_WORK)


def _piece_count(shape: Shape, k: int, itemsize: int, threads: int) -> int:
    """BLAS repacks the operands of each tile, so there is one for each thread and no more."""
    work = _work(shape, k) * max(itemsize // 4, 1)
    count = max(min(threads, work // LEAST_PIECE), 1)
    return count * math.ceil(work / count / LONGEST_PIECE)


def _tile(shape: Shape, count: int) -> Shape:
    *batch, m, n = shape
    matrices = math.prod(batch)
    if matrices >= 4 * count or matrices % count == 0:
        return (*contiguous_tile(batch, math.ceil(matrices / count)), m, n)
    return (*[1] * len(batch), *_squarest(m, n, count))


def _squarest(m: int, n: int, count: int) -> tuple[int, int]:
    cuts = ((down, count // down) for down in range(count, 0, -1) if count % down == 0)
    return min(((math.ceil(m / down), math.ceil(n / across)) for down, across in cuts), key=sum)


def multiply(a: Array, b: Array, out: Array) -> None:
    """Compute `a @ b` in this thread, for any one dtype. The matrices may be slices of larger ones."""
    k, (m, n) = a.shape[-1], out.shape[-2:]
    if out.dtype.kind in "biu":
        _multiply_exactly(a, b, out)
    elif out.dtype.char == "e":
        wide = np.empty(out.shape, np.float32)
        multiply(a.astype(np.float32), b.astype(np.float32), wide)
        out[...] = wide
    elif k > (part := _longest_sum(m, n, a)):
        _multiply_in_parts(a, b, out, _SHORT_SUM if m * n <= _FEW_RESULTS and a.dtype.char in "fF" else part)
    else:
        np.matmul(a, b, out)


def _multiply_in_bands(most: int, a: Array, b: Array, out: Array) -> None:
    m, b = out.shape[-2], b if b.strides[-1] == b.itemsize else np.ascontiguousarray(b)
    (band,) = contiguous_tile([m], most)
    whole = m - m % band
    if whole:
        left, target = (x[..., :whole, :].reshape(*x.shape[:-2], -1, band, x.shape[-1]) for x in (a, out))
        np.matmul(left, b[..., None, :, :], target)
    if whole < m:
        np.matmul(a[..., whole:, :], b, out[..., whole:, :])


def _longest_sum(m: int, n: int, a: Array) -> int:
    if a.dtype.char in "dD" and min(m, n) == 1:  # shorter parts took up to 1.5 times as long as NumPy
        return LONGEST_SUM
    transposed = a.strides[-1] != a.itemsize
    running = m == 1 < n or (transposed and n == 1) or m * n * _LONGEST_RUNNING_SUM <= _SMALL_PRODUCT
    return _LONGEST_RUNNING_SUM if running else LONGEST_SUM


def _multiply_in_parts(a: Array, b: Array, out: Array, part: int) -> None:
    k, total = a.shape[-1], np.zeros(out.shape, np.promote_types(out.dtype, np.float64))
    whole, step = k - k % part, part * max(_PARTS_AT_ONCE // out.size, 1)
    for start in range(0, whole, step):
        stop = min(start + step, whole)
        left = a[..., start:stop].reshape(*a.shape[:-1], -1, part).swapaxes(-2, -3)
        right = b[..., start:stop, :].reshape(*b.shape[:-2], -1, part, b.shape[-1])
        parts = left @ right
        total += parts[..., 0, :, :] if step == part else parts.sum(-3, total.dtype)
    if whole < k:
        total += a[..., whole:] @ b[..., whole:, :]
    out[...] = total


def _multiply_exactly(a: Array, b: Array, out: Array) -> None:
    """Use floats where no sum can be rounded, which is some 30 times faster than NumPy's loop."""
    k = a.shape[-1]
    if out.dtype.kind == "b":
        np.greater(a.astype(np.float32) @ b.astype(np.float32), 0, out)
        return
    if min(out.shape[-2:]) < 4 or k < 4:  # too little use of each element to repay converting it
        np.matmul(a, b, out)
        return
    bound = k * math.prod(max(-int(x.min()), int(x.max())) for x in (a, b))
    if bound <= 2**53:
        real, whole = (np.float32, np.int32) if bound <= 2**24 else (np.float64, np.int64)
        out[...] = (a.astype(real) @ b.astype(real)).astype(whole)
        return

    # The result wraps around, so only the products of limbs that reach its bits are needed.
    total, shifts = np.zeros(out.shape, np.uint64), range(0, 8 * out.itemsize, _LIMB_BITS)
    step = 2 ** (53 - 2 * _LIMB_BITS)
    for start in range(0, k, step):
        left, right = (
            [(x >> shift).astype(np.uint16).astype(np.float64) for shift in shifts]
            for x in (a[..., start : start + step], b[..., start : start + step, :])
        )
        for index, shift in enumerate(shifts):
            for own in range(index + 1):
                total += (left[own] @ right[index - own]).astype(np.uint64) << shift
    out[...] = total
