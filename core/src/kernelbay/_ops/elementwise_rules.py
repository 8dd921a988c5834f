"""What all elementwise ops have in common: broadcasting, dtypes, and the rest of their declaration.

Kernels get inputs of NumPy's loop dtypes. Those are all one dtype, except for the bool condition of
`where` and for comparisons of int64 with uint64.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType, canonical, comparable
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import broadcast_shapes
from kernelbay._contract.ops import Cost, Op, Operand
from kernelbay._contract.structure import Elementwise
from kernelbay._dispatch.apply import apply
from kernelbay._ops import checks

Resolver = Callable[[Sequence[Any]], tuple[DType, ...]]
"""From the inputs' dtypes and weak types to the dtypes of the loop, the result's last."""

_HALF = np.dtype(np.float16)


def types_of(ufunc: np.ufunc) -> Resolver:
    def resolve(types: Sequence[Any]) -> tuple[DType, ...]:
        if not any(isinstance(kind, np.dtype) for kind in types):
            types = [np.dtype(kind) for kind in types]
        loop = ufunc.resolve_dtypes((*types, None))
        if not any(kind is _HALF for kind in types):  # NumPy makes float16 of 8-bit integers
            loop = tuple(np.dtype(np.float32) if dtype == _HALF else dtype for dtype in loop)
        return loop

    return resolve


def declare(
    function: Callable[..., Any],
    meaning: Callable[..., Any],
    *,
    types: Resolver | None = None,
    flops: float = 1,
    tolerance: float = 0,
    composition: Callable[..., Any] | None = None,
) -> Op:
    """Make the op of a public function.

    Args:
        meaning: the op in NumPy, which is its host version and, in double precision, its reference.
        types: its dtypes, unless `meaning` is a ufunc that says.
        flops: for one element; the rough length of the usual polynomial.
        tolerance: OpenCL 1.2's bound, the loosest of any backend, widened for complex inputs.
        composition: the op in other ops, as a function of the inputs.
    """
    name, arity = function.__name__, function.__code__.co_posonlyargcount
    resolve = types_of(meaning) if types is None and isinstance(meaning, np.ufunc) else types
    assert resolve is not None

    def signature(*operands: Operand) -> Call:
        shapes = [operand.shape if isinstance(operand, ArraySpec) else () for operand in operands]
        types = [operand.dtype if isinstance(operand, ArraySpec) else operand for operand in operands]
        try:
            *loop, result = map(canonical, resolve(types))
        except TypeError as error:
            names = ", ".join(np.dtype(kind).name for kind in types)
            raise TypeError(f"{name} is not defined for {names}: {error}") from None
        try:
            shape = broadcast_shapes(shapes)
        except ValueError:
            raise ValueError(f"{name} can't broadcast the shapes {' and '.join(map(str, shapes))}") from None
        return Call(name, tuple(map(ArraySpec, shapes, loop)), (ArraySpec(shape, result),))

    op: Op = Op(
        name=name,
        function=function,
        signature=signature,
        typical=lambda dtype: signature(*[ArraySpec((8,), dtype)] * arity),
        cost=lambda call: Cost(flops * call.outputs[0].size),
        structure=Elementwise(),
        composition=composition and (lambda call, *inputs: composition(*inputs)),
        host=lambda call, *inputs: meaning(*inputs),
        checks=lambda: checks.elementwise.checks(op, arity, meaning, tolerance),
    )
    return op


def compare(op: Op, x1: Any, x2: Any, out: Any, device: Any) -> Any:
    """Unlike arithmetic, a comparison takes a Python integer that the array's dtype can't hold."""
    try:
        return apply(op, (x1, x2), {}, out, device)
    except OverflowError:
        if (type(x1) is int) == (type(x2) is int):
            raise
    return apply(op, [comparable(x) if type(x) is int else x for x in (x1, x2)], {}, out, device)
