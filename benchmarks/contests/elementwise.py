"""Elementwise ops, copies of a `kb.Array`, and a Python kernel."""

from functools import partial

import numpy as np
from scipy import special

import kernelbay as kb
from contests import Contest

SHAPES = {"small": (31, 65), "medium": (500, 701), "large": (2000, 2000)}
PICTURES = {"small": (24, 32, 3), "medium": (300, 401, 3), "large": (1080, 1920, 3)}
IN_NUMPY = {"relu": lambda x: np.maximum(x, 0), "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "erf": special.erf}


def contests(size):
    rng = np.random.default_rng(0)
    for dtype in (np.float32, np.float64):
        yield from arithmetic(*rng.normal(scale=3, size=(2, *SHAPES[size])).astype(dtype))
    yield from copies(rng, size)
    yield from python_kernels(*rng.random((2, np.prod(SHAPES[size])), np.float32))


def describe(x):
    return f"{'x'.join(map(str, x.shape))} {x.dtype}"


def arithmetic(x, y):
    import torch

    def contest(op, *args, note="", tolerance=1e-6):
        peers = {
            "PyTorch": partial(getattr(torch, op), *map(torch.from_numpy, args)),
            "NumPy": partial(IN_NUMPY.get(op) or getattr(np, op), *args),
        }
        ours = partial(getattr(kb, op), *args, device="cpu")
        headline = op in ("add", "exp", "sin") and x.dtype == np.float32
        return Contest(op, describe(x) + note, ours, peers, tolerance, headline)

    yield from (contest(op, x, y) for op in ("add", "maximum", "less"))
    yield contest("multiply", x, y[0], note=", by a row")
    yield contest("where", x > 0, x, y)
    yield from (contest(op, abs(x)) for op in ("sqrt", "log"))
    yield from (contest(op, x) for op in ("relu", "exp", "sigmoid", "tanh", "sin"))
    # PyTorch's own error in float32 is not for this contest to judge. tests/ops/test_maths.py bounds ours.
    yield contest("erf", x, tolerance=1e-3 if x.dtype == np.float32 else 1e-6)
    yield from (contest(op, x) for op in ("expm1", "asinh"))
    yield from (contest(op, x, y) for op in ("atan2", "hypot", "logaddexp"))
    yield contest("pow", abs(x) + 1, y / 4)  # one huge result would widen the tolerance of all


def copies(rng, size):
    import torch

    def transposing(x, *axes):
        here, tensor = kb.asarray(x, device="cpu"), torch.from_numpy(x)
        peers = {
            "PyTorch": lambda: tensor.permute(axes).contiguous(),
            "NumPy": lambda: x.transpose(axes).copy(),
        }
        return Contest("transpose", f"{describe(x)} to {axes}", lambda: here.transpose(axes).copy(), peers, 0)

    pixels = rng.integers(0, 256, PICTURES[size], np.uint8)
    ours = partial(kb.asarray(pixels, device="cpu").astype, "f")
    peers = {"PyTorch": torch.from_numpy(pixels).float, "NumPy": partial(pixels.astype, "f")}
    yield Contest("astype", f"{describe(pixels)} to float32", ours, peers, 0)
    power_of_two = 1 << SHAPES[size][0].bit_length()  # whose rows fight over the same places in the cache
    for shape in (SHAPES[size], (power_of_two,) * 2):
        yield transposing(rng.random(shape, np.float32), 1, 0)
    yield transposing(pixels, 2, 0, 1)
    yield transposing(pixels.transpose(2, 0, 1).copy(), 1, 2, 0)


def python_kernels(x, y):
    import numba
    import torch

    def distance(i, x, y, out):
        out[i] = np.sqrt(x[i] * x[i] + y[i] * y[i])

    def launch(kernel):
        kernel(*arrays, size=x.size)
        return arrays[2]

    a, b = map(torch.from_numpy, (x, y))
    arrays = [kb.asarray(values, device="cpu") for values in (x, y, x)]
    peers = {"PyTorch": lambda: torch.sqrt(a * a + b * b), "NumPy": lambda: np.sqrt(x * x + y * y)}
    for note, function in [
        ("index checks", distance),
        ("no checks", numba.njit(boundscheck=False)(distance)),
    ]:
        ours = partial(launch, kb.device("cpu").compile(function))
        yield Contest("compile", f"sqrt(x*x + y*y), {describe(x)}, {note}", ours, peers, 1e-6)
