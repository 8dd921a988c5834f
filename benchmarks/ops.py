"""Races every op family against its peers, from NumPy to NumPy, with the results checked equal."""

import argparse
import importlib
import pkgutil
import time

import numpy as np

import contests
from timing import geometric_mean, race, show


def check_equal(contest):
    def parts(result):
        return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]

    ours = parts(contest.ours())
    for name, peer in contest.peers.items():
        for mine, theirs in zip(ours, parts(peer()), strict=True):
            assert mine.shape == theirs.shape, f"{contest.op} {contest.label}: {name} has another shape"
            if contest.tolerance is not None:
                allowed = contest.tolerance * float(np.abs(theirs).max(initial=0))
                np.testing.assert_allclose(mine, theirs, 0, allowed, err_msg=f"{contest.op} beside {name}")


def measure(contest):
    """Return the seconds of Kernelbay and of each peer."""
    check_equal(contest)
    start = time.perf_counter()
    contest.ours()
    repeat = int(np.clip(0.02 / (time.perf_counter() - start), 1, 500))
    return race({"Kernelbay": contest.ours, **contest.peers}, rounds=7, repeat=repeat, budget=0.5, pause=0.03)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda text: text.split(","), help="these ops, as in add,matmul")
    parser.add_argument("--sizes", type=lambda text: text.split(","), default=contests.SIZES)
    arguments = parser.parse_args()
    modules = [importlib.import_module(f"contests.{m.name}") for m in pkgutil.iter_modules(contests.__path__)]
    for size in arguments.sizes:
        rows, headline = [], []
        for contest in (contest for module in modules for contest in module.contests(size)):
            if arguments.only and contest.op not in arguments.only:
                continue
            seconds = measure(contest)
            ours = seconds.pop("Kernelbay")
            ratios = ", ".join(f"{theirs / ours:.2f}x {name}" for name, theirs in seconds.items())
            rows.append(
                [
                    contest.op + " *" * (contest.headline and size == "large"),
                    contest.label,
                    round(ours * 1e6),
                    ratios,
                ]
            )
            if contest.headline and size == "large":
                headline.append(seconds["PyTorch"] / ours)
        show(f"{size.capitalize()} inputs", ["op", "call", "µs", "speed beside peers"], rows)
        if headline:
            mean, worst = geometric_mean(headline), min(headline)
            print(f"\nThe calls with a *: {mean:.2f}x PyTorch in geometric mean, {worst:.2f}x at worst")


if __name__ == "__main__":
    main()
