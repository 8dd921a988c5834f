"""Index arithmetic that the core and kernels share."""

from collections.abc import Sequence

import numpy as np

from kernelbay._contract.kernels import Call

Axes = tuple[int, ...]


def broadcast_layout(call: Call) -> tuple[Axes, tuple[Axes, ...]]:
    """Return the shortest shape over which an elementwise call can loop, and each input's strides.

    Strides count elements and are 0 along a broadcast axis. The shape has at least one axis, and the
    result is contiguous over it. The last stride of every input is 0 or 1.
    """
    shape = call.outputs[0].shape
    return merge_axes(shape, [broadcast_strides(spec.shape, shape) for spec in call.inputs])


def strided_layout(call: Call) -> tuple[Axes, tuple[Axes, ...]]:
    """Return a shape over which an elementwise call can loop, and the strides of each input and result.

    Unlike `broadcast_layout`, it follows `call.strides`. Strides count elements and are 0 along a broadcast
    axis. The shape has at least one axis, and its axes are sorted so that the result's shortest stride
    comes last. Index 0 is each operand's first element, which `call.starts` finds in a `Region`.
    """
    shape, specs = call.outputs[0].shape, (*call.inputs, *call.outputs)
    own = call.strides or [c_strides(spec.shape) for spec in specs]
    strides = [broadcast_strides(spec.shape, shape, steps) for spec, steps in zip(specs, own, strict=True)]
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[len(call.inputs)][axis]))
    return merge_axes([shape[a] for a in order], [[steps[a] for a in order] for steps in strides])


def is_strided(call: Call, position: int) -> bool:
    """Say whether an input, or a result after those, has strides other than a contiguous array's."""
    specs = (*call.inputs, *call.outputs)
    return call.strides is not None and call.strides[position] != c_strides(specs[position].shape)


def spreads(shape: Axes, target: Axes) -> bool:
    """Say whether an array of `shape` broadcasts to `target`."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(n in (1, m) for n, m in pairs)


def broadcast_shapes(shapes: Sequence[Axes]) -> Axes:
    """As NumPy's function, but quick where the shapes are equal or those of numbers."""
    distinct = set(shapes) - {()}
    return np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())


def broadcast_strides(shape: Axes, target: Axes, strides: Axes | None = None) -> Axes:
    """Return the strides with which an array of `shape`, by default contiguous, is read over `target`."""
    own = zip(shape, c_strides(shape) if strides is None else strides, strict=True)
    return (0,) * (len(target) - len(shape)) + tuple(0 if n == 1 else step for n, step in own)


def c_strides(shape: Sequence[int]) -> Axes:
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= length
    return tuple(reversed(strides))


def merge_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[Axes, tuple[Axes, ...]]:
    """Drop axes of length 1, and join neighbours that every operand steps through as one."""
    lengths: list[int] = []
    steps: list[list[int]] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        here = [operand[axis] for operand in strides]
        if lengths and steps[-1] == [step * length for step in here]:
            lengths[-1] *= length
            steps[-1] = here
        else:
            lengths.append(length)
            steps.append(here)
    if not lengths:
        return (1,), ((0,),) * len(strides)
    return tuple(lengths), tuple(zip(*steps, strict=True))


def reshaped_strides(shape: Axes, strides: Axes, target: Axes) -> Axes | None:
    """Return the strides that give the same elements in another shape, or `None` if that takes a copy."""
    lengths, (steps,) = merge_axes(shape, [strides])
    runs, reshaped = list(zip(lengths, steps, strict=True)), []
    left, step = 1, 0
    for length in reversed(target):
        if left == 1 and length > 1:
            left, step = runs.pop()
        if left % length:
            return None
        reshaped.append(step)
        left, step = left // length, step * length
    return tuple(reversed(reshaped))
