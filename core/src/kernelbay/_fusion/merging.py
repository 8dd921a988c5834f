"""Merges passes that loop over the same points, where one reads what the other writes or reads."""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Sequence

from kernelbay._contract.layout import Axes, reshaped_strides
from kernelbay._fusion.domains import Domain
from kernelbay._fusion.indexing import Index
from kernelbay._fusion.passes import Pass
from kernelbay._fusion.storing import Limits
from kernelbay._fusion.values import SHORT, Reduce, Update, Value

_SIBLINGS = 3
"""How many of the latest readers of a value are tried, which keeps the search linear."""
_MOST_OUTPUTS = 24


def merge_passes(passes: Sequence[Pass], limits: Limits) -> list[Pass]:
    """Return fewer passes with the same values, in an order in which they can run."""
    merging = _Merging(passes, limits)
    for each in passes:
        merging.add(each)
        while each.domains and any(merging.absorb(each, other) for other in merging.neighbours(each)):
            pass
    return sorted(merging.passes, key=lambda each: each.position)


class _Merging:
    def __init__(self, passes: Sequence[Pass], limits: Limits) -> None:
        self.limits = limits
        self.passes: dict[Pass, None] = {}
        self.writers: dict[Value, Pass] = {}
        self.readers: defaultdict[Value, dict[Pass, None]] = defaultdict(dict)
        self.overwritten = {x.operands[0] for each in passes for x in each.values if isinstance(x, Update)}

    def add(self, new: Pass) -> None:
        self.passes[new] = None
        self.writers.update(dict.fromkeys(new.values, new))
        for value in new.reads:
            self.readers[value][new] = None

    def _remove(self, old: Pass) -> None:
        del self.passes[old]
        for value in old.reads:
            del self.readers[value][old]

    def neighbours(self, of: Pass) -> list[Pass]:
        found = sorted(self._needed_by(of), key=lambda each: -each.position)
        for value in of.reads:
            if value.size > 1:
                found += itertools.islice(reversed(self.readers[value]), _SIBLINGS + 1)
        return [other for other in dict.fromkeys(found) if other is not of and other.domains]

    def _needed_by(self, reader: Pass) -> list[Pass]:
        return [self.writers[value] for value in reader.reads if value in self.writers]

    def absorb(self, kept: Pass, other: Pass) -> bool:
        """Move the work of `other` into `kept`, if that is possible."""
        first, second = sorted((kept, other), key=lambda each: each.position)
        if len(first.domains) != len(second.domains) or (position := self._position(first, second)) is None:
            return False
        pairs = [_aligned(a, b) for a, b in zip(first.domains, second.domains, strict=True)]
        aligned = [pair for pair in pairs if pair is not None and _can_join(*pair, first.values, self.limits)]
        if len(aligned) < len(pairs) or not any(_share_memory(*pair) for pair in aligned):
            return False
        self._remove(first)
        self._remove(second)
        kept.domains = [_joined(a, b) for a, b in aligned]
        kept.values, kept.position = first.values + second.values, position
        self.add(kept)
        return True

    def _position(self, first: Pass, second: Pass) -> int | None:
        """Return where both can run together, unless some pass has to run between them."""
        if all(needed.position < first.position or needed is first for needed in self._needed_by(second)):
            return first.position
        readers = (reader for value in first.values for reader in self.readers[value])
        can_wait = all(reader.position > second.position or reader is second for reader in readers)
        return second.position if can_wait and self.overwritten.isdisjoint(first.reads) else None


def _aligned(a: Domain, b: Domain) -> tuple[Domain, Domain] | None:
    """Return both over the same loops. One with a point for each of the other's rows works once a row."""
    rows = {math.prod(each.lengths[-each.row_axes :]) for each in (a, b) if each.row_axes}
    if len(rows) > 1:
        return None
    row, points = max(rows, default=1), max(a.points, b.points)
    a, b = (
        each.remapped((*each.lengths, row), 1, lambda index: (*index, 0))
        if not each.row_axes and each.points < each.points * row == points
        else each
        for each in (a, b)
    )
    places = sorted(
        {1, *(n for each in (a, b) for n in itertools.accumulate(each.lengths[::-1], operator.mul))}
    )
    if a.points != b.points or any(outer % inner for inner, outer in itertools.pairwise(places)):
        return None
    lengths = tuple(outer // inner for inner, outer in itertools.pairwise(places))[::-1]
    return _over(a, lengths, places.index(row)), _over(b, lengths, places.index(row))


def _over(domain: Domain, lengths: Axes, row_axes: int) -> Domain:
    def finer(index: Index) -> Index:
        strides = reshaped_strides(domain.lengths, index[1:], lengths)
        assert strides is not None
        return (index[0], *strides)

    return domain.remapped(lengths, row_axes, finer if lengths != domain.lengths else tuple)


def _can_join(first: Domain, second: Domain, written: Sequence[Value], limits: Limits) -> bool:
    """The second may read only those of the first's elements that are computed at the same point."""
    at_hand = {(output.value, output.at) for output in first.outputs}
    needed = {(value, index) for value in written for index in second.wanted.get(value, ())}
    reads = {
        (value, index)
        for each in (first, second)
        for value, all_of in each.wanted.items()
        for index in all_of
    }
    return (
        needed <= at_hand
        and first.steps + second.steps <= limits.steps
        and len(reads - needed) <= limits.reads
        and len(first.outputs) + len(second.outputs) <= _MOST_OUTPUTS
        and not _sweeps_badly(first, second, needed)
    )


def _sweeps_badly(first: Domain, second: Domain, needed: set[tuple[Value, Index]]) -> bool:
    """Sweeping a row again pays if it is still in the cache, unlike a whole array or its columns."""
    if not first.row_axes or not any(index[-1] == 0 for _, index in needed):
        return False
    sweeps = any(output.terms[-1] for output in second.outputs)
    reductions = (x for each in (first, second) for x, _, _ in each.outputs if isinstance(x, Reduce))
    return sweeps and (first.row_axes == len(first.lengths) or any(x.shape[2] > SHORT for x in reductions))


def _share_memory(first: Domain, second: Domain) -> bool:
    """Without this, passes would merge whenever their lengths happened to agree."""
    return any(output.value in second.wanted for output in first.outputs) or any(
        any(index[1:]) and index in second.wanted.get(value, ())
        for value, indices in first.wanted.items()
        for index in indices
    )


def _joined(first: Domain, second: Domain) -> Domain:
    wanted = dict(first.wanted)
    for value, indices in second.wanted.items():
        wanted[value] = wanted.get(value, {}) | indices
    for output in first.outputs:
        wanted.pop(output.value, None)
    return Domain(
        first.lengths, first.row_axes, first.outputs + second.outputs, wanted, first.steps + second.steps
    )
