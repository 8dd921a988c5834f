"""What `kernelbay check` and calibration run."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelbay.plugin import Case, Checks
from kernelbay_array_api._arguments import DType

Rng = np.random.Generator


def _values(rng: Rng, dtype: DType, *shape: int) -> Any:
    """Return values with ties, among them the ends of the dtype's range, and NaN."""
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype)
        odd = np.array([limits.min, 0, 1, limits.max], dtype)
    else:
        values, odd = rng.normal(size=shape).astype(dtype), np.array([-np.inf, 0, 1, np.inf, np.nan], dtype)
    return np.where(rng.random(shape) < 0.25, rng.choice(odd, shape), values)


def _order(x: Any, descending: bool) -> Any:
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.lexsort((-ranks if descending else ranks, np.isnan(x)))


def _sort_checks(reference: Callable[..., Any]) -> Checks:
    def cases(rng: Rng, dtype: DType, *shapes: tuple[int, ...]) -> Iterator[Case]:
        for turn, shape in enumerate(shapes):
            yield Case((_values(rng, dtype, *shape),), {"descending": turn % 2 == 1})

    return Checks(
        cases=lambda rng, dtype: cases(rng, dtype, (1,), (70,), (2, 3, 9)),
        large_cases=lambda rng, dtype: cases(rng, dtype, (140_003,), (301, 130)),
        reference=reference,
        workloads=lambda rng, dtype, size: [Case((rng.random(size).astype(dtype),), {"descending": False})],
    )


def _search_checks(reference: Callable[..., Any], option: str, *choices: Any) -> Checks:
    def cases(rng: Rng, dtype: DType, length: int, count: int) -> Iterator[Case]:
        for choice in choices:
            yield Case((np.sort(_values(rng, dtype, length)), _values(rng, dtype, count)), {option: choice})

    return Checks(
        cases=lambda rng, dtype: cases(rng, dtype, 21, 50),
        large_cases=lambda rng, dtype: cases(rng, dtype, 3001, 50_003),
        reference=reference,
        workloads=lambda rng, dtype, size: [next(cases(rng, dtype, 1000, size))],
    )


def _contained(table: Any, values: Any, invert: bool) -> Any:
    return np.isin(values, table, invert=invert)


CHECKS = {
    "array_api.sort": _sort_checks(lambda x, descending: np.take_along_axis(x, _order(x, descending), -1)),
    "array_api.argsort": _sort_checks(_order),
    "array_api.searchsorted": _search_checks(np.searchsorted, "side", "left", "right"),
    "array_api.contains": _search_checks(_contained, "invert", False, True),
}
