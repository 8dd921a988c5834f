"""xarray indexes and reduces an Array as it does an ndarray."""

import array_api_strict
import numpy as np
import pytest
import xarray as xr

import kernelbay as kb

CUBE = np.random.default_rng(0).random((4, 5, 3))


def on_cpu(values):
    return kb.asarray(values, device="cpu")


def labelled(convert):
    return xr.DataArray(convert(CUBE.copy()), {"x": np.arange(4), "y": np.arange(5.0)}, ("x", "y", "z"))


def points(*indices):
    return xr.DataArray(list(indices), dims="point")


KEYS = {
    "two lists": lambda cube: ([0, 2], [1, 3]),
    "an integer apart from a list": lambda cube: (0, slice(None), [0, 2]),
    "points": lambda cube: (slice(None), points(0, 2), points(1, 2)),
    "points apart": lambda cube: (points(0, 2), slice(None), points(1, 2)),
    "a mask": lambda cube: cube.data[:, 0, 0] > 0.3,
    "a labelled mask": lambda cube: cube[:, 0, 0].drop_vars("y") > 0.3,
    "a 0-d index": lambda cube: cube[:, 0, 0].argmax("x").drop_vars("y"),
    "an element": lambda cube: (1, 2, 0),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_key_reads_and_assigns_the_same_elements_as_with_an_ndarray(key):
    ours, theirs = labelled(on_cpu), labelled(np.asarray)
    picked = ours[key(ours)]
    assert type(picked.data) is kb.Array
    xr.testing.assert_identical(picked.as_numpy(), theirs[key(theirs)])
    for cube in (ours, theirs):
        cube[key(cube)] = np.arange(picked.size).reshape(picked.shape)
    np.testing.assert_array_equal(ours, theirs)


def test_adding_to_an_element_in_place_changes_the_whole():
    cube = labelled(on_cpu)
    element = cube[1, 2, 0]
    element += 1
    assert cube[1, 2, 0].item() == CUBE[1, 2, 0] + 1


def test_a_write_to_values_raises_since_it_would_be_lost():
    cube = labelled(on_cpu)
    with pytest.raises(ValueError, match="read-only"):
        cube.values[0] = 1
    assert cube.as_numpy().values.flags.writeable


@pytest.mark.parametrize(
    "use",
    [
        lambda cube: cube.polyfit("x", 1).polyfit_coefficients,
        lambda cube: cube.idxmax("x"),
        lambda cube: np.all(cube > 0.5),
        lambda cube: np.mean(cube > 0.5),
        lambda cube: cube.std("x", ddof=1),
        lambda cube: cube.var("x", skipna=False, ddof=1),
        lambda cube: (cube > 0.5).std(),
        lambda cube: cube.reduce(func=np.std, dim="x", ddof=1),
    ],
)
def test_methods_that_pass_on_numpys_keywords_or_pick_points_give_numpys_answers(use):
    np.testing.assert_allclose(use(labelled(on_cpu)), use(labelled(np.asarray)))


def test_other_libraries_arrays_are_treated_as_xarray_has_it():
    labelled(on_cpu)
    other = labelled(array_api_strict.asarray)
    assert other.values.flags.writeable
    with pytest.raises(TypeError, match="Vectorized indexing"):
        other[points(0, 2), points(1, 3)]
