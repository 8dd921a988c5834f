"""Makes values, with no computation twice, constants folded and views of views composed."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes, c_strides, merge_axes
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._fusion.indexing import Box, Index, Split, ravel, split_index, split_lengths, unravel
from kernelbay._fusion.values import READ_COST, Fill, Given, Map, Pieces, Result, Unfused, Value, View

V = TypeVar("V", bound=Value)

_MOST_COST = 1e6
"""Costs count a shared operand once for each use, and so would grow without bound."""


class Builder:
    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def make(self, kind: type[V], operands: Sequence[Value], *, cost: float = READ_COST, **fields: Any) -> V:
        key = kind, *map(_identity, operands), *fields.values()
        if (value := self._known.get(key)) is None:
            # Each use of a number is a read of its own, so that steps don't change when two lengths agree.
            own = tuple(fill(x.number, x.size) if isinstance(x, Fill) else x for x in operands)
            value = self._known[key] = kind(operands=own, cost=min(cost, _MOST_COST), **fields)
        return value

    def constant(self, data: HostArray) -> Value:
        if data.size and data.tobytes() == data.flat[0].tobytes() * data.size:
            return fill(data.flat[0], data.size)
        key = data.dtype, data.tobytes()
        known: Value = self._known.setdefault(key, Given(size=data.size, dtype=data.dtype, data=data))
        return known

    def map(self, step: str, operands: Sequence[Value], dtype: DType) -> Value:
        op, size = CATALOG[step], operands[0].size
        one = Call(step, tuple(ArraySpec((1,), x.dtype) for x in operands), (ArraySpec((1,), dtype),))
        numbers = [np.full(1, x.number) for x in operands if isinstance(x, Fill)]
        if len(numbers) == len(operands) and op.host is not None:
            with np.errstate(all="ignore"):
                return fill(np.asarray(op.host(one, *numbers), dtype)[0], size)
        last = operands[-1]
        if step == "divide" and dtype.kind == "f" and isinstance(last, Fill) and last.number in (2, 4):
            # The product has the same bits, and costs so little that a blur is not stored because of it.
            return self.map("multiply", [operands[0], fill(dtype.type(1 / last.number), size)], dtype)
        flops = op.cost(one).flops
        return self.make(
            Map,
            operands,
            cost=flops + sum(x.cost for x in dict.fromkeys(operands)),
            size=size,
            dtype=dtype,
            is_broadcast=all(x.is_broadcast for x in operands),
            step=step,
            flops=flops,
        )

    def view(self, x: Value, shape: Axes, offset: int, strides: Axes) -> Value:
        size = math.prod(shape)
        if isinstance(x, Fill):
            return fill(x.number, size)
        while True:
            shape, (strides,) = merge_axes(shape, [strides])
            if size == x.size and not offset and (size == 1 or strides == (1,)):
                return x
            if not (isinstance(x, View) and (composed := _through(x, (offset, *strides), shape))):
                break
            shape, index = composed
            x, offset, strides = x.operands[0], index[0], index[1:]
        if isinstance(x, Given) and x.data is not None and not any(strides):
            return fill(x.data.flat[offset], size)
        repeats = size > 1 and 0 in strides
        return self.make(
            View,
            [x],
            cost=READ_COST if repeats and not x.is_broadcast else x.cost,
            size=size,
            dtype=x.dtype,
            is_broadcast=repeats or (x.is_broadcast and size > 1),
            shape=shape,
            offset=offset,
            strides=strides,
        )

    def pieces(self, shape: Axes, parts: Sequence[tuple[Box, Value]]) -> Value:
        boxes, operands = zip(*[part for part in parts if part[1].size], strict=True)
        if operands[0].size == (size := math.prod(shape)):
            whole: Value = operands[0]
            return whole
        shape, boxes = _merged(shape, boxes)
        cost = max(x.cost for x in operands) + READ_COST
        return self.make(
            Pieces, operands, cost=cost, size=size, dtype=operands[0].dtype, shape=shape, boxes=boxes
        )

    def call(self, op: Op, call: Call, operands: Sequence[Value]) -> list[Result]:
        key = op, call.inputs, call.outputs, _frozen(call), *map(_identity, operands)
        if (unfused := self._known.get(key)) is None:
            unfused = Unfused(size=0, dtype=np.dtype(bool), operands=tuple(operands), op=op, call=call)
            unfused.results = [Result(size=x.size, dtype=x.dtype, operands=(unfused,)) for x in call.outputs]
            self._known[key] = unfused
        return unfused.results


def fill(number: Any, size: int) -> Fill:
    return Fill(size=size, dtype=number.dtype, cost=0, is_broadcast=True, number=number)


def _identity(x: Value) -> Hashable:
    return (x.size, x.dtype, x.number.tobytes()) if isinstance(x, Fill) else x


def _frozen(call: Call) -> Hashable:
    """The text tells apart options that are equal but act differently, such as 0.0 and -0.0."""
    options = tuple(call.options.items())
    try:
        hash(options)
    except TypeError:
        return object()
    return options, repr(options)


def _through(view: View, index: Index, lengths: Axes) -> tuple[Axes, Index] | None:
    while isinstance(along := unravel(index, lengths, view.shape), Split):
        index, lengths = split_index(index, along), split_lengths(lengths, along)
    return None if along is None else (lengths, ravel(along, view.offset, view.strides))


def _merged(shape: Axes, boxes: Sequence[Box]) -> tuple[Axes, tuple[Box, ...]]:
    """Join each axis that all boxes cover to the one before it, so that loops are not split needlessly."""
    divided = [axis for axis, n in enumerate(shape) if any(box.shape[axis] < n for box in boxes)]
    runs = list(zip([0, *divided], [*divided, len(shape)], strict=True))
    runs = [(start, stop) for start, stop in runs if math.prod(shape[start:stop]) > 1]

    def lengths(of: Axes) -> Axes:
        return tuple(math.prod(of[start:stop]) for start, stop in runs)

    def starts(box: Box) -> Axes:
        return tuple(box.starts[start] * c_strides(shape[start:stop])[0] for start, stop in runs)

    return lengths(shape), tuple(Box(starts(box), lengths(box.shape)) for box in boxes)
