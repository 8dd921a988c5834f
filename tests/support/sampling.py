"""A fixed sample of ops and dtypes, because compiling the portable kernels for every pair takes too long.

With `EXHAUSTIVE=1`, which `make test-exhaustive` sets, the sample is everything.
"""

import copy
import dataclasses
import os
import warnings
from collections import defaultdict

import numpy as np

import kernelbay as kb
from kernelbay._contract.checks import Case
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._ops import maths
from kernelbay.plugin import Capabilities
from kernelbay.testing import Report, _op_checks
from kernelbay_portable.ops import kernel_for
from support import exact

EXHAUSTIVE = os.environ.get("EXHAUSTIVE") == "1"

LOOPS = ("add", "sqrt", "where", "astype", "fused")
"""The other elementwise ops differ from these only in the expression within the loop."""
MATHS = {op.name for op in vars(maths).values() if isinstance(op, Op)}
CHECKED_TOGETHER = exact.CHECKED_TOGETHER | MATHS - {"pow", "erf"}
"""Tests that compile a kernel for each op leave these to `support.exact` and to ops/test_maths.py."""
IN_EVERY_DTYPE = ("add", "astype")
IN_FEW_DTYPES = {"fused_loops": ("float32", "complex128")}
"""Its kernels take long to compile, so portable/test_fused_loops.py puts other dtypes together in one."""


def sample(dtypes, *, expressions=True, each_kind=True):
    """Return (op, dtype) pairs with each op in each kind of dtype, and each dtype in each family of ops.

    The portable kernels choose their code by the kind, and their types by the dtype. An elementwise op that
    is not one of `LOOPS` keeps only its cases of one layout, or is left out without `expressions`. Without
    `each_kind`, one dtype is enough for an op. The ops in `CHECKED_TOGETHER` are left out.
    """
    ops, dtypes = [op for op in CATALOG.values() if op.checks], list(map(np.dtype, dtypes))
    if EXHAUSTIVE:
        return [(op, dtype) for op in ops for dtype in dtypes]
    families = defaultdict(list)
    for op in ops:
        is_expression = op._elementwise and op.name not in LOOPS
        if (is_expression and not expressions) or op.name in CHECKED_TOGETHER:
            continue
        choices = defaultdict(list)
        for dtype in dtypes:
            if dtype.name in IN_FEW_DTYPES.get(op.name, [dtype.name]) and (kernel := _kernel(op, dtype)):
                family = op.name if op.name in IN_EVERY_DTYPE else type(kernel)
                choices[family, each_kind and dtype.kind].append(dtype)
        for (family, _), own in choices.items():
            families[family, *own].append(_in_one_layout(op) if is_expression else op)
    return [
        (members[turn % len(members)], own[turn % len(own)])
        for (_, *own), members in families.items()
        for turn in range(max(len(members), len(own)))
    ]


def one_op_of_each_family():
    """Return the names of ops that between them use every kind of portable kernel, or `None` for all."""
    families = {type(_kernel(op, dtype)): op.name for op, dtype in sample(["float32"], expressions=False)}
    return None if EXHAUSTIVE else list(families.values())


def _kernel(op, dtype):
    try:
        return kernel_for(op.name, op.typical(dtype).dtypes, Capabilities())
    except TypeError:  # the op has no meaning for this dtype
        return None


def _in_one_layout(op):
    """Keep the cases whose operands are arrays of one shape. As single rows, they aren't tried as views."""
    checks = op.checks()

    def cases(rng, dtype):
        for case in checks.cases(rng, dtype):
            if len({np.shape(x) for x in case.args}) == 1 and np.ndim(case.args[0]):
                yield Case(tuple(x.reshape(1, x.size) for x in case.args), case.options)

    narrowed = copy.copy(op)  # `dataclasses.replace` would make this the public function's op
    object.__setattr__(narrowed, "checks", lambda: dataclasses.replace(checks, cases=cases))
    return narrowed


def check_pairs(spec, pairs, *, quick=True):
    """Run the conformance suite's cases for some ops and dtypes."""
    report, device = Report(), kb.device(spec)
    with kb.use(device, fallback="error"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        for op, dtype in pairs:
            _op_checks.check_op(report, device, op, dtype, quick=quick)
    return report
