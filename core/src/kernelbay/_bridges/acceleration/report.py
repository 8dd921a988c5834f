"""The report of an accelerated program."""

from collections.abc import Iterable
from typing import NamedTuple

from kernelbay._base.tables import Table, Tabular, duration
from kernelbay._bridges.acceleration.tallies import Tally, Total


class Row(NamedTuple):
    """The calls of one function that went the same way. The last three fields need `verify`."""

    function: str
    calls: int
    seconds: float
    device: str | None
    """`None` where the original answered."""
    reason: str | None
    """Why the original answered, or what else is special about these calls."""
    speed_up: float | None
    difference: float | None
    """The largest, as a share of the largest magnitude."""
    agrees: bool | None
    """Whether every difference was within the tolerance."""


class Report(Tabular):
    """`rows` has the longest time first."""

    def __init__(self, tallies: Iterable[Tally], notes: Iterable[str]) -> None:
        totals: Tally = {}
        for tally in tallies:
            for key, total in list(tally.items()):
                totals.setdefault(key, Total()).include(total)
        self._notes = list(notes)
        self.rows = [
            Row(function, total.calls, total.seconds, device, reason, *_compared(total))
            for (function, device, reason), total in sorted(totals.items(), key=lambda item: -item[1].seconds)
        ]

    @property
    def agrees(self) -> bool:
        """False if a call that ran both ways differed by more than its tolerance."""
        return all(row.agrees is not False for row in self.rows)

    def _tables(self) -> list[Table]:
        compared = [row for row in self.rows if row.agrees is not None]
        headers = ["function", "calls", "time", "ran on", *["speed-up", "difference"] * bool(compared), "why"]
        cells = [
            [row.function, str(row.calls), duration(row.seconds), row.device or "the original"]
            + _compared_cells(row) * bool(compared)
            + [row.reason or ""]
            for row in self.rows
        ]
        calls, ours = (sum(row.calls for row in self.rows if row.device or every) for every in (True, False))
        title = f"Kernelbay answered {ours} of {calls} calls."
        if differing := sorted({row.function for row in compared if not row.agrees}):
            title += f" Results DIFFER beyond the tolerance in {', '.join(differing)}."
        elif compared:
            title += f" All {sum(row.calls for row in compared)} that ran both ways agree."
        return [Table(headers, cells, "\n".join([title, *self._notes]))]


def _compared(total: Total) -> tuple[float | None, float | None, bool | None]:
    if total.difference < 0:
        return None, None, None
    return total.original_seconds / max(total.seconds, 1e-9), total.difference, total.agrees


def _compared_cells(row: Row) -> list[str]:
    if row.speed_up is None:
        return ["", ""]
    return [f"{row.speed_up:.1f}", f"{row.difference:.2g}{'' if row.agrees else ' (too large)'}"]
