"""The one path of every op: a look-up by signature, then the plan. A warm call fires no hook."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from numpy import ndarray

from kernelbay._base.bounded import remember
from kernelbay._base.compiles import stand_ins_allowed
from kernelbay._base.context import scope
from kernelbay._base.lifecycle import when_stale
from kernelbay._contract.ops import Op
from kernelbay._devices.device import spec_text
from kernelbay._dispatch.arguments import Symbol
from kernelbay._dispatch.dry_run import DryRun
from kernelbay._dispatch.planning import make_plan
from kernelbay._execution.mapped import apart_from
from kernelbay._execution.operands import ArrayBase, Plan, host_array, is_view
from kernelbay._runtime.layouts import Layout
from kernelbay._runtime.views import before_write

WEAK = (int, float, complex)
Handler: TypeAlias = Callable[[Op, Sequence[Any], Mapping[str, Any], Any, Any], Any]

_PLANS_KEPT = 2048

_handlers: list[tuple[Callable[[Any], bool], Handler]] = []
_plans: dict[tuple[Any, ...], Plan] = {}
_current_scope, _stand_ins_allowed = scope.get, stand_ins_allowed.get


def register_handler(accepts: Callable[[Any], bool], handler: Handler) -> None:
    """Send each call with an operand that `accepts` picks to `handler`, which takes `apply`'s arguments."""
    _handlers.append((accepts, handler))


@when_stale
def _forget_plans() -> None:
    # A new dict rather than clear(), so that a plan being made right now goes into the old one.
    global _plans
    _plans = {}


def _forget_plan(key: tuple[Any, ...]) -> None:
    _plans.pop(key, None)


def forget_plans_of(op: Op) -> None:
    plans = _plans
    for key in plans.copy():
        if key[0] is op:
            plans.pop(key, None)


def apply(
    op: Op, operands: Sequence[Any], options: Mapping[str, Any], out: Any = None, device: Any = None
) -> Any:
    """Run an `Op`: check the call, choose a device and a route, and return the results.

    The work of checking and choosing is done once for each set of shapes, dtypes and options. So options
    must be hashable, and those that compare equal must mean the same, as `1` and `1.0` then do. Pass on
    the caller's `out` and `device` as they are.

    >>> from kernelbay.plugin import ArraySpec, Call, Op, apply
    >>> def signature(x, by=1):
    ...     return Call("acme.shift", (x,), (x,), {"by": by})
    >>> shift = Op(
    ...     name="acme.shift",
    ...     signature=signature,
    ...     typical=lambda dtype: signature(ArraySpec((8,), dtype)),
    ...     composition=lambda call, x: x + call.options["by"],
    ... )
    >>> apply(shift, [np.arange(3)], {"by": 10})
    array([10, 11, 12])
    """
    key: tuple[Any, ...] = (op, device, _current_scope(), _stand_ins_allowed())
    if options:
        key += (*options, *options.values())
    target = out
    if out is not None:
        if isinstance(out, ndarray):
            target = out if type(out) is ndarray else host_array(out)
            key += (None, target.dtype, target.shape, target.flags.num, None)
            if target.base is not None and type(device) is not DryRun:
                operands = apart_from(target, operands)
        elif isinstance(out, ArrayBase):
            held = out._storage
            held.check_writable()
            key += (None, held.allocation.session, out._spec.dtype, out._spec.shape, held.layout, None)
    for x in operands:
        if type(x) is ndarray:
            key += (x.dtype, x.shape, x.flags.num)
        elif isinstance(x, ArrayBase):
            held = x._storage
            key += (held.allocation.session, x._spec.dtype, x._spec.shape, held.layout)
        elif type(x) in WEAK and op._elementwise:
            key += (type(x),)
        else:
            for accepts, handler in _handlers:
                if accepts(x):
                    return handler(op, operands, options, out, device)
            operands, x = _converted(operands, x, None if type(device) is DryRun else target)
            key += (x.dtype, x.shape, x.flags.num)
    if out is not None and not isinstance(out, (ndarray, ArrayBase)):
        if isinstance(out, Symbol):
            return next(run for accepts, run in _handlers if accepts(out))(op, operands, options, out, device)
        raise TypeError(f"out must be a NumPy array or a kernelbay Array, not {type(out).__name__}")
    plans = _plans
    try:
        plan = plans.get(key)
    except TypeError as error:
        if device is not None and not isinstance(device, DryRun):
            spec_text(device)  # a list of specs is the likely cause
        raise TypeError(f"the options of {op.name} must be hashable, but are {dict(options)}") from error
    if plan is None:
        plan = make_plan(op, operands, options, target, device, apply, partial(_forget_plan, key))
        if list(map(type, key)).count(Layout) != sum(map(is_view, (*operands, out))):
            return apply(op, operands, options, out, device)  # another thread has just detached a view
        remember(plans, key, plan, _PLANS_KEPT)
    if out is None:
        return plan(operands, None)
    if target is out:
        # An op that writes only a part of `out` leaves the views to its caller, who knows which part.
        viewed = type(out) is not ndarray and out._storage.allocation.views is not None
        if viewed and type(device) is not DryRun and not op._traits.updates_out:
            before_write(out, out._storage)
        return plan(operands, out)
    plan(operands, target)
    return out


def apply_to_pair(op: Op, a: ArrayBase, b: ArrayBase) -> Any:
    """Run an operator on two Arrays. This writes out `apply`'s key, which saved about 0.2 µs of 4.5."""
    left, right, first, second = a._storage, b._storage, a._spec, b._spec
    key = (
        op, None, _current_scope(), _stand_ins_allowed(),
        left.allocation.session, first.dtype, first.shape, left.layout,
        right.allocation.session, second.dtype, second.shape, right.layout,
    )  # fmt: skip
    plan = _plans.get(key)
    return apply(op, (a, b), {}) if plan is None else plan((a, b), None)


def _converted(operands: Sequence[Any], data: Any, out: Any) -> tuple[list[Any], Any]:
    """Return the operands with the first that is `data` as a plain ndarray, and that ndarray."""
    values = host_array(data)
    if type(out) is ndarray and out.base is not None:
        (values,) = apart_from(out, [values])
    converted = list(operands)
    converted[next(at for at, x in enumerate(operands) if x is data)] = values
    return converted, values
