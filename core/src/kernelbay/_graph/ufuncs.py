"""Records NumPy's ufuncs, and so Python's operators, as the ops that make them up."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbay._array.ufuncs import LOGIC, op_of
from kernelbay._base.dtypes import floating
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.apply import WEAK, apply
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.operands import ArrayBase, host_array
from kernelbay._graph.numbers import Number, combine
from kernelbay._graph.recording import current

_BOOL = np.dtype(bool)


def holds_symbols(x: Any) -> bool:
    return isinstance(x, Symbol) or (isinstance(x, list | tuple) and any(map(holds_symbols, x)))


def settled(x: Any) -> Any:
    """Return an operand as a number or an array, traced or not."""
    if isinstance(x, Symbol | ArrayBase) or type(x) in WEAK:
        return x
    return current().lift(x) if holds_symbols(x) else host_array(x)


def type_of(x: Any) -> Any:
    """Return a dtype, or the type of a weak number."""
    x = x.value if isinstance(x, Number) else x
    return type(x) if type(x) in WEAK else settled(x).dtype


def named(name: str, *operands: Any) -> Any:
    return apply(CATALOG[name], operands, {})


def clip(x: Any, low: Any, high: Any) -> Any:
    if (dtype := np.dtype(type_of(x))).kind in "iu":  # NumPy ignores a bound that the dtype can't reach
        low, high = _within(max, low, np.iinfo(dtype).min), _within(min, high, np.iinfo(dtype).max)
    if low is None and high is None:
        return x if isinstance(x, Number) else current().lift(x).copy()
    x = x if low is None else named("maximum", x, low)
    return x if high is None else named("minimum", x, high)


def _within(pick: Callable[[int, int], int], bound: Any, limit: int) -> Any:
    if isinstance(bound, Number) and type(bound.value) is int:
        return combine(pick, [bound, limit])
    return None if type(bound) is int and pick(bound, limit) == limit else bound


def natural(exponent: Any) -> Any:
    """Return an exponent for integers, unless it is negative. A `Number` is checked at each call."""
    if isinstance(exponent, Number):
        return combine(natural, [exponent])
    # A number may turn out a float in a later call, which is then traced anew.
    if type(exponent) is not float and np.any(np.less(exponent, 0)):
        raise ValueError("integers can't be raised to a negative integer power. Make the exponent a float.")
    return exponent


def _power(base: Any, exponent: Any) -> Any:
    """Small constant powers are written in the first ops, which every backend's formulas know."""
    exponent = settled(exponent)
    dtype = np.power.resolve_dtypes((type_of(base), type_of(exponent), None))[-1]
    is_plain = not isinstance(exponent, Symbol | ArrayBase)
    if dtype.kind in "iu" and (is_plain or isinstance(exponent, Number)):
        exponent = natural(exponent)
    if not is_plain or np.ndim(exponent) or exponent not in (-1, 0.5, 1, 2, 3, 4):
        return named("pow", base, exponent)
    x = current().lift(base, dtype)
    if exponent in (-1, 0.5):
        return named("divide", 1, x) if exponent == -1 else named("sqrt", x)
    if exponent == 1:
        return x.copy()
    square = named("multiply", x, x)
    return square if exponent == 2 else named("multiply", square, x if exponent == 3 else square)


def lower(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    if ufunc in (np.power, np.square, np.positive):
        return _power(operands[0], operands[1] if ufunc is np.power else 2 if ufunc is np.square else 1)
    family, _, name = ufunc.__name__.rpartition("_")
    if name in LOGIC and (family == "logical" or all(np.dtype(type_of(x)) == _BOOL for x in operands)):
        masks = [current().lift(x, _BOOL) for x in operands]
        return named(LOGIC[name], *masks, *[False] * (2 - len(masks)))
    if ufunc is np.divmod:
        return named("floor_divide", *operands), named("remainder", *operands)
    if ufunc is np.rint:
        return named("round", current().lift(operands[0], floating(np.dtype(type_of(operands[0])))))
    if (op := op_of(ufunc)) is None or op.function is None:
        return on_values(ufunc, f"use {ufunc.__name__}, which is not one of Kernelbay's ops", operands, {})
    return op.function(*operands)


def on_values(function: Callable[..., Any], what: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a function that can't be recorded. That is possible unless it gets data from the arguments."""

    def concrete(x: Any) -> Any:
        if isinstance(x, Symbol):
            return x._concrete(f"{what}. Do that outside, and pass the result as an argument")
        return type(x)(map(concrete, x)) if type(x) in (list, tuple) else x

    return function(*map(concrete, args), **{name: concrete(x) for name, x in kwargs.items()})
