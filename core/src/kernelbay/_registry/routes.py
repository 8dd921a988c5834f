"""How a device can run a call: by a kernel, by the op's composition, or by its host version."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from kernelbay._base.cached import cached_property
from kernelbay._base.dtypes import DType
from kernelbay._base.errors import BackendUnavailableError, translate
from kernelbay._contract.devices import HOST_UID
from kernelbay._contract.kernels import Call, Kernel
from kernelbay._contract.ops import Op
from kernelbay._registry.inventory import inventory
from kernelbay._registry.records import DeviceRecord

RouteName: TypeAlias = Literal["kernel", "composition", "host"]
Parts: TypeAlias = Sequence[tuple[Op, Call]]


class Function(NamedTuple):
    """A route that is a Python function of the inputs: NumPy arrays on the host, and else Arrays."""

    name: RouteName
    run: Callable[..., Any]
    parts: Parts = ()
    """The calls that a composition makes."""


Route: TypeAlias = Kernel | Function


class GraphKernel(Kernel, ABC):
    """The route of a whole graph, which the core makes of its tasks' routes."""

    tasks: Sequence[tuple[Op, Call, Route]]
    slots: Sequence[int]
    """The bytes of each piece of its scratch memory. They need not lie in one allocation."""


class WholeGraph(ABC):
    """What routes and placement know of a fused function's graph. `kernelbay._replay` supplies it."""

    calls: Parts
    """Those that the function made."""

    @cached_property
    def flops(self) -> float:
        return sum(op.cost(call).flops for op, call in self.calls)

    @abstractmethod
    def wiring(self) -> object:
        """Describe which value goes where, without any shape, in a way that reads the same in any process."""

    @abstractmethod
    def likely_tasks(self, device: DeviceRecord) -> Parts:
        """Return the calls that `device` would make, going by discovery, so that no plugin is imported."""

    @abstractmethod
    def route(self, device: DeviceRecord, *, last_resort: bool = False) -> Kernel | str:
        """As `find_route`. With `last_resort`, a task that has no route takes its host version."""


def whole_graph(op: Op, call: Call) -> WholeGraph | None:
    return None if op._traits.whole_graph is None else op._traits.whole_graph(call)


def record_parts(op: Op, call: Call) -> Parts | None:
    """Return the calls of an op's composition, or `None` if it declines.

    Finding them takes dispatch, so `kernelbay._graph` replaces this. Without that, nothing is composed.
    """
    return None


def name_of(route: Route) -> RouteName:
    return route.name if isinstance(route, Function) else "kernel"


def is_host(device: DeviceRecord) -> bool:
    return device.info.native and device.info.uid == HOST_UID


def host_route(op: Op, call: Call) -> Function | None:
    return None if op.host is None else Function("host", partial(op.host, call))


def last_resort(op: Op, call: Call, device: DeviceRecord) -> Route | None:
    """Return the route for a call that no device has one for: the host version, or those of its tasks."""
    if (graph := whole_graph(op, call)) is None:
        return host_route(op, call)
    found = graph.route(device, last_resort=True)
    return None if isinstance(found, str) else found


def composition_route(op: Op, call: Call, device: DeviceRecord) -> Function | None:
    found = op.composition and _find_composition(op, call, device, "", (op,))
    return found if isinstance(found, Function) else None


def find_route(op: Op, call: Call, device: DeviceRecord, within: tuple[Op, ...] = ()) -> Route | str:
    """Return the route by which `device` runs `call` without a fallback, or why there is none.

    `within` has the ops whose compositions led here, so that two ops may be composed of each other.
    """
    held = frozenset(device.capabilities.dtypes)  # comparing two dtypes takes as long as hashing all of them
    for dtype in call.dtypes:
        if dtype not in held:
            return f"it has no {dtype}"
    if (graph := whole_graph(op, call)) is not None:
        return graph.route(device)
    if (version_for := op._traits.version_for) is not None:
        if (version := version_for(device.info, device.capabilities, call)) is not None:
            return Function("kernel", version)
        # A custom op's NumPy function is its CPU kernel.
        return (is_host(device) and host_route(op, call)) or f"{op.name} has no version for this call on it"
    found: Route | str = _withheld(op, call, device) or _find_kernel(call, device)
    if isinstance(found, str) and op.composition is not None and op not in within:
        found = _find_composition(op, call, device, found, (*within, op))
    return (isinstance(found, str) and op.runs_on_host and host_route(op, call)) or found


def unless_approximate(found: Route | str, call: Call) -> Route | str:
    """Return what `find_route` found for a device that the program did not name."""
    if isinstance(found, Kernel) and found.is_approximate(call):
        return "its result would be approximate, so it runs this call only when it is named"
    return found


def _find_kernel(call: Call, device: DeviceRecord) -> Kernel | str:
    refusal = None
    for kernel in inventory.kernels(device, call.op, call.dtypes) if call.outputs else ():
        try:
            reason = kernel.refuses(call)
        except Exception as error:
            doing = f"checking a call of {call.op}"
            raise translate(error, BackendUnavailableError, doing, device.info.id)  # noqa: B904 (it sets the cause)
        if reason is None:
            return kernel
        refusal = refusal or str(reason)
    return refusal or f"it has no {call.op} for {', '.join(spec.dtype.name for spec in call.inputs)}"


def _find_composition(
    op: Op, call: Call, device: DeviceRecord, refusal: str, within: tuple[Op, ...]
) -> Function | str:
    assert op.composition is not None
    if (parts := record_parts(op, call)) is None:
        return refusal
    for part in parts:
        if isinstance(lacking := find_route(*part, device, within), str):
            return f"{refusal}, and can't compose it, as {lacking}"
    return Function("composition", partial(op.composition, call), parts)


def _withheld(op: Op, call: Call, device: DeviceRecord, within: tuple[Op, ...] = ()) -> str | None:
    """A kernel is taken to use the maths of its op's composition, so that a fused `exp` is withheld too."""
    if not (withheld := device.capabilities.withheld):
        return None
    for dtype in call.dtypes:
        for name in call.op, *op._traits.withheld_with:
            if name in withheld.get(dtype.name, ()):
                return f"it withholds {name} for {dtype}"
    composed = op.composition and op not in within and record_parts(op, call)
    parts = op._traits.steps(call) if op._traits.steps else composed or ()
    return next(filter(None, (_withheld(*part, device, (*within, op)) for part in parts)), None)


def lists_kernel(op: Op, dtype: DType | None, device: DeviceRecord) -> bool:
    """Say whether discovery found a kernel for `op`, which takes no plugin's import to answer."""
    for table in device.support.values():
        if (dtypes := table.get(op._traits.kernel or op.name)) and (dtype is None or dtype.name in dtypes):
            return op._traits.version_for is None
    return False


def supports(op: Op, dtype: DType | None, device: DeviceRecord, *, composed: bool = True) -> bool:
    """Say whether `device` runs a typical call of `op`. Without `composed`, only a kernel counts."""
    if not device.capabilities.withheld and lists_kernel(op, dtype, device):
        return True
    # The typical call of a fused function is not its formula, so only a kernel shows that it would run.
    composed = composed and op.function is not None and op._traits.kernel is None
    for each in device.capabilities.dtypes if dtype is None else [dtype]:
        try:
            call = op.typical(each)
        except TypeError:
            continue
        found = find_route(op, call, device)
        if not isinstance(found, str) and (composed or isinstance(found, Kernel) or op._traits.version_for):
            return True
    return False
