"""Oclgrind reports faults to its log, and the call still succeeds, so the log is the verdict."""

import glob
import os
import sys

from support.processes import ROOT, run_python


def simulate(folder, *arguments, **settings):
    """Run a job of `portable.under_oclgrind` on the simulator, and return its log."""
    libraries = [
        *glob.glob("/usr/lib*/oclgrind/*-rt-icd.so"),
        *glob.glob("/usr/local/lib/liboclgrind-rt-icd.so"),
    ]
    assert libraries, "Oclgrind is missing: apt install oclgrind"
    (folder / "vendors").mkdir(exist_ok=True)
    (folder / "vendors" / "oclgrind.icd").write_text(libraries[0])
    log = folder / "log"
    variables = {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path]),
        "OCL_ICD_VENDORS": str(folder / "vendors"),
        "KERNELBAY_PROBE": "inline",  # a probing child would write to the same log
        "KERNELBAY_DISABLE": "cpu,cuda",
        "OCLGRIND_LOG": str(log),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "OCLGRIND_LOCAL_MEM_SIZE": str(48 << 10),
    }
    run_python(f"from portable.under_oclgrind import run; run(*{arguments!r})", **variables, **settings)
    return log.read_text()
