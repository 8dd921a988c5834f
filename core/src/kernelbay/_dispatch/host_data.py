"""Plans a call whose operands are all on the host: whole, in tiles, or piece by piece."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kernelbay._base.compiles import replacing
from kernelbay._base.context import scope
from kernelbay._base.errors import NotSupportedError
from kernelbay._contract.kernels import Kernel
from kernelbay._contract.structure import Reduction
from kernelbay._execution.operands import Plan
from kernelbay._execution.plans import Request, route_plan
from kernelbay._execution.strided_host import strided_host_plan
from kernelbay._placement.capacity import LARGE, can_tile
from kernelbay._placement.choice import Choice
from kernelbay._runtime.session import Session


def host_data_plan(request: Request, session: Session, choice: Choice, spec: str) -> Plan:
    if (current := scope.get()) is None or current.replaces is None:
        return _plan(request, session, choice, spec)
    if isinstance(choice.route, Kernel) and choice.route.is_approximate(request.call):
        raise NotSupportedError(f"{session.id} can only approximate {request.op.name} on these dtypes")
    plan = _plan(request, session, choice, spec)

    def run(operands: Sequence[Any], out: Any) -> Any:
        if (replaced := replacing.get()) is not None:
            replaced.devices.add(session.id)
        return plan(operands, out)

    return run


def _plan(request: Request, session: Session, choice: Choice, spec: str) -> Plan:
    copying = partial(_on_clean_operands, session=session, choice=choice, spec=spec)
    if session.direct and isinstance(choice.route, Kernel):
        return strided_host_plan(request, session, choice.route, spec, copying)
    return copying(request)


def _on_clean_operands(request: Request, session: Session, choice: Choice, spec: str) -> Plan:
    call = request.call
    if call.nbytes > LARGE and isinstance(call.structure, Reduction):
        from kernelbay._execution.partial_reductions import needs_pieces, piecewise_plan

        if needs_pieces(request):
            # With the device's name alone, a host version would count as a fallback.
            return piecewise_plan(request, f"{session.id},{spec}")
    if not can_tile(call) or (session.direct and call.nbytes <= LARGE):
        return route_plan(request, session, choice.route)
    from kernelbay._execution.tiling import tiling_plan

    return tiling_plan(request, session, choice.route, chosen=not choice.automatic)
