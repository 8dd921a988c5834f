"""What a reduction keeps while it runs, and how two such states become one."""

from dataclasses import dataclass

import numpy as np

from kernelbay.plugin import Step
from kernelbay_cpu.kernels.fused import emit_step
from kernelbay_cpu.vectors.values import DType, Value
from kernelbay_cpu.vectors.vector import identity

State = tuple[Value, ...]

LOCAL_INDEX, _INDEX = np.dtype(np.int32), np.dtype(np.int64)
_OPS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
REDUCTIONS = frozenset((*_OPS, "argmax", "argmin"))


@dataclass(frozen=True)
class Reduction:
    """In a tile, its state is a value, followed for `argmax` and `argmin` by an index within the tile."""

    op: str
    operand: int
    dtype: DType

    @classmethod
    def of(cls, op: str, operand: int, dtype: DType) -> "Reduction":
        """Bools are reduced as bytes, and adding or multiplying them is taking the greater or the lesser."""
        if dtype.kind == "b":
            return cls({"sum": "max", "prod": "min"}.get(op, op), operand, np.dtype(np.uint8))
        return cls(op, operand, dtype)

    @property
    def finds_index(self) -> bool:
        return self.op not in _OPS

    @property
    def totals(self) -> tuple[DType, ...]:
        """The dtypes of its state between tiles. A sum of floats carries its rounding error along."""
        if self.finds_index:
            return self.dtype, _INDEX
        return (self.dtype,) * (2 if self.op == "sum" and self.dtype.kind == "f" else 1)

    def start(self, model: Value) -> State:
        """If nothing beats this value then all elements equal it, so that the index 0 is right."""
        if self.op in ("sum", "prod"):
            return (model.like(self.op == "prod", self.dtype),)
        worst = model.like(identity(self.op[-3:], self.dtype), self.dtype)
        return (worst, model.like(0, LOCAL_INDEX)) if self.finds_index else (worst,)

    def take(self, state: State, value: Value, index: Value) -> State:
        """Take in elements that come after all those in `state`."""
        if not self.finds_index:
            return self.combine((value,), state)
        wins = self._beats(value, state[0])
        return wins.select(value, state[0]), wins.select(index, state[1])

    def combine(self, a: State, b: State) -> State:
        if not self.finds_index:
            return (emit_step(Step(_OPS[self.op], (0, 1), self.dtype), (a[0], b[0]), a[0]),)
        wins = self._beats(a[0], b[0]) | ((self._beats(b[0], a[0]) ^ True) & (a[1] < b[1]))
        return wins.select(a[0], b[0]), wins.select(a[1], b[1])

    def as_totals(self, state: State, position: Value) -> State:
        """`position` is where the tile starts in its row."""
        if self.finds_index:
            return state[0], state[1].astype(_INDEX) + position
        return (state[0], state[0].like(0))[: len(self.totals)]

    def merge(self, earlier: State, tile: State) -> State:
        """Return the totals of both. Floats are added by Kahan's method, so no length makes a sum drift."""
        if self.finds_index or len(earlier) == 1:
            return self.combine(earlier, tile)
        term = tile[0] - earlier[1]
        total = earlier[0] + term
        error = (total - earlier[0]) - term
        return total, (abs(error) < np.inf).select(error, 0)

    def _beats(self, a: Value, b: Value) -> Value:
        """A NaN beats any number, and nothing beats a NaN."""
        return (a.compare("<=" if self.op == "argmax" else ">=", b) ^ True) & b.compare("==", b)
