"""The kernel of `fused_loops`. Each list of steps is one compile, so few lists meet many shapes."""

import math

import numpy as np
import pytest

import kernelbay as kb
from kernelbay import testing
from kernelbay_cpu.compiler.placeholders import supplier
from kernelbay_cpu.kernels.loops import stages
from kernelbay_cpu.kernels.loops.stages import Direction
from kernelbay_cpu.ops.loops import launch, tiling
from kernelbay_cpu.ops.table import KERNELS
from support.loop_nests import call_of, check, cpu_runtime, run

WIDTHS = [2, 3, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 2048, 2049]


def numbers(*shape, dtype="f"):
    """Small whole numbers, whose sums are exact in any order, and among which there are ties."""
    return np.random.default_rng(math.prod(shape)).integers(0, 9, shape).astype(dtype)


@pytest.fixture
def tilings(monkeypatch):
    """Return a list that gets the direction and the tiling of each nest with reductions."""
    made, of_rows = [], tiling.of_rows

    def watched(nest, direction, *rest):
        made.append((direction, of_rows(nest, direction, *rest)))
        return made[-1][1]

    monkeypatch.setattr(tiling, "of_rows", watched)
    return made


def stencil(height, width):
    """Rolls on both axes, so that there are thin borders and a corner, with a column and a number."""
    inputs = x, column, number = numbers(height, width), numbers(height, 1), numbers(1)
    results = out, flags = np.empty_like(x), np.empty(x.shape, bool)
    cuts = (slice(1, None), slice(-1)), (slice(1), slice(-1, None))
    pieces = [
        ([x[above, here], x[row, left], column[row], number], {6: out[row, here], 7: flags[row, here]})
        for row, above in cuts
        for here, left in cuts
    ]
    return call_of(inputs, results, "multiply 2 3; subtract 0 1; add 4 5; less 0 1 bool", *pieces), inputs


def test_a_stencil_and_its_borders_are_right_at_any_width():
    for shape in [*((5, width) for width in WIDTHS), (1500, 3), (3, 9001), (301, 517), (2500, 40)]:
        check(*stencil(*shape))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-1, ::-1, ::-1],
        lambda x: x[:, 1:, ::2],
        lambda x: x[..., ::5],
        lambda x: x[:, :1],
        lambda x: x.T,
        lambda x: x.transpose(0, 2, 1),
    ],
)
def test_reads_and_writes_may_have_any_strides(view):
    for shape in [(2, 3, 7), (3, 70, 141), (150, 3, 18), (2, 2, 20_001)]:
        x = numbers(*shape)
        y = numbers(*view(x).shape[-2:])
        out = np.empty(view(x).shape, "f")
        check(call_of([x, y], [out], "subtract 0 1", ([view(x), y], {2: out})), [x, y])
        turned = np.empty(out.shape[::-1], "f")
        check(call_of([x, y], [turned], "subtract 0 1", ([view(x), y], {2: turned.T[:, ::-1]})), [x, y])


@pytest.mark.parametrize(
    ("channels", "dtype"),
    [(3, "B"), pytest.param(2, "f", marks=pytest.mark.slow), pytest.param(4, "B", marks=pytest.mark.slow)],
)
def test_the_channels_of_pixels_are_split_and_joined(channels, dtype):
    for width in [*WIDTHS, 20_001]:
        image = numbers(3, width + 1, channels, dtype=dtype)
        out = np.empty_like(image[:, 1:])
        reads = [image[:, 1:, channel] for channel in range(channels)]
        writes = {channels - channel: out[..., channel] for channel in range(channels)}
        check(call_of([image], [out], "add 0 1", (reads, writes)), [image])


def by_rows(x, axes, text, each_row, each_point=()):
    """Return the call that reduces `axes` of `x`. `each_row` and `each_point` map values to dtypes."""
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    folded = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    results = {value: np.empty(folded, dtype) for value, dtype in each_row.items()}
    results |= {value: np.empty(x.shape, dtype) for value, dtype in dict(each_point).items()}
    piece = [x.transpose(order)], {value: out.transpose(order) for value, out in results.items()}
    return call_of([x], list(results.values()), text, piece, row_axes=len(axes)), [x]


def statistics(x, axes):
    text = "sum 0; max 0; min 0; argmax 0 int64; argmin 0 int64; subtract 0 2; sum 6; add 6 3"
    rows = dict.fromkeys((1, 2, 3, 7), x.dtype) | {4: "q", 5: "q"}
    return by_rows(x, axes, text, rows, {8: x.dtype})


@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_are_right_for_any_number_and_length_of_rows(axis, tilings):
    shapes = [*((5, n) for n in WIDTHS), *((n, 5) for n in WIDTHS), (1, 70), (70, 1), (1, 1), (40, 1100)]
    for shape in shapes:
        check(*statistics(numbers(*shape), (axis,)))
    assert tilings[0][0] is (Direction.ALONG if axis else Direction.ACROSS)


@pytest.mark.parametrize("axes", [(2,), (1,), (0, 2), (0, 1), (0, 1, 2), (2, 0)])
def test_a_row_may_have_any_of_the_axes(axes):
    for shape in [(3, 4, 5), (37, 35, 67), (3, 2, 4100), (300, 3, 70)]:
        check(*statistics(numbers(*shape), axes))


@pytest.mark.parametrize("axis", [0, 1])
def test_the_first_nan_wins_and_infinities_stay(axis):
    x = numbers(7, 5000)
    x[0, [4500, 4999]], x[1, [17, 33, 3000]], x[2], x[3], x[4, 9] = np.nan, np.nan, np.inf, -np.inf, np.inf
    check(*statistics(x if axis else x.T.copy(), (axis,)))


LONG_ROWS = [((1, 400_003), (1,)), ((3, 150_001), (1,)), ((60_001, 7), (0,)), ((9, 2, 30_001), (2, 0))]


@pytest.mark.parametrize(("shape", "axes"), LONG_ROWS)
def test_a_few_long_rows_are_split_and_give_the_same_bits_on_any_threads(shape, axes, tilings):
    x = numbers(*shape)
    x.flat[[x.size // 2, -1]] = 9
    check(*statistics(x, axes))
    call, inputs = statistics(np.random.default_rng(0).standard_normal(shape, "f"), axes)
    inputs[0].flat[-2] = np.nan if shape[0] == 3 else 0
    expected = run(call, inputs)
    kb.configure(cpu={"threads": 1})
    assert [each.tobytes() for each in run(call, inputs)] == [each.tobytes() for each in expected]
    assert all(tiles.split for _, tiles in tilings)


@pytest.mark.parametrize(("shape", "axes"), [*LONG_ROWS, ((9, 300_000), (1,))])
def test_a_long_sum_does_not_drift(shape, axes):
    x = np.full(shape, 0.1, "f")
    total = run(*statistics(x, axes))[0]
    np.testing.assert_allclose(total.ravel(), x.sum(axes, "d").ravel(), 3e-6)


@pytest.mark.slow
def test_integers_wrap_and_bools_are_reduced_as_any_and_all():
    text = "sum 0; prod 0; min 0; greater 0 3 bool; sum 4; prod 4; max 4; min 4; argmax 4 int64"
    rows = {1: "b", 2: "b", 5: "?", 6: "?", 7: "?", 8: "?", 9: "q"}
    for shape in [(70, 3), (3, 65), (2, 300_001)]:
        x = numbers(*shape, dtype="b") * 30 + 1
        x[0] = -3
        check(*by_rows(x, (1,), text, rows))


@pytest.mark.parametrize(
    "dtype", ["f", pytest.param("d", marks=pytest.mark.slow)], ids=["in the result", "in a buffer"]
)
def test_an_expensive_value_is_kept_for_a_later_sweep(dtype, monkeypatch):
    compiled, nest = [], stages.nest
    monkeypatch.setattr(stages, "nest", lambda each: compiled.append(each) or nest(each))
    text = f"max 0; subtract 0 1; exp 2; sum 3; divide 3 4; astype 5 {dtype}"
    for shape in [(100, 10), (33, 65), (9, 30_001), (2, 200_001), (1, 2)]:
        check(*by_rows(numbers(*shape), (1,), text, {}, {6: dtype}), 2e-6)
    assert [step.op for stage in compiled[0] for step in stage.steps].count("exp") == 1


def distances(points, centres, features):
    inputs = x, y = numbers(points, 1, features), numbers(centres, features)
    out = np.empty((points, centres, 1), "f")
    return call_of(inputs, [out], "subtract 0 1; multiply 2 2; sum 3", ([x, y], {4: out}), row_axes=1), inputs


def test_short_rows_of_pairs_lie_across_the_lanes_and_long_ones_along_them(tilings):
    for sizes, direction in [
        ((700, 33, 16), Direction.ACROSS),
        ((40, 300, 128), Direction.ACROSS),
        ((40, 300, 129), Direction.ALONG),
        ((50, 4, 16), Direction.ACROSS),
        ((50, 3, 16), Direction.ALONG),
    ]:
        check(*distances(*sizes))
        assert tilings[-1][0] is direction


def test_strided_operands_of_a_row_are_copied_in_parts():
    for count in (5, 70, 2100):
        inputs = (bodies,) = [numbers(count, 2)]
        out = np.empty_like(bodies)
        reads = [bodies[:, 0], bodies[:, 1], bodies[:, :1], bodies[:, 1:]]
        text = "subtract 0 2; subtract 1 3; multiply 4 5; sum 6; sum 5"
        check(call_of(inputs, [out], text, (reads, {7: out[:, :1], 8: out[:, 1:]}), row_axes=1), inputs)


@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (stencil, [(9, 70), (4, 5), (700, 900), (2000, 5)]),
        (lambda *shape: statistics(numbers(*shape), (1,)), [(3, 4), (1, 9), (2, 400_000), (900, 300)]),
        (distances, [(9, 40, 3), (9, 2, 500)]),
    ],
)
def test_a_new_shape_asks_for_no_other_code_for_its_steps(make, shapes):
    def wanted(shape):
        asked = set()
        token = supplier.set(lambda variant: asked.add(variant) or variant.load() or variant.compile())
        try:
            launch.prepare(cpu_runtime().pool, make(*shape)[0])
        finally:
            supplier.reset(token)
        return {variant for variant in asked if variant.name.endswith(".nest")}

    first, *others = map(wanted, shapes)
    assert first
    assert all(each == first for each in others)


def test_what_cannot_be_compiled_is_refused():
    def refusal(dtype, text="add 0 0"):
        x, out = np.ones(4, dtype), np.ones(4, dtype)
        return KERNELS["fused_loops"].refuses(call_of([x], [out], text, ([x], {1: out})))

    assert refusal("f") is None
    assert "float16" in refusal("e")
    assert "complex64" in refusal("F")
    assert "at most 1000 steps" in refusal("f", ";".join(["add 0 0"] * 1001))
    x, out = np.ones((2, 2), "f"), np.ones((2, 1), "f")
    many_sums = call_of([x], [out], ";".join(["sum 0"] * 49), ([x], {1: out}), row_axes=1)
    assert "at most 48 reductions" in KERNELS["fused_loops"].refuses(many_sums)
    many_inputs = call_of([x] * 255, [out], "sum 0", ([x], {1: out}), row_axes=1)
    assert "at most 255 operands" in KERNELS["fused_loops"].refuses(many_inputs)
    kb.configure(cpu={"jit": False})
    assert "jit is off" in refusal("f")


def test_the_cpu_conforms_where_it_compiles_no_loops():
    for dtype, jit in [("float16", True), ("float32", False)]:
        kb.configure(cpu={"jit": jit})
        report = testing.check("cpu", ops=["fused_loops"], dtypes=[dtype], quick=True)
        assert report.ok, report
        assert report.unsupported
