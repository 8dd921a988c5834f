"""Runs a kernel on Arrays in host memory at once, in the calling thread.

Every microsecond of a small call on CPU Arrays is spent here, so this does by hand what the storage, the
pool and the queue would each do in a call of their own. It leaves all that is unusual to the staged plan.
"""

from collections.abc import Callable, Sequence
from typing import Any

from numpy import array, ndarray

from kernelbay._base.context import stream_scope
from kernelbay._base.errors import LaunchError
from kernelbay._contract.kernels import ArraySpec
from kernelbay._execution.direct import fit
from kernelbay._execution.operands import ArrayBase, Plan
from kernelbay._execution.small import array_maker
from kernelbay._execution.staged import StagedPlan
from kernelbay._runtime import timeline
from kernelbay._runtime.layouts import layout_of
from kernelbay._runtime.memory.spares import LARGEST_SPARE
from kernelbay._runtime.storage import Storage
from kernelbay._runtime.views import pinned

_entered_stream = stream_scope.get


def suits(staged: StagedPlan, operands: Sequence[Any], *, several: bool = False) -> bool:
    """`several` allows more than one result, which only `inline_plan` can make."""
    call = staged.call
    pairs = zip(operands, call.inputs, strict=True)
    return (
        staged.session.direct
        and staged.array_type is not None
        and not staged.scratch
        and not timeline.recorders  # every plan is made anew when a profile starts or ends
        and (several or len(call.outputs) == 1)
        and all(0 < spec.nbytes <= LARGEST_SPARE for spec in call.outputs)
        and all(x._spec.dtype == spec.dtype for x, spec in pairs if isinstance(x, ArrayBase))
    )


def inline_plan(staged: StagedPlan, operands: Sequence[Any], out: Any) -> Plan:
    session, launch, name = staged.session, staged.launch, staged.op.name
    new_result = _result_maker(staged)
    more = [array_maker(session, staged.array_type, x.shape, x.dtype) for x in staged.call.outputs[1:]]
    unfit = [
        (position, _fitter(x, spec))
        for position, (x, spec) in enumerate(zip(operands, staged.call.inputs, strict=True), 1)
        if not isinstance(x, ArrayBase) or x._spec.shape != spec.shape
    ]
    may_write_input = staged.op._elementwise

    def run(operands: Sequence[Any], out: Any) -> Any:
        if _entered_stream() is not None:
            return staged(operands, out)
        arguments: list[Any] = [None]  # the default stream
        for x in operands:
            if unfit and not isinstance(x, ArrayBase):
                arguments.append(x)
                continue
            held = x._storage.allocation._held
            if not held or held[0].writer is not None:
                return staged(operands, out)
            if x._operand is None:
                x._operand = session.runtime.operand(x._storage.region(), x._spec)
            arguments.append(x._operand)
        if unfit:
            for position, make_fit in unfit:
                arguments[position] = make_fit(arguments[position])
        if out is None:
            out = new_result()
        arguments.append(out._operand)
        if more:
            out = (out, *[make() for make in more])
            arguments += [x._operand for x in out[1:]]
        try:
            launch(*arguments)
        except Exception as error:
            raise session.translate(error, LaunchError, name)  # noqa: B904 (it sets the cause)
        return out

    def run_into(operands: Sequence[Any], out: Any) -> Any:
        allocation = out._storage.allocation
        block = allocation.block
        if block.uses or block.shared:
            return staged(operands, out)
        for x in operands:
            if x is out:
                if not may_write_input:
                    return staged(operands, out)
            elif isinstance(x, ArrayBase) and x._storage.allocation is allocation:
                return staged(operands, out)
        if out._operand is None:
            out._operand = session.runtime.operand(out._storage.region(), out._spec)
        try:
            return run(operands, out)
        finally:
            block.known = None

    return run if out is None else run_into


def inline_views_plan(staged: StagedPlan, operands: Sequence[Any], out: Any, otherwise: Plan) -> Plan:
    """The same for a call with views, all of which the kernel takes where they are, in `plain` memory."""
    session, launch, name, call = staged.session, staged.launch, staged.op.name, staged.call
    new_result, may_write_input = _result_maker(staged), staged.op._elementwise
    places, steps, unfit = [], [], []
    for at, (x, spec) in enumerate(zip((*operands, out), (*call.inputs, *call.outputs), strict=True)):
        if isinstance(x, ArrayBase):
            places.append(at)
            layout, lead, strides = x._storage.layout, 0, None
            if layout is not None and not layout.contiguous and call.strides is not None:
                wanted = layout_of(spec.shape, call.strides[at], spec.dtype)
                lead, strides = wanted.lead, wanted.byte_strides
            steps.append((at, layout, spec.shape, spec.dtype, lead, strides))
        elif at < len(operands):
            unfit.append((at, _fitter(x, spec)))

    def attempt(storages: list[Storage], arguments: list[Any]) -> Any:
        """Return `None` if the call has to wait for a queue, or a view has been detached."""
        for (at, layout, shape, dtype, lead, strides), held in zip(steps, storages):  # noqa: B905 (it is slow)
            blocks = held.allocation._held
            if held.layout is not layout or not blocks or blocks[0].writer is not None:
                return None
            result = arguments[at]
            arguments[at] = ndarray(shape, dtype, blocks[0].memory, held.offset + lead, strides)
        for at, make_fit in unfit:
            arguments[at] = make_fit(arguments[at])
        if arguments[-1] is None:
            result = new_result()
            arguments[-1] = result._operand
        try:
            launch(None, *arguments)
        except Exception as error:
            raise session.translate(error, LaunchError, name)  # noqa: B904 (it sets the cause)
        return result

    def run(operands: Sequence[Any], out: Any) -> Any:
        if _entered_stream() is None:
            arguments = [*operands, out]
            if (result := pinned(map(arguments.__getitem__, places), attempt, arguments)) is not None:
                return result
        return otherwise(operands, out)

    def run_into(operands: Sequence[Any], out: Any) -> Any:
        block = out._storage.allocation.block
        if block.uses or block.shared or _may_be_overwritten(operands, out, may_write_input):
            return otherwise(operands, out)
        try:
            return run(operands, out)
        finally:
            block.known = None

    return run if out is None else run_into


def _may_be_overwritten(operands: Sequence[Any], out: ArrayBase, may_write_input: bool) -> bool:
    for x in operands:
        if x is out:
            if not may_write_input:
                return True
        elif isinstance(x, ArrayBase) and x._storage.allocation is out._storage.allocation:
            return True
    return False


def _result_maker(staged: StagedPlan) -> Callable[[], Any]:
    spec = staged.call.outputs[0]
    return array_maker(staged.session, staged.array_type, spec.shape, spec.dtype)


def _fitter(example: Any, spec: ArraySpec) -> Callable[[Any], Any]:
    """Return a quicker `fit` for operands that are like `example`. Of an Array, it gets the elements."""
    shape, dtype = spec.shape, spec.dtype
    if isinstance(example, ArrayBase):
        return lambda x: x.reshape(shape)
    if isinstance(example, ndarray):
        return lambda x: fit(x, spec)
    return lambda number: array(number, dtype)
