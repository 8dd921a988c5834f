"""Wherever NumPy may stand in on a named device, it gives the compiled kernel's bits."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._dispatch.dry_run import bind
from kernelbay_cpu.compiler.placeholders import supplier
from kernelbay_cpu.ops.table import KERNELS

SIZE = 600 * 1024


def values(dtype, seed=0):
    """Ordinary numbers, any bits at all, and every pair of the special values."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    x = rng.integers(0, 256, SIZE * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind == "f":
        x[: SIZE // 2] = rng.normal(0, 50, SIZE // 2)
        special = [0.0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal, 0.5, 2.5]
        x[:64] = np.tile(special, 8) if seed else np.repeat(special, 8)
    return x.reshape(600, 1024)


@kb.fuse
def formula(a, b):
    return kb.where(a < b, kb.sqrt(kb.abs(a * b + a)), -(a - b) / b)


def indices():
    return np.random.default_rng(2).integers(0, 600, 600)


def ordinary():
    return np.random.default_rng(3).normal(0, 50, (600, 1024)).astype("f")


SAME = {
    "a formula of exact steps": lambda: (formula, [values("f"), values("f", 1)], {}),
    "division": lambda: (kb.divide, [values("d"), values("d", 1)], {}),
    "float division that rounds down": lambda: (kb.floor_divide, [values("f"), values("f", 1)], {}),
    "a remainder of floats": lambda: (kb.remainder, [values("d"), values("d", 1)], {}),
    "a product that wraps": lambda: (kb.multiply, [values("h"), values("h", 1)], {}),
    "a power that wraps": lambda: (kb.pow, [values("h"), values("h", 1)], {}),
    "a maximum of integers": lambda: (kb.maximum, [values("h"), values("h", 1)], {}),
    "a sum of integers": lambda: (kb.sum, [values("h")], {"axis": 1}),
    "a mean of integers": lambda: (kb.mean, [values("i")], {}),
    "argmax": lambda: (kb.argmax, [values("f")], {"axis": 0}),
    "a transposed copy": lambda: (kb.negative, [values("f").T], {}),
    "gather": lambda: (kb.gather, [values("f"), indices()], {}),
    "scatter": lambda: (kb.scatter, [values("f"), indices(), values("f", 1)], {}),
    "scatter that adds": lambda: (kb.scatter, [ordinary(), indices(), values("f", 1)], {"reduce": "add"}),
    "dropout": lambda: (kb.dropout, [values("f")], {"p": 0.3, "seed": 5}),
    "quantize": lambda: (kb.quantize, [values("f"), np.float32(0.7), 3], {}),
    "dequantize": lambda: (kb.dequantize, [values("b"), np.float32(0.7), 3], {}),
    "pooling of integers": lambda: (kb.max_pool2d, [values("B").reshape(1, 6, 100, 1024), 3], {}),
    "a small filter": lambda: (kb.correlate, [ordinary()[:90, :90].copy(), ordinary()[:5, :5].copy()], {}),
}
DIFFERENT = {
    "exp": lambda x: (kb.exp, [x], {}),
    "a formula with a series": lambda x: (kb.fuse(lambda a: kb.tanh(a) + 1), [x], {}),
    "a formula that casts to integers": lambda x: (kb.fuse(lambda a: (a + 1).astype("i")), [x], {}),
    "the sign of a NaN that a step makes": lambda x: (kb.fuse(lambda a: kb.signbit(a / a)), [x], {}),
    "a maximum of floats": lambda x: (kb.maximum, [x, x], {}),
    "a sum of floats": lambda x: (kb.sum, [x], {}),
    "a mean of wide integers": lambda x: (kb.mean, [x.astype("i8")], {}),
    "a mean whose sum may pass 2 ** 53": lambda x: (kb.mean, [np.zeros(2**21 + 1, "i")], {}),
    "a large filter": lambda x: (kb.correlate, [x, x[:3, :3]], {}),
    "softmax": lambda x: (kb.softmax, [x], {}),
    "fft": lambda x: (kb.fft, [x], {}),
}


def claims_same_bits(function, args, options):
    call = bind(function, args, options).signature.call
    return KERNELS[call.op].matches_stand_in(call)


def bits(result):
    return (
        np.where(np.isnan(result), result.dtype.type(np.nan), result) if result.dtype.kind == "f" else result
    )


@pytest.mark.parametrize("name", SAME)
def test_numpy_gives_the_kernels_bits_where_that_is_claimed(name):
    function, args, options = SAME[name]()
    assert claims_same_bits(function, args, options)
    asked = []
    token = supplier.set(lambda variant: asked.append(variant) or variant.load() or variant.compile())
    try:
        compiled = function(*args, **options, device="cpu")
    finally:
        supplier.reset(token)
    assert asked
    kb.configure(cpu={"jit": False})
    with np.errstate(all="ignore"):
        plain = function(*args, **options, device="cpu")
    assert bits(compiled).tobytes() == bits(plain).tobytes()


@pytest.mark.parametrize("name", DIFFERENT)
def test_nothing_is_claimed_where_the_order_or_the_method_shows(name):
    assert not claims_same_bits(*DIFFERENT[name](ordinary()))
