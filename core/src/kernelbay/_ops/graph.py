"""The op behind `kb.fuse` for a whole function. Its one option is the `Graph`.

No plugin offers a kernel for it, so it is not in the catalog. Its route is made of its tasks' routes.
"""

from typing import Any

from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Cost, Op, Operand
from kernelbay._graph.evaluation import run_op_by_op
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import Node, ancestors


def _signature(*operands: Operand, graph: Graph) -> Call:
    inputs, results = (tuple(node.spec for node in nodes) for nodes in (graph.inputs, graph.results))
    return Call(graph.name, inputs, results, {"graph": graph})


def _typical(dtype: Any) -> Call:
    node = Node(ArraySpec((8,), dtype))
    return _signature(graph=Graph("graph", (node,), (node,)))


def _cost(call: Call) -> Cost:
    calls = {id(node.call): node for node in ancestors(call.options["graph"].results) if node.op}
    return Cost(sum(node.op.cost(node.call).flops for node in calls.values()))


def _op_by_op(call: Call, *inputs: Any) -> Any:
    results = run_op_by_op(call.options["graph"], inputs)
    return results[0] if len(results) == 1 else results


GRAPH = Op(name="graph", signature=_signature, typical=_typical, cost=_cost, composition=_op_by_op)
