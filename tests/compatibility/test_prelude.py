"""A backend with the first release's prelude still gets every op of that release from the portable plugin."""

import contextlib
import operator

import numpy as np
import pytest
import scipy.ndimage

import kernelbay as kb
import kernelbay.testing
from compatibility.dialect import collecting, errors_in
from compatibility.v1 import kernelbay_bare
from compatibility.v1.calls import calls

SHAPES = {
    "gpu": {
        "info": {"kind": "gpu"},
        "local_memory": 48 << 10,
        "max_workgroup_size": 256,
        "compute_units": 16,
    },
    "cpu": {"info": {"kind": "cpu"}, "vector_width": 8, "compute_units": 2},
}


def use_operators(device, dtype):
    x = kb.asarray(np.ones((70, 70), dtype), device=device)
    x[::2] = x.T[1::2].astype(np.int16)
    names = {"f": "pow floordiv mod", "c": "pow"}.get(np.dtype(dtype).kind, "pow floordiv mod and_ or_ xor")
    with np.errstate(all="ignore"):
        for name in names.split():
            getattr(operator, name)(x, x)
    kb.fuse(lambda x: kb.where(abs(x) > 1, x**3, abs(x) ** 0.5))(x)


@pytest.mark.parametrize(
    ("shape", "dtypes"), [("gpu", ["float32", "complex64", "int32"]), ("cpu", ["float64", "uint8"])]
)
def test_the_kernels_of_the_released_ops_use_only_the_released_dialect(shape, dtypes, tmp_path):
    with collecting(**SHAPES[shape]) as (device, sources):
        for dtype in dtypes:
            for op, args, kwargs in [*calls(dtype), *calls(dtype, 130)]:
                with contextlib.suppress(*[TypeError] * (dtype == "complex64")):  # some ops are only real
                    getattr(kb, op)(*args, **kwargs, device=device)
            use_operators(device, dtype)
    assert len(sources) > 57
    assert errors_in(sources, tmp_path) == ""


@pytest.mark.parametrize("shape", SHAPES)
def test_so_do_the_loops_of_whole_fused_functions(shape, tmp_path):
    with collecting(**SHAPES[shape]) as (device, sources):
        x = kb.asarray(np.ones((70, 70), np.float32), device=device)
        kb.fuse(lambda x: (kb.exp(x - x.max(axis=1, keepdims=True)).sum(axis=1), x.argmax(axis=1)))(x)
        kb.fuse(lambda x: x[1:] - x[:-1])(x)
    assert sum("kb_fused_loops" in str(source) for source in sources) >= 2
    assert errors_in(sources, tmp_path) == ""


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_so_do_those_of_later_ops_in_every_conformance_case(shape, tmp_path):
    with collecting(**SHAPES[shape]) as (device, sources):
        kernelbay.testing.check(device, ops=[])
        not_kernels = set(sources)  # the suite's own tests of the compiler, one of which must not compile
        ops = [name for name in kb.__all__ if is_offered(device, name)]
        kernelbay.testing.check(device, ops=ops, dtypes=["float32", "int32"])  # fails, as nothing is computed
    sources -= not_kernels
    assert len(sources) > 57
    assert errors_in(sources, tmp_path) == ""


def is_offered(device, name):
    try:
        return device.supports(name)
    except ValueError:
        return False


@pytest.mark.parametrize(
    "expression",
    ["pow(*x, *x)", "floor(*x)", "erf(*x)", "min(*x, 1)", "KB_ATOMIC_ADD(x, 1)", "KB_WARP", "(uint)1"],
)
def test_a_name_beyond_the_released_dialect_is_found(expression, tmp_path):
    source = "KB_KERNEL void planted(KB_GLOBAL float* x) { *x = %s; }"
    assert errors_in([source % "fmin(sqrt(*x), KB_GLOBAL_ID(0))"], tmp_path) == ""
    assert "error" in errors_in([source % expression], tmp_path)


@pytest.fixture
def bare():
    kb.register(kernelbay_bare, "bare")
    yield kb.device("bare")
    kb.unregister("bare")


def test_portable_kernels_compile_and_run_behind_the_released_prelude(bare):
    assert [
        op for op, _, _ in calls() if not bare.supports(op, "int8" if op == "dequantize" else "float32")
    ] == []
    host = np.linspace(0.5, 2, 600, dtype=np.float32).reshape(20, 30)
    x, weights = kb.asarray(host, device=bare), host[:3, :3]
    for compute, want in [
        (lambda: kb.fuse(lambda x: kb.tanh(x) * x**2)(x), np.tanh(host) * host**2),
        (lambda: kb.sum(x, axis=1), host.sum(1)),
        (lambda: kb.correlate(x, weights), scipy.ndimage.correlate(host, weights)),
    ]:
        kernelbay_bare.LAUNCHES.clear()
        np.testing.assert_allclose(compute().numpy(), want, rtol=1e-5)
        assert kernelbay_bare.LAUNCHES
    np.testing.assert_allclose((x**1.5).numpy(), host**1.5, rtol=1e-5)
