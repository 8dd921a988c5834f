"""scikit-learn, SciPy, xarray and einops give NumPy's answers, and leave them on the device."""

import pytest

from support.devices import pocl_device
from support.processes import ROOT, json_from


def assert_all_cases_pass(spec, setup=""):
    code = f"from support.array_api_users import failures\n{setup}\nreport(failures(sys.argv[1]))"
    found = json_from(code, spec, SCIPY_ARRAY_API=1, cwd=ROOT / "tests", timeout=570)
    assert len(found) > 10
    assert not any(found.values()), "\n".join(f"{name}: {text}" for name, text in found.items() if text)


def test_they_work_on_the_cpu_without_its_compiler():
    assert_all_cases_pass("cpu", "kb.configure(cpu={'jit': False})")


@pytest.mark.slow
def test_they_work_on_the_cpu():
    assert_all_cases_pass("cpu")


@pytest.mark.slow
def test_they_work_on_pocl():
    assert_all_cases_pass(pocl_device().id)
