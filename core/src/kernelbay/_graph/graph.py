"""A whole function as it was traced for some shapes and dtypes."""

from dataclasses import dataclass

from kernelbay._graph.nodes import Node


@dataclass(frozen=True, eq=False)
class Graph:
    """It equals only itself, which is quick to look up."""

    name: str
    inputs: tuple[Node, ...]
    """The operands of its call: the arguments that it uses, its numbers, and the arrays that it captured."""
    results: tuple[Node, ...]
