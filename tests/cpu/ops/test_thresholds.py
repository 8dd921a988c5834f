"""Each op changes from NumPy to its kernel at the size that the docs give, and is right on both sides."""

import numpy as np
import pytest
from scipy import special

import kernelbay as kb
from kernelbay_cpu.threads import spans


def shaped(*rest):
    return lambda rng, size: rng.standard_normal((size // int(np.prod(rest)), *rest), "f")


def formula(x):
    return x * x - 3 * x


def pooled(x):
    return np.maximum(x[..., 0::2, :], x[..., 1::2, :]).reshape(len(x), 1, 1, -1, 2).max(-1)


def normalised(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)


def reversing(x):
    return np.arange(len(x))[::-1].copy()


CASES = {
    "add": (21_846, shaped(), lambda x: kb.add(x, x), lambda x: x + x),
    "a short row": (1800, shaped(3), lambda x: kb.add(x, x[0]), lambda x: x + x[0]),
    "relu": (1 << 15, shaped(), kb.relu, lambda x: np.maximum(x, 0)),
    "where": (1 << 8, shaped(), lambda x: kb.where(x > 0, x, -x), np.abs),
    "sigmoid": (1 << 8, shaped(), kb.sigmoid, special.expit),
    "sin": (1 << 11, shaped(), kb.sin, np.sin),
    "tanh": (1 << 13, shaped(), kb.tanh, np.tanh),
    "erf": (1 << 8, shaped(), kb.erf, special.erf),
    "a cube": (1 << 11, shaped(), lambda x: kb.pow(x, 3), lambda x: x**3),
    "a formula": (1 << 10, shaped(), kb.fuse(formula), formula),
    "a whole sum": (1 << 13, shaped(), kb.sum, np.sum),
    "a sum of many rows": (1 << 8, shaped(4), lambda x: kb.sum(x, axis=0), lambda x: x.sum(0)),
    "a maximum of each row": (1 << 8, shaped(4), lambda x: kb.max(x, axis=1), lambda x: x.max(1)),
    "argmax": (1 << 10, shaped(32), lambda x: kb.argmax(x, axis=0), lambda x: x.argmax(0)),
    "softmax": (1 << 8, shaped(4), kb.softmax, lambda x: special.softmax(x, 1)),
    "pooling": (1 << 8, shaped(1, 2, 4), lambda x: kb.max_pool2d(x, 2), pooled),
    "batch_norm": (1 << 12, shaped(4), kb.batch_norm, normalised),
    "quantize": (1 << 8, shaped(), lambda x: kb.quantize(x, 0.125), lambda x: np.rint(8 * x)),
    "gather": (1 << 13, shaped(), lambda x: kb.gather(x, reversing(x)), lambda x: x[::-1]),
    "scatter": (1 << 11, shaped(), lambda x: kb.scatter(x, reversing(x), x), lambda x: x[::-1]),
    "roll": (1 << 15, shaped(), lambda x: kb.roll(x, 5), lambda x: np.roll(x, 5)),
    "concatenate": (1 << 14, shaped(), lambda x: kb.concatenate([x, x]), lambda x: np.tile(x, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_an_op_is_compiled_from_its_threshold_and_not_before(name, monkeypatch):
    threshold, make, ours, reference = CASES[name]
    monkeypatch.setattr("kernelbay_cpu.runtime.may_load", lambda large: False)  # as if no kernel were ready
    prepared, real = [], spans.compiled
    monkeypatch.setattr(spans, "compiled", lambda *a, **k: prepared.append(a) or real(*a, **k))
    for size in (threshold - 1, threshold):
        x = make(np.random.default_rng(size), size)
        np.testing.assert_allclose(ours(x), reference(x.astype("d")), 1e-5, 1e-4)
        assert bool(prepared) == (size == threshold)
