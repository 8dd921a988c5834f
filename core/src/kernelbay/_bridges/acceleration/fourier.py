"""The replacements for `scipy.fft`."""

import math
import sys

import numpy as np

from kernelbay._bridges.scipy_fft import TRANSFORMS
from kernelbay._contract.replacements import Arguments, Replacement

# SciPy took 0.5 to 1.5 ns for each real number and each doubling of the length. Kernelbay is only a few times
# as fast, so the low end counts.
_SECONDS = 0.5e-9
_DOMAIN = "numpy.scipy.fft"


def _seconds(arguments: Arguments) -> float:
    x = arguments["x"]
    if type(x) is not np.ndarray or not x.size:
        return 0.0
    size = points = x.size
    if "axis" in arguments:
        points = int(arguments["n"] or x.shape[arguments["axis"]])
        size = size // x.shape[arguments["axis"]] * points
    elif isinstance(arguments["s"], tuple | list):  # a convolution pads its small kernel to the image's size
        size = points = max(size, math.prod(map(int, arguments["s"])))
    return float(_SECONDS * size * math.log2(points) * (2 if x.dtype.kind == "c" else 1))


def _obstacle(arguments: Arguments) -> str | None:
    workers, axes = arguments["workers"], arguments.get("axes")
    if workers is not None and not (type(workers) is int and (workers > 0 or workers == -1)):
        return "workers is unusual"
    if arguments["overwrite_x"] and np.iscomplexobj(arguments["x"]):
        return "SciPy may leave the result in x"
    if axes is not None and not 0 < np.size(axes) == np.unique(np.mod(axes, arguments["x"].ndim)).size:
        return "axes is empty, or has an axis twice"
    return "the program has chosen a backend for scipy.fft" if _has_other_backend() else None


def _has_other_backend() -> bool:
    """SciPy has no public way to ask this."""
    everywhere, here, _ = sys.modules["scipy._lib.uarray"].get_state()._pickle()
    (default, *_), registered, _ = everywhere[_DOMAIN]
    return not default.__module__.startswith("scipy.") or bool(registered) or any(here.get(_DOMAIN, ()))


REPLACEMENTS = [
    Replacement(
        module="scipy.fft",
        name=name,
        function=function,
        seconds=_seconds,
        obstacle=_obstacle,
        tolerance={"float32": 1e-5, "float64": 1e-13},
    )
    for name, function in TRANSFORMS.items()
]
