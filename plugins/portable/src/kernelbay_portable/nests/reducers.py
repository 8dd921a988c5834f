"""The C statements of one reduction. Its state is a few variables, or those at one place in a few arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbay_portable.expressions import constant, term
from kernelbay_portable.nests.forms import Form
from kernelbay_portable.source import C_TYPES, DType

STATE_BYTES = 32
"""The scratch memory for one reduction of one part of a row: a complex128, and as much for its position."""

_JOINS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


@dataclass(frozen=True)
class Reducer:
    """The variables are named after the reduction's value, so for the value 7 they are these:

    - `state_7` is the result so far, and `position_7` is where an `argmax` or `argmin` found it.
    - A float sum adds a short run of values into `run_7`. Kahan's summation then adds that to the state,
      and keeps in `excess_7` what the rounding added.

    Each method's `at` follows those names, and is empty or a subscript.
    """

    value: int
    op: str
    operand: int
    dtype: DType
    """That of the operand."""
    number: int
    """Its position among the nest's reductions."""

    @property
    def fields(self) -> dict[str, str]:
        """The names and types of the variables that one thread, lane or launch hands to another."""
        position = {} if self.op in _JOINS else {f"position_{self.value}": "Index"}
        return {f"state_{self.value}": C_TYPES[self.dtype.name], **position}

    def declare(self, at: str) -> list[str]:
        sums = [f"{C_TYPES[self.dtype.name]} {name}{at};" for name in self._sums]
        return [f"{c_type} {name}{at};" for name, c_type in self.fields.items()] + sums

    def start(self, at: str) -> list[str]:
        """A position that is never replaced is right: all the row's values then equal the identity."""
        state, *position = self.fields
        identity = constant(_identity(self.op, self.dtype))
        return [f"{name}{at} = {identity};" for name in (state, *self._sums)] + [
            f"{name}{at} = 0;" for name in position
        ]

    def absorb(self, at: str, x: str, position: str = "") -> list[str]:
        """Take in a value from further along the row than all before it."""
        if self._sums:
            return [f"{self._sums[0]}{at} = {self._call('add', self._sums[0] + at, x)};"]
        state = f"state_{self.value}{at}"
        if self.op in _JOINS:
            return [f"{state} = {self._call(_JOINS[self.op], state, x)};"]
        return self._replace(at, self._beats(x, state), x, position)

    def end_run(self, at: str) -> list[str]:
        if not self._sums:
            return []
        state, (run, excess) = f"state_{self.value}{at}", (name + at for name in self._sums)
        c_type, zero, call = C_TYPES[self.dtype.name], constant(self.dtype.type(0)), self._call
        is_finite = call("equal", call("subtract", "error", "error"), zero)
        return [
            "{",
            f"const {c_type} addend = {call('subtract', run, excess)};",
            f"const {c_type} total = {call('add', state, 'addend')};",
            f"const {c_type} error = {call('subtract', call('subtract', 'total', state), 'addend')};",
            f"{excess} = {call('where', is_finite, 'error', zero)};",  # or an infinite sum would become NaN
            f"{state} = total;",
            f"{run} = {zero};",
            "}",
        ]

    def merge(self, at: str, x: str, position: str = "") -> list[str]:
        """Take in the fields of another state, which may come from anywhere in the row."""
        state = f"state_{self.value}{at}"
        if self.op in _JOINS:
            return [f"{state} = {self._call(_JOINS[self.op], state, x)};"]
        ties = f"!({self._beats(state, x)}) & ({position} < position_{self.value}{at})"
        return self._replace(at, f"({self._beats(x, state)}) | ({ties})", x, position)

    def result(self, at: str) -> str:
        return f"{list(self.fields)[-1]}{at}"

    def save(self, at: str, row: str) -> list[str]:
        """Leave the state of this part of the row for later launches."""
        return [
            f"{place} = {name}{at};"
            for name, place in zip(self.fields, self._saved("part", row), strict=True)
        ]

    def absorb_saved(self, at: str, row: str) -> list[str]:
        return self.absorb(at, *self._saved("other", row)) + self.end_run(at)

    def _saved(self, part: str, row: str) -> list[str]:
        types = enumerate(self.fields.values(), 2 * self.number)
        return [f"SAVED({c_type}, {field})[{part} * rows + {row}]" for field, c_type in types]

    @property
    def _sums(self) -> tuple[str, ...]:
        drifts = self.op == "sum" and self.dtype.kind in "fc"
        return (f"run_{self.value}", f"excess_{self.value}") if drifts else ()

    def _call(self, op: str, *operands: str) -> str:
        return term(op, (self.dtype, self.dtype), operands)

    def _beats(self, a: str, b: str) -> str:
        better = self._call("greater" if self.op == "argmax" else "less", a, b)
        return f"{self._call('equal', b, b)} & ({self._call('not_equal', a, a)} | {better})"

    def _replace(self, at: str, wins: str, x: str, position: str) -> list[str]:
        state, own = (name + at for name in self.fields)
        return [
            "{",
            f"const kb_uint8 wins = (kb_uint8)({wins});",
            f"{state} = {self._call('where', 'wins', x, state)};",
            f"{own} = wins ? {position} : {own};",
            "}",
        ]


def reducers_of(form: Form, sweep: int) -> list[Reducer]:
    return [
        Reducer(value, step.op, step.operands[0], form.dtypes[step.operands[0]], number)
        for number, value in enumerate(form.reductions)
        if form.depths[value] == sweep + 1 and (step := form.step_of(value))
    ]


def _identity(op: str, dtype: DType) -> Any:
    if op in ("sum", "prod"):
        return dtype.type(op == "prod")
    lowest = op.endswith("max")
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if lowest else np.iinfo(dtype).max)
    if dtype.kind == "b":
        return dtype.type(not lowest)
    infinity = -np.inf if lowest else np.inf
    return dtype.type(complex(infinity, infinity) if dtype.kind == "c" else infinity)
