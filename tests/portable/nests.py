"""Loop nests for the tests of `fused_loops`. Its host version is the reference, which tests/ops checks."""

import math
from unittest import mock

import numpy as np

from kernelbay._dispatch.dry_run import bind
from kernelbay._ops.loops import FUSED_LOOPS
from kernelbay.plugin import Access, ArraySpec, LoopNest, Step, apply


class Nest:
    """Builds a call of one nest. Its methods return the numbers of values, and all reads must come first."""

    def __init__(self, shape, row_axes):
        self.shape, self.row_axes = shape, row_axes
        self.inputs, self.results, self.dtypes = [], [], []
        self.reads, self.steps, self.writes = [], [], []

    def _access(self, operand, order, step):
        """`order` has the axes that the operand has, the slowest first."""
        strides, stride = [0] * len(self.shape), step
        for axis in reversed(order):
            strides[axis], stride = stride, stride * self.shape[axis]
        return Access(operand, step - stride if step < 0 else 0, tuple(strides)), abs(stride)

    def read(self, make, order, step=1):
        access, size = self._access(len(self.inputs), order, step)
        self.inputs.append(make(size) if order else make(1).reshape(()))
        self.reads.append(access)
        self.dtypes.append(self.inputs[-1].dtype)
        return len(self.dtypes) - 1

    def step(self, op, *operands, dtype=None, value=None):
        dtype = np.dtype(dtype or ("int64" if op.startswith("arg") else self.dtypes[operands[-1]]))
        self.steps.append(Step(op, operands, dtype, b"" if value is None else dtype.type(value).tobytes()))
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1

    def write(self, value, order, step=1):
        access, size = self._access(len(self.results), order, step if order else 1)
        self.results.append(ArraySpec((size,), self.dtypes[value]))
        self.writes.append((value, access))

    def options(self):
        nest = LoopNest(self.shape, self.row_axes, tuple(self.reads), tuple(self.steps), tuple(self.writes))
        return {"nests": (nest,), "results": tuple(self.results)}

    def call(self):
        return FUSED_LOOPS.signature(*(ArraySpec(x.shape, x.dtype) for x in self.inputs), **self.options())

    def check(self, device, rtol=0):
        got = apply(FUSED_LOOPS, self.inputs, self.options(), None, device)
        assert_same(got, FUSED_LOOPS.host(self.call(), *self.inputs), rtol)


def assert_same(got, expected, rtol):
    for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in (got, expected)), strict=True):
        if rtol and ours.dtype.kind in "fc":
            np.testing.assert_allclose(ours, theirs, rtol=rtol, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def softmax(rng, shape, order=(0, 1), unit=1 / 256):
    """A softmax of scaled values, with each row's `argmin` and the logarithm of its sum."""
    nest = Nest(shape, 1)
    x = nest.read(lambda size: rng.integers(0, 999, size).astype(np.float32) * unit, order)
    scale = nest.read(lambda size: np.full(size, 0.3, np.float32), ())
    scaled = nest.step("multiply", x, scale)
    weights = nest.step("exp", nest.step("subtract", scaled, nest.step("max", scaled)))
    total = nest.step("sum", weights)
    nest.write(nest.step("divide", weights, total), order)
    nest.write(nest.step("log", nest.step("add", total, scale)), (0,))
    nest.write(nest.step("argmin", x), (0,))
    return nest


def every_dtype(rng, shape, dtypes):
    """Each dtype takes three of the six reductions, and is multiplied by a number that comes by value."""
    nest = Nest(shape, 1)

    def values(dtype):
        return lambda size: (rng.integers(-3, 4, size) * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)

    reads = [(nest.read(values(dtype), (0, 1)), nest.read(values(dtype), ())) for dtype in dtypes]
    for turn, (x, number) in enumerate(reads):
        scaled = nest.step("multiply", x, number)
        for op in ("sum", "max", "argmin") if turn % 2 else ("prod", "min", "argmax"):
            nest.write(nest.step(op, scaled), (0,))
    return nest


def random_nest(seed, shape, row_axes):
    """The seed chooses the steps and the kinds of access, whatever the lengths are. Every step is exact."""
    rng, data = np.random.default_rng(seed), np.random.default_rng(math.prod(shape))
    nest, rank = Nest(shape, row_axes), len(shape)
    axes, outer = list(range(rank)), list(range(rank - row_axes))

    def pick(options):
        return options[rng.integers(len(options))]

    def shuffled(chosen):
        return chosen if rng.random() < 0.6 else rng.permutation(chosen).tolist()

    def recent(dtype=None):
        """Return one of the last values, converted where that is exact."""
        value = max(len(nest.dtypes) - int(rng.geometric(0.3)), 0)
        if dtype is None or nest.dtypes[value] == dtype:
            return value
        if dtype == np.float32 or nest.dtypes[value] == np.float32:
            value = nest.step("astype", nest.step("astype", value, dtype="int32"), dtype="uint8")
        return nest.step("astype", value, dtype=dtype)

    for k, dtype in enumerate(["float32", "uint8", "int32", "bool", "float32"]):
        order = shuffled([axis for axis in axes if k in (2, 4) or rng.random() < 0.5])
        step = pick([1, 1, -1, 3]) if order else 1
        nest.read(lambda size, dtype=dtype: data.integers(0, 9, size).astype(dtype), order, step)
    for turn in range(12):
        dtype = np.dtype(pick(["float32", "int32", "uint8"]))
        a, b = recent(dtype), pick([k for k, own in enumerate(nest.dtypes) if own == dtype])
        if row_axes and turn % 4 == 1:
            value = nest.step(pick(["sum", "sum", "max", "min", "argmax", "argmin"]), nest.step("add", a, b))
        elif turn % 4 == 2:
            value = nest.step("where", nest.step("less", a, b, dtype=bool), a, recent(dtype))
        else:
            value = nest.step(pick(["add", "subtract", "multiply", "maximum"]), a, b)
        if nest.dtypes[value].kind == "f":  # this keeps floats small, and a CPU calls it on vectors
            value = nest.step("remainder", value, nest.step("constant", dtype="float32", value=97))
        if row_axes and turn % 4 == 1:
            nest.write(value, shuffled(outer), pick([1, -1]))
        elif turn % 6 == 5:
            nest.write(value, shuffled(axes), pick([1, -1]))
    return nest


def check(device, rng):
    """Small calls that reach each way of launching, for Oclgrind, the CUDA harness and real cards."""
    for shape, order in ((3, 37), (0, 1)), ((19, 3), (0, 1)):
        softmax(rng, shape, order).check(device, 1e-5)
    # If the product were fused with the subtraction, its rounding error would overflow in `exp`.
    softmax(rng, (3, 37), unit=1e12).check(device, 1e-5)
    checks = FUSED_LOOPS.checks()
    for case in checks.cases(rng, np.dtype(np.uint8)):
        signature, operands = bind(checks.function, case.args, case.options)
        got = checks.function(*case.args, **case.options, device=device)
        assert_same(got, FUSED_LOOPS.host(signature.call, *operands), 0)


def check_parts(device, rng):
    """Rows that are cut into parts, at a size that a simulator gets through."""
    with mock.patch.multiple("kernelbay_portable.ops.fused_loops", CHUNK=64, _POINTS_IN_A_PART=1):
        for shape, order in ((1, 521), (0, 1)), ((17, 17), (1, 0)):
            softmax(rng, shape, order).check(device, 1e-5)
