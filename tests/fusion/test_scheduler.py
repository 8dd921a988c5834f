"""Which tasks typical functions become. Each function also runs in NumPy, as the reference."""

import sys
from functools import partial

import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay.plugin import ArraySpec, Call, Op, Reduction, apply
from support.schedules import has_no_loops, nests_of, run_scheduled, schedule_of, takes_no_strides

LOOPS, COPY = "fused_loops", "strided_copy"


def inputs(*shapes):
    rng = np.random.default_rng(0)
    return [rng.random(shape) for shape in shapes]


def checked(function, *shapes, **options):
    arguments = inputs(*shapes)
    results, found = run_scheduled(partial(function, xp), *arguments, **options)
    expected = function(np, *arguments)
    for result, reference in zip(results, expected if type(expected) is tuple else [expected], strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-9, atol=1e-12, strict=True)
    return found


def ops_of(found):
    return [task.op.name for task in found.tasks]


def steps_of(found):
    return [step.op for nest in nests_of(found) for step in nest.steps]


def largest_written(found):
    return max(found.buffers[at].size for task in found.tasks for at in task.outputs)


def layer_norm(xp, x, residual, gain):
    x = x + residual
    return (x - xp.mean(x, axis=-1, keepdims=True)) / xp.sqrt(xp.var(x, axis=-1, keepdims=True) + 1e-5) * gain


def softmax(xp, x):
    weights = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True)


def laplacian(xp, z):
    return sum(xp.roll(z, shift, axis=axis) for shift in (1, -1) for axis in (0, 1)) - 4 * z


def reaction_diffusion(xp, u, v):
    return u + 0.2 * laplacian(xp, u) - u * v * v, v + 0.1 * laplacian(xp, v) + u * v * v


def heat(xp, u):
    u = u.copy()
    u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def jacobi(xp, u):
    inner = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    return inner, xp.max(xp.abs(inner - u[1:-1, 1:-1]))


def force_and_potential(xp, position, mass):
    offset = position[None, :, :] - position[:, None, :]
    inverse = 1 / xp.sqrt(xp.sum(offset * offset, axis=-1) + 0.01)
    return xp.sum(offset * (mass * inverse**3)[:, :, None], axis=1), xp.sum(mass * inverse)


def planar_force(xp, position):
    offset = position[:, None, :] - position[:, :, None]
    return xp.sum(offset / (xp.linalg.vector_norm(offset, axis=0) + 0.1) ** 3, axis=2)


def assign(xp, points, centres):
    distances = xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
    return xp.argmin(distances, axis=1), xp.min(distances, axis=1)


def column_statistics(xp, x):
    mean = xp.mean(x, axis=0)
    return (
        xp.min(x, axis=0),
        xp.max(x, axis=0),
        xp.mean((x - mean) ** 2, axis=0),
        xp.sum((x - mean) ** 3, axis=0),
    )


def pooled(xp, x):
    return xp.max(xp.reshape(x, (x.shape[0] // 2, 2, x.shape[1] // 2, 2)), axis=(1, 3))


def recoloured(xp, image, matrix):
    mixed = image @ matrix
    return xp.stack([mixed[..., 0], xp.sqrt(mixed[..., 1]), mixed[..., 2] * 0.3], axis=-1)


def padded(xp, x):
    wide = xp.zeros((x.shape[0] + 2, x.shape[1] + 2), dtype=x.dtype)
    wide[1:-1, 1:-1] = x
    return wide[2:, 1:-1] - wide[:-2, 1:-1] + wide[1:-1, 2:] - wide[1:-1, :-2]


def questions(xp, x):
    return (
        xp.any(x > 0.9, axis=1),
        xp.all(x > 0.1, axis=1),
        xp.count_nonzero(x > 0.5, axis=1),
        xp.argmin(x, axis=1),
    )


def slopes(xp, x, y):
    return xp.vecdot(xp.diff(x), xp.diff(y)) / xp.std(xp.diff(x), axis=-1)


TYPICAL = {
    layer_norm: (1, lambda n, m: [(n, m), (n, m), m]),
    softmax: (1, lambda n, m: [(5, n, m)]),
    reaction_diffusion: (1, lambda n, m: [(n, m)] * 2),
    heat: (1, lambda n, m: [(n, m)]),
    jacobi: (1, lambda n, m: [(n, m)]),
    force_and_potential: (2, lambda n, m: [(n, 3), n]),
    planar_force: (1, lambda n, m: [(3, n)]),
    assign: (1, lambda n, m: [(n, 2), (m, 2)]),
    column_statistics: (2, lambda n, m: [(n, m)]),
    pooled: (1, lambda n, m: [(n, m)]),
    recoloured: (1, lambda n, m: [(n, m, 3), (3, 3)]),
    padded: (1, lambda n, m: [(n, m)]),
    questions: (1, lambda n, m: [(n, m)]),
    slopes: (1, lambda n, m: [(n, m)] * 2),
}


@pytest.mark.parametrize("function", TYPICAL)
def test_a_typical_function_takes_the_fewest_passes(function):
    count, shapes = TYPICAL[function]
    assert ops_of(checked(function, *shapes(20, 26))) == [LOOPS] * count


@pytest.mark.parametrize("function", TYPICAL)
def test_other_lengths_give_the_same_steps(function):
    def code(n, m):
        nests = nests_of(schedule_of(partial(function, xp), *inputs(*TYPICAL[function][1](n, m))))
        return [(nest.steps, nest.row_axes, [read.operand for read in nest.reads]) for nest in nests]

    assert code(20, 26) == code(64, 64) == code(300, 18)


@pytest.mark.parametrize("function", TYPICAL)
def test_a_device_without_fused_loops_runs_the_ops_one_by_one(function):
    assert not nests_of(checked(function, *TYPICAL[function][1](6, 8), has_kernel=has_no_loops))


def test_forces_and_their_potential_share_each_distance_and_store_no_pair():
    found = checked(force_and_potential, (50, 3), 50)
    assert largest_written(found) == 50 * 3
    assert steps_of(found).count("sqrt") == 1


@pytest.mark.parametrize(("features", "stored"), [(2, 40), (16, 40), (17, 40 * 7), (100, 40 * 7)])
def test_the_differences_between_points_and_centres_are_never_stored(features, stored):
    assert largest_written(checked(assign, (40, features), (7, features))) == stored


def test_a_broadcast_that_is_reduced_both_ways_is_computed_twice():
    def both_ways(xp, a, b):
        kernel = xp.exp(-(xp.sin(a[:, None] - b) ** 2))
        return xp.sum(kernel, axis=0), xp.sum(kernel, axis=1)

    assert largest_written(checked(both_ways, 30, 40)) == 40


@pytest.mark.parametrize(("vectors", "is_fused"), [((), True), ((4,), True), ((5,), False)])
def test_a_matrix_of_pairs_is_not_stored_for_its_product_with_a_few_vectors(vectors, is_fused):
    def smoothed(xp, x, y, left, right):
        weights = xp.exp(-((x[:, None] - y) ** 2))
        return left @ weights, weights @ right

    found = checked(smoothed, 30, 40, (*vectors, 30), (40, *vectors))
    assert (largest_written(found) < 30 * 40) == ("matmul" not in ops_of(found)) == is_fused


def test_pairs_are_not_stored_to_fill_their_diagonal():
    def potential(xp, x):
        distances = xp.abs(x[:, None] - x)
        np.fill_diagonal(distances, np.inf)
        return xp.sum(1 / distances)

    assert max(buffer.size for buffer in checked(potential, 30).buffers) == 30


def test_costly_work_on_a_small_operand_is_not_repeated_along_a_broadcast():
    found = checked(lambda xp, x, rate: x * xp.exp(rate), (30, 40), 40)
    assert [nest.shape for nest in nests_of(found)] == [(40,), (30, 40)]


def test_shared_work_is_done_once_and_dead_work_not_at_all():
    def wasteful(xp, x, w):
        xp.sin(x @ w)
        return xp.exp(x.T * 0.3) + xp.exp(x.T * 0.3), (w @ x) * (w @ x)

    found = checked(wasteful, (9, 9), (9, 9))
    assert ops_of(found).count("matmul") == 1
    assert sorted(steps_of(found)) == ["add", "exp", "multiply", "multiply"]


def test_a_piece_that_nothing_reads_is_not_computed():
    def first_part(xp, x):
        return xp.concat([x[0] * 3, xp.sum(x, axis=0), x @ x[0], xp.exp(x[1])])[:9]

    found = checked(first_part, (9, 9))
    assert (ops_of(found), steps_of(found)) == ([LOOPS], ["constant", "multiply"])


def test_constants_are_folded():
    found = checked(lambda xp, x: x[1:] * xp.exp(xp.ones(8, dtype=x.dtype) + 2), 9)
    assert steps_of(found) == ["multiply"]


@pytest.mark.parametrize(
    "step", [heat, lambda xp, u: u + 0.1 * laplacian(xp, u), lambda xp, u: (u[1:] + u[:-1]) / 2]
)
def test_the_work_of_chained_stencils_grows_with_their_number(step):
    def chain(xp, u):
        for _ in range(12):
            u = step(xp, u)
        return u

    def most_steps(found):
        return sum(max(len(nest.steps) for nest in task.call.options["nests"]) for task in found.tasks)

    assert most_steps(checked(chain, (40, 30))) <= 12 * 3 * most_steps(checked(step, (40, 30)))


@pytest.mark.parametrize("key", [(20, 15), 20])
def test_nests_stay_small_if_only_a_few_points_of_chained_stencils_are_wanted(key):
    def probe(xp, u):
        for _ in range(8):
            u = heat(xp, u)
        return u[key]

    assert max(len(nest.steps) for nest in nests_of(checked(probe, (40, 30)))) < 350


def test_a_tree_of_cheap_steps_gives_nests_with_few_reads():
    def pairwise(xp, x):
        return x[0] if len(x) == 1 else pairwise(xp, x[::2]) + pairwise(xp, x[1::2])

    def by_levels(xp, x):
        terms = list(x)
        while len(terms) > 1:
            terms = [a + b for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    for function in (pairwise, by_levels):
        assert max(len(nest.reads) for nest in nests_of(checked(function, (128, 9)))) < 100


def test_a_cheap_stencil_of_a_stored_value_is_not_stored_too():
    def gradient(xp, x):
        smooth = xp.exp(x)
        across, down = smooth[:, 2:] - smooth[:, :-2], smooth[2:] - smooth[:-2]
        return across[:-2] + across[1:-1] + across[2:] + down[:, :-2] + down[:, 1:-1] + down[:, 2:]

    assert ops_of(checked(gradient, (30, 40))) == [LOOPS] * 2


@pytest.mark.parametrize("rows", [16, 17, 60])
def test_a_loop_of_assignments_writes_each_element_a_few_times(rows):
    def recurrence(xp, x):
        out, total = xp.zeros_like(x), 0
        for row in range(rows):
            out[row] = out[row - 1] * 0.5 + x[row]
            total = total + out[row // 2]
        return out, total

    found = checked(recurrence, (rows + 1, 10))
    written = [
        np.prod(task.call.options["shape"])
        if task.op.name == COPY
        else sum(x.size for x in task.call.outputs)
        for task in found.tasks
    ]
    assert sum(written) <= 6 * rows * 10


def test_an_update_in_place_spares_a_value_that_is_read_later():
    def keeps(xp, x):
        first = x * 2
        second = first.copy()
        second[::2] = 7
        return first + second

    checked(keeps, 9)


@pytest.mark.parametrize(("parts", "ops"), [(16, [LOOPS]), (17, ["concatenate", LOOPS])])
def test_a_concatenation_of_many_parts_keeps_its_own_kernel(parts, ops):
    assert ops_of(checked(lambda xp, *xs: xp.concat(xs) * 3, *[5] * parts)) == ops


def test_the_pieces_of_a_pass_are_bounded():
    found = checked(lambda xp, x: sum(xp.roll(x, (n, n), axis=(0, 1)) for n in range(1, 9)), (20, 20))
    assert max(len(task.call.options["nests"]) for task in found.tasks) <= 32


def attention(xp, x, w):
    heads = xp.permute_dims(xp.reshape(x @ w.T, (2, 7, 5, 6)), (0, 2, 1, 3))
    mixed = softmax(xp, heads @ heads.mT / 3) @ heads
    return xp.reshape(xp.permute_dims(mixed, (0, 2, 1, 3)), (2, 7, 30))


def test_products_read_and_write_views_in_place_if_their_kernel_takes_strides():
    shapes = (2, 7, 9), (30, 9)
    assert ops_of(checked(attention, *shapes)) == ["matmul", "matmul", LOOPS, "matmul"]
    assert ops_of(checked(attention, *shapes, has_kernel=takes_no_strides)).count(COPY) == 4


def test_a_result_that_another_kernel_reads_is_not_written_transposed():
    def twice(xp, x):
        turned = (x @ x).T
        return turned, turned @ x

    assert ops_of(checked(twice, (6, 6))) == ["matmul", COPY, "matmul"]


def test_a_composition_is_inlined_only_if_it_becomes_one_pass():
    def ops(function):
        return ops_of(schedule_of(function, *inputs((9, 8)), has_kernel=lambda op, call: True))

    assert ops(lambda x: kb.softmax(x * 2)) == [LOOPS]
    assert ops(lambda x: kb.batch_norm(x * 2, mean=x[0], var=x[1])) == [LOOPS] * 2
    assert ops(lambda x: kb.softmax(x * 2, axis=0)) == [LOOPS, "softmax"]
    assert ops(lambda x: kb.batch_norm(x * 2)) == [LOOPS, "batch_norm"]


def test_a_step_that_the_kernel_lacks_runs_between_fused_passes():
    def has_no_sine(op, call):
        return all(step.op != "sin" for nest in call.options.get("nests", ()) for step in nest.steps)

    found = checked(lambda xp, x: xp.sum(xp.sin(x * 2 + 1) * 3), 20, has_kernel=has_no_sine)
    assert ops_of(found) == [LOOPS, "sin", LOOPS]


@pytest.mark.parametrize(("plain", "ops"), [(True, [LOOPS]), (False, [LOOPS, "acme.product"])])
def test_a_librarys_reduction_is_fused_if_it_is_declared_plain(plain, ops):
    op = Op(
        name="acme.product",
        signature=lambda x: Call("acme.product", (x,), (ArraySpec(x.shape[1:], x.dtype),)),
        typical=lambda dtype: op.signature(ArraySpec((2, 2), dtype)),
        structure=Reduction((0,), np.multiply, plain=plain),
        host=lambda call, x: x.prod(0),
    )

    def product(xp, x):
        return (x + 1).prod(0) if xp is np else apply(op, [x + 1], {})

    assert ops_of(checked(product, (9, 8))) == ops


@pytest.mark.parametrize("dtype", ["float16", "complex64", "uint8", "bool"])
@pytest.mark.parametrize("length", [3, 700])
def test_reductions_work_in_numpys_dtypes(dtype, length):
    def reductions(xp, x):
        return xp.sum(x, axis=1), xp.mean(x, axis=1), xp.max(x, axis=1), xp.argmax(x, axis=1)

    x = (90 * inputs((5, length))[0]).astype(dtype)
    results, _ = run_scheduled(partial(reductions, kb), x)
    for result, expected in zip(results, reductions(np, x), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-3, strict=True)


def test_a_long_function_needs_no_deep_stack_and_gives_small_nests():
    def long(xp, x):
        for _ in range(sys.getrecursionlimit()):
            x = xp.cos(x) * 0.9
        return xp.sum(x)

    found = checked(long, 9)
    assert max(len(nest.steps) for nest in nests_of(found)) < 200
    assert len(found.tasks) < sys.getrecursionlimit() / 50


def test_a_long_chain_of_views_needs_no_deep_stack():
    def shuffled(xp, x):
        for turn in range(sys.getrecursionlimit()):
            x = xp.reshape(x, (6, 35) if turn % 2 else (15, 14)).T
        return x[3, 2]

    assert ops_of(checked(shuffled, 210)) == [COPY]
