"""Runs a route that is a Python function: a composition, a host version, or a version of a custom op."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._base.context import scope, stream_scope, within
from kernelbay._base.dtypes import canonical
from kernelbay._contract.kernels import ArraySpec, Call, Launch
from kernelbay._contract.ops import Op
from kernelbay._contract.structure import Stencil
from kernelbay._execution.direct import fit, hand_back
from kernelbay._execution.operands import ArrayBase, Plan, clean, host_array, is_view
from kernelbay._registry.routes import Function
from kernelbay._runtime import timeline
from kernelbay._runtime.session import Session

_AN_INPUT = "an op never changes its inputs. Take .copy() first."


def function_plan(
    op: Op,
    call: Call,
    session: Session,
    route: Function,
    gives: type[ArrayBase] | None,
    *,
    named: bool = True,
    timed: bool = True,
) -> Plan:
    """`out`, if given, has the result's shape and dtype. `gives` is `None` for NumPy results."""
    on_host = route.name == "host"
    # Such a host version is the device's usual route, so it reads host memory where it is, as a kernel does.
    in_place = on_host and op.runs_on_host and session.direct

    def argument(x: Any, spec: ArraySpec) -> Any:
        if on_host:
            if isinstance(x, ArrayBase):
                x = _in_host_memory(x) if in_place else x._to_host()
            values = fit(x, spec).view()
            values.flags.writeable = False
            return values
        array = x if isinstance(x, ArrayBase) else ArrayBase._from_host(session, fit(x, spec))
        if is_view(array):
            array = array._duplicate()
        return ArrayBase._public._over(array._storage._replace(read_only=_AN_INPUT), spec)

    def result(value: Any, inputs: Sequence[Any]) -> Any:
        """Return a result of the caller's kind that shares no memory with an input."""
        if not isinstance(value, ArrayBase):
            if gives is not None:
                return gives._from_host(session, clean(value, canonical(value.dtype)))
            shared = on_host and any(np.may_share_memory(value, x) for x in inputs)
            # A kernel's result is C-contiguous and writable, and a caller must not see which route ran.
            return value.copy() if shared or (call.outputs and not value.flags.carray) else value
        if gives is None:
            return value._to_host()
        return value._duplicate() if value._storage.read_only or is_view(value) else value

    def run(operands: Sequence[Any], out: Any) -> Any:
        if in_place:  # another thread may detach a view, and then write to the memory that it had
            operands = [x._duplicate() if is_view(x) else x for x in operands]
        inputs = list(map(argument, operands, call.inputs))
        if out is not None and op._traits.updates_out:
            inputs.append(out._to_host().reshape(call.outputs[0].shape))
        queue = session.default if on_host else session.current_queue()
        token = scope.set(within(session.id, named=named))
        try:
            action = route.run
            if timed:
                action = timeline.timed(queue, op.name, "kernel", call.nbytes, action, route=route.name)
            returned = action(*inputs)
        finally:
            scope.reset(token)
        values = _as_declared(op, call, returned, session)
        if out is not None:
            _store(out, values[0])
            return out
        results = [result(value, inputs) for value in values]
        return tuple(results) if len(results) == 1 and isinstance(returned, tuple) else hand_back(results)

    return run


def function_launch(op: Op, call: Call, session: Session, route: Function, *, named: bool) -> Launch:
    """Return the function as a kernel's launch, for a device that works on NumPy arrays."""
    if op._traits.updates_out:  # its host version gets the result as a last input, and writes into that
        return lambda stream, *operands: route.run(*operands)
    plan, count = function_plan(op, call, session, route, None, named=named, timed=False), len(call.inputs)

    def launch(stream: Any, *operands: Any) -> None:
        token = stream_scope.set(None)  # its ops must be done when it returns, as a kernel would be
        try:
            results = plan(operands[:count], None)
        finally:
            stream_scope.reset(token)
        for out, values in zip(
            operands[count:], results if isinstance(results, tuple) else [results], strict=False
        ):
            np.copyto(out, values)

    return launch


def _in_host_memory(x: ArrayBase) -> Any:
    held = x._storage
    if (writer := held.allocation.block.writer) is not None:
        writer.synchronize()
    return held.session.runtime.operand(held.region(), x._spec)


def _as_declared(op: Op, call: Call, returned: Any, session: Session) -> list[Any]:
    """Return what the function gave as a list of arrays, in the shapes and dtypes of the call's outputs."""
    if returned is None or returned is NotImplemented:
        raise TypeError(f"{op.name} returned {returned} on {session.id}. An op returns its results.")
    values: list[Any] = [
        x if isinstance(x, ArrayBase) else host_array(x)
        for x in (returned if isinstance(returned, tuple) else [returned])
    ]
    if not call.outputs:
        return values
    shapes, wanted = [x.shape for x in values], [spec.shape for spec in call.outputs]
    sizes_agree = [x.size for x in values] == [spec.size for spec in call.outputs]
    if shapes != wanted and (isinstance(call.structure, Stencil) or not sizes_agree):
        raise ValueError(f"{op.name} returned the shapes {shapes} on {session.id}, but declares {wanted}")
    return [
        (x if x.dtype == spec.dtype else x.astype(spec.dtype)).reshape(spec.shape)
        for x, spec in zip(values, call.outputs, strict=True)
    ]


def _store(out: Any, value: Any) -> None:
    if not isinstance(out, ArrayBase):
        np.copyto(out, np.asarray(value))
    else:
        out._fill(value if isinstance(value, ArrayBase) else clean(value, out._spec.dtype))
