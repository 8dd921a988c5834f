"""Splits a loop nest's steps into passes: sweeps over the rows, and work that is done once for each row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from kernelbay.plugin import Access, LoopNest
from kernelbay_cpu.kernels.loops.accumulators import REDUCTIONS
from kernelbay_cpu.kernels.loops.stages import Direction
from kernelbay_cpu.ops.formulas import is_long
from kernelbay_cpu.vectors.values import DType

# A value is kept for later sweeps if it takes this many instructions. A read counts as two.
_WORTH_KEEPING = 8


@dataclass(eq=False)
class Pass:
    """It names values by their numbers in the nest."""

    is_sweep: bool
    inputs: list[int]
    """Reads, and values that earlier passes have stored."""
    computed: list[int]
    writes: list[tuple[int, Access | None]]
    """A value without an access is stored for a later pass."""
    reductions: list[int] = field(default_factory=list)


class Passes:
    """A sweep does every reduction whose operand is known by then, so that there are as few as can be.

    An expensive value that a later sweep needs again waits in a result that only the last sweep writes, or
    else in a buffer.
    """

    def __init__(self, nest: LoopNest, dtypes: Sequence[DType], direction: Direction) -> None:
        self.nest, self.dtypes, self.direction = nest, dtypes, direction
        self.lanes = lanes = len(nest.shape) - 1 - (nest.row_axes if direction is Direction.ACROSS else 0)
        """The axis along which a sweep's vectors lie."""
        # A buffer for any other kind of row might be as large as the whole nest.
        self._may_buffer = direction is Direction.ALONG and nest.row_axes == 1
        self._steps = dict(enumerate(nest.steps, len(nest.reads)))
        self.all: list[Pass] = []
        self.varying = {value for value, read in enumerate(nest.reads) if self._is_spread(read)}
        self.kept: dict[int, Access | None] = {}
        """The values that vary along a row and are stored, and the result in which each waits, if any."""
        self._constant: set[int] = set()
        self._stored = {value for value, step in self._steps.items() if step.op in REDUCTIONS}
        self._levels, self._costs = [0] * len(nest.reads), [2] * len(nest.reads)
        self._classify()

        live = self._cone((value for value, _ in nest.writes), lambda value: False)[1]
        reductions = [value for value in live if value in self._stored]
        spread = [(value, access) for value, access in nest.writes if self._is_spread(access)]
        levels = {self._levels[value] - 1 for value in reductions} | {self._levels[v] for v, _ in spread}
        self._contiguous = [(value, access) for value, access in spread if access.strides[lanes] == 1]
        self._free = [access for value, access in self._contiguous if self._levels[value] == max(levels)]
        self._sizes = {access: dtypes[value].itemsize for value, access in spread}
        for level in sorted(levels):
            self._add_sweep(
                [(value, access) for value, access in spread if self._levels[value] == level],
                [value for value in reductions if self._levels[value] == level + 1],
            )
        self._add_row_pass([write for write in nest.writes if write not in spread])

    def _is_spread(self, access: Access) -> bool:
        return not self.nest.row_axes or any(access.strides[-self.nest.row_axes :])

    def _classify(self) -> None:
        """A value's level is the number of sweeps that must end before it is known."""
        for value, step in self._steps.items():
            reduces, varying = step.op in REDUCTIONS, self.varying.intersection(step.operands)
            own = _WORTH_KEEPING if is_long(step) or step.op in ("divide", "sqrt") else 1
            self._costs.append(min(own + sum(self._costs[operand] for operand in varying), _WORTH_KEEPING))
            self._levels.append(
                max((self._levels[operand] for operand in step.operands), default=0) + reduces
            )
            if not reduces and (varying or not self.nest.row_axes):
                self.varying.add(value)
            elif not reduces and self._constant.issuperset(step.operands):
                self._constant.add(value)

    def _cone(self, wanted: Iterable[int], is_ready: Callable[[int], bool]) -> tuple[list[int], list[int]]:
        """Return the values to read and those to compute, in order to have all that are `wanted`."""
        needed, inputs, computed = set(wanted), [], []
        for value in reversed(range(len(self.dtypes))):
            if value in needed and (value not in self._steps or is_ready(value)):
                inputs.append(value)
            elif value in needed:
                computed.append(value)
                needed.update(self._steps[value].operands)
        return inputs[::-1], computed[::-1]

    def _add_sweep(self, writes: Sequence[tuple[int, Access]], reductions: list[int]) -> None:
        wanted = [*(value for value, _ in writes), *(self._steps[value].operands[0] for value in reductions)]
        inputs, computed = self._cone(
            wanted, lambda value: self._keep(value) if value in self.varying else value not in self._constant
        )
        of_rows = [v for v in inputs if v in self._steps and v not in self.varying and v not in self._stored]
        self._add_row_pass([(value, None) for value in of_rows])
        self._stored.update(of_rows)
        self.all.append(Pass(True, inputs, computed, list(writes), reductions))

    def _add_row_pass(self, writes: Sequence[tuple[int, Access | None]]) -> None:
        if writes:
            inputs, computed = self._cone((value for value, _ in writes), self._stored.__contains__)
            self.all.append(Pass(False, inputs, computed, list(writes)))

    def _keep(self, value: int) -> bool:
        """Have an earlier sweep store the value if that pays, and say whether one does."""
        source = next((each for each in self.all if value in each.computed), None)
        if value in self.kept or not source or self._costs[value] < _WORTH_KEEPING:
            return value in self.kept
        if own := [access for written, access in self._contiguous if written == value]:
            self.kept[value] = own[0]
            return True
        home = next((each for each in self._free if self._sizes[each] == self.dtypes[value].itemsize), None)
        if home:
            self._free.remove(home)
        if home or self._may_buffer:
            self.kept[value] = home
            source.writes.append((value, home))
        return value in self.kept
