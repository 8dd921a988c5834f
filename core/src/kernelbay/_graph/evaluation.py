"""Computes a graph with ordinary calls, one for each op."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array.broadcasting import broadcast_view
from kernelbay._dispatch.apply import apply
from kernelbay._dispatch.arguments import Symbol
from kernelbay._execution.operands import ArrayBase, clean
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import Node, ancestors
from kernelbay._graph.recording import current


def run_op_by_op(graph: Graph, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Return the results, each in memory of its own. They are Arrays if an input is, and else ndarrays."""
    home = next((x for x in inputs if isinstance(x, ArrayBase | Symbol)), None)

    def placed(x: Any) -> Any:
        if home is None or isinstance(x, ArrayBase):
            return x
        if isinstance(home, Symbol):  # when this is traced as a composition
            return current().lift(x)
        return home._from_host(home._storage.session, clean(x, x.dtype))

    nodes: list[Node] = ancestors(graph.results)
    last_use = {x: node for node in nodes for x in node.operands if x not in graph.results}
    values: dict[Node, Any] = dict(zip(graph.inputs, inputs, strict=True))
    calls: dict[int, Any] = {}
    for node in nodes:
        operands = [values[x] for x in node.operands]
        if node.op is not None:
            values[node] = _called(node, operands, calls)
        elif not operands:
            values.setdefault(node, node.source)
        elif node.window is None:
            values[node] = operands[0].reshape(node.spec.shape)
        elif len(operands) == 1:
            picked = _picked(placed(operands[0]), node, node.spec.shape)
            spread = np.broadcast_to if home is None else broadcast_view
            values[node] = picked if picked.shape == node.spec.shape else spread(picked, node.spec.shape)
        else:
            values[node] = placed(operands[0]).copy()
            _picked(values[node], node, operands[1].shape)[...] = operands[1]
        for x in node.operands:
            if last_use.get(x) is node:  # lets the pool reuse its memory
                values.pop(x, None)
    fresh = [node.op is not None and node not in graph.results[:at] for at, node in enumerate(graph.results)]
    results = [placed(values[node]) for node in graph.results]
    return tuple(x if is_fresh else x.copy() for x, is_fresh in zip(results, fresh, strict=True))


def _called(node: Node, operands: list[Any], calls: dict[int, Any]) -> Any:
    """The results of one call are nodes of their own, so the first of them makes the call for all."""
    assert node.op is not None
    assert node.call is not None
    if len(node.call.outputs) == 1:
        result = apply(node.op, operands, node.options)
    else:
        if id(node.call) not in calls:
            calls[id(node.call)] = apply(node.op, operands, node.options)
        result = calls[id(node.call)][node.result]
    return result.astype(node.spec.dtype, copy=False)


def _picked(x: Any, node: Node, shape: tuple[int, ...]) -> Any:
    """Return a view of a node's window, with a length of 1 where that repeats."""
    assert node.window is not None
    starts, axes = node.window
    key: list[Any] = list(starts)
    for length, along in zip(shape, axes, strict=True):
        if along is not None:
            axis, step = along
            stop = starts[axis] + length * step
            key[axis] = slice(starts[axis], stop if stop >= 0 else None, step)
    kept = [along[0] for along in axes if along]
    view = x[(*key, ...)].transpose([sorted(kept).index(axis) for axis in kept])
    return view[(*[slice(None) if along else None for along in axes], ...)]
