"""A Vulkan device in Kernelbay's records."""

import uuid

from kernelbay.plugin import DTYPES, HOST_UID, Capabilities, DeviceInfo
from kernelbay_vulkan.loader import Adapter

_VENDORS = {
    0x1002: "AMD",
    0x10DE: "NVIDIA",
    0x13B5: "Arm",
    0x5143: "Qualcomm",
    0x8086: "Intel",
    0x10005: "Mesa",
}
_GPU_TYPES, _CPU_TYPE, _DEVICE_LOCAL = (1, 2, 3), 4, 1


def identify(adapter: Adapter, index: int) -> DeviceInfo:
    facts = adapter.facts
    is_cpu, uid = facts["deviceType"] == _CPU_TYPE, f"uuid:{uuid.UUID(bytes=bytes(facts['deviceUUID']))}"
    if "pciBus" in facts:
        uid = "pci:{pciDomain:04x}:{pciBus:02x}:{pciDevice:02x}.{pciFunction:x}".format_map(facts)
    return DeviceInfo(
        backend="vulkan",
        index=index,
        name=facts["deviceName"],
        vendor=_VENDORS.get(facts["vendorID"], hex(facts["vendorID"])),
        kind="cpu" if is_cpu else "gpu" if facts["deviceType"] in _GPU_TYPES else "accelerator",
        uid=HOST_UID if is_cpu else uid,
        total_memory=facts["memoryHeaps"][2 * _heap(adapter)],
        driver=f"{facts['driverName']} {facts['driverInfo']}",
        native=False,
    )


def capabilities_of(adapter: Adapter) -> Capabilities:
    """Vulkan reports no clock and no bandwidth, so there are no estimates of speed."""
    facts = adapter.facts
    has_doubles = facts["shaderFloat64"] and facts["shaderSignedZeroInfNanPreserveFloat64"]
    absent = ["float16"] if has_doubles else ["float16", "float64", "complex128"]
    return Capabilities(
        dtypes=tuple(dtype for dtype in DTYPES if dtype.name not in absent),
        compute_units=facts.get("activeComputeUnitCount") or facts.get("shaderSMCount"),
        max_buffer_size=min(facts["maxMemoryAllocationSize"], facts["memoryHeaps"][2 * _heap(adapter)]),
        max_workgroup_size=facts["maxComputeWorkGroupInvocations"],
        max_block_shape=facts["maxComputeWorkGroupSize"],
        local_memory=facts["maxComputeSharedMemorySize"],
        warp_size=facts["subgroupSize"],
        features=frozenset({"atomics32"}),
        asynchronous=True,
        languages=("portable",),
        alignment=16,
        vector_width=1,
    )


def free_memory(adapter: Adapter) -> int | None:
    now, heap = adapter.read("MemoryBudgetPropertiesEXT"), _heap(adapter)
    return max(now["heapBudget"][heap] - now["heapUsage"][heap], 0) if now else None


def _heap(adapter: Adapter) -> int:
    """Return the heap of the first type of memory that is local to the device, which slangpy allocates."""
    types: tuple[int, ...] = adapter.facts["memoryTypes"]
    return next(heap for flags, heap in zip(types[::2], types[1::2], strict=True) if flags & _DEVICE_LOCAL)
