"""The portable kernels as a GPU would get them: under Oclgrind's checks, and on the CUDA harness.

To run only some files of samples/, name them: `FAMILIES=creation,sorting pytest -m slow ...`.
"""

import pytest

from cuda_harness.running import output_on_host
from support.oclgrind import simulate
from support.processes import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("shape", ["usual-gpu", "no-shared-memory"])
def test_the_kernels_have_no_race_and_stay_in_bounds(shape, tmp_path):
    assert simulate(tmp_path, "array_api", shape)[:2000] == ""


def test_the_kernels_give_the_standards_answers_on_cuda_with_the_threads_in_reverse():
    code = "import kernelbay; from array_api import sampled; sampled.check(kernelbay.device('cuda:0'))"
    output_on_host("-c", code, variables={"PYTHONPATH": str(ROOT / "tests")}, reverse=1)
