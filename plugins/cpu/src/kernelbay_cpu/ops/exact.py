"""NumPy's loops for the elementwise ops with exact results: rounding, remainders, signs, classes and bits."""

from collections.abc import Callable

import numpy as np

from kernelbay.plugin import Call
from kernelbay_cpu.tiles import Array


def _unless_whole(ufunc: np.ufunc) -> Callable[[Array, Array], object]:
    """NumPy's `rint` makes floats of integers, and so do the others before NumPy 2.1."""
    return lambda x, out: np.copyto(out, x) if x.dtype.kind in "biu" else ufunc(x, out)


_UFUNCS = (
    *("floor_divide", "remainder", "sign", "signbit", "copysign", "nextafter", "isnan", "isinf", "isfinite"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert"),
    *("bitwise_left_shift", "bitwise_right_shift"),
)
LOOPS: dict[str, Callable[..., object]] = {
    **{name: getattr(np, name) for name in _UFUNCS},
    "floor": _unless_whole(np.floor),
    "ceil": _unless_whole(np.ceil),
    "trunc": _unless_whole(np.trunc),
    "round": _unless_whole(np.rint),
}

DIVISIONS = ("floor_divide", "remainder")
COMPILED_FROM = {
    **dict.fromkeys((*DIVISIONS, "nextafter"), 1 << 8),
    **dict.fromkeys(("sign", "copysign"), 1 << 12),
}
"""NumPy has no vector loop for these. From this many elements, it took longer than the kernel."""


def numpy_is_faster(call: Call) -> bool:
    """NumPy divides narrow integers by one number without widening them, which took uint8 0.4 of the time."""
    if call.op != "floor_divide" or call.strides is not None:
        return False
    divisor = call.inputs[1]
    return divisor.size == 1 and divisor.dtype.kind in "iu" and divisor.dtype.itemsize <= 2
