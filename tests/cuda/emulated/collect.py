"""Finds the kernels that calls need, without compiling or running any.

`collect.py [DEVICE [DTYPE...]]` prints those of a sample of the ops' cases, of some calls too large to
emulate, and of some calls of the array API, a JSON line each.
"""

import contextlib
import itertools
import json
import sys
from unittest import mock

import numpy as np

import kernelbay as kb
import kernelbay_array_api as xp
from kernelbay._contract.checks import Case
from kernelbay._contract.ops import CATALOG
from kernelbay._ops.checks.samples import ordinary
from kernelbay.plugin import DTYPES, Program
from kernelbay.testing import _guards, _op_checks
from kernelbay_cuda.compiler import with_prelude
from kernelbay_cuda.limits import TRANSFORMS
from kernelbay_cuda.runtime import CudaRuntime
from support.sampling import check_pairs, sample

LIBRARY_OPS = ("matmul", *TRANSFORMS)


class Unbuilt(Program):
    def launch(self, *args):
        pass


@contextlib.contextmanager
def noting_kernels(*, compiling: bool):
    """Yield a dict that gets the text and the name of each kernel as a key, in order."""
    seen, real = {}, CudaRuntime.compile

    def note(runtime, source, name, language, options):
        assert not options or name is None  # merged builds have none
        seen[with_prelude(source, language), name] = None
        return real(runtime, source, name, language, options) if compiling else Unbuilt()

    with mock.patch.object(CudaRuntime, "compile", note):
        yield seen
    if not compiling:
        kb.shutdown()  # which forgets the unbuilt programs


@contextlib.contextmanager
def preferring_portable():
    kb.configure(prefer=["portable"])
    yield
    kb.configure(prefer=None)


def check_both_routes(spec: str, pairs) -> list:
    """Run the cases of some ops and dtypes, with the vendors' libraries and without. Return the reports."""
    reports = [check_pairs(spec, pairs)]
    with preferring_portable():
        reports.append(check_pairs(spec, [pair for pair in pairs if pair[0].name in LIBRARY_OPS]))
    check_middling_calls(spec, dict.fromkeys(dtype for _, dtype in pairs))
    return reports


def walk_through_cases(spec: str, pairs) -> None:
    """Make the same calls, whatever the results are."""

    def ignore(*args):
        pass

    with mock.patch.object(_op_checks, "compare", ignore), mock.patch.object(_guards, "expect", ignore):
        check_both_routes(spec, pairs)


def check_middling_calls(spec: str, dtypes) -> None:
    """Check what the suite's cases are too small for: a tiled transpose, and products in parts and tiles."""
    rng, device = np.random.default_rng(0), kb.device(spec)
    for dtype in map(np.dtype, dtypes):
        values = ordinary(rng, (2, 45, 70), dtype)
        turned = kb.asarray(values, device=device).transpose(0, 2, 1).copy().numpy()
        _guards.expect(np.array_equal(turned, values.transpose(0, 2, 1)), f"transposing {dtype} is wrong")
        if not device.supports("matmul", dtype):
            continue
        for m, k, n in [(3, 9001, 2), (33, 1030, 35)]:
            case = Case((ordinary(rng, (m, k), dtype), ordinary(rng, (k, n), dtype)))
            with preferring_portable():
                _op_checks.compare(CATALOG["matmul"].checks(), case, [kb.matmul(*case.args, device=device)])


def make_large_calls() -> None:
    """Reach the kernels, and the tile sizes, that only large arrays get."""
    rng = np.random.default_rng(0)
    images = [(1 << 20,), (1024, 1024), (96, 96, 96)]
    for dtype, shape in itertools.product(["uint8", "float32", "float64", "complex128"], images):
        x = kb.empty(shape, dtype=dtype)
        x.T.copy()
        kb.sum(x), kb.argmax(x, axis=0)
        for width in (3, 5, 9, 15, 31)[: 3 if len(shape) == 3 else None]:
            kb.correlate(x, rng.random((width,) * len(shape)))
            kb.correlate(x, np.ones((width,) * len(shape)))

    for dtype in ("uint8", "float32", "complex128"):
        tall, square = kb.empty((1 << 16, 8), dtype=dtype), kb.empty((1024, 1024), dtype=dtype)
        tall.T @ tall, square @ square, square.T @ square.T
    for dtype in ("float32", "float64"):
        batch = kb.empty((8, 32, 64, 64), dtype=dtype)
        kb.conv2d(batch, kb.empty((128, 32, 3, 3), dtype=dtype)), kb.batch_norm(batch)
        kb.softmax(batch.reshape((2, -1)))
        for layer, gates in [(kb.rnn, 1), (kb.gru, 3), (kb.lstm, 4)]:
            weights = kb.empty((gates * 8, 8), dtype=dtype)
            layer(kb.empty((1, 4096, 8), dtype=dtype), weights, weights)  # several rows a thread


def make_library_calls() -> None:
    """Reach some of the array API library's kernels, and fused loops that have maths functions."""
    x, indices = kb.empty((70, 3000), dtype="float32"), kb.empty((70, 9), dtype="int32")
    xp.cumulative_sum(x, axis=0), xp.cumulative_sum(x, axis=1), xp.std(x, axis=1), xp.argmin(x, axis=1)
    xp.argsort(x), xp.searchsorted(x[0], x[1]), xp.vecdot(x, x), xp.linspace(0, 1, 9001), xp.any(indices)
    for dtype in "float32", "float64":
        kb.fuse(lambda x: kb.log(kb.exp(x - x.max(axis=1, keepdims=True)).sum(axis=1)))(x.astype(dtype))


if __name__ == "__main__":
    spec, *dtypes = sys.argv[1:] or ["cuda:0"]
    with noting_kernels(compiling=False) as kernels:
        walk_through_cases(spec, sample(dtypes or DTYPES))
        with kb.use(spec), preferring_portable():
            make_large_calls()
            make_library_calls()
    print(*map(json.dumps, kernels), sep="\n")
