"""The decompositions of a tall matrix, which take another route than NumPy's."""

import numpy as np
import pytest

import kernelbay_array_api as xp
from kernelbay_array_api._linalg import tall

COLUMNS = 64
ROWS = tall._LEAST_WORK // COLUMNS**2


def table(rows=ROWS, dtype="float64"):
    real, imaginary = np.random.default_rng(rows).normal(size=(2, rows, COLUMNS)) * np.arange(1, COLUMNS + 1)
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def decompositions(linalg, x):
    return [*linalg.qr(x), *linalg.svd(x, full_matrices=False)]


@pytest.mark.parametrize("rows", [ROWS - 1, ROWS + 1])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_the_factors_are_numpys_with_the_same_signs(rows, dtype):
    x = table(rows, dtype)
    assert (tall._factors(x) is None) == (rows < ROWS)
    ours = decompositions(xp.linalg, xp.asarray(x, device="cpu"))
    for got, want in zip(ours, decompositions(np.linalg, x), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got.numpy(), want, 1e-6, 1e-9 * np.abs(want).max())


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_the_factors_of_a_matrix_of_low_rank_are_orthogonal_and_give_it_back(scale):
    x = table()
    x[:, 3], x[:, 7] = 0, x[:, 5]
    q, r, u, s, vh = map(np.asarray, decompositions(xp.linalg, xp.asarray(x * scale, device="cpu")))
    for orthogonal, rest in (q, r), (u, s[:, None] * vh):
        np.testing.assert_allclose(orthogonal.T @ orthogonal, np.eye(COLUMNS), atol=1e-13)
        np.testing.assert_allclose(orthogonal @ (rest / scale), x, atol=1e-10)


def test_the_svd_of_a_matrix_with_a_nan_raises_as_numpys_does():
    x = table()
    x[-1, -1] = np.nan
    with pytest.raises(np.linalg.LinAlgError):
        xp.linalg.svd(xp.asarray(x, device="cpu"), full_matrices=False)
