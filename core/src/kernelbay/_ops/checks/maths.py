"""What the maths functions add to the checks that every elementwise op has."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.checks import Case, Checks
from kernelbay._contract.ops import Op
from kernelbay._ops.checks.samples import bulk, precise, sizes

# These move timed values into the function's domain, because libraries are far slower outside it.
_SHIFTS = {"asin": -1, "acos": -1, "atanh": -1, "acosh": 1}


def checks(op: Op) -> Checks:
    assert op.checks is not None
    plain = op.checks()
    if op.name in _SHIFTS:
        return replace(plain, workloads=partial(_shifted, _SHIFTS[op.name]))
    if op.name == "logaddexp":
        return replace(plain, magnitude=_magnitude_of_logaddexp)
    if op.name == "pow":
        return replace(plain, magnitude=lambda x, y: sizes(plain.reference(x, y)) * _condition_of_power(x, y))
    return plain


def _shifted(shift: int, rng: "np.random.Generator", dtype: DType, size: int) -> Iterator[Case]:
    yield Case((bulk(rng, (size,), dtype) + shift,))


def _condition_of_power(x: HostArray, y: Any) -> Any:
    """Every library computes a complex power as exp(y log x), which magnifies the logarithm's rounding."""
    return 1 + sizes(y * np.log(precise(x))) if x.dtype.kind == "c" else 1


def _magnitude_of_logaddexp(x: HostArray, y: Any) -> Any:
    """The result may be near 0, where rounding an operand would change it by far more than its own size."""
    result = np.logaddexp(precise(x), y)
    return sizes(result) + sizes(x * np.exp(x - result)) + sizes(y * np.exp(y - result))
