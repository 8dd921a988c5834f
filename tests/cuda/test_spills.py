"""The kernels of `support.sampling` through the real NVRTC, as far as machine code."""

import re
from collections import defaultdict

import pytest

from cuda_harness import merging
from cuda_harness.running import collect
from support.sampling import EXHAUSTIVE

pytestmark = pytest.mark.slow

ARCHITECTURES = ["sm_75", "sm_90", "sm_120"]
PROPERTIES = re.compile(
    r"properties for \S*?kernel_(\d+)_\S*\s.*? (\d+) bytes spill stores, (\d+) bytes spill"
)


@pytest.fixture(scope="module")
def kernels():
    from kernelbay_cuda.compiler import read_source

    found = collect()
    assert len(found) > 500
    words = ("char", "short", "int", "long long")
    return found + [[read_source("compact.cu"), f"compact<{word}>"] for word in words]


def spills(kernels, arch):
    """Compile the kernels as one program, and describe those that spill."""
    from cupy.cuda import nvrtc

    source = "".join(merging.isolated(text, f"kernel_{index}_") for index, (text, _) in enumerate(kernels))
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        for index, (_, name) in enumerate(kernels):
            nvrtc.addNameExpression(program, f"kernel_{index}_::{name}")
        # hipRTC takes no unmarked function for a device function, so here NVRTC doesn't either.
        nvrtc.compileProgram(program, ["--std=c++17", f"-arch={arch}", "--ptxas-options=-v"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    else:
        rows = [tuple(map(int, row)) for row in PROPERTIES.findall(nvrtc.getProgramLog(program))]
    finally:
        nvrtc.destroyProgram(program)

    assert {index for index, _, _ in rows} == set(range(len(kernels)))
    for index, stores, loads in rows:
        if stores or loads:
            text, name = kernels[index]
            macros = re.findall(r"^#define (?!KB_)(\w+ \w+)$", text, re.MULTILINE)
            yield f"{name} spills {stores} bytes: {macros}"


def share_of(kernels, arch):
    """Return each shape's kernel of the widest dtypes, which needs most registers, and a share of the rest.

    The kernels of a shape come from the same files, and have the same sizes and switches. The rest are a
    quarter of the other kernels, and any that has a line of its own.
    """
    shapes = defaultdict(list)
    for text, name in kernels:
        marks = re.findall(r"^// .*|^#define (?!\w+_IS_|LOWEST|HIGHEST)\w+ \d+$", text, re.MULTILINE)
        shapes[frozenset(marks)].append((text, name))
    widest, others = [], []
    for alike in shapes.values():
        alike.sort(key=lambda kernel: [kernel[0].count(word) for word in ("complex128", "double", "int64")])
        widest.append(alike.pop())
        others += alike
    seen, chosen = {line for text, _ in widest for line in lines_of(text)}, []
    for turn, (text, name) in enumerate(others):
        if turn % 4 == 0 or not lines_of(text) <= seen:
            chosen.append((text, name))
            seen |= lines_of(text)
    return widest + chosen[ARCHITECTURES.index(arch) :: len(ARCHITECTURES)]


def lines_of(text):
    """Lines that differ only in their dtypes and sizes count as the same."""
    return set(re.sub(r"_(bool|u?int|float|complex)\d+|\d{2,}", "", text).splitlines())


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_shape_of_kernel_compiles_with_no_spills(kernels, arch):
    chosen = kernels if EXHAUSTIVE else share_of(kernels, arch)
    spilling = [line for group in merging.groups(chosen) for line in spills(group, arch)]
    assert not spilling, "\n".join(spilling)


def test_a_kernel_that_spills_is_seen_among_others():
    source = """
    extern "C" __global__ void __launch_bounds__(1024, 2) k(double *x) {
        double kept[N];
        _Pragma("unroll") for (int i = 0; i < N; i++) kept[i] = x[i];
        __syncthreads();
        _Pragma("unroll") for (int i = 0; i < N; i++) x[i] = kept[N - 1 - i];
    }"""
    (found,) = spills([(f"#define N {count}\n{source}", "k") for count in (2, 64, 3)], "sm_90")
    assert "N 64" in found
