"""The graph that tracing records."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Op

MOST_OPERATIONS = 10_000
"""Of one traced function. Tracing this many takes about a second, so a runaway loop is soon stopped."""

_serials = itertools.count()
_operations: ContextVar[Iterator[int] | None] = ContextVar("kernelbay_operations", default=None)


class Untraceable(TypeError):
    """The traced function did what can't be recorded. The message goes on from "the function can't"."""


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

    __slots__ = ("call", "op", "operands", "result", "serial", "source", "spec", "window")

    def __init__(
        self,
        spec: ArraySpec,
        operands: tuple["Node", ...] = (),
        op: Op | None = None,
        call: Call | None = None,
        source: Any = None,
        window: Window | None = None,
        result: int = 0,
    ) -> None:
        self.spec, self.operands, self.serial = spec, operands, next(_serials)
        self.op, self.call = op, call
        self.window, self.result = window, result
        """Which of the call's results it is. Those of one call share the very same `Call`."""
        self.source = source
        """A constant's array, or what an input stands for."""


def count_operation() -> None:
    if (count := _operations.get()) is not None and next(count) >= MOST_OPERATIONS:
        raise Untraceable(
            f"take more than {MOST_OPERATIONS:,} operations. Fuse a loop's body, and not the loop."
        )


@contextmanager
def tracing(subject: str) -> Iterator[None]:
    """Count the block's operations, and name `subject` in the error for what can't be recorded."""
    token = _operations.set(itertools.count())
    try:
        yield
    except Untraceable as error:
        raise TypeError(f"{subject} can't {error}").with_traceback(error.__traceback__) from None
    finally:
        _operations.reset(token)


def ancestors(results: Iterable[Any]) -> list[Any]:
    """Return `results` and all that they need, each after its `operands`. It needs no deep stack."""
    needed = {result.serial: result for result in results}
    unseen = list(needed.values())
    while unseen:
        fresh = {x.serial: x for x in unseen.pop().operands if x.serial not in needed}
        needed |= fresh
        unseen += fresh.values()
    return [needed[serial] for serial in sorted(needed)]
