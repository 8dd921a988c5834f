"""Builds the plan that runs a call on a device that has been chosen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbay._base.compiles import stand_ins_allowed
from kernelbay._base.dtypes import DType
from kernelbay._base.errors import CompileError
from kernelbay._contract.kernels import ArraySpec, Call, Kernel, Launch
from kernelbay._contract.layout import is_strided, spreads
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._contract.runtime import Runtime
from kernelbay._execution import inline, stand_ins
from kernelbay._execution.direct import direct_plan, hand_back
from kernelbay._execution.functions import function_plan
from kernelbay._execution.operands import ArrayBase, Plan, clean, is_clean
from kernelbay._execution.staged import StagedPlan, scalars_by_value
from kernelbay._registry.routes import Function, GraphKernel, Route
from kernelbay._runtime.session import Session

Apply = Callable[[Op, Sequence[Any], Mapping[str, Any], Any, Any], Any]


class Withdrawn(CompileError):
    """A kernel found its compiler broken only as it was prepared, and refuses the call from now on."""


@dataclass(frozen=True)
class Request:
    """One call. A plan must not hold on to this, or the cache would keep its arrays alive."""

    op: Op
    call: Call
    operands: Sequence[Any]
    options: Mapping[str, Any]
    out: Any
    apply: Apply
    """Dispatch itself, for the conversions that a call needs."""
    array_type: type[ArrayBase] | None
    named: bool = True
    """Whether the program named the device, which promises the same bits from every such call."""
    forget: Callable[[], None] = lambda: None
    """Drops this call's plan from the cache, so that the next such call is planned anew."""


class Replay(GraphKernel, ABC):
    """A graph's kernel. Its tasks need stand-ins, the pool and the streams, so it makes its own plan."""

    @abstractmethod
    def stage(self, request: Request, session: Session) -> StagedPlan:
        """As `prepared`."""

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        raise TypeError(f"{call.op} is a whole graph, which only dispatch can prepare")


def route_plan(request: Request, session: Session, route: Route) -> Plan:
    op, call, array_type = request.op, request.call, request.array_type
    if call.outputs and all(spec.size == 0 for spec in call.outputs):
        return with_out(request, lambda _: empty_plan(call, session, array_type))
    if not isinstance(route, Function):
        return kernel_plan(request, prepared(request, session, route))
    plan = function_plan(op, call, session, route, array_type, named=request.named)
    if route.name != "host":
        plan = _with_conversions(request, plan)
    if call.outputs:
        return with_out(request, lambda _: plan)
    return plan if request.out is None else copied_to_out(plan, request.apply)


def prepared(request: Request, session: Session, kernel: Kernel, flops: float | None = None) -> StagedPlan:
    """Return the plan that serves any operands which have the call's dtypes.

    `flops` is the work by which to judge whether to compile, if that is not the call's own.
    """
    if isinstance(kernel, Replay):
        return kernel.stage(request, session)
    op, call = request.op, request.call
    try:
        if not request.named or stand_ins_allowed.get():
            kernel = kernel.for_automatic_call(call)
        kernel, by_value = scalars_by_value(kernel, call, session, request.operands)
        try:
            launch = stand_ins.prepare(op, call, session, kernel, named=request.named, flops=flops)
        except CompileError as error:
            if kernel.refuses(call) is not None:
                raise Withdrawn(str(error)) from error
            raise
        scratch = kernel.scratch(call)
    except Exception as error:
        raise session.translate(error, CompileError, f"preparing {op.name}")  # noqa: B904 (it sets the cause)
    return StagedPlan(op, call, session, launch, scratch, request.array_type, by_value)


def kernel_plan(request: Request, staged: StagedPlan) -> Plan:
    """Return the quickest plan that runs `staged`'s kernel on operands like the request's."""
    op, call, array_type = request.op, request.call, request.array_type
    session, launch, scratch = staged.session, staged.launch, staged.scratch

    def build(out: Any) -> Plan:
        if session.direct and not (array_type or any(isinstance(x, ArrayBase) for x in request.operands)):
            return direct_plan(op, call, session, launch, scratch, request.operands, out)
        if inline.suits(staged, request.operands, several=op._traits.whole_graph is not None):
            return inline.inline_plan(staged, request.operands, out)
        as_declared = [getattr(x, "_spec", None) for x in request.operands] == list(call.inputs)
        if as_declared and array_type and out is None and not scratch and len(call.outputs) == 1:
            return staged.on_arrays
        if (wanted := _conversions(request)) and session.direct:
            converted = [
                ArrayBase._over(x._storage, ArraySpec(x._spec.shape, wanted[at])) if at in wanted else x
                for at, x in enumerate(request.operands)
            ]  # planning looks only at their specs
            if inline.suits(staged, converted):
                return _with_conversions(request, inline.inline_plan(staged, converted, out))
        return _with_conversions(request, staged)

    return with_out(request, build)


def _conversions(request: Request) -> dict[int, DType]:
    return {
        position: spec.dtype
        for position, (x, spec) in enumerate(zip(request.operands, request.call.inputs, strict=True))
        if isinstance(x, ArrayBase) and x._spec.dtype != spec.dtype
    }


def _with_conversions(request: Request, plan: Plan) -> Plan:
    apply, wanted = request.apply, _conversions(request)

    def run(operands: Sequence[Any], out: Any) -> Any:
        inputs = list(operands)
        for position, dtype in wanted.items():
            inputs[position] = apply(CATALOG["astype"], (inputs[position],), {"dtype": dtype}, None, None)
        return plan(inputs, out)

    return run if wanted else plan


def with_out(request: Request, build: Callable[[Any], Plan]) -> Plan:
    """Let the kernel write `out` itself if it can, and else copy the result into it."""
    out, result = request.out, request.call.outputs[0]
    if out is None or request.op._traits.updates_out:
        return build(out)
    if isinstance(out, ArrayBase):
        fits = out._spec == result
    else:
        fits = out.shape == result.shape and is_clean(out, result.dtype)
        fits = fits or is_strided(request.call, len(request.call.inputs))
    return build(out) if fits else copied_to_out(build(None), request.apply)


def copied_to_out(plan: Plan, apply: Apply) -> Plan:
    def run(operands: Sequence[Any], out: Any) -> Any:
        result = plan(operands, None)
        if not isinstance(result, np.ndarray | np.generic | ArrayBase):
            raise TypeError("out= needs an op with one result")
        if isinstance(out, np.ndarray):
            np.copyto(out, np.asarray(result))
        elif not isinstance(result, ArrayBase) or not spreads(result._spec.shape, out._spec.shape):
            raise ValueError(f"the result has the shape {np.asarray(result).shape}, but out has {out.shape}")
        elif not np.can_cast(result._spec.dtype, out.dtype, "same_kind"):
            raise TypeError(f"the result is {result._spec.dtype}, which can't be cast to out's {out.dtype}")
        elif result._spec.shape == out._spec.shape:
            apply(CATALOG["astype"], (result,), {"dtype": out._spec.dtype}, out, None)
        else:
            out[...] = result
        return out

    return run


def empty_plan(call: Call, session: Session, array_type: type[ArrayBase] | None) -> Plan:
    def run(operands: Sequence[Any], out: Any) -> Any:
        for x, spec in zip(operands, call.inputs, strict=True):
            if isinstance(x, int):
                clean(x, spec.dtype)  # out of range is an error here too
        if out is not None:
            return out
        if array_type is None:
            return hand_back([np.empty(spec.shape, spec.dtype) for spec in call.outputs])
        return hand_back([array_type._empty(session, spec) for spec in call.outputs])

    return run
