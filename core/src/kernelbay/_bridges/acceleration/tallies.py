"""Counts the calls of replaced functions, by where they ran and why."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Key: TypeAlias = tuple[str, str | None, str | None]
"""A function's name, its device or `None` for the original, and the reason that the report gives."""

_KEYS_KEPT = 1000
_LONGEST_MESSAGE = 200


class Comparison(NamedTuple):
    """What running a call both ways showed."""

    original_seconds: float
    difference: float
    agrees: bool


@dataclass(slots=True)
class Total:
    calls: int = 0
    seconds: float = 0.0
    original_seconds: float = 0.0
    difference: float = -math.inf
    """It stays negative while no call has been compared."""
    agrees: bool = True

    def include(self, other: "Total") -> None:
        self.calls += other.calls
        self.seconds += other.seconds
        self.original_seconds += other.original_seconds
        self.difference = max(self.difference, other.difference)
        self.agrees &= other.agrees


Tally: TypeAlias = dict[Key, Total]

running: list[Tally] = []
"""Each call is counted in all of these."""
listeners: list[Callable[[Key], None]] = []
notes: list[str] = []
"""What kept whole plugins or modules from being accelerated."""


def count(key: Key, seconds: float, comparison: Comparison | None = None) -> None:
    for tally in running:
        if (total := tally.get(key)) is None:
            if len(tally) >= _KEYS_KEPT:  # messages of errors can differ from call to call
                key = (key[0], key[1], key[2] and "one of many reasons")
            total = tally.setdefault(key, Total())
        total.calls += 1
        total.seconds += seconds
        if comparison is not None:
            total.include(Total(0, 0.0, *comparison))
    for listener in listeners:
        listener(key)


def note(text: str) -> None:
    if text not in notes:
        notes.append(text)


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:_LONGEST_MESSAGE]}"
