"""A fused graph's first calls on the CPU, where no kernel is ready."""

import math

import numpy as np
import pytest

import kernelbay as kb
from kernelbay_cpu.background import launch
from kernelbay_cpu.compiler import jit
from kernelbay_cpu.compiler.source import Variant

CPU_UNNAMED = "auto,!opencl,!cuda"


def function(x, w):
    y = kb.tanh(x[1:] - x[:-1]) @ w
    return kb.sqrt((y * y).sum(axis=1))


def arguments(rows):
    rng = np.random.default_rng(rows)
    return rng.random((rows, 256)), rng.random((256, 256))


def reference(x, w):
    return np.linalg.norm(np.tanh(np.diff(x, axis=0)) @ w, axis=1)


class Compiled(BaseException):
    pass


@pytest.fixture
def nothing_stored(monkeypatch, configure):
    def refuse(self):
        raise Compiled

    monkeypatch.setattr(Variant, "load", lambda self: None)
    monkeypatch.setattr(Variant, "compile", refuse)
    monkeypatch.setattr(launch, "_LOAD_SECONDS", math.inf)
    monkeypatch.setitem(launch._PATIENCE, "queued", math.inf)
    configure(compile="auto")


@pytest.mark.usefixtures("nothing_stored")
def test_stand_ins_answer_a_first_call_while_all_its_kernels_are_queued(queued):
    fused, args = kb.fuse(function), arguments(400)  # the whole is large, though neither loop nest is
    with kb.profile() as profile:
        result = fused(*args, device=CPU_UNNAMED)
    np.testing.assert_allclose(result, reference(*args))
    assert [e.route for e in profile.events if e.name in ("function", "fused_loops")] == ["stand-in"] * 3
    assert "fused_loops  stand-in" in str(kb.explain(fused, *args, device=CPU_UNNAMED))
    wanted = set(queued)
    assert [sum(f"'{step}'" in repr(variant.args) for variant in wanted) for step in ("tanh", "sqrt")] == [
        1,
        1,
    ]
    np.testing.assert_allclose(fused(*arguments(500), device=CPU_UNNAMED), reference(*arguments(500)))
    assert set(queued) == wanted  # a new shape needs no other kernel


@pytest.mark.usefixtures("nothing_stored")
def test_a_graph_on_a_named_cpu_waits_for_its_kernels(queued):
    with pytest.raises(Compiled):
        kb.fuse(function)(*arguments(400), device="cpu")
    assert not queued


def test_the_call_that_finds_numba_broken_runs_its_ops_one_by_one(monkeypatch):
    monkeypatch.setattr(Variant, "load", lambda self: None)
    monkeypatch.setattr(jit, "_found", None)
    monkeypatch.setattr(jit, "_numba_problem", lambda: jit.Problem("it is broken", None))
    with kb.profile() as profile:
        result = kb.fuse(function)(*arguments(9), device="cpu")
    np.testing.assert_allclose(result, reference(*arguments(9)))
    assert "tanh" in [event.name for event in profile.events]
