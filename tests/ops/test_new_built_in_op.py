"""A new elementwise op takes one declaration, and at most one line for each code generator."""

from support.processes import json_from

PROGRAM = """
from kernelbay._contract.ops import CATALOG
from kernelbay._ops.elementwise_rules import declare
from kernelbay.plugin import apply

def exp2(x, /, *, out=None, device=None):
    return apply(EXP2, (x,), {}, out, device)

EXP2 = CATALOG["exp2"] = declare(exp2, np.exp2, composition=lambda x: kb.exp(x * np.log(2).item()))

if sys.argv[1] == "kernels":
    from kernelbay_cpu.ops import elementwise
    from kernelbay_portable import operations

    elementwise.LOOPS["exp2"] = np.exp2
    operations.OPERATIONS["exp2"] = operations._op("T->T", f="exp(a * (T)0.6931472f)")

x, routes = np.linspace(-3, 3, 300_000, dtype=np.float32), set()
for device in "cpu", "opencl":
    for op, expected in (exp2, np.exp2(x)), (kb.fuse(lambda x: np.exp2(x) + 1), np.exp2(x) + 1):
        np.testing.assert_allclose(op(x, device=device), expected, rtol=1e-6, strict=True)
        routes.add(kb.explain(op, x, device=device).candidates[0].route)
report(list(routes))
"""


def routes_with(lines):
    return json_from(PROGRAM, lines, KERNELBAY_PROBE="inline", KERNELBAY_DISABLE="cuda,dask")


def test_the_declaration_alone_runs_everywhere_by_its_composition():
    assert routes_with("none") == ["composition"]


def test_a_line_in_each_plugin_gives_it_kernels_of_its_own_and_in_formulas():
    assert routes_with("kernels") == ["kernel"]
