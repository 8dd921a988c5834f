"""Rounding, remainders, signs, classes and bits: every device gives NumPy's very answers."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay import testing
from kernelbay_cpu.ops import formulas
from portable.variants import VARIANTS, variant
from support import exact
from support.array_api import ALL, dtypes
from support.devices import pocl_device
from support.exact import assert_same, check_together, pairs
from support.primitives import PRIMITIVES


@pytest.fixture
def compiled(monkeypatch):
    """Whether each launch that the CPU prepares is a compiled loop."""
    made, prepare = [], formulas.prepare

    def watched(*arguments):
        launch = prepare(*arguments)
        made.append(launch is not None)
        return launch

    monkeypatch.setattr(formulas, "prepare", watched)
    return made


@pytest.mark.parametrize(
    "dtype", dtypes(ALL[:-2], "bool", "int8", "uint16", "int32", "int64", "uint64", "float32", "float64")
)
def test_the_cpu_s_compiled_loops_equal_numpy(dtype, compiled):
    check_together(*pairs(dtype), "cpu")
    assert set(compiled) == {True}


@pytest.mark.parametrize("dtype", [*ALL, "float16"])
def test_the_cpu_s_small_calls_equal_numpy(dtype):
    values = np.concatenate(pairs("float32" if dtype == "float16" else dtype, 50))[::17][:250]
    with np.errstate(all="ignore"):
        a, b = values.astype(dtype), values[::-1].astype(dtype)
        for name in exact.BY_KIND[a.dtype.kind]:
            function = getattr(kb, name)
            result = function(*(a, b)[: function.__code__.co_posonlyargcount], device="cpu")
            assert_same(result, exact.answer(name, a, b), (name, a, b))


@pytest.mark.parametrize("dtype", dtypes(ALL[1:-2], "int8", "uint32", "int64"))
def test_the_cpu_divides_by_any_single_number(dtype, compiled):
    a, _ = pairs(dtype, 2000)
    for b in exact.hard_values(a.dtype):
        for name in exact.DIVISIONS:
            assert_same(getattr(kb, name)(a, b.item(), device="cpu"), exact.answer(name, a, b), (name, a, b))
    assert compiled == [True] * (2 if a.itemsize > 2 else 1)  # NumPy's `//` is faster for narrow integers


@pytest.mark.parametrize("dtype", dtypes(ALL, "bool", "int64", "uint8", "float32", "complex64"))
def test_the_portable_kernels_for_cpus_equal_numpy(dtype):
    check_together(*pairs(dtype), pocl_device())


@pytest.mark.parametrize("dtype", dtypes(ALL, "int32", "float64"))
def test_the_portable_kernels_for_gpus_equal_numpy(dtype):
    with variant("usual-gpu", **VARIANTS["usual-gpu"]) as (device, _):
        check_together(*pairs(dtype), device)


def test_the_sign_of_a_complex_number_is_its_direction(device):
    z = np.complex64([0, 3 + 4j, -2, 1e30j, complex(np.inf, 1), complex(1, -np.inf), complex(np.nan, 1)])
    expected = np.complex64([0, 0.6 + 0.8j, -1, 1j, 1, -1j, np.nan])
    np.testing.assert_allclose(kb.sign(z, device=device), expected, rtol=1e-6, strict=True)


def test_integers_divide_as_python_s_do_beyond_the_reach_of_floats():
    a, b = [9, -9, 2**62 + 3] * 200, [-4, 4, -2] * 200
    assert kb.floor_divide(a, b, device="cpu").tolist() == [x // y for x, y in zip(a, b, strict=True)]
    assert kb.remainder(a, b, device="cpu").tolist() == [x % y for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize("name", ["floor", "remainder", "bitwise_and", "bitwise_left_shift", "signbit"])
def test_a_dtype_without_a_meaning_is_refused(name):
    function = getattr(kb, name)
    with pytest.raises(TypeError, match=f"{name} is not defined for complex128"):
        function(*[np.ones(2, complex)] * function.__code__.co_posonlyargcount)


def test_classes_and_logic_are_composed_on_a_backend_of_the_first_ops(toy):
    more = {"not_equal": np.not_equal, "imag": lambda x, out: np.copyto(out, x.imag)}
    device = toy(functions=PRIMITIVES | more).device
    report = testing.check(device, ops=[*exact.CLASSES, *exact.BITWISE], quick=True)
    assert report.ok, report
    assert all(device.supports(name, "complex64") for name in exact.CLASSES)
    assert all(device.supports(name, bool) and not device.supports(name, "int8") for name in exact.BITWISE)
