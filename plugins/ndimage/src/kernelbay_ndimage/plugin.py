"""The hooks of the library. It has no device, and brings ops with kernels for everyone else's."""

from importlib import import_module
from typing import Any

import numpy as np

from kernelbay.plugin import Capabilities, DeviceInfo, Kernel, Op, Replacement, hookimpl
from kernelbay_cpu.kit import is_cpu
from kernelbay_ndimage._binary import ops as binary
from kernelbay_ndimage._components import ops as components
from kernelbay_ndimage._distances import ops as distances
from kernelbay_ndimage._grey import ops as grey
from kernelbay_ndimage._interpolation import ops as interpolation
from kernelbay_ndimage._linear import ops as linear
from kernelbay_ndimage._measurements import ops as measurements
from kernelbay_ndimage._rank import ops as rank

API_VERSION = 1

_FAMILIES = (binary, components, distances, grey, interpolation, linear, measurements, rank)
_PACKAGE_OF = {op.name: family.__package__ for family in _FAMILIES for op in family.OPS}


@hookimpl
def kernelbay_ops() -> list[Op]:
    return [op for family in _FAMILIES for op in family.OPS]


@hookimpl
def kernelbay_replacements() -> list[Replacement]:
    from kernelbay_ndimage._replacements.table import REPLACEMENTS

    return REPLACEMENTS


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
    else:
        from kernelbay_portable.kit import supports

        make = import_module(".portable", package).KERNELS.get(op)
        kernel = make(capabilities) if make and supports(capabilities, dtypes) else None
    return kernel
