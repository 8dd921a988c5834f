"""The generated kernels of `fused_loops`. The conformance suite has their basic cases."""

import re

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._ops.loops import FUSED_LOOPS
from kernelbay.plugin import DTYPES, Access, ArraySpec, Capabilities, LoopNest, Step, apply
from kernelbay_portable.nests import forms
from kernelbay_portable.nests.threads import threads_source
from kernelbay_portable.ops.fused_loops import FusedLoops
from portable import nests
from portable.test_dialect import breaches
from portable.variants import CRAMPED, GPU, SINGLE, VARIANTS, variant
from support.sampling import EXHAUSTIVE

FLOAT = np.dtype(np.float32)
LENGTHS = [(2, 2), (300, 3), (15, 16), (16, 15), (17, 255), (257, 17), (3, 257), (9, 4097), (2, 70_001)]


@pytest.mark.parametrize(("name", "kernels"), [("usual-gpu", 1), ("wide", 2)])
def test_rows_of_any_length_share_their_kernels_and_a_few_long_ones_are_cut_into_parts(name, kernels, rng):
    with variant(f"rows-{name}", **VARIANTS[name]) as (device, plugin), kb.use(device, fallback="error"):
        for shape in LENGTHS:
            plugin.launches.clear()
            nests.softmax(rng, shape).check(device, 1e-5)
            assert len(plugin.launches) == (3 if shape[1] > 70_000 else 1), shape
    assert len(plugin.sources) == kernels


@pytest.mark.slow
def test_sums_neither_drift_nor_lose_an_infinity_and_equal_values_give_the_first_position(shaped):
    x = np.full((4, 1 << 18), 0.1, FLOAT)
    x[1, 5], x[2], x[3, [70_000, 200_000]] = np.inf, -np.inf, np.nan
    for rows in x, np.resize(x[0], (64, 40_000)):  # a CPU takes the first in parts, and the second whole
        nest = nests.Nest(rows.shape, 1)
        value = nest.read(lambda size, rows=rows: rows, (0, 1))
        for op in "sum", "argmax":
            nest.write(nest.step(op, value), (0,))
        sums, positions = apply(FUSED_LOOPS, nest.inputs, nest.options(), None, shaped)
        np.testing.assert_allclose(sums, rows.sum(axis=1, dtype=float), rtol=4e-7)
        np.testing.assert_array_equal(positions, rows.argmax(axis=1))


def periodic_difference(m, n):
    """The options of `roll(x, 1, 0) - roll(x, 1, 1)`, whose thin pieces have only one axis."""

    def piece(shape, strides, row, column):
        above, left = (row - 1) % m * n + column, row * n + (column - 1) % n
        reads, write = (
            (Access(0, above, strides), Access(0, left, strides)),
            Access(0, row * n + column, strides),
        )
        return LoopNest(shape, 0, reads, (Step("subtract", (0, 1), FLOAT),), ((2, write),))

    edges = piece((1,), (0,), 0, 0), piece((n - 1,), (1,), 0, 1), piece((m - 1,), (n,), 1, 0)
    return {"nests": (*edges, piece((m - 1, n - 1), (n, 1), 1, 1)), "results": (ArraySpec((m, n), FLOAT),)}


@pytest.mark.parametrize("name", ["usual-gpu", "wide"])
def test_the_borders_of_a_stencil_use_the_kernel_of_its_interior(name, rng):
    with variant(f"borders-{name}", **VARIANTS[name]) as (device, plugin):
        for shape in (5, 4), (70, 300):
            x = rng.random(shape, FLOAT)
            got = apply(FUSED_LOOPS, [x], periodic_difference(*shape), None, device)
            np.testing.assert_array_equal(got, np.roll(x, 1, 0) - np.roll(x, 1, 1))
    assert (len(plugin.sources), len(plugin.launches)) == (1, 8)


def total_of(count):
    nest = nests.Nest((9,), 0)
    total, *others = [nest.read(lambda size, k=k: np.full(size, k, FLOAT), (0,)) for k in range(count)]
    for other in others:
        total = nest.step("add", total, other)
    nest.write(total, (0,))
    return nest


def test_a_nest_is_refused_only_beyond_the_arguments_that_opencl_promises(shaped):
    kernel = FusedLoops(shaped.capabilities)
    most = max(count for count in range(2, 64) if not kernel.refuses(total_of(count).call()))
    assert most >= 30
    assert "128 arguments" in kernel.refuses(total_of(most + 1).call())
    with kb.use(shaped, fallback="error"):
        total_of(most).check(shaped)


def test_a_step_that_the_device_cannot_compute_is_refused():
    nest = nests.Nest((9,), 0)
    nest.write(
        nest.step("astype", nest.step("astype", nest.read(np.float32, ()), dtype="f8"), dtype="f4"), (0,)
    )
    assert FusedLoops(Capabilities(dtypes=DTYPES)).refuses(nest.call()) is None
    assert "float64" in FusedLoops(Capabilities(dtypes=SINGLE)).refuses(nest.call())


def test_a_device_that_withholds_a_step_gets_no_kernel_for_the_nest(rng):
    with (
        variant("withholding", **GPU, withheld={"float32": ["exp"]}) as (device, _),
        kb.use(device, fallback="error"),
        pytest.raises(kb.NotSupportedError, match="withholds exp"),
    ):
        nests.softmax(rng, (3, 5)).check(device)


@pytest.mark.parametrize(("size", "narrow"), [(1 << 30, True), ((1 << 30) + 1, False)])
def test_indices_have_32_bits_only_while_operands_and_rows_are_small_enough(size, narrow):
    one, each = ArraySpec((1,), FLOAT), Access(0, 0, (0,))
    for length, operand in (size, one), (2, ArraySpec((size,), FLOAT)):
        nest = LoopNest((length,), 1, (each,), (Step("sum", (0,), FLOAT),), ((1, each),))
        call = FUSED_LOOPS.signature(operand, nests=(nest,), results=(one,))
        assert forms.pieces_of(call, (), wide=False)[0].form.narrow == narrow


def test_the_kernel_for_gpus_points_only_to_device_memory_and_has_no_double_unless_asked(rng):
    source = threads_source(forms.pieces_of(nests.softmax(rng, (3, 5)).call(), (1,), wide=False)[0].form, 64)
    assert breaches(source) == []
    assert "double" not in re.sub(r"//.*|#ifdef KB_FLOAT64[^#]*#endif", "", source)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40 if EXHAUSTIVE else 2))
def test_random_nests_equal_the_host_version(shaped, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(forms, "_MOST_IN_32_BITS", 0)
    rng = np.random.default_rng(seed)
    rank, row_axes = [(4, 2), (2, 1), (3, 0), (2, 2), (3, 1), (1, 1), (3, 2)][seed % 7]
    with kb.use(shaped, fallback="error"):
        for largest in 4, 40, 300, 20_000:
            shape = rng.integers(2, 6, rank)
            shape[rng.integers(rank)] = rng.integers(largest // 2, largest)
            nests.random_nest(seed, tuple(shape.tolist()), row_axes).check(shaped)


@pytest.mark.slow
def test_reductions_and_numbers_work_in_every_kind_of_dtype(shaped, rng):
    names = ["bool", "int8", "uint64", "complex64"]
    groups = [names, names[::-1], ["int16", "uint16", "float64", "complex128"], ["int32", "int64", "uint32"]]
    with kb.use(shaped, fallback="error"):
        for group in groups if EXHAUSTIVE else groups[:1]:
            nests.every_dtype(rng, (17, 5), list(map(np.dtype, group))).check(shaped)


@pytest.mark.slow
@pytest.mark.parametrize("name", CRAMPED)
def test_a_device_with_small_blocks_or_no_shared_memory_gets_the_same_answers(name, rng):
    with variant(name, **CRAMPED[name]) as (device, plugin), kb.use(device, fallback="error"):
        for shape, order in ((5, 300), (0, 1)), ((2, 70_001), (0, 1)), ((70, 3000), (1, 0)):
            nests.softmax(rng, shape, order).check(device, 1e-5)
    assert max(plugin.blocks) <= (64,)
