from functools import partial

import pytest

from support import oclgrind

pytestmark = pytest.mark.slow

# This check of Oclgrind 21.10 stops at the instruction `freeze`, which only the optimiser makes.
UNINITIALISED = {"OCLGRIND_UNINITIALIZED": "1", "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable"}


@pytest.fixture
def simulate(tmp_path):
    return partial(oclgrind.simulate, tmp_path)


@pytest.mark.parametrize("shape", ["usual-gpu", "small-gpu", "no-shared-memory", "wide"])
@pytest.mark.parametrize(
    "job",
    [
        "elementwise",
        "fused",
        "copies",
        "folds",
        "layers",
        "movement",
        "products",
        "transforms",
        "recurrent",
        "filters",
        "strides",
    ],
)
def test_the_kernels_have_no_race_and_stay_in_bounds(simulate, job, shape):
    assert simulate(job, shape)[:2000] == ""


@pytest.mark.parametrize("shape", ["small-gpu", "wide"])
def test_the_generated_loops_have_no_race_stay_in_bounds_and_use_no_uninitialised_value(simulate, shape):
    assert simulate("loops", shape, **UNINITIALISED)[:2000] == ""


def test_a_planted_use_of_an_uninitialised_value_is_reported(simulate):
    assert "Uninitialized value" in simulate("uninitialised", **UNINITIALISED)


def test_a_planted_race_and_a_planted_overrun_are_reported(simulate):
    assert simulate("sound") == ""
    assert "data race" in simulate("race")
    assert "Invalid write" in simulate("overrun")
