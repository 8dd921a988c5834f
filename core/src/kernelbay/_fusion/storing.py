"""Decides which values are stored. All others are computed again wherever they are used.

It visits each value after all that use it, so it knows exactly which elements of it each pass wants.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kernelbay._contract.layout import Axes, reshaped_strides
from kernelbay._fusion.costs import STORING_COST, estimate_costs
from kernelbay._fusion.domains import Domain, domain_of, operands_at, refined
from kernelbay._fusion.offers import offer, strides_into
from kernelbay._fusion.passes import Pass
from kernelbay._fusion.reductions import MOST_TERMS
from kernelbay._fusion.support import Support
from kernelbay._fusion.values import (
    ALWAYS_STORED,
    READ_COST,
    Fill,
    Given,
    Map,
    Reduce,
    Result,
    Unfused,
    Update,
    Value,
    View,
)
from kernelbay._graph.nodes import ancestors

_TRIVIAL_COST = READ_COST + 2
"""So little work, such as a cast, is done again at each point of a broadcast, which spares a launch."""
_MOST_STRETCH = 2
"""How many times its limits a nest may grow. A cheap value needs a bound too, since its cost assumes that
others are stored, and they are not if only a few of their elements are wanted."""


class Limits(NamedTuple):
    """About how large one nest may grow."""

    steps: int
    reads: int


def find_passes(results: Sequence[Value], support: Support, limits: Limits) -> list[Pass]:
    """Return a pass for each stored value that is not given, in an order in which they can run."""
    values = ancestors(results)
    storing = _Storing(values, set(results), support, limits)
    for value in reversed(values):
        storing.visit(value)
    return list(reversed(storing.passes))


class _Storing:
    def __init__(self, values: list[Value], stored: set[Value], support: Support, limits: Limits) -> None:
        self.stored, self.support, self.limits = stored, support, limits
        self.passes: dict[Pass, None] = {}
        self.costs = estimate_costs(values, stored)
        self.uses = Counter([*stored, *(operand for x in values for operand in x.operands)])
        self.copies: dict[Value, Pass] = {}
        """For a value, a pass that only copies a view of it."""
        self.users: defaultdict[Value, dict[Pass, None]] = defaultdict(dict)
        """The fused passes that want some elements of each value."""
        self.overwritten = {x.operands[0]: x.serial for x in values if isinstance(x, Update)}

    def visit(self, value: Value) -> None:
        users = list(self.users.pop(value, ()))
        if not users and value not in self.stored:  # it is in a piece that nothing reads
            return
        if isinstance(value, Unfused):
            self._add_call(value)
        elif isinstance(value, Update):
            self._add_update(value)
        elif isinstance(value, Reduce):
            self._add_loops(value)
        elif isinstance(value, Given | Result):
            self.stored.update(value.operands)
        elif value in self.stored or not self._recompute(value, users):
            self._store(value)

    def _store(self, value: Value) -> None:
        if isinstance(value, Fill):
            self._add(Pass([value], value.serial))
        elif isinstance(value, View) and (
            isinstance(value.operands[0], ALWAYS_STORED) or not self.support.moves(value.dtype)
        ):
            base = value.operands[0]
            self.copies[base] = Pass([value], value.serial, sources=[(base, value.offset)])
            self._add(self.copies[base])
        else:
            own = self._add_loops(value)
            domains = refined(own.domains, value)
            assert domains is not None
            self._follow(own, domains, value)

    def _add(self, new: Pass) -> None:
        self.passes[new] = None
        self.stored.update(new.reads)

    def _add_loops(self, value: Value) -> Pass:
        new = Pass([value], value.serial, [domain_of(value)])
        self.passes[new] = None
        if isinstance(value, Reduce):
            self.users[value.operands[0]][new] = None
        return new

    def _add_update(self, update: Update) -> None:
        base, value = update.operands
        self._add(Pass([update], update.serial, sources=[(base, 0), (value, 0)]))

    def _add_call(self, unfused: Unfused) -> None:
        op, call, operands = unfused.op, unfused.call, unfused.operands
        views = {at: self._strides_of(x, call.inputs[at].shape, unfused) for at, x in enumerate(operands)}
        results: list[Value] = list(unfused.results)
        copy = self.copies.get(results[0]) if len(results) == self.uses[results[0]] == 1 else None
        if copy is not None and isinstance(view := copy.values[0], View):
            views[len(operands)] = strides_into(view, call.outputs[0].shape)
        possible = {at: strides for at, strides in views.items() if strides is not None}
        call, taken = offer(op, call, possible, self.support.has_kernel)
        if copy is not None and len(operands) in taken:
            del self.passes[copy]
            results = copy.values
        sources = [
            (x.operands[0], x.offset) if at in taken and isinstance(x, View) else (x, 0)
            for at, x in enumerate(operands)
        ]
        self.uses.update(base for (base, _), x in zip(sources, operands, strict=True) if base is not x)
        self._add(Pass(results, unfused.serial, call=(op, call), sources=sources))

    def _strides_of(self, x: Value, shape: Axes, user: Value) -> Axes | None:
        if not isinstance(x, View) or self._is_overwritten(x, user.serial):
            return None
        base = x.operands[0]
        if x.size < base.size and not (isinstance(base, ALWAYS_STORED) or base in self.stored):
            return None
        return reshaped_strides(x.shape, x.strides, shape)

    def _is_overwritten(self, view: View, position: int) -> bool:
        """A small view is copied before an update, as otherwise the update would have to copy everything."""
        base = view.operands[0]
        return view.size < base.size and self.overwritten.get(base, position) < position

    def _recompute(self, value: Value, users: list[Pass]) -> bool:
        """Have `users` compute `value` themselves, if they can and if that pays."""
        if isinstance(value, Fill):
            return True
        if isinstance(value, View):
            if any(self._is_overwritten(value, user.position) for user in users):
                return False
        elif self._is_worth_storing(value, users):
            return False
        plans = [user.domains if isinstance(value, Map) else refined(user.domains, value) for user in users]
        if None in plans:
            return False
        for user, domains in zip(users, plans, strict=True):
            assert domains is not None
            self._follow(user, domains, value)
        return True

    def _follow(self, user: Pass, domains: list[Domain], value: Value) -> None:
        user.domains = domains
        for at, domain in enumerate(domains):
            for index in domain.wanted.pop(value, ()):
                operands = operands_at(value, index, domain.lengths)
                assert isinstance(operands, list)
                domain.steps += isinstance(value, Map)
                for operand, where in operands:
                    domain.want(operand, where)
                    self.users[operand][user] = None
            if isinstance(value, View) and not isinstance(base := value.operands[0], ALWAYS_STORED):
                domains[at] = _without_short_repeats(domain, base)

    def _is_worth_storing(self, value: Value, users: list[Pass]) -> bool:
        cost = self.costs[value]
        uses = [
            (domain, domain.wanted[value])
            for user in users
            for domain in user.domains
            if value in domain.wanted
        ]
        # A cheap value is not worth a launch, and a broadcast may be huge, so a nest stretches for those.
        stretch = _MOST_STRETCH if cost <= STORING_COST or value.is_broadcast else 1
        if any(
            domain.steps + len(indices) > stretch * self.limits.steps
            or domain.reads > stretch * self.limits.reads
            for domain, indices in uses
        ):
            return True
        if value.size == 1:  # a compiler takes that out of the loops
            return cost > STORING_COST and (len(uses) > 1 or uses[0][0].points > 1)
        # Thin borders and single rows are left out, so that the choice does not turn on lengths.
        most = max(domain.points for domain, _ in uses)
        large = [(domain, indices) for domain, indices in uses if 4 * domain.points > most]
        if any(0 in index[1:] for _, indices in large for index in indices):
            return cost > (STORING_COST if value.is_broadcast else _TRIVIAL_COST)
        if value.is_broadcast and all(d.row_axes and len(indices) <= MOST_TERMS for d, indices in uses):
            return False
        if sum(domain.points * len(indices) for domain, indices in large) <= value.size:
            return False
        repeats = sum(-(-len(indices) // len(domain.outputs)) for domain, indices in large)
        return cost * (repeats - 1) > STORING_COST


def _without_short_repeats(domain: Domain, value: Value) -> Domain:
    """Unroll the short loops along which a broadcast repeats, so that it is neither stored nor recomputed."""
    if value.is_broadcast:
        for axis in reversed(range(len(domain.lengths))):
            if domain.can_unroll(axis) and any(not index[axis + 1] for index in domain.wanted.get(value, ())):
                domain = domain.unrolled(axis)
    return domain
