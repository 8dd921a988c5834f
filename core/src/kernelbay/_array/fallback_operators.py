"""The operators that fall back on NumPy: `** // % & | ^ ~ << >>`.

They work on every backend, whatever the fallback policy. A device that has no kernel for one runs NumPy on
host copies.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array.ufuncs import LOGIC, on_host, op_of
from kernelbay._base.dtypes import canonical
from kernelbay._base.errors import NotSupportedError
from kernelbay._base.lifecycle import when_stale
from kernelbay._contract.kernels import ArraySpec, Kernel
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._dispatch.apply import WEAK, apply
from kernelbay._execution.operands import ArrayBase, clean, host_array
from kernelbay._registry.records import DeviceRecord
from kernelbay._registry.routes import find_route, supports

_NO_OPTIONS: dict[str, Any] = {}

_chosen: dict[tuple[Any, ...], Op | None] = {}
"""By the ufunc, the device's id and the operands' types. `None` stands for the host."""
when_stale(_chosen.clear)


def operate(ufunc: np.ufunc, own: ArrayBase, operands: Sequence[Any], out: ArrayBase | None) -> Any:
    """Apply an operator, of whose operands `own` is one."""
    if ufunc is np.power:
        if (simpler := _simpler_power(*operands)) and (op := _op_for(simpler[0], own, simpler[1])):
            return apply(op, simpler[1], _NO_OPTIONS, out)
        if _op_for(ufunc, own, operands) and _has_negative_power(*operands):
            return _through_host(ufunc, own, operands, out)  # where NumPy raises, which a kernel can't
    if (op := _op_for(ufunc, own, operands)) is None:
        return _through_host(ufunc, own, operands, out)
    return apply(op, (own, False) if op.name == "equal" else operands, _NO_OPTIONS, out)


def _simpler_power(base: Any, exponent: Any) -> tuple[np.ufunc, tuple[Any, ...]] | None:
    """As with an ndarray, `x**2` is a product and `x**0.5` a square root."""
    kinds = "fiu" if type(exponent) is int else "f" if type(exponent) is float else None
    if kinds is None or base._spec.dtype.kind not in kinds:
        return None
    return (np.multiply, (base, base)) if exponent == 2 else (np.sqrt, (base,)) if exponent == 0.5 else None


def _has_negative_power(base: Any, exponent: Any) -> bool:
    """Say whether an integer is raised to a negative integer. With an Array of those, this waits for it."""
    kind = _kind(exponent)
    if kind != "i" or _kind(base) not in "biu":
        return False
    if not isinstance(exponent, ArrayBase):
        return bool(exponent < 0 if type(exponent) is int else (np.asarray(exponent) < 0).any())
    if not exponent._spec.size:
        return False
    least: Any = CATALOG["min"].function
    return bool(least(exponent)._to_host() < 0)


def _type(x: Any) -> Any:
    """Return a dtype, or the type of a weak number."""
    if isinstance(x, ArrayBase):
        return x._spec.dtype
    return type(x) if type(x) in WEAK else np.asarray(x).dtype


def _kind(x: Any) -> str:
    kind: str = np.dtype(_type(x)).kind
    return kind


def _op_for(ufunc: np.ufunc, own: ArrayBase, operands: Sequence[Any]) -> Op | None:
    session = own._storage.session
    key: tuple[Any, ...] = (ufunc, session.id)
    for x in operands:  # a dtype equals the type `float`, so each has a flag beside it
        key += (True, x._spec.dtype) if isinstance(x, ArrayBase) else (False, type(x) in WEAK, _type(x))
    try:
        return _chosen[key]
    except KeyError:
        op = _chosen[key] = _choose(ufunc, operands, session.record)
        return op


def _choose(ufunc: np.ufunc, operands: Sequence[Any], device: DeviceRecord) -> Op | None:
    if (op := op_of(ufunc)) is not None and _has_kernel(op, operands, device):
        return op
    name = LOGIC.get(ufunc.__name__.rpartition("_")[2])
    on_masks = all(_kind(x) == "b" for x in operands)
    return CATALOG[name] if name and on_masks and supports(CATALOG[name], np.dtype(bool), device) else None


def _has_kernel(op: Op, operands: Sequence[Any], device: DeviceRecord) -> bool:
    """Say whether the device runs the op, and the conversions before it, with no fallback."""
    types = map(_type, operands)
    try:
        call = op.signature(*(t if isinstance(t, type) else ArraySpec((8,), canonical(t)) for t in types))
    except TypeError:  # NumPy either raises its own error, or takes a dtype that ops don't
        return False
    converted = [
        x._spec.dtype
        for x, spec in zip(operands, call.inputs, strict=True)
        if isinstance(x, ArrayBase) and x._spec.dtype != spec.dtype
    ]
    converts = all(supports(CATALOG["astype"], dtype, device) for dtype in converted)
    return converts and isinstance(find_route(op, call, device), Kernel)


def _through_host(ufunc: np.ufunc, own: ArrayBase, operands: Sequence[Any], out: Any) -> Any:
    session = own._storage.session
    for x in operands:
        if isinstance(x, np.ndarray):
            host_array(x)  # refuses a masked array
        if isinstance(x, ArrayBase) and x._storage.session.id != session.id:
            raise ValueError(
                f"got arrays on {session.id} and {x._storage.session.id}. Move one with to_device()."
            )
    result = on_host(ufunc, operands, {} if out is None else {"out": (out,)}, at=False)
    if out is not None:
        return out
    if (dtype := canonical(result.dtype)) not in session.record.capabilities.dtypes:
        raise NotSupportedError(
            f"{ufunc.__name__} gives {dtype}, which {session.id} can't hold. Use astype()."
        )
    return own._from_host(session, clean(result, dtype))
