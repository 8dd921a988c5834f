"""Runs random functions through `kb.fuse`. Oclgrind and the CUDA harness do so in processes of their own."""

import os
from functools import partial

import kernelbay as kb
import kernelbay_array_api as xp
from support.random_graphs import random_program

# Each of the usual two has a reduction, pieces and several results, and yet only three kernels to compile.
SEEDS = range(60) if os.environ.get("EXHAUSTIVE") else (10, 88)


def check_random_functions(device, seeds=SEEDS):
    routes = []
    for seed in seeds:
        program = random_program(seed)
        with kb.profile() as profile:
            program.check(kb.fuse(partial(program, xp))(*program.inputs, device=device))
        routes += [
            event.route for event in profile.events if (event.name, event.kind) == ("fused_loops", "kernel")
        ]
    assert len(routes) > len(seeds)
    assert set(routes) == {"kernel"}
