import contextlib
import math
import pickle
import pydoc
import threading
import tracemalloc

import numpy as np
import pytest

import kernelbay as kb
from portable.variants import VARIANTS, values, variant

LARGE = 70_001  # which the CPU compiles


@kb.fuse
def damped(x, y, rate=0.5):
    """Fade y by x."""
    return np.exp(-rate * (x * x)) * y + (x - y) / 3


def plain(x, y):
    return x * y + 1


@pytest.fixture
def rng():
    return np.random.default_rng(8)


@pytest.fixture(scope="module", params=["cpu", "wide", "usual-gpu"])
def shaped(request):
    """The CPU, and PoCL with each shape of portable kernel."""
    if request.param == "cpu":
        yield kb.device("cpu")
        return
    with variant(request.param, **VARIANTS[request.param]) as (device, _):
        yield device


def assert_same(function, device, *args, tolerance=0, **keywords):
    with np.errstate(all="ignore"):
        expected, got = function(*args, **keywords), kb.fuse(function)(*args, **keywords, device=device)
    if tolerance:
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def events(profile, kind):
    return [event.name for event in profile.events if event.kind == kind]


def test_ten_ops_are_one_launch(device, rng):
    x, y = values(rng, (2, LARGE), np.float32)
    with kb.profile() as profile:
        got = damped(kb.asarray(x, device=device), y)
    assert events(profile, "kernel") == ["damped"]
    assert got.device == device
    np.testing.assert_allclose(got.numpy(), damped.__wrapped__(x, y), atol=1e-6, strict=True)


@pytest.mark.parametrize("jit", [True, False])
def test_the_cpu_makes_no_temporary_of_the_result_s_size(configure, rng, jit):
    configure(cpu={"jit": jit, "threads": 2})
    x, row = values(rng, (2000, 1000), np.float32), values(rng, 1000, np.float32)
    damped(x, row, device="cpu")
    tracemalloc.start()
    got = damped(x, row, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < got.nbytes * (1.01 if jit else 1.25)
    np.testing.assert_allclose(got, damped.__wrapped__(x, row), atol=1e-6)


def test_any_broadcast_gives_numpy_s_answer(shaped, rng):
    for first, second in [
        ((150, 160, 3), (3,)),
        ((300, 1), (301,)),
        ((7, 1, 33, 1, 5), (11, 1, 13, 5)),
        ((40, 1, 2000), (3, 1)),
        ((1,), (LARGE,)),
        ((), ()),
        ((0, 3), (3,)),
    ]:
        assert_same(plain, shaped, values(rng, first, "i2"), values(rng, second, "i2"))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "uint64"])
def test_integers_wrap_at_every_step(shaped, rng, dtype):
    def wrapping(x, y):
        total = x * y + x
        return np.where((total + y > total) ^ (x <= y), abs(total), np.maximum(total, y)).astype("f4") - (
            x > 300
        )

    x, y = rng.integers(0, 256, (2, LARGE * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    assert_same(wrapping, shaped, *((x != 0, y > x) if dtype == "bool" else (x, y)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_maths_holds_for_special_and_huge_values(shaped, rng, dtype):
    def curves(x, y):
        waves = np.where((x > y) | ~(y >= -1), np.sin(x), np.cos(x) * (y != 0))
        return waves + np.tanh(y) * np.log(abs(x) ** 0.5) + np.clip(np.exp(y), -np.inf, 2.5)

    x, y = values(rng, (2, LARGE), dtype)
    x[::997], y[::1009] = np.resize([1e30, -3e13, 0, np.inf, np.nan, 2e5], 71), np.nan
    assert_same(curves, shaped, x, y, tolerance=64 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_equal_the_same_ops_one_by_one(shaped, seed):
    rng = np.random.default_rng(seed)
    dtypes = ["bool", "int8", "uint8", "int16", "uint32", "int32", "int64", "float32", "float64"]
    ops = [kb.add, kb.subtract, kb.multiply, kb.maximum, kb.minimum, kb.less, kb.not_equal, kb.greater_equal]
    ops += [lambda a, b: kb.where(a, b, 7), lambda a, b: kb.abs(a), lambda a, b: kb.relu(-a)]
    choices = rng.integers(1 << 30, size=(24, 3))

    def formula(*known):
        known = list(known)
        for op, first, second in choices:
            with contextlib.suppress(TypeError):  # such as a bool's negative
                known.append(ops[op % len(ops)](known[first % len(known)], known[second % len(known)]))
        return sum(x.astype(np.float64) for x in known)

    shapes = (190, 181), (181,), (190, 1), ()
    arrays = [rng.integers(-3, 4, shape).astype(rng.choice(dtypes)) for shape in shapes]
    with kb.use("cpu"):
        assert_same(formula, shaped, *arrays, tolerance=1e-6)


def test_relu_sigmoid_and_nested_functions_fuse(shaped, rng):
    gate = kb.fuse(lambda x: (kb.sigmoid(x), kb.relu(x)))
    x = values(rng, LARGE, np.float32)
    got = kb.fuse(lambda x: kb.multiply(*gate(x)) - kb.minimum(np.float32(0), x))(x, device=shaped)
    np.testing.assert_allclose(got, np.where(x > 0, x / (1 + np.exp(-x)), -x), rtol=1e-6, strict=True)


def test_constants_keep_their_exact_values(shaped):
    ones = np.ones(LARGE, np.float32)
    for constant in 0.0, -0.0, 0.1, math.nan, -math.inf, 1e-30:
        assert_same(lambda x, c=constant: 1 / (x * c), shaped, ones, tolerance=2e-7)
    assert_same(lambda x: x + -(2**63), shaped, ones.astype(np.int64))
    assert_same(lambda x: (x * (0.5 - 2j)).conj().imag, shaped, ones)
    assert_same(lambda x, y: x < y, shaped, -ones.astype(np.int64), ones.astype(np.uint64) << np.uint64(63))


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x * 2.5 + 1, "float32"),
        (lambda x: x * np.float64(2.5), "float32"),
        (lambda x: x / 2 + x**2, "uint8"),
        (lambda x: x**3 - x**4 + np.square(+x), "int16"),
        (lambda x: (x + 1) ** -1 + x**1, "float16"),
        (lambda x: np.logical_or(np.logical_not(x), x > 50) & True, "int32"),
        (lambda x: x, "complex64"),
    ],
)
def test_dtypes_follow_numpy(rng, function, dtype):
    for size in 5, LARGE:
        assert_same(function, "cpu", values(rng, size, dtype))


def test_a_new_number_is_neither_traced_nor_compiled_again(device):
    traces = []

    @kb.fuse
    def blend(x, y, share):
        traces.append(1)
        return x * share + y * (1 - share) ** 2

    x, y = np.ones(LARGE, np.float32), np.full(LARGE, 2, np.float32)
    blend(x, y, share=0.5, device=device)
    with kb.profile() as profile:
        for share in 0.25, 3.0, -1.0:
            got = blend(x, y, share=share, device=device)
            assert (got.dtype, got[-1]) == (np.float32, share + 2 * (1 - share) ** 2)
    assert len(traces) == 1
    assert not events(profile, "compile")


def test_numbers_behave_as_in_python_and_numpy():
    scaled, x = kb.fuse(lambda x, n: x * 2**n), np.arange(3, dtype=np.uint8)
    for n in 2, -1, 3:
        np.testing.assert_array_equal(scaled(x, n), x * 2**n, strict=True)
    with pytest.raises(OverflowError):
        scaled(x, 9)
    assert_same(plain, "cpu", 2.0, 3)
    assert_same(lambda x, limit: x > limit, "cpu", x, -1)
    assert_same(lambda x, y, a: x * a + y * a, "cpu", x.astype("f4"), x.astype("f8"), 0.1)


def test_a_function_may_branch_on_switches():
    signed = kb.fuse(lambda x, flip, offset=None: (-x if flip else x) + (0 if offset is None else offset))
    assert [signed([2], True).item(), signed([2], False, None).item(), signed([2], False, 3).item()] == [
        -2,
        2,
        5,
    ]


def test_an_update_in_place_keeps_its_dtype_and_its_aliases():
    def updated(x, y):
        total = alias = x * 2
        total += y
        return alias

    assert_same(updated, "cpu", np.ones(3, np.float32), np.full(3, 0.1))


def test_out_may_be_or_overlap_an_input(device, rng):
    x, y = values(rng, (2, LARGE), np.int32)
    expected, array = plain(x, y), kb.asarray(x, device=device)
    assert kb.fuse(plain)(array, y, out=array) is array
    np.testing.assert_array_equal(array.numpy(), expected)
    kb.fuse(plain)(x[:-1], y[:-1], out=x[1:], device=device)
    np.testing.assert_array_equal(x[1:], expected[:-1])


def test_a_backend_without_the_op_runs_the_steps_one_by_one(toy, rng):
    plugin, (x, y) = toy(lazy=True), values(rng, (2, 9), np.float32)
    assert_same(lambda x, y, a: np.exp(-x) * y + a - 1, "toy", x, y.astype(float), 0.5)
    assert plugin.counts["launch"] == 5
    with pytest.raises(kb.NotSupportedError, match="no divide"):
        damped(x, y, device="toy")


def test_more_inputs_than_a_kernel_takes_still_work(shaped, rng):
    assert_same(
        lambda *terms: sum(terms), shaped, *values(rng, (25, 1, 200), "i4"), values(rng, (200, 1), "i4")
    )


def test_a_long_formula_needs_no_deep_stack():
    def iterated(x):
        for _ in range(1500):
            x = x * 3 + 1
        return x

    assert_same(iterated, "cpu", np.arange(5))


def test_precision_is_never_lowered_within_a_formula():
    single = (np.dtype(np.float32),)
    with variant("single", dtypes=single), pytest.raises(kb.NotSupportedError, match="no float64"):
        kb.fuse(lambda x: (x.astype(float) + 1).astype("f4"))(np.ones(3, "f4"), device="single")


def _changes_its_argument(x, a):
    x += 1
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, a: x if x > 0 else -x, "can't branch.*kb.where"),
        (lambda x, a: max(x, 0), "can't branch"),
        (lambda x, a: x * math.sqrt(x[0]), "Python numbers"),
        (lambda x, a: np.cbrt(x), "cbrt"),
        (lambda x, a: x & x, "bitwise_and is not defined for float64"),
        (lambda x, a: kb.exp(x, device="cpu"), "device="),
        (lambda x, a: None, "must return arrays.*not NoneType"),
        (_changes_its_argument, "change its arguments"),
    ],
)
def test_what_can_not_fuse_says_so(function, message):
    with pytest.raises((TypeError, AttributeError), match=message):
        kb.fuse(function)(np.ones(3), 2.0)


def test_bad_arguments_get_the_errors_of_any_op():
    with pytest.raises(ValueError, match=r"damped can't broadcast the shapes \(2,\) and \(3,\)"):
        damped(np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match="masked"):
        damped(np.ma.ones(2), 1)
    with pytest.raises(TypeError, match="missing 1 required"):
        damped(np.ones(2))
    with pytest.raises(TypeError, match="parameter called out"):
        kb.fuse(lambda x, out: x)


def test_names_stay_out_of_generated_code(rng):
    def function(**arrays):
        return arrays["*/ é"] * arrays["float"]

    function.__name__ = "kernel(); //"
    with variant("watched") as (device, plugin):
        assert_same(function, device, **{"*/ é": np.arange(3), "float": np.arange(3)})
    assert plugin.sources
    assert not any("é" in source or "kernel();" in source for source in plugin.sources)


def test_it_is_an_op_to_the_tools(device):
    assert kb.op("damped") is damped
    assert device.supports(damped, np.float32)
    assert kb.explain(damped, np.ones(3), 2, device=device).device == device
    assert str(kb.explain(damped, 1.0, np.ones(3))).startswith("damped(")
    page = pydoc.render_doc(damped, renderer=pydoc.plaintext)
    assert "damped(x, y, rate=0.5, *, out=None, device=None)" in page
    assert "Fade y by x." in page


def test_it_pickles_by_name_or_by_its_function():
    assert pickle.loads(pickle.dumps(damped)) is damped
    assert pickle.loads(pickle.dumps(kb.fuse(plain)))(2, [3]).tolist() == [7]


def test_an_executor_batches_calls_with_different_numbers(rng):
    rows, gate = values(rng, (6, 40), np.float32), threading.Event()
    with variant("far", **VARIANTS["usual-gpu"]) as (device, _), kb.Executor(device, streams=1) as executor:
        executor.submit(gate.wait, 60)
        tasks = [executor.submit(damped, row, 2, rate=rate / 4) for rate, row in enumerate(rows)]
        gate.set()
        for rate, (row, task) in enumerate(zip(rows, tasks, strict=True)):
            np.testing.assert_array_equal(task.result(), damped(row, 2, rate / 4, device=device), strict=True)
        assert executor.stats().launches == 2


@pytest.mark.parametrize(
    ("bounds", "names"),
    [((-5, 300), {}), ((10, 300), {}), ((), {"a_min": 10, "a_max": 99}), ((), {"max": 99})],
)
def test_clip_takes_bounds_by_name_and_beyond_the_dtype(bounds, names):
    x = np.uint8([0, 50, 255])
    low, high = bounds or (names.get("a_min", 0), 99)
    clipped = kb.fuse(lambda x: np.clip(x, *bounds, **names))(x)
    np.testing.assert_array_equal(clipped, np.clip(x.astype(int), low, high).astype(np.uint8), strict=True)


def test_a_real_array_is_its_own_real_part():
    def doubled_in_place(x):
        y = x + 1
        part = y.real
        y *= 2
        return part

    x = np.float32([1, 2])
    assert kb.fuse(doubled_in_place)(x).tolist() == doubled_in_place(x).tolist() == [4, 6]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "uint64"])
def test_a_comparison_takes_any_python_integer(device, dtype):
    x = np.array([0, 1, -1]).astype(dtype)
    below = kb.fuse(lambda x, k: (x < k) | kb.equal(k - 1, x))
    for k in 1, 2**63 - 1, 2**63, 2**64 - 1, 2**64, 2**70, -(2**63), -(2**70), 0:
        expected = [int(value) < k for value in x]
        assert below(x, k, device=device).tolist() == expected


def test_clip_takes_number_arguments_beyond_the_dtype():
    x = np.uint8([0, 50, 255])
    for bounds in (-5, 300), (10, 2**70), (10, 99):
        assert_same(lambda x, low, high: np.clip(x, low, high), "cpu", x, *bounds)


def test_arithmetic_among_numbers_is_done_once_for_each_operation():
    def scale(x, r):
        s = 0.5
        for _ in range(2000):  # each step uses the last twice, so a walk of the tree would never end
            s = r * s * (1 - s)
        return x * s

    fused, x = kb.fuse(scale), np.ones(4, np.float32)
    for r in 2.5, 3.7:
        np.testing.assert_array_equal(fused(x, r), scale(x, r), strict=True)


@pytest.mark.parametrize("start", [np.ones(3), 1.0])
def test_an_endless_formula_is_refused_at_the_stated_limit(start):
    steps = []

    def endless(x):
        while True:
            x = x + 1
            steps.append(1)

    with pytest.raises(TypeError, match="more than 10,000 operations"):
        kb.fuse(endless)(start)
    assert len(steps) == 10_000


def test_a_high_power_holds_for_negative_values():
    assert kb.fuse(lambda x: x**6 + x**5)(np.float64([-2, 3]), device="cpu").tolist() == [32, 972]


def test_a_formula_too_long_to_compile_soon_still_runs(device, monkeypatch):
    def iterated(x):
        for _ in range(501):
            x = x * x + x
        return x

    x, fused = np.arange(LARGE, dtype=np.int32), kb.fuse(iterated)
    monkeypatch.setattr("kernelbay_cpu.kernels.fused.loop", None)
    np.testing.assert_array_equal(fused(x, device=device), iterated(x))
    route = kb.explain(fused, x, device=device).candidates[0].route
    assert route == ("kernel" if device.backend == "cpu" else "composition")
