import numpy as np

from support.array_api import compare


def check(device, rng):
    compare("arange", 2**62, 2**62 + 9001 * 3, 3, device=device)
    compare("linspace", 1j, 7 - 2j, 9001, dtype=np.dtype("complex64"), device=device)
