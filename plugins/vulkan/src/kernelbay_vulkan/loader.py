"""What the Vulkan loader says of each device. slangpy reports no memory, device type or PCI address.

The numbers are structure types and byte offsets of the 64-bit ABI. A test compares them with vulkan_core.h.
"""

import ctypes
import functools
import struct
from ctypes import addressof, byref, c_uint32, c_void_p, create_string_buffer
from typing import Any

from kernelbay import BackendUnavailableError

# For each structure: its type, the function that fills it, the extension that it needs, and its fields.
STRUCTURES: dict[str, tuple[int, str, str | None, dict[str, tuple[int, str]]]] = {
    "Properties2": (1000059001, "Properties2", None, {
        "apiVersion": (16, "I"), "vendorID": (24, "I"), "deviceType": (32, "I"), "deviceName": (36, "256s"),
        "maxComputeSharedMemorySize": (528, "I"), "maxComputeWorkGroupCount": (532, "3I"),
        "maxComputeWorkGroupInvocations": (544, "I"), "maxComputeWorkGroupSize": (548, "3I")}),
    "Vulkan11Properties": (50, "Properties2", None, {
        "deviceUUID": (16, "16B"), "deviceLUID": (48, "8B"), "deviceLUIDValid": (60, "I"),
        "subgroupSize": (64, "I"), "maxMemoryAllocationSize": (104, "Q")}),
    "Vulkan12Properties": (52, "Properties2", None, {
        "driverName": (20, "256s"), "driverInfo": (276, "256s"),
        "shaderSignedZeroInfNanPreserveFloat32": (548, "I"), "shaderDenormPreserveFloat32": (560, "I"),
        "shaderSignedZeroInfNanPreserveFloat64": (552, "I"), "shaderDenormPreserveFloat64": (564, "I")}),
    "PCIBusInfoPropertiesEXT": (1000212000, "Properties2", "VK_EXT_pci_bus_info", {
        "pciDomain": (16, "I"), "pciBus": (20, "I"), "pciDevice": (24, "I"), "pciFunction": (28, "I")}),
    "ShaderCoreProperties2AMD": (1000227000, "Properties2", "VK_AMD_shader_core_properties2", {
        "activeComputeUnitCount": (20, "I")}),
    "ShaderSMBuiltinsPropertiesNV": (1000154001, "Properties2", "VK_NV_shader_sm_builtins", {
        "shaderSMCount": (16, "I")}),
    "Features2": (1000059000, "Features2", None, {
        "shaderFloat64": (172, "I"), "shaderInt64": (176, "I"), "shaderInt16": (180, "I")}),
    "Vulkan11Features": (49, "Features2", None, {"storageBuffer16BitAccess": (16, "I")}),
    "Vulkan12Features": (51, "Features2", None, {
        "storageBuffer8BitAccess": (24, "I"), "shaderInt8": (48, "I"), "scalarBlockLayout": (140, "I"),
        "timelineSemaphore": (164, "I"), "bufferDeviceAddress": (168, "I")}),
    "MemoryProperties2": (1000059006, "MemoryProperties2", None, {
        "memoryTypes": (20, "64I"), "memoryHeaps": (280, "32Q")}),
    "MemoryBudgetPropertiesEXT": (1000237000, "MemoryProperties2", "VK_EXT_memory_budget", {
        "heapBudget": (16, "16Q"), "heapUsage": (144, "16Q")}),
}  # fmt: skip
VULKAN_1_2 = 1 << 22 | 2 << 12
_LARGEST_STRUCTURE, _EXTENSION_SIZE = 1024, 260
_INSTALL = "install your card's Vulkan driver, such as `apt install mesa-vulkan-drivers` for AMD and Intel"


class Adapter:
    """One physical device. `facts` has the fields above by Vulkan's own names, if the driver has them."""

    def __init__(self, vulkan: ctypes.CDLL, handle: c_void_p) -> None:
        self._vulkan, self._handle = vulkan, handle
        names = _listed(vulkan.vkEnumerateDeviceExtensionProperties, _EXTENSION_SIZE, handle, None)
        self.extensions = {_text(name) for name in names}
        self.facts = self.read("Properties2")
        if self.facts["apiVersion"] >= VULKAN_1_2:
            self.facts |= self.read(*STRUCTURES)

    def read(self, *structures: str) -> dict[str, Any]:
        facts = {}
        for kind, function, extension, fields in map(STRUCTURES.__getitem__, structures):
            if extension is None or extension in self.extensions:
                # A function fills the structure of its own name, and any other that is chained to that.
                outer_kind, inner = STRUCTURES[function][0], _structure("IP", kind, 0)
                outer = inner if kind == outer_kind else _structure("IP", outer_kind, addressof(inner))
                self._vulkan[f"vkGetPhysicalDevice{function}"](self._handle, outer)
                for name, (offset, layout) in fields.items():
                    first, *rest = values = struct.unpack_from(layout, inner, offset)
                    facts[name] = values if rest else _text(first) if layout[-1] == "s" else first
        return facts


@functools.cache
def adapters() -> list[Adapter]:
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError as error:
        fix = f"on Linux, run `apt install libvulkan1` and {_INSTALL}"
        raise BackendUnavailableError(f"there is no Vulkan loader ({error})", fix) from error
    application, instance = _structure("IPPIPII", 0, 0, 0, 0, 0, 0, VULKAN_1_2), c_void_p()
    status = vulkan.vkCreateInstance(
        _structure("IPIP", 1, 0, 0, addressof(application)), None, byref(instance)
    )
    if status or not (handles := _listed(vulkan.vkEnumeratePhysicalDevices, 8, instance)):
        reason = f"no Vulkan driver loads (VkResult {status})" if status else "no Vulkan driver has a device"
        raise BackendUnavailableError(reason, f"{_INSTALL}, and check that you may open /dev/dri/renderD*")
    return [Adapter(vulkan, c_void_p.from_buffer_copy(handle)) for handle in handles]


def _structure(layout: str, *fields: int) -> "ctypes.Array[ctypes.c_char]":
    return create_string_buffer(struct.pack(layout, *fields), _LARGEST_STRUCTURE)


def _listed(function: Any, item_size: int, *args: Any) -> list[bytes]:
    function(*args, byref(count := c_uint32()), None)
    function(*args, byref(count), items := create_string_buffer(count.value * item_size))
    return [items.raw[k * item_size : (k + 1) * item_size] for k in range(count.value)]


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")
