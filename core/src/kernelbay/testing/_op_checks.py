"""Runs the cases that each op declares."""

import itertools
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelbay._array.creation import asarray
from kernelbay._array.csr import Csr
from kernelbay._array.sparse import is_sparse
from kernelbay._base.dtypes import DType, HostArray
from kernelbay._base.errors import NotSupportedError, OutOfMemoryError
from kernelbay._contract.checks import Case, Checks
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.ops import Op
from kernelbay._devices.device import Device
from kernelbay._dispatch.apply import apply
from kernelbay._dispatch.dry_run import bind
from kernelbay._execution.functions import function_plan
from kernelbay._ops.checks.comparison import compare
from kernelbay._registry import routes
from kernelbay.testing._guards import Guarded
from kernelbay.testing._report import Report
from kernelbay.testing._view_checks import ViewChecks


def check_op(
    report: Report, device: Device, op: Op, dtype: DType, *, quick: bool = False, composed: bool = False
) -> None:
    """With `composed`, the op is checked on a device that runs it without a kernel too."""
    if op.checks is None:
        return
    try:
        op.typical(dtype)
    except TypeError:  # the op has no meaning for this dtype
        return
    checks = op.checks()
    seed = zlib.crc32(f"{op.name} {dtype}".encode())
    small = list(checks.cases(np.random.default_rng(seed), dtype))
    if not small:
        return
    if not routes.supports(op, dtype, device._record, composed=composed):
        report._count(device.id, op.name, "unsupported", len(small))
        return
    large = (
        () if quick or checks.large_cases is None else checks.large_cases(np.random.default_rng(seed), dtype)
    )
    ran, views = 0, ViewChecks(device, op, _function(op, checks), partial(compare, checks))
    for number, case in enumerate(itertools.chain(small, large)):
        try:
            with np.errstate(all="ignore"):
                results = _run_case(device, op, checks, case)
                ran += any(spec.size for spec in results)
                views.run(case, results, large=number >= len(small))
        except Exception as error:
            too_large = number >= len(small) and isinstance(error, OutOfMemoryError)
            if too_large or isinstance(error, NotSupportedError):
                report._count(device.id, op.name, "unsupported")
            else:
                report._fail(device.id, op.name, _label(case), error)
                ran += 1
        else:
            report._count(device.id, op.name, "passed")
    # A backend may refuse all loop nests, as the CPU does without `jit`, since their steps then run alone.
    if not ran and op._traits.steps is None:
        report._fail(device.id, op.name, f"it is declared for {dtype}, but every case was refused")


def check_host_version(report: Report, device: Device, op: Op, dtype: DType) -> None:
    """A library's host version answers where its kernels can't, so it must agree with the reference too."""
    if op.checks is None or op.host is None or op.function is None or op._traits.version_for is not None:
        return
    try:
        op.typical(dtype)
    except TypeError:
        return
    checks, topic = op.checks(), f"{op.name} (host version)"
    for case in checks.cases(np.random.default_rng(0), dtype):
        try:
            signature, operands = bind(checks.function or op.function, case.args, case.options)
            call = signature.call
            if not call.outputs or any(spec.size for spec in call.outputs):
                plan = function_plan(
                    op, call, device._open(), routes.Function("host", partial(op.host, call)), None
                )
                with np.errstate(all="ignore"):
                    compare(checks, case, _as_list(plan(operands, None)))
        except Exception as error:
            report._fail(device.id, topic, _label(case), error)
        else:
            report._count(device.id, topic, "passed")


def _run_case(device: Device, op: Op, checks: Checks, case: Case) -> list[ArraySpec]:
    """Run from the host, between guards, and in place. Returns the specs of the results."""
    function = _function(op, checks)
    results = _as_list(function(*case.args, **case.options, device=device))
    compare(checks, case, results)

    def compare_again(others: list[HostArray]) -> None:
        if list(map(_bits, others)) != list(map(_bits, results)):  # the reference is slow on large cases
            compare(checks, case, others)

    inputs = {
        position: Guarded(device, _spec(arg), arg)
        for position, arg in enumerate(case.args)
        if isinstance(arg, np.ndarray) and arg.dtype in device.capabilities.dtypes
    }
    args = [inputs[position].array if position in inputs else arg for position, arg in enumerate(case.args)]
    if args and is_sparse(args[0]):
        args[0] = asarray(args[0], device=device)
    if len(results) == 1:
        out = Guarded(device, _spec(results[0]))
        function(*args, **case.options, out=out.array, device=device)
        compare_again([out.read()])
    else:
        compare_again(_as_list(function(*args, **case.options, device=device)))
    for guarded in inputs.values():
        guarded.expect_unchanged()

    if op._elementwise and 0 in inputs and _spec(case.args[0]) == _spec(results[0]):
        function(*args, **case.options, out=args[0])
        compare_again([inputs[0].read()])
    return list(map(_spec, results))


def _function(op: Op, checks: Checks) -> Callable[..., Any]:
    return checks.function or op.function or partial(_apply, op)


def _apply(op: Op, *operands: Any, out: Any = None, device: Any = None, **options: Any) -> Any:
    return apply(op, operands, options, out, device)


def _as_list(results: Any) -> list[HostArray]:
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]


def _spec(values: HostArray) -> ArraySpec:
    return ArraySpec(values.shape, values.dtype)


def _bits(values: HostArray) -> tuple[ArraySpec, bytes]:
    return _spec(values), values.tobytes()


def _label(case: Case) -> str:
    options = [f"{name}={_brief(value)}" for name, value in case.options.items()]
    return f"({', '.join([*map(_brief, case.args), *options])})"


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{_brief(value[0])}, ...]"
    if callable(value):
        return str(getattr(value, "__name__", value))
    return (
        f"{getattr(value, 'dtype', 'sparse')}{list(value.shape)}"
        if isinstance(value, np.ndarray | Csr)
        else repr(value)
    )
