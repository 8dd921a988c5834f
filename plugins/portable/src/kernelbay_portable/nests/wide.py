"""The kernel for CPUs, in which a thread takes a batch of points at a time. See `wide.cl`.

The compiler vectorises the loops over a batch's lanes. It won't vectorise a maths function, so those are
called on OpenCL vectors between the loops. The value 7 goes from one loop to another in the array `a7`.
"""

import functools
from collections.abc import Collection, Iterator, Sequence

from kernelbay.plugin import Capabilities
from kernelbay_portable.expressions import needs_vectors, vector_types
from kernelbay_portable.nests.code import (
    block,
    compute,
    define,
    kernel_source,
    locate_point,
    locate_row,
    stores,
)
from kernelbay_portable.nests.forms import Form
from kernelbay_portable.nests.reducers import reducers_of
from kernelbay_portable.source import C_TYPES, lanes_of


def batch_of(form: Form) -> int:
    """Every step may need an array on the thread's stack, so a long nest gets shorter arrays."""
    return 256 if len(form.steps) <= 200 else 64


@functools.lru_cache(256)
def wide_source(form: Form, capabilities: Capabilities) -> str:
    writer = _Writer(form, capabilities)
    vectors_for = capabilities if writer.in_vectors else None
    return kernel_source(form, "wide.cl", writer.body(), vectors_for, BATCH=batch_of(form))


class _Writer:
    def __init__(self, form: Form, capabilities: Capabilities) -> None:
        self.form, self.capabilities, self.across = form, capabilities, form.style == "across"
        self.axis = (form.outer_axes if self.across else form.row_axes)[-1]
        self.in_lanes = form.spreading([self.axis], through_reductions=self.across)
        self.in_vectors = {
            value
            for value, step in enumerate(form.steps, len(form.reads))
            if value in self.in_lanes and needs_vectors(step.op, [step.dtype, form.dtypes[step.operands[0]]])
        }

    def body(self) -> list[str]:
        loop = [f"ROWS_OF_TASK(length_{self.axis})" if self.across else "ROW_OF_TASK", *locate_row(self.form)]
        if self.form.row_axes:
            loop += self._for_rows()
        else:
            loop += self._batch(
                self.form.row_values(0), *stores(self.form, at_points=False, lane_axis=self.axis)
            )
        return ["PLACE_THREAD", *block("FOR_EACH_TASK", loop)]

    def _for_rows(self) -> Iterator[str]:
        form = self.form
        yield from self._once_for_a_row(0)
        for sweep in range(form.sweeps):
            yield from self._sweep_across(sweep) if self.across else self._sweep_along(sweep)
            yield from self._once_for_a_row(sweep + 1)
        wanted, lines = stores(form, at_points=False, lane_axis=self.axis)
        yield from block("if (WRITES_ROW)", self._batch([], wanted, lines) if self.across else lines)
        wanted, lines = stores(form, at_points=True, lane_axis=self.axis)
        if lines:
            head = "FOR_EACH_RESULT" if self.across else "FOR_EACH_BATCH(SWEEPS)"
            yield from block(
                head, self._locate_point(), self._batch(form.point_values(wanted), wanted, lines)
            )

    def _locate_point(self) -> list[str]:
        count = [] if self.across else [f"COUNT_BATCH(length_{self.axis} - index_{self.axis})"]
        return locate_point(self.form) + count

    def _once_for_a_row(self, depth: int) -> list[str]:
        form, values = self.form, self.form.row_values(depth)
        later = {k for value in set(range(len(form.dtypes))) - set(values) for k in form.operands_of(value)}
        return self._batch(values, kept=later | {value for value, _ in form.writes})

    def _sweep_across(self, sweep: int) -> Iterator[str]:
        """Each lane has a row to itself."""
        reducers, each = reducers_of(self.form, sweep), "FOR_EACH_LANE"
        wanted = [r.operand for r in reducers]
        absorb = [line for r in reducers for line in r.absorb("[i]", f"v{r.operand}", "point")]
        points = self._batch(self.form.point_values(wanted), wanted, absorb)
        yield from (line for r in reducers for line in (*r.declare("[BATCH]"), self._array(r.value)))
        yield from block(each, *(r.start("[i]") for r in reducers))
        yield from block(
            f"FOR_EACH_RUN({sweep})",
            block("FOR_EACH_POINT", self._locate_point(), points),
            block(each, *(r.end_run("[i]") for r in reducers)),
        )
        saved = (r.absorb_saved("[i]", "row + i") for r in reducers)
        yield from block(f"FOR_EACH_PART({sweep}) ONE_BY_ONE(count)", *saved)
        yield from block(
            f"if (stage == {sweep}) ONE_BY_ONE(count)", *(r.save("[i]", "row + i") for r in reducers)
        )
        yield from block(each, (f"a{r.value}[i] = {r.result('[i]')};" for r in reducers))

    def _sweep_along(self, sweep: int) -> Iterator[str]:
        """The row's points are dealt to `STATES` states, which are joined at its end."""
        reducers = reducers_of(self.form, sweep)
        wanted = [r.operand for r in reducers]
        absorb = [
            line
            for r in reducers
            for line in r.absorb("[i]", self._name(r.operand, "[done + i]"), "point + done + i")
        ]
        yield from (line for r in reducers for line in r.declare("[STATES]"))
        yield from block("FOR_EACH_STATE", *(r.start("[i]") for r in reducers))
        yield from block(
            f"FOR_EACH_BATCH({sweep})",
            self._locate_point(),
            self._batch(self.form.point_values(wanted), kept=wanted),
            ["int done = 0;"],
            block("for (; done + STATES <= count; done += STATES) FOR_EACH_STATE", absorb),
            block("ONE_BY_ONE(count - done)", absorb),
            block("FOR_EACH_STATE", *(r.end_run("[i]") for r in reducers)),
        )
        yield from block(f"FOR_EACH_PART({sweep})", *(r.absorb_saved("[0]", "row") for r in reducers))
        merges = (r.merge("[i]", *(f"{field}[i + reach]" for field in r.fields)) for r in reducers)
        yield from block("FOR_EACH_PAIR", *merges)
        yield from block(f"if (stage == {sweep})", *(r.save("[0]", "row") for r in reducers))
        yield from (define(self.form, r.value, r.result("[0]")) for r in reducers)

    def _batch(
        self,
        values: Sequence[int],
        used: Sequence[int] = (),
        ending: Sequence[str] = (),
        kept: Collection[int] = (),
    ) -> list[str]:
        """Compute `values`. The last loop ends with lines that use `used`, and `kept` stay in arrays."""
        form = self.form
        levels: dict[int, int] = {}
        for value in values:
            if value in self.in_lanes:
                before = max((levels.get(k, 0) for k in form.operands_of(value)), default=0)
                levels[value] = before + (value in self.in_vectors)
        last = max(levels.values(), default=0)
        calls: list[list[int]] = [[] for _ in range(last + 1)]
        loops: list[list[int]] = [[] for _ in range(last + 1)]
        for value, level in levels.items():
            (calls if value in self.in_vectors else loops)[level].append(value)
        needs = [{k for value in loop for k in form.operands_of(value)} for loop in loops]
        needs[last].update(used)
        imports = [
            (needed & self.in_lanes).difference(loop) for needed, loop in zip(needs, loops, strict=True)
        ]
        called = (k for value in self.in_vectors & levels.keys() for k in (value, *form.operands_of(value)))
        in_arrays = levels.keys() & set(kept).union(called, *imports)

        lines = compute(form, (value for value in values if value not in levels))
        lines += map(self._array, sorted(in_arrays))
        for level, loop in enumerate(loops):
            lines += (line for value in calls[level] for line in self._vector_call(value))
            lines += block(
                "FOR_EACH_LANE",
                (define(form, value, f"a{value}[i]") for value in sorted(imports[level])),
                compute(form, loop, self.axis),
                (f"a{value}[i] = v{value};" for value in loop if value in in_arrays),
                ending if level == last else (),
            )
        return lines

    def _vector_call(self, value: int) -> list[str]:
        step = self.form.step_of(value)
        lanes = lanes_of(self.capabilities, step.dtype)
        vector = vector_types(step.dtype, lanes)[0]
        operands = (
            f"vload{lanes}(0, a{k} + i)" if k in self.in_lanes else f"({vector})(v{k})" for k in step.operands
        )
        call = f"{step.op}_{step.dtype.name}_vector({', '.join(operands)})"
        padding = (f"a{k}[i] = 1;" for k in step.operands if k in self.in_lanes)
        return block(f"FOR_EACH_IDLE_LANE({lanes})", padding) + block(
            f"FOR_EACH_VECTOR({lanes})", [f"vstore{lanes}({call}, 0, a{value} + i);"]
        )

    def _array(self, value: int) -> str:
        return f"{C_TYPES[self.form.dtypes[value].name]} a{value}[BATCH];"

    def _name(self, value: int, at: str) -> str:
        return f"a{value}{at}" if value in self.in_lanes else f"v{value}"
