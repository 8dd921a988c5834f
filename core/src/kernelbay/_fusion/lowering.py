"""Lowers a graph's nodes to values, and inlines the compositions that fuse or that the device needs."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from kernelbay._contract.kernels import Call
from kernelbay._contract.layout import Axes, broadcast_strides, c_strides
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._contract.structure import Reduction
from kernelbay._fusion.builder import Builder
from kernelbay._fusion.indexing import Box
from kernelbay._fusion.reductions import lower_product, lower_reduction, plain_reduction
from kernelbay._fusion.support import Support
from kernelbay._fusion.values import Given, Update, Value
from kernelbay._graph.composition import expand
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import Node, Window, ancestors

_MOST_PARTS = 16
"""Of a concatenation, and of a chain of small assignments. Each part may be compiled on its own."""


def lower(graph: Graph, support: Support) -> tuple[list[Value], list[Value]]:
    """Return the values of the graph's inputs and of its results."""
    inputs: list[Value] = [Given(size=node.spec.size, dtype=node.spec.dtype) for node in graph.inputs]
    return inputs, _Lowering(support).lower(dict(zip(graph.inputs, inputs, strict=True)), graph.results, ())


class _Lowering:
    def __init__(self, support: Support) -> None:
        self.support, self.builder = support, Builder()

    def lower(self, known: dict[Node, Value], results: Sequence[Node], within: tuple[Op, ...]) -> list[Value]:
        """`within` has the ops whose compositions led here, as two ops may be composed of each other."""
        nodes, calls = ancestors(results), dict[tuple[int, tuple[Node, ...]], Sequence[Value]]()
        in_place = _long_chains(nodes)
        for node in nodes:
            if node in known:
                continue
            operands, spec = [known[operand] for operand in node.operands], node.spec
            if not spec.size:
                known[node] = self.builder.constant(np.empty(0, spec.dtype))
            elif node.op is not None and node.call is not None:
                if (key := (id(node.call), node.operands)) not in calls:
                    calls[key] = self._call(node.op, node.call, node.operands, operands, within)
                known[node] = calls[key][node.result]
            elif not operands:
                known[node] = self.builder.constant(np.array(node.source, spec.dtype, order="C"))
            elif node.window is None or not operands[-1].size:
                known[node] = operands[0]
            elif len(operands) == 1:
                layout = _layout(node.window, node.operands[0].spec.shape)
                known[node] = self.builder.view(operands[0], spec.shape, *layout)
            else:
                known[node] = self._assignment(node, node.window, operands, node in in_place)
        return [known[node] for node in results]

    def _call(
        self, op: Op, call: Call, nodes: Sequence[Node], operands: list[Value], within: tuple[Op, ...]
    ) -> Sequence[Value]:
        builder, result, role = self.builder, call.outputs[0], op._traits.role
        if role == "cast" and operands[0].dtype == result.dtype:
            return operands
        if self._is_step(op, call):
            strides = [broadcast_strides(spec.shape, result.shape) for spec in call.inputs]
            spread = [builder.view(x, result.shape, 0, own) for x, own in zip(operands, strides, strict=True)]
            return [builder.map(op.name, spread, result.dtype)]
        if found := plain_reduction(call, self.support):
            return [lower_reduction(builder, call, *found, operands[0], nodes[0].spec.shape)]
        if role == "concatenation" and len(operands) <= _MOST_PARTS and self.support.moves(result.dtype):
            return [self._joined(call.inputs[0].shape[0], operands)]
        if role == "roll" and self.support.moves(result.dtype):
            return [self._rolled(operands[0], call.inputs[0].shape, call.options["shifts"])]
        if role == "product" and (product := lower_product(builder, call, operands, self.support)):
            return [product]
        if op.composition is not None and op not in within:
            leaves = [Node(node.spec) for node in nodes]
            if (results := expand(op, call, leaves)) is not None and (
                self._fuses(results, operands) or not self.support.has_kernel(op, call)
            ):
                return self.lower(dict(zip(leaves, operands, strict=True)), results, (*within, op))
        return builder.call(op, call, operands)

    def _is_step(self, op: Op, call: Call) -> bool:
        is_elementwise = op._traits.role == "cast" or (op._elementwise and not call.options)
        if not is_elementwise or op is not CATALOG.get(op.name):
            return False
        return self.support.has_step(op.name, call.dtypes[:-1], call.dtypes[-1])

    def _fuses(self, results: Sequence[Node], operands: Sequence[Value]) -> bool:
        """Say whether a composition becomes one pass. If it takes several, the op's own kernel is faster."""
        apart = reductions = 0
        for node in ancestors(results):
            if node.op is None or node.call is None or self._is_step(node.op, node.call):
                continue
            if not (isinstance(node.call.structure, Reduction) and plain_reduction(node.call, self.support)):
                return False
            shape, axes = node.operands[0].spec.shape, node.call.structure.axes
            first = min(axes, default=len(shape))
            reductions += 1
            apart += not 1 < node.spec.size == math.prod(shape[:first])
        return not apart or reductions == 1 or all(x.is_broadcast for x in operands)

    def _joined(self, outer: int, operands: Sequence[Value]) -> Value:
        parts, start = [], 0
        for x in operands:
            parts.append((Box((0, start), (outer, x.size // outer)), x))
            start += x.size // outer
        return self.builder.pieces((outer, start), parts)

    def _rolled(self, x: Value, shape: Axes, shifts: Axes) -> Value:
        for length, stride, shift in zip(shape, c_strides(shape), shifts, strict=True):
            if shift:
                width, kept = length * stride, (length - shift) * stride
                halves = (kept, width - kept), (0, kept)
                outer = x.size // width
                x = self._joined(
                    outer, [self.builder.view(x, (outer, n), at, (width, 1)) for at, n in halves]
                )
        return x

    def _assignment(self, node: Node, window: Window, operands: list[Value], in_place: bool) -> Value:
        (base, value), shape, own = operands, node.spec.shape, node.operands[1].spec.shape
        moving = [
            (along, n, step) for along, n, step in zip(window.axes, own, c_strides(own), strict=True) if n > 1
        ]
        has_gaps = any(along is None or abs(along[1]) != 1 for along, _, _ in moving)
        if in_place or has_gaps or not self.support.moves(base.dtype):
            offset, strides = _layout(window, shape)
            return self.builder.make(
                Update, operands, size=base.size, dtype=base.dtype, shape=own, offset=offset, strides=strides
            )
        # The window may be reversed or transposed, and the box is neither.
        starts, lengths, offset, steps = list(window.starts), [1] * len(shape), 0, [0] * len(shape)
        for along, n, stride in moving:
            assert along is not None
            axis, direction = along
            lengths[axis], steps[axis] = n, stride * direction
            if direction < 0:
                starts[axis] -= n - 1
                offset += stride * (n - 1)
        box = Box(tuple(starts), tuple(lengths))
        inside = self.builder.view(value, box.shape, offset, tuple(steps))
        return self.builder.pieces(shape, [(box, inside), (Box((0,) * len(shape), shape), base)])


def _layout(window: Window, shape: Axes) -> tuple[int, Axes]:
    strides = c_strides(shape)
    offset = sum(map(operator.mul, window.starts, strides))
    return offset, tuple(0 if along is None else strides[along[0]] * along[1] for along in window.axes)


def _long_chains(nodes: Sequence[Node]) -> set[Node]:
    """Return the assignments that are better done in place, as each is a small one among many."""
    depths: dict[Node, int] = {}
    for node in nodes:
        if node.op is None and node.operands:
            depth = depths.get(node.operands[0], 0)
            if len(node.operands) == 2 and 2 * node.operands[1].spec.size < node.spec.size:
                depths[node] = depth + 1
            elif node.window is None and depth:  # a reshape
                depths[node] = depth
    chained = {node for node, depth in depths.items() if depth > _MOST_PARTS}
    for node in reversed(depths):
        if node in chained and node.operands[0] in depths:
            chained.add(node.operands[0])
    return chained
