"""Which calls NumPy answers with the very bits of their compiled kernel, apart from which NaN a NaN is.

NumPy may stand in for those on a named device. A maximum of floats is not among them, because its pick of
0.0 or -0.0 depends on the order of the comparisons. tests/cpu/background/test_same_bits.py checks each rule.
"""

from typing import Any

import numpy as np

from kernelbay.plugin import Call, Step

# IEEE 754 defines the results of these exactly.
_EXACT = frozenset(
    """constant add subtract multiply divide sqrt negative abs conj real imag where equal not_equal less
    less_equal greater greater_equal floor ceil trunc round floor_divide remainder sign nextafter isnan isinf
    isfinite bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_left_shift
    bitwise_right_shift""".split()  # noqa: SIM905
)


def always(call: Call) -> bool:
    return True


def never(call: Call) -> bool:
    return False


def integers(call: Call) -> bool:
    """Integers give the same sum and the same maximum in any order."""
    return all(dtype.kind in "biu" for dtype in call.dtypes)


def reduction(call: Call) -> bool:
    return reduces_exactly(call.inputs[0].dtype, call.inputs[0].shape[1], call.outputs[0].dtype)


def reduces_exactly(source: np.dtype[Any], length: int, result: np.dtype[Any]) -> bool:
    """An integer result is a sum or a maximum of integers, or the place of the first maximum.

    A mean adds integers in float64, which rounds no sum of up to 2⁵³.
    """
    if source.kind in "biu" and result == np.float64:
        return length << 8 * source.itemsize <= 1 << 53
    return result.kind in "biu"


def small_filter(call: Call) -> bool:
    from kernelbay_cpu.ops.filters.choice import SMALL_WORK

    return call.inputs[0].size * call.inputs[1].size < SMALL_WORK


def formula(call: Call) -> bool:
    """For a fused formula or a single elementwise op. The compiled loop rounds each step, as NumPy does."""
    inputs = [spec.dtype for spec in call.inputs]
    steps = call.options.get("steps") or [Step(call.op, tuple(range(len(inputs))), call.outputs[0].dtype)]
    kinds = [dtype.kind for dtype in (*inputs, *(step.dtype for step in steps))]

    def is_exact(step: Step) -> bool:
        if step.op == "astype":  # processors differ on a float that the integer can't hold
            return not (kinds[step.operands[0]] == "f" and step.dtype.kind in "iu")
        if step.op in ("signbit", "copysign"):  # they would show the sign of a NaN that a step has made
            return step.operands[-1] < len(inputs)
        return step.op in _EXACT or (
            step.op in ("maximum", "minimum", "relu", "pow") and step.dtype.kind != "f"
        )

    return (call.op == "where" or "c" not in kinds) and all(map(is_exact, steps))
