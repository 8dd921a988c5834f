"""The loops that compute stored values, and how they are split, cut and unrolled to follow views."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kernelbay._contract.layout import Axes
from kernelbay._fusion.indexing import (
    Cut,
    Index,
    Split,
    find_box,
    ravel,
    split_index,
    split_lengths,
    unravel,
)
from kernelbay._fusion.values import SHORT, Fill, Map, Pieces, Reduce, Value, View

_MOST_COPIES = 9
"""Of the loops' body, by unrolling. That is enough for a 3 by 3 tensor."""
_MOST_PIECES = 32
"""A stencil that wraps around in three dimensions has 27."""


class Output(NamedTuple):
    value: Value
    at: Index
    terms: Index
    """Where a reduction reads its operand. For other values it is `at`."""


@dataclass
class Domain:
    """Nested loops, none of length 1, and what is computed at each of their points."""

    lengths: Axes
    row_axes: int
    outputs: list[Output]
    wanted: dict[Value, dict[Index, None]]
    """The elements that are yet to be computed or read. In the end, these are its reads."""
    steps: int = 0

    @property
    def points(self) -> int:
        return math.prod(self.lengths)

    @property
    def reads(self) -> int:
        return sum(map(len, self.wanted.values()))

    def want(self, value: Value, index: Index) -> None:
        if not isinstance(value, Fill):
            self.wanted.setdefault(value, {})[index] = None

    def remapped(self, lengths: Axes, row_axes: int, *changes: Callable[[Index], Index]) -> "Domain":
        """Return the same work over other loops, with a copy of the body for each change of the indices."""
        outputs = [Output(value, f(at), f(terms)) for value, at, terms in self.outputs for f in changes]
        wanted = {
            value: {f(i): None for i in all_of for f in changes} for value, all_of in self.wanted.items()
        }
        return Domain(lengths, row_axes, outputs, wanted, self.steps * len(changes))

    def can_unroll(self, axis: int) -> bool:
        length = self.lengths[axis]
        in_row = axis >= len(self.lengths) - self.row_axes
        return length <= SHORT and length * len(self.outputs) <= _MOST_COPIES and not in_row

    def unrolled(self, axis: int) -> "Domain":
        positions = [_fixing(axis, at) for at in range(self.lengths[axis])]
        return self.remapped(_without(self.lengths, axis), self.row_axes, *positions)

    def split(self, split: Split) -> "Domain":
        last = len(self.lengths) - self.row_axes - 1
        lengths, row_axes = split_lengths(self.lengths, split), self.row_axes + (split.axis > last)
        finer = self.remapped(lengths, row_axes, lambda index: split_index(index, split))
        return finer.unrolled(last + 1) if split.axis == last and finer.can_unroll(last + 1) else finer

    def part(self, axis: int, start: int, stop: int) -> "Domain":
        if stop - start == 1:
            return self.remapped(_without(self.lengths, axis), 0, _fixing(axis, start))
        lengths = (*self.lengths[:axis], stop - start, *self.lengths[axis + 1 :])
        return self.remapped(lengths, 0, lambda index: (index[0] + start * index[axis + 1], *index[1:]))


def domain_of(value: Value) -> Domain:
    """Return the plainest loops over a value that is to be stored."""
    if not isinstance(value, Reduce):
        lengths, at = ((value.size,), (0, 1)) if value.size > 1 else ((), (0,))
        return Domain(lengths, 0, [Output(value, at, at)], {value: {at: None}})
    outer, length, inner = value.shape
    terms = (0, length * inner, 1, inner)
    domain = Domain((outer, inner, length), 1, [Output(value, (0, inner, 1, 0), terms)], {}, 1)
    domain.want(value.operands[0], terms)
    domain = domain.unrolled(1) if inner <= SHORT else domain
    return domain.unrolled(0) if outer == 1 else domain


def operands_at(value: Value, index: Index, lengths: Axes) -> list[tuple[Value, Index]] | Split | Cut | None:
    """Return the elements that one of `value` is made of, or what the loops need first, or `None`."""
    if isinstance(value, Map):
        return [(operand, index) for operand in value.operands]
    assert isinstance(value, View | Pieces)
    if not isinstance(along := unravel(index, lengths, value.shape), list):
        return along
    if isinstance(value, View):
        return [(value.operands[0], ravel(along, value.offset, value.strides))]
    found = find_box(along, lengths, value.boxes)
    return found if isinstance(found, Cut) else [(value.operands[found[0]], found[1])]


def refined(domains: list[Domain], value: Value) -> list[Domain] | None:
    """Return loops that can follow each wanted index through `value`, if there are few enough."""
    done, rest = [], domains[::-1]
    while rest:
        domain = rest.pop()
        answers = (operands_at(value, index, domain.lengths) for index in domain.wanted.get(value, ()))
        need = next((answer for answer in answers if not isinstance(answer, list)), True)
        if need is None:
            return None
        if isinstance(need, Split):
            rest.append(domain.split(need))
        elif not isinstance(need, Cut):
            done.append(domain)
        elif not domain.row_axes:
            rest += (
                domain.part(need.axis, need.at, domain.lengths[need.axis]),
                domain.part(need.axis, 0, need.at),
            )
            if len(done) + len(rest) > _MOST_PIECES and value is not domain.outputs[0].value:
                return None
        elif domain.can_unroll(need.axis):  # a reduction can't be cut, as it must be its call's only nest
            rest.append(domain.unrolled(need.axis))
        else:
            return None
    return done


def _without(axes: Axes, axis: int) -> Axes:
    return axes[:axis] + axes[axis + 1 :]


def _fixing(axis: int, at: int) -> Callable[[Index], Index]:
    return lambda index: (index[0] + at * index[axis + 1], *_without(index[1:], axis))
