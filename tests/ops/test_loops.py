"""The op `fused_loops`: its signature, its cost and its host version."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from kernelbay._dispatch.dry_run import bind
from kernelbay._ops import loops_host
from kernelbay._ops.checks.comparison import compare
from kernelbay._ops.loops import FUSED_LOOPS
from kernelbay.plugin import DTYPES, Access, ArraySpec, LoopNest, Step

FLOAT = np.dtype(np.float32)


def pairwise(n, op="exp"):
    """The call of `op(x[:, None] - x).sum(axis=1)`."""
    reads = Access(0, 0, (1, 0)), Access(0, 0, (0, 1))
    steps = Step("subtract", (0, 1), FLOAT), Step(op, (2,), FLOAT), Step("sum", (3,), FLOAT)
    nest, spec = LoopNest((n, n), 1, reads, steps, ((4, Access(0, 0, (1, 0))),)), ArraySpec((n,), FLOAT)
    return FUSED_LOOPS.signature(spec, nests=(nest,), results=(spec,))


def check_host_version(cases):
    checks = FUSED_LOOPS.checks()
    for case in cases:
        signature, operands = bind(checks.function, case.args, case.options)
        compare(checks, case, list(FUSED_LOOPS.host(signature.call, *operands)))


@pytest.mark.parametrize("block", [150, loops_host._BLOCK_POINTS])
def test_the_host_version_agrees_with_the_references_in_blocks_of_any_size(block, monkeypatch):
    monkeypatch.setattr(loops_host, "_BLOCK_POINTS", block)
    for dtype in DTYPES:
        check_host_version(FUSED_LOOPS.checks().cases(np.random.default_rng(0), dtype))


def test_the_host_version_passes_the_large_cases():
    check_host_version(FUSED_LOOPS.checks().large_cases(np.random.default_rng(0), FLOAT))


def test_the_host_version_never_stores_a_broadcast_that_is_only_reduced():
    x = np.linspace(0, 1, 2000, dtype=FLOAT)
    tracemalloc.start()
    try:
        sums = FUSED_LOOPS.host(pairwise(x.size), x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(sums, np.exp(x, dtype=float) * np.exp(-x, dtype=float).sum(), rtol=1e-5)
    assert peak < x.size * x.nbytes / 8


def test_the_cost_counts_each_step_at_every_point():
    assert FUSED_LOOPS.cost(pairwise(100, "abs")).flops == 3 * 100 * 100
    assert FUSED_LOOPS.cost(pairwise(100, "exp")).flops > 10 * 100 * 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (4, 0)}, "can't loop over"),
        ({"row_axes": 0}, "reductions and rows go together"),
        ({"reads": (Access(0, 1, (1, 0)), Access(0, 0, (0, 1)))}, "leaves its operand"),
        ({"reads": (Access(0, 2, (-1, 0)), Access(0, 0, (0, 1)))}, "leaves its operand"),
        ({"writes": ((4, Access(0, 0, (2, 0))),)}, "leaves its operand"),
        ({"writes": ((3, Access(0, 0, (1, 0))),)}, "varies along it"),
        ({"shape": (3, 4)}, r"would write \[3\] elements"),
    ],
)
def test_a_nest_that_breaks_the_contract_is_refused(change, message):
    call = pairwise(4)
    nest = replace(call.options["nests"][0], **change)
    with pytest.raises(ValueError, match=message):
        FUSED_LOOPS.signature(*call.inputs, nests=(nest,), results=call.outputs)
