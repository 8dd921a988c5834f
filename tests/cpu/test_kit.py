"""The kit, used as a stranger would: through its public names alone."""

import re
from typing import NamedTuple

import numpy as np
import pytest

import kernelbay as kb
from kernelbay.plugin import Capabilities, DeviceInfo, HostRuntime, Kernel, hookimpl
from kernelbay_cpu import kit
from support.processes import NO_DRIVERS, ROOT, install, json_from

PLUGIN = """
    from kernelbay.plugin import Kernel, hookimpl
    from kernelbay_cpu import kit
    from stranger.kernels import smooth

    API_VERSION = 1

    class Smooth(Kernel):
        def refuses(self, call):
            return "too small" if call.nbytes < 1 << 20 else kit.jit_refusal()

        def prepare(self, runtime, call):
            image = call.inputs[0]
            run = kit.parallel(runtime, smooth(image.dtype), image.shape[0], nbytes=9 * call.nbytes)
            return lambda stream, image, weights, out: run(image, weights, out)

    @hookimpl
    def kernelbay_kernel(device, op, dtypes):
        return Smooth() if op == "correlate" and kit.is_cpu(device) else None
"""
KERNELS = """
from kernelbay_cpu import kit
from stranger.borders import inside

@kit.kernel
def smooth(dtype):
    def rows(image, weights, out, first, last):
        for y in range(first, last):
            above, below = inside(y - 1, len(image)), inside(y + 1, len(image))
            for x in range(image.shape[1]):
                out[y, x] = weights[0, 0] * image[above, x] + weights[2, 0] * image[below, x]

    return rows, [kit.array(dtype, 2)] * 3 + [int, int]
"""
BORDERS = """
from kernelbay_cpu import kit

@kit.inlined
def inside(index, length):
    return min(max(index, 0), length - 1)
"""
# Reports the modes that the result agrees with, whether Numba was imported, and how many workers there are.
CALL = """
    import threading
    kb.configure(prefer="stranger", cpu={"threads": 3})
    import stranger_plugin
    assert "numba" not in sys.modules

    image = np.random.default_rng(0).integers(0, 99, (700, 500)).astype("f")
    result = kb.correlate(image, np.float32([[1], [0], [2]]), mode="constant", device="cpu")
    padded = {mode: np.pad(image, [(1, 1), (0, 0)], mode) for mode in ("edge", "wrap", "constant")}
    modes = [mode for mode, x in padded.items() if np.array_equal(result, x[:-2] + 2 * x[2:])]
    workers = sum(thread.name.startswith("kernelbay-cpu") for thread in threading.enumerate())
    report([modes, "numba" in sys.modules, workers])
"""


@pytest.fixture
def stranger(tmp_path):
    """An installed library whose kernel ignores the mode, so that a result shows whose kernel ran."""
    site = tmp_path / "site"
    install(site, "stranger", PLUGIN, module="stranger_plugin")
    (site / "stranger").mkdir()
    for name, text in {"__init__": "", "kernels": KERNELS, "borders": BORDERS}.items():
        (site / "stranger" / f"{name}.py").write_text(text)
    return {"PYTHONPATH": site, "KERNELBAY_CACHE_DIR": tmp_path / "cache", "KERNELBAY_DISABLE": "cuda,opencl"}


def test_a_librarys_kernel_runs_on_the_pool_and_is_stored_until_any_of_its_files_changes(stranger):
    assert json_from(CALL, **stranger) == [["edge"], True, 2]
    assert json_from(CALL, **stranger) == [["edge"], False, 2]
    borders = stranger["PYTHONPATH"] / "stranger" / "borders.py"
    borders.write_text(BORDERS.replace("min(max(index, 0), length - 1)", "index % length"))
    assert json_from(CALL, **stranger) == [["wrap"], True, 2]


def test_with_jit_off_a_library_declines_and_numba_is_never_imported(stranger):
    code = """
        from kernelbay_cpu import kit
        kb.configure(prefer="stranger", cpu={"jit": False})
        reason = kit.jit_refusal()
        result = kb.correlate(np.ones((700, 500), "f"), np.float32([[1], [0], [2]]), mode="constant")
        imported = "numba" in sys.modules
        kb.configure(cpu=None)
        report([float(result[0, 0]), "jit is off" in reason, imported, kit.jit_refusal()])
    """
    assert json_from(code, **stranger) == [2, True, False, None]


def test_kernels_without_a_source_file_run_and_are_not_stored(tmp_path):
    code = """
        from kernelbay_cpu import kit
        results = []
        for offset in (1, 2):
            @kit.kernel
            def shift():
                return (lambda x: x + offset), [int]
            results.append(shift()(10))
        report(results)
    """
    assert json_from(code, KERNELBAY_CACHE_DIR=tmp_path) == [11, 12]
    assert not list(tmp_path.rglob("*.kernel"))


def test_a_numba_that_lacks_a_private_name_turns_jit_off_and_says_why(tmp_path):
    code = """
        import numba.core.codegen
        from kernelbay_cpu import kit
        del numba.core.codegen.RuntimeLinker.PREFIX
        report([float(kb.exp(np.zeros(1 << 19), device="cpu").max()), kit.jit_refusal()])
    """
    result, reason = json_from(code, KERNELBAY_CACHE_DIR=tmp_path, **NO_DRIVERS)
    assert result == 1
    assert re.search(r"lacks a name .*PREFIX", reason)


class Window(NamedTuple):
    reach: int
    gain: float


@kit.kernel
def ranges(source, lanes):
    load, broadcast = kit.loader(np.float64, lanes), kit.broadcaster(lanes)

    def fill(x, out, window, scratch, first, last):
        for task in range(first, last):
            values = kit.at(x, task * lanes)
            a, b = load(values, 0), load(values, window.reach)
            kit.store(scratch, 0, kit.subtract(kit.maximum(a, b), kit.minimum(a, b)))
            kit.store(out, task * lanes, kit.add(kit.multiply(load(scratch, 0), broadcast(window.gain)), a))

    return fill, [kit.array(source), kit.array(float), Window, kit.array(float), int, int]


@pytest.fixture
def runtime():
    """The CPU's runtime, which a plugin is handed in `prepare`."""
    seen = []

    class Spy(Kernel):
        def prepare(self, runtime, call):
            seen.append(runtime)
            return lambda stream, x, out: np.negative(x, out)

    class Plugin:
        API_VERSION = 1

        @hookimpl
        def kernelbay_kernel(self, device, op):
            return Spy() if op == "negative" and kit.is_cpu(device) else None

    kb.register(Plugin(), "spy")
    kb.configure(prefer="spy")
    kb.negative([1.0])
    kb.configure(prefer=None)
    kb.unregister("spy")
    return seen[-1]


@pytest.mark.parametrize("nbytes", [1, 1 << 23, 1 << 30], ids=["alone", "fork and join", "from Python"])
@pytest.mark.parametrize("source", ["bool", "float32"])
def test_vectors_scratch_and_records_work_however_the_tasks_are_spread(source, nbytes, runtime):
    x = np.random.default_rng(0).integers(0, 3, 803).astype("u1")
    x = x.view(bool) if source == "bool" else np.where(np.arange(803) == 50, np.nan, x).astype(source)
    run, out = (
        kit.parallel(runtime, ranges(x.dtype, 8), 100, nbytes=nbytes, scratch=(8, float)),
        np.zeros(800),
    )
    run(x, out, Window(3, 0.5))
    wide = x.astype(float)
    np.testing.assert_array_equal(out, abs(wide[3:] - wide[:-3]) * 0.5 + wide[:-3])


def test_no_tasks_write_nothing(runtime):
    out = np.ones(8)
    run = kit.parallel(runtime, ranges(np.dtype("f"), 8), 0, nbytes=0, scratch=(8, float))
    run(np.zeros(9, "f"), out, Window(1, 1))
    assert out.all()


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (np.zeros(9, "i4"), "a 1-D array of int32"),
        (np.zeros((3, 3), "f"), "a 2-D array"),
        (np.zeros(18, "f")[::2], "a strided"),
        ([0.0] * 9, "list"),
    ],
)
def test_an_array_that_is_not_as_declared_is_refused(wrong, told, runtime):
    kernel, given = ranges(np.dtype("f"), 8), (wrong, np.zeros(8), Window(1, 1))
    message = f"argument 1 of .*ranges must be a C-contiguous 1-D array of float32, not {told}"
    with pytest.raises(TypeError, match=message):
        kit.parallel(runtime, kernel, 1, nbytes=1, scratch=(8, float))(*given)
    with pytest.raises(TypeError, match=message):
        kernel(*given, np.zeros(8), 0, 1)


def test_parallel_refuses_what_it_cannot_run(runtime):
    kernel = ranges(np.dtype("f"), 8)
    other = DeviceInfo(backend="toy", index=0, name="", vendor="", kind="cpu", uid="host", total_memory=1)
    assert not kit.is_cpu(other)
    with pytest.raises(TypeError, match="can't run on toy:0"):
        kit.parallel(HostRuntime(other, Capabilities()), kernel, 1, nbytes=1)
    with pytest.raises(TypeError, match="array of int8 for scratch"):
        kit.parallel(runtime, kernel, 1, nbytes=1, scratch=(8, "i1"))
    with pytest.raises(TypeError, match="takes a compiled kernel"):
        kit.parallel(runtime, ranges, 1, nbytes=1)


@kit.kernel
def narrowing(stored):
    load = kit.loader(np.float32, 4)
    return (lambda x, out: kit.store(out, 0, load(x, 0))), [
        kit.array("f4" if stored else "f8"),
        kit.array("f8"),
    ]


@pytest.mark.parametrize(("stored", "told"), [(False, "only widens"), (True, "store can't write")])
def test_a_vector_of_the_wrong_dtype_does_not_compile(stored, told):
    with pytest.raises(kb.CompileError, match="narrowing did not compile") as caught:
        narrowing(stored)
    assert told in caught.value.log
    assert "test_kit.py" in caught.value.log


@kit.kernel
def constant(value, *types):
    return (lambda: value), types


def test_arguments_that_are_equal_but_of_different_types_get_different_kernels():
    assert [repr(constant(value)()) for value in (1, 1.0, (1,), (1.0,))] == ["1", "1.0", "(1,)", "(1.0,)"]
    assert constant(1) is constant(1)


def test_mistakes_in_a_declaration_say_what_to_do():
    with pytest.raises(TypeError, match="top level of a module"):
        kit.kernel(lambda: None)
    with pytest.raises(TypeError, match="can't be specialised for a ndarray"):
        constant(np.ones(3))
    with pytest.raises(TypeError, match="gives 1 types for the 0 parameters"):
        constant(1, int)
    with pytest.raises(TypeError, match="is not a type for a kernel's parameter"):
        constant(1, str)
    with pytest.raises(TypeError, match="can't take float16"):
        kit.array(np.float16)
    with pytest.raises(TypeError, match="add can be called only from a compiled kernel"):
        kit.add(1, 2)


def test_the_guide_names_all_of_the_kit():
    guide = (ROOT / "docs" / "extending" / "cpu-kit.md").read_text()
    assert set(re.findall(r"`@?kit\.(\w+)", guide)) == set(kit.__all__)


@kit.kernel
def lanewise(dtype, lanes):
    load, shorten, as_shorts = kit.loader(dtype, lanes), kit.converter("i2"), kit.viewer("i2")

    def run(a, b, shorts, counts):
        x, y = load(a, 0), load(b, 0)
        kit.store(as_shorts(shorts), 0, shorten(kit.select(kit.less(x, y), x, y)))
        ties = kit.bitmask(kit.equal(x, y))
        counts[0], counts[1], counts[2] = ties, kit.bit_count(ties), kit.trailing_zeros(ties)
        counts[3] = shorten(kit.select(kit.less(a[0], b[0]), a[0], b[0]))

    return run, [kit.array(dtype), kit.array(dtype), kit.array("u1"), kit.array("u8")]


@pytest.mark.parametrize(("dtype", "lanes"), [("f4", 8), ("u1", 64), ("i4", 5)])
def test_comparisons_choices_conversions_and_bit_counts_are_numpys(dtype, lanes):
    a, b = np.random.default_rng(0).integers(-40_000, 40_000, (2, lanes)).astype(dtype)
    b[b == a] += 1
    a[0], b[0], b[[2, -1]] = 3, 9, a[[2, -1]]
    shorts, counts = np.zeros(2 * lanes, "u1"), np.zeros(4, "u8")
    lanewise(np.dtype(dtype), lanes)(a, b, shorts, counts)
    np.testing.assert_array_equal(shorts.view("i2"), np.minimum(a, b).astype("i4").astype("i2"))
    assert counts.tolist() == [4 + (1 << lanes - 1), 2, 2, 3]


@kit.kernel
def polynomial():
    load = kit.loader("f8", 4)
    return (lambda x: kit.store(x, 0, kit.multiply_add(load(x, 0), load(x, 0), load(x, 4)))), [
        kit.array("f8")
    ]


def test_multiply_add_multiplies_and_adds():
    polynomial()(x := np.arange(8.0))
    assert x[:4].tolist() == [4, 6, 10, 16]


def test_a_python_function_is_given_every_task_once_and_its_errors_reach_the_caller(runtime):
    spans = []
    kit.threaded(runtime, lambda seen, *span: seen.append(span), 10, nbytes=1 << 30)(spans)
    assert len(spans) > 1
    assert [task for span in sorted(spans) for task in range(*span)] == list(range(10))
    kit.threaded(runtime, lambda seen, *span: seen.clear(), 0, nbytes=1)(spans)
    assert spans
    with pytest.raises(ZeroDivisionError):
        kit.threaded(runtime, lambda first, last: 1 / first, 10, nbytes=1 << 30)()
    with pytest.raises(ValueError, match="can't be negative"):
        kit.threaded(runtime, print, -1, nbytes=1)


def test_the_thread_count_follows_the_option(runtime, configure):
    for threads in 1, 5:
        configure(cpu={"threads": threads})
        assert kit.thread_count(runtime) == threads
