"""Picks the method for an FFT."""

import math
import sys
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Launch
from kernelbay_cpu.ops.copies import convert
from kernelbay_cpu.ops.pocketfft import scipy_transform
from kernelbay_cpu.runtime import CpuRuntime
from kernelbay_cpu.threads.pool import Pool
from kernelbay_cpu.tiles import Array

# From this many elements the compiled passes are faster than NumPy, which then takes about 20 µs.
_COMPILED_FROM = 1 << 10
# Over several axes they are faster from this many, though not by enough to wait for.
_SEVERAL_AXES_FROM = 1 << 8
# From this many NumPy takes about 0.1 ms. Below, SciPy would not repay its import.
_SCIPY_FROM = 1 << 14
# A stand-in runs only a few times. On fewer elements than this, NumPy is done before SciPy is imported.
_REPAYS_SCIPY = 1 << 23
_THREADED = 1 << 16


def prepare(runtime: CpuRuntime, call: Call) -> Launch:
    if not call.inputs[0].size:
        return lambda stream, x, out: out.fill(0)
    size = call.outputs[0].size
    # A real signal is counted by its samples, in both directions.
    samples, launch = size * (2 if call.op.startswith("rfft") else 1), None
    if samples >= _COMPILED_FROM:
        launch = _compiled(runtime, call)
    elif samples >= _SEVERAL_AXES_FROM and len(call.options["axes"]) > 1:
        launch = runtime.without_waiting(lambda: _compiled(runtime, call), same_bits=False)
    if launch:
        return launch
    if size < (_REPAYS_SCIPY if runtime.stands_in and "scipy.fft" not in sys.modules else _SCIPY_FROM):
        return _with_numpy(call)
    return _with_scipy(runtime.pool, call)


def _compiled(runtime: CpuRuntime, call: Call) -> Launch | None:
    if not runtime.can_jit():
        return None
    from kernelbay_cpu.ops.fourier import passes

    return passes.prepare(runtime.pool, call)


def _norm(call: Call) -> str:
    """Return the name under which the libraries know the call's scale."""
    scale, points = call.options["scale"], math.prod(call.options["lengths"])
    if scale != 1 and math.isclose(scale**2 * points, 1):
        return "ortho"
    return "forward" if (scale == 1) == call.options["inverse"] else "backward"


def _with_numpy(call: Call) -> Launch:
    axes, lengths, norm = call.options["axes"], call.options["lengths"], _norm(call)
    inverse, name = call.options["inverse"], call.op.removesuffix("n")
    if len(axes) == 1:
        along_one, length, axis = getattr(np.fft, name), lengths[0], axes[0]
        return lambda stream, x, out: along_one(x, length, axis, norm, out)
    # NumPy's `fftn` does the same, but checking its arguments takes as long as a small transform.
    steps: list[Any] = [
        (np.fft.ifft if inverse else np.fft.fft, *pair) for pair in zip(lengths, axes, strict=True)
    ]
    steps[-1] = getattr(np.fft, name), lengths[-1], axes[-1]
    *early, (last, length, axis) = steps if name == "irfft" else steps[::-1]
    # Without a scale NumPy works in double precision, and converting only once saved a third of the time.
    source = call.inputs[0]
    widens = call.options["scale"] == 1 and source.size < _SCIPY_FROM
    working = np.promote_types(source.dtype, np.float64) if widens else source.dtype

    def launch(stream: Any, x: Array, out: Array) -> None:
        x = x.astype(working, copy=False)
        for transform, *place in early:
            x = transform(x, *place, norm)
        last(x, length, axis, norm, out)

    return launch


def _with_scipy(pool: Pool, call: Call) -> Launch:
    transform = scipy_transform(call.op.removesuffix("n") + "n")
    axes, lengths, norm = call.options["axes"], call.options["lengths"], _norm(call)
    workers = pool.threads if call.outputs[0].size >= _THREADED else 1

    def launch(stream: Any, x: Array, out: Array) -> None:
        convert(pool, transform(x, lengths, axes, norm, workers=workers), out)

    return launch
