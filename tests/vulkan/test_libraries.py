import runpy

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import kernelbay as kb
from array_api import sampled as array_api
from fusion.on_devices import check_random_functions
from ndimage import sampled as images
from support.processes import ROOT


@pytest.mark.parametrize("family", images.FAMILIES)
def test_the_image_kernels_give_scipys_answers(vulkan, family):
    images.check(vulkan, [family])


# The elementwise sample has subnormal numbers, which lavapipe flushes. test_maths.py has the rest of it.
@pytest.mark.parametrize("family", [name for name in array_api.FAMILIES if name != "elementwise"])
def test_the_array_apis_kernels_give_the_standards_answers(vulkan, family, monkeypatch):
    monkeypatch.setenv("FAMILIES", family)
    with kb.profile() as profile:
        array_api.check(vulkan)
    assert (vulkan.id, "kernel") in {(event.device, event.route) for event in profile.events}


def test_whole_fused_functions_run_as_kernels(vulkan):
    check_random_functions(vulkan)


def test_kernels_do_every_step_of_the_segmentation_example_and_find_scipys_objects(vulkan):
    measure, coins = runpy.run_path(ROOT / "examples" / "segmentation.py")["measure"], data.coins()
    with kb.profile() as profile:
        table = measure(kb.asarray(coins, device=vulkan))
    np.testing.assert_allclose(table, measure(coins, ndimage), rtol=1e-12)
    kernels = [event for event in profile.events if event.kind == "kernel"]
    assert {event.device for event in kernels} == {vulkan.id}
    assert {event.route for event in kernels} <= {"kernel", "composition"}
