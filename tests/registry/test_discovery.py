"""Discovery of plugins that are really installed, each in a fresh interpreter."""

import json
import os
import time

import pytest

from support.processes import ROOT, install, json_from, run_python

SMALLEST = """
import os, sys, time
import numpy as np
from kernelbay.plugin import *

API_VERSION = 1
WATCHED_VARIABLES = ["TOY_COUNT"]
WATCHED_PATHS = [os.environ["TOY_DRIVER"]]
NAME = __name__.removeprefix("kernelbay_")

def before_listing(): pass
def before_adding(device): pass

class Add(Kernel):
    def prepare(self, runtime, call):
        return lambda stream, a, b, out: before_adding(runtime.device) or np.add(a, b, out)

@hookimpl
def kernelbay_devices():
    with open(os.environ["TOY_LOG"], "a") as log:
        log.write(NAME + "\\n")
    before_listing()
    return [
        DeviceInfo(backend=NAME, index=i, name="Toy", vendor="tests", kind="accelerator",
                   uid=os.environ.get("TOY_UID", NAME) + str(i), total_memory=1 << 30)
        for i in range(int(os.environ.get("TOY_COUNT", 1)))
    ]

@hookimpl
def kernelbay_capabilities(): return Capabilities()

@hookimpl
def kernelbay_open(device, capabilities): return HostRuntime(device, capabilities)

@hookimpl
def kernelbay_kernel(device, op): return Add() if (device.backend, op) == (NAME, "add") else None
"""

LISTING = """
report({
    "devices": [d.id for d in kb.devices()],
    "backends": [vars(b) for b in kb.backends()],
    "sum": kb.add(np.ones(2), 1).tolist(),
    "modules": list(sys.modules),
})
"""

DEVICES = "report([d.id for d in kb.devices()])"
ONLY_TOY = {"KERNELBAY_DISABLE": "cpu,cuda,dask,opencl,portable,ndimage,array_api"}

BROKEN = {
    "raises": ("raise RuntimeError('no licence')", "RuntimeError: no licence"),
    "lacks": ("import a_vendor_library", "a_vendor_library"),
    "exits": ("def before_listing(): sys.exit(3)", "SystemExit: 3"),
    "vanishes": ("os._exit(7)", "exited with status 7"),
    "aborts": ("def before_listing(): os.write(2, b'bad firmware'); os.abort()", "SIGABRT: bad firmware"),
    "hangs": ("def before_listing(): time.sleep(600)", "timed out after 1 s"),
    "floods": (
        "def before_listing():\n while True: print('x' * 9999); os.write(2, b'y' * 9999)",
        "timed out after 1 s",
    ),
    "asks": ("def before_listing(): input('licence key?')", "EOFError"),
    "orphans": (
        "def before_listing():\n if pid := os.fork():\n"
        "  open(os.environ['TOY_LOG'] + '.pid', 'w').write(str(pid)); os._exit(1)\n time.sleep(600)",
        "exited with status 1",
    ),
    "misspells": ("@hookimpl\ndef kernelbay_kernal(): pass", "kernelbay_kernal"),
    "future": ("API_VERSION = 2", "needs plugin API 2, and this Kernelbay has plugin API 1"),
    "recurses": ("import kernelbay; kernelbay.devices()", "while it is itself being probed"),
    "lies": ("np = type('np', (), {'add': lambda a, b, out: out.fill(7)})", "add gave a wrong answer"),
    "linkless": ("def before_adding(device): os.abort()", "failed its smoke test: it crashed with SIGABRT"),
}


class Machine:
    """A site folder, a cache, and a log of every enumeration."""

    def __init__(self, folder):
        self.site, self.log, self.driver = folder / "site", folder / "log", folder / "driver"
        self.site.mkdir()
        self.log.touch()
        self.cache = folder / "cache"
        self.variables = {
            "PYTHONPATH": self.site,
            "PYTHONDONTWRITEBYTECODE": "1",
            "KERNELBAY_CACHE_DIR": self.cache,
            # Each plugin that is left costs a process whenever the devices are found anew.
            "KERNELBAY_DISABLE": "opencl, CUDA, dask, portable, ndimage, array_api",
            "TOY_LOG": self.log,
            "TOY_DRIVER": self.driver,
        }

    def install(self, name, change="", **options):
        install(self.site, name, f"{SMALLEST}\n{change}\n", **options)

    def run(self, code=LISTING, **variables):
        return json_from(code, **self.variables | variables)

    @property
    def probes(self):
        return len(self.log.read_text().split())


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


# Twenty probes start at once, so only the two that never answer can have a deadline that is soon over.
IMPATIENT = """
from kernelbay._registry.probe import ChildProbe
def send(probe, question, arguments, send=ChildProbe.send):
    if question == "devices" and probe._plugin.name in ("hangs", "floods"):
        probe._timeout /= 200
    send(probe, question, arguments)
ChildProbe.send = send
"""


@pytest.fixture(scope="module")
def wreck(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("wreck"))
    for name, (change, _) in BROKEN.items():
        machine.install(name, change)
    machine.install("chatty", "print('kernelbay-answer {}'); os.write(1, b'\\xff' * 999999)")
    machine.install("cpu", distribution="an-impostor")
    machine.install("mimic", "NAME = 'cpu'")
    return machine, machine.run(IMPATIENT + LISTING, KERNELBAY_PROBE_TIMEOUT=200)


def backend(listing, name):
    return next(entry for entry in listing["backends"] if entry["name"] == name)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_is_reported_with_a_reason_and_a_fix(wreck, name):
    entry = backend(wreck[1], name)
    assert not entry["available"]
    assert BROKEN[name][1] in entry["reason"]
    assert entry["fix"]


def test_broken_plugins_harm_no_other_and_are_never_imported(wreck):
    listing = wreck[1]
    assert listing["devices"] == ["cpu:0", "chatty:0"]
    assert listing["sum"] == [2, 2]
    assert not {f"kernelbay_{name}" for name in [*BROKEN, "chatty"]} & set(listing["modules"])


def test_clashes_of_plugin_names_and_device_names_are_reported(wreck):
    owner, impostor = (entry for entry in wreck[1]["backends"] if entry["name"] == "cpu")
    assert owner["available"]
    assert "an-impostor and kernelbay-cpu both claim" in impostor["reason"]
    assert "name clash" in backend(wreck[1], "mimic")["reason"]


def test_a_process_that_a_plugin_leaves_running_is_ended(wreck):
    pid = wreck[0].log.with_suffix(".pid").read_text()
    state = os.popen(f"ps -o stat= -p {int(pid)}").read().strip()
    assert state == "" or state.startswith("Z")


# The clock jumps by an hour once the plugin has begun to list, as when a container is paused and resumed.
PAUSED = """
import time
clock, log = time.monotonic, os.environ["TOY_LOG"]
time.monotonic = lambda: clock() + (3600 if os.path.getsize(log) else 0)
"""


@pytest.mark.parametrize("ending", ["time.sleep(600)", "os._exit(1)"], ids=["timeout", "watchdog"])
def test_a_pause_of_the_machine_during_a_probe_loses_no_device(machine, ending):
    first_time = "open(os.environ['TOY_LOG']).read() == 'toy\\n'"
    machine.install("toy", f"def before_listing(): {first_time} and {ending}")
    assert machine.run(PAUSED + LISTING)["devices"] == ["cpu:0", "toy:0"]


def test_a_pause_excuses_one_failure_only(machine):
    machine.install("toy", "def before_listing(): os._exit(7)")
    assert "status 7" in backend(machine.run(PAUSED + LISTING), "toy")["reason"]
    assert machine.probes == 2


def test_a_device_that_aborts_in_its_smoke_test_does_not_hide_its_siblings(machine):
    machine.install("toy", "def before_adding(device): device.index == 1 and os.abort()")
    listing = machine.run(TOY_COUNT=3)
    assert listing["devices"] == ["cpu:0", "toy:0", "toy:2"]
    assert backend(listing, "toy")["available"]
    assert "toy:1" in backend(listing, "toy")["reason"]


def test_one_distribution_twice_on_the_path_is_one_backend(machine, tmp_path):
    machine.install("toy")
    install(tmp_path / "again", "toy", SMALLEST, version="0.9")
    listing = machine.run(PYTHONPATH=f"{machine.site}{os.pathsep}{tmp_path / 'again'}")
    assert [entry["version"] for entry in listing["backends"] if entry["name"] == "toy"] == ["1.0"]


def test_a_disabled_plugin_is_never_loaded(machine):
    machine.install("toy")
    assert "KERNELBAY_DISABLE" in backend(machine.run(KERNELBAY_DISABLE="toy opencl cuda"), "toy")["reason"]
    assert machine.probes == 0


def test_the_probe_has_the_parents_path_and_never_runs_its_script(machine, tmp_path):
    machine.install("toy")
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys; sys.path.append({str(machine.site)!r}); print('once')\n"
        "import kernelbay; print(kernelbay.device('toy'))"
    )
    variables = machine.variables | {"PYTHONPATH": None}
    result = run_python(
        "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')", script, **variables
    )
    assert result.stdout.split() == ["once", "toy:0"]


def test_inline_probing_starts_no_process(machine):
    machine.install("toy")
    code = "import subprocess; subprocess.Popen = None\n" + LISTING
    assert "toy:0" in machine.run(code, KERNELBAY_PROBE="inline")["devices"]


def test_a_cold_start_loads_no_driver_and_a_warm_one_probes_nothing_and_loads_no_plugin(tmp_path):
    code = "kb.best_device('add', dtype='f'); report([list(sys.modules), list(map(vars, kb.backends()))])"
    (cold_modules, cold), (modules, warm) = (json_from(code, KERNELBAY_CACHE_DIR=tmp_path) for _ in range(2))
    assert warm == cold
    assert not {"pyopencl", "cupy", "numba"} & set(cold_modules)
    heavy = {"numba", "scipy", "pyopencl", "cupy", "pluggy", "subprocess", "tabulate", "kernelbay_cpu"}
    assert not heavy & set(modules)


def test_the_cache_never_hides_a_change(machine):
    machine.install("toy")
    assert machine.run()["devices"] == machine.run()["devices"] == ["cpu:0", "toy:0"]
    assert machine.probes == 1
    assert machine.run(TOY_COUNT=2)["devices"] == ["cpu:0", "toy:0", "toy:1"]
    assert machine.run()["devices"] == ["cpu:0", "toy:0"]
    assert machine.probes == 2
    machine.driver.touch()
    machine.run()
    assert machine.probes == 3
    with open(machine.site / "kernelbay_toy.py", "a") as source:
        source.write("NAME = 'edited'\n")
    assert machine.run()["devices"] == ["cpu:0", "edited:0"]
    machine.install("late")
    assert "late:0" in machine.run()["devices"]


def test_a_variable_that_changes_within_the_process_is_noticed(machine):
    machine.install("toy")
    code = "a = len(kb.devices('toy')); os.environ['TOY_COUNT'] = '3'; report([a, len(kb.devices('toy'))])"
    assert machine.run(code) == [1, 3]


def test_files_appearing_beside_the_script_cause_no_probe(machine, tmp_path):
    machine.install("toy")
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).touch()
        machine.run(cwd=tmp_path)
    assert machine.probes == 1


def test_a_crash_is_remembered_for_minutes_only(machine):
    machine.install("toy", "def before_listing(): os.abort()")
    machine.run()
    machine.run()
    assert machine.probes == 1
    machine.run(f"import time; time.time = lambda: {time.time() + 300}\n" + LISTING)
    assert machine.probes == 2


@pytest.mark.parametrize(
    ("file", "fault"),
    [
        ("kernelbay_toy/__init__.py", "def oops(:"),
        ("kernelbay_toy/inner/part.py", "import os; os._exit(3)"),
        ("kernelbay_toy/inner/part.py", "API_VERSION = 0"),
        ("kernelbay_toy/late.py", "import os; os._exit(3)"),
        ("toy_helper.py", "def oops(:"),
        ("toy_helper.py", "undefined"),
    ],
)
def test_a_plugin_works_as_soon_as_the_file_that_broke_it_is_repaired(machine, file, fault):
    machine.install(
        "toy", "import toy_helper\nfrom .inner.part import *\ndef before_adding(_): from . import late"
    )
    package = machine.site / "kernelbay_toy"
    (package / "inner").mkdir(parents=True)
    (machine.site / "kernelbay_toy.py").rename(package / "__init__.py")
    for empty in (package / "inner/part.py", package / "late.py", machine.site / "toy_helper.py"):
        empty.touch()
    sound = (machine.site / file).read_text()
    (machine.site / file).write_text(sound + fault)
    assert machine.run(DEVICES, **ONLY_TOY) == []
    (machine.site / file).write_text(sound)
    assert machine.run(DEVICES, **ONLY_TOY) == ["toy:0"]


def test_an_old_error_does_not_return_after_a_refresh(machine, tmp_path):
    machine.install("toy", f"open({str(tmp_path / 'licence')!r})")
    assert machine.run(DEVICES, **ONLY_TOY) == []
    (tmp_path / "licence").touch()
    refresh = "from kernelbay._cli.main import main; main(['devices', '--refresh']); "
    assert machine.run(refresh + DEVICES, **ONLY_TOY) == ["toy:0"]
    # Only the new verdict watches this variable, so the old one would still hold.
    assert machine.run(DEVICES, TOY_COUNT=2, **ONLY_TOY) == ["toy:0", "toy:1"]


@pytest.mark.parametrize(
    ("terminal", "patience", "told"), [(True, 0, True), (True, 1e6, False), (False, 0, False)]
)
def test_only_a_slow_discovery_says_so_and_only_on_a_terminal(machine, terminal, patience, told):
    machine.install("toy")
    code = f"""
    from kernelbay._registry import survey
    survey._QUIET_SECONDS = {patience}
    reader, writer = os.{"openpty" if terminal else "pipe"}()
    sys.stderr = open(writer, "w")
    kb.devices()
    print("end", file=sys.stderr, flush=True)
    report(next(open(reader)))
    """
    assert machine.run(code, **ONLY_TOY).startswith("Kernelbay is finding" if told else "end")


def test_opening_a_device_rechecks_its_uid(machine):
    machine.install("toy")
    machine.run()
    code = """
    try:
        kb.zeros(1, device="toy")
    except kb.DeviceNotFoundError as error:
        report([str(error), kb.zeros(1, device="toy").device.uid])
    """
    message, uid = machine.run(code, TOY_UID="swapped")
    assert "no longer" in message
    assert uid == "swapped0"


def test_a_damaged_cache_costs_only_time(machine):
    machine.install("toy")
    expected = machine.run()["devices"]
    (file,) = (machine.cache / "devices").iterdir()
    whole = file.read_bytes()
    for damaged in (
        whole[: len(whole) // 2],
        b"[1]",
        b"\xff\x00",
        whole.replace(b'"index": 0', b'"index": 5'),
    ):
        file.write_bytes(damaged)
        assert machine.run()["devices"] == expected
    assert json.loads(file.read_text())["verdicts"]


def test_a_home_that_cannot_be_written_costs_only_time(machine):
    blocked = ROOT / "LICENSE" / "home"  # not even root can make a folder under a file
    assert machine.run(KERNELBAY_CACHE_DIR=None, XDG_CACHE_HOME=None, HOME=blocked)["sum"] == [2, 2]


def test_old_cache_files_are_pruned(machine):
    folder = machine.cache / "devices"
    folder.mkdir(parents=True)
    for number in range(100):
        (folder / f"{number:08x}.json").touch()
    (folder / "notes.txt").touch()
    machine.run()
    assert len(list(folder.glob("*.json"))) == 32
    assert (folder / "notes.txt").exists()


@pytest.mark.parametrize(("name", "value"), [("KERNELBAY_PROBE_TIMEOUT", "soon"), ("KERNELBAY_PROBE", "yes")])
def test_a_bad_variable_is_named(name, value):
    result = run_python("import kernelbay; kernelbay.devices()", check=False, **{name: value})
    assert f"ValueError: {name} must be" in result.stderr
