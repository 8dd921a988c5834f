import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._cli.main import main
from kernelbay._contract.ops import CATALOG
from kernelbay._placement.profile import store
from kernelbay._registry.inventory import inventory
from kernelbay._registry.lookup import all_ops
from kernelbay._tools.plot import crossovers
from kernelbay.plugin import ArraySpec, Call, Case, Checks, Op, apply
from support.processes import ROOT, environment
from support.sampling import CHECKED_TOGETHER, EXHAUSTIVE
from support.toy import FUNCTIONS

VERSION_1 = Path(__file__).with_name("profile-v1.json")
X = np.ones(10_000, np.float32)


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    """A profile of this test's own."""
    path = tmp_path / "profile.json"
    monkeypatch.setattr("kernelbay._placement.profile.path", lambda: path)
    store.forget()
    inventory.rank_again()
    yield path
    store.forget()
    store._unsaved.clear()
    inventory.rank_again()


def candidate(spec, *args, op=kb.add):
    return next(c for c in kb.explain(op, *args).candidates if c.device == kb.device(spec))


def stored_ops(file):
    return {
        entry["device"]["backend"]: set(entry["ops"]) for entry in json.loads(file.read_text())["profiles"]
    }


def test_calibrating_turns_estimates_into_measurements(device, file):
    assert not candidate(device, X, X).measured
    result = kb.calibrate(device, ops=["add"], progress=False)
    assert (result.path, device.id in str(result)) == (file, True)
    assert candidate(device, X, X).measured
    assert candidate(device, X.astype("d"), X).measured
    assert not candidate(device, X, op=kb.exp).measured


@pytest.mark.parametrize("error", [0, 1])
def test_a_host_version_is_timed_and_checked_as_the_cpu_s_route(error):
    """Otherwise it would be priced at the processor's peak rate, and beat every measured kernel."""

    def scaled(x, by, *, out=None, device=None):
        return apply(op, [x], {"by": by}, out, device)

    op = Op(
        name="test.scaled",
        function=scaled,
        signature=lambda x, by: Call("test.scaled", (x,), (x,), {"by": by}),
        typical=lambda dtype: op.signature(ArraySpec((8,), dtype), 2),
        host=lambda call, x: x * call.options["by"] + error,
        checks=lambda: Checks(
            cases=lambda rng, dtype: [],
            reference=np.multiply,
            workloads=lambda rng, dtype, count: [Case((rng.random(min(count, 1 << 15), dtype), 2))],
        ),
    )
    assert not candidate("cpu", X, 2, op=scaled).measured
    kb.calibrate("cpu", ops=[scaled], progress=False)
    found = candidate("cpu", X, 2, op=scaled)
    if error:
        assert "wrong in calibration" in found.rejected
    else:
        assert (found.route, found.measured) == ("host", True)


def test_a_custom_op_does_not_take_the_timings_of_a_built_in_op_of_its_name(configure, monkeypatch):
    monkeypatch.setattr("kernelbay._registry.lookup._defined", {})

    @kb.custom_op
    def floor(x):
        return x + 1

    configure(cpu={"jit": False})
    kb.calibrate("cpu", ops=[kb.floor], progress=False)
    assert candidate("cpu", X, op=kb.floor).measured
    assert not candidate("cpu", X, op=floor).measured


def test_a_version_1_profile_opens_whole(toy, file):
    shutil.copy(VERSION_1, file)
    store.forget()
    toy(functions=dict.fromkeys(CATALOG, np.add))
    found = candidate("toy", X, X)
    assert found.compute_seconds == pytest.approx(1e-4)
    assert found.transfer_seconds == pytest.approx(2 * (1e-5 + 4e-5) + (2e-5 + 2e-5))
    assert "3 of 256" in candidate("toy", X.astype("d"), X).rejected
    assert kb.best_device().id == "toy:0"
    kb.calibrate("toy", ops=["exp"], progress=False)
    assert stored_ops(file) == {"toy": {"add", "exp", "matmul", "an_op_of_a_later_release"}}


def test_a_profile_holds_for_one_model_driver_and_thread_count(toy, file, configure):
    shutil.copy(VERSION_1, file)
    store.forget()
    toy(info={"driver": "newer"})
    assert not candidate("toy", X, X).measured
    kb.calibrate("cpu", ops=["add"], progress=False)
    configure(cpu={"threads": 1})
    assert not candidate("cpu", X, X).measured


def test_an_op_with_a_wrong_answer_is_kept_out_of_automatic_placement_only(toy):
    plugin = toy(
        functions={"add": np.subtract}, estimated_flops=1e18, estimated_bandwidth=1e18, unified_memory=True
    )
    assert "Kept out" in str(kb.calibrate("toy", ops=["add"], progress=False))
    assert "wrong in calibration" in candidate("toy", X, X).rejected
    assert kb.add(X, X)[0] == 2
    assert kb.add(X, X, device=plugin.device)[0] == 0


def test_ctrl_c_keeps_what_was_measured(toy, file):
    def interrupt(*operands):
        raise KeyboardInterrupt

    toy(functions=FUNCTIONS | {"exp": interrupt})
    with pytest.raises(KeyboardInterrupt):
        kb.calibrate("toy", ops=["add", "exp"], progress=False)
    assert stored_ops(file) == {"toy": {"add"}}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"format": 2}',
        b"[]",
        b"\xff\xfe\xfd",
        VERSION_1.read_bytes()[:200],
        VERSION_1.read_bytes().replace(b"0.001", b"-1"),
    ],
)
def test_a_corrupt_or_newer_file_is_left_reported_once_and_not_used(toy, file, content):
    file.write_bytes(content)
    store.forget()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")  # such as of a file that an earlier test left to the collector
        warnings.simplefilter("always", RuntimeWarning)
        toy()
        assert not candidate("toy", X, X).measured
        store.forget()
        assert kb.add(X, X)[0] == 2
    assert [str(file) in str(warning.message) for warning in caught] == [True]
    with pytest.warns(RuntimeWarning, match="this process only"):
        assert kb.calibrate("toy", ops=["add"], progress=False).path is None
    assert candidate("toy", X, X).measured
    assert file.read_bytes() == content


def test_processes_calibrating_at_once_lose_nothing(tmp_path, file):
    code = """if True:
    import sys, kernelbay as kb
    from kernelbay._placement.profile import DeviceProfile, Link, Timings, store
    from support.toy import Toy
    kb.register(Toy("toy"), "toy")
    kb.calibrate("toy", ops=[sys.argv[1]], progress=False)
    print(flush=True), input()
    for turn in range(30):
        ops = {sys.argv[1] + str(turn): {"float32": Timings()}}
        store.add(kb.device("toy")._record, DeviceProfile(1, Link(1, 1), Link(1, 1), ops))
    """
    variables = environment(
        KERNELBAY_CACHE_DIR=tmp_path, PYTHONPATH=ROOT / "tests", KERNELBAY_DISABLE="opencl,cuda"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [
        subprocess.Popen([sys.executable, "-c", code, op], env=variables, **pipes) for op in ("add", "exp")
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
        worker.stdin.flush()
    for worker in workers:
        worker.communicate()
    assert len(stored_ops(file)["toy"]) == 62


def test_the_command_shows_progress_and_draws(toy, tmp_path, capsys):
    toy()
    assert main(["calibrate", "toy", "--ops", "add,exp", "--plot", str(tmp_path / "plot.png")]) == 0
    assert "toy:0" in capsys.readouterr().err
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert main(["calibrate", "toy", "--plot", "plot.doc"]) == 2


def test_a_crossover_is_where_two_lines_meet():
    (point,) = crossovers([1, 100], {"rising": [1, 100], "level": [10, 10]})
    assert point == pytest.approx((10, 10))


@pytest.mark.slow
def test_every_op_calibrates_with_right_answers(device, file, monkeypatch):
    ops = [op for op in all_ops() if EXHAUSTIVE or op.name not in CHECKED_TOGETHER]
    monkeypatch.setattr("kernelbay._tools.calibration.all_ops", lambda: ops)
    assert "Kept out" not in str(result := kb.calibrate(device, progress=False)), result
    assert stored_ops(file)[device.backend] == {
        op.name for op in ops if op.function and op.checks and op.checks().workloads
    }
