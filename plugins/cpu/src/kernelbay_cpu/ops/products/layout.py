"""Where the matrices of a batch of products lie in memory."""

import math
from typing import NamedTuple

import numpy as np

from kernelbay.plugin import Call
from kernelbay_cpu.tiles import Array, Shape, contiguous_strides


class Steps(NamedTuple):
    """An operand's strides, in elements."""

    batch: Shape
    down: int
    across: int

    def transposed(self) -> "Steps":
        return Steps(self.batch, self.across, self.down)


class Products(NamedTuple):
    batch: Shape
    m: int
    k: int
    n: int
    a: Steps
    b: Steps
    out: Steps

    @property
    def matrices(self) -> int:
        return math.prod(self.batch)

    def transposed(self) -> "Products":
        """Return the same work as `out.T = b.T @ a.T`."""
        a, b, out = (steps.transposed() for steps in (self.b, self.a, self.out))
        return Products(self.batch, self.n, self.k, self.m, a, b, out)

    def starts(self) -> Array:
        """Return the offsets of `a`, `b` and the result for each product in turn."""
        places = np.indices(self.batch, np.int64).reshape(len(self.batch), self.matrices)
        starts: Array = places.T @ np.array([self.a.batch, self.b.batch, self.out.batch], np.int64).T
        return starts.ravel()


def products_of(call: Call) -> Products:
    """Matrices that share `b`, and whose rows follow each other evenly, are taken as one."""
    (m, k), n = call.inputs[0].shape[-2:], call.inputs[1].shape[-1]
    batch = tuple(call.options["batch"])
    shapes = call.inputs[0].shape, call.inputs[1].shape, (*batch, m, n)
    strides = list(map(contiguous_strides, shapes))
    for index, given in enumerate(call.strides or ()):
        if len(given) == len(shapes[index]):  # a result that lacks an axis is taken only if it is contiguous
            strides[index] = given
    a, b, out = map(_steps, shapes, strides)
    while batch:
        a_down, out_down = (a.batch[-1], out.batch[-1]) if m == 1 else (a.down, out.down)
        if batch[-1] > 1:
            if (a.batch[-1], b.batch[-1], out.batch[-1]) != (m * a_down, 0, m * out_down):
                break
            m, a, out = m * batch[-1], a._replace(down=a_down), out._replace(down=out_down)
        batch = batch[:-1]
        a, b, out = (steps._replace(batch=steps.batch[:-1]) for steps in (a, b, out))
    return Products(batch, m, k, n, a, b, out)


def _steps(shape: Shape, strides: Shape) -> Steps:
    """An axis of length 1 is broadcast if it is one of the batch, and counts as contiguous if not."""
    batch = tuple(step if length > 1 else 0 for length, step in zip(shape[:-2], strides, strict=False))
    down, across = (step if length > 1 else 1 for length, step in zip(shape[-2:], strides[-2:], strict=True))
    return Steps(batch, down, across)


def panel_edges(n: int, lanes: int, registers: int) -> Array:
    """Return the first column of each panel, and then `n`. Nearly equal widths leave none too narrow."""
    in_a_row = math.ceil(n / lanes)
    panels = math.ceil(in_a_row / registers)
    return np.minimum(np.arange(panels + 1, dtype=np.int64) * in_a_row // panels * lanes, n)
