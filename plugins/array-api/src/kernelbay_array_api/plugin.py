"""The hooks of the library. It has no device, and brings ops with kernels for everyone else's."""

from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from kernelbay.plugin import Capabilities, DeviceInfo, Kernel, Op, hookimpl
from kernelbay_array_api._compaction import ops as compaction
from kernelbay_array_api._cpu import InNumPy
from kernelbay_array_api._creation import ops as creation
from kernelbay_array_api._indexing import ops as indexing
from kernelbay_array_api._linalg import ops as linalg
from kernelbay_array_api._reductions import ops as reductions
from kernelbay_array_api._sorting import ops as sorting
from kernelbay_cpu.kit import is_cpu, jit_refusal

API_VERSION = 1

_STANDARDS = (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
"""One namespace serves all of these, as NumPy's does."""

_FAMILIES: tuple[ModuleType, ...] = (
    compaction,
    creation,
    indexing,
    linalg,
    reductions,
    sorting,
)
_OPS = {op.name: op for family in _FAMILIES for op in family.OPS}
_PACKAGE_OF = {op.name: family.__package__ for family in _FAMILIES for op in family.OPS}


@hookimpl
def kernelbay_array_namespace(api_version: str | None) -> ModuleType | None:
    return import_module(__package__) if api_version in _STANDARDS else None


@hookimpl
def kernelbay_ops() -> list[Op]:
    return list(_OPS.values())


@hookimpl
def kernelbay_kernel(
    device: DeviceInfo, capabilities: Capabilities, op: str, dtypes: tuple[np.dtype[Any], ...]
) -> Kernel | None:
    """A family's kernels are imported only when a call needs one, as most programs use few families."""
    if (package := _PACKAGE_OF.get(op)) is None:
        return None
    kernel: Kernel | None = None
    if is_cpu(device):
        kernel = import_module(".cpu", package).KERNELS.get(op)
        # A kernel that finds Numba broken refuses its call, and the core then asks here again.
        if kernel is not None and jit_refusal():
            kernel = InNumPy(_OPS[op])
    else:
        from kernelbay_portable.kit import supports

        make = import_module(".portable", package).KERNELS.get(op)
        kernel = make(capabilities) if make and supports(capabilities, dtypes) else None
    return kernel
