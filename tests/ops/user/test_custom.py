import gc
import pickle
import pydoc
import threading
import warnings
import weakref

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import kernelbay as kb
from kernelbay import testing
from support.devices import pocl_device
from support.processes import install, json_from


@kb.custom_op
def shifted(x, amount=1):
    """Add an amount."""
    return x + amount


@shifted.register("portable")
def _shifted_on_a_device(x, amount=1):
    return kb.add(x, amount)


def doubled(x):
    return 2 * x


def test_host_data_gives_numpy_and_an_array_gives_an_array(device):
    x = np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(shifted(x, amount=2, device=device), x + 2, strict=True)
    result = shifted(kb.asarray(x, device=device))
    assert result.device == device
    np.testing.assert_array_equal(result.numpy(), x + 1, strict=True)


def test_a_python_number_stays_weak_and_an_array_may_be_a_keyword(device):
    x = np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(shifted(x, 0.5, device=device), x + 0.5, strict=True)
    np.testing.assert_array_equal(shifted(amount=kb.asarray(x, device=device), x=x).numpy(), 2 * x)


def test_a_dtype_may_be_a_positional_argument():
    converted = kb.custom_op(lambda x, dtype: x.astype(dtype))
    assert converted([1], np.int8).dtype == converted([1], np.dtype("i1")).dtype == np.int8


def test_no_array_is_kept_after_a_call():
    amount = np.ones(3)
    shifted([1, 2, 3], amount=amount)
    alive = weakref.ref(amount)
    del amount
    gc.collect()
    assert alive() is None


def test_options_that_are_equal_but_differ_are_told_apart():
    seen = []
    note = kb.custom_op(lambda x, option: seen.append(repr(option)) or x)
    options = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), [1], [2], {"a": 1}]
    for option in options:
        note([0], option=option)
    assert seen == list(map(repr, options))


def test_the_backend_s_version_comes_before_a_language_s_and_counts_at_once():
    which, device = kb.custom_op(lambda x: x * 0), pocl_device()
    assert not device.supports(which)
    with pytest.raises(kb.NotSupportedError, match="It can on cpu:0"):
        which([1], device=device)
    with kb.use(device, fallback="allow"):
        assert which(kb.asarray([1])).device == device
    for target, number in ("portable", 1), ("opencl", 2):
        which.register(target)(lambda x, number=number: x * number)
        assert which([1], device=device) == number
    assert device.supports(which)
    assert which([1], device="cpu") == 0


def test_an_op_can_neither_change_nor_return_its_input(device):
    def overwrite(x):
        x += 1
        return x

    changing, same = kb.custom_op(overwrite), kb.custom_op(lambda x: x)
    changing.register("portable")(overwrite)
    same.register("portable")(lambda x: x)
    for x in np.zeros(3), kb.zeros(3, device=device):
        with pytest.raises(ValueError, match=r"read-only|never changes"):
            changing(x, device=device)
        same(x, device=device)[0] = 1
        assert not np.asarray(x).any()


def test_out_is_filled_and_checked(device):
    for out in np.zeros(3), kb.zeros(3, device=device):
        assert shifted(np.arange(3, dtype=np.float32), out=out, device=device) is out
        assert np.asarray(out).tolist() == [1, 2, 3]
        with pytest.raises(ValueError, match="shape"):
            shifted(np.ones(4, np.float32), out=out, device=device)


def test_an_op_returns_one_result_or_a_tuple():
    low, high = kb.custom_op(lambda x: (x.min(), x.max()))(kb.asarray([3, 1, 2], device="cpu"))
    assert (low.item(), high.item()) == (1, 3)
    with pytest.raises(TypeError, match="returned None"):
        kb.custom_op(lambda x: None)([1])


def test_the_declared_cost_decides_where_it_runs(toy):
    toy("fast", estimated_flops=1e15)
    kb.zeros(1, device="fast")
    where = kb.custom_op(flops=lambda x, effort: effort * x.size)(lambda x, effort: x * 0)
    where.register("fast")(lambda x, effort: x * 1)
    assert where([1], 1) == 0
    assert where([1], 10**12) == 1
    assert kb.explain(where, [1], 10**12).device.id == "fast:0"


def test_the_executor_goes_by_what_is_declared():
    shapes, gate = [], threading.Event()

    @kb.custom_op(memory=1234, priority="high", batch=True)
    def scaled(x, factor):
        shapes.append(x.shape)
        return x * factor

    with kb.Executor("cpu", streams=1) as executor:
        executor.submit(gate.wait, 60, priority="critical")
        tasks = [executor.submit(scaled, np.full(2, n), factor) for n, factor in enumerate([2, 2, 2, 3])]
        gate.set()
        assert [task.result()[0] for task in tasks] == [0, 2, 4, 9]
    assert (tasks[0].priority, tasks[0].nbytes) == ("high", 1234)
    assert shapes == [(3, 2), (2,)]


def test_it_is_named_in_profiles_help_and_pickles():
    with kb.profile() as profile:
        shifted([1], device="cpu")
    assert [event.name for event in profile.events] == ["shifted"]
    page = pydoc.render_doc(shifted, renderer=pydoc.plaintext)
    assert "shifted(x, amount=1, *, out=None, device=None)" in page
    assert pickle.loads(pickle.dumps(shifted)) is shifted
    wrapped = kb.custom_op(doubled)
    wrapped.register("portable")(doubled)
    assert pickle.loads(pickle.dumps(wrapped))([2], device=pocl_device()) == 4


def test_a_bad_declaration_is_refused():
    for make, message in [
        (lambda: kb.custom_op("name"), "decorates a function"),
        (lambda: kb.custom_op(lambda x, device: x), "parameter called device"),
        (lambda: kb.custom_op(priority="urgent")(doubled), "priority must be"),
        (lambda: kb.custom_op(flops="many")(doubled), "flops must be"),
        (lambda: shifted.register(doubled), "backend or a language"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            make()


def test_op_finds_built_in_ops_and_the_program_s():
    @kb.custom_op
    def sought(x):
        return x

    assert kb.op("add") is kb.add
    assert kb.op("sought") is sought
    with pytest.raises(ValueError, match=r"'fused' is not an op.*add.*sought"):
        kb.op("fused")


ADDS_OPS = """
import kernelbay as kb
from kernelbay.plugin import hookimpl

API_VERSION = 1

@kb.custom_op
def reverse(x):
    return x[::-1]

@kb.fuse
def cube(x):
    return x**3

@hookimpl
def kernelbay_ops():
    return [{}]
"""


def test_a_plugin_s_ops_are_found_and_it_is_imported_only_then(tmp_path):
    install(tmp_path, "extras", ADDS_OPS.format("reverse, cube"))
    program = """
        kb.add(1, 2)
        early = "kernelbay_extras" in sys.modules
        own = kb.custom_op(type("reverse", (), {"__call__": lambda self, x: x})())
        cubes = kb.op("cube")([1, 2]).tolist()
        report([early, cubes, kb.op("reverse") is own, kb.device("cpu").supports("cube")])
    """
    assert json_from(program, PYTHONPATH=tmp_path, KERNELBAY_DISABLE="opencl,cuda") == [
        False,
        [1, 8],
        True,
        True,
    ]


def test_a_name_that_two_plugins_add_is_an_error_whatever_was_imported(tmp_path):
    install(tmp_path, "one", ADDS_OPS.format("reverse, cube"))
    install(tmp_path, "two", ADDS_OPS.format("cube"))
    program = """
        backwards = kb.op("reverse")([1, 2]).tolist()
        try:
            kb.op("cube")
        except ValueError as error:
            report([backwards, str(error)])
    """
    backwards, message = json_from(program, PYTHONPATH=tmp_path, KERNELBAY_DISABLE="opencl,cuda")
    assert backwards == [2, 1]
    assert "one and two both add 'cube'" in message


def test_positional_arguments_that_are_not_data_arrive_as_they_are():
    @kb.custom_op
    def applied(x, function, part, table):
        return function(x[part]) * table["gain"]

    x = np.float32([1, 4, 9])
    assert applied(x, np.sqrt, slice(1, None), {"gain": 2}).tolist() == [4, 6]
    assert applied(x, lambda v: -v, slice(2), {"gain": 3}).tolist() == [-3, -12]


def test_a_mistyped_target_is_warned_of_but_an_absent_backend_is_not():
    op = kb.custom_op(doubled)
    with pytest.warns(RuntimeWarning, match="'portabel'.*Did you mean 'portable'"):
        op.register("portabel")(doubled)
    op.register("opnecl")(doubled)
    with pytest.warns(RuntimeWarning, match="'opnecl'.*Did you mean 'opencl'"):
        op([1])
    with warnings.catch_warnings(action="error"):
        op.register("metal")(doubled)
        op.register("cuda")(doubled)
        assert op([1]) == 2


def test_a_version_gets_only_the_dtypes_that_it_takes():
    which, device = kb.custom_op(lambda x: x * 0), pocl_device()
    which.register("portable", dtypes=["float32"])(lambda x: x * 1)
    which.register("portable", dtypes=np.int32)(lambda x: x * 2)
    assert [which(np.ones(1, dtype), device=device) for dtype in ("f4", "i4")] == [1, 2]
    assert [device.supports(which, dtype) for dtype in ("f4", "f8")] == [True, False]
    with pytest.raises(kb.NotSupportedError, match="no version for this call"):
        which(np.ones(1), device=device)
    assert which(np.ones(1), device=f"{device},cpu") == 0
    with kb.use(device, fallback="allow"):
        assert which(kb.asarray(np.ones(1))).item() == 0


@pytest.mark.parametrize(
    "cases",
    [
        [(np.float32([1, 2]),), (np.float32([3]), 0.5)],
        lambda rng, dtype: [(np.ones(2, dtype),), (np.ones(1, dtype), 2)],
    ],
)
def test_the_conformance_suite_runs_an_author_s_cases(toy, cases):
    toy()
    op = kb.custom_op(cases=cases)(shifted.__wrapped__)
    for version, failures in (lambda x, amount=1: x + amount, 0), (lambda x, amount=1: x + 1, 1):
        op.register("toy")(version)
        report = testing.check("toy", ops=[op], dtypes=["float32"])
        assert len(report.failures) == failures, report
        assert report._counts["toy:0", "shifted"]["passed"] == 2 - failures


def test_a_custom_op_without_cases_does_not_fail_the_conformance_suite():
    assert testing.check("cpu", ops=[shifted], dtypes=["float32"]).ok


@kb.custom_op(halo=lambda x, y, size, mode: [size // 2, (2, 0)], mode=lambda x, y, size, mode: mode, images=2)
def mixed(x, y, size, mode):
    return ndimage.median_filter(x, (size, 1), mode=mode) / ndimage.correlate(y, [[1, 0, 2, 0, 0]], mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap"])
def test_an_op_with_a_halo_works_on_dask_arrays(mode):
    x, y = np.random.default_rng(0).integers(1, 99, (2, 17, 13), np.int16)
    lazy = mixed(da.from_array(x, (3, 5)), da.from_array(y, (9, 4)), 5, mode=mode, device="cpu")
    assert (lazy.dtype, lazy.chunks[1]) == (np.float64, (5, 5, 3))
    revived = pickle.loads(pickle.dumps(lazy))
    np.testing.assert_array_equal(revived.compute(scheduler="synchronous"), mixed.__wrapped__(x, y, 5, mode))


def test_an_op_with_a_halo_goes_through_a_small_device_in_tiles(toy):
    toy(info={"total_memory": 1 << 17})
    shapes, x, weights = [], np.random.default_rng(0).random((200, 150)), np.float64([[1, 2, 3]])
    op = kb.custom_op(halo=1)(lambda x, weights: ndimage.correlate(x, weights))
    op.register("toy")(
        lambda x, weights: shapes.append(x.shape) or ndimage.correlate(x.numpy(), weights.numpy())
    )
    np.testing.assert_array_equal(op(x, weights, device="toy"), ndimage.correlate(x, weights))
    assert len(shapes) > 3


def test_an_op_without_a_halo_or_with_a_bad_one_says_so():
    with pytest.raises(kb.NotSupportedError, match="shifted got a lazy dask Array, but can't be split"):
        shifted(da.ones(3))
    for halo in -1, [1, 1], [(1, 2, 3)]:
        with pytest.raises(ValueError, match="the halo of doubled must be"):
            kb.custom_op(halo=halo)(doubled)([1, 2])
    with pytest.raises(ValueError, match="must return one array of its first array's shape"):
        kb.custom_op(halo=1)(lambda x: np.diff(x))([1, 2, 4, 8])


def test_a_table_as_long_as_a_chunk_is_not_taken_for_an_image():
    looked_up, x = kb.custom_op(halo=0)(lambda x, table: table[x]), np.arange(64) % 16
    lazy = looked_up(da.from_array(x, 16), np.arange(16.0) ** 2, device="cpu")
    np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), x**2)
