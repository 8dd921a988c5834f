"""Offers an op's own kernel its operands as views, so that they need not be copied."""

from dataclasses import replace

from kernelbay._contract.kernels import Call
from kernelbay._contract.layout import Axes, c_strides, reshaped_strides
from kernelbay._contract.ops import Op
from kernelbay._fusion.tasks import HasKernel
from kernelbay._fusion.values import View

_MOST_OFFERS = 4


def offer(op: Op, call: Call, views: dict[int, Axes], has_kernel: HasKernel) -> tuple[Call, set[int]]:
    """Return the call with as many of these strides as the kernel takes, and their operands' positions."""
    specs = (*call.inputs, *call.outputs)

    def strided(taken: set[int]) -> Call:
        strides = tuple(views[at] if at in taken else c_strides(x.shape) for at, x in enumerate(specs))
        return replace(call, strides=strides) if taken else call

    taken = set(views)
    if taken and not has_kernel(op, strided(taken)):
        taken = set()
        for at in list(views)[:_MOST_OFFERS] if len(views) > 1 else ():
            if has_kernel(op, strided(taken | {at})):
                taken.add(at)
    return strided(taken), taken


def strides_into(view: View, shape: Axes) -> Axes | None:
    """Return the strides that write a result of `shape` straight into a transposed `view` of it."""
    order = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
    lengths, targets = tuple(view.shape[axis] for axis in order), c_strides(view.shape)
    if view.size != view.operands[0].size or tuple(view.strides[axis] for axis in order) != c_strides(
        lengths
    ):
        return None
    return reshaped_strides(lengths, tuple(targets[axis] for axis in order), shape)
