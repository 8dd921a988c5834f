"""Estimates of SciPy's time for a call.

The figures are nanoseconds for each element, and about half of what SciPy 1.17 took on a 2 GHz Xeon. On a
faster machine, too high an estimate would hand the library calls that can't repay their planning.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from kernelbay_ndimage._replacements.reading import Arguments, array, axes, each, window

Cost: TypeAlias = Callable[[Arguments], float]

_NANOSECOND = 1e-9
_LINE, _TAP = 5, 0.25
"""A pass along one axis, and each of its weights."""


def flat(nanoseconds: float) -> Cost:
    return lambda arguments: nanoseconds * _NANOSECOND * array(arguments).size


def by_axis(nanoseconds: float) -> Cost:
    return lambda arguments: nanoseconds * _NANOSECOND * array(arguments).size * len(axes(arguments))


def line(arguments: Arguments) -> float:
    return (_LINE + _TAP * len(arguments["weights"])) * _NANOSECOND * array(arguments).size


def dense(arguments: Arguments) -> float:
    return (2 + 0.7 * array(arguments, "weights").size) * _NANOSECOND * array(arguments).size


def gaussian(arguments: Arguments) -> float:
    sigmas = each(arguments["sigma"], len(axes(arguments)))
    taps = 8 * sum(map(float, sigmas))
    return (_LINE * len(sigmas) + _TAP * taps) * _NANOSECOND * array(arguments).size


def gaussian_derivatives(arguments: Arguments) -> float:
    return gaussian(arguments) * len(axes(arguments))


def rank(arguments: Arguments) -> float:
    image = array(arguments)
    return (25 if image.ndim == 1 else 10 * math.prod(map(int, window(arguments)))) * _NANOSECOND * image.size


def grey(passes: int) -> Cost:
    def seconds(arguments: Arguments) -> float:
        shape = window(arguments)
        extra = 0 if arguments["size"] is not None else 0.4 * math.prod(shape)
        return passes * (10 * len(shape) + extra) * _NANOSECOND * array(arguments).size

    return seconds


def binary(passes: int) -> Cost:
    def seconds(arguments: Arguments) -> float:
        extra = 0 if arguments.get("structure") is None else 0.2 * array(arguments, "structure").size
        return passes * (12 + extra) * _NANOSECOND * array(arguments).size

    return seconds


def resampling(arguments: Arguments) -> float:
    image, order = array(arguments), arguments["order"]
    size: float = image.size
    if "coordinates" in arguments:
        size = array(arguments, "coordinates").size / image.ndim
    elif "zoom" in arguments:
        size *= math.prod(map(float, each(arguments["zoom"], image.ndim)))
    elif arguments.get("output_shape") is not None:
        size = math.prod(map(float, arguments["output_shape"]))
    rank = 2 if "angle" in arguments else image.ndim
    prefilter = 10 * rank * image.size if order > 1 and arguments["prefilter"] else 0
    return float(prefilter + (5 + 8 * (order + 1.0) ** rank) * size) * _NANOSECOND


def unknown(arguments: Arguments) -> float:
    """For a function that is replaced only for its faults, so that its obstacle is the reason given."""
    return math.inf
