"""Asks a device which steps its `fused_loops` kernel has."""

from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import ArraySpec, Call, Step
from kernelbay._contract.loops import REDUCTIONS, Access, LoopNest
from kernelbay._contract.ops import CATALOG
from kernelbay._fusion.tasks import HasKernel


class Support:
    def __init__(self, has_kernel: HasKernel, fuses: bool) -> None:
        self.has_kernel, self._fuses = has_kernel, fuses
        self._answers: dict[tuple[str | None, tuple[DType, ...], DType], bool] = {}

    def moves(self, dtype: DType) -> bool:
        """Say whether a nest can read and write this dtype."""
        return self.has_step(None, (dtype,), dtype)

    def has_step(self, step: str | None, operands: tuple[DType, ...], dtype: DType) -> bool:
        key = step, operands, dtype
        if key not in self._answers:
            self._answers[key] = self._fuses and self.has_kernel(CATALOG["fused_loops"], _call(*key))
        return self._answers[key]


def _call(step: str | None, operands: tuple[DType, ...], dtype: DType) -> Call:
    reduces, count = step in REDUCTIONS, len(operands)
    reads = tuple(Access(at, 0, (8, 1)) for at in range(count))
    steps = (Step(step, tuple(range(count)), dtype),) if step else ()
    write = count + len(steps) - 1, Access(0, 0, (1, 0) if reduces else (8, 1))
    return CATALOG["fused_loops"].signature(
        *[ArraySpec((64,), each) for each in operands],
        nests=(LoopNest((8, 8), int(reduces), reads, steps, (write,)),),
        results=(ArraySpec((8 if reduces else 64,), dtype),),
    )
