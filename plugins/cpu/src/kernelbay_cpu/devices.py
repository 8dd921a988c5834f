"""The one device of this backend: the processors that the process may use."""

import numpy as np

from kernelbay.plugin import HOST_UID, Capabilities, DeviceInfo
from kernelbay_cpu import cgroups, hardware

BACKEND = "cpu"

# From NumPy's name for an instruction set to the features that it brings.
_FEATURES = {
    "SSE2": ("sse2",),
    "SSE42": ("sse4.2",),
    "AVX": ("avx",),
    "AVX2": ("avx2",),
    "FMA3": ("fma",),
    "F16C": ("f16c",),
    "AVX512F": ("avx512f",),
    "AVX512VNNI": ("int8",),
    "AVX512BF16": ("bf16",),
    "AVX512FP16": ("fp16",),
    "ASIMD": ("neon", "fma"),
    "ASIMDHP": ("fp16",),
    "ASIMDDP": ("int8",),
    "SVE": ("sve",),
    "VSX": ("vsx", "fma"),
}
_LANES = {"avx512f": 16, "avx": 8, "sse2": 4, "neon": 4, "vsx": 4}


def describe() -> DeviceInfo:
    processor = hardware.processor()
    total, _ = hardware.memory()
    return DeviceInfo(
        backend=BACKEND,
        index=0,
        name=processor.name,
        vendor=processor.vendor,
        kind="cpu",
        uid=HOST_UID,
        total_memory=min(total, cgroups.memory_limit() or total),
        driver=f"NumPy {np.__version__}",
        dlpack=(1, 0),
    )


def capabilities() -> Capabilities:
    processor, found, cores = hardware.processor(), features(), usable_cores()
    lanes = next((width for name, width in _LANES.items() if name in found), None)
    flops = None
    if lanes and processor.hertz:
        # A core starts two vector operations a cycle, which its hardware threads share.
        physical = min(cores, max(1, hardware.allowed_cores() // processor.threads_per_core))
        flops = physical * processor.hertz * lanes * 2 * (2 if "fma" in found else 1)
    return Capabilities(
        compute_units=cores,
        local_memory=processor.level2_cache,
        features=found,
        unified_memory=True,
        languages=("python",),
        alignment=64,
        vector_width=lanes,
        estimated_flops=flops,
    )


def usable_cores() -> int:
    allowed = hardware.allowed_cores()
    return min(allowed, cgroups.cpu_limit() or allowed)


def available_memory() -> int | None:
    figures = hardware.memory()[1], cgroups.memory_left()
    return min((figure for figure in figures if figure is not None), default=None)


def features() -> frozenset[str]:
    return frozenset(feature for name in hardware.instruction_sets() for feature in _FEATURES.get(name, ()))
