"""Where a graph's intermediate values are kept."""

import gc
import itertools
import threading
from functools import partial

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay._fusion.tasks import Place, Schedule, Task
from kernelbay._replay.memory import assign_slots, pack
from kernelbay.plugin import ArraySpec
from support import schedules
from support.gates import PATIENCE
from support.interpreting import KINDS, Interpreting
from support.random_graphs import random_program


def powers(a):
    """Three intermediate values live at once, and ten in all."""
    older, newer = a @ a, a @ a.T
    for _ in range(9):
        older, newer = newer, older @ newer
    return newer


def permutation(side):
    return np.roll(np.eye(side, dtype=np.float32), 1, 0)


@pytest.mark.parametrize("seed", range(20))
def test_values_that_live_at_once_never_share_a_slot(seed):
    program = random_program(seed)
    _, schedule = schedules.run_scheduled(
        partial(program, xp), *program.inputs, has_kernel=schedules.has_no_loops
    )
    scratch = [100 * (at % 3) for at in range(len(schedule.tasks))]
    slots = assign_slots(schedule, scratch)
    lives = [(slot, nbytes, at, at) for at, (slot, nbytes) in slots.of_scratch.items()]
    assert len(lives) == sum(map(bool, scratch))
    for buffer, slot in slots.of_buffer.items():
        uses = [
            at for at, t in enumerate(schedule.tasks) if buffer in (*t.outputs, *(x.buffer for x in t.inputs))
        ]
        lives.append((slot, schedule.buffers[buffer].nbytes, uses[0], uses[-1]))
    assert all(nbytes <= slots.sizes[slot] for slot, nbytes, _, _ in lives)
    for (slot, _, first, last), (other, _, start, end) in itertools.combinations(lives, 2):
        assert slot != other or last < start or end < first


def test_slots_are_aligned_and_spill_into_another_block_beyond_the_largest():
    assert pack([10, 70, 5], 64, None) == ([197], [(0, 0), (0, 64), (0, 192)])
    assert pack([10, 70, 5], 64, 134) == ([134, 5], [(0, 0), (0, 64), (1, 0)])


@pytest.mark.parametrize("kind", ["direct", "lazy"])
@pytest.mark.parametrize("side", [20, 100])
def test_a_chain_reuses_aligned_memory_within_a_call_and_from_call_to_call(toy, kind, side):
    plugin, fused, a = (
        toy("toy", Interpreting, alignment=256, **KINDS[kind]),
        kb.fuse(powers),
        permutation(side),
    )
    written = []
    plugin.watch = lambda operands: written.append(operands[-2].ctypes.data)
    np.testing.assert_array_equal(fused(a, device="toy"), powers(a))
    assert len(written) == 11
    assert len(set(written[:-1])) == 3
    assert not any(address % 256 for address in written[:-1])
    allocations = plugin.counts["allocate"]
    np.testing.assert_array_equal(fused(a, device="toy"), powers(a))
    assert plugin.counts["allocate"] == allocations
    assert kind != "direct" or written[11:-1] == written[:10]
    assert plugin.device.memory().in_use == 0


@pytest.mark.parametrize("kind", ["direct", "lazy"])
def test_a_graph_may_need_more_than_the_largest_buffer(toy, kind):
    plugin, a = toy("toy", Interpreting, max_buffer_size=50_000, **KINDS[kind]), permutation(100)
    with kb.use("auto,!cpu,!opencl"):
        np.testing.assert_array_equal(kb.fuse(powers)(a), powers(a))
    assert plugin.counts["matmul"] == 11


def outer_product(column):
    """Its operand and its result are small, and only the value between them is large."""
    return (column @ column.T) @ column


@pytest.mark.parametrize("kind", ["direct", "lazy"])
def test_a_device_without_room_for_the_intermediates_says_so_or_is_passed_over(toy, kind):
    fast = {"estimated_flops": 1e18, "estimated_bandwidth": 1e17}
    plugin = toy("toy", Interpreting, info={"total_memory": 1 << 20}, **fast | KINDS[kind])
    fused, column = kb.fuse(outer_product), np.ones((1000, 8), np.float32)
    with pytest.raises(kb.OutOfMemoryError, match="toy:0 has no room"):
        fused(column, device="toy")
    with pytest.raises(kb.OutOfMemoryError, match="room for its intermediate values; on toy:0"):
        fused(column, device="auto,!cpu,!opencl")
    toy("roomy", Interpreting)
    assert (fused(column, device="auto,!cpu,!opencl") == 8000).all()
    assert not plugin.counts["matmul"]


def test_a_graph_moves_on_if_its_device_turns_out_to_be_full(toy):
    full = toy("full", Interpreting, room=1 << 20, estimated_flops=1e18, estimated_bandwidth=1e17)
    roomy = toy("roomy", Interpreting)
    full.device.memory()
    result = kb.fuse(outer_product)(np.ones((1000, 8), np.float32), device="auto,!cpu,!opencl")
    assert (result == 8000).all()
    assert (full.counts["prepare"], full.counts["matmul"], roomy.counts["matmul"]) == (2, 0, 2)


def test_small_values_that_live_long_take_no_large_slots():
    large, small = ArraySpec((1000,), np.dtype("uint8")), ArraySpec((1,), np.dtype("uint8"))
    buffers, tasks = [large], []
    for _ in range(10):  # each round makes a large value of the last one, and a small one that is kept
        at = len(buffers)
        tasks += [
            Task(None, None, (Place(max(at - 2, 0)),), (at,)),
            Task(None, None, (Place(at),), (at + 1,)),
        ]
        buffers += [large, small]
    tasks.append(Task(None, None, tuple(map(Place, range(2, 21, 2))), (21,)))
    slots = assign_slots(Schedule((*buffers, small), {}, tuple(tasks), (21,)), [0] * len(tasks))
    assert slots.sizes.count(1000) == 2
    assert sum(slots.sizes) <= 2010


def test_a_stream_that_takes_its_arena_waits_for_no_memory_that_its_later_work_holds(toy):
    plugin = toy("toy", Interpreting, unified_memory=True, room=200_000)
    fused, a = kb.fuse(powers), kb.asarray(permutation(100), device="toy")
    small, may_go_on = kb.zeros(1000, dtype=np.float32, device="toy"), threading.Event()
    plugin.watch = lambda operands: may_go_on.wait(PATIENCE)
    with plugin.device.stream() as stream:
        small + small  # holds the stream up
        fused(a)
        small * small  # its result goes back to the pool while the work is still queued
    may_go_on.set()
    with pytest.raises(kb.OutOfMemoryError):  # which first empties the pool
        stream.record().synchronize(timeout=PATIENCE)


@pytest.mark.parametrize("kind", ["direct", "lazy"])
def test_the_arrays_that_a_function_captured_are_freed_with_it(toy, kind):
    plugin, a = toy("toy", Interpreting, **KINDS[kind]), permutation(100)

    def model(weights):
        return kb.fuse(lambda x: x @ weights @ x)

    first = model(kb.asarray(a, device="toy"))
    np.testing.assert_array_equal(first(a), a @ a @ a)
    assert plugin.device.memory().in_use >= a.nbytes
    first = model(None)  # `kb.op` keeps the latest function of each name
    gc.collect()
    assert plugin.device.memory().in_use == 0
