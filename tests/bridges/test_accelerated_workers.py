"""Worker processes and notebooks."""

import re
import tempfile
from pathlib import Path

import pytest

from support.processes import json_from, run_python

SCRIPT = """
import multiprocessing, subprocess, sys
from scipy.ndimage import median

def work(_):
    import numpy as np  # SciPy's own median raises IndexError for these labels
    return median([1, 5, 2] * 90, np.uint8([254, 254, 255] * 90), [254, 255]).tolist()

def in_pool(method, task=work):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.map(task, range(2))

def after_a_block(_):
    import kernelbay as kb
    with kb.accelerate():
        pass
    return work(_)

def in_workers_worker():
    from concurrent.futures import ProcessPoolExecutor
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(in_pool, "spawn").result()

def in_inner_block():
    import kernelbay as kb
    with kb.accelerate(verify=True) as inner:
        results = in_pool("fork", after_a_block)
    assert [row.calls for row in inner.report().rows] == [2]
    return results

def in_joblib():
    from joblib import Parallel, delayed
    return Parallel(2)(delayed(work)(at) for at in range(2))

def in_dask():
    from distributed import Client
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        return client.gather(client.map(work, range(2)))

if __name__ == "__main__":
    assert eval(sys.argv[1]) == [[3, 2]] * 2
"""
LAUNCHER = "import sys; from kernelbay._cli.main import main; sys.exit(main())"


@pytest.mark.parametrize(
    "call",
    [
        "in_pool('fork')",
        "in_pool('forkserver')",
        "in_workers_worker()",
        "in_inner_block()",
        "in_joblib()",
        "in_dask()",
    ],
)
def test_workers_are_accelerated_and_their_calls_are_reported(tmp_path, call):
    (tmp_path / "script.py").write_text(SCRIPT)
    # A fork server's socket goes in this folder, and `tmp_path` is too long for a socket's name.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        done = run_python(LAUNCHER, "run", "--report", "script.py", call, cwd=tmp_path, TMPDIR=folder)
        assert not list(Path(folder).glob("kernelbay-*"))
    assert re.search(r"scipy.ndimage.median +2 .* the original can be wrong", done.stderr), done.stderr


def test_a_difference_in_a_worker_fails_verification(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = run_python(LAUNCHER, "run", "--verify", "script.py", "in_pool('spawn')", cwd=tmp_path, check=False)
    assert done.returncode == 3, done.stderr


def test_only_the_workers_that_start_inside_the_block_are_accelerated():
    code = """
        import multiprocessing
        def module_of_label():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(eval, ["__import__('scipy.ndimage').ndimage.label.__module__"])
        with kb.accelerate():
            inside = module_of_label()
        report([inside, module_of_label()])
    """
    assert json_from(code) == ["scipy.ndimage", "scipy.ndimage._measurements"]


def test_the_extension_accelerates_a_notebook_until_it_is_unloaded(tmp_path):
    code = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        def cell(text):
            result = shell.run_cell(text)
            result.raise_error()
            return result.result
        original = cell("from scipy.ndimage import label; label")
        cell("%load_ext kernelbay")
        cell("label([1, 0, 1])")
        table = cell("import kernelbay as kb; kb.accelerate().report()")
        html = shell.display_formatter.format(table)[0]["text/html"]
        replaced = cell("label") is not original
        cell("%unload_ext kernelbay")
        report([replaced, "<td>scipy.ndimage.label</td><td>1</td>" in html, cell("label") is original])
    """
    assert json_from(code, IPYTHONDIR=tmp_path) == [True, True, True]
