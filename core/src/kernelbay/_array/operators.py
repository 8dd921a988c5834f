"""Python's operators and NumPy's ufuncs on Arrays."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kernelbay._array.fallback_operators import operate
from kernelbay._array.ufuncs import first_op_of, on_host, op_of
from kernelbay._contract.ops import CATALOG, FIRST_OPS
from kernelbay._dispatch.apply import WEAK, apply, apply_to_pair
from kernelbay._execution.operands import ArrayBase, is_lazy
from kernelbay._runtime.views import ELEMENT

_OPERANDS = (ArrayBase, np.ndarray, np.generic, int, float, complex, list, tuple)
_NO_OPTIONS: dict[str, Any] = {}


def _binary(ufunc: np.ufunc, *, reflected: bool = False, in_place: bool = False) -> Callable[[Any, Any], Any]:
    name, plain = ufunc.__name__, not (reflected or in_place)
    rebinding = _binary(ufunc) if in_place else None
    first = name in FIRST_OPS

    def method(self: ArrayBase, other: Any) -> Any:
        if rebinding and self._storage.read_only is ELEMENT:  # so `total = x[0]; total += 1` leaves x alone
            return rebinding(self, other)
        if first and (type(other) is type(self) or type(other) in WEAK):
            # An elementwise op's function only calls `apply`, so a small call can skip it.
            declared = CATALOG[name]
            if declared._elementwise:
                if plain and type(other) is type(self):
                    return apply_to_pair(declared, self, other)
                operands = (other, self) if reflected else (self, other)
                return apply(declared, operands, _NO_OPTIONS, self if in_place else None)
        if not (ordinary := isinstance(other, _OPERANDS)):
            if in_place and hasattr(other, "__array__"):  # or Python would quietly rebind instead
                return method(self, np.asarray(other))
            if not is_lazy(other):
                return NotImplemented
        operands, out = (other, self) if reflected else (self, other), self if in_place else None
        if ordinary and not first:
            return operate(ufunc, self, operands, out)
        declaration: Any = op_of(ufunc)
        return declaration.function(*operands, out=out)

    return method


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[[Any, Any], Any], ...]:
    return _binary(ufunc), _binary(ufunc, reflected=True), _binary(ufunc, in_place=True)


class Operators(ArrayBase):
    """An operator gives an Array, and runs on its device."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)

    def __divmod__(self, other: Any) -> Any:
        quotient = self.__floordiv__(other)
        return NotImplemented if quotient is NotImplemented else (quotient, self.__mod__(other))

    def __rdivmod__(self, other: Any) -> Any:
        quotient = self.__rfloordiv__(other)
        return NotImplemented if quotient is NotImplemented else (quotient, self.__rmod__(other))

    def __neg__(self) -> Any:
        return apply(CATALOG["negative"], (self,), _NO_OPTIONS)

    def __abs__(self) -> Any:
        return apply(CATALOG["abs"], (self,), _NO_OPTIONS)

    def __invert__(self) -> Any:
        return operate(np.invert, self, (self,), None)

    def __pos__(self) -> Self:
        return self._duplicate()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        op = first_op_of(ufunc)
        if op is not None and op.function and method == "__call__" and options.keys() <= {"out"}:
            return op.function(*inputs, out=options.get("out", (None,))[0])
        return on_host(getattr(ufunc, method), inputs, options, at=method == "at")
