"""The kernel for GPUs: a thread for each point, or a team of threads for each row. See `threads.h`."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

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
from kernelbay_portable.nests.reducers import Reducer, reducers_of


@functools.lru_cache(256)
def threads_source(form: Form, largest_team: int) -> str:
    """A kernel whose teams have only one thread uses no shared memory."""
    body = _for_rows(form, largest_team > 1) if form.row_axes else _for_points(form)
    return kernel_source(form, "threads.h", body, THREADS=largest_team)


def shared_bytes(form: Form) -> int:
    """Return a bound on the shared memory that each thread of a team needs."""
    sizes = {"Index": 8} | {r.fields[f"state_{r.value}"]: r.dtype.itemsize for r in _all_reducers(form)}
    return sum(sizes[c_type] for c_type in _shared_arrays(form).values())


def _all_reducers(form: Form) -> Iterator[Reducer]:
    return chain.from_iterable(reducers_of(form, sweep) for sweep in range(form.sweeps))


def _shared_names(reducers: Sequence[Reducer]) -> dict[str, str]:
    """Give each field of one sweep a shared array. The next sweep uses the same arrays again."""
    names, counts = {}, Counter[str]()
    for field, c_type in chain.from_iterable(reducer.fields.items() for reducer in reducers):
        names[field] = f"shared_{c_type}_{counts[c_type]}"
        counts[c_type] += 1
    return names


def _shared_arrays(form: Form) -> dict[str, str]:
    arrays: dict[str, str] = {}
    for sweep in range(form.sweeps):
        names = _shared_names(reducers := reducers_of(form, sweep))
        arrays |= {names[field]: c_type for reducer in reducers for field, c_type in reducer.fields.items()}
    return arrays


def _for_points(form: Form) -> Iterator[str]:
    yield "PLACE_THREAD"
    yield from locate_row(form)
    yield from compute(form, form.row_values(0))
    yield from stores(form, at_points=False)[1]


def _for_rows(form: Form, in_teams: bool) -> Iterator[str]:
    if in_teams:
        yield from (f"KB_SHARED {c_type} {name}[THREADS];" for name, c_type in _shared_arrays(form).items())
    yield "PLACE_THREAD"
    yield from locate_row(form)
    yield from compute(form, form.row_values(0))
    for sweep in range(form.sweeps):
        yield from _sweep(form, sweep, in_teams)
        yield from compute(form, form.row_values(sweep + 1))
    yield from block("if (WRITES_ROW && leads)", stores(form, at_points=False)[1])
    wanted, lines = stores(form, at_points=True)
    if lines:
        yield from block(
            "FOR_EACH_RESULT", locate_point(form), compute(form, form.point_values(wanted)), lines
        )


def _sweep(form: Form, sweep: int, in_teams: bool) -> Iterator[str]:
    reducers = reducers_of(form, sweep)
    for reducer in reducers:
        yield from reducer.declare("") + reducer.start("")
    points = block(
        "FOR_EACH_POINT",
        locate_point(form),
        compute(form, form.point_values([reducer.operand for reducer in reducers])),
        *(reducer.absorb("", f"v{reducer.operand}", "point") for reducer in reducers),
    )
    yield from block(f"FOR_EACH_RUN({sweep})", points, *(reducer.end_run("") for reducer in reducers))
    yield from block(f"FOR_EACH_PART({sweep})", *(reducer.absorb_saved("", "row") for reducer in reducers))
    if in_teams:
        yield from _tree(reducers)
    yield from block(f"if (stage == {sweep} && leads)", *(reducer.save("", "row") for reducer in reducers))
    yield from (define(form, reducer.value, reducer.result("")) for reducer in reducers)


def _tree(reducers: Sequence[Reducer]) -> Iterator[str]:
    """Join the states of a team, and give the result to each of its threads."""
    names = _shared_names(reducers)
    share = [f"{array}[thread] = {field};" for field, array in names.items()]
    merges = (
        r.merge("", *(f"{names[field]}[thread + reach * spacing]" for field in r.fields)) for r in reducers
    )
    yield from (*share, "KB_BARRIER();")
    yield from block("FOR_EACH_LEVEL", block("if (member < reach)", *merges, share), ["KB_BARRIER();"])
    yield from (f"{field} = {array}[thread - member * spacing];" for field, array in names.items())
    yield "KB_BARRIER();"
