"""Runs a kernel on a stream, bringing host operands to the device and results back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbay._base.cached import cached_property
from kernelbay._base.dtypes import HostArray
from kernelbay._base.errors import LaunchError
from kernelbay._contract.host import as_bytes
from kernelbay._contract.kernels import ArraySpec, Call, Kernel, Launch
from kernelbay._contract.ops import Op
from kernelbay._contract.runtime import Region
from kernelbay._execution.direct import fit, hand_back
from kernelbay._execution.operands import SHOWN_ON_HOST, ArrayBase, operand_maker
from kernelbay._runtime import storage, timeline
from kernelbay._runtime.memory.blocks import Block
from kernelbay._runtime.queues.base import Queue
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import BYTE, Storage


def scalars_by_value(
    kernel: Kernel, call: Call, session: Session, operands: Sequence[Any]
) -> tuple[Kernel, tuple[int, ...]]:
    """Return the kernel to prepare, and the inputs that it takes by value and so need no upload."""
    pairs = enumerate(zip(operands, call.inputs, strict=True))
    positions = tuple(k for k, (x, spec) in pairs if not spec.shape and not isinstance(x, ArrayBase))
    variant = kernel.with_scalars(positions) if positions and not session.direct else None
    return (kernel, ()) if variant is None else (variant, positions)


@dataclass(frozen=True)
class StagedPlan:
    """Array operands have the call's dtypes, and `out` has the result's shape and dtype."""

    op: Op
    call: Call
    session: Session
    launch: Launch
    scratch: int
    array_type: type[ArrayBase] | None
    """What the results are; `None` for NumPy arrays, which are finished on return."""
    by_value: tuple[int, ...] = ()
    """The inputs that the launch takes as NumPy scalars: see `Kernel.with_scalars`."""

    @cached_property
    def _makers(self) -> list[Callable[[Region], Any]]:
        count = len(self.call.inputs) + len(self.call.outputs)
        return [operand_maker(self.session.runtime, self.call, position) for position in range(count)]

    def __call__(self, operands: Sequence[Any], out: Any) -> Any:
        session, outputs, makers = self.session, self.call.outputs, self._makers
        queue = session.current_queue()
        deferred = queue.deferred
        target: Storage | None = out._storage if isinstance(out, ArrayBase) else None
        held: list[Storage] = []  # keeps temporaries out of the pool until the launch is queued
        borrowed: list[HostArray] = []
        arguments: list[Any] = []
        reads: list[Block] = []

        for x, spec in zip(operands, self.call.inputs, strict=True):
            shown = None
            if isinstance(x, ArrayBase):
                source = x._storage
                if target is not None and self._conflicts(x, out):
                    source = storage.duplicate(source)
            else:
                values = fit(x, spec)
                if len(arguments) in self.by_value:
                    arguments.append(values[()])
                    continue
                if session.direct:
                    exposed = deferred or (target is not None and target.allocation.block.shared)
                    arguments.append(values.copy() if exposed else values)
                    continue
                if self.array_type is not None:
                    source = storage.constant(queue, as_bytes(values))
                else:
                    source = self._borrow(values, borrowed) or storage.uploaded(session, as_bytes(values))
                shown = values if values.nbytes <= SHOWN_ON_HOST and not deferred else None
            block = source.allocation.block
            held.append(source)
            reads.append(block)
            arguments.append(
                makers[len(arguments)](Region(block.memory, source.offset, source.nbytes, shown))
            )

        on_host: list[HostArray] = []
        if target is not None:
            results = [target]
            reads += [target.allocation.block] if self.op._traits.updates_out else target.kept_blocks()
        elif self.array_type is not None:
            results = [storage.allocate(session, spec.nbytes, queue) for spec in outputs]
        else:
            try:
                on_host = [out] if out is not None else [np.empty(spec.shape, spec.dtype) for spec in outputs]
            except MemoryError as error:
                raise session.translate(error, LaunchError, self.op.name)  # noqa: B904 (it sets the cause)
            results = [
                self._borrow(x, borrowed) or storage.allocate(session, x.nbytes, queue) for x in on_host
            ]

        for place in results:
            arguments.append(makers[len(arguments)](place.region()))
        self._enqueue(queue, operands, arguments, held, reads, results)

        for result, values in zip(results, on_host, strict=False):
            storage.download(result, as_bytes(values))
        if out is not None:
            return out
        if self.array_type is None:
            return hand_back(on_host)
        return hand_back(list(map(self.array_type._over, results, outputs)))

    def _enqueue(
        self,
        queue: Queue,
        operands: Sequence[Any],
        arguments: list[Any],
        held: list[Storage],
        reads: list[Block],
        results: list[Storage],
    ) -> None:
        """Queue the launch. `held` has the inputs that are in the device's memory."""
        if self.scratch:
            results = [*results, scratch := storage.allocate(self.session, self.scratch, queue)]
            arguments.append(self.session.runtime.operand(scratch.region(), ArraySpec((self.scratch,), BYTE)))
        launch = self._profiled(queue) if timeline.recorders else self.launch
        queue.run(self.op.name, launch, arguments, reads, [place.allocation.block for place in results])

    def _profiled(self, queue: Queue) -> Launch:
        return timeline.timed(queue, self.op.name, "kernel", self.call.nbytes, self.launch)

    def on_arrays(self, operands: Sequence[Any], out: None) -> Any:
        """The same for the commonest call of a chain, in half the time: Arrays in, and one new Array out."""
        session, spec = self.session, self.call.outputs[0]
        if timeline.recorders:
            return self(operands, out)
        assert self.array_type is not None
        operand, queue = session.runtime.operand, session.current_queue()
        arguments, reads = [], []
        for x in operands:
            reads.append(x._storage.allocation.block)
            if x._operand is None:
                x._operand = operand(x._storage.region(), x._spec)
            arguments.append(x._operand)
        block = session.pool.take(spec.nbytes, queue)
        result = self.array_type._over(storage.own(session, block, spec.nbytes), spec)
        result._operand = operand(Region(block.memory, 0, spec.nbytes), spec)
        arguments.append(result._operand)
        queue.run(self.op.name, self.launch, arguments, reads, (block,))
        return result

    def _conflicts(self, x: ArrayBase, out: ArrayBase) -> bool:
        if not x._storage.may_overlap(out._storage):
            return False
        same = x._storage[:3] == out._storage[:3] and x._storage.layout is out._storage.layout
        return not (self.op._elementwise and same and x._spec == out._spec)

    def _borrow(self, values: HostArray, borrowed: list[HostArray]) -> Storage | None:
        """Lend host memory to the device, for a call that ends before the caller can touch it again."""
        if not values.size or not self.session.record.capabilities.unified_memory:
            return None
        if any(np.may_share_memory(values, other) for other in borrowed):
            return None
        try:
            memory = self.session.runtime.borrow(as_bytes(values))
        except Exception as error:
            raise self.session.translate(error, LaunchError, "sharing host memory")  # noqa: B904
        if memory is None:
            return None
        borrowed.append(values)
        return storage.wrap(self.session, Region(memory, 0, values.nbytes), values)
