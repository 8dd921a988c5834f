"""Products of float32 matrices, for processors with 32 vector registers.

A few panels of `b`'s columns are packed, a part of the terms at a time, and stay in the L2 cache while the
rows of `a`, which are read where they are, pass over them. `ops/products/packed.py` plans this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from kernelbay_cpu.compiler.lazy import internals, types
from kernelbay_cpu.compiler.source import Source, intrinsic
from kernelbay_cpu.kernels.products.edges import INDEX, register_places, row_addresses
from kernelbay_cpu.kit import array, inlined, kernel
from kernelbay_cpu.tiles import CACHE_LINE, Array
from kernelbay_cpu.vectors.arrays import SQUARE, transpose_square
from kernelbay_cpu.vectors.blocks import REGISTER_BYTES
from kernelbay_cpu.vectors.emit import emit_prefetch, fmuladd, load, rolled_loop, splat, store
from kernelbay_cpu.vectors.vector import at, prefetch

LANES = max(REGISTER_BYTES // 4, SQUARE)
"""Columns are packed in whole squares, also where tests run this kernel on narrower registers."""
TILE_ROWS, TILE_REGISTERS = 6, 4
"""The sums of a tile, a row of a panel and a few elements of `a` fill the registers."""
# Terms are summed in stretches, with some prefetching before each. LLVM writes out a loop of only two turns,
# and then runs out of registers.
_STRETCH, _UNROLLED = 16, 4
# The rows of `b` are too far apart for the processor to foresee.
_ROWS_AHEAD = 6
# What the sums of a tile are added to.
_ZERO, _BIASES, _OUT = range(3)

_REGISTER = ir.VectorType(ir.FloatType(), LANES)


class Blocking(NamedTuple):
    m: int
    k: int
    a_down: int
    b_down: int
    b_across: int
    """One of the two steps in `b` is 1."""
    out_down: int
    terms: int
    """In a part of a sum."""
    rows: int
    panels: int
    """With `rows`, the size of a task."""


def _prefetch(builder: Any, start: Any, count: int) -> None:
    for offset in range(0, count, CACHE_LINE // 4):
        emit_prefetch(builder, builder.gep(start, [INDEX(offset)]), into_l1=False)


@intrinsic
def _pack_row(typing: Any, source: Any, columns: Any, target: Any, ahead: Any) -> Any:
    """Copy a row of a panel, and prefetch the one that is `ahead` elements further on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, columns, target, ahead = args
        for index, place in enumerate(register_places(builder, columns, TILE_REGISTERS, LANES)):
            emit_prefetch(builder, builder.gep(source, [builder.add(place, ahead)]))
            store(builder, load(builder, _REGISTER, source, place), target, INDEX(index * LANES))

    return types.void(source, types.int64, target, types.int64), emit


def _tile_product(registers: int) -> Callable[..., None]:
    """Return a function that stores `a[:rows, :terms] @ panel`, added to its `start`, in `out`."""

    def run(
        typing: Any,
        out: Any,
        out_down: Any,
        start: Any,
        biases: Any,
        a: Any,
        a_down: Any,
        rows: Any,
        panel: Any,
        terms: Any,
        columns: Any,
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            out, out_down, start, biases, a, a_down, rows, panel, terms, columns = args
            sources = row_addresses(builder, a, a_down, rows, TILE_ROWS)
            places = register_places(builder, columns, registers, LANES)
            totals = [
                [internals.alloca_once_value(builder, _REGISTER(None)) for _ in places] for _ in sources
            ]
            results = [
                (target, place, total)
                for target, own in zip(
                    row_addresses(builder, out, out_down, rows, TILE_ROWS), totals, strict=True
                )
                for place, total in zip(places, own, strict=True)
            ]

            def add_term(term: Any) -> None:
                row = builder.gep(panel, [builder.mul(term, INDEX(TILE_REGISTERS * LANES))])
                right = [load(builder, _REGISTER, row, INDEX(x * LANES)) for x in range(registers)]
                for source, own in zip(sources, totals, strict=True):
                    left = splat(builder, _REGISTER, builder.load(builder.gep(source, [term])))
                    for value, total in zip(right, own, strict=True):
                        builder.store(fmuladd(builder, left, value, builder.load(total)), total)

            # The tile below is prefetched bit by bit, as a burst of misses would hold up the panel's rows.
            stretches, below = builder.udiv(terms, INDEX(_STRETCH)), builder.mul(a_down, INDEX(TILE_ROWS))
            with rolled_loop(builder, INDEX(0), stretches) as index:
                first = builder.mul(index, INDEX(_STRETCH))
                for source in sources:
                    _prefetch(builder, builder.gep(source, [builder.add(first, below)]), _STRETCH)
                with builder.if_then(builder.icmp_signed("<", index, INDEX(TILE_ROWS // 2))):
                    for offset in (TILE_ROWS, TILE_ROWS * 3 // 2):
                        target = builder.gep(out, [builder.mul(builder.add(index, INDEX(offset)), out_down)])
                        _prefetch(builder, target, registers * LANES)
                with rolled_loop(builder, INDEX(0), INDEX(_STRETCH // _UNROLLED)) as step:
                    term = builder.add(first, builder.mul(step, INDEX(_UNROLLED)))
                    for turn in range(_UNROLLED):
                        add_term(builder.add(term, INDEX(turn)))
            with rolled_loop(builder, builder.mul(stretches, INDEX(_STRETCH)), terms) as term:
                add_term(term)

            with builder.if_then(builder.icmp_signed("==", start, INDEX(_BIASES))):
                for address, own in zip(
                    row_addresses(builder, biases, INDEX(1), rows, TILE_ROWS), totals, strict=True
                ):
                    bias = splat(builder, _REGISTER, builder.load(address))
                    for total in own:
                        builder.store(builder.fadd(bias, builder.load(total)), total)
            # Results overlap at the edges, so all are read before any is written.
            with builder.if_then(builder.icmp_signed("==", start, INDEX(_OUT))):
                for target, place, total in results:
                    earlier = load(builder, _REGISTER, target, place)
                    builder.store(builder.fadd(earlier, builder.load(total)), total)
            for target, place, total in results:
                store(builder, builder.load(total), target, place)

        size = types.int64
        return types.void(out, size, size, biases, a, size, size, panel, size, size), emit

    return intrinsic(run)


_four, _three, _two = map(_tile_product, (4, 3, 2))


@inlined
def _pack_columns(source: Any, step: int, columns: int, terms: int, panel: Any) -> None:
    """Fill a panel from contiguous columns, laid out as `_pack_row` would, and prefetch the next ones."""
    pitch = TILE_REGISTERS * LANES
    for place in range(0, (columns + LANES - 1) // LANES * LANES, SQUARE):
        column = min(place - place % LANES, columns - LANES) + place % LANES
        for start in range(0, terms, SQUARE):
            term = min(start, terms - SQUARE)
            for line in range(SQUARE // 2):  # two squares share each cache line
                later = column + 2 * SQUARE + line + (start & SQUARE) // 2
                prefetch(at(source, later * step + start))
            transpose_square(source, column * step + term, step, panel, term * pitch + place, pitch)


def _multiply(
    a: Array,
    b: Array,
    biases: Array,
    out: Array,
    starts: Array,
    edges: Array,
    size: Blocking,
    packed: Array,
    first: int,
    last: int,
) -> None:
    """`edges` has the first column of each panel, and then `n`. A panel is over one register wide.

    `starts` has the three offsets of each product. `biases` is empty or has one for each row.
    """
    m, k, a_down, out_down, pitch = size.m, size.k, size.a_down, size.out_down, TILE_REGISTERS * LANES
    panels = len(edges) - 1
    down, across = (m + size.rows - 1) // size.rows, (panels + size.panels - 1) // size.panels
    for task in range(first, last):
        matrix, top = at(starts, task // across // down * 3), task // across % down * size.rows
        bottom, left = min(top + size.rows, m), task % across * size.panels
        count, own = min(size.panels, panels - left), at(edges, left)
        for done in range(0, k, size.terms):
            terms, start = min(size.terms, k - done), _OUT if done else _BIASES if len(biases) else _ZERO
            if size.b_across == 1:
                for term in range(terms):
                    source = at(b, matrix[1] + (done + term) * size.b_down)
                    for index in range(count):
                        target, columns = (
                            at(packed, (index * terms + term) * pitch),
                            own[index + 1] - own[index],
                        )
                        _pack_row(at(source, own[index]), columns, target, _ROWS_AHEAD * size.b_down)
            else:
                for index in range(count):
                    source, columns = (
                        at(b, matrix[1] + own[index] * size.b_across + done),
                        own[index + 1] - own[index],
                    )
                    _pack_columns(source, size.b_across, columns, terms, at(packed, index * terms * pitch))
            for row in range(top, bottom, TILE_ROWS):
                source, results = at(a, matrix[0] + row * a_down + done), matrix[2] + row * out_down
                bias, rows = at(biases, row), bottom - row
                for index in range(count):
                    target, columns = at(out, results + own[index]), own[index + 1] - own[index]
                    panel = at(packed, index * terms * pitch)
                    if columns > 3 * LANES:
                        _four(target, out_down, start, bias, source, a_down, rows, panel, terms, columns)
                    elif columns > 2 * LANES:
                        _three(target, out_down, start, bias, source, a_down, rows, panel, terms, columns)
                    else:
                        _two(target, out_down, start, bias, source, a_down, rows, panel, terms, columns)


@kernel
def multiply() -> Source:
    real = array(np.float32)
    return _multiply, (*[real] * 4, array(np.int64), array(np.int64), Blocking, real, int, int)
