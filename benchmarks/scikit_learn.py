"""scikit-learn's fits on Arrays beside NumPy's arrays. Run: python benchmarks/scikit_learn.py [--help]

Warm fits take turns in this process. A first fit runs in a process of its own, with a cache that has no
kernels and no list of devices. `KERNELBAY_DEVICE` names the CPU there, because scikit-learn sometimes asks
for the default device, and finding the best one takes discovery. The compiling child that the process leaves
is stopped outside the timing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it as it is imported

import numpy as np
import sklearn
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler

COLUMNS, CLASSES = 100, 5


def pca(solver, x, y, labels):
    model = PCA(10, svd_solver=solver, power_iteration_normalizer="QR", random_state=0)
    return model.fit(x).components_


# Each takes a table, a real target and class labels, and returns something to compare.
FITS = {
    "StandardScaler": lambda x, y, labels: StandardScaler().fit_transform(x),
    "MinMaxScaler": lambda x, y, labels: MinMaxScaler().fit_transform(x),
    **{f"PCA, {solver}": partial(pca, solver) for solver in ("full", "covariance_eigh", "randomized")},
    "Ridge": lambda x, y, labels: Ridge(solver="svd").fit(x, y).coef_,
    "LogisticRegression, 2 classes": lambda x, y, labels: LogisticRegression().fit(x, labels % 2).coef_,
    "LogisticRegression, 5 classes": lambda x, y, labels: LogisticRegression().fit(x, labels).coef_,
    "LinearDiscriminantAnalysis": lambda x, y, labels: LinearDiscriminantAnalysis().fit(x, labels).coef_,
    "r2_score": lambda x, y, labels: r2_score(x, x[::-1]),
    "f1_score": lambda x, y, labels: f1_score(labels, labels[::-1], average="macro"),
    "train_test_split": lambda x, y, labels: train_test_split(x, y, random_state=0)[0],
}


def make_data(rows):
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=rows)
    x = rng.standard_normal((rows, COLUMNS)) * np.geomspace(0.5, 2, COLUMNS)
    x += rng.normal(0, 0.2, (CLASSES, COLUMNS))[labels]
    return x, x @ rng.standard_normal(COLUMNS) + rng.standard_normal(rows), labels


def on_cpu(data):
    import kernelbay_array_api as xp

    return [xp.asarray(values, device="cpu") for values in data]


def dispatched(fit, arrays):
    """NumPy's side runs without the switch, as that is what its users have."""
    with sklearn.config_context(array_api_dispatch=True):
        return fit(*arrays)


def warm(name, data, arrays, budget):
    """Return the seconds of a fit on NumPy's arrays and on Arrays, after comparing their results."""
    from timing import race

    runners = {"NumPy": partial(FITS[name], *data), "Arrays": partial(dispatched, FITS[name], arrays)}
    want, got = (np.asarray(run()) for run in runners.values())
    np.testing.assert_allclose(got, want, 0, 1e-6 * np.abs(want).max(), err_msg=name)
    # OpenBLAS's threads spin for a tenth of a second after a turn, on cores that the other side needs.
    return tuple(race(runners, rounds=7, budget=budget, pause=0.15).values())


def first_fits(names, rows, side):
    """This is the fresh process. It prints the seconds of each fit."""
    data = make_data(rows)
    arrays = on_cpu(data) if side == "Arrays" else None
    for name in names:
        start = time.perf_counter()
        dispatched(FITS[name], arrays) if arrays else FITS[name](*data)
        print(time.perf_counter() - start)


def fresh(options, side):
    """Return the seconds of each first fit, and then those of the whole process."""
    from first_call import wait_for_child

    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"KERNELBAY_CACHE_DIR": cache, "KERNELBAY_COMPILE": "auto"}
        variables |= {"POCL_CACHE_DIR": cache, "KERNELBAY_DEVICE": "cpu"}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [sys.executable, __file__, f"--rows={options.rows}", f"--match={options.match}"]
        start = time.perf_counter()
        printed = subprocess.check_output([*command, f"--side={side}"], env=variables)
        seconds = time.perf_counter() - start
        wait_for_child(Path(cache), finish=False)
    return [*map(float, printed.split()), seconds]


def compare(title, names, pairs):
    from timing import show

    rows = [
        [name, 1e3 * numpy, 1e3 * ours, numpy / ours]
        for name, (numpy, ours) in zip(names, pairs, strict=True)
    ]
    show(title, ["fit", "NumPy ms", "Arrays ms", "x NumPy"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--match", default="", help="only the fits whose names hold this text")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each side of each warm fit")
    parser.add_argument("--rounds", type=int, default=1, help="fresh processes for each side")
    parser.add_argument("--side", choices=["NumPy", "Arrays"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (names := [name for name in FITS if options.match in name]):
        parser.error(f"no fit's name holds {options.match!r}")
    if options.side:
        return first_fits(names, options.rows, options.side)

    os.environ["KERNELBAY_COMPILE"] = "wait"
    data, size = make_data(options.rows), f"{options.rows:,} rows of {COLUMNS} float64"
    arrays = on_cpu(data)
    compare(f"Warm, on {size}", names, [warm(name, data, arrays, options.budget) for name in names])
    if options.rounds:
        times = [[fresh(options, side) for side in ("NumPy", "Arrays")] for _ in range(options.rounds)]
        names.append("the whole script, with its imports")
        compare("One after another, in a fresh process with an empty cache", names, np.median(times, 0).T)


if __name__ == "__main__":
    main()
