"""`kb.accelerate` itself, on a small library that a plugin of the test's own speeds up."""

import importlib
import inspect
import pickle
import sys
import textwrap
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._bridges.acceleration import worth
from kernelbay.plugin import Replacement, hookimpl
from support.acceleration import at_every_size, only_row, routes

LIBRARY = '''
import warnings
import numpy as np

def scale(x, by=2, out=None, *, newer=None):
    """Multiply."""
    if by == 0:
        warnings.warn("all is lost", stacklevel=2)
    if by is None:
        raise ValueError("by what?")
    return np.multiply(x, by, out=out)
'''
X = np.arange(6.0)


def scale(x, by=2, out=None):
    return kb.multiply(x, by, out=out)


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """`offer(**fields)` registers a plugin that replaces `acme.scale`."""
    kb.devices()  # before the path changes, which would make discovery start afresh
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme" / "__init__.py").write_text("from acme._inner import scale\n")
    (tmp_path / "acme" / "_inner.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(worth, "_spent_in_all", 0.0)

    def register(**fields):
        usual = {"module": "acme", "name": "scale", "function": scale, "seconds": lambda arguments: 1.0}
        plugin = ModuleType("faster")
        plugin.API_VERSION, plugin.offered = 1, [Replacement(**usual | fields)]
        plugin.kernelbay_replacements = hookimpl(lambda: plugin.offered)
        kb.register(plugin, "faster")
        return plugin

    yield register
    kb.unregister("faster")
    for name in "acme", "acme._inner":
        sys.modules.pop(name, None)


def acme():
    return importlib.import_module("acme")


def user_module(monkeypatch, source):
    module = ModuleType("user")
    monkeypatch.setitem(sys.modules, "user", module)
    exec(textwrap.dedent(source), vars(module))
    return module


@pytest.mark.parametrize("imported", ["before", "after"])
def test_names_are_replaced_and_restored_whenever_they_were_imported(offer, monkeypatch, imported):
    offer()
    source = "from acme import scale as resize"
    user = user_module(monkeypatch, source) if imported == "before" else None
    with at_every_size() as acceleration:
        assert ("acme" in sys.modules) == (imported == "before")
        user = user or user_module(monkeypatch, source)
        assert user.resize is acme().scale is not acme()._inner.scale
        assert type(acme().__loader__).__name__ == type(acme().__spec__.loader).__name__ == "SourceFileLoader"
        np.testing.assert_array_equal(user.resize(X, 3), 3 * X)
        kept = user.resize
    assert user.resize is acme().scale is acme()._inner.scale
    np.testing.assert_array_equal(kept(X), 2 * X)
    assert routes(acceleration) == {("cpu:0", None): 1}


def test_a_replaced_function_keeps_its_signature_and_docstring_and_pickles(offer):
    offer()
    with kb.accelerate():
        function, original = acme().scale, acme()._inner.scale
        assert inspect.signature(function) == inspect.signature(original)
        assert (function.__name__, function.__doc__) == ("scale", "Multiply.")
        assert pickle.loads(stored := pickle.dumps(function)) is function
        assert pickle.loads(pickle.dumps(original)) is original
    assert pickle.loads(stored) is original


def test_an_inner_block_has_its_own_report_and_leaves_the_outer_one_on(offer):
    offer()
    with at_every_size() as outer:
        acme().scale(X)
        with kb.accelerate() as inner:
            acme().scale(X)
        acme().scale(X)
        again = kb.accelerate()
        assert [only_row(each).calls for each in (outer, inner, again)] == [3, 1, 3]
        again.__exit__()
    assert acme().scale is acme()._inner.scale


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize(
    ("x", "options", "reason"),
    [
        (X.view(Subclass), {}, "Subclass"),
        (np.ma.masked_less(X, 2), {}, "x is a numpy MaskedArray"),
        (X, {"out": np.ma.zeros(6)}, "out is a numpy MaskedArray"),
        (X.astype(np.longdouble), {}, "x has the dtype float128"),
        (X, {"by": np.longdouble(2)}, "by is a numpy longdouble"),
        (X, {"newer": 1}, "the replacement has no argument newer"),
    ],
)
def test_what_only_the_original_can_take_goes_to_it(offer, x, options, reason):
    offer()
    with at_every_size() as acceleration:
        result = acme().scale(x, **options)
    expected = acme().scale(x, **options)
    assert (type(result), result.dtype) == (type(expected), expected.dtype)
    assert only_row(acceleration).device is None
    assert reason in only_row(acceleration).reason


def test_an_argument_that_only_the_replacement_has_is_the_originals_error(offer):
    offer(function=lambda x, by=2, *, device=None: x)
    with at_every_size(), pytest.raises(TypeError, match="device"):
        acme().scale(X, device="cpu")


@pytest.mark.parametrize("part", ["function", "seconds", "obstacle", "fault"])
def test_a_flaw_in_any_part_of_a_replacement_leaves_the_call_to_the_original(offer, part):
    offer(**{part: lambda x, by=2: 1 / 0})
    with at_every_size() as acceleration:
        np.testing.assert_array_equal(acme().scale(X), 2 * X)
    assert "ZeroDivisionError" in only_row(acceleration).reason


def test_a_plugin_whose_hook_breaks_is_left_out_and_named(offer):
    offer().offered = [3]
    with kb.accelerate() as acceleration:
        assert acme().scale is acme()._inner.scale
    assert "The plugin faster is left out: TypeError" in str(acceleration.report())


def test_a_call_that_the_device_cannot_run_goes_to_the_original(offer):
    offer()
    with at_every_size() as acceleration, kb.use("nowhere:7,cpu"):
        acme().scale(X)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kb, "multiply", lambda x, by, out: kb.add(x, x, device="nowhere"))
            np.testing.assert_array_equal(acme().scale(X, 3), 3 * X)
    assert sorted(row.device or row.reason[:42] for row in acceleration.report().rows) == [
        "cpu:0",
        "the replacement raised DeviceNotFoundError",
    ]


def test_an_input_that_a_failed_replacement_half_overwrote_is_restored(offer):
    def fails_midway(x, by=2, out=None):
        out[:3] = -1
        raise kb.LaunchError("the card fell out")

    offer(function=fails_midway)
    x = X.copy()
    with at_every_size():
        acme().scale(x, 2, out=x)
    np.testing.assert_array_equal(x, 2 * X)


def test_errors_and_warnings_are_the_originals_and_point_at_the_caller(offer):
    offer(obstacle=lambda arguments: "it would warn" if arguments["by"] == 0 else None)
    with at_every_size():
        with pytest.raises(ValueError, match="by what") as caught:
            acme().scale(X, None)
        with warnings.catch_warnings(record=True, action="always") as seen:
            acme().scale(X, 0)
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["scale"]
    assert caught.value.__context__ is None
    assert [(each.filename, str(each.message)) for each in seen] == [(__file__, "all is lost")]


def test_ctrl_c_in_a_replacement_is_not_taken_for_a_flaw(offer):
    def interrupted(x):
        raise KeyboardInterrupt

    offer(function=interrupted)
    with at_every_size(), pytest.raises(KeyboardInterrupt):
        acme().scale(X)


def test_a_call_is_taken_only_once_it_repays_its_planning_and_the_start(offer):
    offer(seconds=lambda arguments: arguments["by"] * 1e-6)

    def route(microseconds, x=X):
        with kb.use("cpu"), kb.accelerate() as acceleration:
            acme().scale(x, microseconds)
        return only_row(acceleration).device or only_row(acceleration).reason

    assert "to repay starting" in route(19_000)
    assert route(3_001) == "cpu:0"
    assert {route(199) for _ in range(20)} == {"too small to gain"}
    assert [route(1_100) for _ in range(4)] == ["too small to gain unless it recurs"] * 2 + ["cpu:0"] * 2
    assert route(1_100, X[:5]) == "too small to gain unless it recurs"


def test_a_known_fault_is_corrected_at_any_size_and_named_by_verify(offer):
    offer(function=lambda x, by=2: kb.add(x, 1), seconds=lambda arguments: 0, fault=lambda a: "it is off")
    with kb.accelerate():
        np.testing.assert_array_equal(acme().scale(X), X + 1)
    with kb.accelerate(verify=True) as acceleration:
        acme().scale(X)
    assert not acceleration.report().agrees
    assert only_row(acceleration).reason == "the original can be wrong here: it is off"


@pytest.mark.parametrize(
    ("spoil", "x", "difference", "agrees"),
    [
        (lambda y: y, X, 0, True),
        (lambda y: y + 1e-6, X, 1e-7, True),
        (lambda y: y + 1e-4, X, 1e-5, False),
        (lambda y: y, np.array([np.nan, np.inf, 1]), 0, True),
        (lambda y: y * np.nan, X, np.inf, False),
        (lambda y: y.astype("f4"), X, np.inf, False),
        (lambda y: y.tolist(), X, np.inf, False),
        (lambda y: y + 1, np.int64([2**60]), 2**-61, False),
    ],
)
def test_verify_measures_the_difference_and_applies_the_tolerance(offer, spoil, x, difference, agrees):
    offer(function=lambda x, by=2: spoil(x * by), tolerance={"float64": 1e-6})
    with kb.accelerate(verify=True) as acceleration:
        acme().scale(x)
    row = only_row(acceleration)
    assert (row.difference, row.agrees) == (pytest.approx(difference, rel=1e-6, abs=0), agrees)
    assert acceleration.report().agrees == agrees
    assert row.speed_up > 0


def test_verify_changes_an_array_in_place_only_once_and_compares_it(offer):
    offer(function=lambda x, by=2, out=None: np.multiply(x, by + (by == 5), out=out))
    x = X.copy()
    with kb.accelerate(verify=True) as right:
        assert acme().scale(x, 2, out=x) is x
    np.testing.assert_array_equal(x, 2 * X)
    with kb.accelerate(verify=True) as wrong:
        acme().scale(x, 5, out=x)
    assert (right.report().agrees, wrong.report().agrees) == (True, False)


def test_the_report_is_a_table_in_which_a_plugins_text_stays_text(offer):
    offer(obstacle=lambda arguments: "<b>\x1b[2J")
    with at_every_size() as acceleration:
        acme().scale(X)
    html, text = acceleration.report()._repr_html_(), str(acceleration.report())
    assert "<td>acme.scale</td>" in html
    assert "&lt;b&gt;" in html
    assert "\x1b" not in html + text


def test_calls_from_other_threads_are_accelerated_and_counted(offer):
    offer()
    with kb.accelerate() as acceleration, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(acme().scale, [X] * 40, range(1, 41)))
    np.testing.assert_array_equal(results, np.outer(range(1, 41), X))
    assert sum(row.calls for row in acceleration.report().rows if row.device) == 40
