"""Automatic calls of a program that has not looked for devices yet."""

import pytest

from support.processes import install, json_from

# Discovery imports it in a child, which leaves a mark.
SLOW_TO_FIND = """
    import os
    from kernelbay.plugin import Kernel, hookimpl

    API_VERSION = 1
    open(os.environ["MARK"], "w").close()

    class Sevens(Kernel):
        def prepare(self, runtime, call):
            return lambda stream, x, out: out.fill(7)

    @hookimpl
    def kernelbay_kernel(op):
        return Sevens() if op == "negative" else None
"""
PRELUDE = """
        from kernelbay._dispatch import before_discovery
        from kernelbay_cpu.background import launch
        before_discovery._DISCOVERY_SECONDS = launch._LOAD_SECONDS = 1000
        discovered = lambda: os.path.exists(os.environ["MARK"])
"""


@pytest.fixture
def run(tmp_path):
    install(tmp_path / "site", "sevens", SLOW_TO_FIND)
    variables = {
        "PYTHONPATH": tmp_path / "site",
        "MARK": tmp_path / "mark",
        "KERNELBAY_CACHE_DIR": tmp_path / "cache",
        "KERNELBAY_DISABLE": "cuda,opencl,dask,portable",
        "KERNELBAY_COMPILE": None,
    }
    return lambda code, **more: json_from(PRELUDE + code, **variables | more)


def test_a_short_script_probes_nothing_and_a_device_that_it_opened_learns_of_the_other_plugins_later(run):
    short = """
        report([kb.negative(np.ones(2)).tolist(), discovered(), "importlib_metadata" in sys.modules])
    """
    assert run(short) == [[-1, -1], False, True]
    assert run(short) == [[-1, -1], False, False]
    code = """
        first = kb.negative(np.ones(2)).tolist()
        kb.configure(prefer="sevens")
        report([first, kb.negative(kb.zeros(2)).numpy().tolist(), kb.negative(np.ones(2)).tolist()])
    """
    assert run(code) == [[-1, -1], [7, 7], [7, 7]]


def test_discovery_runs_once_the_calls_have_cost_as_much(run):
    code = """
        seen = [kb.add(np.ones(2), 1).tolist(), discovered()]
        before_discovery._spent = 1000
        report([*seen, kb.add(np.ones(2), 1).tolist(), discovered()])
    """
    assert run(code) == [[2, 2], False, [2, 2], True]


def test_discovery_comes_first_for_a_huge_call_a_named_device_a_wait_and_a_mistyped_variable(run):
    code = """
        from kernelbay._registry.inventory import inventory

        def discovers(call):
            try:
                call()
            except KeyboardInterrupt:
                return True
            return False

        def stop(use_cache):
            raise KeyboardInterrupt

        inventory.discover, x = stop, np.ones(2)
        os.environ["KERNELBAY_DEVICES"] = "gpu"
        found = [discovers(lambda: kb.sin(x))]
        del os.environ["KERNELBAY_DEVICES"]
        found += [discovers(lambda: kb.sin(x)), discovers(lambda: kb.sin(x, device="cpu"))]
        before_discovery._DISCOVERY_SECONDS = 1e-20
        before_discovery._spent = 0
        found += [discovers(lambda: kb.cos(x))]
        before_discovery._DISCOVERY_SECONDS = 1000
        kb.configure(compile="wait")
        report([*found, discovers(lambda: kb.sin(x))])
    """
    assert run(code) == [True, False, True, True, True]


def test_arrays_on_a_named_cpu_and_their_namespace_need_no_discovery_and_outlast_it(run):
    code = """
        x = kb.asarray([1.0, 2.0], device="cpu,gpu")
        xp = x.__array_namespace__()
        grid = xp.eye(2, device="cpu:0")
        many = kb.asarray(np.ones(40_000, np.int64), device="cpu", copy=False)  # their bounds take two ops
        seen = [(-x).tolist(), xp.linalg.solve(grid, xp.cumulative_sum(x)).tolist()]
        os.environ["KERNELBAY_DEVICE"] = "cpu"
        seen += [float(xp.take(x, many)[-1]), xp.from_dlpack(np.arange(2)).tolist(), discovered()]
        kb.configure(prefer="sevens")
        report([*seen, (-x).tolist(), (x + kb.zeros(2, device="cpu")).tolist()])
    """
    assert run(code) == [[-1, -2], [1, 3], 2, [0, 1], False, [7, 7], [1, 2]]


def test_discovery_comes_first_where_it_could_change_an_array_s_device_or_a_named_call_s_bits(run):
    code = """
        from kernelbay._registry.inventory import inventory
        from kernelbay_array_api._sorting import ops

        def discovers(call, *arguments, **options):
            try:
                call(*arguments, **options)
            except KeyboardInterrupt:
                return True
            return False

        def stop(use_cache):
            raise KeyboardInterrupt

        inventory.discover = stop
        specs = "cpu,!gpu", "auto", "gpu,cpu", "cpu,!cpu:0", "cpu:1"
        found = [discovers(kb.zeros, 2, device=spec) for spec in specs]
        x = kb.zeros(2, device="cpu")
        found += [discovers(x.__array_namespace__().sort, x), discovers(ops.sort, x, descending=False)]

        @kb.fuse
        def softmax(x):  # the name of a built-in op
            return ops.sort(x, descending=False)

        report([*found, discovers(softmax, x)])
    """
    assert run(code) == [False, True, True, True, True, False, True, True]
