"""Plans the product of float32 matrices with many rows, for which `b` is packed.

In float64, large products were no faster than OpenBLAS's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbay_cpu.ops import matmul
from kernelbay_cpu.ops.products.layout import Products, panel_edges
from kernelbay_cpu.threads import spans
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.tiles import Array, contiguous_tile

_REAL = np.dtype(np.float32)
NO_BIASES = np.empty(0, _REAL)

# With fewer rows, packing `b` is most of the work. Narrower rows of the result fill too few registers.
_LEAST_ROWS, _LEAST_COLUMNS = 24, 24
# A `b` with contiguous columns is packed in squares of 8, which every part of a sum has to fill.
_LEAST_TRANSPOSED_TERMS = 8
# Sums are made in parts of this length, which is shorter than OpenBLAS's, so they drift less.
_PART_TERMS = 256
# The panels in use should fit the L2 cache. With 1 MiB of that, 256 KiB was 5% slower and 512 KiB no faster.
_PACKED_BYTES = 384 << 10
# Ctrl-C waits for the running tasks, and one of this size takes about 0.1 s with matmul's longest sums.
_MOST_TILES, _MOST_PANELS = 256, 24
# A core does this many multiply-adds in the time that it takes to move a byte.
_WORK_A_BYTE = 2
# Each task packs its own panels, which costs about as much as two more tiles of rows would. It also fetches
# its own rows, which costs about a quarter of a panel.
_PACKING_TILES, _FETCHING_PANELS = 2, 0.25


def suits(size: Products, dtype: np.dtype[Any]) -> bool:
    if dtype != _REAL or size.m < _LEAST_ROWS or size.n < _LEAST_COLUMNS or size.k > matmul.LONGEST_SUM:
        return False
    if not size.a.across == size.out.across == 1:
        return False
    work = size.m * size.k * size.n
    if size.b.across == 1:  # OpenBLAS doesn't pack small matrices of rows, and was a third faster for it
        return size.k > 1 and work > matmul.SERIAL_WORK
    return (
        size.b.down == 1 and size.k >= _LEAST_TRANSPOSED_TERMS and size.matrices * work > matmul.SERIAL_WORK
    )


def plan(
    pool: Pool, size: Products, part_terms: int = _PART_TERMS
) -> Callable[[Array, Array, Array, Array], object]:
    """Return `run(a, b, biases, out)`. The results don't depend on the threads."""
    from kernelbay_cpu.kernels.products.matmul import LANES, TILE_REGISTERS, TILE_ROWS, Blocking, multiply

    (_, m, k, n, a, b, out), count = size, size.matrices
    (terms,), edges = contiguous_tile([k], part_terms), panel_edges(n, LANES, TILE_REGISTERS)
    all_panels, panel = len(edges) - 1, terms * TILE_REGISTERS * LANES
    most = min(_PACKED_BYTES // (panel * _REAL.itemsize), _MOST_PANELS)
    tiles, panels = _task(count, math.ceil(m / TILE_ROWS), all_panels, most, pool.threads)
    rows, starts = tiles * TILE_ROWS, size.starts()
    blocking = Blocking(m, k, a.down, b.down, b.across, out.down, terms, rows, panels)
    tasks = count * math.ceil(m / rows) * math.ceil(all_panels / panels)
    effort = count * ((m * k + k * n + m * n) * _REAL.itemsize + m * k * n // _WORK_A_BYTE)
    run = spans.compiled(pool, multiply(), tasks, effort, scratch=(panels * panel, _REAL))
    return lambda a, b, biases, out: run(a, b, biases, out, starts, edges, blocking)


def _task(count: int, tiles: int, panels: int, most_panels: int, threads: int) -> tuple[int, int]:
    """Return how many tiles high and panels wide a task is, so that the last thread ends soonest."""

    def cost(shape: tuple[int, int]) -> float:
        high, wide = shape
        tasks = count * math.ceil(tiles / high) * math.ceil(panels / wide)
        return math.ceil(tasks / threads) * (high + _PACKING_TILES) * (wide + _FETCHING_PANELS)

    def lengths(whole: int, most: int) -> list[int]:
        fewest = math.ceil(whole / most)
        return sorted({math.ceil(whole / cuts) for cuts in range(fewest, fewest + 2 * threads)})

    return min(
        ((high, wide) for high in lengths(tiles, _MOST_TILES) for wide in lengths(panels, most_panels)),
        key=cost,
    )
