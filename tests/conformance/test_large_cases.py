"""The large cases catch kernels that are right only on small arrays, and let plain, correct ones pass."""

import numpy as np
import pytest

import kernelbay as kb
from kernelbay import testing
from kernelbay._cli.main import main
from kernelbay._contract.ops import CATALOG
from kernelbay.plugin import Kernel, hookimpl
from kernelbay.testing._op_checks import check_op
from kernelbay_cpu import plugin as cpu
from kernelbay_opencl.runtime import OpenCLRuntime
from portable.variants import GPU, variant

BLOCK = 4096


def sqrt_of_one_block(x, out):
    np.sqrt(x, out)
    out.reshape(-1)[BLOCK:] = 0


def test_only_the_quick_check_passes_a_sqrt_that_stops_after_one_block(toy, capsys):
    toy(functions={"sqrt": sqrt_of_one_block})
    command = ["check", "toy", "--ops", "sqrt", "--dtypes", "float32"]
    assert main([*command, "--quick"]) == 0
    assert main(command) == 1
    assert f"values are wrong; the one at ({BLOCK}," in capsys.readouterr().out


class Spoiled(Kernel):
    """The CPU's kernel, run by `fault(launch, operands, call)`."""

    def __init__(self, kernel, fault):
        self.kernel, self.fault = kernel, fault

    def prepare(self, runtime, call):
        launch = self.kernel.prepare(runtime, call)
        return lambda stream, *operands: self.fault(lambda *own: launch(stream, *own), operands, call)


class Saboteur:
    API_VERSION = 1

    def __init__(self, name, op, fault):
        self.op, self.fault = op, fault

    @hookimpl
    def kernelbay_kernel(self, device, op, dtypes):
        kernel = cpu.kernelbay_kernel(device, op, dtypes) if op == self.op else None
        return kernel and Spoiled(kernel, self.fault)


@pytest.fixture
def failures_with(toy, configure):
    def check(name, fault):
        toy("saboteur", Saboteur, op=name, fault=fault)
        configure(prefer=["saboteur"], cpu={"jit": False})
        report, dtype = (
            testing.Report(),
            np.dtype("int8" if name.startswith(("dequantize", "bitwise")) else "float32"),
        )
        with kb.use("cpu"):
            check_op(report, kb.device("cpu"), CATALOG[name], dtype)
        assert report.passed
        return report.failures

    return check


@pytest.mark.parametrize("name", list(CATALOG))
def test_one_wrong_value_at_the_end_of_a_large_result_is_caught(failures_with, name):
    spoiled = []

    def spoil_once(launch, operands, call):
        if spoiled and name != "strided_copy":  # whose cases take two launches
            raise kb.NotSupportedError("one large case is enough, and the rest take time")
        launch(*operands)
        result = operands[len(call.inputs)].reshape(-1)
        if not spoiled and result.size > BLOCK and max(operand.size for operand in operands) > 100_000:
            result[-1] = result[-1] == 0
            spoiled.append(call)

    (failure,) = failures_with(name, spoil_once)
    assert "Mismatch: 1 of " in failure


def misses_the_end_of_a_long_axis(launch, operands, call):
    x = operands[0].copy()
    if x.shape[1] > 100_000:
        x[:, x.shape[1] // BLOCK * BLOCK :] = 0
    launch(x, *operands[1:])


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "argmax", "softmax"])
def test_a_reduction_that_misses_the_last_block_of_its_input_is_caught(failures_with, name):
    assert any("values are wrong" in each for each in failures_with(name, misses_the_end_of_a_long_axis))


@pytest.mark.parametrize(("name", "route"), [("strided_copy", "kb_transpose"), ("matmul", "kb_sum_parts")])
def test_a_fault_on_one_route_of_a_gpu_is_caught(monkeypatch, name, route):
    build, skipped = OpenCLRuntime.compile, []

    def build_idle(runtime, source, kernel, *rest):
        program = build(runtime, source, kernel, *rest)
        if kernel == route:
            program.launch = lambda *args: skipped.append(route)
        return program

    monkeypatch.setattr(OpenCLRuntime, "compile", build_idle)
    report = testing.Report()
    with variant("faulty", **GPU) as (device, _), kb.use(device):
        check_op(report, device, CATALOG[name], np.dtype("float32"))
    assert skipped
    assert report.passed
    assert any("values are wrong" in failure for failure in report.failures), report


def running_sum(x):
    return np.cumsum(x, axis=1)[:, -1:]


def plain_softmax(launch, operands, call):
    x, out = operands
    with np.errstate(all="ignore"):
        weights = np.exp(x - x.max(1, keepdims=True))
        out.reshape(x.shape)[...] = weights / running_sum(weights)


def plain_batch_norm(launch, operands, call):
    x, out = operands[0], operands[-1]
    if x.size < 100_000 or call.options["given"] != ("bias",):
        return launch(*operands)
    rows = x.swapaxes(0, 1).reshape(x.shape[1], -1)
    mean = running_sum(rows) / rows.shape[1]
    var = running_sum(np.square(rows - mean)) / rows.shape[1]
    out.reshape(x.shape)[...] = (x - mean) / np.sqrt(var + call.options["eps"]) + operands[1][:, None]


def plain_matmul(launch, operands, call):
    a, b, out = operands
    if a.shape[-1] < BLOCK:
        return launch(*operands)
    out.reshape(len(a), -1)[...] = [running_sum(row * b.T)[:, 0] for row in a]


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("softmax", plain_softmax), ("batch_norm", plain_batch_norm), ("matmul", plain_matmul)],
)
def test_a_kernel_with_one_running_sum_in_float32_passes(failures_with, name, kernel):
    assert failures_with(name, kernel) == []


def needs_much_scratch(x, out):
    if x.size > BLOCK:
        raise MemoryError
    np.sqrt(x, out)


def always_short_of_memory(x, out):
    raise MemoryError


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "traits",
    [
        {"functions": {"sqrt": np.sqrt}, "room": 1 << 20, "info": {"total_memory": 1 << 20}},
        {"functions": {"sqrt": needs_much_scratch}},
    ],
)
def test_a_case_too_large_for_the_device_is_unsupported(toy, traits):
    report = testing.Report()
    check_op(report, toy(**traits).device, CATALOG["sqrt"], np.dtype("float32"))
    assert (report.failures, report.unsupported) == ([], 1)


def test_running_out_of_memory_on_a_small_case_is_a_failure(toy):
    device = toy(functions={"sqrt": always_short_of_memory}).device
    failures = testing.check(device, ops=["sqrt"], dtypes=["float32"]).failures
    assert "OutOfMemoryError: sqrt ran out of memory" in failures[0]
