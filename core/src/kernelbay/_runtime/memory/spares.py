"""Small blocks that go from a dead result straight to the next one.

A trip through the pool's lock and records takes longer than a small op. So the block of a small result
stays leased when the result dies, and waits here. Dropping a spare returns its block to the pool.
"""

import itertools
import weakref
from collections import deque
from typing import Any

from kernelbay._contract.array_spec import ArraySpec
from kernelbay._runtime.memory.blocks import Block

LARGEST_SPARE = 256 << 10
"""Larger results go through the pool, which bounds the memory that spares can hold. It is not tuned."""
_SPARES_OF_A_SIZE = 8


class Spare(weakref.ref[Any]):
    """Refers to a result's allocation, and joins a free list when that dies.

    Its callback is a C function, because Python discards a Ctrl-C that lands in a callback's Python code.
    """

    __slots__ = ("contents",)
    contents: tuple[list[Block], ArraySpec, Any]
    """The allocation's block, unless it was freed, and the spec and operand of the result."""


class Spares:
    def __init__(self) -> None:
        self._free_lists: dict[int, deque[Spare]] = {}
        self.reuses = itertools.count()
        """Advanced for each spare that is taken. Unlike `+= 1`, that loses no count between threads."""
        self._readings = 0

    def free_list(self, size: int) -> deque[Spare]:
        if (free := self._free_lists.get(size)) is not None:
            return free
        return self._free_lists.setdefault(size, deque(maxlen=_SPARES_OF_A_SIZE))

    def nbytes(self) -> int:
        lists = list(self._free_lists.values())
        return sum(block.size for free in lists for spare in tuple(free) for block in spare.contents[0])

    def count_reuses(self) -> int:
        """The caller holds the pool's lock."""
        self._readings += 1
        return next(self.reuses) - self._readings + 1

    def clear(self) -> None:
        for free in list(self._free_lists.values()):
            free.clear()
