"""The portable kernels on Vulkan, beside the same sources on OpenCL. The operands stay on the devices.

make bench-vulkan    # on lavapipe and PoCL
python benchmarks/vulkan_kernels.py [VULKAN_DEVICE [OPENCL_DEVICE]]
"""

import dataclasses
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import kernelbay as kb
import kernelbay_array_api as xp
import kernelbay_ndimage as ndi
from kernelbay.plugin import Capabilities, DeviceInfo, Runtime, hookimpl
from kernelbay_opencl import plugin as opencl
from timing import geometric_mean, race, show

SQUARE = (1024, 1024)
CASES: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
    "add": (kb.add, [SQUARE, SQUARE]),
    "exp": (kb.exp, [SQUARE]),
    "sin": (kb.sin, [SQUARE]),
    "a fused formula": (kb.fuse(lambda x, y: kb.tanh(x * y + 1) * x), [SQUARE, SQUARE]),
    "a transposed copy": (lambda x: x.T.copy(), [SQUARE]),
    "sum": (kb.sum, [SQUARE]),
    "softmax": (kb.softmax, [SQUARE]),
    "matmul": (kb.matmul, [(384, 384), (384, 384)]),
    "correlate 5x5": (kb.correlate, [SQUARE, (5, 5)]),
    "conv2d": (kb.conv2d, [(2, 16, 64, 64), (32, 16, 3, 3)]),
    "fft": (kb.fft, [(256, 1024)]),
    "sort": (xp.sort, [(1 << 17,)]),
    "gaussian_filter": (lambda x: ndi.gaussian_filter(x, 2), [SQUARE]),
    "median_filter": (lambda x: ndi.median_filter(x, 3), [SQUARE]),
}


class SameShapes:
    """An OpenCL device with the Vulkan device's limits, so that it gets the same sources."""

    API_VERSION = 1

    def __init__(self, device: kb.Device, model: kb.Device) -> None:
        self._info = opencl.kernelbay_devices()[device.index]
        limits = "vector_width", "local_memory", "max_workgroup_size", "unified_memory", "compute_units"
        same = {name: getattr(model.capabilities, name) for name in (*limits, "languages")}
        self._capabilities = dataclasses.replace(device.capabilities, **same)

    @hookimpl
    def kernelbay_devices(self) -> list[DeviceInfo]:
        return [dataclasses.replace(self._info, backend="peer", index=0)]

    @hookimpl
    def kernelbay_capabilities(self) -> Capabilities:
        return self._capabilities

    @hookimpl
    def kernelbay_open(self) -> Runtime:
        return opencl.kernelbay_open(self._info, self._capabilities)


def runner(device: kb.Device, function: Callable[..., Any], operands: list[np.ndarray]) -> Callable[[], Any]:
    arrays = [kb.asarray(values, device=device) for values in operands]

    def run() -> Any:
        with kb.use(device, fallback="error"):
            result = function(*arrays)
        device.synchronize()
        return result

    return run


def main() -> None:
    specs = [*sys.argv[1:], *["vulkan", "opencl"][len(sys.argv) - 1 :]]
    vulkan, other = map(kb.device, specs)
    kb.register(SameShapes(other, vulkan), "peer")
    rng, rows = np.random.default_rng(0), []
    for name, (function, shapes) in CASES.items():
        operands = [rng.random(shape, np.float32) for shape in shapes]
        runners = {spec: runner(kb.device(spec), function, operands) for spec in (vulkan.id, "peer")}
        start = time.perf_counter()
        answer = runners[vulkan.id]().numpy()
        first = time.perf_counter() - start
        np.testing.assert_allclose(answer, runners["peer"]().numpy(), rtol=1e-4, atol=1e-3, err_msg=name)
        ours, peer = race(runners, budget=0.5).values()
        rows.append([name, first * 1e3, ours * 1e3, peer * 1e3, ours / peer])

    headers = ["float32", "first call ms", "Vulkan ms", "OpenCL ms", "Vulkan's time / OpenCL's"]
    show(f"{vulkan.name} beside {other.name}", headers, rows)
    print(f"\nGeometric mean: {geometric_mean(row[-1] for row in rows):.2f}")


if __name__ == "__main__":
    main()
