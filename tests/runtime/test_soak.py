"""Mixed ops over ever-changing shapes, from several threads, with faults injected throughout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import USUAL_MALLOC, environment


@pytest.mark.slow
def test_answers_stay_right_and_memory_and_kernels_stay_bounded(device, tmp_path):
    # An empty cache, so that every kernel meets the full disk.
    command = [sys.executable, Path(__file__).with_name("soak.py"), device.id]
    variables = environment(KERNELBAY_CACHE_DIR=tmp_path, **USUAL_MALLOC)
    outcomes, rounds = json.loads(subprocess.check_output(command, env=variables))
    assert outcomes.keys() == {"right", "OutOfMemoryError", "LaunchError"}
    assert outcomes["right"] > 3500
    assert all(state["in_use"] == 0 and state["cached"] <= 64 << 20 for state in rounds)
    assert rounds[-1]["plans"] <= 2048
    assert rounds[-1]["compiles"] <= rounds[1]["compiles"] + 2
    assert rounds[-1]["rss"] <= rounds[1]["rss"] + (96 << 20)
