"""The hooks of the CPU backend."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelbay.plugin import Capabilities, DeviceInfo, Kernel, Problem, Runtime, hookimpl
from kernelbay_cpu import devices
from kernelbay_cpu.compiler import jit
from kernelbay_cpu.ops.formulas import is_compiled
from kernelbay_cpu.ops.table import KERNELS
from kernelbay_cpu.options import THREADS_VARIABLE, read_options, variable_problem
from kernelbay_cpu.runtime import CpuRuntime

API_VERSION = 1
WATCHED_VARIABLES = (THREADS_VARIABLE,)


@hookimpl
def kernelbay_devices() -> list[DeviceInfo]:
    return [devices.describe()]


@hookimpl
def kernelbay_capabilities(device: DeviceInfo) -> Capabilities:
    return devices.capabilities()


@hookimpl
def kernelbay_open(device: DeviceInfo, capabilities: Capabilities, options: Mapping[str, Any]) -> Runtime:
    return CpuRuntime(device, capabilities, options)


@hookimpl
def kernelbay_kernel(device: DeviceInfo, op: str, dtypes: tuple[np.dtype[Any], ...]) -> Kernel | None:
    if op == "fused_loops" and not all(map(is_compiled, dtypes)):  # it has no route through NumPy
        return None
    return KERNELS.get(op) if device.backend == devices.BACKEND else None


@hookimpl
def kernelbay_check_options(options: Mapping[str, Any]) -> None:
    read_options(options)


@hookimpl
def kernelbay_problems(options: Mapping[str, Any]) -> list[Problem]:
    return [problem for problem in (jit.problem(read_options(options).jit), variable_problem()) if problem]
