"""A backend with a few primitives runs other ops by composition, and by the host as a fallback."""

import numpy as np
import pytest
from scipy import special

import kernelbay as kb
from kernelbay import testing
from kernelbay._contract.ops import CATALOG
from kernelbay._ops.checks.comparison import compare
from kernelbay.plugin import DTYPES
from support.exact import BITWISE, CLASSES
from support.primitives import PRIMITIVES
from support.processes import ROOT, json_from

COMPOSED = ["relu", "sigmoid", "mean", "min", "softmax", "batch_norm", "quantize", "dequantize"]
COMPOSED_TOO = [*CLASSES, *BITWISE]
"""test_exact.py has these, which need other primitives."""
X = np.random.default_rng(0).normal(size=(4, 3, 5)).astype(np.float32)


def routes(profile):
    return {event.name: event.route for event in profile.events if event.kind == "kernel"}


@pytest.mark.parametrize("lazy", [False, True])
def test_elementwise_ops_sum_and_max_are_enough_for_softmax_and_batch_norm(toy, lazy):
    device = toy(functions=PRIMITIVES, lazy=lazy).device
    normalised = (X - X.mean((0, 2), keepdims=True)) / np.sqrt(X.var((0, 2), keepdims=True) + 1e-5)
    for op, expected in (kb.softmax, special.softmax(X, -1)), (kb.batch_norm, normalised):
        assert device.supports(op, np.float32)
        assert kb.explain(op, X, device=device).candidates[0].route == "composition"
        for x in X, kb.asarray(X, device=device):
            with kb.profile() as profile:
                result = op(x, device=device)
            assert type(result) is type(x)
            np.testing.assert_allclose(np.asarray(result), expected, atol=1e-6, strict=True)
            assert {event.device for event in profile.events} == {"toy:0"}
            ran = routes(profile)
            assert (ran[op.__name__], ran["sum"], ran["max"]) == ("composition", "kernel", "kernel")
            assert "host" not in ran.values()
            assert "composition" in str(profile.report())


@pytest.mark.parametrize("name", COMPOSED)
def test_a_composition_meets_its_op_s_tolerance_in_every_dtype(toy, name):
    plugin = toy(functions=PRIMITIVES)
    report = testing.check("toy", ops=[name], quick=True)
    assert report.ok, report
    assert report._counts["toy:0", name]["passed"] > 10
    assert plugin.counts["launch"]


def test_every_op_with_a_composition_is_in_that_list():
    assert {op.name for op in CATALOG.values() if op.composition and op.function} == {
        *COMPOSED,
        *COMPOSED_TOO,
    }


@pytest.mark.parametrize("size", [2e19, 3e38, 1e-30])
def test_a_composed_batch_norm_neither_overflows_nor_underflows(toy, size):
    device, x = toy(functions=PRIMITIVES).device, np.float32([[size, size], [-size, size]])
    assert kb.batch_norm(x[:, :1], eps=0, device=device).ravel().tolist() == [1, -1]
    assert kb.batch_norm(x[:, 1:], device=device).ravel().tolist() == [0, 0]


def test_a_kernel_goes_before_the_composition_unless_it_refuses(toy):
    functions = PRIMITIVES | {"relu": lambda x, out: np.maximum(x, 0, out=out)}
    toy(
        functions=functions,
        refuses=lambda call: "too long" if call.op == "relu" and call.nbytes > 99 else None,
    )
    for x, route in (X[0, 0], "kernel"), (X, "composition"):
        with kb.profile() as profile:
            np.testing.assert_array_equal(kb.relu(x, device="toy"), np.maximum(x, 0))
        assert routes(profile)["relu"] == route


def test_the_error_names_the_primitive_that_is_missing(toy):
    device = toy(functions={name: f for name, f in PRIMITIVES.items() if name != "exp"}).device
    assert not device.supports("softmax")
    with pytest.raises(
        kb.NotSupportedError, match="no softmax for float32, and can't compose it, as it has no exp"
    ):
        kb.softmax(X, device=device)


def test_out_is_filled_by_a_composition(toy):
    device = toy(functions=PRIMITIVES).device
    for out in np.zeros_like(X), np.zeros(X.shape), kb.zeros(X.shape, device=device):
        assert kb.relu(X, out=out, device=device) is out
        np.testing.assert_array_equal(out, np.maximum(X, 0))


def test_a_composition_is_priced_as_its_parts(toy):
    toy("whole", functions=PRIMITIVES | {"softmax": np.copyto}, estimated_flops=1e15)
    toy("parts", functions=PRIMITIVES, estimated_flops=1e15)
    seconds = {c.device.backend: c.compute_seconds for c in kb.explain(kb.softmax, X).candidates}
    assert seconds["parts"] > 4 * seconds["whole"]


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize(
    "op", [op for op in CATALOG.values() if op.host and op.function], ids=lambda op: op.name
)
def test_a_host_version_meets_its_op_s_tolerance(op, toy, monkeypatch):
    """With no device that has the op, the host version is the last resort."""
    toy(functions={})
    monkeypatch.setattr("kernelbay._registry.inventory.inventory.kernels", lambda *asked: ())
    monkeypatch.setattr("kernelbay._registry.routes.record_parts", lambda op, call: None)
    checks = op.checks()
    with kb.profile() as profile, np.errstate(all="ignore"):
        for dtype in DTYPES:
            try:
                op.typical(dtype)
            except TypeError:
                continue
            for case in checks.cases(np.random.default_rng(0), dtype):
                compare(checks, case, [np.asarray(op.function(*case.args, **case.options))])
    assert routes(profile) == {op.name: "host"}


def test_the_host_version_on_a_chosen_device_is_a_fallback():
    program = """
        from support.toy import Toy
        kb.register(Toy("toy"), "toy")
        x = kb.asarray([0.0, 1.0], device="toy")
        try:
            kb.sin(x)
        except kb.NotSupportedError as error:
            refusal = str(error)
        with kb.use("toy", fallback="allow"):
            allowed = kb.sin(x)
        report([refusal, allowed.device.id, allowed.numpy().tolist(), kb.sin([1.0]).tolist()])
    """

    refusal, *results = json_from(program, PYTHONPATH=ROOT / "tests", KERNELBAY_DISABLE="cpu,cuda,opencl")
    assert "Its host version can" in refusal
    assert results == ["toy:0", [0, np.sin(1)], [np.sin(1)]]


def test_a_backend_can_store_a_dtype_yet_withhold_its_maths(toy):
    functions = PRIMITIVES | {"fused": None, "sigmoid": None}
    device = toy(functions=functions, withheld={"float64": ["exp"]}).device
    x = kb.asarray(X.astype(np.float64), device=device)
    np.testing.assert_array_equal((x + x).numpy(), 2 * X)
    np.testing.assert_allclose(kb.exp(X, device=device), np.exp(X))
    assert [device.supports("exp", dtype) for dtype in ("float32", "float64")] == [True, False]
    for op in (
        kb.exp,
        kb.sigmoid,
        kb.softmax,
        kb.fuse(lambda x: np.exp(x) + 1),
        kb.fuse(lambda x: kb.sigmoid(x)),
    ):
        with pytest.raises(kb.NotSupportedError, match="withholds exp for float64"):
            op(x)
    assert testing.check("toy", ops=["exp"], dtypes=["float64"], quick=True)._counts[
        "toy:0", "exp"
    ].keys() == {"unsupported"}
