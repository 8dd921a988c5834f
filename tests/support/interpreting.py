"""A toy backend that has every op with a host version, `fused_loops` too, and compiles nothing."""

import numpy as np

from kernelbay._contract.ops import CATALOG
from kernelbay.plugin import Kernel, hookimpl
from support.toy import Toy

KINDS = {"direct": {"unified_memory": True}, "separate": {}, "lazy": {"lazy": True}}
"""The traits of a device that works on NumPy arrays, one with its own memory, and an asynchronous one."""


class InterpretedKernel(Kernel):
    """It spoils its scratch memory, which shows if that overlaps a value."""

    def __init__(self, plugin, op):
        self.plugin, self.op = plugin, op

    def refuses(self, call):
        return self.plugin.refuses(call)

    def takes_strides(self, call):
        return self.op.name == "matmul"

    def is_approximate(self, call):
        return self.op.name in self.plugin.approximate

    def with_scalars(self, positions):
        return self

    def scratch(self, call):
        return 24

    def prepare(self, runtime, call):
        self.plugin.counts["prepare"] += 1
        count = len(call.inputs)

        def work(*operands):
            operands[-1][:] = 0xFF
            self.plugin.watch(operands)
            if self.op._traits.updates_out:
                self.op.host(call, *operands[:-1])
                return
            with np.errstate(all="ignore"):
                results = self.op.host(call, *map(np.asarray, operands[:count]))
            for out, x in zip(
                operands[count:-1], results if type(results) is tuple else [results], strict=True
            ):
                out[...] = np.reshape(x, out.shape)

        def launch(stream, *operands):
            self.plugin.counts[self.op.name] += 1
            runtime.enqueue(stream, lambda: work(*operands))

        return launch


class Interpreting(Toy):
    """`watch` sees the operands of each launch."""

    def __init__(self, name, *, lacks=(), approximate=(), **traits):
        super().__init__(name, **{"dtypes": ["float32"]} | traits)  # discovery asks about each dtype
        self.lacks, self.approximate, self.watch = lacks, approximate, lambda operands: None

    @hookimpl
    def kernelbay_kernel(self, device, op):
        self.counts["hook"] += 1
        known = op in CATALOG and CATALOG[op].host is not None and op not in self.lacks
        return InterpretedKernel(self, CATALOG[op]) if known and device.backend == self.name else None
