"""Copies between interleaved channels, such as an image's colours, and a buffer for each channel."""

from typing import Any

import numpy as np
from llvmlite import ir

from kernelbay_cpu.compiler.lazy import types
from kernelbay_cpu.compiler.source import Source, intrinsic, kernel
from kernelbay_cpu.kernels.strides import pointer_to
from kernelbay_cpu.tiles import CACHE_LINE, PREFETCH_BYTES
from kernelbay_cpu.vectors.blocks import REGISTER_BYTES
from kernelbay_cpu.vectors.emit import emit_prefetch, load, store
from kernelbay_cpu.vectors.values import Value, llvm_type

_WORD = ir.IntType(64)


@kernel
def channel_copier(size: int, channels: int, joins: bool) -> Source:
    """Make a copier that is called as that of `strides.py` is, and that splits channels or `joins` them.

    On the side of the buffers, the step along a line is instead the one from channel to channel.
    """
    dtype, lanes = np.dtype(f"u{size}"), REGISTER_BYTES // size
    pointer = pointer_to(dtype)

    @intrinsic
    def shuffle(typing: Any, pixels: Any, planes: Any, gap: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            pixels, planes, gap = args
            starts = [builder.mul(gap, _WORD(channel)) for channel in range(channels)]
            for line in range(0, channels * REGISTER_BYTES, CACHE_LINE):
                emit_prefetch(builder, builder.gep(pixels, [_WORD((PREFETCH_BYTES + line) // size)]))
            if joins:
                parts = [
                    Value(builder, load(builder, llvm_type(dtype, lanes), planes, k), dtype) for k in starts
                ]
                low, high = (parts[0].shuffle(range(2 * lanes), parts[1]),) * 2
                if channels > 2:
                    high = parts[2].shuffle(range(2 * lanes), parts[-1])
                order = (channel * lanes + lane for lane in range(lanes) for channel in range(channels))
                store(builder, low.shuffle(order, high).raw, pixels, _WORD(0))
                return
            mixed = Value(builder, load(builder, llvm_type(dtype, channels * lanes), pixels, _WORD(0)), dtype)
            for channel, start in enumerate(starts):
                store(builder, mixed.shuffle(range(channel, mixed.lanes, channels)).raw, planes, start)

        return types.void(pixels, planes, types.int64), emit

    def copy(
        source: int, target: int, height: int, width: int, down: int, along: int, to_down: int, to_along: int
    ) -> None:
        gap = (along if joins else to_along) // size
        for row in range(height):
            origin, goal = source + row * down, target + row * to_down
            pixels, planes = (goal, origin) if joins else (origin, goal)
            column = 0
            while column < width and width >= lanes:  # the last vector overlaps its neighbour
                first = (column if column < width - lanes else width - lanes) * size
                shuffle(pointer(pixels + first * channels), pointer(planes + first), gap)
                column += lanes
            while column < width:
                for channel in range(channels):
                    if joins:
                        pointer(pixels)[column * channels + channel] = pointer(planes)[channel * gap + column]
                    else:
                        pointer(planes)[channel * gap + column] = pointer(pixels)[column * channels + channel]
                column += 1

    return copy, (int,) * 8
