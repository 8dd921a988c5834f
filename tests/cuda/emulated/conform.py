"""`conform.py DEVICE all|loops DTYPE...` runs a sample of the conformance suite: see `support.sampling`.

It builds the kernels ahead, many at a time. It prints the source files that had no part in any.
"""

import sys
from importlib import resources
from pathlib import Path

from collect import check_both_routes, noting_kernels, walk_through_cases

from cuda_harness.kernels import build_ahead
from cuda_harness.settings import SETTINGS
from kernelbay._runtime.memory import pool
from kernelbay.testing import check
from kernelbay_cuda.compiler import read_source
from support.sampling import sample

spec, extent, *dtypes = sys.argv[1:]
pairs = sample(dtypes, expressions=extent == "all")
if SETTINGS.asan:
    pool.size_class = lambda nbytes: nbytes  # rounding up would hide an overrun

with noting_kernels(compiling=False) as foreseen:
    walk_through_cases(spec, pairs)
build_ahead((read_source("signature.cuh") + text, name) for text, name in foreseen)

with noting_kernels(compiling=True) as suites_own:
    reports = [check(spec, ops=[])]
with noting_kernels(compiling=True) as used:
    reports += check_both_routes(spec, pairs)
for report in reports:
    assert report.ok, report.failures
    assert report.passed

# The test for spills compiles what the same walk finds.
missed = [
    name for _, name in used.keys() - foreseen.keys() - suites_own.keys() if str(name).startswith("kb_")
]
assert not missed, missed

texts = [text for text, _ in (*foreseen, *used)]
for path in sorted(Path(str(resources.files("kernelbay_portable")), "kernels").rglob("*.*")):
    content = path.read_text()
    is_expression = "functions" in path.parts[-3:]
    if not any(content in text for text in texts) and (extent == "all" or not is_expression):
        print(path.name)
