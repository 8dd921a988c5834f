"""Whole functions under `kb.fuse`, beside `jax.jit` and NumPy.

Each library runs the same code on its own arrays, in the same dtypes, and is timed until its results are
ready. Run: python benchmarks/whole_functions.py [--help]
"""

import argparse
import functools
import tracemalloc

import numpy as np

import kernelbay as kb
import kernelbay_array_api as xp
from timing import geometric_mean, race, show
from whole_function_cases import CASES

PEERS = ("jax", "numpy")
# Idle threads stop spinning within this time. OpenBLAS's spin longest, so NumPy also runs after the others.
PAUSE = 0.15
# A turn takes about this many seconds, so that a short call is timed among others, as in a loop.
TURN = 0.03
TOLERANCES = {np.dtype(np.float32): 2e-4, np.dtype(np.float64): 1e-10}


def with_kernelbay(function, inputs, device):
    fused = kb.fuse(functools.wraps(function)(lambda *arrays: function(xp, *arrays)))
    arrays = [kb.asarray(x, device=device) for x in inputs]

    def run():
        results = fused(*arrays)
        device.synchronize()
        return results

    return run


def with_jax(function, inputs):
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)  # or it would turn float64 into float32
    compiled, arrays = jax.jit(functools.partial(function, jax.numpy)), jax.device_put(inputs)
    return lambda: jax.block_until_ready(compiled(*arrays))


def as_list(results):
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]


def check(name, results, expected):
    for result, wanted in zip(as_list(results), expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), name
        slack = TOLERANCES.get(wanted.dtype, 0) * np.abs(wanted).max()
        np.testing.assert_allclose(result, wanted, 0, slack, err_msg=name)


def peak_megabytes(run):
    """Return the most host memory that a call took, its results included."""
    tracemalloc.start()
    run()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most / 1e6


def contest(name, device, peers, rounds):
    function, size, make_inputs = CASES[name]
    inputs = make_inputs(np.random.default_rng(0))
    numpy = functools.partial(function, np, *inputs)
    runners = {"fused": with_kernelbay(function, inputs, device)}
    if "jax" in peers:
        runners["jax"] = with_jax(function, inputs)
    expected = as_list(numpy())
    for library, run in runners.items():
        check(f"{name} in {library}", run(), expected)
    with kb.profile() as profile:
        runners["fused"]()
    launches = sum(event.kind == "kernel" and event.name != name for event in profile.events)
    for limit in (0, None):  # this empties the pool, whose memory would not be counted
        kb.configure(pool_limit=limit)
    peaks = [peak_megabytes(runners["fused"]), peak_megabytes(numpy) if "numpy" in peers else None]

    repeat = max(round(TURN / max(race(runners, rounds=1).values())), 1)
    seconds = race(runners, rounds=rounds, repeat=repeat, pause=PAUSE)
    if "numpy" in peers:
        seconds |= race({"numpy": numpy}, rounds=rounds, budget=0.5)
    ratios = [seconds[peer] / seconds["fused"] if peer in peers else None for peer in PEERS]
    return [name, size, launches, 1e3 * seconds["fused"], *ratios, *peaks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)!r}, only {', '.join(CASES)}")
    device = kb.device(options.device)
    rows = [contest(name, device, options.peers, options.rounds) for name in options.cases or CASES]
    ratios = [
        [row[4 + at] for row in rows] if peer in options.peers else None for at, peer in enumerate(PEERS)
    ]
    for title, summary in (("geometric mean", geometric_mean), ("least", min)):
        rows.append([title, None, None, None, *(each and summary(each) for each in ratios), None, None])
    headers = ["function", "size", "launches", "ms", "x jax.jit", "x NumPy", "peak MB", "NumPy's peak MB"]
    show(f"Whole functions on {device}, in float32 unless the size says otherwise", headers, rows)


if __name__ == "__main__":
    main()
