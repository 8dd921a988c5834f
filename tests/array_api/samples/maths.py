import numpy as np
from scipy import special

import kernelbay as kb


def check(device, rng):
    def formula(m, erf, x, y):
        return m.pow(abs(x), y) + erf(x) * m.log10(m.hypot(x, y)) + m.asinh(y) * m.logaddexp(x, y)

    x, y = rng.normal(size=(2, 70)).astype(np.float32)
    with kb.use(device, fallback="error"):
        got = kb.fuse(lambda x, y: formula(kb, kb.erf, x, y))(x, y)
    np.testing.assert_allclose(got, formula(np, special.erf, x, y), rtol=1e-5, atol=1e-5)
