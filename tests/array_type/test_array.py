import copy
import operator
import pickle

import numpy as np
import pytest

import kernelbay as kb

CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def random_key(rng):
    def part(length):
        if rng.random() < 0.3:
            return int(rng.integers(-length, length))
        start, stop = (None if rng.random() < 0.5 else int(rng.integers(-7, 7)) for _ in range(2))
        return slice(start, stop, int(rng.choice([-2, -1, 1, 1, 3])))

    key = [part(length) for length in CUBE.shape]
    if rng.random() < 0.4:
        start = rng.integers(3)
        key[start : start + rng.integers(3)] = [...]
    if rng.random() < 0.3:
        key.insert(rng.integers(4), None)
    return tuple(key)


def test_an_array_describes_itself(any_device):
    x = kb.asarray(CUBE, device=any_device)
    assert (x.shape, x.dtype, x.ndim, x.size, x.nbytes, len(x)) == ((3, 4, 5), np.float32, 3, 60, 240, 3)
    assert x.device == any_device
    assert x.buffer.read() == CUBE.tobytes()
    assert any_device.id in repr(x)
    with pytest.raises(TypeError):
        hash(x)


def test_indexing_and_assignment_equal_numpys(any_device):
    rng = np.random.default_rng(0)
    x, model = kb.asarray(CUBE, device=any_device), CUBE.copy()
    for _ in range(150):
        key = random_key(rng)
        np.testing.assert_array_equal(x[key].numpy(), model[key], strict=True)
        value = rng.integers(0, 99, model[key].shape[rng.integers(4) :]).astype(np.int32)
        model[key] = value
        x[key] = kb.asarray(value, device=any_device) if rng.random() < 0.5 else value
        assert np.array_equal(x, model)


def test_assigning_an_array_to_itself_reads_before_it_writes(any_device):
    x = kb.asarray(CUBE, device=any_device)
    x[::-1, ::-1] = x
    assert np.array_equal(x, CUBE[::-1, ::-1])


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0, 0), (..., ...), 1.0, [3], np.array([0.0]), "a"])
def test_a_bad_index_is_an_index_error(key):
    x = kb.asarray(CUBE, device="cpu")
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 0


def test_a_bad_assignment_changes_nothing():
    x = kb.zeros(3, dtype=np.uint8, device="cpu")
    for error, value in [
        (ValueError, [1, 2]),
        (OverflowError, 256),
        (TypeError, 1j),
        (TypeError, np.ma.ones(3)),
    ]:
        with pytest.raises(error):
            x[:] = value
    assert not x.numpy().any()


def test_a_write_never_goes_silently_to_a_copy(any_device):
    x = kb.asarray(CUBE, device=any_device)
    parts = x[0], x.T, x[0].reshape(-1)
    x += 1
    for part in (*parts, parts[0][1:], x.T.reshape(-1)):
        for write in (
            lambda p: p.__setitem__(0, 1),
            lambda p: operator.iadd(p, 1),
            lambda p: operator.ipow(p, 2),
            lambda p: kb.add(1, 1, out=p),
            lambda p: p.buffer.write(b"x"),
        ):
            with pytest.raises(ValueError, match="read-only"):
                write(part)
        part.copy()[0] = 1


def test_reshape_shares_memory_and_copies_do_not(any_device):
    x = kb.asarray(CUBE, device=any_device)
    copies = [
        x.copy(),
        x.astype(np.float32),
        copy.copy(x),
        copy.deepcopy(x),
        kb.asarray(x, copy=True),
        x.numpy(),
        +x,
    ]
    x.reshape(-1, 6)[0, 0] = 99
    assert x[0, 0, 0].item() == 99
    assert all(np.array_equal(other, CUBE) for other in copies)
    for bad in [(7, -1), (-1, -1), (-6, -10), (0, -1)]:
        with pytest.raises(ValueError, match="reshape"):
            x.reshape(bad)


def test_transpose_and_astype_equal_numpys(any_device):
    x = kb.asarray(CUBE, device=any_device)
    assert np.array_equal(x.T, CUBE.T)
    assert np.array_equal(x.transpose(1, -1, 0), CUBE.transpose(1, -1, 0))
    assert np.array_equal(x.transpose((2, 0, 1)), CUBE.transpose(2, 0, 1))
    np.testing.assert_array_equal(x.astype("int16").numpy(), CUBE.astype("int16"), strict=True)
    for bad in [(0, 1), (0, 0, 1), (0, 1, 3)]:
        with pytest.raises(ValueError, match="axes"):
            x.transpose(bad)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "eq", "ne", "lt", "le", "gt", "ge"]
)
def test_operators_equal_numpys_and_give_arrays(device, name):
    function, host = getattr(operator, name), np.float32([1, 2, 3])
    x = kb.asarray(host, device=device)
    for other in (2, np.float32(2), host[::-1], x):
        plain = host if other is x else other
        assert function(x, other).device == function(2, x).device == device
        for result, expected in [
            (function(x, other), function(host, plain)),
            (function(other, x), function(plain, host)),
        ]:
            np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-6, strict=True)


def test_squares_roots_and_logic_on_masks_stay_on_the_device(device):
    def formulas(x, n):
        low, high = x < 3, n > 0
        powers = [x**2, x**2.0, x**0.5, n**2]
        masks = [low & high, low | high, low ^ high, ~low, True & low, low | False]
        x **= 2
        low &= high
        return [*powers, *masks, x, low]

    x, n = np.float32([0, 2.25, 4, np.inf, np.nan]), np.int8([-3, 0, 5, 100, 1])
    arrays = kb.asarray(x, device=device), kb.asarray(n, device=device)
    with kb.profile() as profile:
        results = formulas(*arrays)
    assert "download" not in {event.name for event in profile.events}
    for result, expected in zip(results, formulas(x.copy(), n), strict=True):
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)


def test_other_powers_and_logic_equal_numpys_with_or_without_kernels(toy):
    n, mask = np.int8([3, 0, 5]), np.array([True, False, True])
    for device in ("cpu", toy(functions={"add": np.add}).device):
        for formula in (
            *(lambda n, mask: n**2, lambda n, mask: n**2.0, lambda n, mask: n**0.5, lambda n, mask: 2**n),
            *(lambda n, mask: n & mask, lambda n, mask: mask | 2, lambda n, mask: ~n, lambda n, mask: ~mask),
        ):
            result = formula(kb.asarray(n, device=device), kb.asarray(mask, device=device))
            np.testing.assert_array_equal(result.numpy(), formula(n, mask), strict=True)


def test_augmented_assignment_is_in_place(any_device):
    x = kb.asarray(np.int32([1, 2]), device=any_device)
    alias = x.reshape(2, 1)
    x += 3
    x %= 4
    assert alias.numpy().tolist() == [[0], [1]]
    with pytest.raises(TypeError, match="cast"):
        x += 0.5


def test_ufuncs_that_are_ops_stay_on_the_device_and_others_return_numpy(toy):
    plugin = toy()
    x = kb.asarray(CUBE, device="toy")
    assert np.negative(x).device == plugin.device
    assert plugin.counts["download"] == 0
    np.testing.assert_array_equal(np.arctan(x), np.arctan(CUBE), strict=True)
    assert np.add.reduce(x, axis=None) == CUBE.sum()
    assert np.square(x, out=x) is x
    np.add.at(x, (0, 0, 0), 5)
    assert x.numpy().ravel()[:3].tolist() == [5, 1, 4]


def test_one_element_converts_to_python_numbers(any_device):
    x = kb.asarray([[2.5]], device=any_device)
    assert (x.item(), float(x), int(x), bool(x), complex(x)) == (2.5, 2.5, 2, True, 2.5)
    pair = kb.zeros(2, device=any_device)
    for error, convert in [(ValueError, bool), (TypeError, float), (ValueError, kb.Array.item)]:
        with pytest.raises(error):
            convert(pair)


def test_arrays_pickle_with_their_device_and_name_nothing_private(device):
    data = pickle.dumps(kb.asarray(CUBE, device=device))
    assert b"kernelbay._" not in data
    assert pickle.loads(data).device == device
    assert np.array_equal(pickle.loads(data), CUBE)


def test_arrays_move_between_devices_and_never_mix(device, toy):
    x = kb.asarray(CUBE.astype("d"), device=device)
    moved = kb.asarray(x, dtype="f", device=toy(lazy=True, dtypes=["f"]).device)
    assert np.array_equal(moved.to_device(device), CUBE)
    assert x.to_device(device) is kb.asarray(x) is x
    for mix in (
        lambda: x + moved,
        lambda: x % moved,
        lambda: kb.add(x, 1, out=moved),
        lambda: kb.exp(x, device="toy"),
    ):
        with pytest.raises(ValueError, match="to_device"):
            mix()


def test_host_memory_is_shared_only_when_asked(toy):
    host = CUBE.copy()
    copied, shared = kb.asarray(host, device="cpu"), kb.asarray(host, device="cpu", copy=False)
    shared += 1
    assert np.array_equal(host, CUBE + 1)
    assert np.array_equal(copied, CUBE)
    toy()
    for x, options in [
        (host.T, {}),
        ([1], {}),
        (host, {"dtype": "d"}),
        (host, {"device": "toy"}),
        (shared, {"dtype": "d"}),
    ]:
        with pytest.raises(ValueError, match="copy=False"):
            kb.asarray(x, copy=False, **options)
    host.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        kb.asarray(host, copy=False)[0] = 1


def test_dlpack_shares_cpu_memory_both_ways_and_it_outlives_the_array():
    x = kb.asarray(CUBE, device="cpu")
    exported = np.from_dlpack(x)
    x += 1
    x.buffer.free()
    others = [kb.zeros(CUBE.shape, device="cpu") for _ in range(10)]
    assert np.array_equal(exported, CUBE + 1)
    assert not any(other.numpy().any() for other in others)
    host = CUBE.copy()
    kb.from_dlpack(host)[0] = 7
    assert (host[0] == 7).all()
    assert np.array_equal(kb.from_dlpack(host.T), host.T)


def test_dlpack_is_a_buffer_error_on_other_devices():
    x = kb.zeros(1, device="opencl")
    with pytest.raises(BufferError):
        np.from_dlpack(x)
    assert not hasattr(x, "__cuda_array_interface__")
