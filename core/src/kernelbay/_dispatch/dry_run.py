"""Finds out what a call of an op would do, without running it.

The op's own function is called with a `DryRun` as its device, so that arguments are read in one place.
A function without a `device` is called in a scope that says so instead. The plan for such a call raises
instead of running.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from kernelbay._base.cached import cached_property
from kernelbay._base.context import ambient_spec, scope, within
from kernelbay._contract.kernels import Call
from kernelbay._contract.ops import Op
from kernelbay._devices.device import Device, Spec
from kernelbay._execution.operands import ArrayBase
from kernelbay._execution.plans import Request
from kernelbay._placement import choice as placement
from kernelbay._placement.cost import Moved, predict
from kernelbay._registry.routes import find_route, whole_graph
from kernelbay._runtime.session import Session


class DryRun(NamedTuple):
    spec: Spec | None


_ANYWHERE = DryRun(None)
_COPIES = frozenset({"astype", "strided_copy"})


class Forecast(NamedTuple):
    device: Device
    seconds: float
    nbytes: int


class _BatchKey:
    pass


_batch_keys: "weakref.WeakValueDictionary[object, _BatchKey]" = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Signature:
    """Calls with equal arguments, but for their data, share one of these until plans go stale."""

    op: Op
    call: Call
    options: Mapping[str, Any]
    resident: Session | None
    """Where its Arrays are."""
    spec: str | None
    """Its `device=`."""
    moved: Moved
    has_out: bool
    _forecasts: dict[str, Forecast] = field(default_factory=dict)

    @classmethod
    def of(cls, request: Request, resident: Session | None, spec: str | None) -> "Signature":
        call = request.call
        uploads = [
            s for x, s in zip(request.operands, call.inputs, strict=True) if not isinstance(x, ArrayBase)
        ]
        moved = uploads, call.outputs if request.array_type is None else ()
        return cls(request.op, call, request.options, resident, spec, moved, request.out is not None)

    @cached_property
    def batch_key(self) -> object:
        """One object for all signatures of this op, options, shapes and dtypes. It is quick to hash."""
        return _batch_keys.setdefault((self.op, *self.options.items(), self.call.inputs), _BatchKey())

    @cached_property
    def exclusive(self) -> bool:
        """Whether an executor must run the call alone, as it must a graph with such a call in it."""
        graph = whole_graph(self.op, self.call)
        return any(op._traits.exclusive for op, _ in graph.calls) if graph else self.op._traits.exclusive

    def stop(self, operands: Sequence[Any], out: Any) -> NoReturn:
        raise _Stopped(Bound(self, operands))

    def forecast(self, default: str) -> Forecast:
        """Return where the call would run if `default` were the enclosing spec, and what it would take."""
        if (known := self._forecasts.get(default)) is None:
            op, call = self.op, self.call
            device = (
                self.resident.record
                if self.resident
                else placement.choose(op, call, self.spec or default).device
            )
            route = find_route(op, call, device)
            memory = op.cost(call).memory
            nbytes = call.nbytes if memory is None else memory
            nbytes += 0 if isinstance(route, str) else placement.scratch_of(route, call, device)
            seconds = predict(op, call, device, self.moved).seconds
            known = self._forecasts[default] = Forecast(Device(device), seconds, nbytes)
        return known


class Bound(NamedTuple):
    signature: Signature
    operands: Sequence[Any]


class _Stopped(BaseException):
    pass


def is_op(fn: object) -> bool:
    return isinstance(getattr(fn, "_op", None), Op)


def bind(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Bound:
    """Check a call of an op as running it would. Of an op that takes several steps, this is the first."""
    try:
        if kwargs:
            fn(*args, **{**kwargs, "device": DryRun(kwargs.get("device"))})
        else:
            fn(*args, device=_ANYWHERE)
    except _Stopped as stopped:
        bound: Bound = stopped.args[0]
        return bound
    raise TypeError(f"{fn!r} is not an op")


def stops_at(op: Op) -> bool:
    """Say whether `first_call` is looking for a call of this op."""
    current = scope.get()
    return current is not None and current.dry_run is not None and op.name not in current.dry_run


def first_call(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Bound:
    """Run a function as far as its first op. Copies and conversions count only if it has no other."""
    for passed_over in _COPIES, frozenset[str]():
        token = scope.set(within(ambient_spec())._replace(dry_run=passed_over))
        try:
            fn(*args, **kwargs)
        except _Stopped as stopped:
            bound: Bound = stopped.args[0]
            return bound
        finally:
            scope.reset(token)
    raise TypeError(
        f"{fn.__name__} needs no op for these arguments, so there is nothing to explain. "
        "It only makes a view, or allocates or transfers memory."
    )
