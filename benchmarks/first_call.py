"""Whole scripts beside the same scripts on SciPy and PyTorch, with an empty cache and on later runs.

    python benchmarks/first_call.py [ROUNDS]

An empty cache has no kernels and no list of devices. The compiling child that such a run leaves is stopped or
waited for, outside the timing, so that it can't slow the next run.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from processes import timed_python, wait_for_child
from timing import show

PHOTOGRAPH = """
import sys
import numpy as np
{imports}
image = np.load(sys.argv[1])
np.save(sys.argv[2], correlate(image, np.random.default_rng(0).random(({size}, {size}), np.float32)))
"""
# The stem and the four stages of ResNet-18, with the batch norms folded into the weights.
NETWORK = """
import sys
import numpy as np
{imports}
rng = np.random.default_rng(0)

def layer(x, filters, size, stride=1):
    weight = rng.random((filters, x.shape[1], size, size), np.float32) - 0.5
    return conv2d(x, array(weight * (12 / weight[0].size) ** 0.5), stride=stride, padding=size // 2)

x = array(rng.random((8, 3, 224, 224), np.float32))
x = max_pool2d(relu(layer(x, 64, 7, 2)), 3, stride=2, padding=1)
for filters in 64, 64, 128, 128, 256, 256, 512, 512:
    stride = filters // x.shape[1]
    shortcut = x if stride == 1 else layer(x, filters, 1, stride)
    x = relu(layer(relu(layer(x, filters, 3, stride)), filters, 3) + shortcut)
np.save(sys.argv[2], np.asarray(x))
"""
SCRIPTS = {
    **{
        f"a 2000x2100 photograph, {size}x{size}": (
            "SciPy",
            PHOTOGRAPH.format(imports="from scipy.ndimage import correlate", size=size),
            PHOTOGRAPH.format(imports="from kernelbay import correlate", size=size),
        )
        for size in (3, 7, 15)
    },
    "ResNet-18's first batch, 8 NumPy images": (
        "PyTorch",
        NETWORK.format(imports="from torch import from_numpy as array, conv2d, max_pool2d, relu"),
        NETWORK.format(
            imports="from numpy import asarray as array\nfrom kernelbay import conv2d, max_pool2d, relu"
        ),
    ),
}


def run(script, folder, cache):
    """Return the seconds of a whole process, and its result."""
    seconds = timed_python(["-c", script, folder / "image.npy", folder / "result.npy"], cache)
    return seconds, np.load(folder / "result.npy")


def row(title, peer, theirs, ours, folder, rounds):
    empty, filled = folder / "empty", folder / "filled"
    expected = run(theirs, folder, filled)[1]
    run(ours, folder, filled)
    wait_for_child(filled, finish=True)
    times = {"peer": [], "first": [], "later": []}
    for _ in range(rounds):
        for name, script, cache in ("peer", theirs, filled), ("first", ours, empty), ("later", ours, filled):
            seconds, result = run(script, folder, cache)
            wait_for_child(cache, finish=cache == filled)
            np.testing.assert_allclose(result, expected, atol=1e-4 * np.abs(expected).max())
            times[name].append(seconds)
        shutil.rmtree(empty)
    base, first, later = map(statistics.median, times.values())
    return [title, peer, base, first, first / base, later, later / base]


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 5
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "image.npy", np.random.default_rng(0).random((2000, 2100), np.float32))
        rows = [row(title, *scripts, folder, rounds) for title, scripts in SCRIPTS.items()]
    headers = ["script", "peer", "peer, s", "empty cache, s", "ratio", "later runs, s", "ratio"]
    show("Whole processes; a ratio is Kernelbay's time over the peer's", headers, rows)
