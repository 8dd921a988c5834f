"""The scripts in benchmarks/scripts, under `python` and under `kernelbay run`.

A script's work is the part that it times itself, which leaves out its imports and the making of its input.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from processes import timed_python, wait_for_child
from timing import show

SCRIPTS = {
    "count_in_stack": "Count objects in a 3-D stack",
    "segment_tissue": "Segment a tissue section",
    "register_frames": "Register and deconvolve frames",
}
ACCELERATED = ["-m", "kernelbay", "run"]


def run(name, launcher, folder, cache):
    """Return the seconds of the whole process and of its work, and its results."""
    script, file = Path(__file__).with_name("scripts") / f"{name}.py", folder / "results.npz"
    whole = timed_python([*launcher, script, file], cache)
    with np.load(file) as stored:
        results = dict(stored)
    return whole, float(results.pop("seconds")), results


def assert_equal(results, expected):
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(results[name], values, rtol=0, atol=1e-10 * np.abs(values).max())
        else:
            np.testing.assert_array_equal(results[name], values, strict=True)


def measure(name, folder, rounds):
    """Return the median seconds of the process and of the work: plain, on an empty cache, and later."""
    empty, filled = folder / "empty", folder / "filled"
    for _ in range(2):  # as a user's first runs would, these leave the kernels in the cache
        run(name, ACCELERATED, folder, filled)
        wait_for_child(filled, finish=True)
    times, expected = [[], [], []], None
    for _ in range(rounds):
        ways = ([], filled), (ACCELERATED, empty), (ACCELERATED, filled)
        for samples, (launcher, cache) in zip(times, ways, strict=True):
            *seconds, results = run(name, launcher, folder, cache)
            wait_for_child(cache, finish=cache == filled)
            assert_equal(results, expected := expected or results)
            samples.append(seconds)
        shutil.rmtree(empty)
    return np.median(times, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(SCRIPTS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", metavar="FILE", help="draw the times of the work")
    options, rows, bars = parser.parse_args(), [], []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or SCRIPTS:
            (whole, work), (first, _), (later, fast) = measure(name, Path(folder), options.rounds)
            rows.append([name, work, fast, work / fast, whole, first / whole, later / whole])
            bars.append((SCRIPTS[name], work, fast))
    headers = ["script", "work, s", "accelerated, s", "speed-up", "process, s", "empty cache", "later runs"]
    show("The last two columns are the accelerated process's time over the plain one's", headers, rows)
    if options.chart:
        from chart import draw

        draw(bars, options.chart)


if __name__ == "__main__":
    main()
