"""`vecdot` and `vector_norm` on the CPU: NumPy for small or complex calls, and else compiled loops."""

import math
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Kernel, Launch, Runtime
from kernelbay_array_api._cpu import NumPyIfSmall
from kernelbay_array_api._linalg.ops import VECDOT, VECTOR_NORM, is_contiguous
from kernelbay_cpu import kit

# Under this many terms NumPy takes a few microseconds, and OpenBLAS starts no threads for a dot product.
_COMPILED_FROM = 1 << 13

_FOLDS = {2: "product", 1: "sum", math.inf: "max", -math.inf: "min"}
_JOINS = {"product": np.add, "sum": np.add, "max": np.maximum, "min": np.minimum}


class _Fold(NumPyIfSmall):
    def suits_numpy(self, call: Call) -> bool:
        x = call.inputs[0]
        return x.size < _COMPILED_FROM or x.dtype.kind != "f"

    def matches_stand_in(self, call: Call) -> bool:
        return False

    def takes_strides(self, call: Call) -> bool:
        """The loops read a transposed matrix as the matrix that it is a view of, along the other axis."""
        if call.strides is None or self.suits_numpy(call):
            return True
        *inputs, result = call.strides
        terms, shape = call.inputs[0].shape, call.outputs[0].shape
        return is_contiguous(shape, result) and all(
            is_contiguous(terms[::-1], steps[::-1]) and 1 in (terms[0], terms[2]) for steps in inputs
        )

    def compiled(self, runtime: Runtime, call: Call) -> Launch:
        return _compiled(runtime, call)


def _compiled(runtime: Runtime, call: Call) -> Launch:
    from kernelbay_array_api._linalg import loops

    x, order, transposed = call.inputs[0], call.options.get("ord"), call.strides is not None
    outer, length, inner = x.shape[::-1] if transposed else x.shape
    fold = "product" if order is None else _FOLDS[order]
    if inner == 1:
        blocks, kernel = -(-length // loops.ROW_BLOCK), loops.along_rows(x.dtype, fold)
        tasks, scratch = outer * blocks, (loops.LANES, x.dtype)
    else:
        blocks, kernel = -(-length // loops.COLUMN_BLOCK), loops.along_columns(x.dtype, fold)
        tasks, scratch = outer * blocks * -(-inner // loops.STRIP), (loops.STRIP, np.dtype(np.float64))
    run = kit.parallel(runtime, kernel, tasks, nbytes=call.nbytes, scratch=scratch)

    def launch(stream: Any, *operands: Any) -> None:
        *inputs, out = operands
        terms = [(each.T if transposed else each).reshape(-1) for each in inputs]
        results = out.reshape(-1)
        parts = results if blocks == 1 else np.empty(results.size * blocks, x.dtype)
        run(terms[0], terms[-1], parts, length, inner)
        with np.errstate(all="ignore"):
            if blocks > 1:
                results[:] = _JOINS[fold].reduce(parts.reshape(outer, blocks, inner), 1, np.float64).ravel()
            if order == 2:
                np.sqrt(results, results)

    return launch


KERNELS: dict[str, Kernel] = {VECDOT.name: _Fold(VECDOT), VECTOR_NORM.name: _Fold(VECTOR_NORM)}
