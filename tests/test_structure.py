"""The shape of the source: no import circles, and a minimal core that stands alone."""

import ast
import graphlib
import json
from importlib.metadata import entry_points

import pytest

from support.processes import ROOT, run_python

PACKAGES = [ROOT / "core" / "src" / "kernelbay", *sorted(ROOT.glob("plugins/*/src/kernelbay_*"))]


def imports_of(package):
    """Return the modules of its own package that each file imports, in functions and for types too."""
    files = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = {}
    for module, path in files.items():
        names = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                inner = [f"{node.module}.{alias.name}" for alias in node.names]
                names |= {name if name in files else node.module for name in inner}
        graph[module] = names & files.keys() - {module}
    return graph


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_no_files_import_each_other_in_a_circle(package):
    graph = imports_of(package)
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()


def test_a_circle_through_a_function_and_a_type_checking_block_is_found(tmp_path):
    (package := tmp_path / "planted").mkdir()
    (package / "a.py").write_text("def f():\n    from planted import b\n")
    (package / "b.py").write_text("if TYPE_CHECKING:\n    from planted.a import f\n")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_of(package)).prepare()


MINIMAL = """
import json, sys, types
import numpy as np

# An empty package in place of `kernelbay`, whose own __init__ imports everything.
sys.modules["kernelbay"] = types.ModuleType("kernelbay")
sys.modules["kernelbay"].__path__ = [sys.argv[1]]

from kernelbay._contract.devices import Capabilities, DeviceInfo
from kernelbay._contract.hookspecs import hookimpl
from kernelbay._contract.host import HostRuntime
from kernelbay._contract.kernels import ArraySpec, Call, Kernel
from kernelbay._contract.ops import Op
from kernelbay._registry.inventory import inventory
from kernelbay._registry.routes import find_route
from kernelbay._registry.smoke_test import open_runtime

class Negative(Kernel):
    def prepare(self, runtime, call):
        return lambda stream, x, out: np.negative(x, out)

class Plugin:
    API_VERSION = 1

    @hookimpl
    def kernelbay_devices(self):
        facts = {"backend": "two", "name": "", "vendor": "", "kind": "gpu", "total_memory": 1}
        return [DeviceInfo(index=index, uid=str(index), **facts) for index in range(2)]

    @hookimpl
    def kernelbay_capabilities(self, device):
        return Capabilities(estimated_flops=1.0 + device.index)

    @hookimpl
    def kernelbay_open(self, device, capabilities):
        return HostRuntime(device, capabilities)

    @hookimpl
    def kernelbay_kernel(self, op):
        return Negative() if op == "negative" else None

signature = lambda x: Call("negative", (x,), (x,))
op = Op(name="negative", signature=signature, typical=lambda dtype: signature(ArraySpec((2,), dtype)))
inventory.built_in = {op.name: op}
inventory.register(Plugin(), "two")
best, call, out = inventory.find("gpu")[0], op.typical(np.dtype(float)), np.zeros(2)
runtime = open_runtime(best, inventory.loaded("two"), {})
find_route(op, call, best).prepare(runtime, call)(None, np.ones(2), out)
rooms = sorted({name.split(".")[1] for name in sys.modules if name.startswith("kernelbay.")})
print(json.dumps([best.info.id, out.tolist(), rooms]))
"""


def test_the_minimal_core_finds_ranks_and_runs_with_nothing_else_imported(tmp_path):
    installed = ",".join(entry_points(group="kernelbay.plugins").names)
    result = run_python(MINIMAL, PACKAGES[0], KERNELBAY_DISABLE=installed, KERNELBAY_CACHE_DIR=tmp_path)
    assert json.loads(result.stdout) == ["two:1", [-1, -1], ["_base", "_contract", "_registry"]]


def test_a_star_import_leaves_pythons_round_and_pow_alone():
    names = {}
    exec("from kernelbay import *", names)
    assert (eval("round(2.567, 1), pow(2, 5, 7)", names)) == (2.6, 4)
