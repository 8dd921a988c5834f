import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from support.array_api import (
    ALL,
    FLOATS,
    compare,
    dtypes,
    random_axes,
    random_axis,
    random_shape,
    random_values,
    rounds,
)

NORMS = ["backward", "ortho", "forward"]


def signal(rng, name, precision):
    dtype = precision if name in ("rfft", "rfftn", "ihfft") else np.promote_types(precision, np.complex64)
    return random_values(rng, (6,) * rng.integers(1, 4), dtype, low=-1, high=1)


@pytest.mark.parametrize("precision", dtypes(FLOATS, "float32"))
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_a_transform_along_one_axis_follows_the_standard(name, precision):
    for turn, rng in enumerate(rounds(6)):
        x = signal(rng, name, precision)
        options = {
            "n": [None, 4, 9][turn // 2 % 3],
            "axis": random_axis(rng, x.ndim),
            "norm": NORMS[turn % 3],
        }
        compare(
            f"fft.{name}", x, **options, device=kb.device("cpu"), rng=rng, atol=200 * np.finfo(precision).eps
        )


@pytest.mark.parametrize("precision", dtypes(FLOATS, "float32"))
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_a_transform_along_several_axes_follows_the_standard(name, precision):
    for turn, rng in enumerate(rounds(6)):
        x = signal(rng, name, precision)
        axes = random_axes(rng, x.ndim) or None
        s = tuple(rng.choice([-1, 4, 9], len(axes)).tolist()) if axes and turn % 2 else None
        options = {"s": s, "axes": axes, "norm": NORMS[turn % 3]}
        compare(
            f"fft.{name}", x, **options, device=kb.device("cpu"), rng=rng, atol=2000 * np.finfo(precision).eps
        )


@pytest.mark.parametrize("name", ["hfft", "ihfft"])
def test_the_hermitian_transforms_stay_on_the_device(name, device):
    """The others are single ops of the core, whose tests prove them on each device."""
    compare(f"fft.{name}", signal(np.random.default_rng(0), name, "float32"), device=device, atol=1e-5)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies_follow_the_standard(name, device):
    for n in 1, 2, 7, 10:
        compare(f"fft.{name}", n, d=0.3, device=device)
        compare(f"fft.{name}", n, d=-2, dtype=np.dtype("float32"), device=device, rtol=3e-7)
    assert getattr(xp.fft, name)(4, device=device).device == device


def test_float16_frequencies_count_beyond_its_largest_number():
    np.testing.assert_allclose(xp.fft.rfftfreq(200_000, dtype="float16").numpy()[-1], 0.5)


@pytest.mark.parametrize("dtype", dtypes(ALL, "float32"))
@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts_follow_the_standard(name, dtype, device):
    for rng in rounds():
        x = random_values(rng, random_shape(rng, 1), dtype)
        for axes in random_axis(rng, x.ndim), random_axes(rng, x.ndim) or None:
            compare(f"fft.{name}", x, axes=axes, device=device, rng=rng)


def test_a_shift_along_no_axes_is_a_copy():
    assert float(xp.fft.fftshift(xp.asarray(2.0))) == 2
    assert xp.fft.ifftshift(xp.asarray([1.0, 2.0]), axes=()).numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.fft.ihfft(xp.asarray([1j, 2])), TypeError, "ihfft needs real input"),
        (lambda: xp.fft.hfft(xp.asarray([1j, 2]), norm="unit"), ValueError, "norm must be"),
        (lambda: xp.fft.fft(xp.asarray([1j, 2]), n=0), ValueError, "at least one point"),
        (lambda: xp.fft.fftfreq(0), ValueError, "at least one sample"),
        (lambda: xp.fft.rfftfreq(4, d=0), ValueError, "spacing"),
        (lambda: xp.fft.fftfreq(4, dtype=xp.int32), ValueError, "real floating"),
        (lambda: xp.fft.fftfreq(4.0), TypeError, "integer"),
        (lambda: xp.fft.fftshift(xp.ones(3), axes=1), np.exceptions.AxisError, "out of bounds"),
    ],
)
def test_bad_arguments_are_refused_with_the_reason(call, error, message):
    with pytest.raises(error, match=message):
        call()
