"""The stand-ins for a traced function's arguments, which note what is done with them.

An array is a `Traced`, and ops on it grow a graph of `Node`s. A Python number is a `Number`: arithmetic
among numbers stays in Python, to be redone at each call, and only its outcome goes to the kernel.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from kernelbay._array.methods import can_round, rounded
from kernelbay._array.ufuncs import LOGIC, op_of
from kernelbay._base.dtypes import DType, canonical, comparable, floating
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.ops import CATALOG, Op, Operand
from kernelbay._dispatch.apply import WEAK, register_handler
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.operands import ArrayBase, clean, host_array
from kernelbay._graph.nodes import Node, Untraceable, count_operation
from kernelbay._graph.numbers import Expression

_BOOL = np.dtype(bool)


def _refuse(what: str, instead: str) -> NoReturn:
    raise Untraceable(f"{what}. {instead}")


def _not_elementwise(what: str) -> NoReturn:
    _refuse(f"use {what}: only elementwise ops fuse", "Do that outside, and pass the result as an argument.")


def _operator(ufunc: np.ufunc, python: Callable[..., Any], *, reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        operands = operands[::-1] if reflected else operands
        if all(type(x) in (Number, bool, *WEAK) for x in operands):
            return Number.combine(python, operands)
        return _lower(ufunc, operands)

    return method


def _both_ways(ufunc: np.ufunc, python: Callable[..., Any]) -> tuple[Any, Any]:
    return _operator(ufunc, python), _operator(ufunc, python, reflected=True)


def _in_place(ufunc: np.ufunc) -> Any:
    def method(self: "Traced", other: Any) -> "Traced":
        if not self.node.operands:
            _refuse("change its arguments", "Write x = x + 1 for x += 1, and pass out= to the call.")
        node = _lower(ufunc, (self, other)).node
        if not np.can_cast(node.spec.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{ufunc.__name__} gives {node.spec.dtype}, which can't be cast to {self.dtype}")
        self.node = _cast(node, self.dtype)
        return self

    return method


class Value(Symbol):
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__ = _both_ways(np.add, operator.add)
    __sub__, __rsub__ = _both_ways(np.subtract, operator.sub)
    __mul__, __rmul__ = _both_ways(np.multiply, operator.mul)
    __truediv__, __rtruediv__ = _both_ways(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide, operator.floordiv)
    __mod__, __rmod__ = _both_ways(np.remainder, operator.mod)
    __pow__, __rpow__ = _both_ways(np.power, operator.pow)
    __matmul__, __rmatmul__ = _both_ways(np.matmul, operator.matmul)
    __lshift__, __rlshift__ = _both_ways(np.left_shift, operator.lshift)
    __rshift__, __rrshift__ = _both_ways(np.right_shift, operator.rshift)
    __and__, __rand__ = _both_ways(np.bitwise_and, operator.and_)
    __or__, __ror__ = _both_ways(np.bitwise_or, operator.or_)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor, operator.xor)
    __eq__, __ne__ = _operator(np.equal, operator.eq), _operator(np.not_equal, operator.ne)
    __lt__, __le__ = _operator(np.less, operator.lt), _operator(np.less_equal, operator.le)
    __gt__, __ge__ = _operator(np.greater, operator.gt), _operator(np.greater_equal, operator.ge)
    __neg__, __pos__ = _operator(np.negative, operator.neg), _operator(np.positive, operator.pos)
    __abs__, __invert__ = _operator(np.absolute, operator.abs), _operator(np.invert, operator.invert)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def _needs_data(self, what: str) -> NoReturn:
        _not_elementwise(what)

    def _check_has_shape(self) -> None:
        _not_elementwise("an op that needs its operand's shape")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            self._needs_data(f"{ufunc.__name__}.{method}")
        if options:
            _refuse(f"give {ufunc.__name__} {min(options)}=", "Use astype or where instead.")
        return _lower(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where and len(args) == 3:
            return _named("where", *args)
        if function is np.clip:
            return _clip(*args, **kwargs)
        if function in (np.real, np.imag, np.round) and len(args) == 1 and not kwargs:
            return _named(function.__name__, *args)
        self._needs_data(f"numpy.{function.__name__}")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._needs_data("what needs actual data, such as a reduction, a filter or asarray")

    def __getitem__(self, key: Any) -> NoReturn:
        _not_elementwise("indexing or iteration")

    def __len__(self) -> NoReturn:
        _not_elementwise("len")

    def __bool__(self) -> NoReturn:
        _refuse(
            "branch on its arguments (if, while, and, or, not, min, max), as it runs before they have values",
            "Use kb.where, kb.minimum or kb.maximum, and & | ~ on masks.",
        )

    def __float__(self) -> NoReturn:
        _refuse(
            "turn its arguments into Python numbers (math, float, range), as it runs before they have values",
            "Use Kernelbay's ops, or work the number out before the call.",
        )

    __int__ = __index__ = __complex__ = __float__


class Number(Value):
    """A Python number that depends on the arguments. Its type is that of its value while tracing."""

    def __init__(self, expression: Expression) -> None:
        self.expression, self.value = expression, expression.value

    @staticmethod
    def combine(python: Callable[..., Any], operands: Sequence[Any]) -> "Number":
        count_operation()
        parts = [x.expression if isinstance(x, Number) else Expression(x) for x in operands]
        return Number(Expression(python(*[part.value for part in parts]), python, parts))


class Traced(Value):
    """An array of any shape, of which a fused function sees one element at a time."""

    has_shape = False

    def __init__(self, node: Node) -> None:
        self.node = node

    __iadd__, __isub__, __imul__ = _in_place(np.add), _in_place(np.subtract), _in_place(np.multiply)
    __itruediv__, __ipow__ = _in_place(np.divide), _in_place(np.power)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))

    @property
    def dtype(self) -> DType:
        return self.node.spec.dtype

    @property
    def real(self) -> "Traced":
        # As in NumPy, a real array is its own real part, so a later `+=` changes both.
        return _named("real", self) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> "Traced":
        return _named("imag", self)

    def conj(self) -> "Traced":
        return _named("conj", self)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return _clip(self, min, max)

    def round(self, decimals: int = 0) -> Any:
        kind, decimals = self.dtype.kind, operator.index(decimals)
        if kind in "iu" and decimals >= 0:
            return self.astype(self.dtype)
        if not can_round(kind, decimals):
            _refuse(f"round {self.dtype} to {decimals} decimals", "Do that outside.")
        return rounded(self, decimals)

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        if not copy and canonical(dtype) == self.dtype:
            return self
        return type(self)(_converted(self.node, canonical(dtype)))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        _refuse("assign to elements", "Use kb.where(mask, value, x).")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a fused function can't use .{name}: it sees one element at a time, "
            "with only dtype, itemsize, astype, real, imag, conj, clip and round"
        )


def _converted(node: Node, dtype: DType) -> Node:
    op = CATALOG["astype"]
    call = op.signature(node.spec, dtype=dtype)
    return Node(call.outputs[0], (node,), op, call)


def _cast(node: Node, dtype: DType) -> Node:
    return node if node.spec.dtype == dtype else _converted(node, dtype)


def _settled(x: Any) -> Any:
    """Return what is not traced as a Python number or an array."""
    return x if isinstance(x, Value | ArrayBase) or type(x) in WEAK else host_array(x)


def _operand(x: Any) -> Operand:
    if isinstance(x, Number):
        return type(x.value) if type(x.value) in WEAK else ArraySpec((), canonical(type(x.value)))
    if isinstance(x, Traced):
        return x.node.spec
    return type(x) if type(x) in WEAK else ArraySpec(x.shape, canonical(x.dtype))


def _dtype(x: Any) -> Any:
    """Return a dtype, or the type of a weak number."""
    operand = _operand(_settled(x))
    return operand.dtype if isinstance(operand, ArraySpec) else operand


def as_traced(x: Any, dtype: DType) -> Traced:
    """Return a traced array, a number or a constant as a traced array of `dtype`."""
    if isinstance(x, Traced):
        return type(x)(_cast(x.node, dtype))
    if isinstance(x, Number):
        return Traced(Node(ArraySpec((), dtype), source=x.expression))
    values: Any = x if isinstance(x, ArrayBase) else clean(x, dtype)
    return Traced(Node(ArraySpec(values.shape, dtype), source=values))


def record(op: Op, operands: Sequence[Any], options: Mapping[str, Any], out: Any, device: Any) -> Any:
    """Stand in for dispatch: add a call to the graph, and return its results as traced arrays."""
    count_operation()
    kind = next((type(x) for x in operands if isinstance(x, Traced) and x.has_shape), Traced)
    if not (op._elementwise or kind.has_shape):
        _not_elementwise(op.name)
    if out is not None or device is not None:
        _refuse(f"give {op.name} out= or device=", "Those belong to the outer call.")
    settled = [_settled(x if op._elementwise or type(x) not in WEAK else np.asarray(x)) for x in operands]
    if not kind.has_shape:
        if any(isinstance(x, ArrayBase) or (isinstance(x, np.ndarray) and x.ndim) for x in settled):
            _refuse("use an array that is not an argument", "Pass it as one.")
        if op is not CATALOG.get(op.name):  # the kernels of formulas know only the built-in ops
            return _expanded(op, settled, options)
    call = op._describe(list(map(_operand, settled)), options)
    if not call.outputs:
        _refuse(f"use {op.name}, whose results' shapes depend on the data", "Call it outside.")
    if len(settled) == 2 and call.outputs[0].dtype == _BOOL and any(isinstance(x, Number) for x in settled):
        settled = [_comparable(x, other) for x, other in zip(settled, settled[::-1], strict=True)]
        call = op._describe(list(map(_operand, settled)), options)
    nodes = tuple(as_traced(x, spec.dtype).node for x, spec in zip(settled, call.inputs, strict=True))
    results = tuple(kind(Node(spec, nodes, op, call)) for spec in call.outputs)
    return results[0] if len(results) == 1 else results


register_handler(lambda x: isinstance(x, Value), record)


def _expanded(op: Op, operands: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Trace a library's elementwise op as the ops of its composition."""
    call = op._describe(list(map(_operand, operands)), options)
    inputs = [as_traced(x, spec.dtype) for x, spec in zip(operands, call.inputs, strict=True)]
    if op.composition is None or (result := op.composition(call, *inputs)) is NotImplemented:
        _refuse(f"use {op.name}, which has no composition", "Do that outside.")
    if isinstance(result, tuple):
        return tuple(x.astype(spec.dtype) for x, spec in zip(result, call.outputs, strict=True))
    return result.astype(call.outputs[0].dtype)


def _named(name: str, *operands: Any) -> Traced:
    result: Traced = record(CATALOG[name], operands, {}, None, None)
    return result


def _comparable(x: Any, other: Any) -> Any:
    """Integers compare with a Python integer that their dtype can't hold, and an argument may be one."""
    if not isinstance(x, Number) or _dtype(x) is not int or np.dtype(_dtype(other)).kind not in "biu":
        return x
    if _dtype(other) is int:
        return as_traced(x, np.dtype(np.int64))
    wide = Number.combine(_as_int64_or_wider, [x])
    return as_traced(wide, canonical(type(wide.value)))


def _as_int64_or_wider(number: int) -> Any:
    return number if -(1 << 63) <= number < 1 << 63 else comparable(number)


def _clip(x: Any, a_min: Any = None, a_max: Any = None, **options: Any) -> Any:
    low, high = options.pop("min", a_min), options.pop("max", a_max)
    if options:
        _refuse(f"give clip {min(options)}=", "Use astype or where instead.")
    if (dtype := np.dtype(_dtype(x))).kind in "iu":  # NumPy ignores a bound that the dtype can't reach
        low, high = _within(max, low, np.iinfo(dtype).min), _within(min, high, np.iinfo(dtype).max)
    if low is None and high is None:
        return x.astype(x.dtype) if isinstance(x, Traced) else x
    x = x if low is None else _named("maximum", x, low)
    return x if high is None else _named("minimum", x, high)


def _within(pick: Callable[[int, int], int], bound: Any, limit: int) -> Any:
    if isinstance(bound, Number) and type(bound.value) is int:
        return Number.combine(pick, [bound, limit])
    return None if type(bound) is int and pick(bound, limit) == limit else bound


def natural(exponent: Any) -> Any:
    """Return an exponent for integers, unless it is negative. A `Number` is checked at each call."""
    if isinstance(exponent, Number):
        return Number.combine(natural, [exponent])
    # A number may turn out a float in a later call, which is then traced anew.
    if type(exponent) is not float and np.any(np.less(exponent, 0)):
        raise ValueError("integers can't be raised to a negative integer power. Make the exponent a float.")
    return exponent


def _power(base: Any, exponent: Any) -> Traced:
    """Small constant powers are written in the first ops, which every backend's formulas know."""
    dtype = np.power.resolve_dtypes((_dtype(base), _dtype(exponent), None))[-1]
    if dtype.kind in "iu" and not isinstance(exponent, Traced):
        exponent = natural(exponent)
    if isinstance(exponent, Value) or np.ndim(exponent) or exponent not in (-1, 0.5, 1, 2, 3, 4):
        return _named("pow", base, exponent)
    x = as_traced(base, dtype)
    if exponent in (-1, 0.5):
        return _named("divide", 1, x) if exponent == -1 else _named("sqrt", x)
    if exponent == 1:
        return x.astype(dtype)
    square = _named("multiply", x, x)
    return square if exponent == 2 else _named("multiply", square, x if exponent == 3 else square)


def _lower(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """Record a ufunc as the ops that make it up."""
    if ufunc in (np.power, np.square, np.positive):
        return _power(operands[0], operands[1] if ufunc is np.power else 2 if ufunc is np.square else 1)
    family, _, name = ufunc.__name__.rpartition("_")
    if name in LOGIC and (family == "logical" or all(np.dtype(_dtype(x)) == _BOOL for x in operands)):
        masks = [as_traced(x, _BOOL) if isinstance(x, Value) else np.asarray(x, _BOOL) for x in operands]
        return _named(LOGIC[name], *masks, *[False] * (2 - len(masks)))
    if ufunc is np.divmod:
        return _named("floor_divide", *operands), _named("remainder", *operands)
    if ufunc is np.rint:
        return _named("round", as_traced(operands[0], floating(np.dtype(_dtype(operands[0])))))
    if (op := op_of(ufunc)) is None or op.function is None:
        _refuse(f"use {ufunc.__name__}, which is not one of Kernelbay's elementwise ops", "Do that outside.")
    return op.function(*operands)
