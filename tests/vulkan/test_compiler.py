import numpy as np
import pytest

import kernelbay as kb
from vulkan.variants import variant


def kernel(body, name="k", parameters="KB_GLOBAL double* x"):
    return f"KB_KERNEL void {name}({parameters}) {{ {body} }}\n"


def run(device, source, x, options=(), **launch):
    values = kb.asarray(x, device=device)
    device.compile(source, options=options)(values, **launch or {"size": 1})
    return values.numpy()


def test_what_slang_reads_otherwise_has_cs_meaning(vulkan):
    expected = {
        "0.1": 0.1,
        "1e300": 1e300,
        "1. / 3": 1 / 3,
        "0.1f": float(np.float32(0.1)),
        "SINGLE(0.1)": float(np.float32(0.1)),
        "0x1e": 30,
        "0x1.62e42fefa39efp-1": np.log(2),
        "0x1.8p1f": 3,
        "(1L << 40) + (0x1UL << 41)": 3 * 2**40,
        "(kb_uint64)18446744073709551615U > 1": 1,
        "(double)0x8000000000000000UL": 2.0**63,
        "(unsigned char)-1": 255,
        "(unsigned short)-1": 65535,
        "(unsigned)-1": 2**32 - 1,
        "(signed char)255": -1,
        "sizeof(long) + sizeof(unsigned long) + sizeof(short)": 18,
        "GIVEN + FLAG": 3.2,
    }
    body = "".join(f"x[{k}] = {code};\n#pragma unroll 2\n" for k, code in enumerate(expected))
    source = "#define SINGLE(literal) literal##f\n" + kernel(body)
    got = run(vulkan, source, np.zeros(len(expected)), ["-DGIVEN=2.2", "-D FLAG"])
    assert dict(zip(expected, got, strict=True)) == expected


def test_the_driver_neither_reorders_sums_nor_assumes_finite_numbers(vulkan):
    source = kernel("x[0] = x[0] + 1e30 - 1e30; x[1] = x[1] - x[1]; x[2] = x[2] * 0;")
    np.testing.assert_array_equal(run(vulkan, source, np.array([1, np.inf, np.inf])), [0, np.nan, np.nan])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (kernel("x[0] = pow(x[0], 2.5);"), [], "vk_pow"),
        (kernel("x[0] = sinpi(x[0]);"), [], "vk_sinpi"),
        ("const double table[2] = {1, 2};" + kernel("x[0] = table[1];"), [], "Move table into a function"),
        (kernel("", parameters="KB_GLOBAL bool* mask"), [], "can't pass mask"),
        ("typedef struct { int a; } S;" + kernel("", parameters="S s"), [], "a pointer for a struct"),
        (kernel("", "a") + kernel("", "b"), [], "several kernels. Pass as name one of: a, b"),
        ("KB_FUNCTION void f() {}", [], "no kernel. Start one with KB_KERNEL"),
        (kernel("") + "\0", [], "NUL"),
        (kernel(""), ["-O3"], "only options like -DNAME=VALUE"),
        ("\n\n" + kernel("typo;"), [], "source:3:"),
    ],
)
def test_what_would_go_wrong_is_refused_each_time_and_nothing_is_printed(
    vulkan, capfd, source, options, message
):
    for _ in range(2):
        with pytest.raises(kb.CompileError, match=message):
            vulkan.compile(source, options=options)
    assert capfd.readouterr() == ("", "")


def test_a_kernel_is_found_by_name_and_a_helper_is_not(vulkan):
    source = "KB_FUNCTION void f() {}\n#define MAKE(name) KB_KERNEL void name() {}\nMAKE(a) MAKE(b)"
    assert repr(vulkan.compile(source, "b")) == "<kernel b on vulkan:0>"
    with pytest.raises(kb.CompileError, match="no kernel f"):
        vulkan.compile(source, "f")
    with pytest.raises(TypeError, match="source text"):
        vulkan.compile(len)


def test_scalars_of_every_type_arrive_and_others_are_refused(vulkan):
    types = {f"kb_{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    scalars = [np.array(-3).astype(dtype)[()] for dtype in types.values()] + [
        np.float32(0.1),
        np.float64(0.1),
    ]
    parameters = ", ".join(f"{c_type} a{k}" for k, c_type in enumerate([*types, "float", "double"]))
    body = "".join(f"x[{k}] = a{k};" for k in range(10))
    store, x = (
        vulkan.compile(kernel(body, "k", f"KB_GLOBAL double* x, {parameters}")),
        kb.zeros(10, dtype=float, device=vulkan),
    )
    store(x, *scalars, size=1)
    assert x.numpy().tolist() == list(map(float, scalars))
    with pytest.raises(TypeError, match="must be float64, not float32"):
        store(x, *scalars[:-1], np.float32(1), size=1)
    with pytest.raises(kb.LaunchError, match="no dynamic shared memory"):
        store(x, *scalars, size=1, shared_memory=4)


def test_a_pointer_to_const_is_known_as_such(vulkan):
    source = kernel("", "k", "KB_GLOBAL const float* a, const KB_GLOBAL float* b, KB_GLOBAL float* const c")
    assert [each.writable for each in vulkan.compile(source)._program.parameters] == [False, False, True]


@pytest.mark.parametrize("count", [65_535, 65_536, 140_001])
def test_every_block_of_a_grid_beyond_one_dispatch_runs_once(vulkan, count):
    source = kernel("x[KB_GROUP_ID(0)] += KB_GROUP_COUNT(0) - KB_GLOBAL_ID(0);")
    assert np.array_equal(run(vulkan, source, np.zeros(count), grid=count, block=1), np.arange(count, 0, -1))


@pytest.mark.parametrize(
    ("launch", "index"),
    [
        ({"size": (14, 15, 4), "block": (2, 3, 1)}, "KB_GLOBAL_ID(0)"),
        ({"size": (301, 5, 4)}, "KB_GLOBAL_ID(0)"),
        ({"size": (14, 5, 4)}, "KB_GROUP_ID(0) * KB_LOCAL_SIZE(0) + KB_LOCAL_ID(0)"),
    ],
)
def test_grids_are_split_along_every_axis_and_have_exactly_their_threads(vulkan, launch, index):
    place = f"(KB_GLOBAL_ID(2) * KB_GLOBAL_SIZE(1) + KB_GLOBAL_ID(1)) * KB_GLOBAL_SIZE(0) + {index}"
    compiled, total = vulkan.compile(kernel(f"x[{place}] += 1;")), np.prod(launch["size"])
    compiled._program._most_blocks = (2, 2, 3)
    compiled(x := kb.zeros(total + 200, dtype=float, device=vulkan), **launch)
    assert x.numpy().tolist() == [1] * total + [0] * 200


def test_a_device_that_can_keep_subnormal_numbers_is_told_to(shaders):
    with variant(shaderDenormPreserveFloat32=1, shaderDenormPreserveFloat64=1) as (device, _):
        compiled = device.compile(kernel("x[0] *= 0.5;"))._program
        compiled._compiler.pipeline(compiled._function, (1, 1, 1))
    (path,) = shaders.iterdir()
    for bits in 32, 64:
        assert np.array([4459, bits], np.uint32).tobytes() in path.read_bytes()  # 4459 is DenormPreserve


def test_a_kernel_outlives_the_session_that_read_it(vulkan, monkeypatch):
    monkeypatch.setattr("kernelbay_vulkan.compiler._SOURCES_PER_SESSION", 1)
    first, second = (vulkan.compile(kernel(f"x[0] += exp(x[1]) * {factor};")) for factor in (5, 7))
    assert first._program._function.module.session is not second._program._function.module.session
    x = kb.zeros(2, dtype=float, device=vulkan)
    first(x, size=1)
    second(x, size=1)
    assert x.numpy()[0] == 12


@pytest.mark.parametrize("content", [b"", b"damaged", bytes(1 << 14), b"\xff" * (1 << 14)], ids=len)
def test_a_device_opens_although_its_cache_is_garbage(shaders, monkeypatch, tmp_path, content):
    (tmp_path / "rhi").mkdir()
    (tmp_path / "rhi" / "data.mdb").write_bytes(content)
    monkeypatch.setattr("kernelbay_vulkan.cache.cache_dir", lambda name: tmp_path)
    with variant() as (device, _):
        assert kb.asarray([1, 2], device=device).numpy().tolist() == [1, 2]


def test_a_later_process_takes_its_kernels_from_the_disk_and_survives_a_cache_cut_short(script, tmp_path):
    code = """
        x = kb.asarray([1.0, 2.0], device="vulkan")
        assert (x * x).numpy().tolist() == [1, 4]
        print(x.device._open().runtime._gpu.shader_cache_stats.hit_count)
    """
    hits = lambda: int(script(code, KERNELBAY_CACHE_DIR=tmp_path).stdout)  # noqa: E731
    assert hits() < hits()
    for path in (tmp_path / "kernels" / "vulkan").rglob("data.mdb"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert hits() == 0
