"""Cases and references for the family's ops."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from kernelbay.plugin import Case, Checks
from kernelbay_array_api._arguments import DType, Shape

Generator = np.random.Generator

# Both sides of one pass of the portable kernel, along rows and along columns, and no terms at all.
_SMALL = [(1, 1, 1), (3, 64, 1), (2, 65, 1), (2, 131, 3), (1, 7, 70), (2, 0, 3)]
_LARGE = [(1, 70_001, 1), (3001, 37, 1), (1, 9001, 5), (2, 33, 1500)]


def _values(rng: Generator, shape: Shape, dtype: DType) -> Any:
    values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values, dtype)


def _widened(x: Any) -> Any:
    return x.astype(np.promote_types(x.dtype, np.float64))


def _vecdot_cases(shapes: list[tuple[int, int, int]], rng: Generator, dtype: DType) -> Iterator[Case]:
    for shape in shapes:
        yield Case((_values(rng, shape, dtype), _values(rng, shape, dtype)), {"axis": 1})


def _norm_cases(rng: Generator, dtype: DType) -> Iterator[Case]:
    for order in 2, 1, math.inf, -math.inf:
        options = {"start": 1, "stop": 2, "ord": order}
        for shape in _SMALL if order != -math.inf else _SMALL[:-1]:
            yield Case((_values(rng, shape, dtype),), options)
        special = _values(rng, (3, 70), dtype)
        special[0, 3], special[1, 68] = np.nan, -np.inf
        yield Case((special,), options)


def _large_norm_cases(rng: Generator, dtype: DType) -> Iterator[Case]:
    for shape in _LARGE:
        yield Case((_values(rng, shape, dtype),), {"start": 1, "stop": 2, "ord": 2})


def _norm(x: Any, start: int, stop: int, ord: float) -> Any:
    sizes, axes = np.abs(_widened(x)), tuple(range(start, stop))
    if math.isinf(ord):
        return sizes.max(axes, initial=0) if ord > 0 else sizes.min(axes)
    return (sizes**ord).sum(axes) ** (1 / ord)


FOLDS = {
    "vecdot": Checks(
        cases=partial(_vecdot_cases, _SMALL),
        large_cases=partial(_vecdot_cases, _LARGE),
        reference=lambda a, b, axis: (_widened(a).conj() * b).sum(axis),
        tolerance=16,
        magnitude=lambda a, b, axis: np.abs(_widened(a) * b).sum(axis),
    ),
    "vector_norm": Checks(cases=_norm_cases, large_cases=_large_norm_cases, reference=_norm, tolerance=16),
}


def _factorisation_cases(name: str, rng: Generator, dtype: DType) -> Iterator[Case]:
    for shape in (1, 1), (2, 5, 5):
        x = _values(rng, shape, dtype)
        if name in ("cholesky", "eigh", "eigvalsh"):
            x = x @ x.conj().mT + np.eye(shape[-1], dtype=dtype)
        if name == "solve":
            yield Case((x, _values(rng, (shape[-1], 3), dtype)))
        else:
            yield Case((x, np.asarray(1e-3, x.real.dtype)) if name in ("pinv", "matrix_rank") else (x,))


def factorisation(name: str) -> Checks:
    """NumPy factorises in double whatever the dtype, so even the signs of vectors agree with the reference.

    These checks show that operands and results travel unharmed. The tests check what the factors mean.
    """
    function: Callable[..., Any] = getattr(np.linalg, name)

    def reference(x: Any, *others: Any) -> Any:
        if name in ("pinv", "matrix_rank"):
            return function(_widened(x), rtol=others[0])
        results = function(*map(_widened, (x, *others)))
        return tuple(results) if isinstance(results, tuple) else results

    # The pseudo-inverse multiplies its factors in the operand's precision.
    magnitude = (lambda *args: np.abs(reference(*args)).max()) if name == "pinv" else None
    return Checks(
        cases=partial(_factorisation_cases, name), reference=reference, tolerance=16, magnitude=magnitude
    )
