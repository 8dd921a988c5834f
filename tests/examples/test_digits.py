import pytest

from support.devices import pocl_device
from support.processes import ROOT, run_python


def output_on(spec, **variables):
    """The script sets SCIPY_ARRAY_API, which works only in a process that has yet to import SciPy."""
    code = f"import runpy; runpy.run_path({str(ROOT / 'examples' / 'digits.py')!r}, run_name='__main__')"
    return run_python(code, spec, **variables).stdout


def test_the_script_reads_the_digits_as_it_does_with_numpy():
    assert "of 450 digits read rightly on cpu:0, as with NumPy" in output_on("cpu", NUMBA_DISABLE_JIT=1)


@pytest.mark.slow
def test_the_script_reads_them_on_pocl_too():
    assert f"of 450 digits read rightly on {pocl_device().id}, as with NumPy" in output_on(pocl_device().id)
