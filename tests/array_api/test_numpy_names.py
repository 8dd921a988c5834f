"""The functions beyond the standard, which xarray looks for, beside NumPy's."""

import warnings

import numpy as np
import pytest

import kernelbay_array_api as xp
from support.array_api import ALL, assert_same, computed, dtypes, random_shape, random_values, rounds

REDUCTIONS = "nanmean nanvar nanstd nanmin nanmax nanargmin nanargmax nanprod".split()  # noqa: SIM905
SCANS = "cumsum cumprod nancumsum nancumprod".split()  # noqa: SIM905


def check(name, x, *args, device, rng=None, **options):
    with warnings.catch_warnings(action="ignore"):  # of slices without a number
        want = np.asarray(getattr(np, name)(x, *args, **options))
    got = computed(name, x, *args, device=device, rng=rng, route="device", **options)
    tolerance = 100 * np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
    assert_same(got, want, tolerance, tolerance, name)


@pytest.mark.parametrize("dtype", dtypes(ALL, "float64"))
@pytest.mark.parametrize("name", REDUCTIONS + SCANS)
def test_a_reduction_or_scan_gives_numpys_answer(name, dtype, device):
    for rng in rounds(4):
        x = random_values(rng, random_shape(rng, 1, 3, shortest=1, longest=3), dtype, low=0, high=2)
        if x.dtype.kind in "fc":
            x[rng.random(x.shape) < 0.4] = np.nan
        options = {"axis": None if rng.random() < 0.3 else int(rng.integers(x.ndim))}
        options |= {"keepdims": bool(rng.integers(2))} if name in REDUCTIONS else {}
        options |= {"ddof": int(rng.integers(2))} if name in ("nanvar", "nanstd") else {}
        if "arg" in name and np.isnan(x).all(options["axis"]).any():
            with pytest.raises(ValueError, match="All-NaN"):
                getattr(xp, name)(xp.asarray(x, device=device), **options)
        else:
            check(name, x, device=device, rng=rng, **options)


@pytest.mark.parametrize("dtype", ["int8", "float16", "complex64"])
def test_the_mean_and_variance_of_other_dtypes_have_numpys_dtypes(dtype):
    x = np.arange(12).reshape(3, 4).astype(dtype)
    for name in ("nanmean", "nanvar"):
        got = getattr(xp, name)(xp.asarray(x, device="cpu"), (0, 1)).numpy()
        assert_same(got, np.asarray(getattr(np, name)(x)), 1e-3)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad_gives_numpys_border_on_the_device(mode, device):
    for rng in rounds(4):
        x = random_values(rng, random_shape(rng, 1, 3, shortest=1), "float64")
        options = {"constant_values": rng.normal(size=(x.ndim, 2)).tolist()} if mode == "constant" else {}
        check("pad", x, rng.integers(8, size=(x.ndim, 2)).tolist(), mode, device=device, rng=rng, **options)


def test_pad_computes_other_borders_on_the_host_and_refuses_a_negative_width(device):
    x = xp.asarray([1.0, 2.0], device=device)
    padded = xp.pad(x, 1, "mean")
    assert (padded.tolist(), padded.device) == ([1.5, 1, 2, 1.5], device)
    with pytest.raises(ValueError, match="not negative"):
        xp.pad(x, -1)
