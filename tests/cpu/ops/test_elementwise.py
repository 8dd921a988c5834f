"""Arrays large enough for the pool and the compiled loops. The conformance suite has the small ones."""

import inspect

import numpy as np
import pytest
from scipy.special import expit

import kernelbay as kb
from kernelbay.plugin import DTYPES
from kernelbay_cpu.ops import elementwise, formulas
from support.sampling import CHECKED_TOGETHER

SIZE = 700_001
MEANINGS = {
    "sigmoid": lambda x: np.where(x < -700, np.exp(x), expit(x)),  # expit stops short of the subnormals
    "relu": lambda x: np.maximum(x, 0),
}


def meaning(name):
    return MEANINGS.get(name) or getattr(np, name)


def hard_arguments(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    count, edge = SIZE // 10, float(np.log(limits.max))
    whole = np.dtype(f"u{limits.bits // 8}")
    values = [
        rng.integers(0, np.iinfo(whole).max, 2 * count, whole).view(dtype),
        rng.normal(size=count),
        rng.uniform(-1.3 * edge, 1.3 * edge, count),
        1 + rng.normal(size=count) * 10 ** rng.uniform(-16, 0, count),
        np.pi / 2 * np.rint(2 ** rng.uniform(0, 45, count)),
        np.pi / 2 * np.arange(2 * count),
        [0, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, edge, np.nextafter(edge, 0)],
    ]
    values = np.concatenate([np.asarray(part, dtype) for part in values])
    return np.concatenate([values, -values])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh", "sigmoid", "relu"])
def test_functions_stay_within_four_epsilons_over_all_floats_and_in_place(name, dtype, jit):
    x, limits = hard_arguments(dtype), np.finfo(dtype)
    with np.errstate(all="ignore"):
        reference = meaning(name)(x.astype(np.float64)).astype(dtype)
        result = getattr(kb, name)(x)
        np.testing.assert_allclose(result, reference, rtol=4 * limits.eps, atol=2 * limits.smallest_subnormal)
        assert getattr(kb, name)(x, out=x) is x
    np.testing.assert_array_equal(x, result)


@pytest.mark.parametrize("name", ["sin", "tanh"])
def test_odd_functions_keep_the_sign_of_zero(name):
    assert np.signbit(getattr(kb, name)(np.full(SIZE, -0.0, np.float32))).all()


@pytest.mark.parametrize(
    "shapes",
    [
        [(SIZE,), (SIZE,), (SIZE,)],
        [(SIZE,), (), ()],
        [(), (SIZE,), (1,)],
        [(500, 701, 3), (3,), ()],
        [(3,), (4096, 256, 3), (3,)],
        [(900, 1001), (1001,), (900, 1)],
        [(900, 1), (1, 1001), (900, 1001)],
        [(300_000, 3), (300_000, 1), (3,)],
        [(7, 1, 90, 1), (40, 1, 33), (7, 40, 90, 33)],
    ],
    ids=str,
)
def test_broadcasting_and_overwriting_an_input_equal_numpy(shapes, jit):
    rng = np.random.default_rng(1)
    a, b, c = (np.asarray(rng.normal(size=shape), np.float32) for shape in shapes)
    a.flat[-1] = np.nan if a.size > 1 else 1
    for name in ("subtract", "divide", "maximum", "less"):
        np.testing.assert_array_equal(getattr(kb, name)(a, b), getattr(np, name)(a, b), strict=True)
    for name, args in (("subtract", [a, b]), ("where", [c > 0, a, b]), ("where", [a > 0, b > 0, c > 0])):
        reference = getattr(np, name)(*args)
        np.testing.assert_array_equal(getattr(kb, name)(*args), reference, strict=True)
        for index, arg in enumerate(args):
            if (arg.shape, arg.dtype) == (reference.shape, reference.dtype):
                out = arg.copy()
                getattr(kb, name)(*args[:index], out, *args[index + 1 :], out=out)
                np.testing.assert_array_equal(out, reference)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the values lie outside the domains of some ops
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_op_in_pieces_or_compiled_equals_the_same_op_in_one_call(dtype, compiled, monkeypatch):
    rng = np.random.default_rng(2)
    a, b = rng.integers(1, 9, (2, 3001)) * (1 + 0.5j if dtype.kind == "c" else 1)
    a, b = a.astype(dtype), b.astype(dtype)

    def everything():
        for name, loop in elementwise.LOOPS.items():
            count = loop.nin if isinstance(loop, np.ufunc) else len(inspect.signature(loop).parameters) - 1
            if kb.device("cpu").supports(name, dtype) and not (compiled and name in CHECKED_TOGETHER):
                yield getattr(kb, name)(*[np.abs(a) > 4, a, b][-count:])

    whole = list(everything())
    monkeypatch.setattr(elementwise, "LEAST_PIECE_BYTES", 4096)
    monkeypatch.setattr(formulas, "COMPILED_FROM_BYTES", 0)
    kb.configure(cpu={"threads": 4, "jit": compiled})
    assert len(whole) > 20
    for result, reference in zip(everything(), whole, strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-6, strict=True)


def test_a_large_call_leaves_numpy_settings_alone():
    before = np.getbufsize(), np.geterr()
    kb.add(np.ones((1000, 1000)), np.ones(1000))
    assert (np.getbufsize(), np.geterr()) == before


@pytest.mark.slow
def test_the_last_of_more_than_two_to_the_31_elements_is_right():
    x = np.zeros((1 << 31) + 5, np.uint8)
    x[-1] = 7
    assert kb.add(x, 3)[-2:].tolist() == [3, 10]
    assert kb.where(kb.equal(x, 0), np.uint8(9), x)[-2:].tolist() == [9, 7]
