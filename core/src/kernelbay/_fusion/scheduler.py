"""From a graph to its schedule. docs/contributing/fusion.md describes the stages."""

from kernelbay._contract.ops import CATALOG
from kernelbay._fusion.emitting import emit
from kernelbay._fusion.lowering import lower
from kernelbay._fusion.merging import merge_passes
from kernelbay._fusion.storing import Limits, find_passes
from kernelbay._fusion.support import Support
from kernelbay._fusion.tasks import HasKernel, Schedule
from kernelbay._graph.graph import Graph

_LIMITS = Limits(steps=160, reads=48), Limits(steps=48, reads=16), Limits(steps=8, reads=4)
"""The first bounds the time to compile. The others are for a kernel that refuses so large a call."""


def schedule(graph: Graph, has_kernel: HasKernel) -> Schedule:
    """Return the tasks that compute `graph` on the device that `has_kernel` speaks for."""
    support, loops = Support(has_kernel, fuses=True), CATALOG["fused_loops"]
    for limits in _LIMITS:
        found = _schedule(graph, support, limits)
        if all(has_kernel(task.op, task.call) for task in found.tasks if task.op is loops):
            return found
    return _schedule(graph, Support(has_kernel, fuses=False), _LIMITS[-1])


def _schedule(graph: Graph, support: Support, limits: Limits) -> Schedule:
    inputs, results = lower(graph, support)
    return emit(graph, inputs, merge_passes(find_passes(results, support, limits), limits), results)
