"""Finds the calls in which SciPy is not wrong, but the library would answer otherwise or no sooner."""

import math

import numpy as np

from kernelbay_ndimage._arguments import is_dtype
from kernelbay_ndimage._replacements.reading import (
    Arguments,
    array,
    has_sequence_index,
    is_finite,
    largest,
    output_dtype,
    window,
)

# With longer windows on a 1-D signal, SciPy's heaps were as fast as the library, and on flat signals faster.
_LONGEST_1D_RANK = 49


def narrowing(arguments: Arguments) -> str | None:
    image, dtype = array(arguments), output_dtype(arguments)
    if dtype.kind in "iub" and dtype != image.dtype and image.itemsize >= 4 and not largest(image) < 2**31:
        return "casting such values to integers has no rule"
    return None


def uniform(arguments: Arguments) -> str | None:
    is_whole = array(arguments).dtype.kind in "iub" and float(np.real(arguments["cval"])).is_integer()
    if output_dtype(arguments).kind in "iub" and not (is_whole and array(arguments).itemsize <= 4):
        return "SciPy's running sum can round to another integer"
    return narrowing(arguments)


def _has_nan(arguments: Arguments) -> str | None:
    image = array(arguments)
    if image.dtype.kind == "f" and image.size and np.isnan(image.max()):
        return "the image has a NaN, and where SciPy sorts that is a matter of chance"
    return None


def ordering(arguments: Arguments) -> str | None:
    """For rank filters and grey morphology."""
    dtype, cval = array(arguments).dtype, arguments["cval"]
    if "constant" in str(arguments["mode"]):
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
        if math.isnan(cval) if dtype.kind == "f" else not low <= cval <= high:
            return "the image's dtype can't hold cval"
    if arguments.get("structure") is not None and not is_finite(array(arguments, "structure")):
        return "the structure is not finite"
    return _has_nan(arguments) or narrowing(arguments)


def rank(arguments: Arguments) -> str | None:
    if array(arguments).ndim == 1 and window(arguments)[0] > _LONGEST_1D_RANK:
        return "SciPy is as fast with a long window on a 1-D signal"
    return ordering(arguments)


def binary(arguments: Arguments) -> str | None:
    structure = arguments["structure"]
    if arguments.get("iterations", 0) < 1 and (structure is not None or np.any(arguments["origin"])):
        near = np.asarray(structure, bool)
        is_usual = set(near.shape) == {3} and near.flat[near.size // 2] and (near == np.flip(near)).all()
        if not is_usual or np.any(arguments["origin"]):
            return "SciPy is faster at repeating such a structure until nothing changes"
    return None


def hit_or_miss(arguments: Arguments) -> str | None:
    output = arguments["output"]
    return None if output is None or is_dtype(output) else "SciPy returns None if output is an array"


def resampling(arguments: Arguments) -> str | None:
    for name in arguments.keys() & {"coordinates", "matrix", "offset", "shift", "angle"}:
        if not largest(array(arguments, name)) < 2**31:
            return f"{name} has a NaN or a huge value, for which SciPy has no rule"
    return narrowing(arguments)


def by_label(arguments: Arguments) -> str | None:
    if not has_sequence_index(arguments):
        return "SciPy is fast without a sequence of labels as the index"
    if array(arguments, "index").dtype.kind not in "iu" or array(arguments, "labels").dtype.kind not in "iub":
        return "the labels or the index are not integers"
    return "the image is complex" if array(arguments).dtype.kind == "c" else None


def byte_order(arguments: Arguments) -> str | None:
    return None if array(arguments).dtype.isnative else "SciPy keeps or refuses the other byte order here"


def extremes(arguments: Arguments) -> str | None:
    return by_label(arguments) or byte_order(arguments) or _has_nan(arguments)


def positions(arguments: Arguments) -> str:
    return "SciPy breaks ties between positions in its own way"


def no_kernel(arguments: Arguments) -> str:
    return "the library has no kernel for it"
