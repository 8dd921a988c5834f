"""Finds the calls that an op's composition makes, by running it on stand-ins that have shapes but no data.

That says which devices can run it, and at what cost. To compute, the same function is run on Arrays.
"""

from collections.abc import Sequence

from kernelbay._contract.kernels import Call
from kernelbay._contract.layout import c_strides
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._graph import windows
from kernelbay._graph.nodes import Node, ancestors
from kernelbay._graph.recording import Recording, tracing
from kernelbay._graph.tracing import Placeholder, composed
from kernelbay._registry import routes


def expand(op: Op, call: Call, operands: Sequence[Node]) -> tuple[Node, ...] | None:
    """Return a call's results as the nodes of its composition, or `None` if they can't join a graph.

    They can't if they need an input that the graph lacks, or indices that nothing would check.
    """
    if op.composition is None:
        return None
    with tracing(Recording(op.name, Placeholder, is_fused=False)) as recording:
        results = composed(op, call, operands)
    return None if recording.leaves or recording.checks else results


def record_parts(op: Op, call: Call) -> routes.Parts | None:
    if not any(spec.size for spec in call.outputs):  # the results are empty, or can't be known without data
        return []
    with tracing(Recording(op.name, Placeholder, is_fused=False)):
        results = composed(op, call, [Node(spec) for spec in call.inputs])
    if results is None:
        return None
    parts = [_copy(node) if node.window else (node.op, node.call) for node in ancestors(results)]
    return list({id(call): (op, call) for op, call in parts if op is not None}.values())


def _copy(node: Node) -> tuple[Op, Call]:
    """A view or an assignment counts as the copy that it takes at worst."""
    assert node.window is not None
    op, base = CATALOG["strided_copy"], node.operands[0].spec
    part = node.spec if len(node.operands) == 1 else node.operands[1].spec
    strides = c_strides(base.shape)
    offset = sum(start * step for start, step in zip(node.window.starts, strides, strict=True))
    picked, plain = (offset, windows.strides_of(node.window, strides)), (0, c_strides(part.shape))
    if len(node.operands) == 1:
        return op, op.signature(base, part.size, part.shape, picked, plain)
    return op, op.signature(part, base.size, part.shape, plain, picked)


routes.record_parts = record_parts
