"""Which op a NumPy ufunc stands for, and running a ufunc on host copies of Arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelbay._contract.ops import CATALOG, FIRST_OPS, Op
from kernelbay._execution.operands import ArrayBase
from kernelbay._runtime.views import before_write

LOGIC = {"and": "minimum", "or": "maximum", "xor": "not_equal", "not": "equal", "invert": "equal"}
"""The ops that do the work of NumPy's `bitwise_` and `logical_` ufuncs on masks. The last two take False.

Every backend has been told of these, which is not so of the `bitwise_` ops.
"""


@functools.lru_cache(256)
def op_of(ufunc: np.ufunc) -> Op | None:
    """Return the built-in op that has one of NumPy's names for a ufunc, as `pow` has for `power`."""
    return next((op for name, op in CATALOG.items() if vars(np).get(name) is ufunc), None)


def first_op_of(ufunc: np.ufunc) -> Op | None:
    """Return the op that NumPy's own call of a ufunc runs. Programs rely on ndarrays from the others."""
    op = op_of(ufunc)
    return op if op is not None and op.name in FIRST_OPS else None


def on_host(function: Callable[..., Any], inputs: Sequence[Any], options: dict[str, Any], *, at: bool) -> Any:
    """Run a ufunc's method on host copies, and write back the Arrays that it changes."""
    targets = (inputs[0],) if at else options.get("out", ())
    copies: dict[int, Any] = {}

    def host(x: Any) -> Any:
        if isinstance(x, ArrayBase) and id(x) not in copies:
            copies[id(x)] = x._to_host()
        return copies.get(id(x), x)

    written = [x for x in targets if isinstance(x, ArrayBase)]
    for target in written:
        target._storage.check_writable()
    options = {
        name: tuple(map(host, value)) if name == "out" else host(value) for name, value in options.items()
    }
    results = function(*map(host, inputs), **options)
    for target in written:
        before_write(target, target._storage)
        target._fill(host(target))
    originals = {id(host(target)): target for target in written}
    if isinstance(results, tuple):
        return tuple(originals.get(id(result), result) for result in results)
    return originals.get(id(results), results)
