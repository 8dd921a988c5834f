import os
from functools import partial

import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from fusion.on_devices import USUAL_SEEDS, check_random_functions
from portable.on_cuda import run_on_cuda
from support import oclgrind, schedules
from support.devices import pocl_device
from support.random_graphs import random_program

WIDTH = 20 if os.environ.get("EXHAUSTIVE") else 1


@pytest.mark.parametrize(
    ("has_kernel", "first", "count"),
    [
        (schedules.has_every_kernel, 0, 150),
        (schedules.has_no_loops, 10_000, 30),
        (schedules.takes_no_strides, 20_000, 20),
        (schedules.takes_few_operands, 30_000, 30),
    ],
)
def test_the_tasks_of_a_random_function_compute_what_numpy_does(has_kernel, first, count):
    fused = 0
    for seed in range(first, first + count * WIDTH):
        program = random_program(seed, unusual=seed % 3 == 0)
        results, found = schedules.run_scheduled(partial(program, xp), *program.inputs, has_kernel=has_kernel)
        program.check(results)
        assert all(has_kernel(task.op, task.call) for task in found.tasks), str(program)
        fused += bool(schedules.nests_of(found))
    assert fused == 0 if has_kernel is schedules.has_no_loops else fused > count / 2


@pytest.mark.parametrize("seed", USUAL_SEEDS)
def test_the_few_functions_that_run_on_devices_have_reductions_pieces_and_several_results(seed):
    program = random_program(seed)
    found = schedules.schedule_of(partial(program, xp), *program.inputs)
    assert any(nest.row_axes for nest in schedules.nests_of(found))
    assert any(len(task.call.options["nests"]) > 1 for task in found.tasks)
    assert sum(found.buffers[at].size > 0 for at in found.results) > 1


def test_fused_kernels_compute_what_numpy_does_on_the_cpu():
    check_random_functions(kb.device("cpu"))


@pytest.mark.slow
def test_fused_kernels_compute_what_numpy_does_on_pocl():
    check_random_functions(pocl_device())


@pytest.mark.slow
def test_fused_kernels_compute_what_numpy_does_on_cuda():
    run_on_cuda(check_random_functions)


@pytest.mark.slow
def test_the_kernels_of_random_functions_have_no_race_and_stay_in_bounds(tmp_path):
    assert oclgrind.simulate(tmp_path, "random_functions")[:2000] == ""
