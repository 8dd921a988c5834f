"""What other libraries make of an Array must not depend on the methods and protocols that it has gained."""

import dask.array as da
import numpy as np
import pytest
import scipy.stats
import xarray as xr
from matplotlib.figure import Figure

import kernelbay as kb

TABLE = np.random.default_rng(0).random((20, 4))
FUNCTIONS = """sum prod mean std var min amin max amax any all argmin argmax argsort nonzero cumsum cumprod
    round around real imag squeeze ravel nansum median ptp sort ma.sum ma.max ma.mean ma.round ma.squeeze"""


@pytest.fixture
def x():
    return kb.asarray(TABLE, device="cpu")


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_numpys_functions_give_numpys_types(x, name):
    function = getattr(np.ma, name[3:]) if name.startswith("ma.") else getattr(np, name)
    got, expected = function(x), function(TABLE)
    assert isinstance(got, type(expected) | np.ndarray)
    np.testing.assert_array_equal(got, expected)


def test_so_do_those_with_more_arguments_or_with_keywords(x):
    results = [np.clip(x, 0, 1), np.swapaxes(x, 0, 1), np.sum(a=x, axis=0), np.real(val=x), *np.split(x, 2)]
    assert {type(result) for result in results} == {np.ndarray}
    assert type(np.sum(x)) is np.float64
    out = kb.zeros(4, dtype=float, device="cpu")
    assert np.sum(x, 0, out=out) is out
    with pytest.raises(TypeError):
        np.zeros(2, like=x)


def test_those_that_have_always_given_arrays_still_do(x):
    for function in (np.transpose, np.flip, np.exp, lambda a: np.moveaxis(a, 0, 1)):
        assert type(function(x)) is kb.Array
        np.testing.assert_allclose(function(x), function(TABLE))


def test_every_method_that_numpy_could_call_is_hidden_from_it(x):
    shared = {name for name in dir(kb.Array) if callable(getattr(np, name, None)) and name[0] != "_"}
    arguments = {"swapaxes": (0, 1), "clip": (0, 1), "dot": (TABLE.T,), "reshape": (-1,)}
    for name in shared - {"transpose", "conj", "astype", "dtype"}:
        assert type(getattr(np, name)(x, *arguments.get(name, ()))) is not kb.Array, name


def test_an_ndarray_takes_an_array_as_indices_or_a_mask():
    for key in ([1], [[0, 2]], 1, True, TABLE[:, 0] > 0.5):
        np.testing.assert_array_equal(
            TABLE[kb.asarray(key, device="cpu")], TABLE[np.asarray(key)], strict=True
        )


def test_dask_reads_an_array_on_the_host_and_stays_lazy(x):
    lazy = da.from_array(x, chunks=5)
    assert type(lazy.compute()) is np.ndarray
    for mixed in (np.concatenate([x, lazy]), np.concatenate([lazy, x]), np.where(x > 0.5, lazy, x)):
        assert isinstance(mixed, da.Array)
        np.testing.assert_array_equal(mixed[:20].compute(), TABLE)


def test_scipy_gives_ndarrays(x):
    assert type(scipy.stats.zscore(x)) is np.ndarray


def test_matplotlib_draws_a_set_for_each_column(x):
    axes = Figure().subplots()
    np.testing.assert_array_equal(axes.hist(x)[0], axes.hist(TABLE)[0])
    assert len(axes.boxplot(x)["boxes"]) == 4


@pytest.mark.parametrize(
    "use",
    [
        lambda t: t.shift(a=1),
        lambda t: t.rolling(a=2).mean(),
        lambda t: t.dot(t),
        lambda t: t.weighted(t).mean(),
        lambda t: t.differentiate("a"),
        lambda t: t.where(t > 0.2).interpolate_na("a"),
        lambda t: t.median("a", skipna=False),
        lambda t: t.quantile(0.3, skipna=False),
        lambda t: t.cumsum("a", skipna=False) + t.cumprod("b", skipna=False),
        lambda t: xr.cross(t[:, :3], t[:, 1:], dim="b"),
        lambda t: t.item(3),
    ],
)
def test_xarray_has_the_functions_that_it_takes_from_beyond_the_standard(x, use):
    got, expected = (use(xr.DataArray(data, {"a": np.arange(20)}, ("a", "b"))) for data in (x, TABLE))
    np.testing.assert_allclose(got, expected)
