"""`kernelbay run` beside `python`."""

import py_compile
import signal
import subprocess
import sys
import textwrap
import zipapp
from pathlib import Path

import pytest

from kernelbay._cli.main import main
from support.processes import NO_DRIVERS, environment, install

KERNELBAY = [Path(sys.executable).with_name("kernelbay"), "run"]
DESCRIBE = """
import atexit, pickle, sys
class Mine: pass
names = {name: globals().get(name, "absent") for name in ("__name__", "__file__", "__package__", "__doc__")}
print(sys.argv, sys.path, names, __spec__ and __spec__.name, type(__loader__), type(__builtins__))
print([name for name in globals() if not name.startswith("__")], sys.stdin.read())
print([name for name in sys.modules if name.startswith(("scipy", "skimage", "numba"))])
atexit.register(lambda: print(pickle.loads(pickle.dumps(Mine))))
"""


def run(launcher, *words, cwd, stdin="typed", **variables):
    command, variables = [*launcher, *words], environment(**variables)
    done = subprocess.run(
        command, cwd=cwd, env=variables, input=stdin, capture_output=True, text=True, timeout=300
    )
    return done.returncode, done.stdout, done.stderr


def script(folder, source):
    (folder / "script.py").write_text(textwrap.dedent(source))
    return "script.py"


@pytest.mark.parametrize(
    "words", ["app/tool.py", "link.py", "tool.pyc", "-m app.tool", "-mapp", "app", "app.pyz", "-c", "-"]
)
def test_a_program_sees_what_it_sees_under_python_and_nothing_more_is_printed(tmp_path, words):
    (tmp_path / "app").mkdir()
    for name in "tool.py", "__main__.py":
        (tmp_path / "app" / name).write_text(DESCRIBE)
    (tmp_path / "link.py").symlink_to("app/tool.py")
    py_compile.compile(tmp_path / "app" / "tool.py", tmp_path / "tool.pyc")
    zipapp.create_archive(tmp_path / "app")
    given = [*words.split(), *[DESCRIBE] * (words == "-c"), "a b", "--report", "--", "-m", "--help"]
    options = {"cwd": tmp_path, "stdin": DESCRIBE if words == "-" else "typed"}
    expected = run([sys.executable], *given, **options)
    assert (expected[0], expected[2]) == (0, "")
    assert run(KERNELBAY, *given, **options) == expected


@pytest.mark.parametrize(
    "source",
    [
        "import sys; sys.exit(7)",
        "import sys; sys.exit('it went wrong')",
        "def f():\n    raise OSError('no')\nf()",
        "this is no Python",
        "import sys; sys.excepthook = lambda *error: print(error[2].tb_frame.f_code.co_filename)\n1 / 0",
        "import signal; signal.raise_signal(signal.SIGINT)",
        "from scipy import ndimage\nndimage.sobel([1.0], mode='no')",
        "from scipy.ndimage import zoom\nzoom([1.0, 2.0], 2, grid_mode=True)",
    ],
)
def test_a_program_ends_as_it_does_under_python(tmp_path, source):
    expected = run([sys.executable], script(tmp_path, source), cwd=tmp_path)
    assert (expected[0] == -signal.SIGINT) == ("SIGINT" in source)
    assert run(KERNELBAY, "script.py", cwd=tmp_path) == expected


@pytest.mark.parametrize(
    ("words", "advice"),
    [([], "name a script"), (["-m"], "name a script"), (["--verfy", "x.py"], "--verify")],
)
def test_a_mistaken_command_is_explained(capsys, words, advice):
    with pytest.raises(SystemExit, match="2"):
        main(["run", *words])
    assert advice in capsys.readouterr().err.splitlines()[-1]


def test_a_missing_script_is_named(capsys):
    assert main(["run", "absent.py"]) == 2
    assert "absent.py" in capsys.readouterr().err


def test_the_report_comes_last_and_after_an_error_too(tmp_path):
    source = """
        import threading, time
        from scipy.ndimage import sobel
        threading.Thread(target=lambda: (threading.main_thread().join(), sobel([1.0, 2.0]))).start()
        1 / 0
    """
    status, out, err = run(KERNELBAY, "--report", script(tmp_path, source), cwd=tmp_path)
    assert (status, out) == (1, "")
    assert "ZeroDivisionError: division by zero\nKernelbay answered 0 of 1 calls." in err
    assert err.splitlines()[-1].split()[:2] == ["scipy.ndimage.sobel", "1"]


@pytest.mark.parametrize(
    ("first", "status", "text"), [("1.0", 0, "agree."), ("float('nan')", 3, "spreads a NaN")]
)
def test_verify_fails_only_where_the_results_differ_and_says_why(tmp_path, first, status, text):
    source = f"""
        import sys
        from scipy.ndimage import uniform_filter
        unclosed = open("result.txt", "w")
        unclosed.write(str(uniform_filter([{first}] + [1.0] * 9)[-1]))
        sys.exit(0)
    """
    found, _, err = run(KERNELBAY, "--verify", script(tmp_path, source), cwd=tmp_path)
    assert found == status, err
    assert text in err
    assert err.count("Kernelbay answered 1 of 1") == 1
    assert (tmp_path / "result.txt").read_text() == "1.0"


def test_the_devices_that_were_found_before_are_known_to_a_script_in_any_folder(tmp_path):
    (tmp_path / "app").mkdir()
    source = "from kernelbay._registry.inventory import inventory; print(inventory._installed is not None)"
    name = script(tmp_path / "app", source)
    assert run(KERNELBAY[:1], cwd=tmp_path, **NO_DRIVERS)[0] == 0
    assert run(KERNELBAY, f"app/{name}", cwd=tmp_path, **NO_DRIVERS) == (0, "True\n", "")


def test_a_replaced_function_can_be_called_as_the_program_exits(tmp_path):
    source = "import atexit; from scipy.ndimage import sobel; atexit.register(sobel, [1.0])"
    assert run(KERNELBAY, "-c", source, cwd=tmp_path) == (0, "", "")


def test_on_an_empty_cache_scipy_answers_and_no_broken_plugin_stops_the_script(tmp_path):
    install(tmp_path / "site", "crashing", "import os; os.abort()")
    install(tmp_path / "site", "raising", "", module="unused")
    (tmp_path / "site" / "unused.py").unlink()
    (tmp_path / "site" / "unused").mkdir()
    (tmp_path / "site" / "unused" / "__init__.py").write_text("raise RuntimeError('broken')")
    (tmp_path / "site" / "unused" / "kernelbay.driverless").touch()
    source = """
        import numpy as np
        from scipy import ndimage
        from kernelbay_cpu.background import jobs
        jobs.submit = lambda variant: print("queued") or "queued"  # so that no compiler outlives the test
        x = np.random.default_rng(0).random((1500, 1500))
        expected = ndimage.uniform_filter.__wrapped__(x, 5)
        assert ndimage.uniform_filter(x, 5, output=x) is x and np.array_equal(x, expected)
        assert np.array_equal(ndimage.sobel(x), ndimage.sobel.__wrapped__(x))
    """
    variables = {"KERNELBAY_CACHE_DIR": tmp_path / "cache", "PYTHONPATH": tmp_path / "site", **NO_DRIVERS}
    words = ["--report", script(tmp_path, source)]
    status, out, err = run(KERNELBAY, *words, cwd=tmp_path, KERNELBAY_COMPILE=None, **variables)
    assert status == 0, err
    assert "queued" in out
    assert "The plugin raising is left out" in err
    assert "its kernel was not ready yet" in err
    status, _, err = run(KERNELBAY, *words, cwd=tmp_path, KERNELBAY_DEVICE="crashing", **variables)
    assert status == 0, err
    assert "Kernelbay answered 0 of 2 calls" in err
    assert "DeviceNotFoundError" in err
