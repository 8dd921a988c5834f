"""All that a plugin needs besides the errors in `kernelbay`. docs/extending/ has the reference."""

from kernelbay._array.broadcasting import broadcast_view
from kernelbay._base.compiles import allow_stand_ins, waiting_for_compiler
from kernelbay._base.dtypes import DTYPES
from kernelbay._base.files import write_atomically
from kernelbay._base.folders import cache_dir
from kernelbay._base.settings import plugin_options
from kernelbay._contract.checks import Case, Checks
from kernelbay._contract.devices import HOST_UID, Capabilities, DeviceInfo, Problem
from kernelbay._contract.foreign import ForeignOp
from kernelbay._contract.hookspecs import hookimpl
from kernelbay._contract.host import HostRuntime, StandIn
from kernelbay._contract.kernels import ArraySpec, Call, Kernel, Launch, Step
from kernelbay._contract.layout import broadcast_layout, strided_layout
from kernelbay._contract.loops import Access, LoopNest
from kernelbay._contract.ops import Cost, Op
from kernelbay._contract.probing import probing
from kernelbay._contract.replacements import Replacement
from kernelbay._contract.runtime import Parameter, Priority, Program, Region, Runtime
from kernelbay._contract.structure import AlongAxes, Elementwise, MatrixProduct, Reduction, Stencil
from kernelbay._devices.device import default_device
from kernelbay._dispatch.apply import apply
from kernelbay._graph.tracing import ARRAY_TYPES

__all__ = [
    "ARRAY_TYPES",
    "DTYPES",
    "HOST_UID",
    "Access",
    "AlongAxes",
    "ArraySpec",
    "Call",
    "Capabilities",
    "Case",
    "Checks",
    "Cost",
    "DeviceInfo",
    "Elementwise",
    "ForeignOp",
    "HostRuntime",
    "Kernel",
    "Launch",
    "LoopNest",
    "MatrixProduct",
    "Op",
    "Parameter",
    "Priority",
    "Problem",
    "Program",
    "Reduction",
    "Region",
    "Replacement",
    "Runtime",
    "StandIn",
    "Stencil",
    "Step",
    "allow_stand_ins",
    "apply",
    "broadcast_layout",
    "broadcast_view",
    "cache_dir",
    "default_device",
    "hookimpl",
    "plugin_options",
    "probing",
    "strided_layout",
    "waiting_for_compiler",
    "write_atomically",
]
