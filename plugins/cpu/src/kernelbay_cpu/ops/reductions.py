"""`sum`, `mean`, `max`, `min` and `argmax`.

A long axis is cut into chunks, whose results are reduced in turn. That keeps sums from drifting, and
as the cuts depend only on the shape, any number of threads gives the same bits.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch
from kernelbay_cpu.ops.same_bits import reduces_exactly
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads import spans
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.tiles import Array, Shape, Tile, contiguous_strides, tiles

DType = np.dtype[Any]
Reducer = Callable[[Array, Array], object]
"""`reduce(x, out)`, from (outer, length, inner) to (outer, inner)."""

# NumPy takes this many elements at a time, in about 0.1 ms.
_TILE = 1 << 17
# The argmax of one long row keeps up with memory, and the Python between tiles of that size added a quarter.
_ARGMAX_TILE = 1 << 20
# From this many floats or integers, a call took NumPy 1.3 times as long as the kernel. It starts its loop
# anew for each row, so with enough rows that is so at almost any size.
_FLOATS_COMPILED_FROM, _INTEGERS_COMPILED_FROM = 1 << 13, 1 << 8
_ROWS_COMPILED_FROM, _MANY_ROWS = 1 << 8, {"add": 33, "max": 16, "min": 16, "argmax": 32}
# Each dtype has kernels of its own, so only calls this large wait for those of any but float32 and float64.
_OTHERS_COMPILED_FROM = 1 << 16
# NumPy starts its loop anew for each row, which took 140 ns in a maximum. Many short ones are transposed.
_SHORT_ROW, _MANY_SHORT_ROWS = 16, 256
# How many rows NumPy may add one after another. The rounding error grows with it.
_CHAIN = 32
# The elements of a row, or the rows, in a compiled chunk. They bound the rounding error too.
_ROW_CHUNK, _COLUMN_CHUNK = 1 << 14, 128
# Columns whose running results stay in the L1 cache.
_STRIP = 2048
# Narrower rows are read several as one, of about this width and a multiple of the kernel's lanes.
_NARROW, _FOLDED, _LANES = 128, 512, 16
# The kernel adds a shorter row of complex numbers one float at a time, and took up to 3 times NumPy's time.
_LONG_COMPLEX_ROW = 2048
# Along rows NumPy's argmax keeps up with memory, so threads gain only where they repay waking.
_THREADED_ARGMAX_BYTES = 4 << 20
# Ctrl-C waits for the strips that are running, so they must not be too large.
_LARGEST_STRIP = 1 << 27
# The compiled argmax does not vectorise narrower strips than this.
_LEAST_STRIP = 32
# NumPy's argmax takes up to this many bytes at a time, and the rest of a row at 2 ns each. Filling rows of
# bytes up to whole blocks paid from a rest of the second number, in rows as long as the third.
_ARGMAX_BLOCK, _LONG_REST, _LONGEST_FILLED = 256, 64, 2048
# A mask of up to this many elements is copied whole as 0s and 1s, for the compiled argmax of bytes.
_LARGEST_MASK = 1 << 24


def prepare(runtime: CpuRuntime, call: Call) -> Launch:
    source, dtype = call.inputs[0], call.outputs[0].dtype
    outer, length, inner = source.shape
    name = "add" if call.op in ("sum", "mean") else call.op
    # A mean of float16 can be in range where the sum is not.
    wide = np.dtype(np.float32) if name == "add" and dtype == np.float16 else dtype
    strides = call.strides[0] if call.strides else None
    reduce = reducer(runtime, name, source.shape, source.dtype, wide, strides)
    if call.op != "mean" and wide == dtype:
        return lambda stream, x, out: reduce(x, out.reshape(outer, inner))

    @np.errstate(all="ignore")
    def launch(stream: Any, x: Array, out: Array) -> None:
        out = out.reshape(outer, inner)
        sums = out if wide == dtype else np.empty(out.shape, wide)
        reduce(x, sums)
        if call.op == "mean":
            parts = sums.view(sums.real.dtype)  # a complex division would spread an infinite part
            parts /= length
        if sums is not out:
            out[...] = sums

    return launch


def reducer(
    runtime: CpuRuntime, name: str, shape: Shape, source: DType, dtype: DType, strides: Shape | None = None
) -> Reducer:
    """Return the reduction by "add", "max", "min" or "argmax" of `source` elements to `dtype`."""
    outer, length, inner = shape
    slab_step, step, _ = strides = _settled(shape, strides)
    if inner == 1 and outer > 1 and abs(slab_step) < abs(step):
        # These are the columns of a transposed array, down which NumPy would add one element at a time.
        turned = reducer(runtime, name, shape[::-1], source, dtype, strides[::-1])
        return lambda x, out: turned(x.T, out.T)
    if name == "argmax" and outer == 1 and inner > 1 and step == 1 < abs(strides[2]):
        # These are the rows of a transposed array, which tiles of columns would have to copy.
        of_rows = reducer(runtime, name, shape[::-1], source, dtype, strides[::-1])
        return lambda x, out: of_rows(x.T, out.T)
    size, many_rows = math.prod(shape), (outer if inner == 1 else outer * length) >= _MANY_ROWS[name]
    least = _FLOATS_COMPILED_FROM if source.kind in "fc" else _INTEGERS_COMPILED_FROM
    gains = size >= (_ROWS_COMPILED_FROM if many_rows else least)
    large = functools.partial(_large, runtime, name, shape, strides, source, dtype)
    if size >= _OTHERS_COMPILED_FROM or (gains and source.char in "fd"):
        return large()
    compiled = None
    # Complex numbers are added as twice as many floats, which vectorises only across wide rows.
    if gains and (source.kind in "biu" or (source.kind == "c" and name == "add" and inner >= _LANES)):
        compiled = runtime.without_waiting(large, same_bits=reduces_exactly(source, length, dtype))
    return compiled or _in_numpy(name, shape, dtype)


def _large(
    runtime: CpuRuntime, name: str, shape: Shape, strides: Shape, source: DType, dtype: DType
) -> Reducer:
    (outer, length, inner), (slab_step, step, across) = shape, strides
    if name == "argmax":
        return _argmax(runtime, shape, strides, source, dtype)
    if step < 0:
        forwards = reducer(runtime, name, shape, source, dtype, (slab_step, -step, across))
        return lambda x, out: forwards(x[:, ::-1], out)
    has_short_rows = inner == step == 1 and length < _LONG_COMPLEX_ROW
    if name == "add" and source.kind == "c" and across == 1 and not has_short_rows:
        part = np.finfo(source).dtype
        reduce = reducer(runtime, name, (outer, length, 2 * inner), part, part, (2 * slab_step, 2 * step, 1))
        return lambda x, out: reduce(x.view(part), out.view(part))
    has_runs = step == 1 or (across == 1 and inner > 1)
    if has_runs and source.char not in "eFD" and runtime.can_jit():
        return _compiled(runtime.pool, name, shape, strides, source, dtype)
    return _in_tiles(runtime.pool, name, shape, dtype)


def _settled(shape: Shape, strides: Shape | None) -> Shape:
    """Return the strides, with those of a contiguous array where there are none or an axis has length 1."""
    dense = contiguous_strides(shape)
    return tuple(own if n > 1 else step for n, own, step in zip(shape, strides or dense, dense, strict=True))


def total(x: Array, dtype: DType) -> Array:
    """Sum (outer, length, inner) along its middle axis. NumPy adds in pairs only along the last."""
    while x.shape[1] > _CHAIN and x.shape[2] > 1:
        outer, length, inner = x.shape
        whole = length - length % _CHAIN
        sums = np.add.reduce(x[:, :whole].reshape(outer, _CHAIN, -1, inner), 1, dtype)
        if whole < length:
            sums[:, 0] += np.add.reduce(x[:, whole:], 1, dtype)
        x = sums
    result: Array = np.add.reduce(x, 1, dtype)
    return result


def _in_numpy(name: str, shape: Shape, dtype: DType) -> Reducer:
    if name == "argmax":
        return lambda x, out: x.argmax(1, out)
    outer, length, inner = shape
    if inner == 1 and 1 < length <= _SHORT_ROW and outer >= _MANY_SHORT_ROWS:
        across = _in_numpy(name, (1, length, outer), dtype)
        return lambda x, out: across(np.ascontiguousarray(x.T), out.T)
    if name != "add":
        extreme = (np.maximum if name == "max" else np.minimum).reduce
        return lambda x, out: extreme(x, 1, out=out)
    if dtype.kind not in "fc":
        return lambda x, out: np.add.reduce(x, 1, dtype, out=out)
    quietly = np.errstate(all="ignore")
    if shape[1] > _CHAIN and shape[2] > 1:
        return quietly(lambda x, out: np.copyto(out, total(x, dtype)))
    return quietly(lambda x, out: np.add.reduce(x, 1, None, out))  # in the dtype of `out`


def _in_tiles(pool: Pool, name: str, shape: Shape, dtype: DType) -> Reducer:
    if math.prod(shape) < _TILE:
        return _in_numpy(name, shape, dtype)
    outer, length, inner = shape
    width = min(inner, _STRIP)
    size = _TILE
    if name == "argmax" and outer == inner == 1:
        size = min(max(length // (4 * pool.threads), _TILE), _ARGMAX_TILE)
    height = min(length, size // width)
    tile, chunks = (size // (height * width), height, width), math.ceil(length / height)
    reduce_tile, finish = _in_numpy(name, tile, dtype), _in_numpy(name, (outer, chunks, inner), dtype)

    def reduce(x: Array, out: Array) -> None:
        partial = np.empty((outer, chunks, inner), dtype) if chunks > 1 else out[:, None]

        def fill(tile: Tile) -> None:
            reduce_tile(x[tile], partial[tile[0], tile[1].start // height, tile[2]])

        pool.run(fill, tiles(shape, tile))
        if chunks > 1 and name == "argmax":
            partial += np.arange(0, length, height)[:, None]
            winners = np.take_along_axis(x, partial, 1).argmax(1, keepdims=True)
            out[:, None] = np.take_along_axis(partial, winners, 1)
        elif chunks > 1:
            finish(partial, out)

    return reduce


def _compiled(pool: Pool, name: str, shape: Shape, strides: Shape, source: DType, dtype: DType) -> Reducer:
    from kernelbay_cpu.kernels.reductions import columns, rows

    (outer, length, inner), (slab_step, step, across) = shape, strides
    number = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    layout: tuple[int, ...]
    if step == 1:
        kernel, layout = rows(name, source, number), (length, _ROW_CHUNK, inner, slab_step, across)
        left = math.ceil(length / _ROW_CHUNK)
        tasks, partials = outer * inner * left, (outer * inner, left, 1)
    else:
        fold = _LANES * math.ceil(_FOLDED / (_LANES * inner))
        fold = fold if step == inner < _NARROW and length >= 8 * fold else 1
        kernel = columns(name, source, number)
        layout = length * inner, fold * inner, _COLUMN_CHUNK, _STRIP, slab_step, fold * step
        chunks = math.ceil(length / (fold * _COLUMN_CHUNK))
        left, tasks = chunks * fold, outer * chunks * math.ceil(fold * inner / _STRIP)
        partials = outer, left, inner
    run = spans.compiled(pool, kernel, tasks, math.prod(shape) * source.itemsize)
    if left == 1:
        return lambda x, out: run(x, out, *layout)
    finish = _compiled(pool, name, partials, _settled(partials, None), number, number)

    def reduce(x: Array, out: Array) -> None:
        partial = np.empty(partials, number)
        run(x, partial, *layout)
        finish(partial, out)

    return reduce


def _argmax(runtime: CpuRuntime, shape: Shape, strides: Shape, source: DType, dtype: DType) -> Reducer:
    _, length, inner = shape
    if inner == 1 and math.prod(shape) * source.itemsize < _THREADED_ARGMAX_BYTES:
        return _argmax_of_rows(shape, source, dtype)
    in_strips = inner >= _LEAST_STRIP and strides[2] == 1 and length * _STRIP <= _LARGEST_STRIP
    if in_strips and source.kind == "b" and math.prod(shape) <= _LARGEST_MASK and runtime.can_jit():
        of_bytes = _compiled_argmax(runtime.pool, shape, contiguous_strides(shape), np.dtype(np.uint8))
        return lambda x, out: of_bytes(np.not_equal(x.view(np.uint8), 0, order="C").view(np.uint8), out)
    if in_strips and source.char not in "?eFD" and runtime.can_jit():
        return _compiled_argmax(runtime.pool, shape, strides, source)
    return _in_tiles(runtime.pool, "argmax", shape, dtype)


def _argmax_of_rows(shape: Shape, source: DType, dtype: DType) -> Reducer:
    (outer, length, _), block = shape, _ARGMAX_BLOCK
    has_long_rest = length % block >= _LONG_REST and block < length <= _LONGEST_FILLED
    if source.char not in "bB" or not has_long_rest or outer < _MANY_ROWS["argmax"]:
        return _in_numpy("argmax", shape, dtype)
    filled_shape, least = (outer, block * math.ceil(length / block), 1), np.iinfo(source).min

    def reduce(x: Array, out: Array) -> None:
        filled = np.full(filled_shape, least, source)
        filled[:, :length] = x
        filled.argmax(1, out)

    return reduce


def _compiled_argmax(pool: Pool, shape: Shape, strides: Shape, source: DType) -> Reducer:
    from kernelbay_cpu.kernels.reductions import argmax_columns

    outer, length, inner = shape
    strips = max(math.ceil(inner / _STRIP), min(math.ceil(pool.threads / outer), inner // _NARROW))
    strip, kernel = _LEAST_STRIP * math.ceil(inner / strips / _LEAST_STRIP), argmax_columns(source)
    tasks, effort = outer * math.ceil(inner / strip), 2 * math.prod(shape) * source.itemsize
    run = spans.compiled(pool, kernel, tasks, effort, scratch=(strip, source))
    return lambda x, out: run(x, out, length, inner, *strides[:2])
