"""The standard's Fourier transform extension. All of it runs on the operand's device."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

import kernelbay as kb
from kernelbay_array_api._arguments import DeviceLike, array, as_dtype, axis_of, integers
from kernelbay_array_api._creation.ranges import arange
from kernelbay_array_api._inspection import default_dtype
from kernelbay_array_api._public import public

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Norm: TypeAlias = Literal["backward", "ortho", "forward"]

_OPPOSITE: dict[str | None, str] = {None: "forward", "backward": "forward", "forward": "backward"}


@public
def fft(x: kb.Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> kb.Array:
    """Return the discrete Fourier transform along an axis, which is cropped or padded to `n`.

    >>> xp.fft.fft(xp.asarray([3 + 0j, 1])).numpy().real.tolist()
    [4.0, 2.0]
    """
    result: kb.Array = kb.fft(array(x), n=n, axis=axis, norm=norm)
    return result


@public
def ifft(x: kb.Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> kb.Array:
    """Return the inverse transform along an axis, which is cropped or padded to `n`.

    >>> xp.fft.ifft(xp.asarray([4 + 0j, 2])).numpy().real.tolist()
    [3.0, 1.0]
    """
    result: kb.Array = kb.ifft(array(x), n=n, axis=axis, norm=norm)
    return result


@public
def rfft(x: kb.Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> kb.Array:
    """Return the non-negative frequencies of a real signal along an axis.

    >>> xp.fft.rfft(xp.asarray([2.0, 1.0, 0.0, 1.0])).numpy().real.tolist()
    [4.0, 2.0, 0.0]
    """
    result: kb.Array = kb.rfft(array(x), n=n, axis=axis, norm=norm)
    return result


@public
def irfft(x: kb.Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> kb.Array:
    """Return the real signal of length `n` that has these non-negative frequencies along an axis.

    >>> xp.fft.irfft(xp.asarray([4 + 0j, 2, 0])).numpy().tolist()
    [2.0, 1.0, 0.0, 1.0]
    """
    result: kb.Array = kb.irfft(array(x), n=n, axis=axis, norm=norm)
    return result


@public
def fftn(
    x: kb.Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> kb.Array:
    """Return the discrete Fourier transform along several axes, which are cropped or padded to `s`.

    >>> xp.fft.fftn(xp.asarray([[1 + 0j, 2], [3, 4]])).numpy().real.tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    result: kb.Array = kb.fftn(array(x), s=s, axes=axes, norm=norm)
    return result


@public
def ifftn(
    x: kb.Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> kb.Array:
    """Return the inverse transform along several axes, which are cropped or padded to `s`.

    >>> xp.fft.ifftn(xp.asarray([[4 + 0j, 0], [0, 0]])).numpy().real.tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    """
    result: kb.Array = kb.ifftn(array(x), s=s, axes=axes, norm=norm)
    return result


@public
def rfftn(
    x: kb.Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> kb.Array:
    """Return the transform of a real signal along several axes, the last of which is halved.

    >>> xp.fft.rfftn(xp.ones((8, 8))).shape
    (8, 5)
    """
    result: kb.Array = kb.rfftn(array(x), s=s, axes=axes, norm=norm)
    return result


@public
def irfftn(
    x: kb.Array,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> kb.Array:
    """Return the real signal of shape `s` of which `x` is the `rfftn`.

    >>> xp.fft.irfftn(xp.ones((8, 5)) + 0j).shape
    (8, 8)
    """
    result: kb.Array = kb.irfftn(array(x), s=s, axes=axes, norm=norm)
    return result


@public
def hfft(x: kb.Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> kb.Array:
    """Return the real spectrum of length `n` of a signal with Hermitian symmetry, given its first half.

    >>> xp.fft.hfft(xp.asarray([1 + 0j, 2, 4])).numpy().tolist()
    [9.0, -3.0, 1.0, -3.0]
    """
    x = array(x)
    conjugate = kb.conj(x) if x.dtype.kind == "c" else x
    result: kb.Array = kb.irfft(conjugate, n=n, axis=axis, norm=_OPPOSITE.get(norm, norm))
    return result


@public
def ihfft(x: kb.Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> kb.Array:
    """Return the first half of the signal with Hermitian symmetry that has this real spectrum.

    >>> xp.fft.ihfft(xp.asarray([9.0, -3.0, 1.0, -3.0])).numpy().real.tolist()
    [1.0, 2.0, 4.0]
    """
    x = array(x)
    if x.dtype.kind == "c":
        raise TypeError("ihfft needs real input. Use ifft for complex input.")
    result: kb.Array = kb.rfft(x, n=n, axis=axis, norm=_OPPOSITE.get(norm, norm))
    kb.conj(result, out=result)
    return result


@public
def fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return the frequencies of the results of `fft`, for `n` samples that are `d` apart.

    >>> xp.fft.fftfreq(4, d=0.5).numpy().tolist()
    [0.0, 0.5, -1.0, -0.5]
    """
    n = operator.index(n)
    return ifftshift(_frequencies(-(n // 2), n - n // 2, n, d, dtype, device))


@public
def rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return the frequencies of the results of `rfft`, for `n` samples that are `d` apart.

    >>> xp.fft.rfftfreq(4, d=0.5).numpy().tolist()
    [0.0, 0.5, 1.0]
    """
    n = operator.index(n)
    return _frequencies(0, n // 2 + 1, n, d, dtype, device)


def _frequencies(start: int, stop: int, n: int, d: float, dtype: Any, device: DeviceLike) -> kb.Array:
    dtype = default_dtype("f", device) if dtype is None else as_dtype(dtype)
    if dtype.kind != "f":
        raise ValueError(f"frequencies need a real floating dtype, not {dtype}")
    if n < 1 or float(d) == 0:
        raise ValueError(
            f"frequencies need at least one sample and a spacing that is not 0; got n={n}, d={d}"
        )
    # float16 can't count far enough.
    counts = arange(start, stop, dtype=np.promote_types(dtype, np.float32), device=device)
    counts *= 1 / (n * float(d))
    return kb.asarray(counts, dtype=dtype)


@public
def fftshift(x: kb.Array, /, *, axes: int | Sequence[int] | None = None) -> kb.Array:
    """Return a spectrum with the frequency 0 moved to the middle of some axes, by default all.

    >>> xp.fft.fftshift(xp.asarray([0, 1, 2, -2, -1])).numpy()
    array([-2, -1,  0,  1,  2])
    """
    return _shifted(array(x), axes, 1)


@public
def ifftshift(x: kb.Array, /, *, axes: int | Sequence[int] | None = None) -> kb.Array:
    """Undo `fftshift`.

    >>> xp.fft.ifftshift(xp.asarray([-2, -1, 0, 1, 2])).numpy()
    array([ 0,  1,  2, -2, -1])
    """
    return _shifted(array(x), axes, -1)


def _shifted(x: kb.Array, axes: Any, direction: int) -> kb.Array:
    chosen = [axis_of(axis, x.ndim) for axis in (range(x.ndim) if axes is None else integers(axes))]
    result: kb.Array = kb.roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], axis=chosen)
    return result
