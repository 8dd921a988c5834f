"""The few kinds of value that a graph is lowered to. Each is a flat array, so a reshape changes nothing."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes
from kernelbay._contract.ops import Op
from kernelbay._fusion.indexing import Box

READ_COST = 2
"""Of reading an element, in the flops that ops declare."""

SHORT = 4
"""An axis up to this long, such as one of coordinates or colours, is too short to loop over in vectors."""

_serials: Iterator[int] = itertools.count()


@dataclass(eq=False, repr=False, kw_only=True)
class Value:
    size: int
    dtype: DType
    operands: tuple["Value", ...] = ()
    cost: float = READ_COST
    """Of computing one element from values that are stored in any case."""
    is_broadcast: bool = False
    """Whether it is computed from broadcasts alone, and so is larger than all that it reads."""
    serial: int = field(default_factory=_serials.__next__)

    @property
    def spec(self) -> ArraySpec:
        return ArraySpec((self.size,), self.dtype)


@dataclass(eq=False, repr=False, kw_only=True)
class Given(Value):
    """An input of the graph, or a constant if it has `data`."""

    data: HostArray | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Fill(Value):
    """One known number in every element."""

    number: Any


@dataclass(eq=False, repr=False, kw_only=True)
class Map(Value):
    """An elementwise step. Its operands have its size."""

    step: str
    flops: float


@dataclass(eq=False, repr=False, kw_only=True)
class View(Value):
    """Elements of its operand. Its axes are merged as far as they can be."""

    shape: Axes
    offset: int
    strides: Axes


@dataclass(eq=False, repr=False, kw_only=True)
class Pieces(Value):
    """An array in which each operand fills a box. Where boxes overlap, the first counts."""

    shape: Axes
    boxes: tuple[Box, ...]


@dataclass(eq=False, repr=False, kw_only=True)
class Reduce(Value):
    """A reduction along the middle axis of its operand as (outer, length, inner)."""

    step: str
    shape: Axes


@dataclass(eq=False, repr=False, kw_only=True)
class Update(Value):
    """Its first operand with the second written to some of its elements, if possible in place."""

    shape: Axes
    offset: int
    strides: Axes


@dataclass(eq=False, repr=False, kw_only=True)
class Unfused(Value):
    """A call that stays a task of its own. Only its `Result`s use it."""

    op: Op
    call: Call
    results: list["Result"] = field(default_factory=list)


@dataclass(eq=False, repr=False, kw_only=True)
class Result(Value):
    pass


ALWAYS_STORED = (Given, Reduce, Update, Result)
