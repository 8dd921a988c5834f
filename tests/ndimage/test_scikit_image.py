"""scikit-image gives the same results with and without `kb.accelerate`, on real pictures."""

import numpy as np
import pytest
from skimage import (
    color,
    data,
    feature,
    filters,
    measure,
    metrics,
    morphology,
    registration,
    restoration,
    segmentation,
    transform,
)

from kernelbay._bridges.acceleration.comparison import compare
from support.acceleration import at_every_size

BYTES = data.coins()[10:130, 20:170]
GREY = BYTES / 255
MASK = BYTES > 130
COLOUR = data.astronaut()[60:220:2, 140:300:2]
STACK = np.stack([GREY[z : z + 30, z : z + 34] for z in range(0, 24, 2)])
LABELS = measure.label(morphology.remove_small_objects(MASK, max_size=30))
DISK, BLUR = morphology.disk(4), np.ones((5, 5)) / 25

CASES = {
    "gaussian": lambda: filters.gaussian(BYTES, 2),
    "gaussian of colour": lambda: filters.gaussian(COLOUR, 2, channel_axis=-1),
    "gaussian of float32": lambda: filters.gaussian(GREY.astype("f4"), 2),
    "difference_of_gaussians": lambda: filters.difference_of_gaussians(STACK, 1, 2),
    "unsharp_mask": lambda: filters.unsharp_mask(GREY, 2),
    "sobel": lambda: filters.sobel(GREY, MASK),
    "scharr": lambda: filters.scharr(STACK),
    "farid": lambda: filters.farid(GREY),
    "roberts": lambda: filters.roberts(GREY),
    "laplace": lambda: filters.laplace(GREY),
    "median": lambda: filters.median(BYTES, DISK),
    "gabor": lambda: filters.gabor(GREY, 0.4),
    "butterworth": lambda: filters.butterworth(GREY),
    "frangi": lambda: filters.frangi(GREY, sigmas=[1, 2]),
    "sato": lambda: filters.sato(GREY, sigmas=[2]),
    "meijering": lambda: filters.meijering(GREY, sigmas=[2]),
    "threshold_local": lambda: [
        filters.threshold_local(BYTES, 15, how) for how in ("gaussian", "mean", "median")
    ],
    "threshold_minimum": lambda: filters.threshold_minimum(BYTES),
    "hysteresis": lambda: filters.apply_hysteresis_threshold(GREY, 0.4, 0.7),
    "erosion": lambda: morphology.erosion(BYTES, DISK),
    "dilation": lambda: morphology.dilation(MASK, morphology.disk(5, decomposition="sequence")),
    "closing": lambda: morphology.closing(STACK, morphology.ball(2)),
    "opening, ignoring the border": lambda: morphology.opening(BYTES, DISK, mode="ignore"),
    "white_tophat": lambda: morphology.white_tophat(GREY, DISK),
    "isotropic_opening": lambda: morphology.isotropic_opening(MASK, 3),
    "remove_small_holes": lambda: morphology.remove_small_holes(MASK, max_size=20),
    "medial_axis": lambda: morphology.medial_axis(MASK, return_distance=True, rng=0),
    "thin": lambda: morphology.thin(MASK, 5),
    "canny": lambda: feature.canny(GREY, 2),
    "peak_local_max": lambda: feature.peak_local_max(BYTES, 5, labels=LABELS),
    "corner_harris": lambda: feature.corner_peaks(feature.corner_harris(GREY), min_distance=4),
    "blob_log": lambda: feature.blob_log(GREY, 4, 12, 3, threshold=0.1),
    "blob_dog": lambda: feature.blob_dog(GREY, 4, 12, threshold=0.1),
    "structure_tensor": lambda: feature.structure_tensor(STACK),
    "daisy": lambda: feature.daisy(GREY, 40, 12, 1, 4, 4),
    "match_template": lambda: feature.match_template(GREY, GREY[20:50, 20:50]),
    "label": lambda: measure.label(STACK > 0.5, connectivity=2),
    "regionprops": lambda: measure.regionprops_table(
        LABELS, properties=["perimeter", "area_filled", "euler_number"]
    ),
    "profile_line": lambda: measure.profile_line(GREY, (3, 4), (100, 140), linewidth=3),
    "blur_effect": lambda: measure.blur_effect(GREY),
    "structural_similarity": lambda: metrics.structural_similarity(BYTES, BYTES[::-1], full=True),
    "watershed": lambda: segmentation.watershed(filters.sobel(GREY), LABELS),
    "expand_labels": lambda: segmentation.expand_labels(LABELS, 4),
    "find_boundaries": lambda: segmentation.find_boundaries(LABELS, mode="outer"),
    "slic": lambda: segmentation.slic(COLOUR, 20, sigma=1),
    "felzenszwalb": lambda: segmentation.felzenszwalb(COLOUR),
    "chan_vese": lambda: segmentation.morphological_chan_vese(GREY, 4),  # an odd count changes its state
    "resize": lambda: transform.resize(COLOUR, (50, 33)),
    "rescale": lambda: transform.rescale(GREY, 1.7, order=3),
    "rescale of labels": lambda: transform.rescale(LABELS, 1.5, order=0),
    "pyramid": lambda: list(transform.pyramid_laplacian(GREY, 2)),
    "swirl": lambda: transform.swirl(GREY, strength=3),
    "phase_cross_correlation": lambda: registration.phase_cross_correlation(GREY, np.roll(GREY, 3, 1))[0],
    "optical_flow_ilk": lambda: registration.optical_flow_ilk(GREY[1:], GREY[:-1], num_warp=2, dtype=float),
    "richardson_lucy": lambda: restoration.richardson_lucy(GREY, np.ones((21, 21)) / 441, 3),
    "wiener": lambda: restoration.wiener(GREY, BLUR, 0.1),
    "inpaint": lambda: restoration.inpaint_biharmonic(GREY, BYTES > 215),
    "label2rgb": lambda: (
        color.label2rgb(LABELS, GREY, kind="overlay") + segmentation.mark_boundaries(GREY, LABELS)
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_same_and_kernels_computed_it(name):
    expected = CASES[name]()
    with at_every_size() as acceleration:
        result = CASES[name]()
    difference, agrees = compare(result, expected, {"float32": 1e-5, "float64": 1e-9}, 0)
    assert agrees, difference
    assert {(row.device, row.reason) for row in acceleration.report().rows} == {("cpu:0", None)}
