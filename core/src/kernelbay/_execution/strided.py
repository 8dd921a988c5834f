"""Runs a kernel on views: in place if it takes their strides, and else on contiguous copies."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kernelbay._base.errors import BackendUnavailableError, translate
from kernelbay._contract.kernels import ArraySpec, Call, Kernel
from kernelbay._contract.layout import Axes, c_strides, reshaped_strides
from kernelbay._contract.ops import CATALOG
from kernelbay._contract.runtime import Region
from kernelbay._execution import inline
from kernelbay._execution.operands import ArrayBase, Plan, is_view, operand_maker
from kernelbay._execution.plans import Request, copied_to_out, kernel_plan, prepared, route_plan
from kernelbay._runtime.layouts import Layout
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import Storage
from kernelbay._runtime.views import pinned

_DETACHED = object()


def negotiate(kernel: Kernel, call: Call, strides: dict[int, Axes], device: str) -> tuple[Call, set[int]]:
    """Return the call to prepare, and the operands that it takes where they are.

    `strides` has those of the operands that are not plainly contiguous, by position among inputs and results.
    """
    specs, result = (*call.inputs, *call.outputs), len(call.inputs)
    offers = [set(strides), set(strides) - {result}] if result in strides else [set(strides)]
    for offer in filter(None, offers):
        steps = tuple(strides[at] if at in offer else c_strides(spec.shape) for at, spec in enumerate(specs))
        strided = Call(call.op, call.inputs, call.outputs, call.options, call.structure, steps)
        try:
            if kernel.takes_strides(strided) and kernel.refuses(strided) is None:
                return strided, offer
        except Exception as error:
            doing = f"checking a call of {call.op}"
            raise translate(error, BackendUnavailableError, doing, device)  # noqa: B904 (it sets the cause)
    return call, set()


def views_plan(request: Request, session: Session, kernel: Kernel) -> Plan:
    """Return the plan for a call with a view among its operands, or as its `out`."""
    op, options, apply, call = request.op, request.options, request.apply, request.call
    if not any(spec.size for spec in call.outputs):
        return route_plan(request, session, kernel)
    updates = op._traits.updates_out
    if isinstance(request.out, ArrayBase) and request.out._spec != call.outputs[0] and not updates:
        return copied_to_out(views_plan(replace(request, out=None), session, kernel), apply)

    result, specs = len(call.inputs), (*call.inputs, *call.outputs)
    examples = [*request.operands, request.out]
    held = {at: x._storage for at, x in enumerate(examples) if isinstance(x, ArrayBase)}
    layouts = {at: place.layout for at, place in held.items() if place.layout is not None}
    call, in_place = choose_operands(kernel, call, layouts, session)
    over = ArrayBase._public._over
    steps: list[tuple[int, Layout, ArraySpec, Callable[[Region], Any] | None]] = []
    for at, layout in layouts.items():
        if at in in_place:
            spec = layout.spec if layout.spec == specs[at] else specs[at]
            steps.append((at, layout, spec, operand_maker(session.runtime, call, at)))
        else:
            spec = ArraySpec(layout.spec.shape, specs[at].dtype)
            steps.append((at, layout, spec, None))
        examples[at] = over(held[at], spec)  # planning looks only at the spec
    scatters = result in layouts and result not in in_place
    out = None if scatters and not updates else examples[result]
    inner = replace(request, call=call, operands=examples[:result], out=out)
    staged = prepared(inner, session, kernel)
    at_once = session.plain and len(in_place) == len(layouts) and inline.suits(staged, inner.operands)
    at_once = at_once and not updates
    plan = staged if at_once else kernel_plan(inner, staged)

    def launch(storages: list[Storage], arrays: list[Any]) -> Any:
        """The kernel's plan gets Arrays of its own, which nothing can detach."""
        made: dict[int, ArrayBase] = {}
        for (at, layout, spec, make), place in zip(steps, storages, strict=True):
            if place.layout is not layout:
                return _DETACHED
            if make is not None:
                if (array := made.get(id(place))) is None or array._spec is not spec:
                    array = made[id(place)] = over(place, spec)
                    array._operand = make(place.region())
                arrays[at] = array
            elif at == result and not updates:
                arrays[at] = None
            else:
                arrays[at] = _copied(over(place, layout.spec), spec, apply)
        out = arrays.pop()
        returned = plan(arrays, out)
        if scatters:
            returned._scatter(storages[-1], returned._storage)
        return returned

    def run(operands: Sequence[Any], out: Any) -> Any:
        arrays = [*operands, out]
        returned = pinned(map(arrays.__getitem__, layouts), launch, arrays)
        if returned is _DETACHED:  # since the plan was looked up, by this call's own write or by a thread
            return apply(op, operands, options, out, None)
        return returned if out is None else out

    return inline.inline_views_plan(staged, inner.operands, out, run) if at_once else run


def has_views(request: Request) -> bool:
    return is_view(request.out) or any(map(is_view, request.operands))


def choose_operands(
    kernel: Kernel, call: Call, layouts: dict[int, Layout], session: Session
) -> tuple[Call, set[int]]:
    """Return the call to prepare for views at these positions, and those of them that need no copy."""
    specs = (*call.inputs, *call.outputs)
    plain, strides = set(), {}
    for at, layout in layouts.items():
        spec = specs[at]
        if layout.spec.dtype != spec.dtype:
            continue
        if layout.contiguous and session.direct:  # such kernels get NumPy arrays at any address anyway
            plain.add(at)
        elif layout.contiguous:  # other kernels may rely on an operand that starts with its memory
            strides[at] = c_strides(spec.shape)
        elif (steps := reshaped_strides(layout.spec.shape, layout.strides, spec.shape)) is not None:
            strides[at] = steps
    call, taken = negotiate(kernel, call, strides, session.id)
    return call, plain | taken


def _copied(view: ArrayBase, spec: ArraySpec, apply: Callable[..., Any]) -> Any:
    if view._spec.dtype == spec.dtype:
        return view._duplicate()
    return apply(CATALOG["astype"], (view,), {"dtype": spec.dtype}, None, None)
