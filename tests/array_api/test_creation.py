import array
import math

import numpy as np
import pytest
import scipy.sparse

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay_array_api._creation.ranges import UPLOADED_LENGTH
from support.array_api import (
    ALL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    assert_same,
    compare,
    computed,
    dtypes,
    random_shape,
    random_values,
    rounds,
)

LENGTHS = [0, 1, 2, UPLOADED_LENGTH, UPLOADED_LENGTH + 1, 300_001]


def route_for(length):
    return "kernel" if length > UPLOADED_LENGTH else "device"


@pytest.mark.parametrize("dtype", dtypes(ALL, "bool", "float32", "complex128"))
def test_filled_arrays_agree_with_the_standard(device, dtype):
    dtype, options = np.dtype(dtype), {"device": device, "route": "device"}
    for rng in rounds():
        shape = random_shape(rng)
        x, value = random_values(rng, shape, dtype), random_values(rng, (), dtype).item()
        for name in "zeros", "ones":
            compare(name, shape, dtype=dtype, **options)
            compare(name, shape, **options)
        compare("full", shape, value, dtype=dtype, **options)
        compare("full", shape, value, **options)
        compare("full_like", x, value, rng=rng, **options)
        for name in "zeros_like", "ones_like":
            compare(name, x, rng=rng, **options)
            compare(name, x, dtype=np.dtype("float32"), **options)
        for empty in computed("empty", shape, dtype=dtype, **options), computed("empty_like", x, **options):
            assert (empty.shape, empty.dtype) == (shape, dtype)
        rows, columns, k = rng.integers([0, 0, -7], 7).tolist()
        compare("eye", rows, columns, k=k, dtype=dtype, **options)
        compare("eye", rows, **options)


def test_a_large_fill_is_made_on_the_device(device):
    with kb.profile() as profile:
        x = xp.full((700, 900), 2**63 - 1, device=device)
    assert ("strided_copy", "kernel") in {(event.name, event.route) for event in profile.events}
    assert sum(event.nbytes for event in profile.events if event.kind == "transfer") <= 8
    np.testing.assert_array_equal(x.numpy(), np.full((700, 900), 2**63 - 1), strict=True)


def test_a_large_eye_and_large_triangles_are_made_on_the_device(device):
    x = random_values(np.random.default_rng(0), (2, 90, 130), "float32")
    for k in -200, -89, -3, 0, 50, 129, 130:
        compare("eye", 90, 130, k=k, dtype=x.dtype, device=device, route="device")
        compare("tril", x, k=k, device=device)
        compare("triu", x, k=k, device=device)


def test_a_like_function_keeps_its_operands_device(device):
    x = xp.zeros(3, device=device)
    assert {f(x).device for f in (xp.empty_like, xp.zeros_like, xp.ones_like)} == {device}
    assert xp.full_like(x, 2, device="cpu").device.id == "cpu:0"


@pytest.mark.parametrize("length", [2, 9000])
def test_full_of_an_integer_beyond_int64_is_unsigned_as_in_numpy(length):
    for value in 2**63 - 1, 2**63:
        filled = xp.full(length, value, device="cpu").numpy()
        np.testing.assert_array_equal(filled, np.full(length, value), strict=True)
    with pytest.raises(OverflowError):
        xp.full(length, 2**64, device="cpu")


def test_full_takes_numpys_scalars_and_arrays_of_one_number(device):
    assert xp.full(np.int64(2), np.float32(1.5)).dtype == xp.float32
    filled = xp.full([2], xp.asarray(7, dtype=xp.int8, device=device))
    assert (filled.dtype, filled.device, filled.numpy().tolist()) == (xp.int8, device, [7, 7])
    with pytest.raises(OverflowError):
        xp.full(2, 300, dtype=xp.uint8)


@pytest.mark.parametrize("dtype", dtypes(ALL, "bool", "float32"))
def test_triangles_agree_with_the_standard(device, dtype):
    for rng in rounds():
        x = random_values(rng, random_shape(rng, 2, 3), dtype, special=True)
        for name in "tril", "triu":
            compare(name, x, k=int(rng.integers(-7, 8)), device=device, rng=rng)
    assert not computed("triu", np.ones((2, 3), dtype), k=2**70, device=device).any()
    with pytest.raises(ValueError, match="at least 2 dimensions"):
        xp.tril(xp.ones(3))


@pytest.mark.parametrize("dtype", dtypes(INTEGERS, "int16", "int64", "uint64"))
def test_integer_ranges_are_exact_up_to_the_ends_of_their_dtype(device, dtype):
    limits, dtype = np.iinfo(dtype), np.dtype(dtype)
    for length in LENGTHS:
        if step := (limits.max - limits.min) // max(length, 1):
            for start, step in (limits.min, step), (limits.max, -step), (limits.max - length, 1):  # noqa: B020
                bounds = start, start + length * step, step
                made = computed("arange", *bounds, dtype=dtype, device=device, route=route_for(length))
                assert_same(made, np.array(range(*bounds), dtype))


def test_ranges_in_float64_have_numpys_bits(device):
    for rng, length in zip(rounds(len(LENGTHS)), LENGTHS, strict=False):
        start, step = rng.normal(size=2).tolist()
        options = {"device": device, "route": route_for(length)}
        compare("arange", start, start + (length - 0.5) * step, step, **options)
        compare("arange", length, dtype=np.dtype("float64"), **options)
        compare("arange", length, **options)


@pytest.mark.parametrize("dtype", dtypes(FLOATS + COMPLEX, "float32", "float64", "complex64"))
def test_linspace_has_numpys_bits(device, dtype):
    for rng, num in zip(rounds(len(LENGTHS)), LENGTHS, strict=False):
        start, stop = random_values(rng, 2, np.promote_types(dtype, "float64")).tolist()
        for endpoint in True, False:
            options = {"dtype": np.dtype(dtype), "endpoint": endpoint}
            compare("linspace", start, stop, num, device=device, route=route_for(num), **options)


def test_a_range_in_float32_does_not_drift(device):
    made = computed("arange", 1000, 1100, 0.001, dtype=np.dtype("float32"), device=device)
    assert_same(made, np.arange(1000, 1100, 0.001).astype("float32"))


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("arange", (0.5, 9, 2.5), {"dtype": "int32"}),
        ("arange", (0, 1, math.inf), {}),
        ("arange", (2,), {"dtype": bool}),
        ("arange", (9000,), {"dtype": "float16"}),
        ("arange", (3,), {"dtype": complex}),
        ("linspace", (-3, 8, 7), {"dtype": int}),
        ("linspace", (0, 5e-324 * 3, 9), {}),
        ("linspace", (2, 2, 3), {}),
        ("linspace", (0, 1j, 3), {}),
    ],
)
def test_unusual_ranges_are_numpys(name, args, options):
    assert_same(getattr(xp, name)(*args, **options).numpy(), getattr(np, name)(*args, **options))


def test_a_range_takes_numpy_scalars_and_arrays_without_axes():
    made = xp.arange(np.int32(2), xp.asarray(9), np.uint8(3), dtype=int)
    assert_same(made.numpy(), np.arange(2, 9, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.arange(0, 5, 0), ValueError, "can't be 0"),
        (lambda: xp.arange(math.inf), ValueError, "no finite length"),
        (lambda: xp.arange(200, dtype=xp.int8), OverflowError, "int8 can't hold the range from 0 to 199"),
        (lambda: xp.arange("9"), TypeError, "must be numbers"),
        (lambda: xp.arange(2**50), kb.OutOfMemoryError, "cpu"),
        (lambda: xp.linspace(0, 1, -1), ValueError, "-1 numbers"),
        (lambda: xp.linspace(0, 1j, 3, dtype=xp.float32), TypeError, "complex"),
        (lambda: xp.zeros((2, -1)), ValueError, "negative"),
        (lambda: xp.zeros(2, dtype=str), TypeError, "not supported"),
        (lambda: xp.meshgrid(xp.ones(2), indexing="yx"), ValueError, "'xy' or 'ij'"),
        (lambda: xp.asarray(scipy.sparse.eye_array(2, format="csr")), TypeError, "no sparse arrays"),
        (lambda: xp.asarray(["a"]), TypeError, "not supported"),
        (lambda: xp.asarray([[1], [2, 3]]), ValueError, "inhomogeneous"),
        (lambda: xp.asarray([1], copy=False), ValueError, "copy=False"),
        (lambda: xp.asarray(xp.ones(2), dtype=xp.int8, copy=False), ValueError, "copy=False"),
        (lambda: xp.astype(xp.asarray([1j]), xp.float64), TypeError, "imaginary"),
        (lambda: xp.from_dlpack([1]), AttributeError, "__dlpack__"),
        (lambda: xp.from_dlpack(np.ones((2, 3)).T, copy=False), ValueError, "copy=False"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with kb.use("cpu"), pytest.raises(error, match=message):
        call()


def test_meshgrid_agrees_with_the_standard_and_can_be_written(device):
    for rng in rounds():
        vectors = [random_values(rng, n, "float32") for n in random_shape(rng, 0, 3)]
        for indexing in "xy", "ij":
            compare("meshgrid", *vectors, indexing=indexing, device=device, rng=rng, route="device")
    vector = xp.zeros(2, device=device)
    xp.meshgrid(vector)[0][0] = 1
    assert not vector.numpy().any()


@pytest.mark.parametrize(("before", "after"), [("float32", "int16"), ("bool", "float32")])
def test_conversions_agree_with_the_standard(device, before, after):
    for rng in rounds():
        x = random_values(rng, random_shape(rng), before)
        compare("astype", x, np.dtype(after), device=device, rng=rng)
        compare("asarray", x, dtype=np.dtype(after), device=device, rng=rng)
        compare("asarray", x.tolist(), device=device, route="device")
        compare("from_dlpack", x, copy=True, device=device, route="device")


def test_an_array_is_copied_only_if_it_must_be_or_the_caller_asks(device):
    x = xp.zeros(3, device=device)
    assert xp.asarray(x) is x
    assert xp.asarray(x, dtype=float, device=device, copy=False) is x
    assert xp.astype(x, xp.float64, copy=False) is x
    for copy in xp.asarray(x, copy=True), xp.astype(x, xp.float64), xp.from_dlpack(x, copy=True):
        copy[0] = 1
    assert not x.numpy().any()
    assert xp.astype(x, xp.float64, copy=False, device="cpu").device.id == "cpu:0"


def test_host_data_is_shared_only_on_request():
    host = np.zeros(3)
    copies = xp.asarray(host, device="cpu"), xp.from_dlpack(host, copy=True)
    shared = (
        xp.asarray(host, device="cpu", copy=False),
        xp.from_dlpack(host),
        xp.from_dlpack(host, copy=False),
    )
    host[0] = 5
    assert [float(x[0]) for x in (*copies, *shared)] == [0, 0, 5, 5, 5]


@pytest.mark.parametrize("rows", [3, 700])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.flipud, lambda x: x.astype(">f4")])
def test_host_data_in_any_layout_gives_a_whole_array_that_can_be_written(device, rows, layout):
    values = random_values(np.random.default_rng(0), (rows, 500), "float32")
    host = layout(values)
    x = xp.asarray(host, device=device)
    assert_same(x.numpy(), host.astype("float32"))
    x.reshape(-1, copy=False)[1] = 0
    assert (float(x[0, 1]), bool(host[0, 1])) == (0, True)


@pytest.mark.parametrize(
    "data",
    [range(3), [range(2)] * 2, [], [[], []], True, np.float32(2), [np.int8(1), np.uint8(2)],
     [np.ones(2), [1, 2]], array.array("h", [1, 2]), memoryview(b"ab"), 2**63],
)  # fmt: skip
def test_asarray_reads_what_numpy_does(data):
    assert_same(xp.asarray(data).numpy(), np.asarray(data))


@pytest.mark.parametrize("rows", [3, 700])
def test_host_data_is_converted_as_numpy_does_from_objects_too(rows):
    values = random_values(np.random.default_rng(0), (500, rows), "float64").T
    for host in values, values.astype(object):
        assert_same(xp.asarray(host, dtype=xp.float32).numpy(), values.astype("float32"))


def test_lists_may_hold_arrays_and_follow_their_device(device):
    row = xp.asarray([1, 2], dtype=xp.float32, device=device)
    for nested in [row[0], row[1]], [[row[0], 5.0]], (row, row), [row, [3, 4]], [row[0] > 1, row[1] > 1]:
        made = xp.asarray(nested)
        assert made.device == device
        assert_same(made.numpy(), np.asarray(on_host(nested)))
    with kb.profile() as profile:
        xp.asarray([row, row])
    assert not [event for event in profile.events if event.kind == "transfer"]


def on_host(nested):
    if isinstance(nested, list | tuple):
        return list(map(on_host, nested))
    return nested.numpy() if isinstance(nested, kb.Array) else nested


def test_a_list_with_arrays_on_two_devices_needs_a_device(toy):
    pair = [xp.ones(2, device="cpu"), xp.ones(2, device=toy().device)]
    with pytest.raises(ValueError, match="cpu:0 and toy:0"):
        xp.asarray(pair)
    assert xp.asarray(pair, device="cpu").numpy().tolist() == [[1, 1], [1, 1]]
