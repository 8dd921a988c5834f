"""Hands results back as SciPy does: into `output=` if that is an array, and else as a new one."""

from typing import Any

import numpy as np

from kernelbay.plugin import ARRAY_TYPES
from kernelbay_ndimage._arguments import as_image, is_dtype


def target(output: Any) -> Any:
    """Return what to pass to an op as `out`, given an `output=` that `result_dtype` has checked."""
    return None if output is None or is_dtype(output) else as_image(output)


def deliver(result: Any, output: Any) -> Any:
    """Return a finished result, or copy it into `output=` and return that."""
    if (out := target(output)) is None or out is result:
        return result
    if isinstance(out, np.ndarray):
        np.copyto(out, np.asarray(result), casting="unsafe")
    else:
        out[...] = result.astype(out.dtype) if isinstance(result, (np.ndarray, ARRAY_TYPES)) else result
    return out
