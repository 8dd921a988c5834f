"""The graph that tracing records."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Op

_serials = itertools.count()


class Window(NamedTuple):
    """Some elements of an array, picked by slices, integers, a transpose or a broadcast."""

    starts: tuple[int, ...]
    """The index in that array of the window's first element."""
    axes: tuple[tuple[int, int] | None, ...]
    """For each axis of the window, the array's axis and the step along it, or `None` where it repeats."""


class Node:
    """A value, with the nodes that it is computed from.

    Without an op it is an input or a constant if it has no operand. With one operand it is a `window` of
    that, or else a reshape. With two it is the first, in whose `window` the second has been assigned.
    """

    __slots__ = ("call", "op", "operands", "options", "result", "serial", "source", "spec", "window")

    def __init__(
        self,
        spec: ArraySpec,
        operands: tuple["Node", ...] = (),
        op: Op | None = None,
        call: Call | None = None,
        source: Any = None,
        window: Window | None = None,
        result: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.spec, self.operands, self.serial = spec, operands, next(_serials)
        self.op, self.call = op, call
        self.options = options or {}
        """What `apply` was given, from which the op's signature made the call."""
        self.window, self.result = window, result
        """Which of the call's results it is. Those of one call share the very same `Call`."""
        self.source = source
        """A constant's array, or what an input stands for."""


def ancestors(results: Iterable[Any]) -> list[Any]:
    """Return `results` and all that they need, each after its `operands`. It needs no deep stack."""
    needed = {result.serial: result for result in results}
    unseen = list(needed.values())
    while unseen:
        fresh = {x.serial: x for x in unseen.pop().operands if x.serial not in needed}
        needed |= fresh
        unseen += fresh.values()
    return [needed[serial] for serial in sorted(needed)]
