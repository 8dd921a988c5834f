"""Arithmetic that emits LLVM's instructions as it is evaluated, for a scalar or a vector alike.

Numba would widen small integers, take a signed overflow for impossible, and spend far longer on types.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from kernelbay_cpu.compiler.lazy import internals

DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)


def llvm_type(dtype: DType, lanes: int = 1) -> Any:
    """Return the type of `lanes` elements in registers, where a bool is one bit."""
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return ir.VectorType(element, lanes) if lanes > 1 else element


def _operator(**instructions: str) -> Callable[["Value", Any], "Value"]:
    """Return a method that emits the instruction for its dtype's kind, or else the one for "i"."""

    def apply(self: "Value", other: Any) -> "Value":
        emit = getattr(self.builder, instructions.get(self.dtype.kind) or instructions["i"])
        return self.holding(emit(self.raw, self.like(other).raw))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A value in a kernel that is being emitted. The other side of an operator may be a Python number."""

    builder: Any
    raw: Any
    dtype: DType

    __add__ = _operator(f="fadd", b="or_", i="add")
    __sub__ = _operator(f="fsub", i="sub")
    __mul__ = _operator(f="fmul", b="and_", i="mul")
    __truediv__ = _operator(f="fdiv")
    __and__ = _operator(i="and_")
    __or__ = _operator(i="or_")
    __xor__ = _operator(i="xor")
    __lshift__ = _operator(i="shl")
    __rshift__ = _operator(u="lshr", i="ashr")

    def __neg__(self) -> "Value":
        return self.holding(self.builder.fneg(self.raw)) if self.dtype.kind == "f" else self.like(0) - self

    def __abs__(self) -> "Value":
        if self.dtype.kind == "i":
            return (self < 0).select(-self, self)
        return self.call("fabs") if self.dtype.kind == "f" else self

    def __lt__(self, other: Any) -> "Value":
        return self.compare("<", other)

    def __gt__(self, other: Any) -> "Value":
        return self.compare(">", other)

    @property
    def lanes(self) -> int:
        return self.raw.type.count if isinstance(self.raw.type, ir.VectorType) else 1

    def holding(self, raw: Any, dtype: DType | None = None) -> "Value":
        return Value(self.builder, raw, self.dtype if dtype is None else dtype)

    def like(self, number: Any, dtype: DType | None = None) -> "Value":
        """Return `number` in as many lanes as this has, and by default in its dtype."""
        if isinstance(number, Value):
            return number
        dtype = self.dtype if dtype is None else dtype
        scalar = llvm_type(dtype)(float(dtype.type(number)) if dtype.kind == "f" else int(number))
        lanes = self.lanes
        return self.holding(llvm_type(dtype, lanes)([scalar] * lanes) if lanes > 1 else scalar, dtype)

    def compare(self, sign: str, other: Any) -> "Value":
        """As in NumPy, only "!=" is true of a NaN."""
        builder = self.builder
        if self.dtype.kind == "f":
            emit = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        else:
            emit = builder.icmp_signed if self.dtype.kind == "i" else builder.icmp_unsigned
        return self.holding(emit(sign, self.raw, self.like(other).raw), BOOL)

    def select(self, chosen: Any, otherwise: Any) -> "Value":
        """Return `chosen` where this is true. One of the two may be a number."""
        model = chosen if isinstance(chosen, Value) else otherwise
        raw = self.builder.select(self.raw, model.like(chosen).raw, model.like(otherwise).raw)
        return self.holding(raw, model.dtype)

    def call(self, name: str, *others: Any) -> "Value":
        """Return one of LLVM's intrinsics on floats, such as "fma", of this and the others."""
        kind, shape = self.raw.type, f"v{self.lanes}" if self.lanes > 1 else ""
        function = internals.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(kind, [kind] * (1 + len(others))),
            f"llvm.{name}.{shape}f{8 * self.dtype.itemsize}",
        )
        return self.holding(self.builder.call(function, [self.raw, *(self.like(x).raw for x in others)]))

    def shuffle(self, lanes: Iterable[int], other: "Value | None" = None) -> "Value":
        """Return these lanes of a vector. Those of `other` are numbered after its own."""
        chosen = list(lanes)
        mask = ir.VectorType(ir.IntType(32), len(chosen))(chosen)
        return self.holding(self.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def view(self, kind: str) -> "Value":
        """Return the same bits as floats ("f") or as signed integers ("i")."""
        dtype = np.dtype(f"{kind}{self.dtype.itemsize}")
        return self.holding(self.builder.bitcast(self.raw, llvm_type(dtype, self.lanes)), dtype)

    def astype(self, target: DType) -> "Value":
        builder, source = self.builder, self.dtype
        if target.kind == "b":
            return self.compare("!=", 0)
        if source.kind == "f" and target.kind in "iu" and target.itemsize < 8 and target != np.int32:
            # So -1.0 and 300.0 wrap as they do in NumPy.
            return self.astype(np.dtype(np.int64 if target.itemsize == 4 else np.int32)).astype(target)
        if source.kind == target.kind == "f":
            emit = builder.fptrunc if target.itemsize < source.itemsize else builder.fpext
        elif source.kind == "f":
            emit = builder.fptosi if target.kind == "i" else builder.fptoui
        elif target.kind == "f":
            emit = builder.sitofp if source.kind == "i" else builder.uitofp
        elif target.itemsize < source.itemsize:
            emit = builder.trunc
        else:
            emit = builder.sext if source.kind == "i" else builder.zext
        kind = llvm_type(target, self.lanes)
        return self.holding(self.raw if kind == self.raw.type else emit(self.raw, kind), target)
