"""What a fused function may do with its arrays. The reference is the same function run on NumPy's."""

import tracemalloc

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay._graph.evaluation import run_op_by_op
from kernelbay._graph.functions import trace_graph
from kernelbay._graph.nodes import ancestors

X = np.random.default_rng(0).integers(-9, 10, (4, 6)).astype(np.float64)
ROWS = np.array([3, -1, 0, 3])


@pytest.fixture(autouse=True)
def _without_the_compiler(configure):
    """These tests are about what is traced. Those of the generated kernels are elsewhere."""
    configure(cpu={"jit": False})


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def assert_as_numpy(function, *args):
    """Both the fused call and the graph's own evaluation, on Arrays, must give NumPy's results."""
    expected = as_tuple(function(*args))
    graph, operands = trace_graph(function, *args)
    evaluated = run_op_by_op(graph, [kb.asarray(x, device="cpu") for x in operands])
    for results in as_tuple(kb.fuse(function)(*args, device="cpu")), evaluated[: len(expected)]:
        for got, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(np.asarray(got), np.asarray(wanted), 1e-12, 1e-12, strict=True)


def random_view(rng, shape):
    """Return a function that takes a view, or else a reshaped copy, as NumPy decides."""
    choice = rng.integers(5)
    if choice == 0:
        order = rng.permutation(len(shape)).tolist()
        return lambda x: x.transpose(order)
    if choice == 1:
        size = int(np.prod(shape))
        first = int(rng.choice([n for n in range(1, 7) if size % n == 0]))
        return lambda x: x.reshape(first, size // first)
    key = []
    for n in shape:
        ends = [None if rng.random() < 0.7 else int(rng.integers(-n - 1, n + 2)) for _ in range(2)]
        is_index = n and rng.random() < 0.2
        key += [None] * (rng.random() < 0.15)
        key.append(int(rng.integers(-n, n)) if is_index else slice(*ends, int(rng.choice([1, 1, -1, 2, -2]))))
    return lambda x: x[(*key, ...)]


@pytest.mark.parametrize("seed", range(40))
def test_random_views_and_writes_alias_as_in_numpy(seed):
    def function(x):
        rng, arrays = np.random.default_rng(seed), [x.copy()]
        for step in range(12):
            chosen, action = arrays[rng.integers(len(arrays))], rng.integers(6)
            if action < 3:
                arrays.append(random_view(rng, chosen.shape)(chosen))
            elif action == 3:
                chosen += step
            elif action == 4:
                chosen[...] = np.flip(chosen, tuple(range(chosen.ndim))) if chosen.ndim else step
            else:
                chosen[...] = np.arange(chosen.size).reshape(chosen.shape) - chosen
        return arrays

    assert_as_numpy(function, X.reshape(2, 3, 4))


def updated(u, rate):
    u = u.copy()
    u[1:-1] += rate * (u[2:] - u[:-2])
    u[u > 5] = 0
    u[:, 0] = u[0, -1]
    u[0, 0] *= 2
    return u


def filled(x):
    out = np.zeros_like(x, shape=(5, 6))
    out[1:] = x
    np.multiply(out[0], 2, out=out[1])
    np.fill_diagonal(out, 7)
    x.sum(0, out=out[2])
    return out


def with_an_element(x):
    total = first = x[0, 0]
    total += 1
    best = earlier = x.max()
    best += total
    return total, first, best, earlier


def scattered(x, rows):
    sums, picked = np.zeros((4, 6), like=x), x.copy()
    np.add.at(sums, rows, x)
    picked[rows[:2], [0, 1]] = 99
    picked[rows % 2 == 0, :2] = x[0, :2]
    return sums, picked


def test_local_arrays_may_be_written():
    assert_as_numpy(updated, X, 0.25)
    assert_as_numpy(filled, X)
    assert_as_numpy(with_an_element, X)
    assert_as_numpy(scattered, X, ROWS)


def test_a_scalar_is_replaced_and_not_changed():
    def function(x, rate):
        early = twice = rate * 2  # before the function is known to be no formula
        early += 1
        late = thrice = rate * 3
        total = rounded = x.sum().astype(int)
        late += x[0]
        total += 1
        return early, twice, late, thrice, total, rounded

    assert_as_numpy(function, X, np.float64(0.5))


def test_only_a_formula_may_write_in_ways_that_numpy_does_not():
    def parts(x, summed):
        part = (z := x * 1j).imag
        part += 1
        return z.sum() if summed else z

    def spread(row, x):
        row = row * 2
        row += x
        return row.sum()

    assert kb.fuse(parts)(X, False).shape == X.shape
    with pytest.raises(TypeError, match=r"write through \.real"):
        kb.fuse(parts)(X, True)
    with pytest.raises(ValueError, match=r"add gives the shape \(4, 6\), but out has \(6,\)"):
        kb.fuse(spread)(X[0], X)


def test_a_write_to_the_values_of_a_new_array_is_not_lost():
    def function(x, convert):
        getattr(np, convert)(np.zeros_like(x))[0] = 1
        return x.sum()

    assert kb.fuse(function)(X, "array") == X.sum()
    with pytest.raises(ValueError, match="read-only"):
        kb.fuse(function)(X, "asarray")


def test_index_arrays_pick_as_in_numpy():
    def picks(x, rows):
        by_data = x[rows], x[:, rows[:, None]], x[rows, rows + 1], x[rows[0]], x[rows, None, 2], x[rows[:0]]
        known = x[[0, 2]], x[np.array([True, False, True, False]), 1:], x[np.arange(4, like=x), x.argmax(1)]
        return *by_data, *known

    assert_as_numpy(picks, X, ROWS)


NUMPY = {
    "reductions": lambda x: (
        *(np.sum(x, 0), np.mean(x, axis=1, keepdims=True), np.var(x, ddof=1), np.std(x, 1), np.ptp(x, 0)),
        *(np.amax(x), np.argmin(x, 1), np.any(x > 8, 0), np.count_nonzero(x, 1), np.nansum(x), x.prod(0)),
        *(np.add.reduce(x), np.maximum.reduce(x, axis=1), np.add.accumulate(x), np.cumsum(x), np.nanmax(x)),
    ),
    "movement": lambda x: (
        *(np.roll(x, 1, 0), np.concatenate([x, np.ones((1, 6))]), np.stack([x, -x], -1), np.tile(x, 2)),
        *(np.hstack([x[0], x[1, 0]]), np.vstack([x, x[0]]), np.column_stack([x[:, 0], x]), np.pad(x, 1)),
        *(np.repeat(x, 2, 0), np.take(x, [5, 1], 1), np.sort(x, None), np.diff(x, 2, 0), np.triu(x, 1)),
        np.repeat(x, [1, 0, 2, 1], 0),
        *(np.pad(x, (1, 2), "edge"), np.array([x[0, 0], 1, x[1, 1]], like=x), *np.meshgrid(x[0], x[:, 0])),
    ),
    "views": lambda x: (
        *(np.reshape(x, (3, -1)), np.transpose(x), np.expand_dims(x, (0, -1)), np.moveaxis(x[None], 0, 2)),
        *(np.fliplr(x), np.ravel(x.T), np.squeeze(x[:1]), np.broadcast_to(x[0], (2, 6)), np.diagonal(x, 1)),
        *np.split(x, 3, 1),
        *np.split(x, [1]),
        *x,
    ),
    "creation": lambda x: (
        *(np.ones_like(x, int), np.full_like(x, x[0, 0]), np.eye(3, 4, 1, like=x), np.full(2, 1.5, like=x)),
        x * len(x) + x.ndim * x.size + np.shape(x)[1],
    ),
    "products": lambda x: (
        *(x @ x.T, np.dot(x, x[0]), np.outer(x[0], x[1]), np.subtract.outer(x[0], x[1]), np.trace(x)),
        *(np.tensordot(x, x), np.cross(x[:, :3], x[:, 3:]), np.linalg.norm(x), np.linalg.norm(x, 1, axis=0)),
        *(np.linalg.solve(x[:, :4], x[0, :4]), np.linalg.norm(x, np.inf), np.linalg.slogdet(x[:, :4])[1]),
    ),
    "transforms": lambda x: (np.fft.irfft(np.fft.rfft(x, 8, 0), axis=0), np.fft.fftshift(np.fft.fft2(x))),
}


@pytest.mark.parametrize("family", NUMPY)
def test_numpy_s_functions_are_recorded(family):
    assert_as_numpy(NUMPY[family], X)


def test_empty_arrays_give_numpy_s_shapes():
    assert_as_numpy(lambda x: (x + 1, x.sum(0), x.T @ x, np.concatenate([x, np.ones((1, 6))])), X[:0])


def test_the_namespace_and_the_device_are_an_array_s():
    def function(x, fill):
        space = x.__array_namespace__()
        out = space.zeros(x.shape[0], dtype=x.dtype, device=x.device)
        out[1:] = space.asarray([x[0, 0], x[1, 1], 5], device=x.device)
        return out + space.full(4, fill) + space.arange(4, device=x.device)

    for fill in 1.0, 2.0:
        expected = np.array([0, X[0, 0], X[1, 1], 5]) + fill + np.arange(4)
        np.testing.assert_array_equal(kb.fuse(function)(X, fill, device="cpu"), expected, strict=True)


def test_big_new_arrays_are_recorded_and_not_made():
    def masks(x):
        n = len(x)
        made = (
            xp.zeros((n, n)),
            xp.eye(n, k=1),
            xp.triu(xp.ones((n, n)), k=1),
            np.full_like(x, 2, shape=(n, n)),
        )
        return [(each * x).sum(1) for each in made]

    trace_graph(masks, np.ones(100))
    tracemalloc.start()
    graph, _ = trace_graph(masks, np.ones(4000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    assert not any(node.window and len(node.operands) == 2 for node in ancestors(graph.results))
    with kb.use("cpu"):
        sums = kb.fuse(masks)(np.ones(100))
    assert [each[[0, -1]].tolist() for each in sums] == [[0, 0], [1, 0], [99, 0], [200, 200]]


def test_what_depends_on_no_argument_has_its_values():
    def function(x):
        steps = xp.arange(3) + 1
        return x[: int(steps.sum()) // 2] * np.cbrt(steps.astype(float) ** 3).max()

    with kb.use("cpu"):
        np.testing.assert_allclose(kb.fuse(function)(X), X[:3] * 3)


def test_custom_ops_with_a_halo_and_other_fused_functions_are_part_of_the_graph():
    @kb.custom_op(halo=1)
    def shifted(x, *, by):
        return np.roll(x, 1, 0) + by

    centred = kb.fuse(lambda x: (x - x.mean(), x.max()))
    got = kb.fuse(lambda x, n: shifted(centred(x)[0], by=n))
    for n in 1, 2:
        np.testing.assert_allclose(got(X, n, device="cpu"), np.roll(X - X.mean(), 1, 0) + n)


def _writes_to_a_view_of_its_argument(x):
    x.T[0] = 1


def _fills_numpy_s_array(x):
    np.zeros(x.shape)[:] = x


def _stores_in_numpy_s_array(x):
    np.zeros(2)[0] = x.sum()


def _adds_to_numpy_s_array(x):
    total = np.zeros(x.shape)
    total += x


def _writes_to_a_broadcast(x):
    np.broadcast_to(x + 1, (2, 4, 6))[0] = 1


def _writes_to_a_part(x):
    (x * 1j).real[0] = 1


@pytest.mark.parametrize(
    ("function", "message", "line"),
    [
        (lambda x: x if x.sum() > 0 else -x, "branch on data.*kb.where", 0),
        (lambda x: x[x > 0], "depends on the data. Use where", 0),
        (lambda x: x[: x.argmax()], "Python numbers", 0),
        (lambda x: xp.zeros(x.argmax()), "Python numbers", 0),
        (lambda x: xp.unique_values(x), "read data on the host", 0),
        (lambda x: X[x.argmax(0)], "use kb.gather", 0),
        (lambda x: np.percentile(x, 5), "numpy.percentile, for which there is no op", 0),
        (lambda x: np.take(x, [0], mode="wrap"), "numpy.take with these arguments", 0),
        (lambda x: x.sum(where=x > 0), "only NumPy takes", 0),
        (lambda x: kb.custom_op(lambda y: y)(x), "shapes depend on the data", 0),
        (_writes_to_a_view_of_its_argument, "change its arguments", 1),
        (_fills_numpy_s_array, "np.zeros_like", 1),
        (_stores_in_numpy_s_array, "np.zeros_like", 1),
        (_adds_to_numpy_s_array, "np.zeros_like", 2),
        (_writes_to_a_broadcast, "write to a broadcast", 1),
        (_writes_to_a_part, "write through .real", 1),
    ],
)
def test_what_can_not_be_traced_names_the_user_s_line(function, message, line):
    with pytest.raises(TypeError, match=message) as raised:
        kb.fuse(function)(X)
    assert f'File "{__file__}", line {function.__code__.co_firstlineno + line}\n' in str(raised.value)


def test_a_value_that_is_kept_from_a_trace_is_refused():
    kept = []
    kb.fuse(lambda x: kept.append(x) or x + 1)(X)
    with pytest.raises(TypeError, match="kept from inside a fused function"):
        kept[0] + 1
    with pytest.raises(TypeError, match="inside another fused call"):
        kb.fuse(lambda y: y + kept[0])(X)
