"""Plans the product of a few rows and a large matrix, which is streamed once, on all threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay_cpu.ops import matmul
from kernelbay_cpu.ops.products.layout import Products, Steps, panel_edges
from kernelbay_cpu.threads import spans
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.tiles import Array, contiguous_strides, contiguous_tile

Run = Callable[[Array, Array, Array], object]

# On a Xeon, packing `b` took twice as long with 10 rows, and 1.0 to 1.3 times as long with this many.
_MOST_ROWS = 32
# Less is too little work for a second thread, and OpenBLAS is quick on matrices that fit the L1 cache.
_LEAST_BYTES, _LEAST_MATRIX_BYTES = 256 << 10, 16 << 10
# The contiguous rows or columns of `b` have to fill two registers.
_LEAST_LINE_BYTES = 128
# Each lane keeps a running sum, which would drift if it grew longer than BLAS's.
_LONGEST_COLUMN = 8 * 1024
# The processor's own prefetching stops at the end of each page, so columns are fetched a page ahead.
_AHEAD_BYTES = 4096
# Blocks of 32 rows were up to 1.4 times as slow for rows of 6 KiB, and at most a quarter faster for shorter.
_BLOCK_ROWS = 16
# The results of a task should stay in the L2 cache.
_MOST_PANELS = 32
# Multiplying by this many rows took about as long as fetching `b` from memory.
_ROWS_A_FETCH = 16


def suits(size: Products, dtype: np.dtype[Any]) -> bool:
    nbytes, least_line = size.k * size.n * dtype.itemsize, _LEAST_LINE_BYTES // dtype.itemsize
    if size.m > _MOST_ROWS or nbytes < _LEAST_MATRIX_BYTES or size.matrices * nbytes < _LEAST_BYTES:
        return False
    if size.a.across != 1 or min(size.k, size.n) == 1:
        return False
    if size.b.down == 1:
        return least_line <= size.k <= _LONGEST_COLUMN
    return size.b.across == 1 == size.out.across and size.n >= least_line


def plan(pool: Pool, size: Products, dtype: np.dtype[Any]) -> Run:
    """Return `run(a, b, out)`. The results don't depend on the threads."""
    nbytes = size.matrices * size.k * size.n * dtype.itemsize
    effort = nbytes + nbytes * size.m // _ROWS_A_FETCH
    if size.b.down == 1:
        return _by_columns(pool, size, dtype, effort)
    if size.k <= matmul.LONGEST_SUM:
        return _by_rows(pool, size, dtype, effort, size.k)
    return _in_parts(pool, size, dtype, effort)


def _by_columns(pool: Pool, size: Products, dtype: np.dtype[Any], effort: int) -> Run:
    from kernelbay_cpu.kernels.products.thin import TILE_WIDTH, Layout, by_columns

    _, m, k, n, a, b, out = size
    ahead = TILE_WIDTH * math.ceil(_AHEAD_BYTES / (TILE_WIDTH * k * dtype.itemsize))
    layout, starts = Layout(m, k, n, a.down, b.across, out.down, out.across, ahead, k, 1), size.starts()
    run = spans.compiled(pool, by_columns(dtype), size.matrices * math.ceil(n / TILE_WIDTH), effort)
    return lambda a, b, out: run(a, b, out, starts, layout)


def _by_rows(pool: Pool, size: Products, dtype: np.dtype[Any], effort: int, terms: int) -> Run:
    from kernelbay_cpu.kernels.products.thin import TILE_WIDTH, Layout, by_rows
    from kernelbay_cpu.vectors.blocks import REGISTER_BYTES

    _, m, k, n, a, b, out = size
    edges, sums = (
        panel_edges(n, REGISTER_BYTES // dtype.itemsize, TILE_WIDTH),
        size.matrices * math.ceil(k / terms),
    )
    # Wide tasks read the longest runs of memory, so each thread gets as few as it can.
    cuts = math.ceil(pool.threads / sums)
    cuts *= math.ceil((len(edges) - 1) / (cuts * _MOST_PANELS))
    panels = math.ceil((len(edges) - 1) / cuts)
    layout, starts = Layout(m, k, n, a.down, b.down, out.down, 1, _BLOCK_ROWS, terms, panels), size.starts()
    run = spans.compiled(pool, by_rows(dtype), sums * math.ceil((len(edges) - 1) / panels), effort)
    return lambda a, b, out: run(a, b, out, starts, edges, layout)


def _in_parts(pool: Pool, size: Products, dtype: np.dtype[Any], effort: int) -> Run:
    """Sum parts of the inner axis apart, and add them in float64, as the route through BLAS does."""
    (terms,) = contiguous_tile([size.k], matmul.LONGEST_SUM)
    shape = (*size.batch, math.ceil(size.k / terms), size.m, size.n)
    run = _by_rows(
        pool, size._replace(out=Steps(contiguous_strides(shape)[:-3], size.n, 1)), dtype, effort, terms
    )
    strides = [step * dtype.itemsize for step in (*size.out.batch, size.out.down, 1)]

    def in_parts(a: Array, b: Array, out: Array) -> None:
        parts = np.empty(shape, dtype)
        run(a, b, parts)
        with np.errstate(all="ignore"):
            total = parts.sum(-3, np.float64)
            np.lib.stride_tricks.as_strided(out, total.shape, strides)[...] = total

    return in_parts
