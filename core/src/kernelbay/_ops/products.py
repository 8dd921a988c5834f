"""`matmul`, as in NumPy, and `sparse_matmul`, as SciPy's `a @ b`.

`matmul`'s kernels get `a` as (*batch, m, k) and `b` as (*batch, k, n), of one dtype and with equally
many batch axes, which broadcast to the option `batch`. The result has (*batch, m, n) elements in the
caller's shape, and is 0 when k is.

`sparse_matmul`'s kernels get a CSR matrix as `indptr` (m + 1), `indices` and `data`, then `b` as
(k, n). The two index arrays are both int32 or both int64, and the core has checked their values.
Within a row, columns may repeat and come in any order.

The tolerances are for varied terms, as in the cases. On any data, `k` terms may cost `k / 2` epsilons more.
"""

import math
from typing import Any

import numpy as np

from kernelbay._array import sparse
from kernelbay._array.types import ArrayLike, DeviceLike, Out
from kernelbay._base.dtypes import DType, canonical
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes, broadcast_shapes
from kernelbay._contract.ops import Cost, Op, Traits
from kernelbay._contract.structure import MatrixProduct
from kernelbay._dispatch.apply import apply
from kernelbay._ops import checks


def matmul(a: ArrayLike, b: ArrayLike, /, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return `a @ b`, batched and broadcast, as `numpy.matmul`.

    >>> kb.matmul([[1, 2], [3, 4]], [1, 10])
    array([21, 43])
    """
    return apply(MATMUL, (a, b), {}, out, device)


def _matmul_signature(a: ArraySpec, b: ArraySpec) -> Call:
    def mismatch() -> ValueError:
        return ValueError(f"matmul can't multiply the shapes {a.shape} and {b.shape}")

    if not a.shape or not b.shape:
        raise mismatch()
    *a_batch, m, k = a.shape if len(a.shape) > 1 else (1, *a.shape)
    *b_batch, rows, n = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    try:
        batch = broadcast_shapes([tuple(a_batch), tuple(b_batch)])
    except ValueError:
        raise mismatch() from None
    if k != rows:
        raise mismatch()
    dtype = canonical(np.result_type(a.dtype, b.dtype))
    inputs = tuple(
        ArraySpec((1,) * (len(batch) - len(own)) + (*own, *matrix), dtype)
        for own, matrix in ((a_batch, (m, k)), (b_batch, (k, n)))
    )
    shape = batch + (m,) * (len(a.shape) > 1) + (n,) * (len(b.shape) > 1)
    return Call("matmul", inputs, (ArraySpec(shape, dtype),), {"batch": batch})


MATMUL = Op(
    name="matmul",
    function=matmul,
    signature=_matmul_signature,
    typical=lambda dtype: _matmul_signature(*[ArraySpec((4, 4), dtype)] * 2),
    cost=lambda call: Cost(2 * call.outputs[0].size * call.inputs[0].shape[-1]),
    structure=MatrixProduct(),
    host=lambda call, a, b: a @ b,
    checks=lambda: checks.products.MATMUL,
    _traits=Traits(role="product"),
)


def sparse_matmul(a: Any, b: ArrayLike, *, out: Out = None, device: DeviceLike = None) -> Any:
    """Return the dense `a @ b` for a SciPy sparse `a`. `asarray(a)` keeps `a` on a device between calls.

    >>> from scipy.sparse import csr_array
    >>> kb.sparse_matmul(csr_array([[0.0, 2.0], [3.0, 0.0]]), [1.0, 10.0])
    array([20.,  3.])
    """
    return sparse.multiply(a, b, out, device)


def _sparse_signature(
    indptr: ArraySpec, indices: ArraySpec, data: ArraySpec, b: ArraySpec, shape: Axes
) -> Call:
    if len(b.shape) not in (1, 2) or b.shape[0] != shape[-1]:
        raise ValueError(f"sparse_matmul can't multiply the shapes {shape} and {b.shape}")
    dtype = canonical(np.result_type(data.dtype, b.dtype))
    inputs = (
        indptr,
        indices,
        ArraySpec(data.shape, dtype),
        ArraySpec((b.shape[0], math.prod(b.shape[1:])), dtype),
    )
    return Call("sparse_matmul", inputs, (ArraySpec(shape[:-1] + b.shape[1:], dtype),))


def _typical_sparse(dtype: DType) -> Call:
    index = np.dtype(np.int32)
    operands = (
        ArraySpec((3,), index),
        ArraySpec((2,), index),
        ArraySpec((2,), dtype),
        ArraySpec((2, 2), dtype),
    )
    return _sparse_signature(*operands, (2, 2))


SPARSE_MATMUL = Op(
    name="sparse_matmul",
    function=sparse_matmul,
    signature=_sparse_signature,
    typical=_typical_sparse,
    cost=lambda call: Cost(2 * call.inputs[2].size * call.inputs[3].shape[1]),
    checks=lambda: checks.products.SPARSE_MATMUL,
)
