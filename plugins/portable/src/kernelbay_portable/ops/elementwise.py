"""Elementwise ops and casts: an expression, run by the loop that suits the device."""

import itertools
import math
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_portable.expressions import Expression, relatives
from kernelbay_portable.kit import DeviceFunction, compile_function
from kernelbay_portable.launching import MOST_ARGUMENTS, arguments, by_value, pieces, sizes
from kernelbay_portable.loops import CHUNK, ITEMS, Form, threads_source, wide_source
from kernelbay_portable.source import scalar_dtype
from kernelbay_portable.strides import from_first_elements
from kernelbay_portable.walks import Walk, walk_of

# A CPU's kernel computes indices only once a row, so padding every call to this many axes costs nothing,
# and lets calls of different ranks share one kernel.
_WIDE_RANK = 4


@dataclass(frozen=True)
class Elementwise(Kernel):
    expression: Expression
    wide: bool
    scalars: tuple[int, ...] = ()
    """The inputs that come by value."""

    def with_scalars(self, positions: tuple[int, ...]) -> Kernel:
        return replace(self, scalars=positions)

    def takes_strides(self, call: Call) -> bool:
        """A CPU's copy reverses bytes in vectors. On PoCL, `add` in place took 2 to 3 times as long."""
        steps = (strides[0] for strides in walk_of(call, self.wide).strides)
        reverses_bytes = any(s == -1 and d.itemsize == 1 for s, d in zip(steps, call.dtypes, strict=True))
        return not (self.wide and reverses_bytes)

    def refuses(self, call: Call) -> str | None:
        walk = walk_of(call, self.wide)
        if not self._fits(len(walk.lengths), walk.needs_strips):
            return (
                f"its inputs broadcast in {len(walk.lengths)} alternating axes, "
                "too many for a kernel's arguments"
            )
        return None

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        capabilities, name, walk = runtime.capabilities, self.expression.name, walk_of(call, self.wide)
        form = self._form(walk)
        if self.wide:
            # A dtype's ops share a source: PoCL builds one small kernel in 0.3 s, and thirty in 0.8 s.
            family = relatives(call.op, call.dtypes, capabilities.dtypes)
            source = wide_source(
                family if self.expression in family else (self.expression,), form, capabilities
            )
            function, share = compile_function(runtime, source, name, max_block_size=1), CHUNK
        else:
            function, share = compile_function(runtime, threads_source(self.expression, form), name), ITEMS

        idle, (columns, *above) = form.rank - len(walk.lengths), walk.lengths
        rows = math.prod(above)
        layout = sizes(rows if form.in_strips else rows * columns, *walk.lengths, *[1] * idle)
        for k, steps in enumerate(walk.strides if form.in_strips else walk.strides[:-1]):
            if k not in form.scalars:
                layout += sizes(*[0] * form.rank) if k in self.scalars else sizes(*steps, *[0] * idle)
        layout += sizes(walk.width) * form.in_strips
        blocks = pieces(columns, walk.width) * pieces(rows * walk.width, share * function.block_size)
        if form.either_way:
            return from_first_elements(self._either_way(function, blocks, layout), call)
        return from_first_elements(function.per_block(blocks, *layout), call)

    @property
    def _takes_scalars_either_way(self) -> bool:
        """Whether one kernel serves arrays and scalars alike. A formula has too many inputs for that."""
        return self.wide and not self.expression.definitions

    def _fits(self, rank: int, in_strips: bool) -> bool:
        inputs = len(self.expression.inputs)
        optional = (rank + 1) * in_strips + (2 * inputs + 1) * self._takes_scalars_either_way
        return (inputs + 1) * (rank + 2) + 1 + optional <= MOST_ARGUMENTS

    def _form(self, walk: Walk) -> Form:
        rank, in_strips = len(walk.lengths), walk.needs_strips
        if not self.wide:
            return Form(rank, in_strips, self.scalars)
        # Strips cost a CPU's kernel nothing, so views share it with contiguous arrays.
        if self._fits(max(rank, _WIDE_RANK), in_strips=True):
            rank, in_strips = max(rank, _WIDE_RANK), True
        either_way = self._takes_scalars_either_way
        return Form(max(rank, 2), in_strips, () if either_way else self.scalars, either_way)

    def _either_way(self, function: DeviceFunction, blocks: int, layout: list[np.int64]) -> Launch:
        """Give each input both an array and a scalar. The kernel reads only the one that was meant."""
        scalars, bits = self.scalars, np.int32(sum(1 << k for k in self.scalars))
        zeros = [
            (dtype if dtype.kind == "c" else scalar_dtype(dtype)).type(0) for dtype in self.expression.inputs
        ]
        if not scalars:
            return function.per_block(blocks, *zeros, bits, *layout)
        parts = [by_value(zero) for zero in zeros]
        tail = [*itertools.chain(*parts), bits, *layout]
        bounds = list(itertools.accumulate(map(len, parts), initial=2 * (len(zeros) + 1)))
        places = [(k, slice(bounds[k], bounds[k + 1])) for k in scalars]
        pick = operator.itemgetter(*(-1 if k in scalars else k for k in range(len(zeros))), -1)
        program, size, block = function.program, (blocks * function.block_size,), (function.block_size,)

        def launch(stream: Any, *operands: Any) -> None:
            args = arguments(pick(operands))  # the result stands in for an array that is not read
            args += tail
            for k, place in places:
                args[place] = by_value(operands[k])
            program.launch(stream, args, size, block)

        return launch
