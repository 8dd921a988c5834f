"""These tests need lavapipe and spirv-val, which `make test-vulkan` sets up."""

import os
import subprocess
import textwrap

import pytest

import kernelbay as kb
from support.processes import run_python


@pytest.fixture(scope="session")
def shaders(tmp_path_factory):
    """The folder to which Mesa writes all SPIR-V that it is given, from this process and its children."""
    folder = tmp_path_factory.mktemp("shaders")
    os.environ["MESA_SPIRV_DUMP_PATH"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def _every_shader_is_valid(shaders):
    """A driver doesn't reject invalid SPIR-V. It may run it, and give wrong answers."""
    yield
    faults = []
    for path in shaders.iterdir():
        command = ["spirv-val", "--target-env", "vulkan1.2", "--scalar-block-layout", path]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            faults.append(result.stdout + result.stderr)
        path.unlink()
    assert faults == []


@pytest.fixture
def vulkan(shaders):
    return kb.device("vulkan")


@pytest.fixture
def script():
    """Run code in a new process, where `kb` and `np` are imported."""

    def run(code, **variables):
        start = "import os, sys, numpy as np, kernelbay as kb\n"
        return run_python(
            start + textwrap.dedent(code), KERNELBAY_DISABLE="cuda,opencl,dask,ndimage,array_api", **variables
        )

    return run
