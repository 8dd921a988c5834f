"""The library's functions wait for no compiler, and make no other call wait."""

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from support.building import Building, finish_background_work
from support.processes import NO_DRIVERS, json_from


def test_on_an_empty_cache_large_calls_on_a_named_cpu_do_not_import_the_compiler(tmp_path):
    code = """
    import kernelbay_array_api as xp
    from kernelbay_cpu.background import jobs
    jobs.submit = lambda variant: "crashed"  # so no child starts, and the stand-ins answer for good
    host = np.random.default_rng(0).random((600, 500))
    x = xp.asarray(host, device="cpu")
    for name in "exp", "log1p", "sum", "std", "max", "argmin", "sort":
        np.testing.assert_allclose(getattr(xp, name)(x), getattr(np, name)(host))
    np.testing.assert_allclose(x[x > 0.5].mean(), host[host > 0.5].mean())
    report("numba" in sys.modules)
    """
    assert json_from(code, KERNELBAY_CACHE_DIR=tmp_path, KERNELBAY_COMPILE=None, **NO_DRIVERS) is False


@pytest.fixture
def card(toy, configure):
    configure(compile="auto", cpu={"jit": False})
    plugin = toy("card", Building)
    plugin.may_open.set()
    yield plugin
    plugin.may_build.set()
    finish_background_work()


def test_a_function_goes_through_the_host_while_a_named_device_builds(card):
    x = xp.asarray(np.arange(4, dtype=np.float32), device="card")
    doubled = xp.add(x, x)
    assert (doubled.tolist(), doubled.device, card.counts["launch"]) == ([0, 2, 4, 6], card.device, 0)
    card.may_build.set()
    finish_background_work()
    assert (xp.add(x, x).tolist(), card.counts["launch"]) == ([0, 2, 4, 6], 1)


@pytest.mark.parametrize(
    "name_it", [lambda x: xp.zeros(3, device=kb.device("card")), lambda x: kb.zeros(3, device=x.device)]
)
def test_making_an_array_beside_another_with_the_library_names_no_device(card, name_it):
    x = kb.zeros(4, device="card")
    x.device._open().named = False  # as if it were the default device
    xp.zeros_like(x), xp.asarray([1.0], device=x.device), xp.add(x, np.ones(4, np.float32))
    assert not x.device._open().named
    name_it(x)
    assert x.device._open().named
