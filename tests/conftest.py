import dataclasses
import fcntl
import os
import signal
from pathlib import Path

import pytest

# Before kernelbay is imported: keep the user's own cache and settings out of the tests.
os.environ.setdefault("KERNELBAY_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
for variable in ("KERNELBAY_DEVICE", "KERNELBAY_PROBE", "KERNELBAY_CPU_THREADS"):
    os.environ.pop(variable, None)
# A test of a kernel must run that kernel, and not what stands in for it while it compiles.
os.environ["KERNELBAY_COMPILE"] = "wait"
# Real times would make placement depend on the machine's load, and on the tests that ran before.
os.environ["KERNELBAY_LEARN"] = "0"
# With cold caches and every core busy, a sound driver could be taken for one that hangs.
os.environ["KERNELBAY_PROBE_TIMEOUT"] = "240"
# A shell starts background jobs with Ctrl-C ignored, which this process and its children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

import kernelbay as kb  # noqa: E402
from kernelbay._contract.ops import CATALOG  # noqa: E402
from kernelbay._registry import lookup  # noqa: E402
from kernelbay._registry.inventory import inventory  # noqa: E402
from support.building import finish_background_work  # noqa: E402
from support.devices import pocl_device  # noqa: E402
from support.gates import Gate  # noqa: E402
from support.toy import Toy  # noqa: E402


def pytest_sessionfinish():
    """Wait for any child that a test left compiling into the shared cache. It holds a lock while it lives."""
    for path in Path(os.environ["KERNELBAY_CACHE_DIR"]).glob("kernels/cpu-jobs/*.lock"):
        with open(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)


@pytest.fixture(autouse=True)
def _no_background_work_left():
    """A build that ended during a later test would drop that test's plans, and show in its profile."""
    yield
    finish_background_work()


@pytest.fixture(autouse=True)
def _no_built_in_name_left_taken():
    """After `kb.fuse(xp.floor_divide)`, that name would mean the fused function in every later test."""
    before = set(lookup._defined)
    yield
    for name in (lookup._defined.keys() - before) & CATALOG.keys():
        del lookup._defined[name]


@pytest.fixture(params=["cpu", "pocl"])
def device(request):
    """Each real device that every machine can have. A missing one is a failure, never a skip."""
    return kb.device("cpu") if request.param == "cpu" else pocl_device()


@pytest.fixture
def toy():
    """Registers toy backends for one test: `toy(name, **traits)` returns the plugin."""
    names = []

    def register(name="toy", kind=Toy, **traits):
        plugin = kind(name, **traits)
        kb.register(plugin, name)
        names.append(name)
        return plugin

    yield register
    for name in reversed(names):
        if any(backend.name == name for backend in kb.backends()):
            kb.unregister(name)


@pytest.fixture(params=["cpu", "pocl", "lazy"])
def any_device(request, toy):
    """The real devices, and one that runs its queues as late as it may."""
    if request.param == "lazy":
        return toy("lazy", lazy=True).device
    return kb.device("cpu") if request.param == "cpu" else pocl_device()


@pytest.fixture
def configure():
    """`kb.configure` for one test."""
    changed = set()

    def change(**options):
        kb.configure(**options)
        changed.update(options)

    yield change
    known = {"fallback", "compile", "prefer", "pool_limit", *(backend.name for backend in kb.backends())}
    kb.configure(**dict.fromkeys(changed & known))


@pytest.fixture
def modest_cpu():
    """Have placement expect the speed of two cores, as a large server would outrun a toy's link."""
    (cpu,) = inventory.find("cpu:0")
    real, cpu.capabilities = cpu.capabilities, dataclasses.replace(cpu.capabilities, estimated_flops=2e11)
    inventory.rank_again()
    yield
    cpu.capabilities = real
    inventory.rank_again()


@pytest.fixture
def gated(toy):
    """A gate, and a synchronous device on which `exp` waits for it and `negative` fails."""
    gate = Gate()
    yield gate, toy(functions=gate.functions, unified_memory=True).device
    gate.open()
