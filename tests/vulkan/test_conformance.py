"""A sample of the built-in ops. With `EXHAUSTIVE=1`, it is all of `kernelbay check vulkan`."""

import numpy as np
import pytest

from kernelbay._contract.ops import CATALOG
from kernelbay.plugin import DTYPES
from kernelbay.testing import check
from support.sampling import EXHAUSTIVE, check_pairs, one_op_of_each_family
from vulkan.variants import variant

LISTED = [dtype.name for dtype in DTYPES if dtype != np.float16]
# Where Slang differs from C: narrow integers, large unsigned constants, doubles and structs.
OTHERS = [
    ("argmax", "int8"),
    ("sum", "uint8"),
    ("max", "uint64"),
    ("softmax", "float64"),
    ("fft", "complex128"),
]


def test_memory_ordering_the_dialect_and_one_op_of_each_family_pass(vulkan, shaders, capfd):
    report = check(vulkan, ops=one_op_of_each_family() or ["add"], dtypes=["float32"], quick=True)
    assert report.ok, report
    assert len(list(shaders.iterdir())) > 10
    assert capfd.readouterr() == ("", "")


def test_the_dtypes_that_slang_treats_otherwise_than_c_pass(vulkan):
    assert [dtype.name for dtype in vulkan.capabilities.dtypes] == LISTED
    report = check_pairs(vulkan, [(CATALOG[name], np.dtype(dtype)) for name, dtype in OTHERS])
    assert report.ok, report


@pytest.mark.parametrize("dtype", LISTED if EXHAUSTIVE else ["float32"])
def test_the_large_cases_pass(vulkan, dtype):
    report = check(vulkan, ops=None if EXHAUSTIVE else ["sum", "fused_loops"], dtypes=[dtype])
    assert report.ok, report


def test_a_device_without_doubles_lists_none_and_passes(shaders):
    with variant(shaderFloat64=0) as (device, _):
        assert not {"float64", "complex128"} & {dtype.name for dtype in device.capabilities.dtypes}
        report = check(device, ops=None if EXHAUSTIVE else ["erf"], dtypes=["float32"], quick=True)
    assert report.ok, report
    double = np.array([3 << 16 | 22, 64], np.uint32)  # OpTypeFloat, and two words later its width
    for path in shaders.iterdir():
        words = np.fromfile(path, np.uint32)
        assert not np.any((words[:-2] == double[0]) & (words[2:] == double[1]))
