"""Finds the calls in which SciPy is not wrong, but the library would answer otherwise or no sooner."""

import math

import numpy as np

from kernelbay_ndimage._arguments import is_dtype
from kernelbay_ndimage._replacements.reading import (
    Arguments,
    array,
    each,
    has_sequence_index,
    is_finite,
    largest,
    output_dtype,
    window,
)

# With longer windows on a 1-D signal, SciPy's heaps were as fast as the library, and on flat signals faster.
_LONGEST_1D_RANK = 49
_OPTIONAL_INTEGERS = {"axes", "origin2", "radius", "size"}
_INTEGERS = _OPTIONAL_INTEGERS | {"axis", "bins", "iterations", "order", "origin", "origin1", "rank"}


def unusual(arguments: Arguments) -> str | None:
    """For every function. SciPy refuses most of these calls, and the library is more lenient."""
    image = array(arguments)
    if not image.size or image.dtype.char == "e":
        return "the image is empty, or of float16"
    if not any(image.strides):
        return "the image is one value that is broadcast, whose borders SciPy can misplace"
    for name in sorted(arguments.keys() & _INTEGERS):
        for one in each(arguments[name], 1):
            is_integer = type(one) is int or isinstance(one, np.integer)
            if not (is_integer or (one is None and name in _OPTIONAL_INTEGERS)):
                return f"{name} is not made of integers"
    cval = arguments.get("cval", 0)
    is_number = isinstance(cval, int | float | complex | np.number | np.bool)
    if not is_number or (isinstance(cval, complex | np.complexfloating) and image.dtype.kind != "c"):
        return "cval is not a number of the image's kind"
    return None if arguments.get("output") is None else _unusual_output(arguments)


def _unusual_output(arguments: Arguments) -> str | None:
    output, dtype = arguments["output"], output_dtype(arguments)
    if not dtype.isnative or dtype.char in "egG":
        return f"the output has the dtype {dtype.str}"
    if type(output) is np.ndarray:
        for name, value in arguments.items():
            is_other = type(value) is np.ndarray and not (value is output and name in ("input", "output"))
            # An exact answer can take very long for strides that were made by hand, so the work is limited.
            if is_other and np.shares_memory(value, output, max_work=1000):  # type: ignore[arg-type]
                return f"the output overlaps {name}"
    return None


def in_place(arguments: Arguments) -> str | None:
    """For the functions in which SciPy reads the input again after it has begun to write."""
    return "SciPy reads what it has overwritten" if arguments["output"] is arguments["input"] else None


def narrowing(arguments: Arguments) -> str | None:
    image, dtype = array(arguments), output_dtype(arguments)
    if dtype.kind in "iub" and dtype != image.dtype and image.itemsize >= 4 and not largest(image) < 2**31:
        return "casting such values to integers has no rule"
    return None


def uniform(arguments: Arguments) -> str | None:
    is_whole = array(arguments).dtype.kind in "iub" and float(np.real(arguments["cval"])).is_integer()
    if output_dtype(arguments).kind in "iub" and not (is_whole and array(arguments).itemsize <= 4):
        return "SciPy's running sum can round to another integer"
    if "constant" in str(arguments["mode"]) and abs(arguments["cval"]) >= 2**31:
        return "such a cval swamps SciPy's running sum"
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
    if arguments.get("structure") is not None:
        if not is_finite(array(arguments, "structure")):
            return "the structure is not finite"
        if dtype.char == "f" and output_dtype(arguments) != dtype:
            return "SciPy rounds the sums with a structure at another step"
    if output_dtype(arguments).kind == "c":
        return "the output is complex"
    return _has_nan(arguments) or narrowing(arguments)


def rank(arguments: Arguments) -> str | None:
    if array(arguments).ndim == 1 and window(arguments)[0] > _LONGEST_1D_RANK:
        return "SciPy is as fast with a long window on a 1-D signal"
    return (array(arguments).ndim == 1 and byte_order(arguments)) or ordering(arguments)


def binary(arguments: Arguments) -> str | None:
    structure, output = arguments["structure"], arguments["output"]
    if not isinstance(arguments.get("border_value", 0), int | np.integer):
        return "border_value is not an integer"
    if arguments.get("mask") is not None:
        mask = array(arguments, "mask")
        if mask.itemsize > 1 and ((mask != 0) & (mask != 1)).any():
            return "SciPy cuts the values of a mask down to one byte"
    if type(output) is np.ndarray and output.itemsize > 1 and arguments.get("iterations") != 1:
        return "SciPy repeats the operation on the bytes of such an output"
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
    if arguments.get("grid_mode") and arguments["mode"] in ("constant", "wrap"):
        return "SciPy warns of this mode with grid_mode"
    return in_place(arguments) or narrowing(arguments)


def spline(arguments: Arguments) -> str | None:
    if output_dtype(arguments).kind in "iub":
        return "casting a spline's coefficients to integers has no rule"
    return None


def fourier(arguments: Arguments) -> str | None:
    output = arguments["output"]
    is_scalar_type = isinstance(output, type) and issubclass(output, np.generic)
    if arguments["n"] == 0 or (is_dtype(output) and not is_scalar_type):
        return "n is 0, or the output is named in a way that SciPy refuses here"
    return byte_order(arguments)


def euclidean(arguments: Arguments) -> str | None:
    if arguments["sampling"] is not None and array(arguments, "sampling").min() < 0:
        return "the sampling is negative"
    return None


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


def histogram(arguments: Arguments) -> str | None:
    if obstacle := extremes(arguments):
        return obstacle
    index = array(arguments, "index")
    if index.ndim > 1 or not index.size or (index.astype(array(arguments, "labels").dtype) != index).any():
        return "the index is not a list of values that the labels' dtype holds"
    return None


def positions(arguments: Arguments) -> str:
    return "SciPy breaks ties between positions in its own way"


def no_kernel(arguments: Arguments) -> str:
    return "the library has no kernel for it"
