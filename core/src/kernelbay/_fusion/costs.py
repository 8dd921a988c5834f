"""Estimates what it costs to compute an element again, given the values that are likely to be stored."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from kernelbay._fusion.values import READ_COST, Fill, Map, Pieces, Unfused, Value, View

STORING_COST = 32
"""About how many flops in vectors take as long as writing an element to memory and reading it back."""


def estimate_costs(values: Sequence[Value], results: Collection[Value]) -> dict[Value, float]:
    """`values` has each after its operands. A value's own `cost` assumes that nothing before it is stored."""
    users: defaultdict[Value, list[Value]] = defaultdict(list)
    for value in values:
        for operand in dict.fromkeys(value.operands):
            users[operand].append(value)
    costs: dict[Value, float] = {}
    to_use: dict[Value, float] = {}
    for value in values:
        operands = [to_use[operand] for operand in dict.fromkeys(value.operands)]
        if isinstance(value, Map):
            cost = value.flops + sum(operands)
        elif isinstance(value, Pieces):
            cost = max(operands)
        elif isinstance(value, View):
            cost = operands[0]
        else:
            cost = 0 if isinstance(value, Fill) else READ_COST
        costs[value] = to_use[value] = cost = min(cost, value.cost)
        is_stored = value in results or any(isinstance(user, Unfused) for user in users[value])
        if is_stored or (
            not value.is_broadcast and cost * (_windows(value, users[value]) - 1) > STORING_COST
        ):
            to_use[value] = min(cost, READ_COST)
    return costs


def _windows(value: Value, users: Sequence[Value]) -> int:
    """Count the overlapping windows through which a value is read, apart from thin ones."""
    sizes = [user.size for user in users if isinstance(user, View) and not user.is_broadcast]
    sizes += [value.size] * any(not isinstance(user, View) for user in users)
    most = max(sizes, default=0)
    large = [size for size in sizes if 4 * size > most]
    return len(large) if sum(large) > value.size else 1
