"""The launch of `fused_loops`. All its nests are tasks of one parallel job, unless a row has to be split."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch, LoopNest
from kernelbay_cpu.compiler.code import Compiled
from kernelbay_cpu.kernels.loops.walk import walk
from kernelbay_cpu.kernels.strides import BUFFER_BYTES
from kernelbay_cpu.ops.loops.plan import Phase, Plan
from kernelbay_cpu.ops.loops.tiling import normalised
from kernelbay_cpu.threads import spans
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.tiles import Array, tuple_length

_NO_SCRATCH = np.empty(0, np.uint8)
# A nest is a thin border if it is this small, or this many times smaller than the largest with its steps, or
# has no more elements than that has lines. It may then spend a whole vector on each element.
_THIN_SIZE, _THIN_FACTOR = 1024, 32
# Under this many bytes of work, operands stay in the L2 cache, and run twice as fast as the pool assumes.
_CACHED_WORK = 1 << 20


def prepare(pool: Pool, call: Call) -> Launch:
    plans = _plans(call, [normalised(nest) for nest in call.options["nests"]])
    phases = [phase for plan in plans for phase in plan.phases()]
    if len(plans) > 1:
        records = [record for phase in phases for record in phase.records]
        phases = [Phase(records, sum(p.work for p in phases), max(p.arena_bytes for p in phases))]
    # The last operand is repeated to fill the tuple, so that a few compiled walks serve any number.
    count = len(call.dtypes)
    most = tuple_length(max(count + 1, 16))
    runs, spare = [_runner(pool, walk(most), phase) for phase in phases], most - count
    # Only now are addresses read, so that all the kernels that are missing are queued at once.
    arguments = [(_table(phase), *[_NO_SCRATCH] * (phase.arena_bytes <= BUFFER_BYTES)) for phase in phases]
    if len(phases) == 1:
        (run,), (rest,) = runs, arguments
        return lambda stream, *arrays: run(arrays + arrays[-1:] * spare, *rest)
    shared_bytes = plans[0].shared.size

    def launch(stream: Any, *arrays: Array) -> None:
        shared = np.empty(shared_bytes, np.uint8)
        operands = arrays + (shared,) * spare
        for phase, run, rest in zip(phases, runs, arguments, strict=True):
            run(operands, *rest)
            for merge in phase.merges:
                merge(shared)

    return launch


def _plans(call: Call, nests: Sequence[LoopNest]) -> list[Plan]:
    """The borders of a stencil have the steps of its interior, and get its code whatever their strides."""
    mains: dict[object, tuple[int, Plan]] = {}
    plans = []
    for nest in sorted(nests, key=lambda nest: (len(nest.shape), _size(nest)), reverse=True):
        dtypes = (call.inputs[read.operand].dtype for read in nest.reads)
        key = nest.steps, tuple(dtypes), tuple(value for value, _ in nest.writes)
        thin, main = mains.get(key, (0, None))
        plans.append(Plan(call, nest, main if _size(nest) <= thin else None))
        thin = max(_THIN_SIZE, _size(nest) // min(nest.shape[-1], _THIN_FACTOR))
        mains.setdefault(key, (thin, plans[-1]))
    return plans


def _size(nest: LoopNest) -> int:
    return math.prod(nest.shape)


def _runner(pool: Pool, walker: Compiled, phase: Phase) -> Callable[..., object]:
    tasks = sum(record.tasks for record in phase.records)
    work = math.ceil(phase.work / 2) if phase.work < _CACHED_WORK else phase.work
    scratch = (phase.arena_bytes, np.dtype(np.uint8)) if phase.arena_bytes > BUFFER_BYTES else None
    return spans.compiled(pool, walker, tasks, max(work, 1), scratch=scratch)


def _table(phase: Phase) -> Array:
    earlier = itertools.accumulate((record.tasks for record in phase.records), initial=0)
    words = (record.words(tasks) for record, tasks in zip(phase.records, earlier, strict=False))
    return np.fromiter(itertools.chain.from_iterable(words), np.int64)
