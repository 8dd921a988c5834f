"""Finds the calls that an op's composition makes, by running it on stand-ins that have shapes but no data.

That says which devices can run it, and at what cost. To compute, the same function is run on Arrays.
"""

import math
from typing import Any, NoReturn, Self

from kernelbay._array.indexing import window
from kernelbay._array.methods import Methods
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes, c_strides
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._graph.nodes import Node, Untraceable, ancestors, tracing
from kernelbay._graph.tracing import Traced, record
from kernelbay._registry import routes


class Placeholder(Methods, Traced):  # type: ignore[misc]  # it has the indexing that `Traced` refuses
    """Stands for an Array of a known shape."""

    __slots__ = ()
    has_shape = True

    @property
    def _spec(self) -> ArraySpec:  # type: ignore[override]
        return self.node.spec

    def _check_has_shape(self) -> None:
        pass

    def _needs_data(self, what: str) -> NoReturn:
        raise Untraceable(f"use {what}: it is first run on stand-ins without data. Use Kernelbay's ops.")

    def _reshaped(self, shape: tuple[int, ...]) -> Self:
        return type(self)(Node(ArraySpec(shape, self.dtype), (self.node,)))

    def _contiguous(self) -> Self:
        return self

    def _permuted(self, order: Axes) -> Self:
        strides = c_strides(self.shape)
        return self._read(tuple(self.shape[a] for a in order), 0, tuple(strides[a] for a in order))

    def __getitem__(self, key: Any) -> Self:  # type: ignore[override]
        if (picked := window(self.shape, c_strides(self.shape), key)) is None:
            raise IndexError(
                "a composition takes integers, slices, None and ... as indices. "
                "Use kb.gather and kb.scatter for an array of indices, and kb.where for a mask."
            )
        return self._read(*picked)

    def _read(self, shape: Axes, offset: int, strides: Axes) -> Self:
        """A view is recorded as the copy that it takes at worst."""
        options = {"size": math.prod(shape), "shape": shape, "source": (offset, strides)}
        options["target"] = 0, c_strides(shape)
        flat: Self = record(CATALOG["strided_copy"], [self], options, None, None)
        return flat._reshaped(shape)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a composition can't use .{name}, as it is first run on stand-ins without data. It has the ops, "
            "operators, indexing, shape, dtype, astype, and the methods that reshape or that ops compute."
        )


def record_parts(op: Op, call: Call) -> routes.Parts | None:
    assert op.composition is not None
    if not any(spec.size for spec in call.outputs):  # the results are empty, or can't be known without data
        return []
    with tracing(f"the composition of {op.name}"):
        returned: Any = op.composition(call, *[Placeholder(Node(spec)) for spec in call.inputs])
        if returned is NotImplemented:
            return None
        results = returned if isinstance(returned, tuple) else (returned,)
        if not all(isinstance(result, Traced) for result in results):
            raise Untraceable("return anything but arrays that it has computed from its inputs.")
    nodes = ancestors(result.node for result in results)
    return list({id(node.call): (node.op, node.call) for node in nodes if node.op is not None}.values())


routes.record_parts = record_parts
