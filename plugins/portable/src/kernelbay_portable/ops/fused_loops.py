"""Loop nests: how the kernels that `nests/` generates are launched. `nest.h` explains the stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kernelbay.plugin import Call, Capabilities, Kernel, Launch, Runtime
from kernelbay_portable.expressions import MOST_STEPS, lacking_step
from kernelbay_portable.launching import MOST_ARGUMENTS, compile_function, largest_block, pieces
from kernelbay_portable.loops import CHUNK
from kernelbay_portable.nests.code import NAME
from kernelbay_portable.nests.forms import REDUCTIONS, Form, Piece, pieces_of
from kernelbay_portable.nests.reducers import STATE_BYTES
from kernelbay_portable.nests.threads import shared_bytes, threads_source
from kernelbay_portable.nests.wide import batch_of, wide_source
from kernelbay_portable.source import is_wide

# These are for GPUs, and have not been timed on one. A large card keeps about this many threads busy.
_BUSY_THREADS = 1 << 17
_WARP = 32
# A team gets no more threads, and a row no more parts, than leave each thread this many points.
_POINTS_IN_A_TEAM = 4
_POINTS_IN_A_PART = 32
# This many tasks keep the cores of a large CPU busy.
_BUSY_TASKS = 64
# The scratch memory takes 2 arguments, and the longest `SCHEDULE` has 9 with rows and 3 without.
_FOR_ROWS, _FOR_POINTS = 11, 3


class _Schedule(NamedTuple):
    parts: int
    team: int = 1
    spacing: int = 1


@dataclass(frozen=True)
class FusedLoops(Kernel):
    capabilities: Capabilities
    scalars: tuple[int, ...] = ()
    """The inputs that come by value."""

    def with_scalars(self, positions: tuple[int, ...]) -> Kernel:
        return replace(self, scalars=positions)

    def refuses(self, call: Call) -> str | None:
        for piece in self._pieces(call):
            form = piece.form
            if len(form.steps) > MOST_STEPS:
                return f"a fused kernel takes at most {MOST_STEPS} steps"
            others = _FOR_ROWS if form.row_axes else _FOR_POINTS
            if 2 * len(form.operands) + len(piece.layout()) + others > MOST_ARGUMENTS:
                return (
                    f"its operands, offsets and strides are more than a kernel's {MOST_ARGUMENTS} arguments"
                )
            elementwise = [step for step in form.steps if step.op not in REDUCTIONS]
            if reason := lacking_step(elementwise, form.dtypes, self.capabilities):
                return reason
            if any(form.dtypes[value] not in self.capabilities.dtypes for value in form.reductions):
                return "it can't compute in int64"
        return None

    def scratch(self, call: Call) -> int:
        piece = self._pieces(call)[0]  # only a sole nest has rows
        parts = self._schedule(piece).parts
        return STATE_BYTES * len(piece.form.reductions) * piece.rows * parts if parts > 1 else 0

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        steps = []
        for piece in self._pieces(call):
            # A kernel for rows always takes scratch memory. If it needs none, it gets the last result.
            places = piece.places + (-1,) * bool(piece.form.row_axes)
            steps += [(stage, places) for stage in self._stages(runtime, piece)]

        def launch(stream: Any, *operands: Any) -> None:
            for stage, places in steps:
                stage(stream, *[operands[k] for k in places])

        return launch

    def _pieces(self, call: Call) -> list[Piece]:
        return pieces_of(call, self.scalars, wide=is_wide(self.capabilities))

    def _largest_team(self, form: Form) -> int:
        """Half of the shared memory is left, so that two blocks can run side by side."""
        fitting = (self.capabilities.local_memory or 0) // 2 // shared_bytes(form) if form.row_axes else 0
        return min(largest_block(self.capabilities), 1 << fitting.bit_length() - 1) if fitting >= _WARP else 1

    def _schedule(self, piece: Piece) -> _Schedule:
        rows, length = piece.rows, piece.length
        # Every part joins the saved states of all parts, which must not take longer than its own points.
        most = math.isqrt(length)
        if piece.form.style != "threads":
            tasks, lanes = _tasks(piece)
            return _Schedule(max(min(_BUSY_TASKS // tasks, length * lanes // CHUNK, most), 1))
        threads = self._largest_team(piece.form)
        spacing = min(_rounded_up(rows), _WARP, threads) if piece.has_columns else 1
        needed = max(pieces(_BUSY_THREADS, rows), _WARP // spacing)
        team = min(_rounded_up(min(pieces(length, _POINTS_IN_A_TEAM), needed)), threads // spacing)
        parts = min(_BUSY_THREADS // (rows * team), length // (team * _POINTS_IN_A_PART), most)
        return _Schedule(max(parts, 1), team, spacing)

    def _stages(self, runtime: Runtime, piece: Piece) -> list[Launch]:
        form, (parts, team, spacing) = piece.form, self._schedule(piece)
        index = np.int32 if form.narrow else np.int64
        span = pieces(piece.length, parts)
        ending: Sequence[Any]
        if form.style == "threads":
            largest = self._largest_team(form)
            most = largest if largest > 1 else largest_block(self.capabilities)
            function = compile_function(runtime, threads_source(form, largest), NAME, max_block_size=most)
            spacing = min(spacing, function.block_size)  # a kernel may allow fewer threads than its device
            team = min(team, function.block_size // spacing)
            groups = pieces(piece.rows, function.block_size // team)
            teams = [np.int32(team), np.int32(spacing)] if form.row_axes else []
            ending = [*teams, np.float32(1)]
        else:
            function = compile_function(runtime, wide_source(form, self.capabilities), NAME, max_block_size=1)
            tasks, lanes = _tasks(piece)
            share = pieces(CHUNK, lanes * span)
            groups, ending = pieces(tasks, share), [index(tasks), index(share)]
        layout = [*map(index, piece.layout()), index(piece.rows)]
        if not form.row_axes:
            return [function.per_block(groups, *layout, *ending)]

        parts = pieces(piece.length, span)  # so that none is empty
        writes_points = any(form.moves(slot, form.row_axes) for _, slot in form.writes)
        stages = []
        for stage in range(form.sweeps + 1) if parts > 1 else [-1]:
            spread = parts if stage < form.sweeps or writes_points else 1
            cuts = map(index, (piece.length, span, parts, spread))
            stages.append(function.per_block(groups * spread, *layout, *cuts, np.int32(stage), *ending))
        return stages


def _tasks(piece: Piece) -> tuple[int, int]:
    """Return the number of a CPU's tasks, and of the rows in each."""
    if piece.form.style == "along":
        return piece.rows, 1
    line, batch = piece.shape[piece.form.outer_axes[-1]], batch_of(piece.form)
    return piece.rows // line * pieces(line, batch), min(line, batch)


def _rounded_up(count: int) -> int:
    """Return the least power of two that is at least `count`."""
    return 1 << (count - 1).bit_length()
