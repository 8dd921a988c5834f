"""Single calls of SciPy with and without kb.accelerate, from tiny to large, on the same and on new shapes."""

import itertools
from functools import partial

import numpy as np
from scipy import fft, ndimage

import kernelbay as kb
from ndimage_cases import assert_close, pictures
from timing import race, show

SIDES = (8, 64, 128, 256, 512, 1000)
DISK = pictures.ball(3, 2)


def by_label(x):
    labels, count = ndimage.label(x > 0.6)
    return x, labels, np.arange(1, count + 1)


CALLS = [
    (ndimage, "gaussian_filter", lambda x: (x, 2)),
    (ndimage, "uniform_filter", lambda x: (x, 7)),
    (ndimage, "convolve", lambda x: (x, np.eye(3))),
    (ndimage, "median_filter", lambda x: (x, 3)),
    (ndimage, "grey_erosion", lambda x: (x, None, DISK)),
    (ndimage, "binary_dilation", lambda x: (x > 0.6,)),
    (ndimage, "label", lambda x: (x > 0.6,)),
    (ndimage, "find_objects", lambda x: by_label(x)[1:2]),
    (ndimage, "sum_labels", by_label),
    (ndimage, "distance_transform_edt", lambda x: (x > 0.6,)),
    (ndimage, "zoom", lambda x: (x, 1.5, None, 1, "nearest")),
    (fft, "rfft2", lambda x: (x,)),
    (fft, "fft", lambda x: (x.ravel() + 0j,)),
]


def turns(function, inputs):
    inputs = itertools.cycle(inputs)
    return lambda: function(*next(inputs))


def main():
    kb.accelerate()
    image, same, new = pictures.tissue("f8"), [], []
    for module, name, arguments in CALLS:
        ours = getattr(module, name)
        scipy = ours.__wrapped__
        large = arguments(image[:1001, :1001].copy())
        for _ in range(10):
            result = ours(*large)
        if isinstance(result, np.ndarray):
            assert_close(result, scipy(*large), 1e-11)
        else:
            np.testing.assert_equal(result, scipy(*large))
        same.append([name])
        new.append([name])
        for side in SIDES:
            given, repeat = arguments(image[:side, :side].copy()), max(1, 20_000 // side**2)
            for _ in range(20 if side < 512 else 2):
                ours(*given)
            runners = {"SciPy": partial(scipy, *given), "ours": partial(ours, *given)}
            theirs, own = race(runners, repeat=repeat, budget=0.1).values()
            same[-1] += [(own - theirs) * 1e6] if side == SIDES[0] else [theirs / own]
            if side > SIDES[0]:
                crops = [arguments(image[: side + at, : side - 1].copy()) for at in range(10)]
                runners = {"SciPy": turns(scipy, crops), "ours": turns(ours, crops)}
                theirs, own = race(runners, rounds=9, budget=0.1).values()
                new[-1].append(theirs / own)
    squares = [f"{side}²" for side in SIDES[1:]]
    show("Speed-ups of calls that recur", ["function", f"µs added at {SIDES[0]}²", *squares], same)
    show("Speed-ups when each call has a new shape", ["function", *squares], new)


if __name__ == "__main__":
    main()
