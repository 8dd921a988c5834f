"""The ops that NumPy's LAPACK runs, on the host whatever the device.

Integers become float64, and float16 is refused, as in NumPy. The costs are the textbook counts of operations
for a square matrix, as multiples of the cube of its side.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from kernelbay.plugin import ArraySpec, Call, Checks, Cost, Op, apply
from kernelbay_array_api._arguments import DType
from kernelbay_array_api._linalg import tall
from kernelbay_cpu import kit

Specs = tuple[ArraySpec, ...]

# OpenBLAS's threads spin for a tenth of a second after their work, and take cores from the kernels that
# follow. So a factorisation of a few milliseconds, which they hardly shorten, must not wake them. One of
# under this many elements doesn't anyway, and would notice the time that limiting them takes.
_LEAST_THREADED, _MOST_SERIAL_FLOPS = 26 * 26, 5e7


def lapack_dtype(name: str, *dtypes: DType) -> DType:
    """Return the dtype of a factorisation of operands with these dtypes."""
    if any(dtype.char == "e" for dtype in dtypes):
        raise TypeError(f"{name} can't take float16, which LAPACK lacks. Convert it to float32 first.")
    return np.result_type(*(dtype if dtype.kind in "fc" else np.float64 for dtype in dtypes))


def check_matrices(name: str, shape: tuple[int, ...], *, square: bool) -> None:
    if len(shape) < 2 or (square and shape[-2] != shape[-1]):
        wanted = "a square matrix" if square else "a matrix"
        raise LinAlgError(f"{name} needs {wanted} or a stack of them, not the shape {shape}")


def _real(dtype: DType) -> DType:
    real: DType = np.finfo(dtype).dtype
    return real


def _same(x: ArraySpec, **options: Any) -> Specs:
    return (x,)


def _det(x: ArraySpec) -> Specs:
    return (ArraySpec(x.shape[:-2], x.dtype),)


def _slogdet(x: ArraySpec) -> Specs:
    return ArraySpec(x.shape[:-2], x.dtype), ArraySpec(x.shape[:-2], _real(x.dtype))


def _eig(x: ArraySpec) -> Specs:
    """The results are always complex, unlike NumPy's, whose dtype depends on the values."""
    dtype = np.promote_types(x.dtype, np.complex64)
    return ArraySpec(x.shape[:-1], dtype), ArraySpec(x.shape, dtype)


def _eigh(x: ArraySpec) -> Specs:
    return ArraySpec(x.shape[:-1], _real(x.dtype)), x


def _qr(x: ArraySpec, mode: str = "reduced") -> Specs:
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr's mode must be 'reduced' or 'complete', not {mode!r}")
    *stack, m, n = x.shape
    k = m if mode == "complete" else min(m, n)
    return ArraySpec((*stack, m, k), x.dtype), ArraySpec((*stack, k, n), x.dtype)


def _svd(x: ArraySpec, full_matrices: bool = True) -> Specs:
    *stack, m, n = x.shape
    k = min(m, n)
    return (
        ArraySpec((*stack, m, m if full_matrices else k), x.dtype),
        ArraySpec((*stack, k), _real(x.dtype)),
        ArraySpec((*stack, n if full_matrices else k, n), x.dtype),
    )


def _solve(a: ArraySpec, b: ArraySpec) -> Specs:
    """Only a `b` with one axis is a vector, as in NumPy 2."""
    mismatch = ValueError(f"solve can't combine matrices of shape {a.shape} with values of shape {b.shape}")
    if b.shape[-2:][:1] != a.shape[-1:]:
        raise mismatch
    try:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise mismatch from None
    return (ArraySpec(stack + b.shape[-2:], a.dtype),)


def _check_rtol(x: ArraySpec, rtol: ArraySpec) -> None:
    stack = x.shape[:-2]
    pairs = zip(rtol.shape[::-1], stack[::-1], strict=False)
    if len(rtol.shape) > len(stack) or any(n not in (1, m) for n, m in pairs):
        raise ValueError(f"rtol has the shape {rtol.shape}, which doesn't broadcast to the stack's {stack}")


def _pinv(x: ArraySpec, rtol: ArraySpec) -> Specs:
    _check_rtol(x, rtol)
    return (ArraySpec((*x.shape[:-2], x.shape[-1], x.shape[-2]), x.dtype),)


def _matrix_rank(x: ArraySpec, rtol: ArraySpec, dtype: Any = np.int64) -> Specs:
    _check_rtol(x, rtol)
    return (ArraySpec(x.shape[:-2], np.dtype(dtype)),)


def _rank_on_host(x: Any, rtol: Any, dtype: Any = None) -> Any:
    values = np.linalg.svdvals(x)
    return np.count_nonzero(values > rtol[..., None] * values[..., :1], axis=-1)


def _blas_threads(call: Call, cost: Callable[[Call], Cost]) -> AbstractContextManager[None]:
    is_brief = (
        math.prod(call.inputs[0].shape[-2:]) >= _LEAST_THREADED and cost(call).flops < _MOST_SERIAL_FLOPS
    )
    return kit.serial_blas() if is_brief else nullcontext()


def _checks(name: str) -> Checks:
    from kernelbay_array_api._linalg import checks

    return checks.factorisation(name)


def _declare(
    name: str,
    results: Callable[..., Specs],
    host: Callable[..., Any],
    cubes: float,
    *,
    square: bool = True,
    second: str | None = None,
) -> Op:
    """`second` says what a second operand is: `"values"` to solve for, or the `"rtol"` of each matrix."""

    def signature(*operands: ArraySpec, **options: Any) -> Call:
        check_matrices(name, operands[0].shape, square=square)
        if second == "rtol":
            if operands[1].dtype.kind == "c":
                raise TypeError(f"{name} needs a real rtol, not one of {operands[1].dtype}")
            dtype = lapack_dtype(name, operands[0].dtype)
            dtypes = [dtype, _real(dtype)]
        else:
            dtypes = [lapack_dtype(name, *(x.dtype for x in operands))] * len(operands)
        inputs = tuple(ArraySpec(x.shape, dtype) for x, dtype in zip(operands, dtypes, strict=True))
        return Call(op.name, inputs, results(*inputs, **options), options)

    def typical(dtype: DType) -> Call:
        if dtype.kind not in "fc":
            raise TypeError(f"{name} converts {dtype} to float64")
        others = {None: [], "values": [ArraySpec((4,), dtype)], "rtol": [ArraySpec((), _real(dtype))]}
        return signature(ArraySpec((4, 4), dtype), *others[second])

    def cost(call: Call) -> Cost:
        x = call.inputs[0]
        work = cubes * x.size * min(x.shape[-2:])
        work += 2 * call.outputs[0].size * x.shape[-1] if second == "values" else 0
        return Cost(work * (4 if x.dtype.kind == "c" else 1))

    def function(*operands: Any, out: Any = None, device: Any = None, **options: Any) -> Any:
        return apply(op, operands, options, out, device)

    def on_host(call: Call, *inputs: Any) -> Any:
        # No op warns of an overflow. NumPy still raises its LinAlgError.
        with np.errstate(all="ignore"), _blas_threads(call, cost):
            return host(*inputs, **call.options)

    op = Op(
        name=f"array_api.{name}",
        function=function,
        signature=signature,
        typical=typical,
        cost=cost,
        host=on_host,
        runs_on_host=True,
        checks=lambda: _checks(name),
    )
    return op


OPS = (
    CHOLESKY := _declare("cholesky", _same, np.linalg.cholesky, 1 / 3),
    DET := _declare("det", _det, np.linalg.det, 2 / 3),
    SLOGDET := _declare("slogdet", _slogdet, np.linalg.slogdet, 2 / 3),
    INV := _declare("inv", _same, np.linalg.inv, 8 / 3),
    SOLVE := _declare("solve", _solve, np.linalg.solve, 2 / 3, second="values"),
    EIG := _declare("eig", _eig, np.linalg.eig, 25),
    EIGVALS := _declare("eigvals", lambda x: _eig(x)[:1], np.linalg.eigvals, 10),
    EIGH := _declare("eigh", _eigh, np.linalg.eigh, 9),
    EIGVALSH := _declare("eigvalsh", lambda x: _eigh(x)[:1], np.linalg.eigvalsh, 4 / 3),
    QR := _declare("qr", _qr, tall.qr, 8 / 3, square=False),
    SVD := _declare("svd", _svd, tall.svd, 21, square=False),
    SVDVALS := _declare("svdvals", lambda x: _svd(x)[1:2], np.linalg.svdvals, 8 / 3, square=False),
    PINV := _declare("pinv", _pinv, np.linalg.pinv, 23, square=False, second="rtol"),
    MATRIX_RANK := _declare("matrix_rank", _matrix_rank, _rank_on_host, 8 / 3, square=False, second="rtol"),
)
