"""The part of `linalg` that LAPACK runs."""

import numpy as np
import pytest
import threadpoolctl
from numpy.linalg import LinAlgError

import kernelbay as kb
import kernelbay_array_api as xp
from support.array_api import (
    COMPLEX,
    FLOATS,
    assert_same,
    compare,
    computed,
    dtypes,
    expected,
    random_shape,
    random_values,
    rounds,
)

DTYPES = dtypes(FLOATS + COMPLEX, "float32", "complex128")


def matrices(rng, dtype, *, square=True, shortest=0):
    m, n = random_shape(rng, 2, 2, shortest=shortest)
    return random_values(rng, (*random_shape(rng, 0, 2), m, m if square else n), dtype, low=-1, high=1)


def positive_definite(rng, dtype):
    x = matrices(rng, dtype)
    return x @ x.conj().mT + np.eye(x.shape[-1], dtype=dtype)


def assert_near(result, reference):
    np.testing.assert_allclose(result, reference, 0, 500 * np.finfo(result.dtype).eps)


def check(name, *args, device, rng=None, **options):
    """`compare` takes `rtol` for itself, and on another device than the CPU a view would cost a compile."""
    rng = rng if device.id == "cpu:0" else None

    def call(xp, *operands):
        return getattr(xp.linalg, name)(
            *operands[: len(args)], **dict(zip(options, operands[len(args) :], strict=True))
        )

    close = 100 * np.finfo(args[0].dtype).eps
    return compare(
        call, *args, *options.values(), device=device, rng=rng, route="host", rtol=close, atol=close
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_factors_follow_the_standard_and_multiply_to_the_matrix(dtype, device):
    for turn, rng in enumerate(rounds()):
        x, on = matrices(rng, dtype, square=False), {"device": device, "rng": rng}
        q, r = check("qr", x, mode=["reduced", "complete"][turn % 2], **on)
        assert_near(q @ r, x)
        u, s, vh = check("svd", x, full_matrices=bool(turn % 2), **on)
        assert_near(u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :], x)
        assert_near(check("svdvals", x, **on), s)

        x = positive_definite(rng, dtype)
        lower = check("cholesky", x, **on)
        assert_near(lower @ lower.conj().mT, x)
        assert_near(check("cholesky", x, upper=True, **on), lower.conj().mT)
        values, vectors = check("eigh", x, **on)
        assert_near(x @ vectors, vectors * values[..., None, :])
        assert_near(check("eigvalsh", x, **on), values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_general_eigenvalues_are_complex_even_when_they_are_real(dtype, device):
    for rng in rounds(4):
        for x in matrices(rng, dtype), np.triu(matrices(rng, dtype)):
            values, vectors = check("eig", x, device=device, rng=rng)
            assert values.dtype == vectors.dtype == np.promote_types(dtype, np.complex64)
            assert_near(x @ vectors, vectors * values[..., None, :])
            check("eigvals", x, device=device, rng=rng)


@pytest.mark.parametrize("dtype", DTYPES)
def test_solves_inverses_and_determinants_follow_the_standard(dtype, device):
    for rng in rounds():
        x, on = positive_definite(rng, dtype), {"device": device, "rng": rng}
        assert_near(check("inv", x, **on) @ x, np.broadcast_to(np.eye(x.shape[-1]), x.shape))
        sign, logarithm = check("slogdet", -x, **on)
        np.testing.assert_allclose(check("det", -x, **on), sign * np.exp(logarithm), 1e-5)
        for shape in (x.shape[-1],), (x.shape[-1], 2), (3, *[1] * (x.ndim - 2), x.shape[-1], 1):
            b = random_values(rng, shape, dtype, low=-1, high=1)
            check("solve", x, b, **on)


def test_a_negative_power_is_a_power_of_the_inverse(device):
    x = np.float32([[2, 1], [1, 1]])
    assert check("matrix_power", x, -3, device=device).round().tolist() == [[5, -8], [-8, 13]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_rank_and_pseudo_inverse_drop_what_is_under_the_tolerance(dtype, device):
    for rng in rounds(4):
        x = matrices(rng, dtype, square=False, shortest=1)
        x[..., -1, :] = x[..., 0, :]
        for rtol in None, 0.3, rng.random(x.shape[:-2] or (), np.finfo(dtype).dtype):
            check("matrix_rank", x, rtol=rtol, device=device)
        for rtol in 0.01, rng.uniform(0.01, 1, x.shape[:-2]).astype(np.finfo(dtype).dtype):
            check("pinv", x, rtol=rtol, device=device)
    x = np.diag([1, 1e-3, 2 * np.finfo(dtype).eps]).astype(dtype)
    assert np.diag(check("pinv", x, device=device)).real.round().tolist() == [1, 1000, 0]
    assert int(xp.linalg.matrix_rank(xp.zeros((0, 3), dtype=dtype, device=device))) == 0


def test_integers_are_factorised_in_float64():
    x, b, cpu = np.int8([[2, 1], [1, 3]]), np.float32([1, 2]), kb.device("cpu")
    theirs = expected("linalg.solve", x.astype(float), b.astype(float))
    assert_same(computed("linalg.solve", x, b, device=cpu, route="host"), theirs)


def test_a_failure_is_numpys_error_from_the_call_itself_and_the_device_works_on(device):
    singular, spoilt = (xp.full((2, 2), value, device=device) for value in (1.0, np.nan))
    for call in (
        lambda: xp.linalg.inv(singular),
        lambda: xp.linalg.solve(singular, singular),
        lambda: xp.linalg.cholesky(singular),
        lambda: xp.linalg.eig(spoilt),
        lambda: xp.linalg.svd(spoilt),
    ):
        with pytest.raises(LinAlgError):
            call()
    assert float(xp.linalg.det(singular)) == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.linalg.det(xp.ones((2, 3))), LinAlgError, r"det needs a square matrix.*\(2, 3\)"),
        (lambda: xp.linalg.pinv(xp.ones(3)), LinAlgError, "pinv needs a matrix"),
        (lambda: xp.linalg.inv(kb.zeros((2, 2), dtype="float16")), TypeError, "float16"),
        (lambda: xp.linalg.qr(xp.eye(2), mode="r"), ValueError, "mode must be"),
        (lambda: xp.linalg.solve(xp.eye(2), xp.ones((3, 2))), ValueError, "can't combine"),
        (lambda: xp.linalg.solve(xp.eye(2), xp.ones(())), ValueError, "can't combine"),
        (lambda: xp.linalg.solve(xp.ones((2, 1, 1)), xp.ones((3, 1, 1))), ValueError, "can't combine"),
        (lambda: xp.linalg.pinv(xp.eye(2), rtol=xp.ones(2)), ValueError, "rtol has the shape"),
        (lambda: xp.linalg.matrix_rank(xp.eye(2), rtol=1j), TypeError, "real rtol"),
    ],
)
def test_bad_arguments_are_refused_with_the_reason(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_profile_shows_the_host_route_and_no_download_on_the_cpu(device):
    x = xp.eye(3, device=device)
    with kb.profile() as profile:
        xp.linalg.svd(x)
    assert [(e.name, e.route) for e in profile.events if e.kind == "kernel"] == [("array_api.svd", "host")]
    assert any(event.name == "download" for event in profile.events) == (device.id != "cpu:0")


def test_a_factorisation_waits_for_the_stream_that_writes_its_operand(device):
    x = xp.eye(30, dtype=xp.float32, device=device)
    with device.stream():
        doubled = x @ (x + x)
    assert xp.linalg.eigvalsh(doubled).numpy().tolist() == [2] * 30


def test_lapack_has_all_of_the_users_threads_after_a_large_product(monkeypatch):
    def threads():
        return [x["num_threads"] for x in threadpoolctl.threadpool_info() if "numpy" in x["filepath"]]

    seen, svdvals, x = [], np.linalg.svdvals, xp.eye(200, device="cpu")
    monkeypatch.setattr(np.linalg, "svdvals", lambda x: (seen.extend(threads()), svdvals(x))[1])
    with threadpoolctl.threadpool_limits(3, "blas"):
        assert int(xp.linalg.matrix_rank((x @ x)[:3])) == 3
    assert seen == [3]


@pytest.mark.parametrize(("side", "threads"), [(25, 2), (26, 1), (170, 1), (180, 2)])
def test_a_brief_factorisation_wakes_none_of_blas_s_threads(monkeypatch, side, threads):
    controller, seen, eigh = threadpoolctl.ThreadpoolController(), [], np.linalg._umath_linalg.eigh_lo
    numpys = [library for library in controller.lib_controllers if "numpy" in library.filepath]

    def watched(*arguments, **options):
        seen.extend(library.get_num_threads() for library in numpys)
        return eigh(*arguments, **options)

    monkeypatch.setattr(np.linalg._umath_linalg, "eigh_lo", watched)
    with controller.limit(limits=2, user_api="blas"):
        assert xp.linalg.eigh(xp.eye(side, device="cpu")).eigenvalues.tolist() == [1] * side
        assert seen == [threads]
        assert [library.get_num_threads() for library in numpys] == [2]
