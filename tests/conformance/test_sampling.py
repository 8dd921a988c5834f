"""The sample that stands for every op in every dtype."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._contract.ops import CATALOG
from kernelbay.plugin import DTYPES
from support import sampling
from support.devices import pocl_device
from support.sampling import CHECKED_TOGETHER


@pytest.fixture
def pairs(monkeypatch):
    monkeypatch.setattr(sampling, "EXHAUSTIVE", False)
    return {(op.name, dtype) for op, dtype in sampling.sample(DTYPES)}


def test_every_op_is_sampled_in_each_kind_of_dtype_that_it_runs_in(pairs):
    device = pocl_device()
    ops = [name for name, op in CATALOG.items() if op.function and name in kb._PUBLIC]
    ops = set(ops) - CHECKED_TOGETHER
    offered = {(name, d.kind) for name in ops for d in DTYPES if d != np.float16 and device.supports(name, d)}
    assert len(offered) > 150
    assert offered - {(name, dtype.kind) for name, dtype in pairs} == set()


@pytest.mark.parametrize("family", [["add"], ["astype"], ["matmul"], ["sum", "mean", "max", "min", "argmax"]])
def test_every_dtype_is_sampled_in_a_family(pairs, family):
    assert {dtype for name, dtype in pairs if name in family} == set(DTYPES) - {np.dtype(np.float16)}
