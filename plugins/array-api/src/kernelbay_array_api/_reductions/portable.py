"""The kernels for any device that compiles the portable dialect. See `fold.c` and `scan.c`.

No threshold here has been timed on a GPU.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbay.plugin import Call, Capabilities, Kernel, Launch, Runtime
from kernelbay_array_api._arguments import Shape
from kernelbay_array_api._reductions import host, layout, ops
from kernelbay_array_api._reductions.layout import pieces_of
from kernelbay_array_api._reductions.portable_rules import is_cpu_device, rules_of, source_with
from kernelbay_portable import kit

# A thread folds this many values. Fewer would leave more states, and more would let a variance drift.
_SPAN = 64
# A CPU's thread takes this many where they lie side by side. Compensated sums don't drift over such a run.
_LONG_SPAN = 1024
# This many threads keep a large GPU busy, so with as many lines a thread may scan a long span alone.
_MANY_THREADS = 1 << 15
# With fewer threads side by side than this, a GPU reads only a part of each 32-byte sector of float32.
_NEIGHBOURS = 8
# What each thread of a tile scans. An odd number spreads the threads over the banks of shared memory.
_ITEMS = 7
# A shorter line would leave most of a tile's threads idle.
_SHORTEST_TILED = 256
_MOST_THREADS, _STATE_ALIGNMENT = 256, 8


class _Stage(NamedTuple):
    """One launch over (outer, length, inner), in which each thread or block takes `span` rows of a line."""

    shape: Shape
    strides: Shape
    span: int

    @property
    def pieces(self) -> int:
        return max(pieces_of(self.shape[1], self.span), 1)

    @property
    def states(self) -> Shape:
        return self.shape[0], self.pieces, self.shape[2]

    def launch(self, function: kit.DeviceFunction, raw: bool, *scalars: Any) -> Launch:
        count = math.prod(self.states)
        sizes = count, *self.shape[1:], self.pieces, self.span, *self.strides
        return function.per_thread(count, *sizes, np.int32(raw), *scalars)


@dataclass(frozen=True)
class _InStages(Kernel, ABC):
    """Each stage but the last leaves states in the scratch memory, which are the next one's input."""

    capabilities: Capabilities

    @abstractmethod
    def stages(self, call: Call) -> list[_Stage]: ...

    @property
    def is_cpu(self) -> bool:
        return is_cpu_device(self.capabilities)

    def offsets(self, call: Call) -> list[int]:
        """Return where each stage's states start, and then where the last of them end."""
        size, offsets = rules_of(call, self.capabilities).state_size, [0]
        for stage in self.stages(call)[:-1]:
            end = offsets[-1] + size * math.prod(stage.states)
            offsets.append(end + -end % _STATE_ALIGNMENT)
        return offsets

    def scratch(self, call: Call) -> int:
        return self.offsets(call)[-1]

    def with_buffers(self, call: Call, run: Callable[[Any, list[Any]], None]) -> Launch:
        """`run(stream, buffers)` gets the input, the states of each stage but the last, and the result."""
        starts = self.offsets(call)[:-1]

        def launch(stream: Any, x: Any, out: Any, *scratch: Any) -> None:
            if call.strides and isinstance(x, np.ndarray):  # a host runtime's programs take no strides
                x = layout.memory_of(x)
            run(stream, [x, *(kit.subregion(scratch[0], start) for start in starts), out])

        return launch


class Fold(_InStages):
    def takes_strides(self, call: Call) -> bool:
        if not call.inputs[0].size or not layout.runs_forwards(call) or not (found := layout.layout_of(call)):
            return False
        return found.keeps_order and (found.is_flat or call.op != ops.ARGMIN.name)

    def stages(self, call: Call) -> list[_Stage]:
        if not call.inputs[0].size:
            return [_Stage((1, 0, call.outputs[0].size), (0, 0, 0), 1)]
        found = layout.layout_of(call)
        assert found is not None
        lengths, at, stages = [run.length for run in found.runs], found.main, list[_Stage]()
        while True:
            shape = math.prod(lengths[:at]), lengths[at], math.prod(lengths[at + 1 :])
            stages.append(
                _Stage(shape, layout.c_strides(shape) if stages else found.strides, self._span(call, shape))
            )
            lengths[at] = stages[-1].pieces
            at = max(range(len(lengths)), key=lambda at: lengths[at] * found.runs[at].reduced)
            if lengths[at] == 1:
                return stages

    def _span(self, call: Call, shape: Shape) -> int:
        _, length, inner = shape
        if self.is_cpu:
            return _LONG_SPAN if inner == 1 and call.op != ops.VAR.name else _SPAN
        return min(_SPAN, max(length * inner // _NEIGHBOURS, _NEIGHBOURS))

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        function = kit.compile_function(
            runtime, source_with(rules_of(call, self.capabilities), "fold.c"), "fold"
        )
        stages, options = self.stages(call), list[Any]()
        if call.op == ops.VAR.name:
            with np.errstate(over="ignore"):
                options += call.outputs[0].dtype.type(host.divisor(call)), np.int32(call.options["root"])
        launches = [
            stage.launch(
                function, at == 0, np.int32(not self.is_cpu), np.int32(at == len(stages) - 1), *options
            )
            for at, stage in enumerate(stages)
        ]

        def run(stream: Any, buffers: list[Any]) -> None:
            for at, launch in enumerate(launches):
                launch(stream, buffers[at], buffers[at + 1])

        return self.with_buffers(call, run)


class Scan(_InStages):
    def takes_strides(self, call: Call) -> bool:
        return layout.runs_forwards(call) and (not self._in_parts(call) or layout.is_contiguous(call, 0))

    @staticmethod
    def _in_parts(call: Call) -> bool:
        """Complex numbers are added as twice as many columns of floats."""
        return call.op == ops.CUMULATIVE_SUM.name and call.outputs[0].dtype.kind == "c"

    def _threads(self, call: Call) -> int:
        """Return the most threads for a tile, or 1 if the device is better off without tiles."""
        each = _ITEMS * call.outputs[0].dtype.itemsize + rules_of(call, self.capabilities).state_size
        limits = _MOST_THREADS, self.capabilities.max_workgroup_size or _MOST_THREADS
        most = min(*limits, (self.capabilities.local_memory or 0) // each)
        return 1 if self.is_cpu or most < _NEIGHBOURS else 1 << (most.bit_length() - 1)

    def _is_tiled(self, call: Call) -> bool:
        _, length, inner = call.inputs[0].shape
        return (
            inner == 1 and length >= _SHORTEST_TILED and not self._in_parts(call) and self._threads(call) > 1
        )

    def stages(self, call: Call, threads: int = _NEIGHBOURS) -> list[_Stage]:
        """Only compiling tells a tile's `threads`, so the scratch memory is sized for the smallest tiles."""
        shape, strides = call.inputs[0].shape, layout.source_strides(call)
        if self._in_parts(call):
            shape = (*shape[:2], 2 * shape[2])
            strides = layout.c_strides(shape)
        in_tiles = threads >= _NEIGHBOURS and self._is_tiled(call)
        stages = [_Stage(shape, strides, threads * _ITEMS if in_tiles else self._span(shape))]
        while stages[-1].pieces > 1:
            shape = stages[-1].states
            stages.append(_Stage(shape, layout.c_strides(shape), self._span(shape)))
        return stages

    def _span(self, shape: Shape) -> int:
        outer, _, inner = shape
        return _LONG_SPAN if (inner == 1 if self.is_cpu else outer * inner >= _MANY_THREADS) else _SPAN

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        rules, initial = rules_of(call, self.capabilities), np.int32(call.options["include_initial"])
        no, yes, threads = np.int32(0), np.int32(1), self._threads(call)

        def source(threads: int) -> str:
            return source_with(rules, "fold.c", "scan.c", THREADS=threads, ITEMS=_ITEMS)

        def function(name: str) -> kit.DeviceFunction:
            return kit.compile_function(runtime, source(threads), name)

        tiles = None
        if self._is_tiled(call):
            tiles = kit.compile_function(runtime, source, "scan_tiles", max_block_size=threads)
            threads = tiles.block_size
            tiles = tiles if threads >= _NEIGHBOURS else None
        stages = self.stages(call, threads)
        up, down, last = list[tuple[Launch, Shape]](), list[tuple[Launch, Shape]](), len(stages) - 1
        for at, stage in enumerate(stages):
            # These say which buffers each launch gets. A stage of one piece reads no carries.
            totals, scan = (at, at + 1), (at, at + 1 if at < last else at, at or -1)
            if at == 0 and tiles:
                sizes = stage.shape[0] * stage.pieces, stage.shape[1], stage.pieces, *stage.strides[:2]
                up += [(tiles.per_block(*sizes, yes, no), (0, *totals))] if last else []
                down.append((tiles.per_block(*sizes, no, initial), scan))
            else:
                up += [(stage.launch(function("fold"), at == 0, no, no), totals)] if at < last else []
                down.append((stage.launch(function("scan_pieces"), at == 0, no if at else initial), scan))
        steps = up + down[::-1]

        def run(stream: Any, buffers: list[Any]) -> None:
            for launch, positions in steps:
                launch(stream, *[buffers[position] for position in positions])

        return self.with_buffers(call, run)


KERNELS: dict[str, Callable[[Capabilities], Kernel]] = {
    op.name: Scan if op in (ops.CUMULATIVE_SUM, ops.CUMULATIVE_PROD) else Fold for op in ops.OPS
}
