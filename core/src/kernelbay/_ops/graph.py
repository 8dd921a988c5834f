"""The op behind `kb.fuse` for a whole function. Its one option is the `Graph`.

No plugin offers a kernel for it, so it is not in the catalog. Its route is made of its tasks' routes.
"""

from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.ops import Cost, Op, Operand, Traits
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import Node
from kernelbay._registry.routes import WholeGraph


def _signature(*operands: Operand, graph: Graph) -> Call:
    inputs, results = (tuple(node.spec for node in nodes) for nodes in (graph.inputs, graph.results))
    return Call(graph.name, inputs, results, {"graph": graph})


def _typical(dtype: DType) -> Call:
    node = Node(ArraySpec((8,), dtype))
    return _signature(graph=Graph("graph", (node,), (node,)))


def _whole_graph(call: Call) -> WholeGraph:
    from kernelbay._replay.routing import routing_of  # most programs fuse no graph, and need not import it

    return routing_of(call.options["graph"])


GRAPH = Op(
    name="graph",
    signature=_signature,
    typical=_typical,
    cost=lambda call: Cost(_whole_graph(call).flops),
    # No op has this name, so a function that is named like one is not taken to have that op's kernels.
    _traits=Traits(kernel="whole graph", whole_graph=_whole_graph),
)
