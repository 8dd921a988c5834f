"""Compiled kernels check no index and read whole registers, so they run here between forbidden pages."""

from support.processes import json_from

FENCED_CALLS = """
    import ctypes, mmap
    from functools import partial

    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

    def fenced(values, at_end):
        page = mmap.PAGESIZE
        room = -(-values.nbytes // page) * page
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        for fence in (0, page + room):
            assert protect(memory.ctypes.data + fence, page, 0) == 0
        start = page + (room - values.nbytes) * at_end
        array = np.ndarray(values.shape, values.dtype, memory, start)
        array[...] = values
        return array

    rng, agreed, reductions = np.random.default_rng(0), [], (kb.sum, kb.max, kb.argmax, kb.softmax)
    small = [(3, 11, 9), (2, 33, 65), (70, 61, 1), (1, 2, 2049)]
    for shape in [*small, (3, 211, 307), (4001, 7, 5), (2, 3, 30_011), (1, 70_001, 3), (1301, 101, 1)]:
        x, indices = rng.standard_normal(shape, "f"), rng.integers(-shape[1], shape[1], shape[1])
        calls = [(partial(op, axis=axis), x) for op in reductions for axis in range(3)]
        calls += [
            (kb.sin, x),
            *[(kb.add, x, part.copy()) for part in (x[0], x[0, 0], x[:, :1], x[..., :1])],
            (lambda x, **options: kb.subtract(x[::-1, ::-1, ::-1], x, **options), x),
            (lambda x, **options: kb.negative(x.T, **options), x),
            (lambda x, **options: kb.negative(x.ravel()[(x.size - 1) % 2 :: 2], **options), x),
            (lambda x, **options: kb.negative(x.ravel()[(x.size - 1) % 3 :: 3], **options), x),
            (lambda x, **options: kb.sum(x[:, 1:], axis=1, **options), x),
            (lambda x, **options: kb.concatenate([x, x], axis=2, **options), x),
            (partial(kb.roll, shift=(1, 2), axis=(1, 2)), x),
            (kb.batch_norm, x),
            (partial(kb.dropout, seed=1), x),
            (partial(kb.max_pool2d, size=3, stride=2, padding=1), x),
            (partial(kb.max_pool2d, size=(2, 1), stride=1), x),
            (partial(kb.quantize, axis=1), x, np.ones(shape[1], "f")),
            *[
                (lambda x, w, s=s, **rest: kb.conv2d(x[None], w, stride=s, padding=1, groups=len(x), **rest),
                 x, np.ones((len(x), 1, 3, 3), "f"))
                for s in (1, 2, 3)
            ],
            (kb.rfft, x),
            (partial(kb.ifft, axis=1), x.astype("F")),
            (partial(kb.gather, axis=1), x, indices),
            (partial(kb.scatter, axis=1), x, indices, x),
        ]
        for call, *operands in calls:
            expected = call(*operands, device="cpu")
            for at_end in (False, True):
                out = fenced(np.zeros_like(expected), at_end)
                call(*[fenced(operand, at_end) for operand in operands], out=out, device="cpu")
                agreed.append(np.array_equal(out, expected))

    from dataclasses import replace
    from kernelbay._ops.products import MATMUL
    from kernelbay.plugin import ArraySpec
    from kernelbay_cpu.ops.products import choice
    from kernelbay_cpu.threads.pool import Pool

    sizes = [(49, 301, 25), (101, 67, 83), (2051, 131, 1), (1, 517, 131), (3, 131, 517), (11, 4099, 33)]
    for m, k, n in sizes:
        a, b = (rng.integers(-3, 4, shape).astype("f") for shape in ((m, k), (k, n)))
        for at_end in (False, True):
            for turned in (False, True):
                out, right = fenced(np.zeros((m, n), "f"), at_end), fenced(b.T if turned else b, at_end)
                strides = (k, 1), (1, k) if turned else (n, 1), (n, 1)
                call = MATMUL.signature(*(ArraySpec(x.shape, x.dtype) for x in (a, b)))
                choice._route(replace(call, strides=strides))(Pool(1))(None, fenced(a, at_end), right, out)
                agreed.append(np.array_equal(out, a @ b))
    report(agreed)
"""


def test_no_kernel_touches_a_byte_beyond_its_operands():
    assert set(json_from(FENCED_CALLS)) == {True}
