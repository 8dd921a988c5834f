"""Python's operators and NumPy's ufuncs on Arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from kernelbay._base.dtypes import canonical
from kernelbay._base.errors import NotSupportedError
from kernelbay._contract.ops import CATALOG, FIRST_OPS
from kernelbay._devices.device import Device
from kernelbay._dispatch.apply import WEAK, apply, apply_to_pair
from kernelbay._execution.operands import ArrayBase, clean, host_array, is_lazy
from kernelbay._runtime.views import ELEMENT, before_write

_OP_NAMES = {"absolute": "abs", "conjugate": "conj"}
_OPERANDS = (ArrayBase, np.ndarray, np.generic, int, float, complex, list, tuple)
_NO_OPTIONS: dict[str, Any] = {}
LOGIC = {"and": "minimum", "or": "maximum", "xor": "not_equal", "not": "equal", "invert": "equal"}
"""The ops that do the work of NumPy's `bitwise_` and `logical_` ufuncs on masks. The last two take False."""


@functools.lru_cache(256)
def op_for(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """Return the function of the op that has a ufunc's name, unless the ufunc is another library's."""
    op = CATALOG.get(_OP_NAMES.get(ufunc.__name__, ufunc.__name__))
    return op.function if op and op.name in FIRST_OPS and getattr(np, ufunc.__name__, None) is ufunc else None


def _on_host(
    function: Callable[..., Any], inputs: Sequence[Any], options: dict[str, Any], *, at: bool
) -> Any:
    """Run a ufunc's method on host copies, and write back the Arrays that it changes."""
    targets = (inputs[0],) if at else options.get("out", ())
    copies: dict[int, Any] = {}

    def host(x: Any) -> Any:
        if isinstance(x, ArrayBase) and id(x) not in copies:
            copies[id(x)] = x._to_host()
        return copies.get(id(x), x)

    written = [x for x in targets if isinstance(x, ArrayBase)]
    for target in written:
        target._storage.check_writable()
    options = {
        name: tuple(map(host, value)) if name == "out" else host(value) for name, value in options.items()
    }
    results = function(*map(host, inputs), **options)
    for target in written:
        before_write(target, target._storage)
        target._fill(host(target))
    originals = {id(host(target)): target for target in written}
    if isinstance(results, tuple):
        return tuple(originals.get(id(result), result) for result in results)
    return originals.get(id(results), results)


def _equivalent(ufunc: np.ufunc, operands: Sequence[Any]) -> tuple[str, Sequence[Any]] | None:
    """Return the op and the operands that give an operator's result in this case, if there are any."""
    kinds = [x._spec.dtype.kind if isinstance(x, ArrayBase) else type(x) for x in operands]
    if ufunc is np.power and kinds in (["f", float], ["f", int], ["i", int], ["u", int]):
        x, exponent = operands
        return ("multiply", (x, x)) if exponent == 2 else ("sqrt", (x,)) if exponent == 0.5 else None
    if (name := LOGIC.get(ufunc.__name__.rpartition("_")[2])) and set(kinds) <= {"b", bool}:
        return name, (*operands, False)[:2]
    return None


def _without_op(ufunc: np.ufunc, own: ArrayBase, operands: Sequence[Any], out: Any) -> Any:
    session = own._storage.session
    if (same := _equivalent(ufunc, operands)) and Device(session.record).supports(same[0], own._spec.dtype):
        return apply(CATALOG[same[0]], same[1], {}, out)
    for x in operands:
        if isinstance(x, np.ndarray):
            host_array(x)  # refuses a masked array
        if isinstance(x, ArrayBase) and x._storage.session.id != session.id:
            raise ValueError(
                f"got arrays on {session.id} and {x._storage.session.id}. Move one with to_device()."
            )
    result = _on_host(ufunc, operands, {} if out is None else {"out": (out,)}, at=False)
    if out is not None:
        return out
    if (dtype := canonical(result.dtype)) not in session.record.capabilities.dtypes:
        raise NotSupportedError(
            f"{ufunc.__name__} gives {dtype}, which {session.id} can't hold. Use astype()."
        )
    return own._from_host(session, clean(result, dtype))


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda self: op(self) if (op := op_for(ufunc)) else _without_op(ufunc, self, (self,), None)


def _binary(ufunc: np.ufunc, *, reflected: bool = False, in_place: bool = False) -> Callable[[Any, Any], Any]:
    name, plain = ufunc.__name__, not (reflected or in_place)
    rebinding = _binary(ufunc) if in_place else None

    def method(self: ArrayBase, other: Any) -> Any:
        if rebinding and self._storage.read_only is ELEMENT:  # so `total = x[0]; total += 1` leaves x alone
            return rebinding(self, other)
        if type(other) is type(self) or type(other) in WEAK:
            # An elementwise op's function only calls `apply`, so a small call can skip it.
            declared = CATALOG.get(name) if name in FIRST_OPS else None
            if declared is not None and declared._elementwise:
                if plain and type(other) is type(self):
                    return apply_to_pair(declared, self, other)
                operands = (other, self) if reflected else (self, other)
                return apply(declared, operands, _NO_OPTIONS, self if in_place else None)
        op = op_for(ufunc)
        if not isinstance(other, _OPERANDS):
            if in_place and hasattr(other, "__array__"):  # or Python would quietly rebind instead
                return method(self, np.asarray(other))
            if op is None or not is_lazy(other):
                return NotImplemented
        if op is None:
            operands = (other, self) if reflected else (self, other)
            return _without_op(ufunc, self, operands, self if in_place else None)
        return op(other, self) if reflected else op(self, other, out=self) if in_place else op(self, other)

    return method


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[[Any, Any], Any], ...]:
    return _binary(ufunc), _binary(ufunc, reflected=True), _binary(ufunc, in_place=True)


class Operators(ArrayBase):
    """An operator gives an Array. One that no op can do, such as `%`, goes through the host."""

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
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __neg__, __abs__, __invert__ = _unary(np.negative), _unary(np.absolute), _unary(np.invert)

    def __pos__(self) -> Self:
        return self._duplicate()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        op = op_for(ufunc)
        if op is not None and method == "__call__" and options.keys() <= {"out"}:
            return op(*inputs, out=options.get("out", (None,))[0])
        return _on_host(getattr(ufunc, method), inputs, options, at=method == "at")
