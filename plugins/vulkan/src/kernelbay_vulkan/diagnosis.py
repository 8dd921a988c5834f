"""Which devices can be used, and why the others can't. slangpy itself says only that it failed."""

import numpy as np

from kernelbay import BackendUnavailableError
from kernelbay.plugin import Problem, Region, Runtime
from kernelbay_vulkan import loader
from kernelbay_vulkan.importing import import_slangpy

# slangpy always asks for the first two, and the third turns off fast maths.
_EXTENSIONS = "VK_KHR_shader_non_semantic_info", "VK_KHR_swapchain", "VK_KHR_shader_float_controls2"
_FEATURES = (
    *("bufferDeviceAddress", "scalarBlockLayout", "timelineSemaphore", "shaderInt8", "shaderInt16"),
    *("shaderInt64", "storageBuffer8BitAccess", "storageBuffer16BitAccess"),
    "shaderSignedZeroInfNanPreserveFloat32",
)
_UPDATE = "update the driver, or try the OpenCL backend if the card is too old for that"
_ARITHMETIC = """KB_KERNEL void arithmetic(KB_GLOBAL T* x) {
    x[0] = x[0] + (T)1e30f - (T)1e30f; x[1] = x[1] - x[1]; x[2] = fma(x[2], x[3], (T)-1);
}"""


def usable_adapters() -> list[loader.Adapter]:
    if not (usable := [adapter for adapter in loader.adapters() if not _shortcoming(adapter)]):
        raise BackendUnavailableError("; ".join(map(_shortcoming, loader.adapters())), _UPDATE)
    try:
        import_slangpy()
    except ImportError as error:
        fix = "run `pip install 'slangpy==0.43.*'`, which needs glibc 2.34 and `apt install libx11-6`"
        raise BackendUnavailableError(f"slangpy does not load ({error})", fix) from error
    return usable


def problems() -> list[Problem]:
    """Return the devices that were left out beside usable ones."""
    try:
        usable = usable_adapters()
    except BackendUnavailableError:  # which `doctor` reports already
        return []
    return [Problem(_shortcoming(adapter), _UPDATE) for adapter in loader.adapters() if adapter not in usable]


def _shortcoming(adapter: loader.Adapter) -> str:
    facts = adapter.facts
    if facts["apiVersion"] < loader.VULKAN_1_2:
        return f"the driver of {facts['deviceName']} is older than Vulkan 1.2"
    missing = [name for name in _EXTENSIONS if name not in adapter.extensions]
    missing += [name for name in _FEATURES if not facts[name]]
    return f"{facts['deviceName']} with {facts['driverInfo']} lacks {', '.join(missing)}" if missing else ""


def check_arithmetic(runtime: Runtime) -> None:
    """Refuse a driver that takes short cuts, such as the two roundings in `fma` that Vulkan allows."""
    for dtype, c_type in (np.dtype(np.float32), "float"), (np.dtype(np.float64), "double"):
        if dtype in runtime.capabilities.dtypes:
            eps = np.finfo(dtype).eps
            x = np.array([1, np.inf, 1 + eps, 1 - eps], dtype)
            region = Region(runtime.allocate(x.nbytes), 0, x.nbytes)
            runtime.upload(None, region, x.view(np.uint8))
            runtime.compile(_ARITHMETIC, None, "portable", (f"-DT={c_type}",)).launch(None, [region], (1,))
            runtime.download(None, region, x.view(np.uint8))
            runtime.release(region.memory)
            if not (x[0] == 0 and np.isnan(x[1]) and x[2] == -eps * eps):
                reason = f"its driver reorders sums, loses NaN or rounds twice in fma, in {dtype}"
                raise BackendUnavailableError(reason, _UPDATE)
