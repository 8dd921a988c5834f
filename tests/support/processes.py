"""Fresh interpreters, and plugins that are really installed in them."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
NO_DRIVERS = {"KERNELBAY_DISABLE": "cuda,opencl"}
"""A process with its own cache or path must find its devices anew, and these two take most of that time."""
USUAL_MALLOC = {"GLIBC_TUNABLES": None}
"""For a process whose resident memory is measured, as CI tunes `malloc` to hold on to more."""


def environment(**variables):
    """Return this process's environment with some changes. `None` removes a variable."""
    merged = os.environ | variables
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_python(code, *args, check=True, timeout=300, cwd=None, **variables):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    result = subprocess.run(
        command, env=environment(**variables), capture_output=True, text=True, timeout=timeout, cwd=cwd
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def json_from(code, *args, **options):
    """Run `code`, in which `kb` and `np` are imported, and return what it passes to `report`."""
    prelude = "import json, os, sys, numpy as np, kernelbay as kb\nreport = lambda x: print(json.dumps(x))\n"
    return json.loads(run_python(prelude + textwrap.dedent(code), *args, **options).stdout.splitlines()[-1])


def install(site, name, source, *, distribution=None, module=None, version="1.0"):
    """Lay a one-module distribution out in `site`, as an installer would."""
    distribution = distribution or f"kernelbay-{name}"
    module = module or distribution.replace("-", "_")
    info = site / f"{distribution.replace('-', '_')}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(f"[kernelbay.plugins]\n{name} = {module}\n")
    (site / f"{module}.py").write_text(textwrap.dedent(source))
