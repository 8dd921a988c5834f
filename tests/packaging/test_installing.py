"""Installs the project as users do, in fresh environments outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

import kernelbay as kb
from support.processes import ROOT, environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

MEMBERS = [ROOT / "core", *sorted((ROOT / "plugins").iterdir())]
MAIN_JOB = """
import importlib.metadata, json, numpy as np, kernelbay as kb, kernelbay_ndimage as ndi
import kernelbay_array_api as xp
from scipy import ndimage
image, weights = np.random.default_rng(0).random((1500, 1500), np.float32), np.arange(25.0).reshape(5, 5)
np.testing.assert_allclose(kb.correlate(image, weights), ndimage.correlate(image, weights), rtol=1e-5)
assert np.array_equal(ndi.label(image > 0.5)[0], ndimage.label(image > 0.5)[0])
assert xp.arange(3).__array_namespace__() is xp and int(xp.sum(xp.arange(10_000))) == 49_995_000
print(json.dumps([d.name.lower() for d in importlib.metadata.distributions()]))
"""
UNCHANGED_SCRIPT = """
import numpy as np
from scipy.ndimage import label
label(np.random.default_rng(0).random((1500, 1500)) > 0.5)
"""


class Environment:
    def __init__(self, folder, *, with_pip=False):
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        self.run(sys.executable, "-m", "venv", *([] if with_pip else ["--without-pip"]), folder / "venv")

    def run(self, *command, status=0):
        variables = environment(KERNELBAY_CACHE_DIR=self.folder / "cache", PYTHONPATH=None, VIRTUAL_ENV=None)
        result = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr * bool(status)

    def install(self, *requirements):
        self.run(sys.executable, "-m", "uv", "pip", "install", "--python", self.python, *requirements)

    def expect_the_main_job_and_no_gpu_package(self):
        installed = json.loads(self.run(self.python, "-c", MAIN_JOB))
        parts = {f"kernelbay-{name}" for name in ("core", "cpu", "ndimage", "array-api")}
        assert {"kernelbay", *parts} <= set(installed)
        assert not [
            name
            for name in installed
            if any(word in name for word in ("cuda", "cupy", "nvidia", "opencl", "slang"))
        ]
        assert "cpu:0" in self.run(self.python.with_name("kernelbay"))
        (self.folder / "script.py").write_text(UNCHANGED_SCRIPT)
        command = [self.python.with_name("kernelbay"), "run", "--verify", "script.py"]
        report = self.run("sh", "-c", '"$@" 2>&1', "sh", *command)
        assert "Kernelbay answered 1 of 1 calls. All 1 that ran both ways agree." in report


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository with the working tree's files, committed or not."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("core", "plugins"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "A snapshot"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheels(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "uv", "build", "-q", "--all-packages", "-o", folder], cwd=checkout, check=True
    )
    return {
        wheel.name.partition("-")[0].removeprefix("kernelbay_").replace("_", "-"): wheel
        for wheel in folder.glob("*.whl")
    }


def test_pip_installs_from_a_git_url(checkout, tmp_path):
    fresh = Environment(tmp_path, with_pip=True)
    fresh.run(fresh.python, "-m", "pip", "install", "--no-compile", f"git+{checkout.as_uri()}")
    fresh.expect_the_main_job_and_no_gpu_package()


def test_the_built_wheels_install(wheels, tmp_path):
    fresh = Environment(tmp_path)
    fresh.install(
        wheels["kernelbay"], *(wheels[name] for name in ("core", "cpu", "portable", "ndimage", "array-api"))
    )
    fresh.expect_the_main_job_and_no_gpu_package()


def test_the_example_library_builds_and_is_found(wheels, tmp_path):
    fresh = Environment(tmp_path)
    fresh.install(wheels["core"], wheels["cpu"], wheels["portable"], ROOT / "examples" / "kernelbay-texture")
    command = [
        fresh.python.with_name("kernelbay"),
        "check",
        "--ops",
        "texture.local_std",
        "--dtypes",
        "uint8",
    ]
    passes = fresh.run(*command).partition("\n\n")[0]
    assert passes.startswith("cpu:0 passes:")
    assert "texture.local_std" in passes
    assert list(tmp_path.glob("venv/lib/*/site-packages/kernelbay_texture/local_std.c"))


def test_the_core_alone_says_what_to_install(wheels, tmp_path):
    fresh = Environment(tmp_path)
    fresh.install(wheels["core"])
    assert "kernelbay-cpu" in fresh.run(fresh.python, "-c", "import kernelbay as kb; kb.add(1, 2)", status=1)
    assert "kernelbay-cpu" in fresh.run(fresh.python, "-m", "kernelbay", "doctor", status=1)


@pytest.mark.parametrize(
    ("needed", "finding"),
    [
        (["portable", "opencl"], "opencl 0"),
        (["portable", "vulkan"], "vulkan 0"),
        (["portable", "cuda"], "CuPy"),
        (["dask"], "dask 0"),
    ],
)
def test_each_plugin_loads_with_only_its_declared_dependencies(wheels, tmp_path, needed, finding):
    fresh = Environment(tmp_path)
    fresh.install(*(wheels[name] for name in ["core", *needed]))
    report = fresh.run(fresh.python, "-c", "from kernelbay._cli.main import main; main(['doctor'])")
    assert finding in report
    assert "it raised" not in report


@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: member.name)
def test_each_wheel_carries_all_its_sources_and_the_one_version(wheels, member):
    source = member / "src"
    files = {
        str(f.relative_to(source)) for f in source.rglob("*") if f.is_file() and "__pycache__" not in f.parts
    }
    assert any(name.endswith("py.typed") for name in files)
    assert files <= set(zipfile.ZipFile(wheels[member.name]).namelist())
    assert tomllib.loads((member / "pyproject.toml").read_text())["project"]["version"] == kb.__version__
