"""Whether a call fits a device whole, and whether it could go through in tiles instead."""

from kernelbay._base.settings import settings
from kernelbay._contract.kernels import Call
from kernelbay._contract.ops import Op
from kernelbay._contract.structure import Elementwise, Stencil
from kernelbay._registry.records import DeviceRecord

LARGE = 64 << 20
"""Bytes of a call's operands beyond which whole copies on the host are avoided."""


def can_tile(call: Call) -> bool:
    return (
        isinstance(call.structure, Elementwise | Stencil)
        and len(call.outputs) == 1
        and call.outputs[0].size > 1
    )


def works_in_place(device: DeviceRecord) -> bool:
    """Say whether the device reads host inputs where they are, so that they take none of its memory."""
    return device.capabilities.unified_memory and not device.capabilities.asynchronous


def capacity(device: DeviceRecord) -> int:
    """Return the bytes that one call may use on an otherwise empty device."""
    total = device.info.total_memory
    return total if settings.pool_limit is None or works_in_place(device) else min(total, settings.pool_limit)


def fits(op: Op, call: Call, device: DeviceRecord, *scratch: int) -> bool:
    """Say whether an otherwise empty device has room for a call on host data, and for pieces of scratch."""
    most = capacity(device)
    if works_in_place(device):
        return sum(spec.nbytes for spec in call.outputs) + sum(scratch) <= most
    largest = max([0, *scratch, *(spec.nbytes for spec in (*call.inputs, *call.outputs))])
    declared = op.cost(call).memory
    needed = call.nbytes + sum(scratch) if declared is None else declared
    return needed <= most and largest <= (device.capabilities.max_buffer_size or most)
