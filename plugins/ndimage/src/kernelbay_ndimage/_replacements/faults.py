"""Finds the calls that SciPy can get wrong. Every call is asked, so each test begins with a cheap one."""

import math
from typing import Any

import numpy as np

from kernelbay_ndimage._arguments import HostArray
from kernelbay_ndimage._replacements.reading import (
    Arguments,
    array,
    axes,
    each,
    has_sequence_index,
    is_finite,
    largest,
    window,
)

_REFLECTING = ("reflect", "grid-mirror")


def unclean_mask(arguments: Arguments) -> str | None:
    image = array(arguments)
    if image.dtype.kind == "b" and largest(image.view(np.uint8)) > 1:
        return "it reads a true byte other than 1 as a number"
    return None


def _wide_integers(image: HostArray) -> str | None:
    if image.itemsize == 8 and image.dtype.kind in "iu" and largest(image) > 2**53:
        return "it rounds 64-bit integers to doubles"
    return None


def far_reflection(arguments: Arguments) -> str | None:
    shape, sizes = array(arguments).shape, window(arguments)
    if max(sizes, default=0) <= 4 * min(shape, default=0) or arguments["mode"] not in _REFLECTING:
        return None
    if any(1 < shape[axis] < size / 4 for axis, size in zip(axes(arguments), sizes, strict=True)):
        return "it reflects wrongly where a filter is many times as long as the axis"
    return None


def dense(arguments: Arguments) -> str | None:
    return unclean_mask(arguments) or far_reflection(arguments)


def gaussian(arguments: Arguments) -> str | None:
    if type(sigma := arguments["sigma"]) not in (float, int):
        for one in each(sigma, 1):
            if isinstance(one, np.integer) and int(one) ** 2 > np.iinfo(one.dtype).max:
                return "the square of sigma wraps in its integer type"
    return unclean_mask(arguments)


def uniform(arguments: Arguments) -> str | None:
    is_constant = "constant" in str(arguments["mode"])
    if not is_finite(array(arguments)) or (is_constant and not math.isfinite(abs(arguments["cval"]))):
        return "it spreads a NaN or an infinity to the end of each line"
    return unclean_mask(arguments)


def extreme_line(arguments: Arguments) -> str | None:
    return _wide_integers(array(arguments)) or unclean_mask(arguments)


def rank(arguments: Arguments) -> str | None:
    image, footprint = array(arguments), arguments["footprint"]
    if image.ndim == 1 and footprint is not None and not np.all(footprint):
        return "it ignores the holes of a 1-D footprint"
    return extreme_line(arguments) or far_reflection(arguments)


def grey(arguments: Arguments) -> str | None:
    if arguments["footprint"] is None and arguments.get("structure") is None:
        return extreme_line(arguments) or _unsorted_axes(arguments)
    return extreme_line(arguments) or far_reflection(arguments) or _unsorted_axes(arguments)


def _unsorted_axes(arguments: Arguments) -> str | None:
    if arguments["axes"] is not None:
        order = [axis % array(arguments).ndim for axis in axes(arguments)]
        if order != sorted(order) and len({size % 2 for size in window(arguments)}) > 1:
            return "a dilation shifts the wrong axis if the axes are not in rising order"
    return None


def binary(arguments: Arguments) -> str | None:
    for suffix in ("1", "2") if "origin1" in arguments else ("",):
        origin: Any = arguments[f"origin{suffix}"]
        if origin is None or (type(origin) is int and not origin):
            continue
        structure = arguments[f"structure{suffix}"]
        sizes = (3,) * len(axes(arguments)) if structure is None else np.shape(structure)
        if any(not 0 <= n // 2 + at < n for n, at in zip(sizes, each(origin, len(sizes)), strict=False)):
            return "it reads outside its memory if the origin is outside the structure"
    return _unsorted_axes(arguments) if arguments.get("structure") is not None else None


def resampling(arguments: Arguments) -> str | None:
    return (arguments["order"] == 0 and _wide_integers(array(arguments))) or unclean_mask(arguments)


def shift(arguments: Arguments) -> str | None:
    if any(isinstance(one, np.unsignedinteger) and one for one in each(arguments["shift"], 1)):
        return "a shift of an unsigned type wraps when it is negated"
    return resampling(arguments)


def affine(arguments: Arguments) -> str | None:
    matrix = array(arguments, "matrix")
    if matrix.ndim == 1 and not matrix.all():
        return "it divides by a 0 in a 1-D matrix"
    return resampling(arguments)


def zoom(arguments: Arguments) -> str | None:
    image = array(arguments)
    if arguments["grid_mode"]:
        if image.dtype.kind == "c":
            return "it ignores grid_mode for a complex image"
    elif arguments["mode"] in ("constant", "wrap"):
        for old, factor in zip(image.shape, each(arguments["zoom"], image.ndim), strict=True):
            last = round(old * factor) - 1
            if last > 0 and last * ((old - 1) / last) > old - 1:
                return "rounding puts the last element of a zoom outside the image"
    return resampling(arguments)


def chamfer(arguments: Arguments) -> str | None:
    if not isinstance(arguments["metric"], str) and array(arguments, "metric").itemsize > 1:
        return "it reads each byte of a metric as an element"
    if arguments["indices"] is not None:
        return "it shuffles the old contents of indices"
    return None


def mean(arguments: Arguments) -> str | None:
    image = array(arguments)
    is_wide = image.itemsize == 8 and image.dtype.kind in "iu"
    if is_wide and not has_sequence_index(arguments) and largest(image) * image.size >= 2**63:
        return "the sum of 64-bit integers may wrap"
    return None


def narrow_labels(arguments: Arguments) -> str | None:
    if arguments["labels"] is not None:
        labels = array(arguments, "labels")
        if labels.dtype.kind in "iu" and labels.itemsize <= 2 and has_sequence_index(arguments):
            last = 2 ** (8 * labels.itemsize - (labels.dtype.kind == "i")) - 2
            # SciPy renumbers labels that are larger than the image, and is then right.
            if array(arguments).size >= last and labels.max() >= last:
                return "it counts past the largest label in the labels' own dtype"
    return None
