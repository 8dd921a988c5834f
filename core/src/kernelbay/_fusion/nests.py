"""Writes a fused pass as the loop nests of one call of `fused_loops`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import Step
from kernelbay._contract.layout import Axes, merge_axes
from kernelbay._contract.loops import Access, LoopNest
from kernelbay._fusion.domains import Domain, operands_at
from kernelbay._fusion.indexing import Index
from kernelbay._fusion.values import SHORT, Fill, Given, Map, Reduce, Value

_Element = tuple[Value, Index]


def write_nests(
    domains: Sequence[Domain], outputs: Sequence[Value]
) -> tuple[list[Value], tuple[LoopNest, ...]]:
    """Return the call's inputs and its nests. Its numbers are packed into a constant for each dtype."""
    inputs = _Inputs()
    nests = tuple(_Body(domain, inputs).nest(outputs) for domain in domains)
    return inputs.values(), nests


class _Inputs:
    def __init__(self) -> None:
        self._positions: dict[Value | DType, int] = {}
        self._numbers: dict[DType, dict[Fill, int]] = {}

    def place(self, value: Value, offset: int) -> tuple[int, int]:
        """Return the input's position, and the offset in it."""
        if not isinstance(value, Fill):
            return self._positions.setdefault(value, len(self._positions)), offset
        packed = self._numbers.setdefault(value.dtype, {})
        return self._positions.setdefault(value.dtype, len(self._positions)), packed.setdefault(
            value, len(packed)
        )

    def values(self) -> list[Value]:
        return [x if isinstance(x, Value) else self._packed(x) for x in self._positions]

    def _packed(self, dtype: DType) -> Value:
        data = np.array([x.number for x in self._numbers[dtype]], dtype)
        return Given(size=data.size, dtype=dtype, data=data)


class _Body:
    """Until the reads have been counted, they are numbered from -1 downwards and the steps from 0 upwards."""

    def __init__(self, domain: Domain, inputs: _Inputs) -> None:
        self.domain, self.inputs = domain, inputs
        self.terms = {(value, at): terms for value, at, terms in domain.outputs}
        self.reads: dict[_Element, int] = {}
        self.steps: dict[Step, int] = {}
        self.numbers: dict[_Element, int] = {}

    def nest(self, outputs: Sequence[Value]) -> LoopNest:
        writes = [(value, at) for value, at, _ in self.domain.outputs if value in outputs]
        for element in writes:
            self._compute(element)

        def final(number: int) -> int:
            return ~number if number < 0 else len(self.reads) + number

        steps = tuple(Step(x.op, tuple(map(final, x.operands)), x.dtype, x.data) for x in self.steps)
        shape, row_axes, strides = self._loops([index[1:] for _, index in (*self.reads, *writes)], steps)
        places = [self.inputs.place(value, index[0]) for value, index in self.reads]
        places += [(outputs.index(value), index[0]) for value, index in writes]
        accesses = [Access(*place, own) for place, own in zip(places, strides, strict=True)]
        written = zip(
            [final(self.numbers[each]) for each in writes], accesses[len(self.reads) :], strict=True
        )
        return LoopNest(shape, row_axes, tuple(accesses[: len(self.reads)]), steps, tuple(written))

    def _compute(self, element: _Element) -> None:
        """Add the steps for an element, depth first and with no deep stack."""
        stack: list[tuple[_Element, list[_Element] | None]] = [(element, None)]
        while stack:
            element, operands = stack.pop()
            value, index = element
            if element in self.numbers:
                continue
            if isinstance(value, Fill):
                self.numbers[element] = self._number(value)
            elif value in self.domain.wanted:
                self.numbers[element] = self.reads.setdefault(element, ~len(self.reads))
            elif operands is None:
                operands = self._operands(value, index)
                stack += [(element, operands), *((operand, None) for operand in reversed(operands))]
            elif isinstance(value, Map | Reduce):
                step = Step(value.step, tuple(self.numbers[operand] for operand in operands), value.dtype)
                self.numbers[element] = self.steps.setdefault(step, len(self.steps))
            else:
                self.numbers[element] = self.numbers[operands[0]]

    def _operands(self, value: Value, index: Index) -> list[_Element]:
        if isinstance(value, Reduce):
            return [(value.operands[0], self.terms[value, index])]
        operands = operands_at(value, index, self.domain.lengths)
        assert isinstance(operands, list)
        return operands

    def _number(self, value: Fill) -> int:
        if _is_literal(value.number):
            return self.steps.setdefault(
                Step("constant", (), value.dtype, value.number.tobytes()), len(self.steps)
            )
        return self.reads.setdefault((value, (0,) * (len(self.domain.lengths) + 1)), ~len(self.reads))

    def _loops(self, strides: list[Axes], steps: Sequence[Step]) -> tuple[Axes, int, list[Axes]]:
        """Merge the loops. Those of a reduction first get the order in which its largest read lies."""
        lengths, row_axes = self.domain.lengths, self.domain.row_axes
        parts = [list(range(len(lengths) - row_axes)), list(range(len(lengths) - row_axes, len(lengths)))]
        if row_axes and self.reads:
            largest = max(strides[: len(self.reads)], key=lambda own: _elements(lengths, own))
            counts_along_row = any(step.op in ("argmax", "argmin") for step in steps)
            for axes in parts[: 1 if counts_along_row else 2] if all(largest) else ():
                axes.sort(key=lambda axis: -abs(largest[axis]))
        shape: Axes = ()
        merged: list[Axes] = [()] * len(strides)
        for axes in filter(None, parts) if lengths else [[]]:
            part, own = merge_axes([lengths[a] for a in axes], [[each[a] for a in axes] for each in strides])
            shape, merged = shape + part, [a + b for a, b in zip(merged, own, strict=True)]
        return shape, len(part) if row_axes else 0, merged


def _elements(lengths: Axes, strides: Axes) -> int:
    return math.prod(n for n, stride in zip(lengths, strides, strict=True) if stride)


def _is_literal(number: Any) -> bool:
    """A number may come from a length, which must not be compiled in. These few are safe, and help."""
    return bool(number.dtype.kind != "c" and -SHORT <= number.item() <= SHORT and 2 * number.item() % 1 == 0)
