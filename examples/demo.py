"""Runs an ordinary scikit-image script with and without Kernelbay, and compares the times and the results."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import kernelbay as kb

SCRIPT = Path(__file__).with_name("find_spots.py")


def why_no_gpu():
    if any(backend.name in ("cuda", "opencl", "vulkan") for backend in kb.backends()):
        return "No GPU was found. `.venv/bin/kernelbay doctor` says what is missing."
    others = "vulkan, cuda13, cuda12, rocm"
    return f"No GPU backend is installed. Add one with `make demo EXTRAS=opencl` (or {others})."


def results_of(launcher, pictures, **variables):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "results.npz"
        command = [sys.executable, *launcher, SCRIPT, file, *pictures]
        if status := subprocess.run(command, env=os.environ | variables).returncode:
            sys.exit(status)
        with np.load(file) as results:
            return dict(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="a picture (default: one that scikit-image ships)")
    parser.add_argument("--output", default="demo.png")
    arguments = parser.parse_args()
    pictures, run = [arguments.image] if arguments.image else [], ["-m", "kernelbay", "run"]
    try:
        for path in pictures:
            Image.open(path).close()
    except OSError as error:
        parser.exit(1, f"can't read the picture: {error}\n")

    print("Devices, best first:", *map(repr, kb.devices()), sep="\n  ")
    if not kb.devices("gpu"):
        print(why_no_gpu())
    print("\nCompiling the kernels, once on this machine. A real run would let SciPy answer meanwhile.\n")
    sys.stdout.flush()
    results_of(run, pictures, KERNELBAY_COMPILE="wait")
    plain, fast = results_of([], pictures), results_of([*run, "--report"], pictures)

    before, after = float(plain.pop("seconds")), float(fast.pop("seconds"))
    print(f"\nThe analysis in {SCRIPT.name}, without its imports:")
    print(f"  python         {before:6.2f} s")
    print(f"  kernelbay run  {after:6.2f} s  ({before / after:.1f} times as fast)")
    if differing := [name for name in plain if not np.array_equal(plain[name], fast[name])]:
        sys.exit(f"The results differ in {', '.join(differing)}.")
    print(f"The results are equal: both found the same {fast['labels'].max()} spots.")

    outlined = np.where(fast["outlines"][..., None], np.uint8([80, 255, 120]), fast["picture"])
    Image.fromarray(np.hstack([fast["picture"], outlined])).save(arguments.output)
    print(f"\nThe picture, and its spots: {arguments.output}")


if __name__ == "__main__":
    main()
