"""Arithmetic among a fused function's Python numbers, which is done again in Python at each call.

Where the function needs a number's value, as for a shape or a branch, the number is pinned: the trace then
holds only for calls in which that value is the same.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbay._base.dtypes import comparable
from kernelbay._dispatch.arguments import Symbol
from kernelbay._graph.nodes import ancestors
from kernelbay._graph.recording import NeedsValues, current

_serials = itertools.count()


class Expression:
    """A Python number: `function` of other expressions, the argument at `position`, or a constant."""

    def __init__(
        self,
        value: Any,
        function: Callable[..., Any] | None = None,
        operands: Sequence["Expression"] = (),
        position: int | None = None,
    ) -> None:
        self.value = value
        """What it is while tracing."""
        self.function, self.operands, self.position = function, operands, position
        self.serial = next(_serials)
        self.type_varies: bool = function in (operator.pow, as_int64_or_wider) or any(
            x.type_varies for x in operands
        )
        """Whether other values of the arguments may give it another type, as with `2 ** n`."""


class Number(Symbol):
    """A Python number that depends on the arguments. Its type is that of its value while tracing."""

    def __init__(self, expression: Expression) -> None:
        self.expression, self.value = expression, expression.value

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """With this, `isinstance(n, int)` answers as it does for the number itself."""
        return type(self.value)

    def _pinned(self, convert: Callable[[Any], Any] | None = None) -> Any:
        return current().pin((self if convert is None else combine(convert, [self])).expression)

    def _concrete(self, what: str) -> Any:
        return self._pinned()

    def __bool__(self) -> Any:
        return self._pinned(bool)

    def __index__(self) -> Any:
        return self._pinned(operator.index)

    def __int__(self) -> Any:
        return self._pinned(int)

    def __float__(self) -> Any:
        return self._pinned(float)

    def __complex__(self) -> Any:
        return self._pinned(complex)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._pinned(), dtype)

    def __hash__(self) -> int:
        """Whoever hashes a number is about to keep it, in a cache or an op's options, so it must be real."""
        raise NeedsValues(*[x.position for x in ancestors([self.expression]) if x.position is not None])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        getattr(self.value, name)  # raises before anything is pinned
        return getattr(self._pinned(), name)

    def __round__(self, digits: Any = None) -> Any:
        return combine(round, [self, digits])

    def __floor__(self) -> Any:
        return combine(math.floor, [self])

    def __ceil__(self) -> Any:
        return combine(math.ceil, [self])

    def __trunc__(self) -> Any:
        return combine(math.trunc, [self])

    def __format__(self, spec: str) -> str:
        return format(self._pinned(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"<traced {type(self.value).__name__}, now {self.value!r}>"


def combine(python: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Return `python` of some numbers, of which at least one is a `Number`."""
    current().count_operation()
    parts = [x.expression if isinstance(x, Number) else Expression(x) for x in operands]
    kind = next(type(x) for x in operands if isinstance(x, Number))
    try:
        value = python(*[part.value for part in parts])
    except Exception:
        for part in parts:  # the function may catch this, which is a branch on these values
            current().pin(part)
        raise
    return kind(Expression(value, python, parts))


def as_int64_or_wider(number: int) -> Any:
    return number if -(1 << 63) <= number < 1 << 63 else comparable(number)


def compile_pins(pins: Sequence[Expression], count: int) -> Callable[[list[Any]], bool] | None:
    """Return a function that says whether a call's arguments give the pinned values, if there are any."""
    if not pins:
        return None
    # The text of a float tells -0.0 from 0.0, and makes NaN equal to itself.
    exact = [Expression(repr(x.value), repr, [x]) if type(x.value) in (float, complex) else x for x in pins]
    compute, expected = compile_inputs(exact, count), [x.value for x in exact]

    def holds(arguments: list[Any]) -> bool:
        try:
            return compute(arguments) == expected
        except (ArithmeticError, TypeError, ValueError):  # in a branch that these arguments may not take
            return False

    return holds


def compile_inputs(sources: Sequence[int | Expression], count: int) -> Callable[[list[Any]], list[Any]]:
    """Return a function from a call's `count` arguments to its kernel's inputs. It computes no number twice.

    A source is the position of an array among the arguments, or a number.
    """
    needed = ancestors(x for x in sources if isinstance(x, Expression))
    constants = [x for x in needed if x.function is None and x.position is None]
    computed = [x for x in needed if x.function is not None]
    places = {x: x.position for x in needed} | {x: at for at, x in enumerate(constants + computed, count)}
    known = [x.value for x in constants]
    steps = [(x.function, [places[operand] for operand in x.operands]) for x in computed]
    wanted = [places[x] if isinstance(x, Expression) else x for x in sources]

    def inputs(arguments: list[Any]) -> list[Any]:
        values = arguments + known
        for function, operands in steps:
            values.append(function(*[values[at] for at in operands]))
        return [values[at] for at in wanted]

    return inputs
