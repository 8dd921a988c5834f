"""The hooks that a plugin may implement. An implementation may take any subset of the arguments.

A plugin is a module named in the entry-point group `kernelbay.plugins`, with `API_VERSION = 1`.
It may list in `WATCHED_VARIABLES` and `WATCHED_PATHS` the environment variables and the files or
folders on which its devices depend; discovery is repeated when one of them changes.
"""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import pluggy

from kernelbay._base.dtypes import DType
from kernelbay._contract.devices import Capabilities, DeviceInfo, Problem
from kernelbay._contract.foreign import ForeignOp
from kernelbay._contract.kernels import Kernel
from kernelbay._contract.ops import Op
from kernelbay._contract.replacements import Replacement
from kernelbay._contract.runtime import Runtime

hookspec = pluggy.HookspecMarker("kernelbay")
hookimpl = pluggy.HookimplMarker("kernelbay")


@hookspec(firstresult=True)
def kernelbay_devices() -> Sequence[DeviceInfo] | None:
    """List the plugin's devices, or raise `BackendUnavailableError` with a reason and a fix."""


@hookspec(firstresult=True)
def kernelbay_capabilities(device: DeviceInfo) -> Capabilities | None:
    """Say what one of the plugin's own devices can do."""


@hookspec(firstresult=True)
def kernelbay_open(
    device: DeviceInfo, capabilities: Capabilities, options: Mapping[str, Any]
) -> Runtime | None:
    """Open one of the plugin's own devices. `options` is the plugin's dict from `kb.configure`."""


@hookspec(firstresult=True)
def kernelbay_kernel(
    device: DeviceInfo, capabilities: Capabilities, op: str, dtypes: tuple[DType, ...]
) -> Kernel | None:
    """Offer a kernel for `op`, or `None`. `dtypes` has those of the inputs, then of the results.

    This is asked about every device, other plugins' too, and must not open any.
    `@hookimpl(trylast=True)` puts the plugin's kernels behind everyone else's.
    """


@hookspec(firstresult=True)
def kernelbay_ops() -> Sequence[Op | Callable[..., Any]] | None:
    """List new ops for `kb.op(name)` to find: each an `Op`, or what `kb.custom_op` or `kb.fuse` made."""


@hookspec(firstresult=True)
def kernelbay_foreign(op: ForeignOp, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Return the lazy result of `op(*args, **kwargs)`, or `None` if the lazy arrays are not this plugin's.

    An array is lazy if it has a `compute` method and `chunks`. Calls that have a structure come here,
    already checked. The other `args` are NumPy arrays and Python numbers.
    `kwargs["device"]` is the text of the spec in force, or `None`.
    """


@hookspec(firstresult=True)
def kernelbay_array_namespace(api_version: str | None) -> Any:
    """Return the array API namespace for `kb.Array`, or `None` if the plugin can't serve that version.

    `api_version` is a text such as "2025.12", or `None` for the latest.
    """


@hookspec(firstresult=True)
def kernelbay_replacements() -> Sequence[Replacement] | None:
    """List the functions of other libraries that `kb.accelerate` may replace, importing none of them."""


@hookspec(firstresult=True)
def kernelbay_check_options(options: Mapping[str, Any]) -> None:
    """Raise `ValueError` or `TypeError` for bad options. A plugin without this hook takes none."""


@hookspec(firstresult=True)
def kernelbay_problems(options: Mapping[str, Any]) -> Sequence[Problem] | None:
    """Report what is amiss although the plugin works. Only `kernelbay doctor` asks, so it may be slow."""


@hookspec(firstresult=True)
def kernelbay_caches() -> Sequence[PathLike[str]] | None:
    """List the paths outside `cache_dir` that hold only compiled kernels, for `kernelbay cache`."""
