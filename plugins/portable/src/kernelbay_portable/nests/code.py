"""The lines of C that the kernels for GPUs and for CPUs share. The value 7 is the variable `v7`."""

from collections.abc import Iterable, Sequence

from kernelbay.plugin import Capabilities
from kernelbay_portable.expressions import families_of, functions, step_term, term
from kernelbay_portable.nests.forms import Form
from kernelbay_portable.source import C_TYPES, make_source, read, scalar_dtype

NAME = "kb_fused_loops"
_SUMS = ("add", "subtract")


def kernel_source(
    form: Form, file: str, body: Iterable[str], vectors_for: Capabilities | None = None, **macros: int
) -> str:
    """`file` has the macros that `body` uses, besides those of `nest.h`."""
    preamble = functions(set(form.dtypes), vectors_for, families_of(step.op for step in form.steps))
    lines, depth = [], 1
    for line in body:
        depth -= line.startswith("}")
        lines.append(f"{'    ' * depth}{line}\n")
        depth += line.endswith("{")
    kernel = f"KB_KERNEL void {NAME}({', '.join(_parameters(form))}, SCHEDULE)\n{{\n{''.join(lines)}}}\n"
    code = preamble + read("nests/nest.h") + read(f"nests/{file}") + kernel
    return make_source(code, NARROW=form.narrow, HAS_ROWS=bool(form.row_axes), SWEEPS=form.sweeps, **macros)


def _parameters(form: Form) -> list[str]:
    """After the operands and the scratch memory, these are what `Piece.layout` gives."""
    found = []
    for k, (dtype, role) in enumerate(form.operands):
        if role == "scalar":
            parts = ["real", "imag"] if dtype.kind == "c" else ["value"]
            found += [f"{C_TYPES[scalar_dtype(dtype).name]} {part}_{k}" for part in parts]
        else:
            found.append(f"{'INPUT' if role == 'input' else 'OUTPUT'}(operand_{k})")
    found += ["OUTPUT(scratch)"] * bool(form.row_axes)
    found += [f"Index length_{axis}" for axis in range(form.row_axes.stop)]
    for k, walk in enumerate(form.walks):
        found += [f"Index stride_{k}_{axis}" for axis, known in enumerate(walk) if known is None]
    return found + [f"Index offset_{k}" for k in range(len(form.slots))]


def block(head: str, *bodies: Iterable[str]) -> list[str]:
    """Return a loop or a branch, unless it would be empty."""
    lines = [line for body in bodies for line in body]
    return [f"{head} {{", *lines, "}"] if lines else []


def locate_row(form: Form) -> list[str]:
    """Turn the number `row` into an index for each outer axis, and a position `row_k` for each walk."""
    walks = range(len(form.walks))
    return _split("row", form.outer_axes) + [
        f"const Index row_{k} = {' + '.join(_moves(form, k, form.outer_axes)) or 0};" for k in walks
    ]


def locate_point(form: Form) -> list[str]:
    """Likewise turn `point`, which counts within the row, into `point_k` for each walk that moves there."""
    return _split("point", form.row_axes) + [
        f"const Index point_{k} = row_{k} + {' + '.join(moves)};"
        for k in range(len(form.walks))
        if (moves := _moves(form, k, form.row_axes))
    ]


def _split(rest: str, axes: range) -> list[str]:
    lines = []
    for axis in reversed(axes[1:]):
        lines.append(f"const Index above_{axis} = QUOTIENT({rest}, length_{axis});")
        lines.append(f"const Index index_{axis} = {rest} - above_{axis} * length_{axis};")
        rest = f"above_{axis}"
    return [*lines, f"const Index index_{axes[0]} = {rest};"]


def _moves(form: Form, walk: int, axes: Sequence[int], index: str = "") -> list[str]:
    return [
        (index or f"index_{axis}") + (f" * stride_{walk}_{axis}" if known is None else "")
        for axis in axes
        if (known := form.walks[walk][axis]) != 0
    ]


def _element(form: Form, number: int, lane_axis: int | None) -> str:
    """Return the element of a slot. A CPU's loop over lanes has the counter `i`."""
    slot = form.slots[number]
    dtype, role = form.operands[slot.operand]
    terms = [f"offset_{number}", f"{'point' if form.moves(slot, form.row_axes) else 'row'}_{slot.walk}"]
    terms += [] if lane_axis is None else _moves(form, slot.walk, [lane_axis], "i")
    c_type = "const " * (role == "input") + C_TYPES[dtype.name]
    return f"ELEMENTS({c_type}, operand_{slot.operand})[{' + '.join(terms)}]"


def define(form: Form, value: int, code: str) -> str:
    return f"const {C_TYPES[form.dtypes[value].name]} v{value} = {code};"


def compute(form: Form, values: Iterable[int], lane_axis: int | None = None) -> list[str]:
    """Define some reads and elementwise steps."""
    return [define(form, value, _expression(form, value, lane_axis)) for value in values]


def _expression(form: Form, value: int, lane_axis: int | None) -> str:
    if value >= len(form.reads):
        step = form.step_of(value)
        if form.style == "threads" and step.op in _SUMS and step.dtype.kind == "f":
            return term(step.op, (step.dtype,) * 3, [_rounded(form, k) for k in step.operands])
        return step_term(step, form.dtypes)
    dtype, role = form.operands[k := form.reads[value].operand]
    if role != "scalar":
        code = _element(form, value, lane_axis)
    elif dtype.kind == "c":
        code = f"make_{dtype.name}(real_{k}, imag_{k})"
    else:
        code = f"({C_TYPES[dtype.name]})value_{k}"
    return f"(kb_uint8)({code} != 0)" if dtype.kind == "b" else code  # any byte but 0 is true, as in NumPy


def _rounded(form: Form, value: int) -> str:
    """Return a float in such a way that a GPU's compiler can't fuse its last product with a sum.

    Otherwise `x * s - max(x * s)` would be a rounding error at the maximum, which `exp` can blow up. The
    compiler can't know that the argument `one` is 1, so it fuses that product instead, which is exact.
    """
    may_be_product = form.operands_of(value) and form.step_of(value).op not in _SUMS
    return f"v{value} * ({C_TYPES[form.dtypes[value].name]})one" if may_be_product else f"v{value}"


def stores(form: Form, *, at_points: bool, lane_axis: int | None = None) -> tuple[list[int], list[str]]:
    """Return the values that are written at each point, or else once for a row, and the lines that do it."""
    chosen = [
        (number, value)
        for number, (value, slot) in enumerate(form.writes, len(form.reads))
        if form.moves(slot, form.row_axes) == at_points
    ]
    return [v for _, v in chosen], [f"{_element(form, number, lane_axis)} = v{v};" for number, v in chosen]
