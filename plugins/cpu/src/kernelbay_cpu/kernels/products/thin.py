"""Products of a few rows and a large matrix `b`, for processors with 32 vector registers.

Fetching `b` takes most of the time, so it is read once, where it is. The rows of `a` pass over a small
block of it, a tile at a time, and each pass prefetches its share of a later block. `ops/products/thin.py`
plans this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from kernelbay_cpu.compiler.lazy import internals, types
from kernelbay_cpu.compiler.source import Source, intrinsic
from kernelbay_cpu.kernels.products.edges import INDEX, register_places, row_addresses
from kernelbay_cpu.kit import array, kernel
from kernelbay_cpu.tiles import Array
from kernelbay_cpu.vectors.blocks import REGISTER_BYTES
from kernelbay_cpu.vectors.emit import emit_prefetch, fmuladd, load, rolled_loop, splat, store
from kernelbay_cpu.vectors.vector import at

TILE_ROWS, TILE_WIDTH = 6, 4
"""A tile has this many sums down and across, each in a register."""
# A pass's share of the prefetching is a fraction, with this many bits after the point.
_FRACTION_BITS = 8
_LANE = ir.IntType(32)


class Layout(NamedTuple):
    m: int
    k: int
    n: int
    a_down: int
    b_pitch: int
    """The step between the contiguous rows or columns of `b`."""
    out_down: int
    out_across: int
    ahead: int
    """How many of those rows or columns a block of `b` is fetched before it is used."""
    terms: int
    """With contiguous rows, how many terms a task sums. Each such part has an `m` by `n` result."""
    panels: int
    """With contiguous rows, the width of a task."""


def _register(pointer: Any) -> Any:
    real = pointer.type.pointee
    return ir.VectorType(real, REGISTER_BYTES // (4 if real == ir.FloatType() else 8))


def _share(builder: Any, position: Any, fraction: Any) -> Any:
    return builder.lshr(builder.mul(position, fraction), INDEX(_FRACTION_BITS))


def _sums_of_lanes(builder: Any, vectors: list[Any]) -> list[Any]:
    """Return each vector's sum. Neighbours are added in pairs, so that several vectors share each step."""
    count, lanes = len(vectors), vectors[0].type.count
    halves = [ir.VectorType(_LANE, lanes)(list(range(start, 2 * lanes, 2))) for start in (0, 1)]
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [builder.fadd(*(builder.shuffle_vector(*pair, half) for half in halves)) for pair in pairs]
    return [builder.extract_element(vectors[at // lanes], INDEX(at % lanes)) for at in range(count)]


def _dot_tile(height: int) -> Callable[..., None]:
    """Return a function that stores `a[:rows] @ b[:, :columns]` in `out`, where `k` fills a register."""

    def run(
        typing: Any, out: Any, a: Any, b: Any, size: Any, rows: Any, columns: Any, turn: Any, share: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            out, a, b, fields, rows, columns, turn, share = args
            size: Any = Layout(*(builder.extract_value(fields, at) for at in range(len(Layout._fields))))
            vector = _register(out)
            lanes, numbers = INDEX(vector.count), ir.VectorType(_LANE, vector.count)
            lefts = row_addresses(builder, a, size.a_down, rows, height)
            rights = row_addresses(builder, b, size.b_pitch, columns, TILE_WIDTH)
            totals = [[internals.alloca_once_value(builder, vector(None)) for _ in rights] for _ in lefts]
            ahead, passed = builder.mul(size.ahead, size.b_pitch), builder.mul(turn, size.k)

            def add_terms(start: Any, wanted: Any = None) -> None:
                def terms(source: Any) -> Any:
                    values = load(builder, vector, source, start)
                    return values if wanted is None else builder.select(wanted, values, vector(None))

                later = builder.add(ahead, _share(builder, builder.add(passed, start), share))
                for source in rights:
                    emit_prefetch(builder, builder.gep(source, [later]), into_l1=False)
                right = list(map(terms, rights))
                for source, own in zip(lefts, totals, strict=True):
                    left = terms(source)
                    for value, total in zip(right, own, strict=True):
                        builder.store(fmuladd(builder, left, value, builder.load(total)), total)

            with rolled_loop(builder, INDEX(0), builder.udiv(size.k, lanes)) as index:
                add_terms(builder.mul(index, lanes))
            rest = builder.urem(size.k, lanes)
            with builder.if_then(builder.icmp_signed(">", rest, INDEX(0))):
                repeated = splat(builder, numbers, builder.trunc(builder.sub(lanes, rest), _LANE))
                new = builder.icmp_signed(">=", numbers(list(range(vector.count))), repeated)
                add_terms(builder.sub(size.k, lanes), new)
            for row, own in zip(
                row_addresses(builder, out, size.out_down, rows, height), totals, strict=True
            ):
                targets = row_addresses(builder, row, size.out_across, columns, TILE_WIDTH)
                sums = _sums_of_lanes(builder, list(map(builder.load, own)))
                for value, target in zip(sums, targets, strict=True):
                    builder.store(value, target)

        return types.void(out, a, b, size, *[types.int64] * 4), emit

    return intrinsic(run)


def _row_tile(height: int) -> Callable[..., None]:
    """Return a function that adds `a[:rows, :terms] @ b[:terms, :columns]` to `out`, or stores it there."""

    def run(
        typing: Any,
        out: Any,
        a: Any,
        b: Any,
        size: Any,
        rows: Any,
        columns: Any,
        turn: Any,
        share: Any,
        terms: Any,
        adds: Any,
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            out, a, b, fields, rows, columns, turn, share, terms, adds = args
            size: Any = Layout(*(builder.extract_value(fields, at) for at in range(len(Layout._fields))))
            vector = _register(out)
            lefts = row_addresses(builder, a, size.a_down, rows, height)
            places = register_places(builder, columns, TILE_WIDTH, vector.count)
            totals = [[internals.alloca_once_value(builder, vector(None)) for _ in places] for _ in lefts]
            passed = builder.mul(turn, terms)

            with rolled_loop(builder, INDEX(0), terms) as term:
                ahead = builder.add(size.ahead, _share(builder, builder.add(passed, term), share))
                row, later = (builder.gep(b, [builder.mul(each, size.b_pitch)]) for each in (term, ahead))
                for index in range(TILE_WIDTH):
                    emit_prefetch(builder, builder.gep(later, [INDEX(index * vector.count)]), into_l1=False)
                right = [load(builder, vector, row, place) for place in places]
                for source, own in zip(lefts, totals, strict=True):
                    left = splat(builder, vector, builder.load(builder.gep(source, [term])))
                    for value, total in zip(right, own, strict=True):
                        builder.store(fmuladd(builder, left, value, builder.load(total)), total)

            targets = row_addresses(builder, out, size.out_down, rows, height)
            results = [
                (target, place, total)
                for target, own in zip(targets, totals, strict=True)
                for place, total in zip(places, own, strict=True)
            ]
            # Results overlap at the edges, so all are read before any is written.
            with builder.if_then(adds):
                for target, place, total in results:
                    builder.store(
                        builder.fadd(load(builder, vector, target, place), builder.load(total)), total
                    )
            for target, place, total in results:
                store(builder, builder.load(total), target, place)

        return types.void(out, a, b, size, *[types.int64] * 5, types.boolean), emit

    return intrinsic(run)


_dot_six, _dot_four, _dot_one = map(_dot_tile, (TILE_ROWS, 4, 1))
_row_six, _row_four, _row_one = map(_row_tile, (TILE_ROWS, 4, 1))


def _by_columns(a: Array, b: Array, out: Array, starts: Array, size: Layout, first: int, last: int) -> None:
    """A task is `TILE_WIDTH` columns of one product. `starts` has the three offsets of each product."""
    across, turns = (size.n + TILE_WIDTH - 1) // TILE_WIDTH, (size.m + TILE_ROWS - 1) // TILE_ROWS
    share = ((1 << _FRACTION_BITS) + turns - 1) // turns
    own, column = at(starts, first // across * 3), first % across * TILE_WIDTH
    for _ in range(first, last):
        right, columns = at(b, own[1] + column * size.b_pitch), size.n - column
        for turn in range(turns):
            row = turn * TILE_ROWS
            left, rows = at(a, own[0] + row * size.a_down), size.m - row
            target = at(out, own[2] + row * size.out_down + column * size.out_across)
            if rows > 4:
                _dot_six(target, left, right, size, rows, columns, turn, share)
            elif rows > 1:
                _dot_four(target, left, right, size, rows, columns, turn, share)
            else:
                _dot_one(target, left, right, size, rows, columns, turn, share)
        column += TILE_WIDTH
        if column >= size.n:
            own, column = at(own, 3), 0


def _by_rows(
    a: Array, b: Array, out: Array, starts: Array, edges: Array, size: Layout, first: int, last: int
) -> None:
    """`edges` has the first column of each panel, and then `n`. A panel is at least one register wide."""
    panels, turns = len(edges) - 1, (size.m + TILE_ROWS - 1) // TILE_ROWS
    across, parts = (panels + size.panels - 1) // size.panels, (size.k + size.terms - 1) // size.terms
    share = ((1 << _FRACTION_BITS) + turns - 1) // turns
    for task in range(first, last):
        own, part, start = at(starts, task // across // parts * 3), task // across % parts, task % across
        begin, end = part * size.terms, min((part + 1) * size.terms, size.k)
        for done in range(begin, end, size.ahead):
            terms, adds = min(size.ahead, end - done), done > begin
            for panel in range(start * size.panels, min((start + 1) * size.panels, panels)):
                column, columns = edges[panel], edges[panel + 1] - edges[panel]
                right = at(b, own[1] + done * size.b_pitch + column)
                for turn in range(turns):
                    row = turn * TILE_ROWS
                    left, rows = at(a, own[0] + row * size.a_down + done), size.m - row
                    target = at(out, own[2] + (part * size.m + row) * size.out_down + column)
                    if rows > 4:
                        _row_six(target, left, right, size, rows, columns, turn, share, terms, adds)
                    elif rows > 1:
                        _row_four(target, left, right, size, rows, columns, turn, share, terms, adds)
                    else:
                        _row_one(target, left, right, size, rows, columns, turn, share, terms, adds)


@kernel
def by_columns(dtype: np.dtype[Any]) -> Source:
    """For a `b` with contiguous columns."""
    return _by_columns, (*[array(dtype)] * 3, array(np.int64), Layout, int, int)


@kernel
def by_rows(dtype: np.dtype[Any]) -> Source:
    """For a `b` and a result with contiguous rows."""
    return _by_rows, (*[array(dtype)] * 3, array(np.int64), array(np.int64), Layout, int, int)
