"""The operators and NumPy's protocols, which a traced array and a traced number share."""

import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from kernelbay._dispatch.apply import WEAK
from kernelbay._dispatch.arguments import Symbol
from kernelbay._graph.numbers import Number, combine
from kernelbay._graph.ufuncs import lower


def _operator(ufunc: np.ufunc, python: Callable[..., Any], *, reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        operands = operands[::-1] if reflected else operands
        if all(type(x) in (TracedNumber, bool, *WEAK) for x in operands):
            return combine(python, operands)
        if ufunc in (np.equal, np.not_equal) and isinstance(operands[1], str | None):
            return NotImplemented  # as in `size == "auto"`
        return lower(ufunc, operands)

    return method


def _both_ways(ufunc: np.ufunc, python: Callable[..., Any]) -> tuple[Any, Any]:
    return _operator(ufunc, python), _operator(ufunc, python, reflected=True)


def _numpy() -> Any:
    """Most programs trace only compositions, which need not import this."""
    return import_module("kernelbay._graph.numpy_functions")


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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            return lower(ufunc, inputs)
        return _numpy().call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _numpy().call_function(function, args, kwargs)


class TracedNumber(Number, Value):
    """Arithmetic among numbers stays in Python, and only its outcome goes to the kernel."""

    def __mul__(self, other: Any) -> Any:
        return other * self._pinned() if type(other) in (list, tuple) else super().__mul__(other)

    def __rmul__(self, other: Any) -> Any:
        return other * self._pinned() if type(other) in (list, tuple) else super().__rmul__(other)

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if type(other) in (list, tuple) else super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if type(other) in (list, tuple) else super().__ne__(other)

    __hash__ = Number.__hash__  # type: ignore[assignment]
