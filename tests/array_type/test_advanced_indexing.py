import threading

import numpy as np
import pytest

import kernelbay as kb
from kernelbay._array import namespace
from kernelbay._array.advanced import host_memory, reading, writing
from kernelbay.plugin import apply
from support.devices import pocl_device
from support.toy import FUNCTIONS

GRID = np.arange(48, dtype=np.float32).reshape(6, 8)


def use_only_ops(monkeypatch):
    for module in (host_memory, writing):
        monkeypatch.setattr(module, "elements", lambda held, spec, written=False: None)


@pytest.fixture(params=["cpu", "cpu with ops", "pocl", "lazy", "lazy without the library"])
def place(request, toy, monkeypatch, configure):
    """Each route: NumPy in place, the ops on real devices, and the host for a backend that has no kernels."""
    if request.param == "cpu with ops":
        use_only_ops(monkeypatch)
    if request.param == "lazy without the library":
        monkeypatch.setattr(namespace, "find", lambda api_version=None: None)
    if request.param.startswith("lazy"):
        configure(fallback="allow")
        return toy("lazy", lazy=True).device
    return pocl_device() if request.param == "pocl" else kb.device("cpu")


def random_key(rng, shape):
    """Return a key for NumPy. It has at least one array, and is sometimes wrong."""
    common = tuple(rng.integers(0 if rng.random() < 0.1 else 1, 4, rng.integers(1, 3)).tolist())
    parts, axis = [], 0
    while axis < len(shape) and (not parts or rng.random() < 0.85):
        length, kind = shape[axis], rng.choice(["slice", "int", "indices", "indices", "mask", "other"])
        slack = int(rng.random() < 0.04)
        if kind == "slice":
            ends = [rng.choice([None, int(rng.integers(-5, 5))]) for _ in range(2)]
            parts.append(slice(*ends, int(rng.choice([1, 2, -1]))) if rng.random() < 0.6 else slice(None))
        elif kind == "int":
            parts.append(int(rng.integers(-length - slack, max(length, 1) + slack)))
        elif kind == "indices":
            own = [n if rng.random() < 0.7 else 1 + slack for n in common[rng.integers(len(common)) :]]
            indices = rng.integers(-length - slack, max(length, 1) + slack, own)
            parts.append(indices.astype(np.int32) if rng.random() < 0.2 else indices)
        elif kind == "mask":
            lengths = [n + slack for n in shape[axis : axis + rng.integers(1, 3)]]
            parts.append(rng.random(lengths) < 0.5)
            axis += len(lengths) - 1
        else:
            parts.append([None, None, ..., ..., True, np.array(rng.random() < 0.7)][rng.integers(6)])
            axis += int(rng.integers(len(shape) - axis + 1)) - 1 if parts[-1] is ... else -1
        axis += 1
    if not any(isinstance(part, np.ndarray | bool) for part in parts):
        return random_key(rng, shape) if shape else np.array(rng.random() < 0.7)
    return parts[0] if len(parts) == 1 else tuple(parts)


def disguised(rng, key, device):
    """Return the same key with some of its arrays as Arrays or lists, and some integers as 0-d Arrays."""
    if isinstance(key, tuple):
        return tuple(disguised(rng, part, device) for part in key)
    if isinstance(key, np.ndarray) and key.size and rng.random() < 0.2:
        return key.tolist()
    if isinstance(key, np.ndarray | int) and rng.random() < 0.6:
        return kb.asarray(key, device=device)
    return key


def random_pair(rng, device):
    """Return an ndarray and an Array that are the same view of their bases, and the bases."""
    shape = tuple(rng.integers(0 if rng.random() < 0.05 else 1, 5, rng.integers(0, 5)).tolist())
    host = np.array(rng.permutation(int(np.prod(shape))).reshape(shape), np.float32)
    base = kb.asarray(host, device=device)
    views = [lambda x: x, lambda x: x, lambda x: x.T, lambda x: x[..., ::-1], lambda x: x[1:]]
    view = views[rng.integers(len(views)) if shape else 0]
    return view(host), view(base), host, base


def outcome(action):
    try:
        return action()
    except (IndexError, ValueError, TypeError) as error:
        return type(error)


def test_reading_follows_numpy(place):
    answered = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        host, x, _, _ = random_pair(rng, place)
        key = random_key(rng, host.shape)
        expected, got = outcome(lambda: host[key]), outcome(lambda: x[disguised(rng, key, place)])  # noqa: B023
        if isinstance(expected, type):
            assert got is expected, (seed, key)
            continue
        assert type(got) is kb.Array, (seed, key)
        assert got.device == place, (seed, key)
        np.testing.assert_array_equal(got.numpy(), expected, f"{seed}: {key}", strict=True)
        answered += 1
    assert answered > 100


def test_assigning_follows_numpy(place):
    written = 0
    for seed in range(150):
        rng = np.random.default_rng(1000 + seed)
        host, x, host_base, base = random_pair(rng, place)
        key = random_key(rng, host.shape)
        shape = getattr(outcome(lambda: host[key]), "shape", ())  # noqa: B023
        shape = [n if rng.random() < 0.7 else 1 for n in shape[rng.integers(len(shape) + 1) :]]
        shape = [1] * (rng.random() < 0.1) + [n + (rng.random() < 0.03) for n in shape]
        values = np.array(-1 - rng.permutation(int(np.prod(shape))).reshape(shape), np.float32)
        given = kb.asarray(values, device=place) if rng.random() < 0.5 else values
        expected = outcome(lambda: host.__setitem__(key, values))  # noqa: B023
        got = outcome(lambda: x.__setitem__(disguised(rng, key, place), given))  # noqa: B023
        assert got is expected or (None not in (got, expected)), (seed, key, shape)
        np.testing.assert_array_equal(base.numpy(), host_base, f"{seed}: {key}")
        np.testing.assert_array_equal(x.numpy(), host, f"{seed}: {key}")
        written += expected is None
    assert written > 100


def test_the_last_of_duplicate_indices_wins_and_adding_counts_each_once(place):
    x = kb.zeros(4, device=place)
    x[np.asfortranarray([[0, 1], [1, 2]])] = np.asfortranarray([[1, 2], [3, 4]])
    x[kb.asarray([3, -1, 3], device=place)] += 1
    assert x.tolist() == [1, 3, 4, 1]


def test_keys_and_values_may_be_the_array_itself(place):
    x, mask = kb.asarray([2, 0, 1, 3], device=place), kb.asarray([True, False, True], device=place)
    x[x] = x[::-1]
    mask[mask] = False
    assert x.tolist() == [1, 0, 3, 2]
    assert mask.tolist() == [False] * 3


@pytest.mark.parametrize("key", [[1, 4], np.isin(np.arange(6), [1, 4])], ids=["indices", "mask"])
def test_only_views_with_a_written_element_are_detached(place, key):
    x = kb.asarray(GRID, device=place)
    hit, missed, source = x[4], x[2], x[:, 2:]
    source[:, 1:][key] = -1
    missed[0] = -2
    expected = GRID.copy()
    expected[[1, 4], 3:], expected[2, 0] = -1, -2
    assert x.tolist() == expected.tolist()
    assert source.tolist() == expected[:, 2:].tolist()
    assert hit.tolist() == GRID[4].tolist()
    with pytest.raises(ValueError, match="read-only"):
        hit[[0]] = 1


def test_an_assignment_that_fails_changes_nothing(place):
    x = kb.asarray(GRID, device=place)
    row = x[0]
    with pytest.raises(IndexError, match="index 6 is out of bounds for axis 0"):
        x[[0, 6]] = 1
    with pytest.raises(ValueError, match="shape"):
        x[[0, 1]] = np.ones(3)
    row[0] = 0
    assert x.tolist() == GRID.tolist()


def test_a_selection_is_a_writable_copy(place):
    x = kb.asarray(GRID, device=place)
    for key in ([0, 1], np.ones(6, bool), True, np.array(1)):
        picked = x[key]
        picked += 1
    assert x.tolist() == GRID.tolist()


def test_a_0d_array_is_an_integer(any_device):
    x, two = kb.asarray(GRID, device=any_device), kb.asarray(2, device=any_device)
    x[two][two:] = -1
    assert x[two, :two].tolist() == [16, 17]
    assert x[two, two].item() == -1
    assert list(range(two)) == [0, 1]
    for no_integer in (kb.asarray([2]), kb.asarray(2.0), kb.asarray(True)):
        with pytest.raises(TypeError, match="only a 0-d Array of integers"):
            range(no_integer)


@pytest.mark.parametrize("key", [1.5, [0.5], "a", np.zeros(0), (0, {}), (..., [0], ...), ([0], [0], [0])])
def test_a_bad_key_is_an_index_error(any_device, key):
    x = kb.asarray(GRID, device=any_device)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 0


def test_an_index_or_values_on_another_device_are_refused(toy):
    x, elsewhere = kb.asarray(GRID, device="cpu"), kb.asarray([1], device=toy().device)
    with pytest.raises(ValueError, match="got an index on toy:0"):
        x[elsewhere]
    with pytest.raises(ValueError, match="got values on toy:0"):
        x[[0]] = elsewhere


def test_memory_that_is_shared_with_numpy_is_assigned_in_place(monkeypatch):
    for with_ops in (False, True):
        if with_ops:
            use_only_ops(monkeypatch)
        host, expected = GRID.copy(), GRID.copy()
        for x in (kb.asarray(host, device="cpu", copy=False), expected):
            x[1:, [0, 3]] = 5
            x[::2, GRID[0] > 5] = 7
        assert host.tolist() == expected.tolist()


def test_filling_through_a_mask_is_one_kernel_and_no_download(toy):
    plugin = toy(functions=FUNCTIONS | {"where": lambda c, a, b, out: np.copyto(out, np.where(c, a, b))})
    x, mask = (kb.asarray(values, device=plugin.device) for values in (GRID, GRID > 9))
    x[mask] = 0
    assert (plugin.counts["launch"], plugin.counts["download"]) == (1, 0)
    assert x.tolist() == np.where(GRID > 9, 0, GRID).tolist()


@pytest.mark.parametrize("extra", [0, 1])
def test_numpy_answers_small_keys_on_the_cpu_and_ops_large_ones(monkeypatch, extra):
    ran = []
    for module in (reading, writing):
        monkeypatch.setattr(module, "apply", lambda op, *rest: ran.append(op.name) or apply(op, *rest))
    host = np.random.default_rng(0).random(host_memory.SMALL + extra, np.float32)
    x, indices = kb.asarray(host, device="cpu"), np.arange(host.size)[::-1]
    np.testing.assert_array_equal(x[indices].numpy(), host[indices])
    np.testing.assert_array_equal(x[host < 0.5].numpy(), host[host < 0.5])
    x[host < 0.5] = 2
    np.testing.assert_array_equal(x.numpy(), np.where(host < 0.5, 2, host))
    assert ran == ["gather", "where"] * extra


def test_large_selections_take_kernels_and_download_no_data(device):
    rng = np.random.default_rng(0)
    host = rng.random(70_000, np.float32)
    indices, mask = rng.integers(-host.size, host.size, host.size), host < 0.5
    x, *keys = (kb.asarray(values, device=device) for values in (host, indices, mask))
    with kb.profile() as profile:
        picked = [x[key] for key in keys]
        x[keys[1]] = 2
        x[keys[0]] = picked[0] * 0
    assert "host" not in {event.route for event in profile.events}
    assert all(event.nbytes < 4096 for event in profile.events if event.name == "download")
    np.testing.assert_array_equal(picked[0].numpy(), host[indices])
    np.testing.assert_array_equal(picked[1].numpy(), host[mask])
    host[mask], host[indices] = 2, 0
    np.testing.assert_array_equal(x.numpy(), host)


def test_a_large_mask_works_on_the_cpu_without_its_compiler(configure):
    configure(cpu={"jit": False})
    host = np.random.default_rng(0).random(2 * host_memory.SMALL)
    x = kb.asarray(host, device="cpu")
    x[x > 0.9] = host[host > 0.9] = 0
    np.testing.assert_array_equal(x[x < 0.5].numpy(), host[host < 0.5])


def test_indexing_follows_the_work_on_a_stream(gated, configure):
    configure(fallback="allow")
    gate, device = gated
    x = kb.zeros(3, device=device)
    with device.stream():
        y = kb.exp(x)
    gate.open()
    y[[0]] = 5
    assert y[[0, 1]].tolist() == [5, 1]


def test_new_indices_are_checked_again_after_an_assignment():
    indices = kb.asarray([0, 1], device="cpu")
    kb.gather(GRID, indices)
    indices[[1]] = 9
    with pytest.raises(IndexError):
        kb.gather(GRID, indices)


def test_threads_that_assign_different_elements_lose_nothing(toy):
    def scatter(x, indices, updates, out):
        out[...] = x.reshape(out.shape)
        out[indices] = updates.ravel()

    x = kb.zeros(200, device=toy(functions={"scatter": scatter}).device)

    def fill(first):
        for index in range(first, 200, 4):
            x[[index]] = [1]

    threads = [threading.Thread(target=fill, args=(first,)) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x.tolist() == [1] * 200
