"""Splits a loop nest into the form that a kernel is compiled for, and the numbers that are its arguments."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from kernelbay.plugin import Access, Call, LoopNest, Step
from kernelbay_portable.source import DType

Style: TypeAlias = Literal["threads", "along", "across"]
"""A GPU's threads, or a CPU's vectors. The lanes of those lie along a row, or across several rows."""
Walk: TypeAlias = tuple[int | None, ...]
"""The stride of each axis where the kernel counts on it, as 0 or 1, and `None` where it is an argument."""

REDUCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin")
# This leaves room for a loop's counter to overshoot, and for the sum of an offset and a position.
_MOST_IN_32_BITS = 1 << 30
# Fewer points than this don't fill the lanes of a CPU's vectors.
_FEWEST_LANES = 16
# Even one by one, a CPU gets through this many points in about the time of a launch.
_FEW_POINTS = 4096


class Operand(NamedTuple):
    dtype: DType
    role: Literal["input", "scalar", "result"]


class Slot(NamedTuple):
    """An access, as positions among a form's operands and walks. Its offset is an argument."""

    operand: int
    walk: int


@dataclass(frozen=True)
class Form:
    """All that a kernel's source depends on, besides the device."""

    style: Style
    operands: tuple[Operand, ...]
    walks: tuple[Walk, ...]
    """Accesses to one operand that differ only in their offsets, as a stencil's do, share a walk."""
    reads: tuple[Slot, ...]
    steps: tuple[Step, ...]
    writes: tuple[tuple[int, Slot], ...]
    outer_axes: range
    """There is at least one."""
    row_axes: range
    narrow: bool
    """Whether indices have 32 bits."""

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        return *self.reads, *(slot for _, slot in self.writes)

    @cached_property
    def dtypes(self) -> list[DType]:
        """Those of the values."""
        return [self.operands[slot.operand].dtype for slot in self.reads] + [s.dtype for s in self.steps]

    @cached_property
    def depths(self) -> list[int]:
        """For each value, the number of sweeps of the row that it needs."""
        depths = [0] * len(self.reads)
        for step in self.steps:
            depths.append(max((depths[k] for k in step.operands), default=0) + (step.op in REDUCTIONS))
        return depths

    @cached_property
    def reductions(self) -> list[int]:
        return [value for value, step in enumerate(self.steps, len(self.reads)) if step.op in REDUCTIONS]

    @property
    def sweeps(self) -> int:
        return max(self.depths, default=0)

    @cached_property
    def varying(self) -> frozenset[int]:
        """The values that vary along a row."""
        return self.spreading(self.row_axes, through_reductions=False)

    def spreading(self, axes: Sequence[int], *, through_reductions: bool) -> frozenset[int]:
        """Return the values that may change along `axes`."""
        found = {value for value, slot in enumerate(self.reads) if self.moves(slot, axes)}
        for value, step in enumerate(self.steps, len(self.reads)):
            if through_reductions if step.op in REDUCTIONS else not found.isdisjoint(step.operands):
                found.add(value)
        return frozenset(found)

    def moves(self, slot: Slot, axes: Sequence[int]) -> bool:
        return any(self.walks[slot.walk][axis] != 0 for axis in axes)

    def step_of(self, value: int) -> Step:
        return self.steps[value - len(self.reads)]

    def operands_of(self, value: int) -> tuple[int, ...]:
        return self.step_of(value).operands if value >= len(self.reads) else ()

    def row_values(self, depth: int) -> list[int]:
        """Return the values that are computed once for a row, after `depth` sweeps."""
        others = self.varying.union(self.reductions)
        return [value for value, own in enumerate(self.depths) if own == depth and value not in others]

    def point_values(self, wanted: Sequence[int]) -> list[int]:
        """Return in order the values that must be computed at a point, to get `wanted` there."""
        needed = set(wanted)
        for value in sorted(self.varying, reverse=True):
            if value in needed:
                needed.update(self.operands_of(value))
        return sorted(needed & self.varying)


class Piece(NamedTuple):
    """A nest, as a form and the arguments of its kernel."""

    form: Form
    places: tuple[int, ...]
    """Those of the form's operands, among the call's inputs and then its results."""
    shape: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]
    """Those of each slot, with 0 for an axis of length 1."""
    offsets: tuple[int, ...]

    @property
    def rows(self) -> int:
        return math.prod(self.shape[axis] for axis in self.form.outer_axes)

    @property
    def length(self) -> int:
        """That of a row."""
        return math.prod(self.shape[axis] for axis in self.form.row_axes)

    @property
    def has_columns(self) -> bool:
        """Whether going on to the next row suits more accesses than going on along a row does."""
        form = self.form
        moving = [
            own for slot, own in zip(form.slots, self.strides, strict=True) if form.moves(slot, form.row_axes)
        ]
        across, along = (sum(abs(own[axis]) > 1 for own in moving) for axis in (form.outer_axes[-1], -1))
        return across < along

    def layout(self) -> list[int]:
        """Return the arguments that a kernel takes after its operands and scratch memory."""
        by_walk = {slot.walk: own for slot, own in zip(self.form.slots, self.strides, strict=True)}
        strides = [
            by_walk[k][axis]
            for k, walk in enumerate(self.form.walks)
            for axis, known in enumerate(walk)
            if known is None
        ]
        return [*self.shape, *strides, *self.offsets]


def pieces_of(call: Call, scalars: Sequence[int], *, wide: bool) -> list[Piece]:
    """Return the nests of a call. Where it can, a small one borrows the form of a larger one."""
    pieces: list[Piece] = []
    lenders: list[Piece] = []
    for nest in sorted(call.options["nests"], key=lambda nest: -math.prod(nest.shape)):
        own = _piece(call, nest, scalars)
        borrowed = next(filter(None, (_in_form_of(lender, own) for lender in lenders)), None)
        if borrowed is None:
            lenders.append(_in_vectors(own) if wide else own)
        pieces.append(borrowed or lenders[-1])
    return pieces


def _piece(call: Call, nest: LoopNest, scalars: Sequence[int]) -> Piece:
    padding = (1,) * (nest.row_axes == len(nest.shape))
    shape, specs = padding + nest.shape, (*call.inputs, *call.outputs)
    places: dict[int, int] = {}
    walks: dict[tuple[int, tuple[int, ...]], int] = {}
    strides, offsets = [], []

    def slot(access: Access, place: int) -> Slot:
        own = tuple(s if n > 1 else 0 for n, s in zip(shape, padding + access.strides, strict=True))
        strides.append(own)
        offsets.append(access.offset)
        return Slot(places.setdefault(place, len(places)), walks.setdefault((place, own), len(walks)))

    reads = tuple(slot(read, read.operand) for read in nest.reads)
    writes = tuple((value, slot(write, len(call.inputs) + write.operand)) for value, write in nest.writes)
    operands = tuple(
        Operand(specs[k].dtype, "scalar" if k in scalars else "input" if k < len(call.inputs) else "result")
        for k in places
    )
    split = len(shape) - nest.row_axes
    counts = math.prod(shape[:split]), math.prod(shape[split:]), *(spec.size for spec in specs)
    form = Form(
        style="threads",
        operands=operands,
        walks=tuple(tuple(None if stride else 0 for stride in own) for _, own in walks),
        reads=reads,
        steps=nest.steps,
        writes=writes,
        outer_axes=range(split),
        row_axes=range(split, len(shape)),
        narrow=max(counts) <= _MOST_IN_32_BITS,
    )
    return Piece(form, tuple(places), shape, tuple(strides), tuple(offsets))


def _in_vectors(piece: Piece) -> Piece:
    """Choose the axis of a CPU's lanes, and tell the compiler which accesses are contiguous along it."""
    form, shape = piece.form, piece.shape
    across, along = form.outer_axes[-1], len(shape) - 1
    if min(shape[across], shape[along]) < _FEWEST_LANES:
        axis = across if shape[across] > shape[along] else along
    else:
        axis = across if piece.has_columns else along
    walks = list(form.walks)
    for slot, own in zip(form.slots, piece.strides, strict=True):
        if own[axis] == 1:
            walks[slot.walk] = (*walks[slot.walk][:axis], 1, *walks[slot.walk][axis + 1 :])
    return piece._replace(
        form=replace(form, style="across" if axis == across else "along", walks=tuple(walks))
    )


def _in_form_of(lender: Piece, piece: Piece) -> Piece | None:
    """Add axes of length 1 to fit `piece` to another's form, as the borders of a stencil fit its interior."""
    form, rank = lender.form, len(lender.shape)
    if _work(form) != _work(piece.form):
        return None
    is_thin = piece.rows <= max(_FEW_POINTS, lender.rows // _FEWEST_LANES)
    for axes in reversed(list(itertools.combinations(range(rank), len(piece.shape)))):
        if axes[-1] != rank - 1 and form.style != "threads" and not is_thin:  # it would use a single lane
            continue
        shape = _spread(piece.shape, axes, rank, 1)
        strides = tuple(_spread(own, axes, rank, 0) for own in piece.strides)
        by_walk = {slot.walk: own for slot, own in zip(form.slots, strides, strict=True)}
        if all(by_walk[slot.walk] == own for slot, own in zip(form.slots, strides, strict=True)) and all(
            known in (None, stride) or n == 1
            for k, own in by_walk.items()
            for known, stride, n in zip(form.walks[k], own, shape, strict=True)
        ):
            return piece._replace(form=form, shape=shape, strides=strides)
    return None


def _work(form: Form) -> object:
    written = [value for value, _ in form.writes]
    return form.steps, form.operands, [slot.operand for slot in form.slots], written, form.narrow


def _spread(values: Sequence[int], axes: Sequence[int], rank: int, filler: int) -> tuple[int, ...]:
    placed = dict(zip(axes, values, strict=True))
    return tuple(placed.get(axis, filler) for axis in range(rank))
