"""Small copies and calls on views in host memory, which go straight to NumPy."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._dispatch import apply
from kernelbay._execution.small import SMALL_BYTES
from kernelbay._execution.staged import StagedPlan

VALUES = np.arange(48.0).reshape(6, 8)


@pytest.fixture
def x():
    return kb.asarray(VALUES, device="cpu")


def test_small_copies_and_assignments_need_no_plan(x, monkeypatch):
    monkeypatch.setattr(apply, "make_plan", None)
    monkeypatch.setattr(apply, "_plans", {})
    want = VALUES.copy()
    for array in (x, want):
        array[:, 1] = array[::-1, 2]
        array[::2] = 7
        array[1:, 3:] = array[None, :1, :5]
    np.testing.assert_array_equal(x.T[::-1].copy().numpy(), want.T[::-1])


@pytest.mark.parametrize("count", [SMALL_BYTES // 8, SMALL_BYTES // 8 + 1])
def test_an_assignment_reads_its_source_before_it_overwrites_it(count):
    want = np.arange(2.0 * count)
    x = kb.asarray(want, device="cpu")
    x[::2] = x[:count]
    want[::2] = want[:count].copy()
    np.testing.assert_array_equal(x[::-2].copy().numpy(), want[::-2])
    np.testing.assert_array_equal(x.numpy(), want)


def test_an_assignment_to_shared_memory_reads_the_same_memory_on_the_host_first():
    host = np.arange(16.0)
    kb.asarray(host, device="cpu", copy=False)[::2] = host[:8]
    np.testing.assert_array_equal(host[::2], np.arange(8))


def test_small_calls_on_views_and_on_mixed_dtypes_skip_the_queue(x, monkeypatch):
    def calls(x, library):
        x[1:, ::2] *= 2
        return x[1:] - x[:-1], x[::-1, 1] * 2, x.T @ x, library.sum(x[:, 1:], axis=1), (x > 9) * x, x

    monkeypatch.setattr(StagedPlan, "__call__", None)
    for got, want in zip(calls(x, kb), calls(VALUES.copy(), np), strict=True):
        np.testing.assert_array_equal(got.numpy(), want)


def test_small_copies_and_calls_on_views_wait_for_work_on_a_stream(x):
    stream = x.device.stream()
    for read in (lambda a: a.T.copy().T, lambda a: (a.T * 1).T, lambda a: a):
        x[...] = VALUES
        with stream:
            for _ in range(20):
                x += 1
        np.testing.assert_array_equal(read(x).numpy(), VALUES + 20)
    with stream:
        sums = [x + 1 for _ in range(20)]
    x[:, ::2] = 0
    np.testing.assert_array_equal(sums[-1].numpy(), VALUES + 21)


def test_a_small_write_has_indices_checked_anew(x):
    indices = kb.asarray([0, 1, 2, 3], device="cpu")
    kb.gather(x, indices)
    indices[::2] += 9
    with pytest.raises(IndexError):
        kb.gather(x, indices)
    indices[::2] = 0
    kb.gather(x, indices)
    indices[::2] = 9
    with pytest.raises(IndexError):
        kb.gather(x, indices)
