"""What an elementwise kernel computes, apart from the loop that runs it.

Each op is a C function named after itself and its input's dtype, such as `add_float32`. `term` calls
one on any operands, so terms nest.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbay.plugin import Capabilities, Step
from kernelbay_portable.operations import LONG_FAMILIES, OPERATIONS
from kernelbay_portable.source import C_TYPES, DType, lanes_of, literal, read, real_of, with_macros

# Compiling grows faster than the length: on PoCL 150 steps took 2 s, 600 took 8 s, and 2,400 over a minute.
MOST_STEPS = 1000
_BOOL = np.dtype(bool)
_FILES = {"f": "functions/real.h", "c": "functions/complex.h"}
# A function that is named by F, on one line or with its braces on lines of their own.
_DEFINITION = re.compile(r"^(KB_FUNCTION \S+ F\((\w+)\)\((?:.*\}\n|.*\n\{\n(?:.*\n)*?\}\n))", re.MULTILINE)


@dataclass(frozen=True)
class Expression:
    name: str
    """A C identifier, for the kernel."""
    inputs: tuple[DType, ...]
    result: DType
    code: str
    """Computes one element from the variables `x0`, `x1` and so on."""
    dtypes: frozenset[DType]
    """The dtypes whose functions `code` calls."""
    vector_code: str | None = None
    """The same for OpenCL vectors of `result`, where a compiler would not vectorise `code` itself."""
    definitions: str = ""
    """Further functions that the code calls."""
    pattern: int | None = None
    """The inputs that are broadcast along a row, as bits, if the kernel need serve no other case.

    It is negative for rows along which some operand is neither broadcast nor contiguous.
    """
    families: frozenset[str] = frozenset()
    """The families of ops whose functions the code calls."""


def families_of(ops: Iterable[str]) -> frozenset[str]:
    return frozenset(OPERATIONS[op].family for op in ops if op in OPERATIONS) - {""}


def is_known(op: str, dtypes: tuple[DType, ...]) -> bool:
    """Say whether there is code for an op, given the dtypes of its inputs and then of its result."""
    if op not in OPERATIONS:
        return op == "astype"
    compares = OPERATIONS[op].result == "B"
    return dtypes == _signature(op, dtypes[-2]) or (compares and _is_mixed_comparison(dtypes))


def _is_mixed_comparison(dtypes: tuple[DType, ...]) -> bool:
    return [dtype.name for dtype in dtypes] in (["int64", "uint64", "bool"], ["uint64", "int64", "bool"])


def lacking_step(steps: Iterable[Step], dtypes: Sequence[DType], capabilities: Capabilities) -> str | None:
    """Return why a device can't compute some elementwise steps, given the dtypes of all values."""
    for step in steps:
        if step.dtype.name not in C_TYPES or step.dtype not in capabilities.dtypes:
            return f"it can't compute in {step.dtype}"
        if step.operands and not is_known(step.op, (*(dtypes[k] for k in step.operands), step.dtype)):
            return f"it has no code for {step.op} in {step.dtype}"
    return None


def needs_vectors(op: str, dtypes: Iterable[DType]) -> bool:
    """Say whether a CPU must call `op` on OpenCL vectors, as its compiler would not vectorise it."""
    return op in OPERATIONS and OPERATIONS[op].needs_vectors and {dtype.kind for dtype in dtypes} == {"f"}


def expression_of(op: str, dtypes: tuple[DType, ...]) -> Expression | None:
    """Return the expression of one op, given the dtypes of its inputs and then of its result."""
    inputs, result = dtypes[:-1], dtypes[-1]
    if not is_known(op, dtypes):
        return None
    # Any byte but 0 is true, as in NumPy.
    operands = [f"(x{k} != 0)" if dtype.kind == "b" else f"x{k}" for k, dtype in enumerate(inputs)]
    in_vectors = needs_vectors(op, dtypes)
    vector_code = f"{op}_{result.name}_vector({', '.join(operands)})" if in_vectors else None
    name = "_".join(["kb", op, *(dtype.name for dtype in dtypes)])
    code = term(op, dtypes, operands)
    return Expression(name, inputs, result, code, frozenset(dtypes), vector_code, families=families_of([op]))


@functools.lru_cache(512)
def relatives(op: str, dtypes: tuple[DType, ...], available: tuple[DType, ...]) -> tuple[Expression, ...]:
    """Return every cast from the same dtype for `astype`, and else the op's family on that dtype.

    A fused formula and an op of a long family have none.
    """
    main = dtypes[-2]
    calls: list[tuple[str, tuple[DType, ...]]]
    if op == "astype":
        calls = [(op, (main, target)) for target in available if target.name in C_TYPES]
    elif op not in OPERATIONS or OPERATIONS[op].family in LONG_FAMILIES:
        calls = []
    else:
        family = [other for other in OPERATIONS if families_of([other]) == families_of([op])]
        calls = [(other, types) for other in family if (types := _signature(other, main))]
    return tuple(filter(None, itertools.starmap(expression_of, calls)))


def _signature(op: str, dtype: DType) -> tuple[DType, ...] | None:
    operation, types = OPERATIONS[op], {"T": dtype, "R": real_of(dtype), "B": _BOOL}
    if dtype.kind not in operation.code:
        return None
    return tuple(types[letter] for letter in operation.inputs + operation.result)


def term(op: str, dtypes: tuple[DType, ...], operands: Sequence[str]) -> str:
    """Return C code that applies `op` to `operands`, each of which it evaluates once."""
    main = dtypes[-2]
    if op == "astype":
        return _cast(operands[0], main, dtypes[-1])
    if _is_mixed_comparison(dtypes):
        if main.kind == "u":
            return f"{op}_int64(order_mixed({operands[0]}, {operands[1]}), 0)"
        return f"{op}_int64(0, order_mixed({operands[1]}, {operands[0]}))"
    return f"{op}_{main.name}({', '.join(operands)})"


def step_term(step: Step, dtypes: Sequence[DType]) -> str:
    """Return C code for a step, whose operands are the variables `v0`, `v1` and so on, of `dtypes`."""
    if not step.operands:
        return constant(step.value)
    return term(step.op, (*(dtypes[k] for k in step.operands), step.dtype), [f"v{k}" for k in step.operands])


def constant(value: Any) -> str:
    """Return C code for a NumPy scalar, which may be complex."""
    if value.dtype.kind == "c":
        return f"make_{value.dtype.name}({literal(value.real)}, {literal(value.imag)})"
    return literal(value)


def _cast(operand: str, source: DType, target: DType) -> str:
    if source.kind == "c":
        if target.kind == "b":
            return f"not_equal_{source.name}({operand}, make_{source.name}(0, 0))"
        if target.kind == "c":
            return operand if source == target else f"{target.name}_from_{source.name}({operand})"
        return _cast(f"real_{source.name}({operand})", real_of(source), target)
    if target.kind == "b":
        return f"({operand} != 0)"
    if target.kind == "c":
        return f"make_{target.name}({_cast(operand, source, real_of(target))}, 0)"
    if source.kind == "f" and target.kind in "iu" and target.itemsize < 8 and target.name != "int32":
        # So -1.0 and 300.0 wrap as they do in NumPy, where a GPU would saturate.
        operand = f"({'kb_int64' if target.itemsize == 4 else 'kb_int32'}){operand}"
    return f"({C_TYPES[target.name]}){operand}"


def functions(
    dtypes: Iterable[DType], vectors_for: Capabilities | None = None, families: Iterable[str] = ()
) -> str:
    """Return the common ops and some families for `dtypes`, and maybe for a device's vectors of floats."""
    parts = [read("functions/mixed.h")]
    if families:  # a function on complex numbers may call one on their parts
        dtypes = {each for dtype in dtypes for each in (dtype, real_of(dtype))}
    ordered = sorted(dtypes, key=lambda dtype: (dtype.kind == "c", dtype.name))
    for family, dtype in itertools.product(["", *sorted(families)], ordered):
        parts.append(_functions(family, dtype))
        if vectors_for and dtype.kind == "f":
            parts.append(_functions(family, dtype, lanes_of(vectors_for, dtype)))
    return "".join(parts)


def without_unused_functions(source: str) -> str:
    """Blank the ops that a source never calls. Checking them took a third of Slang's time to read it."""
    parts = _DEFINITION.split(source)
    others, definitions, names = parts[::3], parts[1::3], parts[2::3]
    callers = "".join(others)
    for k in reversed(range(len(names))):  # a function calls only earlier ones
        if re.search(rf"\({names[k]}\)|\b{names[k]}_(bool|u?int|float|complex)", callers):
            callers += definitions[k]
        else:
            definitions[k] = "\n" * definitions[k].count("\n")
    return "".join(itertools.chain(*zip(others, [*definitions, ""], strict=True)))


def vector_types(dtype: DType, lanes: int) -> tuple[str, str]:
    """Return the OpenCL vector of a float dtype, and the mask that comparing it gives, where true is -1."""
    return f"{C_TYPES[dtype.name]}{lanes}", f"{'int' if dtype.itemsize == 4 else 'long'}{lanes}"


@functools.cache
def _functions(family: str, dtype: DType, lanes: int = 1) -> str:
    macros = {"T": C_TYPES[dtype.name], "R": C_TYPES[real_of(dtype).name], "B": C_TYPES["bool"]}
    macros |= {"U": "kb_uint64" if dtype.itemsize == 8 else "kb_uint32", "SUFFIX": dtype.name}
    if lanes > 1:
        vector, mask = vector_types(dtype, lanes)
        macros |= {"T": vector, "R": vector, "B": mask, "SUFFIX": f"{dtype.name}_vector", "IS_VECTOR": "1"}
    if family:
        lines, macros = list(map(read, _files_of(family, dtype, lanes))), macros | _facts(dtype)
    else:
        lines = [read(_FILES[dtype.kind])] if dtype.kind in _FILES else []
    for name, op in OPERATIONS.items():
        if op.family == family and (code := op.code.get(dtype.kind)):
            parameters = ", ".join(map(" ".join, zip(op.inputs, "abc", strict=False)))
            value = code if dtype.kind == "c" else f"({op.result})({code})"  # C can't cast a struct
            lines.append(f"KB_FUNCTION {op.result} F({name})({parameters}) {{ return {value}; }}\n")
    return with_macros("".join(lines), **macros)


def _files_of(family: str, dtype: DType, lanes: int) -> list[str]:
    if family not in LONG_FAMILIES:
        return [f"functions/{family}.h"]
    names = LONG_FAMILIES[family]["vectors" if lanes > 1 else dtype.kind]
    return [f"functions/{family}/{name}" for name in names]


def _facts(dtype: DType) -> dict[str, str]:
    """Return the macros that tell a family's functions about their dtype."""
    kinds = {"IS_SIGNED": "i", "IS_FLOAT": "f", "IS_COMPLEX": "c"}
    facts = {name: str(int(dtype.kind == kind)) for name, kind in kinds.items()}
    facts["BITS"] = str(8 * real_of(dtype).itemsize)
    if dtype.kind not in "fc":
        return facts
    limits = np.finfo(dtype)
    numbers = {"EPSILON": limits.eps, "LEAST_NORMAL": limits.tiny, "LARGEST": limits.max}
    return facts | {name: f"({literal(number)})" for name, number in numbers.items()}
