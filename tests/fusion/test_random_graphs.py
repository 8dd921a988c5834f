import os
from functools import partial

import pytest

import kernelbay_array_api as xp
from support import schedules
from support.random_graphs import random_program

WIDTH = 20 if os.environ.get("EXHAUSTIVE") else 1


@pytest.mark.parametrize(
    ("has_kernel", "first", "count"),
    [
        (schedules.has_every_kernel, 0, 300),
        (schedules.has_no_loops, 10_000, 50),
        (schedules.takes_no_strides, 20_000, 30),
        (schedules.takes_few_operands, 30_000, 50),
    ],
)
def test_the_tasks_of_a_random_function_compute_what_numpy_does(has_kernel, first, count):
    fused = 0
    for seed in range(first, first + count * WIDTH):
        program = random_program(seed)
        results, found = schedules.run_scheduled(partial(program, xp), *program.inputs, has_kernel=has_kernel)
        program.check(results)
        assert all(has_kernel(task.op, task.call) for task in found.tasks), str(program)
        fused += bool(schedules.nests_of(found))
    assert fused == 0 if has_kernel is schedules.has_no_loops else fused > count / 2
