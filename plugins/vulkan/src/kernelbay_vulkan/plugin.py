"""The hooks. Vulkan and slangpy load only inside them, and the op kernels come from the portable plugin."""

import os
from collections.abc import Sequence

from kernelbay.plugin import Capabilities, DeviceInfo, Problem, Runtime, hookimpl, probing
from kernelbay_vulkan import devices, diagnosis

API_VERSION = 1
WATCHED_VARIABLES = (
    *("VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_INSTANCE_LAYERS", "LD_LIBRARY_PATH"),
    *("VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"),
)
_ROOTS = "/etc", "/usr/share", "/usr/local/share", os.path.expanduser("~/.local/share")
WATCHED_PATHS = (*(f"{root}/vulkan/icd.d" for root in _ROOTS), "/etc/ld.so.cache", "/dev/dri")


@hookimpl
def kernelbay_devices() -> Sequence[DeviceInfo]:
    return [devices.identify(adapter, index) for index, adapter in enumerate(diagnosis.usable_adapters())]


@hookimpl
def kernelbay_capabilities(device: DeviceInfo) -> Capabilities:
    return devices.capabilities_of(diagnosis.usable_adapters()[device.index])


@hookimpl
def kernelbay_open(device: DeviceInfo, capabilities: Capabilities) -> Runtime:
    adapter = diagnosis.usable_adapters()[device.index]
    from kernelbay_vulkan.runtime import VulkanRuntime

    runtime = VulkanRuntime(device, capabilities, adapter)
    if probing():
        diagnosis.check_arithmetic(runtime)
    return runtime


@hookimpl
def kernelbay_problems() -> Sequence[Problem]:
    return diagnosis.problems()
