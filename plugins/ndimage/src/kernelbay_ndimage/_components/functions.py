"""The public functions."""

import operator
from typing import Any

import numpy as np

from kernelbay import Array
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_ndimage._arguments import (
    Spec,
    as_image,
    checked_axes,
    is_dask,
    is_dtype,
    per_axis,
    result_dtype,
    spread,
)
from kernelbay_ndimage._binary.functions import binary_dilation
from kernelbay_ndimage._components import lazy, ops
from kernelbay_ndimage._components.numbering import check_fits
from kernelbay_ndimage._components.structures import Offsets, connectivity, faces, neighbours
from kernelbay_ndimage._results import deliver, target

_BOOL = np.dtype(bool)


class _AsymmetryError(ValueError, AssertionError):
    """SciPy checks a structure's symmetry with an assertion, which its users may be catching."""


def label(input: Any, structure: Any = None, output: Any = None, *, device: Spec = None) -> Any:
    """Number the connected groups of non-zero pixels from 1, in the order of their first pixels.

    Returns the labels and their number, or only the number if `output` is an array. The number is an
    `int`, but for a Dask array it is a 0-d Dask array, and inside `kb.fuse` a 0-d array.

    >>> ndi.label([[1, 1, 0, 1], [0, 0, 0, 1]])
    (array([[1, 1, 0, 2],
           [0, 0, 0, 2]], dtype=int32), 2)
    """
    image = _real_image(input)
    offsets = faces(image.ndim) if structure is None else _label_neighbours(structure, image.ndim)
    out = None if output is None else target(output)
    if out is not None and out.shape != image.shape:
        raise ValueError(f"output shape not correct: it is {out.shape}, and must be {image.shape}")
    dtype = None if output is None else np.dtype(output) if out is None else out.dtype
    if type(image) is not np.ndarray and is_dask(image):
        _refuse_lazy_output(out)
        return lazy.label(image, offsets, dtype, device)
    if not image.size:
        dtype = ops.label_dtype(0) if dtype is None else dtype
        return 0 if out is not None else (image.astype(dtype), 0)
    if isinstance(out, np.ndarray) and out.ndim > 1 and not out.flags.c_contiguous:
        # SciPy numbers as it scans, along the output's axis of least stride. Only axis 0 may run backwards.
        inner = min((stride, axis) for axis, stride in enumerate(out.strides) if stride > 0 or not axis)[1]
        order = (*(axis for axis in range(out.ndim) if axis != inner), inner)
        image, out = image.transpose(order), out.transpose(order)
        moved = (tuple(offset[axis] for axis in order) for offset in offsets)
        offsets = tuple(sorted(min(offset, tuple(-step for step in offset)) for offset in moved))
    labels, found = ops.components(image, connectivity=offsets, device=device)
    if dtype is None and isinstance(found, ARRAY_TYPES) and not isinstance(found, Array):
        return labels, found  # in a fused function, where the number has no value yet
    labels, count = labels if image.ndim else as_image(labels), int(found)
    if dtype is None:
        return labels, count
    check_fits(count, dtype)
    if out is None:
        return (labels if labels.dtype == dtype else labels.astype(dtype)), count
    deliver(labels, out)
    return count


def binary_propagation(
    input: Any,
    structure: Any = None,
    mask: Any = None,
    output: Any = None,
    border_value: Any = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
    device: Spec = None,
) -> Any:
    """Dilate the input within the mask until nothing changes.

    >>> ndi.binary_propagation([1, 0, 0, 0, 0], mask=[1, 1, 1, 0, 1]).astype(int)
    array([1, 1, 1, 0, 0])
    """
    image, output = _real_image(input), _bool_output(output)
    if (offsets := _dilation_neighbours(structure, origin, axes, image.ndim)) is None:
        _refuse_lazy_dilations(image, mask)
        return binary_dilation(
            image, structure, -1, mask, output, border_value, origin, axes=axes, device=device
        )
    if mask is not None and (mask := _real_image(mask)).shape != image.shape:
        raise RuntimeError(f"mask and input must have equal sizes, but have {mask.shape} and {image.shape}")
    border, out = bool(operator.index(border_value)), _direct_output(output, image.shape)
    if is_dask(image) or is_dask(mask):
        _refuse_lazy_output(output)
        return lazy.propagate(image, mask, offsets, border, device)
    result = ops.propagate(image, mask, connectivity=offsets, border=border, out=out, device=device)
    return deliver(as_image(result), output)


def binary_fill_holes(
    input: Any,
    structure: Any = None,
    output: Any = None,
    origin: Any = 0,
    *,
    axes: Any = None,
    device: Spec = None,
) -> Any:
    """Set the parts of the background that can't be reached from outside the image.

    As in SciPy, this returns `None` if `output` is an array.

    >>> ndi.binary_fill_holes([0, 1, 0, 0, 1, 0]).astype(int)
    array([0, 1, 1, 1, 1, 0])
    """
    image, output = as_image(input), _bool_output(output)
    if image.dtype.char not in "?bBhHiIlLqQfd":  # SciPy takes any dtype here
        image = as_image(image != 0)
    out = _direct_output(output, image.shape)
    if (offsets := _dilation_neighbours(structure, origin, axes, image.ndim)) is None:
        _refuse_lazy_dilations(image)
        background = as_image(image == 0)
        nothing = background & ~background
        outside = binary_dilation(
            nothing, structure, -1, background, None, 1, origin, axes=axes, device=device
        )
        result = ~outside
    elif is_dask(image):
        _refuse_lazy_output(output)
        result = ~lazy.propagate(None, image == 0, offsets, True, device)
    else:
        result = ops.fill_holes(image, connectivity=offsets, out=out, device=device)
    result = deliver(as_image(result), output)
    return result if output is None else None


def _real_image(data: Any) -> Any:
    image = as_image(data)
    if image.dtype.kind == "c":
        raise TypeError("Complex type not supported")
    return image


def _label_neighbours(structure: Any, ndim: int) -> Offsets:
    values = np.asarray(structure).astype(bool, copy=False)
    if values.ndim != ndim:
        raise RuntimeError("structure and input must have equal rank")
    if values.shape != (3,) * ndim:
        raise ValueError("structure dimensions must be equal to 3")
    if (offsets := neighbours(values.shape, values.tobytes(), (0,) * ndim, needs_centre=False)) is None:
        raise _AsymmetryError("Structuring element is not symmetric")
    return offsets


def _dilation_neighbours(structure: Any, origin: Any, axes: Any, ndim: int) -> Offsets | None:
    """Return `None` for whatever needs real dilations, which also report the mistakes in a structure."""
    along = checked_axes(axes, ndim)
    origins = tuple(map(operator.index, per_axis(origin, len(along))))
    if structure is None:
        return None if any(origins) else faces(ndim, along)
    values = np.asarray(structure).astype(bool, copy=False)
    if values.ndim != len(along):
        return None
    if len(along) == ndim:
        return connectivity(values, origins)
    if list(along) != sorted(along) and any(origins):
        return None
    others = tuple(axis for axis in range(ndim) if axis not in along)
    return connectivity(np.expand_dims(values, others), spread(origins, along, ndim, 0))


def _bool_output(output: Any) -> Any:
    """SciPy's binary functions give bools whatever dtype is asked for, unless they get an array."""
    if output is None or is_dtype(output):
        return None
    return _real_image(output)


def _direct_output(output: Any, shape: tuple[int, ...]) -> Any:
    """Check an output array, and return it if an op can write into it."""
    return output if output is not None and result_dtype(output, _BOOL, shape) == _BOOL else None


def _refuse_lazy_dilations(*images: Any) -> None:
    if any(is_dask(as_image(image)) for image in images):
        raise ValueError(
            "On a Dask array, the structure must have the image's axes, hold its centre, be symmetric about "
            "that, and reach no further than one pixel. For any other, call compute() first."
        )


def _refuse_lazy_output(out: Any) -> None:
    if out is not None:
        raise TypeError(
            "The result for a Dask array is lazy, so output can't be an array. "
            "Write the result there with dask.array.store."
        )
