"""The suite passes on real devices, and fails on backends that are broken on purpose."""

import ctypes

import numpy as np
import pytest

from kernelbay import testing
from kernelbay._contract.ops import CATALOG
from kernelbay._registry.lookup import all_ops
from support.devices import pocl_device
from support.processes import json_from
from support.sampling import CHECKED_TOGETHER, EXHAUSTIVE, IN_EVERY_DTYPE, check_pairs, sample
from support.toy import CountingRuntime, LazyRuntime, StridedToy

# Here the libraries' ops run only in float32, as their own tests choose the other dtypes that matter to them.
OPS = None if EXHAUSTIVE else list(CATALOG.values())


def test_the_cpu_conforms_on_the_small_cases_of_every_dtype():
    # `fused_loops` compiles even its smallest cases, and has float32 and int16 in the next two tests.
    report = testing.check("cpu", ops=OPS and [op for op in OPS if op.name != "fused_loops"], quick=True)
    assert report.ok, report


def test_the_cpu_conforms_in_float32():
    report = testing.check("cpu", dtypes=["float32"])
    assert report.ok, report


@pytest.mark.slow
def test_the_cpu_conforms_in_dtypes_that_take_other_routes():
    report = testing.check("cpu", ops=OPS, dtypes=["int16", "float16", "complex64"])
    assert report.ok, report


def test_pocl_conforms_in_float32():
    ops = [op for op in all_ops() if op._traits.kernel in (None, op.name) and op.name not in CHECKED_TOGETHER]
    report = testing.check(pocl_device(), ops=None if EXHAUSTIVE else ops, dtypes=["float32"])
    assert report.ok, report
    assert report.passed > 200


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_pocl_conforms_in_the_other_dtypes():
    """tests/opencl/test_runtime.py has bool, int16 and complex64."""
    pairs = sample(["uint8", "uint64", "float64", "complex128"])
    pairs += [
        (op, dtype)
        for op, dtype in sample(["int8", "int32", "int64", "uint16", "uint32"])
        if EXHAUSTIVE or op.name in IN_EVERY_DTYPE
    ]
    report = check_pairs(pocl_device(), pairs)
    assert report.ok, report
    assert report.passed > len(pairs)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_backend_with_a_few_ops_passes_and_the_rest_is_counted(toy, lazy):
    report = testing.check(toy(lazy=lazy).device, dtypes=["float32", "int16"], quick=True)
    assert report.ok, report
    assert report.unsupported > report.passed > 0


def overrun(a, b, out):
    np.add(a, b, out)
    if out.size == 1031:  # the pool's rounding keeps this within the allocation
        ctypes.memset(out.ctypes.data + out.nbytes, 0, 1)


def scribble(a, b, out):
    np.add(a, b, out)
    a[...] = 0


def in_two_passes(a, b, out):
    out[...] = b
    np.add(out, a, out)


class IgnoresOffsets(CountingRuntime):
    def copy(self, stream, target, source):
        super().copy(stream, target._replace(offset=0), source)


class NeverWaits(LazyRuntime):
    def wait(self, stream, event):
        pass


class ReadsTheHostLate(LazyRuntime):
    def upload(self, stream, target, data):
        stream.append(lambda: CountingRuntime.upload(self, stream, target, data))


@pytest.mark.parametrize(
    ("traits", "finding"),
    [
        ({"functions": {}}, "supports no op"),
        ({"functions": {"add": np.subtract}}, "values are wrong"),
        ({"functions": {"exp": lambda x, out: np.exp(x.astype(np.float16), out)}}, "values are wrong"),
        ({"functions": {"maximum": np.fmax}}, "not np.float32(nan)"),
        ({"functions": {"add": overrun}}, "wrote outside"),
        ({"functions": {"add": scribble}}, "an input"),
        ({"functions": {"add": in_two_passes}}, "values are wrong"),
        ({"functions": {"add": lambda *operands: 1 / 0}}, "ZeroDivisionError"),
        ({"refuses": lambda call: "never"}, "every case was refused"),
        ({"runtime": IgnoresOffsets}, "went astray"),
        ({"lazy": True, "runtime": NeverWaits}, "read too early"),
        ({"lazy": True, "runtime": ReadsTheHostLate}, "after the call had returned"),
        ({"languages": ["portable"]}, "has no compiler"),
    ],
)
def test_a_broken_backend_fails_even_with_a_fallback(toy, configure, traits, finding):
    configure(fallback="allow")
    report = testing.check(
        toy(**traits).device, ops=["add", "exp", "maximum"], dtypes=["float32"], quick=True
    )
    assert any(finding in failure for failure in report.failures), report


def ignores_signs(a, b, out):
    np.add(a, b, out)
    if min(out.strides, default=0) < 0:
        out[...] = out[::-1].copy()


def ignores_transposes(a, b, out):
    np.add(a if a.strides[-1:] == (a.itemsize,) else a.ravel("K").reshape(a.shape), b, out)


def fills_the_padding(a, b, out):
    np.add(a, b, out)
    if out.ndim == 2 and out.strides[0] > out.shape[1] * out.itemsize > 0:
        ctypes.memset(out.ctypes.data + out.shape[1] * out.itemsize, 0, 1)


def rounds_the_offset(a, b, out):
    np.add(a, b, out)
    if out.flags.c_contiguous and out.ctypes.data % 8:
        out[...] = np.roll(out, 1)


@pytest.mark.parametrize(
    ("add", "finding"),
    [
        (np.add, None),
        (ignores_signs, "on views with reversed steps of 2"),
        (ignores_transposes, "on views with transposed axes"),
        (fills_the_padding, "on views with padded rows: the kernel wrote outside"),
        (rounds_the_offset, "on views with an offset"),
    ],
)
def test_a_kernel_that_claims_to_take_strides_is_held_to_it(toy, add, finding):
    device = toy(kind=StridedToy, functions={"add": add}).device
    report = testing.check(device, ops=["add"], dtypes=["float32"], quick=True)
    assert any(finding in failure for failure in report.failures) if finding else report.ok, report


def test_a_missing_device_fails():
    assert "No device matches" in testing.check("nothing").failures[0]


def test_a_program_that_checks_nothing_loads_no_cases():
    program = """
        kb.add([1.0], [2.0], device="cpu")
        report([name for name in sys.modules if name.startswith("kernelbay._ops.checks.")])
    """
    assert json_from(program, KERNELBAY_DISABLE="opencl,cuda") == []
