"""kernelbay_array_api beside NumPy, on large arrays. Run: python benchmarks/array_api.py [--help]"""

import argparse
from functools import partial

import numpy as np

import kernelbay as kb
import kernelbay_array_api as xp
from array_api_cases import FAMILIES, all_cases
from timing import geometric_mean, race, show


def assert_same(result, expected, case):
    if isinstance(expected, tuple | list):
        for ours, theirs in zip(result, expected, strict=True):
            assert_same(ours, theirs, case)
        return
    result = np.asarray(result)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype), case.name
    if case.tolerance:
        slack = case.tolerance * np.nanmax(np.abs(expected))
        np.testing.assert_allclose(result, expected, 0, slack, err_msg=case.name)
    else:
        np.testing.assert_array_equal(result, expected, case.name)


def measure(case, device, budget, uses_blas):
    """Return the seconds of NumPy and of the library, after comparing their results."""
    arrays = [kb.asarray(x, device=device) if isinstance(x, np.ndarray) else x for x in case.inputs]

    def library():
        result = case.function(xp, *arrays)
        device.synchronize()
        return result

    numpy = partial(case.function, np, *case.inputs)
    assert_same(library(), numpy(), case)
    # OpenBLAS's threads spin for a tenth of a second after NumPy's turn, on cores that the library needs.
    seconds = race(
        {"NumPy": numpy, "library": library}, rounds=9, budget=budget, pause=0.15 if uses_blas else 0.02
    )
    return seconds["NumPy"], seconds["library"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"some of {', '.join(FAMILIES)}")
    parser.add_argument("--match", default="", help="only the cases whose names hold this text")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--budget", type=float, default=0.15, help="seconds for each runner of each case")
    options = parser.parse_args()
    device, rows = kb.device(options.device), []
    for family in options.families or FAMILIES:
        for case in all_cases([family]):
            if options.match in case.name:
                numpy, library = measure(case, device, options.budget, family == "linalg")
                rows.append([case.name, 1e3 * numpy, 1e3 * library, numpy / library])
    if not rows:
        parser.error(f"no case's name holds {options.match!r}")
    ratios = [row[-1] for row in rows]
    rows += [["geometric mean", None, None, geometric_mean(ratios)], ["least", None, None, min(ratios)]]
    headers = ["case", "NumPy ms", f"{options.device} ms", "x NumPy"]
    show(f"Speed-ups of {len(ratios)} calls, from Arrays to Arrays", headers, rows)


if __name__ == "__main__":
    main()
