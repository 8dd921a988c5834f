"""Ops that are declared with `kernelbay.plugin.Op`, as a library declares them."""

import dataclasses
import functools
import threading

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import kernelbay as kb
from kernelbay import testing
from kernelbay.plugin import (
    AlongAxes,
    ArraySpec,
    Call,
    Case,
    Checks,
    Cost,
    Elementwise,
    Kernel,
    Op,
    Reduction,
    Stencil,
    apply,
    hookimpl,
)
from support.primitives import PRIMITIVES

X = np.random.default_rng(1).uniform(0.5, 1.5, (6, 8))


def declare(name="test.op", signature=None, **parts):
    """Return the function of a new op, whose result is by default like its first operand."""

    def function(*operands, out=None, device=None, **options):
        return apply(op, operands, options, out, device)

    signature = signature or (lambda *operands, **options: Call(name, operands, operands[:1], options))
    typical = parts.pop("typical", lambda dtype: signature(ArraySpec((8, 8), dtype)))
    op = Op(name=name, function=function, signature=signature, typical=typical, **parts)
    return function


def route_of(function, *args, **kwargs):
    with kb.profile() as profile:
        result = function(*args, **kwargs)
    return result, next(event.route for event in profile.events if event.name == function._op.name)


class Doubling(Kernel):
    def prepare(self, runtime, call):
        return lambda stream, x, out: np.multiply(x, 2, out=out)


class Library:
    API_VERSION = 1

    def __init__(self, *ops):
        self.ops = ops

    @hookimpl
    def kernelbay_ops(self):
        return self.ops

    @hookimpl
    def kernelbay_kernel(self, device, op, dtypes):
        return Doubling() if (device.backend, op, dtypes[0]) == ("cpu", "test.op", np.float64) else None


@pytest.fixture
def library():
    yield lambda *ops: kb.register(Library(*ops), "test")
    kb.unregister("test")


def test_a_call_takes_the_kernel_then_the_composition_then_the_host_version(library, toy):
    double = declare(composition=lambda call, x: x + x, host=lambda call, x: 2 * x)
    library(double._op)
    toy("adds")
    toy("bare", functions={})
    assert kb.op("test.op") is double
    assert [kb.device(name).supports("test.op") for name in ("cpu", "adds", "bare")] == [True, True, False]
    with pytest.raises(kb.NotSupportedError, match="on bare:0"):
        double(X, device="bare")
    for x, device, expected in (
        (X, "cpu", "kernel"),
        (X.astype("f4"), "cpu", "composition"),
        (X, "adds", "composition"),
    ):
        result, route = route_of(double, x, device=device)
        np.testing.assert_array_equal(result, 2 * x, strict=True)
        assert route == expected == kb.explain(double._op, x, device=device).candidates[0].route


def test_a_host_version_serves_a_chosen_device_only_as_a_fallback_or_if_declared(toy):
    device, root = toy().device, declare(host=lambda call, x: np.cbrt(x))
    assert route_of(root, X)[1] == "host"
    with pytest.raises(kb.NotSupportedError, match="Its host version can"):
        root(X, device=device)
    with kb.use(device, fallback="warn"), pytest.warns(RuntimeWarning, match="falls back"):
        assert root(kb.asarray(X)).device == device

    always = declare(host=lambda call, x: np.cbrt(x), runs_on_host=True)
    result, route = route_of(always, kb.asarray(X, device=device))
    assert (result.device, route, device.supports(always)) == (device, "host", True)
    np.testing.assert_array_equal(result.numpy(), np.cbrt(X))
    assert kb.explain(always, X).device.id == "cpu:0"


def test_a_composition_may_index_reshape_and_give_several_results(device):
    def signature(x):
        part = ArraySpec((x.shape[1], x.shape[0] - 1), x.dtype)
        return Call("test.op", (x,), (part, ArraySpec((), x.dtype)))

    def composition(call, x):
        return (x[1:] - x[:-1]).T, kb.sum(kb.gather(x.reshape(-1), [0, 3]) @ np.ones(2))

    steps, total = declare(signature=signature, composition=composition)(X, device=device)
    np.testing.assert_array_equal(steps, np.diff(X, axis=0).T)
    assert total == X[0, 0] + X[0, 3]


def test_a_result_s_length_may_depend_on_the_data(device):
    def composition(call, x):
        return x[: int(kb.sum(x > 1))]

    head = declare(signature=lambda x: Call("test.op", (x,), ()), composition=composition)
    for x in [2.0, 3.0, 0.0], [2.0, 0.0, 0.0]:
        assert head(kb.asarray(x, device=device)).numpy().tolist() == [v for v in x if v > 1]


def test_two_ops_may_be_composed_of_each_other(library, toy):
    first = declare("test.other", composition=lambda call, x: second(x) + 1)
    second = declare(composition=lambda call, x: first(x) - 1)
    library(first._op, second._op)
    np.testing.assert_array_equal(first(X, device="cpu"), 2 * X + 1)
    with pytest.raises(kb.NotSupportedError, match="can't compose it"):
        first(X, device=toy().device)


def test_an_elementwise_op_fuses_by_its_composition(device):
    def signature(x):
        return Call("test.op", (x,), (x,))

    cube = declare(signature=signature, structure=Elementwise(), composition=lambda call, x: x * x * x)
    fused = kb.fuse(lambda x: cube(x) + 1)
    with kb.profile() as profile:
        np.testing.assert_allclose(fused(X, device=device), X**3 + 1)
    assert [event.route for event in profile.events if event.kind == "kernel"] == ["kernel"]
    opaque = declare(signature=signature, structure=Elementwise(), host=lambda call, x: -x, runs_on_host=True)
    np.testing.assert_array_equal(kb.fuse(lambda x: opaque(x) + 1)(X, device=device), 1 - X)


def test_a_composed_stencil_goes_through_a_small_device_in_tiles(toy):
    def composition(call, x):
        return kb.concatenate([x[-1:], x[:-1]]) - x

    change = declare(structure=Stencil(((1, 0), (0, 0)), "wrap"), composition=composition)
    functions = PRIMITIVES | {"concatenate": lambda a, b, out: np.concatenate([a, b], 1, out.reshape(1, -1))}
    toy(functions=functions, info={"total_memory": 1 << 18})
    x = np.random.default_rng(0).random((300, 200))
    assert "in tiles" in str(kb.explain(change, x, device="toy"))
    np.testing.assert_array_equal(change(x, device="toy"), np.roll(x, 1, 0) - x)


def test_dask_splits_an_op_by_its_structure_alone():
    def reduced(x, dtype=None):
        return Call("test.op", (x,), (ArraySpec(x.shape[1:], np.dtype(dtype or x.dtype)),))

    product = declare(
        signature=reduced, structure=Reduction((0,), np.multiply), host=lambda call, x: x.prod(0)
    )
    least = declare(
        signature=lambda x: reduced(x, int),
        structure=Reduction((0,), np.minimum, "index"),
        host=lambda call, x: x.argmin(0),
    )
    running = declare(structure=AlongAxes((1,)), host=lambda call, x: x.cumsum(1))
    lazy = da.from_array(X, (2, 8))
    for op, expected in (product, X.prod(0)), (least, X.argmin(0)), (running, X.cumsum(1)):
        np.testing.assert_allclose(op(lazy).compute(scheduler="synchronous"), expected, strict=True)
    with pytest.raises(kb.NotSupportedError, match="can't be split into chunks"):
        declare(host=lambda call, x: x)(lazy)


@pytest.mark.parametrize("mode", ["grid-wrap", ("wrap", "nearest"), ("mirror", "grid-wrap")])
def test_tiles_and_chunks_wrap_along_just_the_axes_whose_mode_does(toy, mode):
    def smooth(x):
        return ndimage.maximum_filter(x, 3, mode=mode)

    op = declare(structure=Stencil(((1, 1), (1, 1)), mode), host=lambda call, x: smooth(x), runs_on_host=True)
    toy(info={"total_memory": 1 << 16})
    x = np.random.default_rng(0).random((100, 120))
    assert "in tiles" in str(kb.explain(op, x, device="toy"))
    np.testing.assert_array_equal(op(x, device="toy"), smooth(x))
    np.testing.assert_array_equal(op(da.from_array(x, 40)).compute(scheduler="synchronous"), smooth(x))


@pytest.mark.parametrize(
    ("halo", "mode", "message"),
    [
        ((1, 1), "circular", "mode must be one of"),
        ((1, 1), ("wrap",) * 2, "one mode"),
        ((-1, 1), "wrap", "halo"),
    ],
)
def test_a_stencil_that_would_be_split_wrongly_is_refused(halo, mode, message):
    with pytest.raises(ValueError, match=message):
        Stencil((halo,), mode)


def test_a_structure_s_axes_may_count_from_the_end():
    total = declare(
        signature=lambda x: Call("test.op", (x,), (ArraySpec(x.shape[:-1], x.dtype),)),
        structure=Reduction((-1,), np.add),
        host=lambda call, x: x.sum(-1),
    )
    np.testing.assert_allclose(total(da.from_array(X, 2)).compute(scheduler="synchronous"), X.sum(-1))


def test_a_structure_that_does_not_fit_the_operands_is_refused():
    with pytest.raises(ValueError, match="must take one array"):
        declare(structure=Reduction((0,), np.add))(X, X)
    flat = declare(
        signature=lambda x: Call("test.op", (ArraySpec((x.size,), x.dtype),), (x,)), structure=Elementwise()
    )
    with pytest.raises(ValueError, match="keep its operands' shapes"):
        flat(X)


def test_a_reduction_s_host_version_takes_a_huge_broadcast_input_in_pieces():
    sizes = []

    def host(call, x):
        sizes.append(x.size)
        return x.sum(1)

    total = declare(
        signature=lambda x: Call("test.op", (x,), (ArraySpec(x.shape[:1], x.dtype),)),
        structure=Reduction((1,), np.add),
        host=host,
    )
    x = np.broadcast_to(np.arange(3000.0), (3000, 3000))
    np.testing.assert_array_equal(total(x), x.sum(1))
    assert max(sizes) < x.size


@functools.wraps(kb.negative)
def less_by_one(x, **options):
    return kb.negative(x, **options) - 1


HALVED = declare(
    signature=lambda x: Call("test.op", (ArraySpec(x.shape, np.dtype(float)),), (x,)),
    structure=Elementwise(),
    composition=lambda call, x: x * 0.5,
)


@pytest.mark.parametrize(("function", "expected"), [(less_by_one, [-2, -4]), (HALVED, [0, 1])])
def test_an_executor_s_batches_give_what_single_calls_do(toy, function, expected):
    go = threading.Event()
    with kb.Executor(toy(lazy=True).device, streams=1) as executor:
        executor.submit(go.wait, 60)
        tasks = [executor.submit(function, np.int16([1, 3])) for _ in range(8)]
        go.set()
    for task in tasks:
        np.testing.assert_array_equal(task.result(), np.int16(expected), strict=True)


@pytest.mark.parametrize("host", [np.imag, lambda x: np.zeros(x.shape, order="F")])
def test_a_host_version_s_result_is_writable_and_in_c_order_as_a_kernel_s_is(host):
    result = declare(host=lambda call, x: host(x))(X)
    assert (result.flags.writeable, result.flags.c_contiguous, result.any()) == (True, True, False)


def test_an_elementwise_op_with_two_results_fuses():
    both = declare(
        signature=lambda x: Call("test.op", (x,), (x, x)),
        structure=Elementwise(),
        composition=lambda call, x: (x + 1, x - 1),
    )
    np.testing.assert_allclose(kb.fuse(lambda x: kb.multiply(*both(x)))(X), X * X - 1, atol=1e-14)


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        ({"signature": lambda x: x}, {}, "must return a Call"),
        ({"structure": Stencil(((1, 1),))}, {}, "a halo for each axis"),
        ({"composition": lambda call, x: x if x[0, 0] else -x}, {}, "composition of test.op can't branch"),
        ({"composition": lambda call, x: x.numpy()}, {}, "composition of test.op can't read data"),
        ({"composition": lambda call, x: np.sum(x)}, {}, r"numpy\.sum: it is first run on stand-ins"),
        ({"host": lambda call, x: x[1:]}, {}, r"returned the shapes \[\(5, 8\)\]"),
        ({"host": lambda call, x: None}, {}, "returned None"),
        ({"host": lambda call, x: x}, {"sizes": [3]}, "must be hashable"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(parts, options, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        declare(**parts)(X, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "smooth"}, "needs the library's name in front"),
        ({"typical": lambda dtype: Call()}, "has a typical call for no dtype"),
    ],
)
def test_a_library_with_a_bad_op_is_left_out_with_the_reason(library, changes, message):
    library(dataclasses.replace(declare()._op, **changes))
    (status,) = [backend for backend in kb.backends() if backend.name == "test"]
    assert not status.available
    assert message in status.reason


@pytest.mark.parametrize("factor", [2, 3])
def test_the_suite_checks_a_host_version_although_a_kernel_hides_it(library, factor):
    checks = Checks(cases=lambda rng, dtype: [Case((X.astype(dtype),))], reference=lambda x: 2 * x)
    library(declare(host=lambda call, x: factor * x, checks=lambda: checks)._op)
    report = testing.check("cpu", ops=["test.op"], dtypes=["float64"])
    assert ["(host version)" in failure for failure in report.failures] == [True] * (factor != 2)


def test_a_host_version_is_not_expected_to_run_at_the_processor_s_peak():
    host_only = declare(host=lambda call, x: x, cost=lambda call: Cost(flops=1e10))
    assert kb.explain(host_only, X).candidates[0].seconds > 1


def test_an_op_that_runs_on_the_host_reads_the_cpus_arrays_where_they_are():
    values, seen = np.arange(6.0), []
    identity = declare(host=lambda call, x: (seen.append(x), x)[1], runs_on_host=True)
    result = identity(kb.asarray(values, device="cpu", copy=False))
    assert np.shares_memory(seen[0], values)
    assert not seen[0].flags.writeable
    result[0] = 9  # the result has its own memory, even though the host version returned its input
    assert (values[0], result.numpy()[0]) == (0, 9)
    assert identity(kb.asarray(values, device="cpu")[::-2]).numpy().tolist() == [5, 3, 1]
