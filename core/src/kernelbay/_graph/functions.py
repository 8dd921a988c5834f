"""Runs a user's function on stand-ins, and makes a formula or a graph of what it did."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelbay._base.context import ambient_spec
from kernelbay._base.dtypes import DType, canonical
from kernelbay._contract.kernels import ArraySpec
from kernelbay._devices.device import Device, default_device
from kernelbay._dispatch.apply import WEAK
from kernelbay._dispatch.arguments import Symbol
from kernelbay._graph import windows
from kernelbay._graph.captures import Captured
from kernelbay._graph.containers import Structure, flatten, rebuild
from kernelbay._graph.formulas import FormulaTrace, fits_a_formula, formula_of
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import Node, ancestors
from kernelbay._graph.numbers import Expression, compile_inputs, compile_pins
from kernelbay._graph.recording import IndexCheck, NeedsShapes, Recording, refuse, tracing
from kernelbay._graph.tracing import AN_ARGUMENT, Placeholder
from kernelbay._graph.values import TracedNumber

SWITCHES = (bool, str, type(None))
"""Arguments that the function sees as they are, so that it can branch on them."""


class GraphTrace(NamedTuple):
    options: dict[str, Graph]
    inputs: Callable[[list[Any]], list[Any]]
    """From a call's arguments to the graph's inputs, without the captured arrays."""
    numbers: tuple[tuple[int, DType], ...]
    """Which of those are Python numbers, and the dtypes in which they are used."""
    captured: tuple[Captured, ...]
    structure: Structure
    nones: tuple[int, ...]
    """Which leaves of the returned structure are `None`."""
    checks_before: tuple[IndexCheck, ...]
    checks_after: tuple[IndexCheck, ...]
    """For each, the graph has two more results at its end: the least and the greatest index."""

    def operands(self, arguments: list[Any]) -> list[Any]:
        operands = self.inputs(arguments)
        for at, dtype in self.numbers:
            operands[at] = np.array(operands[at], dtype)
        if self.captured:
            operands += [each.values() for each in self.captured]
        return operands


class Traced(NamedTuple):
    trace: FormulaTrace | GraphTrace
    holds: Callable[[list[Any]], bool] | None
    """Says whether a call's numbers are those for which it was traced, unless any will do."""
    recording: Recording


def trace_function(
    function: Callable[..., Any],
    name: str,
    arguments: Sequence[Any],
    *,
    has_shapes: bool = True,
    by_value: Collection[int] = (),
    device: Callable[[], Device] = lambda: default_device(ambient_spec()),
) -> Traced:
    """Run `function` on stand-ins for `arguments`, but on the very numbers at the positions `by_value`."""
    start = functools.partial(
        Recording, name, Placeholder, is_fused=True, has_shapes=has_shapes, device=functools.cache(device)
    )
    try:
        return _recorded(start(), function, arguments, by_value)
    except NeedsShapes:
        (recording := start()).need_shapes()  # which raises again if there are none
    return _recorded(recording, function, arguments, by_value)


def _recorded(
    recording: Recording, function: Callable[..., Any], arguments: Sequence[Any], by_value: Collection[int]
) -> Traced:
    name, has_shapes = recording.name, recording.has_shapes
    own: list[Any] = []
    stand_ins = list(arguments)
    for at, x in enumerate(arguments):
        if type(x) in WEAK:
            own.append(number := Expression(x, position=at))
            stand_ins[at] = recording.pin(number) if at in by_value else TracedNumber(number)
        elif type(x) not in SWITCHES:
            own.append(Node(ArraySpec(tuple(x.shape) if has_shapes else (), canonical(x.dtype)), source=at))
            stand_ins[at] = Placeholder(own[-1], AN_ARGUMENT)

    with tracing(recording):
        leaves: list[Any] = []
        structure = flatten(returned := function(*stand_ins), leaves)
        if not any(isinstance(x, Symbol) for x in leaves):
            found = type(returned).__name__
            raise TypeError(f"{name} must return arrays computed from its arguments, not {found}")
        if structure is not None:
            recording.need_shapes()
        results = [recording.lift(x)._node for x in leaves if x is not None]
        checks = list(dict.fromkeys(recording.checks))
        results += [node for check in checks if type(check.indices) is tuple for node in check.indices]
        if not (recording.used_shapes or all(map(fits_a_formula, ancestors(results)))):
            recording.need_shapes()  # for an array that an earlier trace has made, and left in a cache
        if recording.used_shapes:
            results = list(map(windows.unless_empty, results))
        nodes: list[Node] = ancestors(results)
        numbers = [node.source for node in nodes if isinstance(node.source, Expression)]
        pins = recording.pins + [Expression(type(x.value), type, [x]) for x in numbers if x.type_varies]
        used = [x for x in ancestors(numbers + pins) if x.position is not None]
        used += [x for x in nodes if not x.operands and (x.source is None or type(x.source) is int)]
        if not set(used) <= set(own):
            refuse("use a value from inside another fused call", "Pass it as an argument.")

    count = len(arguments)
    trace: FormulaTrace | GraphTrace
    if not recording.used_shapes:
        trace = formula_of(name, nodes, count)
    else:
        # If only the arguments' shapes are used, one of them still has to say where the call runs.
        arrays = [x for x in nodes if type(x.source) is int] or [x for x in own if isinstance(x, Node)][:1]
        given = arrays + [x for x in nodes if isinstance(x.source, Expression)]
        captured = [x for x in nodes if isinstance(x.source, Captured)]
        trace = GraphTrace(
            {"graph": Graph(name, (*given, *captured), tuple(results))},
            compile_inputs([x.source for x in given], count),
            tuple((at, x.spec.dtype) for at, x in enumerate(given) if at >= len(arrays)),
            tuple(x.source for x in captured),
            structure,
            tuple(at for at, x in enumerate(leaves) if x is None),
            tuple(check for check in checks if type(check.indices) is int),
            tuple(check for check in checks if type(check.indices) is tuple),
        )
    return Traced(trace, compile_pins(pins, count), recording)


def trace_formula(function: Callable[..., Any], name: str, arguments: Sequence[Any]) -> FormulaTrace:
    trace = trace_function(function, name, arguments, has_shapes=False).trace
    assert isinstance(trace, FormulaTrace)
    return trace


def trace_graph(function: Callable[..., Any], *args: Any) -> tuple[Graph, list[Any]]:
    """Return a function's graph, even if it is a formula, and the operands that these arguments give it."""
    leaves: list[Any] = []
    structures = [flatten(x, leaves) for x in args]

    def as_graph(*stand_ins: Any) -> tuple[Any]:
        following = iter(stand_ins)
        return (function(*[rebuild(structure, following) for structure in structures]),)

    trace = trace_function(as_graph, getattr(function, "__name__", "graph"), leaves).trace
    assert isinstance(trace, GraphTrace)
    return trace.options["graph"], trace.operands(leaves)
