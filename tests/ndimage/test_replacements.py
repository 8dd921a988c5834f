"""Under `kb.accelerate`, the answer is SciPy's where that is right, and never depends on the call's size."""

import importlib
import warnings

import numpy as np
import pytest
from scipy import ndimage

import kernelbay as kb
import kernelbay_ndimage
from kernelbay._bridges.acceleration.comparison import compare
from kernelbay_ndimage._replacements.table import REPLACEMENTS
from portable.variants import SINGLE, variant
from support.acceleration import at_every_size, only_row

RNG = np.random.default_rng(0)
IMAGE = RNG.random((9, 11))
HOLED = np.where(IMAGE > 0.9, np.nan, IMAGE)
LABELS = RNG.integers(0, 4, IMAGE.shape)
MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]


@pytest.fixture(autouse=True)
def _without_kernels(configure):
    """These tests are of the choice between SciPy and the library, whose kernels have tests of their own."""
    configure(cpu={"jit": False}, fallback="allow")


def outcome(module, name, *args, **options):
    with warnings.catch_warnings(record=True, action="always") as seen:
        try:
            result = getattr(module, name)(*args, **options)
        except Exception as error:
            result = type(error), str(error)
    return result, {(each.category, str(each.message)) for each in seen}


@pytest.mark.parametrize(
    ("name", "args", "options", "right"),
    [
        ("minimum_filter", (2**60 + np.int64([5, 1, 7, 3]), 3), {}, 2**60 + np.int64([1, 1, 1, 3])),
        ("shift", (2**60 + np.int64([5, 1]), 0), {"order": 0}, 2**60 + np.int64([5, 1])),
        ("uniform_filter", ([np.nan, 1, 1, 1, 1], 3), {}, [np.nan, np.nan, 1, 1, 1]),
        ("median", ([1, 5, 2] * 90, np.uint8([254, 254, 255] * 90), [254, 255]), {}, [3, 2]),
        ("maximum", ([1, 5, 2] * 90, np.uint8([254, 254, 255] * 90), [254, 255]), {}, [5, 2]),
        ("rank_filter", ([1, 9, 2, 8], -1), {"footprint": [1, 0, 1]}, [9, 2, 9, 8]),
        ("shift", ([1, 2, 3], np.uint8([1])), {"order": 0}, [0, 1, 2]),
        ("distance_transform_cdt", ([[0, 1], [1, 1]], np.ones((3, 3), int)), {}, [[0, 1], [1, 1]]),
        ("mean", (np.int64([2**62] * 4),), {}, 2.0**62),
        ("affine_transform", ([[1, 2], [3, 4]], [0, 1], [1, 0]), {"order": 1}, [[3, 4], [3, 4]]),
        ("correlate1d", (np.uint8([255, 0]).view(bool), [1]), {"output": float}, [1, 0]),
    ],
)
def test_a_tiny_call_that_scipy_gets_wrong_is_answered_rightly(name, args, options, right):
    with kb.accelerate():
        np.testing.assert_array_equal(getattr(ndimage, name)(*args, **options), right)
    with kb.accelerate(verify=True) as acceleration:
        outcome(ndimage, name, *args, **options)  # SciPy warns of some of its faults
    assert only_row(acceleration).reason.startswith("the original can be wrong here")


def test_the_nearest_zeros_are_found_whatever_the_array_for_them_held():
    indices = np.zeros((1, 3), np.int32)
    with kb.accelerate():
        ndimage.distance_transform_cdt([1, 1, 0], return_indices=True, indices=indices)
    assert indices.tolist() == [[2, 2, 2]]


def test_a_zoom_of_ones_is_ones_at_every_pair_of_lengths():
    with kb.accelerate():
        for old in range(2, 40):
            for new in range(2, 40):
                np.testing.assert_allclose(ndimage.zoom(np.ones(old), new / old, order=1), 1)


@pytest.mark.parametrize("verify", [False, True])
def test_an_origin_that_would_crash_scipy_raises(verify):
    with kb.accelerate(verify=verify), pytest.raises(ValueError, match="origin"):
        ndimage.binary_erosion(IMAGE > 0.5, origin=40)


def test_a_large_window_does_not_get_scipys_table_of_offsets():
    with kb.accelerate() as acceleration:
        ndimage.median_filter(np.zeros((40, 40), np.uint8), 39)
    assert only_row(acceleration).device


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("median_filter", (HOLED, 3), {}),
        ("grey_erosion", (HOLED, 3), {}),
        ("maximum", (HOLED, LABELS, [1, 2]), {}),
        ("maximum_position", (IMAGE > 0.5, LABELS, [1, 2]), {}),
        ("mean", (IMAGE, LABELS, [1, 7]), {}),
        ("sum_labels", (IMAGE, LABELS, [1.5]), {}),
        ("minimum_filter", (LABELS.astype("u1"), 3), {"mode": "constant", "cval": 300}),
        ("uniform_filter", (IMAGE * 100, 3), {"output": np.uint8}),
        ("correlate1d", (IMAGE * 1e12, [1]), {"output": np.uint8}),
        ("binary_hit_or_miss", (IMAGE > 0.5,), {"output": np.empty(IMAGE.shape, bool)}),
        ("distance_transform_edt", (IMAGE > 0.5, 0), {}),
        ("median_filter", (IMAGE[0].astype("f2"), 3), {}),
        ("distance_transform_edt", (IMAGE > 0.5, -1), {}),
        ("sobel", (IMAGE,), {"output": ">f4"}),
        ("sobel", (IMAGE,), {"cval": "1"}),
        ("minimum_filter", (np.broadcast_to(np.uint8(1), 6),), {"footprint": [1, 0, 1, 0]}),
        ("median_filter", (IMAGE, 3), {"cval": 1j}),
        ("median_filter", (IMAGE, 3), {"output": complex}),
        ("median_filter", (IMAGE[0].astype(">f8"), 3), {}),
        ("maximum_filter1d", (IMAGE, 3), {"origin": 0.5}),
        ("uniform_filter", (IMAGE, 3), {"mode": "constant", "cval": 1e20}),
        ("grey_opening", (IMAGE.astype("f4"),), {"structure": IMAGE[:2, :2], "output": float}),
        ("binary_erosion", (IMAGE.astype("f2"),), {}),
        ("binary_erosion", (LABELS,), {"border_value": 0.5}),
        ("binary_erosion", (LABELS,), {"mask": IMAGE}),
        ("binary_closing", (LABELS,), {"iterations": 2, "output": np.zeros(IMAGE.shape)}),
        ("zoom", (IMAGE, 2), {"grid_mode": True}),
        ("spline_filter", (LABELS.astype("i4") << 29,), {"output": np.int32}),
        ("fourier_ellipsoid", (IMAGE.astype(">f4"), 2), {}),
        ("fourier_shift", (IMAGE, 2), {"output": complex}),
        ("histogram", (IMAGE, 0, 1, 4, LABELS.astype("u1"), [-1, 1]), {}),
        ("gaussian_filter", (IMAGE, 1), {"mode": "no"}),
        ("gaussian_laplace", (IMAGE, 1), {"device": "cpu"}),
        ("gaussian_filter", (IMAGE,), {}),
        ("gaussian_filter", (IMAGE.astype(np.longdouble), 1), {}),
        ("gaussian_filter", (np.ma.masked_less(IMAGE, 0.5), 1), {}),
    ],
)
def test_what_the_library_would_answer_otherwise_is_left_to_scipy(name, args, options):
    expected = outcome(ndimage, name, *args, **options)
    with at_every_size() as acceleration:
        np.testing.assert_equal(outcome(ndimage, name, *args, **options), expected)
    assert only_row(acceleration).device is None


@pytest.mark.parametrize(
    ("name", "options", "step", "is_taken"),
    [
        ("laplace", {}, 1, False),
        ("gaussian_gradient_magnitude", {"sigma": 1}, 1, False),
        ("white_tophat", {"size": 3}, 1, False),
        ("shift", {"shift": 1, "order": 1}, 1, False),
        ("sobel", {}, -1, False),
        ("sobel", {}, 1, True),
        ("median_filter", {"size": 3}, 1, True),
    ],
)
def test_a_call_in_place_leaves_what_scipy_leaves(name, options, step, is_taken):
    def left():
        x = IMAGE.copy()
        getattr(ndimage, name)(x, output=x if step == 1 else x[::step], **options)
        return x

    expected = left()
    with at_every_size() as acceleration:
        np.testing.assert_allclose(left(), expected, atol=1e-14)
    assert bool(only_row(acceleration).device) == is_taken


@pytest.mark.parametrize(("dtype", "reason"), [("u2", "can only approximate"), ("f8", "NotSupportedError")])
def test_scipy_silently_answers_what_a_device_without_float64_cannot(configure, dtype, reason):
    configure(fallback="warn")
    image = (IMAGE * 60_000).astype(dtype)
    expected = outcome(ndimage, "gaussian_filter", image, 1)
    with variant("single", dtypes=SINGLE) as (device, _), at_every_size() as acceleration, kb.use(device):
        np.testing.assert_equal(outcome(ndimage, "gaussian_filter", image, 1), expected)
    assert only_row(acceleration).device is None
    assert reason in only_row(acceleration).reason


def test_verify_accepts_a_nan_among_the_weights_and_a_top_hat_that_is_all_rounding():
    with at_every_size(verify=True) as acceleration:
        ndimage.correlate1d(IMAGE, [1, np.nan])
        ndimage.white_tophat(IMAGE.astype("f4"), structure=[[1.49230592]])
    assert [row.agrees for row in acceleration.report().rows] == [True, True]


def test_looking_at_a_broadcast_image_gives_no_warning():
    image, _ = np.broadcast_arrays(IMAGE[0], IMAGE)
    with at_every_size() as acceleration:
        assert outcome(ndimage, "correlate", image, np.ones((3, 3)))[1] == set()
    assert only_row(acceleration).device


def test_another_librarys_array_is_left_to_scipy():
    with at_every_size() as acceleration:
        assert type(ndimage.sobel(kb.asarray(IMAGE))) is np.ndarray
    assert only_row(acceleration).reason == "input is a kernelbay Array"


def test_the_librarys_own_calls_of_scipy_are_not_replaced():
    with at_every_size() as acceleration:
        kernelbay_ndimage.label(IMAGE > 0.5)
    assert acceleration.report().rows == []


def test_deprecated_submodules_give_the_replaced_functions_with_scipys_warning():
    filters = importlib.import_module("scipy.ndimage.filters")
    with kb.accelerate(), pytest.warns(DeprecationWarning, match="namespace") as seen:
        assert filters.sobel is ndimage.sobel
    assert seen[0].filename == __file__
    with pytest.warns(DeprecationWarning, match="namespace"):
        assert filters.sobel is ndimage.sobel


def random_call(rng, name):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    shape = tuple(rng.integers(1, 7, 2 if name == "rotate" else pick(1, 2, 2, 3)).tolist())
    image = (rng.random(shape) * 9).astype(pick("f8", "f8", "f4", "u1", "i2", "i8", ">u2"))
    image = pick(image, image, np.asfortranarray(image), image[::-1], image > 4)
    window = tuple(rng.integers(1, pick(5, 5, 30 if image.ndim < 3 else 5), image.ndim).tolist())
    footprint = rng.random(window) > 0.3
    footprint.flat[0] = True
    border = {"mode": pick(*MODES), "cval": pick(0, 1, 1.5, -3)}
    flat = pick({"size": window}, {"footprint": footprint}, {"size": 2, "footprint": footprint}) | border
    labels = rng.integers(0, 4, shape).astype(pick("i4", "u1"))
    resampling = border | {"order": pick(0, 1, 3)}
    for part, args, options in [
        ("fourier", (2,), {}),
        ("gaussian", (pick(0.7, 2),), border),
        ("uniform_filter1d minimum_filter1d maximum_filter1d", (window[0],), border),
        ("correlate1d convolve1d", (rng.integers(-2, 3, window[0]),), border),
        ("correlate convolve", (rng.integers(-2, 3, window),), border),
        ("uniform", (window,), border),
        ("spline", (), {}),
        ("rank_filter percentile", (pick(0, 1, -1),), flat),
        ("generic", (np.ptp,), flat),
        ("_filter grey tophat morphological", (), flat),
        ("sobel prewitt laplace", (), border),
        ("binary", (), {}),
        ("sum", (labels, [1, 3, 2]), {}),
        ("label", (), {}),
        ("find_objects distance", (), {}),
        ("map_coordinates", (rng.random((image.ndim, 5)) * 7 - 1,), resampling),
        ("affine", (rng.random((image.ndim,) * 2),), resampling),
        ("zoom shift rotate", (pick(0.7, 1.5, 2),), resampling),
        ("histogram", (0, 9, 4, labels, [1, 2]), {}),
        ("", (labels, pick([1, 3, 2], 1, None)), {}),
    ]:
        if not part or any(word in name for word in part.split()):
            return (labels if name == "find_objects" else image, *args), options
    raise AssertionError(name)


@pytest.mark.parametrize("replacement", REPLACEMENTS, ids=lambda replacement: replacement.name)
def test_a_call_gets_the_same_answer_and_warnings_whether_it_counts_as_small_or_as_large(replacement):
    rng, name = np.random.default_rng(1), replacement.name
    calls = [random_call(rng, name) for _ in range(40)]
    with kb.accelerate():
        small = [outcome(ndimage, name, *args, **options) for args, options in calls]
    with at_every_size() as acceleration:
        large = [outcome(ndimage, name, *args, **options) for args, options in calls]
    for call, (expected, warned), (result, also_warned) in zip(calls, small, large, strict=True):
        assert compare(result, expected, replacement.tolerance, 9)[1], (call, result, expected)
        assert also_warned <= warned, call
        assert {kind for kind, _ in warned - also_warned} <= {RuntimeWarning}, call
        if isinstance(expected, np.ndarray):
            assert result.flags.writeable, call
            assert result.flags.c_contiguous >= expected.flags.c_contiguous, call
    is_for_faults_only = name in ("median", "extrema", "generic_filter") or "position" in name
    assert is_for_faults_only or any(row.device for row in acceleration.report().rows)
