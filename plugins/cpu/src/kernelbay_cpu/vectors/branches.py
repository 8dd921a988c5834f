"""Branches around code that only some lanes of a vector need."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from kernelbay_cpu.vectors.values import Value


def any_lane(mask: Value) -> Any:
    """Return the condition, for a branch, that some lane of `mask` is true."""
    bits = ir.IntType(mask.lanes)
    return mask.builder.icmp_unsigned("!=", mask.builder.bitcast(mask.raw, bits), bits(0))


def where(mask: Value, compute: Callable[[], Value], otherwise: Value, *, rare: bool = False) -> Value:
    """Return `mask.select(compute(), otherwise)`, but skip the computing if no lane needs it."""
    builder, before = mask.builder, mask.builder.block
    with builder.if_then(any_lane(mask), likely=False if rare else None):
        chosen, after = mask.select(compute(), otherwise), builder.block
    merged = builder.phi(otherwise.raw.type)
    merged.add_incoming(otherwise.raw, before)
    merged.add_incoming(chosen.raw, after)
    return otherwise.holding(merged)
