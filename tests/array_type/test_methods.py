import itertools
import warnings

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._array import namespace
from kernelbay.plugin import ArraySpec, Call, Op, apply

VALUES = np.random.default_rng(0).permutation(24).reshape(2, 3, 4) / 8 - 1.13
ALONG = [
    f"{name}({axis})" for name in ("cumsum", "cumprod", "argmin", "argmax") for axis in ("", "1", "axis=-1")
]
REDUCTIONS = [
    f"{name}({arguments})"
    for name in ("sum", "prod", "mean", "var", "std", "min", "max", "any", "all")
    for arguments in (
        "",
        "0",
        "axis=(0, -1), keepdims=True",
        "axis=5",
        "where=mask, initial=1",
        "1, where=mask",
    )
]
OTHERS = """
    sum(dtype='int8'); sum(0, 'float32'); sum(dtype=bool); prod(dtype='float32'); mean(dtype='float32')
    mean(dtype='int32'); var(ddof=1); std(1, 'float32', None, 1, True); cumsum(0, 'float32')
    argmin(1, keepdims=True); argmax(0, keepdims=True); argsort(stable=True); argsort(None, 'stable')
    argsort(kind='odd'); nonzero(); clip(0, 1); clip(-0.5, 0.5); clip(max=0); clip(1); clip(-300, 300)
    clip(mask, np.float32(0.5)); clip(1, 0); round(); round(1); round(-1); round(30); conj(); real; imag
    ravel(); ravel('F'); flatten(); flatten('F'); squeeze(); squeeze(0); swapaxes(0, -1); mT; itemsize
    reshape(1, -1, 1).squeeze((0, 2)); tolist(); item(-5); item(1, 2, 3); item((0, 1, 1)); item(24)
    item(0, 0); dot(2 * mask[0, 0]); dot(mask[0].T); dot(mask.mT); dot(np.int8(2))
    astype('int8', copy=False)
"""
CALLS = [
    *ALONG,
    *REDUCTIONS,
    *(call.strip() for call in OTHERS.replace("\n", ";").split(";") if call.strip()),
]


def outcome(call, x):
    try:
        with warnings.catch_warnings(action="ignore"):
            return eval(f"x.{call}", {"x": x, "np": np, "mask": np.resize(VALUES > 0, x.shape)})
    except (ValueError, TypeError, IndexError) as error:
        return error


def assert_same(got, expected, device, call):
    if isinstance(expected, Exception):
        assert isinstance(got, Exception), call
    elif isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, device, call)
    elif isinstance(expected, np.ndarray | np.generic):
        assert isinstance(got, kb.Array), (call, got)
        assert got.device == device
        np.testing.assert_allclose(got.numpy(), expected, 1e-5, 1e-6, err_msg=call, strict=True)
    else:
        assert got == expected, call


@pytest.mark.parametrize(
    "host",
    [
        VALUES,
        VALUES.astype(np.float32),
        (VALUES * 3).astype(np.int8),
        VALUES > 0,
        VALUES + 1j * VALUES[::-1],
        np.array(2.5),
        np.zeros((2, 0, 4)),
    ],
    ids=lambda host: f"{host.dtype}{list(host.shape)}",
)
def test_methods_give_what_an_ndarray_does(host):
    device = kb.device("cpu")
    x = kb.asarray(host, device=device)
    for call in CALLS:
        assert_same(outcome(call, x), outcome(call, host), device, call)
    np.testing.assert_array_equal(x.numpy(), host)


@pytest.mark.parametrize(
    "call", ["sum(1)", "std()", "argmin()", "cumsum(0)", "clip(0, 1)", "round(1)", "ravel()"]
)
def test_methods_of_a_view_leave_the_data_on_its_device(device, call):
    host = VALUES.astype(np.float32)
    x = kb.asarray(host, device=device)
    with kb.profile() as profile:
        got = outcome(call, x.T)
    assert "download" not in [event.name for event in profile.events]
    assert_same(got, outcome(call, host.T), device, call)


def test_rounding_gives_numpys_bits():
    host = np.random.default_rng(0).standard_normal(1000) * 100
    for dtype, decimals in itertools.product((np.float32, np.float64), (-2, 0, 1, 3)):
        values = host.astype(dtype)
        assert kb.asarray(values, device="cpu").round(decimals).tolist() == values.round(decimals).tolist()


def test_out_takes_an_array_or_an_ndarray():
    x = kb.asarray(VALUES, device="cpu")
    for out in (kb.zeros((3, 4), device="cpu"), np.zeros((3, 4))):
        assert x.max(0, out) is out
        np.testing.assert_allclose(out, VALUES.max(0), 1e-6)
    assert x.clip(0, 1, out=x) is x
    assert x.tolist() == VALUES.clip(0, 1).tolist()
    with pytest.raises(ValueError, match="out has"):
        x.sum(0, out=np.zeros(4))
    with pytest.raises(TypeError, match="can't be cast"):
        x.sum(out=np.zeros((), int))


def test_ravel_shares_memory_where_numpy_does_and_flatten_never(any_device):
    x = kb.zeros((2, 3), device=any_device)
    x.ravel()[1] = 1
    x[1].squeeze().ravel()[0] = 2
    x.flatten()[2] = x.T.ravel()[2] = x[0, ::2].ravel()[0] = 9
    assert x.tolist() == [[0, 1, 0], [2, 0, 0]]
    assert x.astype(x.dtype, copy=False) is x


def test_the_parts_of_complex_numbers_are_views(any_device):
    host = (VALUES + 1j * VALUES[::-1]).astype(np.complex64)
    z = kb.asarray(host, device=any_device)
    for x in (z, host):
        x.real[0] = 7
        x.imag += 1
        x[1, ::-1].real = x[0].imag
    assert z.tolist() == host.tolist()
    assert z.T.imag.tolist() == host.T.imag.tolist()
    with pytest.raises(ValueError, match="no imaginary part"):
        z.real.imag = 1


def test_a_0d_array_is_formatted_and_rounded_as_a_number():
    x = kb.asarray(2.675, device="cpu")
    assert f"{x:.1f} {x} {kb.asarray(7):03d}" == "2.7 2.675 007"
    assert (round(x), type(round(x)), round(x, 1).item()) == (3, int, 2.7)
    assert f"{x[None]}" == repr(x[None])
    for misuse in (lambda: f"{x[None]:.1f}", lambda: round(x[None])):
        with pytest.raises(TypeError, match="not one number"):
            misuse()


def test_a_fused_function_can_clip_and_round():
    def formula(x, low):
        return x.clip(low, 1).round(1).astype("float64", copy=False) * x.itemsize

    np.testing.assert_array_equal(kb.fuse(formula)(VALUES, -0.5, device="cpu"), formula(VALUES, -0.5))


def test_a_composition_can_use_the_methods_that_the_core_computes():
    def formula(x):
        return x.swapaxes(0, 1).sum(1).clip(0, 1).flatten()[None].squeeze() - x.mT.ravel().max()

    def signature(x):
        return Call("acme.methods", (x,), (ArraySpec((12,), x.dtype),))

    op = Op(
        name="acme.methods",
        signature=signature,
        typical=lambda dtype: signature(ArraySpec(VALUES.shape, dtype)),
        composition=lambda call, x: formula(x),
    )
    np.testing.assert_allclose(apply(op, [VALUES], {}, None, "cpu"), formula(VALUES))


def test_without_the_library_the_cores_methods_work_and_the_others_say_what_to_install(monkeypatch):
    monkeypatch.setattr(namespace, "find", lambda api_version=None: None)
    x = kb.asarray(VALUES, device="cpu")
    assert x.clip(0, 1).round(1).max().item() == 1
    with pytest.raises(kb.NotSupportedError, match=r"Array\.std needs .* Install kernelbay-array-api"):
        x.std()
