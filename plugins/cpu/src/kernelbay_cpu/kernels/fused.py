"""The inner loop of an elementwise op or a fused formula, emitted straight as LLVM's vector instructions.

It knows only contiguous runs. `strides.py` calls it on the rows of operands with any strides.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from kernelbay.plugin import Step
from kernelbay_cpu.compiler.lazy import internals, types
from kernelbay_cpu.compiler.source import Source, intrinsic, kernel
from kernelbay_cpu.tiles import CACHE_LINE
from kernelbay_cpu.vectors import branches, exact, functions, maths, powers
from kernelbay_cpu.vectors.blocks import REGISTER_BYTES
from kernelbay_cpu.vectors.emit import describe_loop, emit_prefetch, load, rolled_loop, splat, store
from kernelbay_cpu.vectors.values import DType, Value, llvm_type

SHORTEST_RUN = 64
"""The loop takes no fewer elements than this, so it needs no second copy of the formula for leftovers."""

# A series is one long chain of operations, so it takes several registers at once to fill the core.
_REGISTERS, _REGISTERS_FOR_SERIES = 2, 4
_INDEX, _BYTE = ir.IntType(64), np.dtype(np.uint8)


def _comparison(sign: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: a.compare(sign, b)


def _extreme(sign: str) -> Callable[[Value, Value], Value]:
    """A NaN on either side wins."""
    return lambda a, b: a.compare("!=", a).select(a, a.compare(sign, b).select(a, b))


def _wave(series: Callable[[Value], Value], name: str, x: Value) -> Value:
    """Return a sine or a cosine. The C library takes the rare arguments that are too large for the series."""
    builder = x.builder

    def lane_by_lane() -> Value:
        slot = internals.alloca_once(builder, x.raw.type)
        builder.store(x.raw, slot)
        with rolled_loop(builder, _INDEX(0), _INDEX(x.lanes)) as lane:
            place = builder.gep(builder.bitcast(slot, llvm_type(x.dtype).as_pointer()), [lane])
            builder.store(x.holding(builder.load(place)).call(name).raw, place)
        return x.holding(builder.load(slot))

    return branches.where(abs(x) > maths.wave_limit(x.dtype), lane_by_lane, series(x), rare=True)


_ON_ANY: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "abs": abs,
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "greater": _comparison(">"),
    "greater_equal": _comparison(">="),
    "maximum": _extreme(">"),
    "minimum": _extreme("<"),
    "relu": maths.relu,
    "where": Value.select,
    "real": lambda x: x,
    "conj": lambda x: x,
    "imag": lambda x: x.like(0),
    "pow": powers.power,
    **exact.OPS,
}
_SERIES: dict[str, Callable[..., Value]] = {
    "exp": maths.exp,
    "log": maths.log,
    "tanh": maths.tanh,
    "sigmoid": maths.sigmoid,
    "sin": functools.partial(_wave, maths.sin, "sin"),
    "cos": functools.partial(_wave, maths.cos, "cos"),
    "tan": lambda x: _wave(maths.sin, "sin", x) / _wave(maths.cos, "cos", x),
    "pow": powers.power,
    **functions.FUNCTIONS,
}
_ON_FLOATS: dict[str, Callable[..., Value]] = {
    **_ON_ANY,
    **_SERIES,
    "divide": operator.truediv,
    "sqrt": lambda x: x.call("sqrt"),
}


def can_emit(step: Step) -> bool:
    return step.op in ("constant", "astype", *(_ON_FLOATS if step.dtype.kind == "f" else _ON_ANY))


def is_series(step: Step) -> bool:
    return step.op in _SERIES


def emit_step(step: Step, operands: Sequence[Value], model: Value) -> Value:
    """A constant gets as many lanes as `model` has."""
    if step.op == "constant":
        return model.like(step.value, step.dtype)
    return operands[0].astype(step.dtype) if step.op == "astype" else _ON_FLOATS[step.op](*operands)


@kernel
def loop(steps: tuple[Step, ...], dtypes: tuple[DType, ...], single: tuple[bool, ...]) -> Source:
    """Make `run(cursors, count)`, which computes `count` elements. A `single` input has one value for all.

    At the address `cursors` are two words for each input and then for the result: its address, and how many
    bytes ahead to prefetch. The result may be exactly one of the inputs.
    """

    @intrinsic
    def fill(typing: Any, cursors: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            _emit_loop(builder, steps, dtypes, single, *args)

        return types.void(types.int64, types.int64), emit

    def run(cursors: int, count: int) -> None:
        fill(cursors, count)

    return run, (int, int)


@dataclass(frozen=True)
class _Operand:
    builder: Any
    dtype: DType
    lanes: int
    address: Any
    ahead: Any

    @property
    def stored(self) -> DType:
        return _BYTE if self.dtype.kind == "b" else self.dtype

    def data(self) -> Any:
        return self.builder.inttoptr(self.address, llvm_type(self.stored).as_pointer())

    def prefetch(self, index: Any) -> None:
        builder, size = self.builder, self.dtype.itemsize
        coming = builder.inttoptr(builder.add(self.address, self.ahead), ir.IntType(8).as_pointer())
        coming = builder.gep(coming, [builder.mul(index, _INDEX(size))])
        for line in range(0, self.lanes * size, CACHE_LINE):
            emit_prefetch(builder, builder.gep(coming, [_INDEX(line)]))

    def read(self, index: Any) -> Value:
        self.prefetch(index)
        return self._value(load(self.builder, llvm_type(self.stored, self.lanes), self.data(), index))

    def read_single(self) -> Value:
        builder = self.builder
        return self._value(splat(builder, llvm_type(self.stored, self.lanes), builder.load(self.data())))

    def _value(self, raw: Any) -> Value:
        return Value(self.builder, raw, self.stored).astype(self.dtype)  # any byte but 0 is true


def _emit_loop(
    builder: Any,
    steps: Sequence[Step],
    dtypes: Sequence[DType],
    single: Sequence[bool],
    cursors: Any,
    count: Any,
) -> None:
    """The second vector starts where the result is aligned, and the last one ends where the run does.

    So neighbouring vectors may overlap. Each is stored only after the next has been read, which keeps that
    right in place too.
    """
    registers = _REGISTERS_FOR_SERIES if any(map(is_series, steps)) else _REGISTERS
    widest = max(dtype.itemsize for dtype in (*dtypes, *(step.dtype for step in steps)))
    lanes = min(registers * REGISTER_BYTES // widest, SHORTEST_RUN)
    table = builder.inttoptr(cursors, _INDEX.as_pointer())
    words = [builder.load(builder.gep(table, [_INDEX(word)])) for word in range(2 * len(dtypes) + 2)]
    *inputs, out = (
        _Operand(builder, dtype, lanes, *words[2 * place : 2 * place + 2])
        for place, dtype in enumerate((*dtypes, steps[-1].dtype))
    )
    fixed = [operand.read_single() if alone else None for operand, alone in zip(inputs, single, strict=True)]

    def whole(raw: Any) -> Value:
        return Value(builder, raw, np.dtype(np.int64))

    size, vector, target = out.dtype.itemsize, llvm_type(out.stored, lanes), out.data()
    last = whole(count) - lanes
    excess = whole(builder.udiv(out.address, _INDEX(size))) & (min(lanes, CACHE_LINE // size) - 1)
    second = last.like(lanes) - (last < lanes).select(0, excess)
    nowhere = builder.bitcast(internals.alloca_once(builder, vector), target.type)

    entry, body, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    phis = index, following, held, place = [
        builder.phi(kind) for kind in (_INDEX, _INDEX, vector, target.type)
    ]
    values = [value or operand.read(index) for operand, value in zip(inputs, fixed, strict=True)]
    result = _evaluate(steps, values, Value(builder, held, out.stored)).astype(out.stored).raw
    out.prefetch(index)
    store(builder, held, place, _INDEX(0))
    first_turn = _INDEX(0), second.raw, vector(None), nowhere
    next_turn = (
        (last < whole(following)).select(last, whole(following)).raw,
        builder.add(following, _INDEX(lanes)),
        result,
        builder.gep(target, [index]),
    )
    for phi, first, later in zip(phis, first_turn, next_turn, strict=True):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, builder.block)
    describe_loop(
        builder, builder.cbranch((whole(index) < last).raw, body, done), ["llvm.loop.unroll.disable"]
    )
    builder.position_at_end(done)
    store(builder, result, target, last.raw)


def _evaluate(steps: Sequence[Step], inputs: Sequence[Value], model: Value) -> Value:
    values = list(inputs)
    for step in steps:
        values.append(emit_step(step, [values[operand] for operand in step.operands], model))
    return values[-1]
