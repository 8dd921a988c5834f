"""`** // % & | ^ ~ << >>` and `divmod`: on the device where it has kernels, and else through the host."""

import operator

import dask.array as da
import numpy as np
import pytest

import kernelbay as kb
from kernelbay.plugin import Op, apply
from support.exact import assert_same

NAMES = ["floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
N, M = np.int32([7, 0, 9, 2]), np.int32([2, 3, 1, 4])


@pytest.fixture
def released(toy):
    """A backend with no op for `** // % & | ^ ~ << >>`, nor `astype`, on which no fallback is allowed."""
    device = toy(functions={"add": np.add}, dtypes=["?", "i4", "f4"]).device
    with kb.use(device, fallback="error"):
        yield device


def check_every_form(name, device):
    function, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    n, m, changed = (kb.asarray(x, device=device) for x in (N, M, N))
    with kb.profile() as profile, np.errstate(all="ignore"):
        results = [function(n, m), function(n, 3), function(3, m), function(n, M), in_place(changed, m)]
    assert results[-1] is changed
    for result, operands in zip(results, [(N, M), (N, 3), (3, M), (N, M), (N, M)], strict=True):
        assert result.device == device
        assert_same(result, function(*operands))
    return [event for event in profile.events if event.kind == "kernel" and event.name != "min"]


@pytest.mark.parametrize("name", NAMES)
def test_an_operator_runs_a_kernel_in_every_form(name):
    assert [event.route for event in check_every_form(name, kb.device("cpu"))] == ["kernel"] * 5


def test_an_operator_downloads_nothing(device):
    assert [event.route for event in check_every_form("mod", device)] == ["kernel"] * 5
    n = kb.asarray(N, device=device)
    with kb.profile() as profile:
        n[::2] %= 4
    assert "download" not in {event.name for event in profile.events}
    assert n.numpy().tolist() == [3, 0, 1, 2]


@pytest.mark.parametrize("name", NAMES)
def test_without_its_kernel_an_operator_is_no_fallback(name, released):
    assert check_every_form(name, released) == []


def test_in_place_the_host_computes_in_a_dtype_that_the_device_lacks(released):
    x = kb.asarray(np.float32([5, 7]), device=released)
    x %= np.float64([2, 4])
    assert x.numpy().tolist() == [1, 3]
    with pytest.raises(kb.NotSupportedError, match="float64"):
        x % np.float64([2, 4])


def test_a_dtype_that_the_kernels_lack_goes_through_the_host(toy):
    half, single = np.float16([5.5, -7]), np.float32([2, 4])
    device = toy(functions={"remainder": np.remainder}, dtypes=["e", "f"]).device
    with kb.use(device, fallback="error"), kb.profile() as profile:
        assert_same(kb.asarray(half) % kb.asarray(single), half % single)  # it has no astype
        assert_same(kb.asarray(single) % 3, single % 3)
    assert [event.name for event in profile.events if event.kind == "kernel"] == ["remainder"]


def test_divmod_and_invert_equal_numpys():
    n = kb.asarray(M, device="cpu")
    results, answers = [*divmod(n, -3), *divmod(7.5, n), ~n], [*divmod(M, -3), *divmod(7.5, M), ~M]
    for result, answer in zip(results, answers, strict=True):
        assert isinstance(result, kb.Array)
        assert_same(result, answer)
    with pytest.raises(TypeError, match="divmod"):
        divmod(n, "text")


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (ValueError, lambda n: n**-1),
        (ValueError, lambda n: n ** np.int32([1, 1, -1, 1])),
        (ValueError, lambda n: 2**-n),
        (ValueError, lambda n: operator.ipow(n, -n)),
        (ValueError, lambda n: n % N[:3]),
        (OverflowError, lambda n: n % 2**40),
        (TypeError, lambda n: n & 1.5),
        (TypeError, lambda n: ~(n / 2)),
        (TypeError, lambda n: n // 1j),
        (TypeError, lambda n: operator.imod(n, 1.5)),
        (TypeError, lambda n: n % "text"),
    ],
)
def test_a_mistake_raises_what_numpy_raises_and_changes_nothing(error, mistake):
    n = kb.asarray(N, device="cpu")
    for operand in n, N.copy():
        with pytest.raises(error):
            mistake(operand)
    assert_same(n, N)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "complex64"])
def test_powers_have_numpys_dtypes_and_exact_values(dtype):
    host = np.array([0, 1, 4], dtype)
    for exponent in 0, 1, 2, 3, 2.0, 0.5, True, np.int8(2), [1, 2, 3]:
        result, answer = kb.asarray(host, device="cpu") ** exponent, np.power(host, exponent)
        np.testing.assert_array_equal(result.numpy(), answer, strict=True)


def test_numpy_s_own_calls_of_the_later_ops_still_give_ndarrays():
    n = kb.asarray(M, device="cpu")
    results = [np.floor(n), np.power(n, 2), np.isnan(n), np.sign(n), np.bitwise_and(n, n), N % n, N << n]
    assert {type(result) for result in results} == {np.ndarray}


def test_a_lazy_operand_gives_a_lazy_result():
    n, lazy = kb.asarray(N, device="cpu"), da.from_array(M, 2)
    for function in operator.mod, operator.pow, operator.xor:
        result = function(n, lazy)
        assert isinstance(result, da.Array)
        assert_same(result.compute(), function(N, M))


def tangled(n, m, k):
    total = (n // m + n % k) ** k ^ (~n << m >> 1) | k**m & n
    total %= 1000
    total >>= 1
    return total + sum(divmod(n, m)) + np.rint(np.floor(n / 2) + np.round(n / 4)).astype(n.dtype)


def test_a_formula_has_every_operator():
    fused = kb.fuse(tangled)
    assert_same(fused(N, M, 3, device="cpu"), tangled(N, M, 3))
    with pytest.raises(ValueError, match="negative"):
        fused(N, M, -3, device="cpu")


def test_a_composition_has_every_operator():
    op = Op(
        name="acme.tangled",
        signature=lambda n, m: kb.plugin.Call("acme.tangled", (n, m), (n,)),
        typical=lambda dtype: op.signature(*[kb.plugin.ArraySpec((8,), dtype)] * 2),
        composition=lambda call, n, m: (n // m + n % m) ** 5 ^ (~n << m >> 1),
    )
    assert_same(apply(op, [N, M], {}, None, "cpu"), op.composition(None, N, M))
