"""A call runs on the CPU while a device opens or builds its kernel. Gates hold those up."""

import threading

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._placement import history, trials
from kernelbay._registry.inventory import inventory
from kernelbay._runtime import background
from kernelbay.plugin import allow_stand_ins, hookimpl
from support.building import Building, finish_background_work
from support.gates import PATIENCE
from support.processes import ROOT, run_python

X = np.linspace(0, 1, 1 << 18, dtype=np.float32)


@pytest.fixture
def card(toy, configure):
    configure(compile="auto", cpu={"jit": False})
    plugin = toy("card", Building)
    yield plugin
    plugin.may_open.set(), plugin.may_build.set()
    finish_background_work()


def launches(card, call):
    before = card.counts["launch"]
    np.testing.assert_allclose(call(), 2 * X)
    return card.counts["launch"] - before


def double(**options):
    return kb.add(X, X, **options)


def test_automatic_calls_run_on_the_cpu_while_the_device_opens_and_builds_and_then_move(card):
    assert [launches(card, double) for _ in range(3)] == [0] * 3
    card.may_open.set()
    finish_background_work()
    assert [launches(card, double), launches(card, lambda: kb.add(X[None], X)[0])] == [0, 0]
    card.may_build.set()
    finish_background_work()
    assert [launches(card, double), launches(card, lambda: kb.add(X, X[None])[0])] == [1, 1]
    assert (card.counts["open"], card.built) == (1, ["add"])
    assert threading.current_thread() not in card.threads


def test_the_cpu_opens_while_another_device_is_stuck_opening(card):
    double()
    assert card.opening.wait(PATIENCE)
    kb.device("cpu").close()
    assert launches(card, lambda: double(device="cpu")) == 0


def test_explain_says_that_a_closed_device_will_not_answer_at_once(card, configure):
    assert "runs on card:0 once that is open, and until then on cpu:0" in str(kb.explain(kb.add, X, X))
    configure(compile="wait")
    assert "until then" not in str(kb.explain(kb.add, X, X))
    assert not card.counts["open"]


@pytest.mark.parametrize(("mode", "device"), [("wait", None), ("wait", "card"), ("auto", "card")])
def test_a_call_waits_if_told_to_or_if_its_device_is_named(card, configure, mode, device):
    configure(compile=mode)
    card.may_open.set(), card.may_build.set()
    assert launches(card, lambda: double(device=device)) == 1
    assert card.threads == {threading.current_thread()}


def test_a_call_waits_if_its_spec_leaves_the_cpu_out(card):
    card.may_open.set(), card.may_build.set()
    assert launches(card, lambda: double(device="auto,!cpu")) == 1


def test_a_call_waits_if_the_cpu_would_take_longer_than_that(card):
    card.may_open.set(), card.may_build.set()
    heavy = kb.custom_op(flops=1e15)(lambda x: x)
    heavy.register("card")(lambda x: x + x)
    np.testing.assert_array_equal(heavy(X), 2 * X)


def test_a_composition_waits_for_none_of_its_parts(card):
    formula = kb.fuse(lambda x: -(x + x) * x)
    card.may_open.set()
    card.device.memory()
    np.testing.assert_allclose(formula(X), -2 * X * X)
    assert not card.counts["launch"]
    card.may_build.set()
    finish_background_work()
    assert sorted(card.built) == ["add", "multiply", "negative"]
    np.testing.assert_allclose(formula(X), -2 * X * X)
    assert card.counts["launch"] == 3


def test_in_background_mode_a_named_device_s_calls_go_through_the_host_while_it_builds(card, configure):
    configure(compile="background")
    card.may_open.set()
    x = kb.asarray(X, device="card")

    def in_place():
        y = x.copy()
        y += x
        return y

    def on_a_stream():
        with card.device.stream():
            return x + x

    calls = [lambda: double(device="card"), lambda: x + x, in_place, on_a_stream]
    assert [launches(card, call) for call in calls] == [0] * 4
    assert (x + x).device == card.device
    card.may_build.set()
    finish_background_work()
    assert [launches(card, call) for call in calls] == [1] * 4


def test_views_are_read_and_written_through_the_host_while_the_device_builds(card, configure):
    configure(compile="background")
    card.may_open.set()
    expected = np.arange(30, dtype=np.float32).reshape(5, 6)
    u = kb.asarray(expected, device="card")
    for grid in u, expected:
        grid[1:-1, ::2] += grid[2:, 1::2] * grid.T[0:3, 0]
    np.testing.assert_array_equal(u, expected)
    assert not card.counts["launch"]


def test_placement_learns_nothing_from_a_call_whose_parts_went_through_the_host(card, monkeypatch, tmp_path):
    op = kb.custom_op(flops=1e8)(lambda x: x + x)
    op.register("card")(lambda x: x + x)
    card.may_open.set()
    card.device.memory()
    timed = []
    monkeypatch.setenv("KERNELBAY_LEARN", "1")
    monkeypatch.setattr(history, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(history.history, "add", lambda key, seconds: timed.append(key))
    monkeypatch.setattr(trials, "SHARE", 0)
    assert [launches(card, lambda: op(X)) for _ in range(4)] == [0] * 4
    assert not timed
    card.may_build.set()
    finish_background_work()
    assert [launches(card, lambda: op(X)) for _ in range(4)] == [1] * 4
    assert timed


def test_a_device_that_fails_to_open_in_the_background_is_passed_over(card):
    card.fault = OSError("the device is busy")
    card.may_open.set()
    for _ in range(3):
        assert launches(card, double) == 0
        finish_background_work()
    assert card.counts["open"] == 1
    assert "busy" in kb.explain(kb.add, X, X).candidates[-1].rejected


def test_a_build_that_fails_in_the_background_is_reported_by_the_next_call(card):
    card.may_open.set()
    card.device.memory()
    assert launches(card, double) == 0
    card.fault = kb.CompileError("a planted fault")
    card.may_build.set()
    finish_background_work()
    with pytest.raises(kb.CompileError, match="planted"):
        double()


@pytest.mark.parametrize("failure", [RuntimeError("can't start new thread"), KeyboardInterrupt()])
def test_a_thread_that_does_not_start_leaves_no_job_behind(card, monkeypatch, failure):
    def refuse(thread):
        raise failure

    card.may_open.set(), card.may_build.set()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        try:
            assert launches(card, double) == 1
        except KeyboardInterrupt:
            assert not card.counts["open"]
    for _ in range(2):
        double(), finish_background_work()
    assert launches(card, double) == 1


LIFE_CYCLE = {
    "shutdown": kb.shutdown,
    "close": lambda: kb.device("card").close(),
    "unregister": lambda: kb.unregister("card"),
}


@pytest.fixture
def released_by_cancel(card, monkeypatch):
    """Lets the job in hand go on only once a life-cycle call has dropped the others and is waiting for it."""
    announce = background.announce_stale

    def release():
        card.may_open.set(), card.may_build.set()
        announce()

    return lambda: monkeypatch.setattr(background, "announce_stale", release)


@pytest.mark.parametrize("action", LIFE_CYCLE)
def test_a_device_that_is_closed_while_it_opens_ends_up_closed(card, released_by_cancel, action):
    double()
    assert card.opening.wait(PATIENCE)
    released_by_cancel()
    LIFE_CYCLE[action]()
    finish_background_work()
    assert card.counts["open"] == card.counts["close"] == 1


@pytest.mark.parametrize("action", LIFE_CYCLE)
def test_closing_waits_for_the_build_in_hand_and_drops_the_rest(card, released_by_cancel, action):
    card.may_open.set()
    card.device.memory()
    double()
    assert card.building.wait(PATIENCE)
    kb.negative(X)
    released_by_cancel()
    LIFE_CYCLE[action]()
    finish_background_work()
    assert card.built == card.built_at_close == ["add"]


def test_options_that_are_set_while_a_device_opens_reach_it(toy, card, released_by_cancel):
    class WithOptions(Building):
        kernelbay_check_options = hookimpl(lambda self, options: None)

    kb.unregister("card")
    plugin = toy("card", WithOptions)
    plugin.may_open = card.may_open
    double()
    assert plugin.opening.wait(PATIENCE)
    released_by_cancel()
    kb.configure(card={"voltage": 5})
    finish_background_work()
    assert plugin.options == {"voltage": 5}


def test_a_sleeping_device_is_not_opened_in_the_background_before_that_pays(card):
    inventory.find("card")[0].wake_seconds = 1000
    double(), finish_background_work()
    assert not card.counts["open"]


STUCK = """
    import os, signal, sys, threading, numpy as np, kernelbay as kb
    from kernelbay._runtime import background
    from support.building import Building, finish_background_work
    card, x = Building("card"), np.ones(1 << 18, "f")
    kb.register(card, "card")
    kb.configure(cpu={"jit": False})
    kb.add(x, x)
    assert card.opening.wait(60)
"""


def run_stuck(code):
    variables = {"KERNELBAY_COMPILE": None, "KERNELBAY_DISABLE": "cuda,opencl", "PYTHONPATH": ROOT / "tests"}
    return run_python(STUCK + code, **variables)


def test_exit_gives_up_on_a_device_that_never_opens():
    assert run_stuck("    background._EXIT_SECONDS = 0.1").stderr == ""


def test_a_forked_child_carries_on_and_the_parent_still_moves_over():
    code = """
    def settle():
        card.may_open.set(), card.may_build.set()
        for _ in range(3):
            finish_background_work()
            assert kb.add(x, x)[0] == 2
        print(card.counts["launch"], flush=True)
    if not os.fork():
        signal.alarm(60)
        card.opening, card.may_open = threading.Event(), threading.Event()  # their locks may have been held
        settle()
        sys.exit()
    assert os.wait()[1] == 0
    settle()
    """
    child, parent = run_stuck(code).stdout.split()
    assert (int(child) > 0, int(parent) > 0) == (True, True)


def test_ctrl_c_ends_a_wait_for_the_background_and_leaves_it_working():
    code = """
    main, announce = threading.get_ident(), background.announce_stale
    background.announce_stale = lambda: signal.pthread_kill(main, signal.SIGINT)
    try:
        kb.shutdown()
    except KeyboardInterrupt:
        background.announce_stale = announce
        card.may_open.set(), card.may_build.set()
        for _ in range(3):
            finish_background_work()
            kb.add(x, x)
        print(card.counts["launch"] > 0)
    """
    assert run_stuck(code).stdout == "True\n"


def test_a_function_that_allows_stand_ins_goes_through_the_host_while_its_named_device_builds(card):
    card.may_open.set()
    x = kb.asarray(X, device="card")
    add = allow_stand_ins(lambda: x + x)
    assert [launches(card, add), launches(card, allow_stand_ins(add))] == [0, 0]
    assert add().device == card.device
    card.may_build.set()
    finish_background_work()
    assert launches(card, add) == 1
    assert card.built == ["add"]


def test_a_function_that_allows_stand_ins_waits_if_the_cpu_would_take_longer_than_that(card):
    card.may_open.set(), card.may_build.set()
    heavy = kb.custom_op(flops=1e15)(lambda x: x)
    heavy.register("card")(lambda x: x + x)
    np.testing.assert_array_equal(allow_stand_ins(heavy)(kb.asarray(X, device="card")), 2 * X)
