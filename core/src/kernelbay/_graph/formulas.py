"""Turns the nodes of a function of elementwise ops into the steps of one kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbay._base.dtypes import DType
from kernelbay._contract.kernels import Step
from kernelbay._contract.ops import CATALOG
from kernelbay._graph.nodes import Node
from kernelbay._graph.numbers import Expression, compile_inputs


@dataclass(frozen=True, eq=False)
class Formula:
    """A function as traced for some dtypes. It equals only itself, which is quick to look up."""

    name: str
    inputs: tuple[DType, ...]
    steps: tuple[Step, ...]


class FormulaTrace(NamedTuple):
    options: dict[str, Formula]
    inputs: Callable[[list[Any]], list[Any]]
    """From a call's arguments to its kernel's inputs."""
    numbers: tuple[tuple[int, type], ...]
    """Which inputs are Python numbers whose type depends on a value, and the types that they must have."""


def fits_a_formula(node: Node) -> bool:
    if node.op is not None:
        is_elementwise = node.op._elementwise or node.op._traits.role == "cast"
        return is_elementwise and node.op is CATALOG.get(node.op.name)
    is_scalar = isinstance(node.source, np.ndarray) and not node.spec.shape
    return is_scalar or isinstance(node.source, int | Expression)


def formula_of(name: str, nodes: Sequence[Node], count: int) -> FormulaTrace:
    """Flatten the nodes of a function of `count` arguments, with no step twice. The last is the result."""
    inputs = [node for node in nodes if isinstance(node.source, int | Expression)]
    if not inputs:
        raise TypeError("a fused function's result must depend on its arguments")
    numbers = {node: place for place, node in enumerate(inputs)}
    steps: dict[Step, int] = {}
    for node in nodes:
        if node not in numbers:
            operands, dtype = tuple(numbers[operand] for operand in node.operands), node.spec.dtype
            step = (
                Step(node.op.name, operands, dtype)
                if node.op
                else Step("constant", (), dtype, node.source.tobytes())
            )
            numbers[node] = steps.setdefault(step, len(inputs) + len(steps))
    dtypes = tuple(node.spec.dtype for node in inputs)
    formula = Formula(name, dtypes, tuple(steps) or (Step("astype", (0,), dtypes[0]),))
    sources = [node.source for node in inputs]
    varying = [(at, type(x.value)) for at, x in enumerate(sources) if type(x) is not int and x.type_varies]
    return FormulaTrace({"formula": formula}, compile_inputs(sources, count), tuple(varying))
