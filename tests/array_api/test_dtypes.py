import itertools

import array_api_strict as strict
import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from support.array_api import ALL, COMPLEX, FLOATS, INTEGERS, expected

KINDS = (
    "bool",
    "signed integer",
    "unsigned integer",
    "integral",
    "real floating",
    "complex floating",
    "numeric",
)
SINGLE = [name for name in ALL if name not in ("int64", "uint64", "float64", "complex128")]


def test_the_dtypes_are_numpys_and_the_constants_are_pythons():
    assert all(getattr(xp, name) is getattr(np, name) for name in ALL)
    for name in "e", "inf", "nan", "pi", "newaxis":
        assert repr(getattr(xp, name)) == repr(getattr(strict, name))


def test_promotion_agrees_wherever_the_standard_defines_it():
    compared = 0
    for a, b in itertools.product(map(np.dtype, ALL), [*map(np.dtype, ALL), True, 1, 1.0, 1j]):
        try:
            promoted = expected("result_type", a, b)
        except TypeError:
            assert xp.result_type(a, b) == np.result_type(a, b)
            continue
        compared += 1
        assert getattr(strict, xp.result_type(kb.empty(0, dtype=a), b).name) == promoted
        if isinstance(b, np.dtype):
            assert xp.can_cast(a, b) is xp.can_cast(kb.empty(0, dtype=a), b) is expected("can_cast", a, b)
    assert compared > 80


@pytest.mark.parametrize(
    ("name", "allowed", "fields"),
    [("finfo", FLOATS + COMPLEX, "bits eps max min smallest_normal"), ("iinfo", INTEGERS, "bits max min")],
)
def test_the_limits_are_the_standards_as_python_numbers(name, allowed, fields):
    for dtype in map(np.dtype, allowed):
        ours, theirs = getattr(xp, name)(kb.empty(0, dtype=dtype)), expected(name, dtype)
        assert ours == getattr(xp, name)(dtype) == getattr(xp, name)(dtype.type)
        assert getattr(strict, ours.dtype.name) == theirs.dtype
        assert [repr(getattr(ours, f)) for f in fields.split()] == [
            repr(getattr(theirs, f)) for f in fields.split()
        ]
    with pytest.raises(ValueError, match=r"inexact|integer"):
        getattr(xp, name)(xp.bool)


def test_isdtype_agrees_with_the_standard():
    for dtype, kind in itertools.product(map(np.dtype, ALL), [*KINDS, xp.int8, ("bool", xp.float32), ()]):
        assert xp.isdtype(dtype, kind) is expected("isdtype", dtype, kind)
    assert xp.isdtype(float, "real floating")
    assert not xp.isdtype(np.dtype("U3"), "numeric")
    with pytest.raises(TypeError, match="not None"):
        xp.isdtype(None, "real floating")
    with pytest.raises(ValueError, match="'floating' is no kind"):
        xp.isdtype(xp.int8, ("integral", "floating"))


def test_the_inspection_api_agrees_with_the_standard(device):
    ours, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert ours.capabilities() == theirs.capabilities() | {"max dimensions": 32}
    assert xp.zeros((1,) * 32, device=device).ndim == 32
    assert device in ours.devices()
    assert isinstance(ours.devices(), tuple)
    for kind in None, *KINDS, ("bool", "integral"):
        assert ours.dtypes(device=device, kind=kind) == {n: np.dtype(n) for n in theirs.dtypes(kind=kind)}
    defaults = ours.default_dtypes(device=device.id)
    assert {kind: getattr(strict, dtype.name) for kind, dtype in defaults.items()} == theirs.default_dtypes()


def test_the_default_device_is_where_new_arrays_go(device):
    info = xp.__array_namespace_info__()
    assert info.default_device() == kb.zeros(1).device == xp.zeros(1).device == xp.asarray(1.0).device
    with kb.use(f"gpu:99,{device}"):
        assert info.default_device() == kb.zeros(1).device == xp.arange(2).device == device


@pytest.fixture
def single(toy):
    """A device that holds nothing of 64 bits."""
    return toy(dtypes=SINGLE).device


def test_a_device_without_64_bits_says_so(single):
    info = xp.__array_namespace_info__()
    assert list(info.dtypes(device=single)) == SINGLE
    assert xp.can_cast(xp.float32, xp.float64)
    assert not xp.can_cast(xp.ones(1, device=single), xp.float64)
    with kb.use(single):
        assert list(map(str, info.default_dtypes().values())) == ["float32", "complex64", "int32", "int32"]


@pytest.mark.parametrize("spec", ["toy", "toy,cpu"])
def test_pythons_numbers_get_that_devices_defaults(single, spec):
    with kb.use(spec):
        made = {
            "float32": [xp.zeros(2), xp.ones(2), xp.empty(2), xp.eye(2), xp.full(2, 0.5), xp.arange(2.0),
                        xp.linspace(0, 1, 3), xp.asarray(0.5), xp.asarray([[1, 0.5]]), xp.asarray([]),
                        xp.asarray([np.float32(1), 0.5])],
            "complex64": [xp.full(2, 1j), xp.asarray([1j]), xp.linspace(0, 1j, 3)],
            "int32": [xp.full(2, 1), xp.arange(2), xp.asarray([1])],
        }  # fmt: skip
    for dtype, arrays in made.items():
        assert {(x.dtype.name, x.device) for x in arrays} == {(dtype, single)}


def test_data_of_64_bits_is_never_lowered_silently(single):
    double = xp.asarray([0.1], device="cpu")
    for data in np.ones(2), np.ones(1 << 17), np.float64(0.1), [np.float64(0.1), 1.0], double, [double[0]]:
        with pytest.raises(kb.NotSupportedError, match="toy:0 can't hold float64"):
            xp.asarray(data, device=single)
        assert xp.asarray(data, device="toy,cpu").dtype == xp.float64
        assert xp.asarray(data, dtype=xp.float32, device=single).device == single
    for call in xp.zeros, xp.arange:
        with pytest.raises(kb.NotSupportedError, match="toy:0 can't hold float64"):
            call(2, dtype=xp.float64, device=single)
    with pytest.raises(OverflowError):
        xp.asarray([2**31], device=single)
    with pytest.raises(OverflowError):
        xp.arange(2**31 - 1, 2**31 + 1, device=single)


def test_long_ranges_have_the_same_bits_on_that_device(single):
    np.testing.assert_array_equal(xp.arange(20_000, device=single).numpy(), np.arange(20_000))
    made = xp.linspace(1, 7, 20_000, device=single).numpy()
    np.testing.assert_array_equal(made, np.linspace(1, 7, 20_000, dtype="float32"), strict=True)
