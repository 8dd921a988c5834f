"""The replacements. The other functions of `scipy.ndimage` have neither a kernel nor a known fault."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import kernelbay_ndimage as ndi
from kernelbay.plugin import Replacement
from kernelbay_ndimage._replacements import costs, faults, obstacles
from kernelbay_ndimage._replacements.reading import Arguments, array

_Check: TypeAlias = Callable[[Arguments], str | None]


def _magnitude(arguments: Arguments) -> float:
    """Weights that cancel leave a small result, whose rounding still goes by the image's values."""
    sizes = np.abs(array(arguments).astype(np.result_type(array(arguments), np.float32)))
    weights = np.abs(array(arguments, "weights") * 1.0) if "weights" in arguments else np.ones(1)
    gain = weights.sum(where=np.isfinite(weights))
    return float(sizes.max(where=np.isfinite(sizes), initial=0)) * float(gain)


def _with_structure(arguments: Arguments) -> float:
    """A top-hat subtracts sums with a structure, which were rounded at the size of the image's values."""
    return 0.0 if arguments.get("structure") is None else _magnitude(arguments)


_LINEAR = {"tolerance": {"float32": 1e-5, "float64": 1e-13}, "magnitude": _magnitude}
_SPLINES = {"tolerance": {"float32": 2e-5, "float64": 1e-13}, "magnitude": _magnitude}
_ROUNDING = {"tolerance": {"float32": 2.4e-7, "float64": 1e-15}, "magnitude": _with_structure}
_SUMS = {"tolerance": {"float32": 1e-5, "float64": 1e-11}}
_EXACT: dict[str, Any] = {}


def _if_finite(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if not np.isfinite(result := function(*args, **kwargs)).all():
            raise FloatingPointError("a result is not finite, which SciPy may warn of")
        return result

    return checked


def _either(first: _Check, second: _Check | None) -> _Check:
    return first if second is None else lambda arguments: first(arguments) or second(arguments)


def _rows(
    functions: list[Callable[..., Any]],
    seconds: costs.Cost,
    obstacle: _Check | None,
    fault: _Check | None,
    accuracy: dict[str, Any],
) -> list[Replacement]:
    obstacle = _either(obstacles.unusual, obstacle)
    make = functools.partial(Replacement, seconds=seconds, obstacle=obstacle, fault=fault, **accuracy)
    return [make(module="scipy.ndimage", name=each.__name__, function=each) for each in functions]


_PLAIN_LINEAR = obstacles.narrowing, faults.unclean_mask, _LINEAR
_GAUSSIAN = obstacles.narrowing, faults.gaussian, _LINEAR
_GREY = obstacles.ordering, faults.grey, _ROUNDING
_SUM_OF_PASSES = _either(obstacles.in_place, obstacles.narrowing)
_GREY_DIFFERENCE = _either(obstacles.in_place, obstacles.ordering), faults.grey, _ROUNDING
_BINARY = obstacles.binary, faults.binary, _EXACT

REPLACEMENTS = [
    *_rows([ndi.correlate, ndi.convolve], costs.dense, obstacles.narrowing, faults.dense, _LINEAR),
    *_rows([ndi.correlate1d, ndi.convolve1d], costs.line, *_PLAIN_LINEAR),
    *_rows([ndi.sobel, ndi.prewitt], costs.flat(12), *_PLAIN_LINEAR),
    *_rows([ndi.laplace], costs.flat(12), _SUM_OF_PASSES, faults.unclean_mask, _LINEAR),
    *_rows([ndi.gaussian_filter, ndi.gaussian_filter1d], costs.gaussian, *_GAUSSIAN),
    *_rows(
        [ndi.gaussian_laplace, ndi.gaussian_gradient_magnitude],
        costs.gaussian_derivatives,
        _SUM_OF_PASSES,
        faults.gaussian,
        _LINEAR,
    ),
    *_rows(
        [ndi.uniform_filter, ndi.uniform_filter1d],
        costs.by_axis(4),
        obstacles.uniform,
        faults.uniform,
        _LINEAR,
    ),
    *_rows(
        [ndi.median_filter, ndi.rank_filter, ndi.percentile_filter],
        costs.rank,
        obstacles.rank,
        faults.rank,
        _EXACT,
    ),
    *_rows(
        [ndi.minimum_filter1d, ndi.maximum_filter1d],
        costs.flat(10),
        obstacles.ordering,
        faults.extreme_line,
        _EXACT,
    ),
    *_rows(
        [ndi.minimum_filter, ndi.maximum_filter, ndi.grey_erosion, ndi.grey_dilation], costs.grey(1), *_GREY
    ),
    *_rows([ndi.grey_opening, ndi.grey_closing], costs.grey(2), *_GREY),
    *_rows([ndi.white_tophat, ndi.black_tophat], costs.grey(2), *_GREY_DIFFERENCE),
    *_rows([ndi.morphological_gradient, ndi.morphological_laplace], costs.grey(2), *_GREY_DIFFERENCE),
    *_rows([ndi.binary_erosion, ndi.binary_dilation], costs.binary(1), *_BINARY),
    *_rows([ndi.binary_opening, ndi.binary_closing], costs.binary(2), *_BINARY),
    *_rows([ndi.binary_fill_holes, ndi.binary_propagation], costs.binary(2), *_BINARY),
    *_rows([ndi.binary_hit_or_miss], costs.binary(2), obstacles.hit_or_miss, faults.binary, _EXACT),
    *_rows([ndi.label, ndi.find_objects], costs.flat(5), obstacles.byte_order, None, _EXACT),
    *_rows([ndi.distance_transform_edt], costs.flat(60), obstacles.euclidean, None, _ROUNDING),
    *_rows([ndi.distance_transform_cdt], costs.flat(20), None, faults.chamfer, _EXACT),
    *_rows(
        [ndi.map_coordinates, ndi.rotate],
        costs.resampling,
        obstacles.resampling,
        faults.resampling,
        _SPLINES,
    ),
    *_rows([ndi.shift], costs.resampling, obstacles.resampling, faults.shift, _SPLINES),
    *_rows([ndi.affine_transform], costs.resampling, obstacles.resampling, faults.affine, _SPLINES),
    *_rows([ndi.zoom], costs.resampling, obstacles.resampling, faults.zoom, _SPLINES),
    *_rows(
        [ndi.spline_filter, ndi.spline_filter1d],
        costs.by_axis(8),
        obstacles.spline,
        faults.unclean_mask,
        _SPLINES,
    ),
    *_rows(
        [ndi.fourier_gaussian, ndi.fourier_uniform, ndi.fourier_ellipsoid, ndi.fourier_shift],
        costs.flat(5),
        obstacles.fourier,
        None,
        _LINEAR,
    ),
    *_rows([ndi.sum, ndi.sum_labels], costs.flat(5), obstacles.by_label, None, _SUMS),
    *_rows([_if_finite(ndi.mean)], costs.flat(5), obstacles.by_label, faults.mean, _SUMS),
    *_rows(
        list(map(_if_finite, [ndi.variance, ndi.standard_deviation, ndi.center_of_mass])),
        costs.flat(12),
        obstacles.by_label,
        None,
        _SUMS,
    ),
    *_rows([ndi.histogram], costs.flat(30), obstacles.histogram, None, _EXACT),
    *_rows([ndi.minimum, ndi.maximum], costs.flat(25), obstacles.extremes, faults.narrow_labels, _EXACT),
    *_rows(
        [ndi.minimum_position, ndi.maximum_position, ndi.extrema],
        costs.unknown,
        obstacles.positions,
        faults.narrow_labels,
        _EXACT,
    ),
    *_rows([ndi.median], costs.unknown, obstacles.no_kernel, faults.narrow_labels, _EXACT),
    *_rows([ndi.generic_filter], costs.unknown, obstacles.no_kernel, faults.far_reflection, _EXACT),
]
