"""The library on a CPU that can't compile."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay_array_api import plugin
from support.array_api import compare, random_values
from support.processes import NO_DRIVERS, json_from

ONE_OPERAND = """prod var argmin count_nonzero any all cumulative_sum cumulative_prod linalg.vector_norm
sort argsort""".split()  # noqa: SIM905


def test_every_op_takes_large_calls_with_no_fallback(configure):
    configure(cpu={"jit": False})
    rng, cpu = np.random.default_rng(0), kb.device("cpu")
    x = random_values(rng, (130, 131), "float64", low=0.5, high=1.5)
    indices, options = rng.integers(4, size=x.shape), {"device": cpu, "rng": rng, "rtol": 1e-12}
    with kb.profile() as profile:
        for name in ONE_OPERAND:
            compare(name, x, axis=0, **options)
        compare("sum", x.astype(np.float32), axis=0, dtype=x.dtype, **options)
        compare("vecdot", x, x, **options)
        compare("take_along_axis", x, indices, **options)
        compare("searchsorted", np.sort(x[0]), x, **options)
        compare("isin", indices, np.int64([1, 3]), **options)
        compare("nonzero", indices, **options)
        compare("repeat", x, indices.ravel(), **options)
        compare("unique_all", indices, **options)
        compare("arange", x.size, **options)
    with_kernels = {op.name for op in plugin.kernelbay_ops() if not op.runs_on_host}
    assert with_kernels <= {event.name for event in profile.events}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["take_along_axis(x, x)", "nonzero(x + 1)[0]"])
def test_the_call_that_finds_numba_broken_is_answered(name, tmp_path):
    (tmp_path / "numba.py").write_text("raise OSError('a broken LLVM')")
    code = f"import kernelbay_array_api as xp; x = xp.asarray(np.arange(20_000)); report(int(xp.{name}[-1]))"
    assert json_from(code, PYTHONPATH=tmp_path, KERNELBAY_CACHE_DIR=tmp_path, **NO_DRIVERS) == 19_999
