"""The vector loops that fold a row, or the columns of a strip, with any operation."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kernelbay_array_api._arguments import DType
from kernelbay_array_api._reductions.loops.tasks import Function
from kernelbay_cpu import kit

# A wide vector is four of AVX2's registers, which hides the latency of an addition.
WIDE_BYTES, MOST_LANES = 128, 64
# How many values a lane adds before they join its total. Rounding errors grow with it.
_CHAIN = 32
# The rows that are read side by side while a column's state stays in a register.
_BAND = 8
# The columns in a wide and in a narrow vector. Any that are left over are taken one by one.
_MOST_COLUMNS, _FEWEST_COLUMNS = 32, 4


class Fold(NamedTuple):
    dtype: DType
    identity: Any
    combine: Function
    term: Callable[[int], Function]
    """`term(lanes)` makes `read(values, index, centre)`, which gives what those elements contribute."""
    in_order: bool = False
    """Whether the elements must be combined one after another."""

    @property
    def wide(self) -> int:
        return min(WIDE_BYTES // self.dtype.itemsize, MOST_LANES)


def elements(dtype: DType) -> Callable[[int], Function]:
    def term(lanes: int) -> Function:
        load = kit.loader(dtype, lanes)
        return kit.inlined(lambda values, index, centre: load(values, index))

    return term


def along_row(fold: Fold) -> Function:
    """Return `reduce(values, count, centre, scratch)`."""
    identity, combine, wide, narrow = fold.dtype.type(fold.identity), fold.combine, fold.wide, fold.wide // 4
    read = fold.term(1)

    @kit.inlined
    def in_order(values: Any, count: int, centre: Any, scratch: Any) -> Any:
        result = identity
        for index in range(count):
            result = combine(result, read(values, index, centre))
        return result

    read_wide, read_narrow, load = fold.term(wide), fold.term(narrow), kit.loader(fold.dtype, narrow)
    fill_wide, fill_narrow, view = kit.broadcaster(wide), kit.broadcaster(narrow), kit.viewer(fold.dtype)

    @kit.inlined
    def reduce(values: Any, count: int, centre: Any, scratch: Any) -> Any:
        result, done, lanes = identity, 0, view(scratch)
        if count >= 2 * narrow:
            few = fill_narrow(identity)
            if count >= wide:
                many, centres = fill_wide(identity), fill_wide(centre)
                while done + wide <= count:
                    stop = done + _CHAIN * wide if done + _CHAIN * wide < count else count
                    chain = read_wide(values, done, centres)
                    done += wide
                    while done + wide <= stop:
                        chain = combine(chain, read_wide(values, done, centres))
                        done += wide
                    many = combine(many, chain)
                kit.store(lanes, 0, many)
                few = combine(load(lanes, 0), load(lanes, narrow))
                few = combine(few, combine(load(lanes, 2 * narrow), load(lanes, 3 * narrow)))
            while done + narrow <= count:
                few = combine(few, read_narrow(values, done, fill_narrow(centre)))
                done += narrow
            kit.store(lanes, 0, few)
            for lane in range(0, narrow, 2):
                result = combine(result, combine(lanes[lane], lanes[lane + 1]))
        for index in range((count - done) & (2 * narrow - 1)):  # the mask tells LLVM that this is short
            result = combine(result, read(values, done + index, centre))
        return result

    return in_order if fold.in_order else reduce


def in_bands(down: Callable[[int], Function], wide: int) -> Function:
    """Return `sweep(values, step, height, width, states, others)`, which runs `down(lanes)` all over."""
    wide, narrow = min(wide, _MOST_COLUMNS), _FEWEST_COLUMNS
    down_wide, down_narrow, down_one = down(wide), down(narrow), down(1)

    @kit.inlined
    def sweep(values: Any, step: int, height: int, width: int, states: Any, others: Any) -> None:
        for top in range(0, height, _BAND):
            band, rows, column = (
                kit.at(values, top * step),
                _BAND if top + _BAND < height else height - top,
                0,
            )
            while column + wide <= width:
                down_wide(band, step, top, rows, column, states, others)
                column += wide
            while column + narrow <= width:
                down_narrow(band, step, top, rows, column, states, others)
                column += narrow
            for rest in range(width & (narrow - 1)):
                down_one(band, step, top, rows, column + rest, states, others)

    return sweep


def down_columns(fold: Fold) -> Function:
    """Return `reduce(values, step, height, width, states, centres)`, which fills `states`."""
    identity, combine, in_order = fold.dtype.type(fold.identity), fold.combine, fold.in_order

    def down(lanes: int) -> Function:
        read, load = fold.term(lanes), kit.loader(fold.dtype, lanes)

        @kit.inlined
        def some(band: Any, step: int, top: int, rows: int, column: int, states: Any, centres: Any) -> None:
            centre, state = load(centres, column), load(states, column)
            chain = read(band, column, centre)
            if in_order:
                chain = combine(state, chain)
            for row in range(1, rows):
                chain = combine(chain, read(band, row * step + column, centre))
            kit.store(states, column, chain if in_order else combine(state, chain))

        return some

    sweep = in_bands(down, fold.wide)

    @kit.inlined
    def reduce(values: Any, step: int, height: int, width: int, states: Any, centres: Any) -> None:
        for column in range(width):
            states[column] = identity
        sweep(values, step, height, width, states, centres)

    return reduce
