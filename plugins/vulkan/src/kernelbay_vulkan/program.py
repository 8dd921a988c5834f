"""Launching one compiled kernel."""

import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import slangpy as spy

from kernelbay import LaunchError
from kernelbay.plugin import Program, Region, waiting_for_compiler
from kernelbay_vulkan.commands import CommandQueue
from kernelbay_vulkan.compiler import Compiler, Function

_USUAL_BLOCK = 128  # every Vulkan device allows this many threads


class VulkanProgram(Program):
    """The block's shape is part of the machine code, so each shape gets a pipeline at its first launch."""

    def __init__(self, function: Function, compiler: Compiler, queue: CommandQueue, limits: Sequence[int]):
        self.name, self.parameters = function.name, function.parameters
        self._function, self._compiler, self._queue, self._most_blocks = function, compiler, queue, limits
        self._pipelines: dict[tuple[int, ...], spy.ComputePipeline] = {}

    def launch(
        self,
        stream: None,
        args: Sequence[Any],
        size: tuple[int, ...],
        block: tuple[int, ...] | None = None,
        shared_memory: int = 0,
    ) -> None:
        label, count = self._compiler.label, len(self._function.parameters)
        if shared_memory:
            raise LaunchError(f"{label} has no dynamic shared memory. Declare a KB_SHARED array instead.")
        if len(args) != count:
            raise LaunchError(f"{self.name} on {label} takes {count} arguments, not {len(args)}.")
        size, block = (*size, 1, 1)[:3], (*(block or self._block_for(size)), 1, 1)[:3]
        if (pipeline := self._pipelines.get(block)) is None:
            with waiting_for_compiler(label):
                pipeline = self._pipelines[block] = self._compiler.pipeline(self._function, block)
        words = b"".join(map(_word, args))
        grid = [-(-threads // side) for threads, side in zip(size, block, strict=True)]

        def dispatch(encoder: spy.CommandEncoder) -> None:
            with encoder.begin_compute_pass() as commands:
                # A dispatch may have as few as 65,535 blocks along an axis, so a large grid takes several.
                for first in itertools.product(*map(range, (0, 0, 0), grid, self._most_blocks)):
                    values = np.frombuffer(bytearray(struct.pack("6Q", *size, *first) + words), np.uint64)
                    spy.ShaderCursor(commands.bind_pipeline(pipeline))["vk_words"] = values
                    left = (blocks - done for blocks, done in zip(grid, first, strict=True))
                    commands.dispatch_compute(spy.uint3(*map(min, left, self._most_blocks)))

        self._queue.add(dispatch)

    def _block_for(self, size: tuple[int, ...]) -> tuple[int, ...]:
        """A kernel that can't see its block gets full ones, in which the threads beyond `size` return."""
        return (math.gcd(size[0], _USUAL_BLOCK) if self._function.uses_blocks else _USUAL_BLOCK,)


def _word(arg: Any) -> bytes:
    if type(arg) is Region:
        return struct.pack("Q", arg.memory.address + arg.offset if arg.nbytes else 0)
    return bytes(arg.data).ljust(8, b"\0")
