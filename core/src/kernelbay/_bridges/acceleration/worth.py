"""Decides from an estimate of the original's time whether a replacement would gain.

It never goes by a clock, so that a program takes the same routes however busy the machine is.
"""

from collections.abc import Hashable

from kernelbay._base.bounded import remember
from kernelbay._bridges.acceleration.arguments import signature_of
from kernelbay._contract.replacements import Arguments, Replacement

# A call that has a plan takes 30 to 100 µs before its kernel starts.
_LEAST_SECONDS = 200e-6
# Planning a new shape takes about 1 ms. A shorter call must recur until the original has cost this much.
_PLANNING_SECONDS = 3e-3
# Opening the CPU and loading a first kernel take some tens of milliseconds.
_STARTING_SECONDS = 20e-3
_SIGNATURES_KEPT = 4096

_spent: dict[Hashable, float] = {}
_spent_in_all = 0.0


def too_small(replacement: Replacement, arguments: Arguments, seconds: float) -> str | None:
    if seconds < _LEAST_SECONDS:
        return "too small to gain"
    if seconds < _PLANNING_SECONDS:
        key = (replacement, *map(signature_of, arguments.values()))
        if (spent := _spent.get(key, 0.0) + seconds) < _PLANNING_SECONDS:
            remember(_spent, key, spent, _SIGNATURES_KEPT)
            return "too small to gain unless it recurs"
    return None


def too_early(seconds: float) -> str | None:
    """Ask this of each call that the replacement could otherwise answer."""
    global _spent_in_all
    _spent_in_all += seconds
    return "too little work so far to repay starting a device" if _spent_in_all < _STARTING_SECONDS else None
