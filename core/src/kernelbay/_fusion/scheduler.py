"""From a graph to its schedule."""

import numpy as np

from kernelbay._contract.layout import Axes, c_strides
from kernelbay._contract.ops import CATALOG
from kernelbay._fusion.tasks import HasKernel, Place, Schedule, Task
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import Node, Window, ancestors


def schedule(graph: Graph, has_kernel: HasKernel) -> Schedule:
    """Return the tasks that compute `graph` on the device that `has_kernel` speaks for."""
    buffers = [node.spec for node in graph.inputs]
    held = {node: at for at, node in enumerate(graph.inputs)}
    constants, tasks, first_results = {}, [], {}

    def new(node: Node) -> int:
        buffers.append(node.spec)
        return len(buffers) - 1

    def copy(
        source: int, target: int, shape: Axes, read: tuple[int, Axes] | None, write: tuple[int, Axes] | None
    ) -> int:
        if all(shape):
            op, whole = CATALOG["strided_copy"], (0, c_strides(shape))
            call = op.signature(buffers[source], buffers[target].size, shape, read or whole, write or whole)
            tasks.append(Task(op, call, (Place(source),), (target,)))
        return target

    for node in ancestors(graph.results):
        if node in held:
            continue
        operands = [held[operand] for operand in node.operands]
        if node.op is not None and node.call is not None:
            if id(node.call) not in first_results:
                first_results[id(node.call)] = first = len(buffers)
                buffers += node.call.outputs
                if any(spec.size for spec in node.call.outputs):
                    outputs = tuple(range(first, len(buffers)))
                    tasks.append(Task(node.op, node.call, tuple(map(Place, operands)), outputs))
            held[node] = first_results[id(node.call)] + node.result
        elif not operands:
            held[node] = new(node)
            constants[held[node]] = np.array(node.source, node.spec.dtype, order="C")
        elif node.window is None:
            held[node] = operands[0]
        elif len(operands) == 1:
            held[node] = copy(
                operands[0], new(node), node.spec.shape, _layout(node.window, node.operands[0]), None
            )
        else:
            held[node] = copy(operands[0], new(node), node.spec.shape, None, None)
            copy(operands[1], held[node], node.operands[1].spec.shape, None, _layout(node.window, node))
    results: list[int] = []
    for node in graph.results:
        at = held[node]
        if at < len(graph.inputs) or at in constants or at in results:
            at = copy(at, new(node), node.spec.shape, None, None)
        buffers[at] = node.spec
        results.append(at)
    return Schedule(tuple(buffers), constants, tuple(tasks), tuple(results))


def _layout(window: Window, whole: Node) -> tuple[int, Axes]:
    strides = c_strides(whole.spec.shape)
    offset = sum(start * stride for start, stride in zip(window.starts, strides, strict=True))
    return offset, tuple(0 if axis is None else strides[axis[0]] * axis[1] for axis in window.axes)
