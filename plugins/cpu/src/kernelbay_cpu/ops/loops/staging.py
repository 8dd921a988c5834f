"""Describes passes as the stages that are compiled. Of a stride they know only whether it is 0."""

import dataclasses

from kernelbay.plugin import Access
from kernelbay_cpu.kernels.loops.accumulators import Reduction
from kernelbay_cpu.kernels.loops.stages import Direction, Stage
from kernelbay_cpu.ops.formulas import effort_of
from kernelbay_cpu.ops.loops.passes import Pass, Passes


def stages_of(passes: Passes) -> tuple[Stage, ...]:
    return tuple(_stage(passes, each) for each in passes.all)


def _stage(passes: Passes, each: Pass) -> Stage:
    nest, dtypes, first_step = passes.nest, passes.dtypes, len(passes.nest.reads)
    local = {value: number for number, value in enumerate((*each.inputs, *each.computed))}
    lanes = passes.lanes if each.is_sweep else len(nest.shape) - nest.row_axes - 1

    def is_repeated(value: int) -> bool:
        if value < first_step:
            return nest.reads[value].strides[lanes] == 0
        return each.is_sweep and passes.direction is Direction.ALONG and value not in passes.varying

    steps = (nest.steps[value - first_step] for value in each.computed)
    reductions = (nest.steps[value - first_step] for value in each.reductions)
    return Stage(
        tuple(dtypes[value] for value in each.inputs),
        tuple(map(is_repeated, each.inputs)),
        tuple(dataclasses.replace(s, operands=tuple(local[k] for k in s.operands)) for s in steps),
        tuple(local[value] for value, _ in each.writes),
        tuple(Reduction.of(s.op, local[s.operands[0]], dtypes[s.operands[0]]) for s in reductions),
        passes.direction if each.reductions else Direction.ALONG,
        tuple(_new_streams(passes, each)),
        tuple(dtypes[value] for value, _ in fetched_by(passes, each)),
        bool(each.reductions) and passes.direction is Direction.ALONG and nest.row_axes > 1,
    )


def _new_streams(passes: Passes, each: Pass) -> dict[int, tuple[int, Access]]:
    """Return the reads and writes of a sweep that may not be cached, by their places in its stage."""
    reads, along = passes.nest.reads, passes.direction is Direction.ALONG
    earlier = [other for other in passes.all[: passes.all.index(each)] if other.is_sweep and along]
    inputs = [(value, reads[value] if value < len(reads) else None) for value in each.inputs]
    return {
        place: (value, access)
        for place, (value, access) in enumerate((*inputs, *each.writes))
        if each.is_sweep and access and access.strides[passes.lanes]
        if not any(
            value in other.inputs if place < len(inputs) else access in dict(other.writes).values()
            for other in earlier
        )
    }


def fetched_by(passes: Passes, each: Pass) -> list[tuple[int, Access]]:
    """Return what a sweep prefetches for others, so that memory is busy while it works in the cache.

    That is what the next sweep will write, and in the longest sweep what the first reads of the next rows.
    """
    nest, sweeps = passes.nest, [other for other in passes.all if other.is_sweep]
    if passes.direction is Direction.ACROSS or each not in sweeps[1:]:
        return []
    fetched = []
    for following in sweeps[sweeps.index(each) + 1 :][:1]:
        written = {access for _, access in _new_streams(passes, following).values()}
        fetched += [(value, access) for value, access in nest.writes if access in written]
    efforts = [effort_of([nest.steps[v - len(nest.reads)] for v in other.computed]) for other in sweeps[1:]]
    if each is sweeps[1 + efforts.index(max(efforts))]:
        first = sweeps[0]
        fetched += [pair for place, pair in _new_streams(passes, first).items() if place < len(first.inputs)]
    return fetched
