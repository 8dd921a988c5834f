"""How the op `fused_loops` describes its work to a plugin."""

from dataclasses import dataclass

from kernelbay._contract.kernels import Step

REDUCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin")
"""The steps that reduce a row."""


@dataclass(frozen=True)
class Access:
    """The element of an operand that belongs to each point of a loop nest."""

    operand: int
    """Its position among the call's inputs for a read, and among its results for a write."""
    offset: int
    strides: tuple[int, ...]
    """One for each axis of the nest. Like the offset, they count elements of the contiguous operand."""


@dataclass(frozen=True)
class LoopNest:
    """Steps that are done at every point of `shape`. Values are numbered: the reads, and then the steps.

    The last `row_axes` axes make up a row. A reduction gives one value for each row, which later steps may
    use at every point of that row. A value varies along a row if it is a read with a stride there, or an
    elementwise step with an operand that varies.
    """

    shape: tuple[int, ...]
    """No axis is empty, and there is at least one."""
    row_axes: int
    """It is 0 unless some step is a reduction."""
    reads: tuple[Access, ...]
    steps: tuple[Step, ...]
    writes: tuple[tuple[int, Access], ...]
    """A value's number and where it goes. A write with no stride along a row is made once for that row."""


def has_row_stride(nest: LoopNest, access: Access) -> bool:
    """Say whether an access moves along a row. The stride of an axis of length 1 means nothing."""
    axes = range(len(nest.shape) - nest.row_axes, len(nest.shape))
    return any(access.strides[axis] and nest.shape[axis] > 1 for axis in axes)


def varying_values(nest: LoopNest) -> set[int]:
    """Return the numbers of the values that vary along a row."""
    varying = {value for value, read in enumerate(nest.reads) if has_row_stride(nest, read)}
    for value, step in enumerate(nest.steps, len(nest.reads)):
        if step.op not in REDUCTIONS and not varying.isdisjoint(step.operands):
            varying.add(value)
    return varying
