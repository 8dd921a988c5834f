"""The source of an elementwise kernel: an expression within the loop that suits the device."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from kernelbay.plugin import Capabilities
from kernelbay_portable.expressions import Expression, functions, without_unused_functions
from kernelbay_portable.source import C_TYPES, axes, instantiate, lanes_of, make_source, read, scalar_dtype

# Loads that a GPU thread has in flight: the customary figure, not yet timed on one.
ITEMS = 4
# On PoCL, `add` was as fast with 4,096 elements a thread as with 65,536, and a tenth slower with 1,024.
CHUNK = 16384


class Form(NamedTuple):
    """All that a kernel's source depends on, besides its expression. `elementwise.h` has the details."""

    rank: int
    in_strips: bool
    scalars: tuple[int, ...]
    """The inputs that always come by value."""
    either_way: bool = False
    """Whether each launch says which inputs come by value."""


@functools.lru_cache(256)
def threads_source(expression: Expression, form: Form) -> str:
    loop = _loop("elementwise_threads.c", expression, form, ITEMS=ITEMS)
    return without_unused_functions(_preamble([expression], form) + loop)


@functools.lru_cache(64)
def wide_source(expressions: tuple[Expression, ...], form: Form, capabilities: Capabilities) -> str:
    parts = [_preamble(expressions, form, capabilities)]
    for each in expressions:
        lanes = {"LANES": lanes_of(capabilities, each.result)} if each.vector_code else {}
        rows = "ONE_BY_ONE" if each.pattern is None else "GATHERED" if each.pattern < 0 else 0
        parts.append(_loop("elementwise_wide.cl", each, form, CHUNK=CHUNK, STRIDED_ROWS=rows, **lanes))
    return "".join(parts)


def _preamble(expressions: Sequence[Expression], form: Form, vectors_for: Capabilities | None = None) -> str:
    dtypes = {dtype for expression in expressions for dtype in expression.dtypes}
    own = "".join(expression.definitions for expression in expressions)
    families = {family for expression in expressions for family in expression.families}
    code = axes(form.rank) + functions(dtypes, vectors_for, families) + own + read("elementwise.h")
    return make_source(code, IN_STRIPS=form.in_strips, EITHER_WAY=form.either_way)


def _loop(file: str, expression: Expression, form: Form, **macros: object) -> str:
    """Return one kernel, with the macros that elementwise.h describes."""
    in_vectors = "LANES" in macros
    operands, values, arrays, variables = [], [], {}, []
    for k, dtype in enumerate(expression.inputs):
        parts = [f"real_{k}", f"imag_{k}"] if dtype.kind == "c" else [f"value_{k}"]
        parameters = [f"{C_TYPES[scalar_dtype(dtype).name]} {part}" for part in parts]
        own = "VECTOR" if in_vectors and k in form.scalars else C_TYPES[dtype.name]
        value = (f"make_{dtype.name}" if dtype.kind == "c" else f"({own})") + f"({', '.join(parts)})"
        if k in form.scalars:
            operands += parameters
            variables.append(f"const {own} x{k} = {value};")
            continue
        operands.append(f"INPUT(input_{k})")
        arrays[k] = own
        if form.either_way:
            values += parameters
            variables.append(f"const {own} scalar_{k} = {value};")

    loop = instantiate(
        file,
        NAME=expression.name,
        RESULT=C_TYPES[expression.result.name],
        EXPRESSION=expression.vector_code if in_vectors else expression.code,
        OPERANDS=", ".join(operands),
        VALUES=", ".join(["", *values, "int by_value"]) if form.either_way else "",
        SCALARS=" ".join(variables),
        **macros,
    )
    inputs = " ".join(f"X({k}, {c_type})" for k, c_type in arrays.items())
    served = _patterns(expression, list(arrays)) if "CHUNK" in macros and not in_vectors else []
    patterns = " ".join(f"X({bits})" for bits in served)
    return (
        f"#define INPUTS(X) {inputs}\n#define PATTERNS(X) {patterns}\n{loop}#undef INPUTS\n#undef PATTERNS\n"
    )


def _patterns(expression: Expression, arrays: Sequence[int]) -> list[int]:
    """Return the sets of arrays that may be broadcast along a row in a vectorised loop, as bits."""
    if expression.pattern is not None:
        return [expression.pattern & sum(1 << k for k in arrays)] if expression.pattern >= 0 else []
    chosen = (itertools.combinations(arrays, count) for count in range(max(len(arrays), 1)))
    return [sum(1 << k for k in subset) for subset in itertools.chain.from_iterable(chosen)]
