"""Functions of NumPy that xarray looks for in a namespace, and that no op computes.

Without them, methods such as `rolling` and `dot` would raise for a DataArray that holds an Array.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay_array_api._arguments import array
from kernelbay_array_api._public import public


def _through_the_host(original: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Put the results of NumPy's function on the device of the first Array."""
    beside = next((x for x in (*args, *options.values()) if isinstance(x, kb.Array)), None)
    if options.get("out") is not None:
        raise TypeError(f"{original.__name__} takes no out=. Assign its result instead.")
    result = original(*map(_on_host, args), **{name: _on_host(x) for name, x in options.items()})
    return tuple(array(x, beside) for x in result) if isinstance(result, tuple) else array(result, beside)


def _on_host(x: Any) -> Any:
    return x.numpy() if isinstance(x, kb.Array) else x


@public
def cross(*args: Any, **options: Any) -> Any:
    """As `numpy.cross`, through the host.

    >>> xp.cross(xp.asarray([1, 0, 0]), xp.asarray([0, 1, 0])).tolist()
    [0, 0, 1]
    """
    return _through_the_host(np.cross, args, options)


@public
def einsum(*args: Any, **options: Any) -> Any:
    """As `numpy.einsum`, through the host.

    >>> xp.einsum("ii", xp.eye(3)).item()
    3.0
    """
    return _through_the_host(np.einsum, args, options)


@public
def gradient(*args: Any, **options: Any) -> Any:
    """As `numpy.gradient`, through the host.

    >>> xp.gradient(xp.asarray([1, 2, 4])).tolist()
    [1.0, 1.5, 2.0]
    """
    return _through_the_host(np.gradient, args, options)


@public
def median(*args: Any, **options: Any) -> Any:
    """As `numpy.median`, through the host.

    >>> xp.median(xp.asarray([1, 2, 9])).item()
    2.0
    """
    return _through_the_host(np.median, args, options)


@public
def quantile(*args: Any, **options: Any) -> Any:
    """As `numpy.quantile`, through the host.

    >>> xp.quantile(xp.asarray([0, 4]), 0.25).item()
    1.0
    """
    return _through_the_host(np.quantile, args, options)


def _sliding_window_view(*args: Any, **options: Any) -> Any:
    return _through_the_host(np.lib.stride_tricks.sliding_window_view, args, options)


lib = SimpleNamespace(stride_tricks=SimpleNamespace(sliding_window_view=_sliding_window_view))
