"""Which inputs each result of an op depends on. Tiling, Dask and batching split or join calls by this."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from kernelbay._base.checks import one_of

BORDER_MODES = {mode: mode for mode in ("reflect", "mirror", "nearest", "wrap", "constant")}
BORDER_MODES |= {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}


@dataclass(frozen=True)
class Elementwise:
    """Each result depends only on the same element of each broadcast operand.

    The op gets Python numbers as weak operands, as in NumPy 2, and its `out` may be one of its inputs.
    """


@dataclass(frozen=True)
class Stencil:
    """The result has the first operand's shape, and each element depends on that element's neighbours."""

    halo: tuple[tuple[int, int], ...]
    """For each axis, how many elements the op reads before and after the one that it computes."""
    mode: str | tuple[str, ...] = "reflect"
    """How the op extends the image, along all axes or along each, named as in `scipy.ndimage`."""
    images: int = 1
    """How many leading operands have the result's shape. The rest, such as weights, are never split."""

    def __post_init__(self) -> None:
        if any(len(pair) != 2 or min(pair) < 0 for pair in self.halo):
            raise ValueError(f"a halo has two counts that are not negative for each axis, unlike {self.halo}")
        if len(self.wraps) != len(self.halo):
            raise ValueError(f"a stencil has one mode, or one for each of its {len(self.halo)} axes")

    @property
    def wraps(self) -> tuple[bool, ...]:
        """For each axis, whether the op reads from the opposite edge."""
        modes = (self.mode,) * len(self.halo) if isinstance(self.mode, str) else self.mode
        return tuple(BORDER_MODES[one_of("mode", mode, BORDER_MODES)] == "wrap" for mode in modes)


@dataclass(frozen=True)
class Reduction:
    """The op reduces its only operand along `axes`, and treats the other axes independently."""

    axes: tuple[int, ...]
    combine: np.ufunc
    """Joins the results for two parts of the operand, as `np.add` does for a sum."""
    result: Literal["value", "mean", "index"] = "value"
    """The combined value, that divided by the count, or the flat index of the first element to equal it."""
    plain: bool = False
    """Whether the op does nothing but apply `combine` to the elements, so that `kb.fuse` may do it instead.

    Unless the result is an index, the elements are first converted to its dtype.
    """


@dataclass(frozen=True)
class AlongAxes:
    """The op needs whole lines of its only operand along `axes`, as a scan, a sort or a transform does.

    The result has as many axes as the operand, and the op treats the other axes independently.
    """

    axes: tuple[int, ...]


@dataclass(frozen=True)
class MatrixProduct:
    """The op has the shapes of `numpy.matmul`, and its results for parts of the inner axis add up."""


Structure: TypeAlias = Elementwise | Stencil | Reduction | AlongAxes | MatrixProduct
