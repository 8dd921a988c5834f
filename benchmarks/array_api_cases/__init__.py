"""The calls that array_api.py times. Each family's module has `cases()`, which yields `Case`s.

def cases():
    table = normal(2000, 2000)
    yield Case("sort rows, 2000x2000", lambda xp, x: xp.sort(x, axis=1), table)
"""

import pkgutil
from importlib import import_module

import numpy as np

FAMILIES = [module.name for module in pkgutil.iter_modules(__path__)]


class Case:
    """`function(xp, *inputs)` gives an array or a tuple of them, with NumPy or the library as `xp`.

    Inputs that are NumPy arrays become Arrays before the clock starts. `tolerance` is the difference from
    NumPy that a result may show, relative to its largest value. With 0, the results must be equal.
    """

    def __init__(self, name, function, *inputs, tolerance=0):
        self.name, self.function, self.inputs, self.tolerance = name, function, inputs, tolerance


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype, copy=False)


def integers(high, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, *shape]).integers(high, size=shape, dtype=dtype)


def all_cases(families=FAMILIES):
    for family in families:
        yield from import_module(f"{__name__}.{family}").cases()
