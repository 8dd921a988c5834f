"""`roll` and `concatenate`, which move elements about.

`roll`'s get `x` and the option `shifts`, with one entry for each of its axes, from 0 to `length - 1`.

`concatenate`'s get one or more inputs of one dtype as (outer, width); the result has their rows joined.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._base.dtypes import canonical
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes
from kernelbay._contract.ops import Cost, Op, Traits
from kernelbay._dispatch.apply import apply
from kernelbay._dispatch.arguments import integer, integers
from kernelbay._ops import checks


def roll(
    x: ArrayLike,
    shift: int | Sequence[int],
    *,
    axis: int | Sequence[int] | None = None,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    """Return `x` shifted along axes, with what leaves one end entering the other, as `numpy.roll`.

    >>> kb.roll([1, 2, 3], 1)
    array([3, 1, 2])
    """
    if shift is None:
        raise TypeError("shift must be an integer or several, not None")
    return apply(ROLL, (x,), {"shift": integers(shift), "axis": integers(axis)}, out, device)


def _roll_signature(x: ArraySpec, shift: Axes, axis: Axes | None) -> Call:
    shape = (x.size,) if axis is None else x.shape or (1,)
    axes = np.lib.array_utils.normalize_axis_tuple(
        0 if axis is None else axis, len(shape), allow_duplicate=True
    )
    if len(shift) != len(axes) and 1 not in (len(shift), len(axes)):
        raise ValueError(f"roll got {len(shift)} shifts for {len(axes)} axes")
    totals = [0] * len(shape)
    for position in range(len(shift) if len(axes) == 1 else len(axes) if shift else 0):
        totals[axes[position % len(axes)]] += shift[position % len(shift)]
    shifts = tuple(total % max(n, 1) for total, n in zip(totals, shape, strict=True))
    return Call("roll", (ArraySpec(shape, x.dtype),), (x,), {"shifts": shifts})


ROLL = Op(
    name="roll",
    function=roll,
    signature=_roll_signature,
    typical=lambda dtype: _roll_signature(ArraySpec((4,), dtype), (1,), None),
    cost=lambda call: Cost(0),
    host=lambda call, x: np.roll(x, call.options["shifts"], tuple(range(x.ndim))),
    checks=lambda: checks.movement.ROLL,
    _traits=Traits(role="roll"),
)


def concatenate(
    arrays: Sequence[ArrayLike], *, axis: int | None = 0, out: Out = None, device: DeviceLike = None
) -> Any:
    """Return the arrays joined along an axis, as `numpy.concatenate`.

    >>> kb.concatenate([[1, 2], [3]])
    array([1, 2, 3])
    """
    return apply(CONCATENATE, list(arrays), {"axis": integer(axis)}, out, device)


def _concatenate_signature(*parts: ArraySpec, axis: int | None) -> Call:
    if not parts:
        raise ValueError("concatenate needs at least one array")
    shapes = [(part.size,) if axis is None else part.shape for part in parts]
    if not all(shapes):
        raise ValueError("0-d arrays can't be concatenated along an axis")
    axis = np.lib.array_utils.normalize_axis_index(axis or 0, len(shapes[0]))
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"concatenate along axis {axis} can't join the shapes {', '.join(map(str, shapes))}")
    dtype = canonical(np.result_type(*{part.dtype for part in parts}))
    inputs = tuple(ArraySpec((math.prod(shape[:axis]), math.prod(shape[axis:])), dtype) for shape in shapes)
    joined = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    return Call("concatenate", inputs, (ArraySpec(joined, dtype),))


CONCATENATE = Op(
    name="concatenate",
    function=concatenate,
    signature=_concatenate_signature,
    typical=lambda dtype: _concatenate_signature(*[ArraySpec((4,), dtype)] * 2, axis=0),
    cost=lambda call: Cost(0),
    host=lambda call, *parts: np.concatenate(parts, 1),
    checks=lambda: checks.movement.CONCATENATE,
    _traits=Traits(role="concatenation"),
)
