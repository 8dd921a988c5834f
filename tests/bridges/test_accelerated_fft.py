import numpy as np
import pytest
import scipy.fft
import scipy.signal

import kernelbay as kb
from support.acceleration import at_every_size, only_row, routes

NAMES = [name + suffix for name in ("fft", "ifft", "rfft", "irfft") for suffix in ("", "2", "n")]
X = np.random.default_rng(0).random((6, 5, 8))


def outcome(name, *args, **options):
    try:
        return getattr(scipy.fft, name)(*args, **options)
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize("name", NAMES)
def test_each_transform_gives_scipys_results_and_errors(name):
    several = name[-1] in "2n"
    odd = (
        [{"s": s} for s in [(4, 9), (-1, 3), (0, 2), 4, (2.5, 2), (2,) * 4]]
        if several
        else [{"n": 0}, {"n": 3.0}]
    )
    odd += (
        [{"axes": a} for a in [(0, 0), (), 1, (2, 0), (5,), None]] if several else [{"axis": 0}, {"axis": 3}]
    )
    odd += [
        {"norm": "ortho"},
        {"norm": "no"},
        {"workers": 0},
        {"workers": -1},
        {"overwrite_x": True},
        {"plan": 1},
    ]
    inputs = [X.astype(dtype) for dtype in ("f2", "f4", ">f8", "c8", "u1", "i8", "?", "g")]
    inputs += [X.T, X[:0], X[..., :1], X[0, 0], X.tolist()]
    cases = [(X, options) for options in odd] + [(x, {}) for x in inputs]
    with at_every_size():  # only once, as it goes through every module that is loaded
        results = [outcome(name, x.copy(), **options) for x, options in cases]
    for (x, options), result in zip(cases, results, strict=True):
        expected = outcome(name, x.copy(), **options)
        if isinstance(expected, tuple):
            assert result == expected, options
        else:
            np.testing.assert_allclose(result, expected, atol=1e-4, strict=True, err_msg=str(options))
            assert result.flags.writeable
    with at_every_size(verify=True) as acceleration:
        outcome(name, X)
    assert only_row(acceleration)[::3] == (f"scipy.fft.{name}", "cpu:0", pytest.approx(0, abs=1e-14))


def test_a_transform_that_may_overwrite_its_input_leaves_what_scipy_leaves():
    plain, accelerated = X + 1j, X + 1j
    scipy.fft.fft(plain, overwrite_x=True)
    with at_every_size(verify=True) as acceleration:
        scipy.fft.fft(accelerated, overwrite_x=True)
    np.testing.assert_array_equal(accelerated, plain)
    assert acceleration.report().agrees


def test_the_rest_of_scipy_gains_too():
    expected = scipy.signal.fftconvolve(X, X)
    with at_every_size() as acceleration:
        np.testing.assert_allclose(scipy.signal.fftconvolve(X, X), expected, atol=1e-12)
    assert routes(acceleration).keys() == {("cpu:0", None)}


def test_a_backend_that_the_program_chose_keeps_its_calls():
    class Own:
        __ua_domain__ = "numpy.scipy.fft"
        __ua_function__ = staticmethod(lambda method, args, kwargs: "mine")

    with at_every_size(), scipy.fft.set_backend(Own):
        assert scipy.fft.fft(X) == "mine"


def test_kernelbays_own_use_of_scipy_reaches_the_original(configure):
    configure(cpu={"jit": False})
    x = np.random.default_rng(0).random((200, 200))
    with at_every_size() as acceleration:
        np.testing.assert_allclose(scipy.fft.fft2(x), np.fft.fft2(x), atol=1e-9)
        kb.fftn(x)
    assert routes(acceleration) == {("cpu:0", None): 1}
