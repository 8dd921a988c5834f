"""Calls of `fused_loops` that are described by NumPy's views, and run by the CPU's kernel between fences."""

import ctypes
import mmap

import numpy as np

import kernelbay as kb
from kernelbay._ops.loops import FUSED_LOOPS
from kernelbay._runtime import sessions
from kernelbay.plugin import Access, ArraySpec, LoopNest, Step
from kernelbay_cpu.ops.table import KERNELS


def steps_of(reads, text):
    """Parse lines such as "add 0 1". A step has its last operand's dtype, unless its line ends in another."""
    dtypes, steps = [view.dtype for view in reads], []
    for op, *words in map(str.split, text.split(";")):
        operands = tuple(int(word) for word in words if word.isdigit())
        dtypes.append(dtypes[operands[-1]] if words[-1].isdigit() else np.dtype(words[-1]))
        steps.append(Step(op, operands, dtypes[-1]))
    return tuple(steps)


def _access(view, arrays, shape):
    operand = next(k for k, array in enumerate(arrays) if np.may_share_memory(view, array))
    offset = (view.ctypes.data - arrays[operand].ctypes.data) // view.itemsize
    return Access(operand, offset, tuple(s // view.itemsize for s in np.broadcast_to(view, shape).strides))


def call_of(inputs, results, text, *pieces, row_axes=0):
    """Each piece is a nest's views to read, and a dict from values to the views that they are written to."""
    nests = []
    for reads, writes in pieces:
        shape = np.broadcast_shapes(*(view.shape for view in (*reads, *writes.values())))
        accesses = tuple(_access(view, inputs, shape) for view in reads)
        written = tuple((value, _access(view, results, shape)) for value, view in writes.items())
        nests.append(LoopNest(shape, row_axes, accesses, steps_of(reads, text), written))
    specs = [tuple(ArraySpec(x.shape, x.dtype) for x in arrays) for arrays in (inputs, results)]
    return FUSED_LOOPS.signature(*specs[0], nests=tuple(nests), results=specs[1])


def fenced(values, at_end):
    """Return a copy that touches a page which can't be read or written. Its other side has canaries."""
    page, protect = mmap.PAGESIZE, ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    room = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    memory[:] = 0xA5
    for fence in (0, page + room):
        assert protect(memory.ctypes.data + fence, page, 0) == 0
    array = np.ndarray(values.shape, values.dtype, memory, page + (room - values.nbytes) * at_end)
    array[...] = values
    return array, memory[page : page + room - values.nbytes] if at_end else memory[
        page + values.nbytes : -page
    ]


def cpu_runtime():
    kb.zeros(1, device="cpu")
    return sessions.existing("cpu:0").runtime


def run(call, inputs, *, at_end=True):
    kernel = KERNELS["fused_loops"]
    assert kernel.refuses(call) is None
    blank = [np.full(spec.shape, 77, spec.dtype) for spec in call.outputs]
    arrays, canaries = zip(*(fenced(array, at_end) for array in (*inputs, *blank)), strict=True)
    kernel.prepare(cpu_runtime(), call)(None, *arrays)
    assert all((each == 0xA5).all() for each in canaries)
    return [array.copy() for array in arrays[len(inputs) :]]


def check(call, inputs, tolerance=0.0):
    """Compare the kernel with the op's host version, and return its results."""
    with np.errstate(all="ignore"):
        expected = FUSED_LOOPS.host(call, *inputs)
    results = run(call, inputs)
    for result, again, wanted in zip(
        results, run(call, inputs, at_end=False), expected if results[1:] else [expected], strict=True
    ):
        np.testing.assert_array_equal(result, again)
        if tolerance and result.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(result, wanted)
    return results
