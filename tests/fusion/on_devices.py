"""Runs random functions through `kb.fuse`. Oclgrind and the CUDA harness do so in processes of their own."""

import os
from functools import partial

import kernelbay as kb
import kernelbay_array_api as xp
from support.random_graphs import random_program

# Each has a reduction, pieces and several results, and yet only three kernels to compile.
USUAL_SEEDS = (10, 147)
SEEDS = range(60) if os.environ.get("EXHAUSTIVE") else USUAL_SEEDS


def check_random_functions(device):
    for seed in SEEDS:
        program = random_program(seed)
        with kb.profile() as profile:
            program.check(kb.fuse(partial(program, xp))(*program.inputs, device=device))
        launches = [
            event for event in profile.events if (event.name, event.kind) == ("fused_loops", "kernel")
        ]
        assert all((event.route, event.device) == ("kernel", device.id) for event in launches)
        assert len(launches) > 1 or seed not in USUAL_SEEDS
