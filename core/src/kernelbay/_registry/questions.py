"""What discovery asks of a plugin. All of it runs the plugin's code, so it belongs in a child process."""

import os
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from kernelbay._base.dtypes import DTYPES, DType, canonical
from kernelbay._base.errors import BackendUnavailableError
from kernelbay._contract.devices import Capabilities, DeviceInfo
from kernelbay._contract.kernels import Kernel
from kernelbay._contract.ops import FIRST_OPS, Op
from kernelbay._contract.probing import answering
from kernelbay._registry import smoke_test
from kernelbay._registry.loading import LoadedPlugin, load
from kernelbay._registry.records import DeviceRecord, Json, OpDtypes, SupportTable


class Respondent:
    """Answers for one plugin, in JSON."""

    def __init__(self, name: str, target: str, plugin: LoadedPlugin | None = None) -> None:
        self._name, self._target, self._loaded = name, target, plugin

    @property
    def plugin(self) -> LoadedPlugin:
        if self._loaded is None:
            self._loaded = load(self._target, self._name)
        return self._loaded

    def answer(self, question: str, arguments: Json) -> Json:
        """Return `{"answer": ...}`, or the `reason`, `fix` and `transient` of a failure."""
        answering.active = True
        try:
            return {"answer": getattr(self, question)(**arguments)}
        except BackendUnavailableError as error:
            return {"reason": str(error.reason), "fix": error.fix and str(error.fix), "transient": False}
        except (Exception, SystemExit) as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            fix = f"install the package that provides {missing}" if missing else None
            # The fault may lie in a module outside the plugin's package, so its repair is watched for too.
            paths = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
            paths += [error.filename] if isinstance(error, SyntaxError) and error.filename else []
            reason = f"it raised {type(error).__name__}: {error}"
            return {"reason": reason, "fix": fix, "transient": True, "paths": paths}
        finally:
            answering.active = False

    def hooks(self) -> Json:
        plugin = self.plugin
        ops = listed_ops(plugin)
        return {
            "hooks": plugin.hooks,
            "last_resort": plugin.last_resort,
            "ops": [op.name for op in ops],
            "replaces": sorted({replacement.module for replacement in plugin.replacements()}),
            "op_dtypes": typical_dtypes(op for op in ops if _takes_own_kernels(op)),
            "variables": [str(name) for name in getattr(plugin.object, "WATCHED_VARIABLES", ())],
            "paths": [os.fspath(path) for path in getattr(plugin.object, "WATCHED_PATHS", ())]
            + self._source_files(),
        }

    def _source_files(self) -> list[str]:
        """Editing a plugin that is installed in place changes no site folder."""
        package = self._target.partition(":")[0].partition(".")[0]
        modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
        return sorted(path for module in modules if (path := getattr(module, "__file__", None)))

    def devices(self) -> list[Json]:
        records = []
        for info in self.plugin.call("kernelbay_devices") or ():
            if not isinstance(info, DeviceInfo):
                raise TypeError(f"kernelbay_devices must list DeviceInfo, not {type(info).__name__}")
            capabilities = self.plugin.call("kernelbay_capabilities", device=info)
            if not isinstance(capabilities, Capabilities):
                raise TypeError(f"kernelbay_capabilities gave no Capabilities for {info.id}")
            records.append(DeviceRecord(info, capabilities, self._name))
        if len({record.info.id for record in records}) < len(records):
            raise ValueError("two of its devices have one id")
        return [record.to_json() for record in records]

    def support(self, devices: list[Json], ops: OpDtypes) -> list[SupportTable]:
        return [support_table(self.plugin, DeviceRecord.from_json(device), ops) for device in devices]

    def smoke_test(self, device: Json, supplier: list[str], samples: str) -> Json:
        kernels = self.plugin if supplier[0] == self._name else load(supplier[1], supplier[0])
        record = DeviceRecord.from_json(device)
        return smoke_test.run(record, self.plugin, kernels, samples)

    def problems(self, options: Json) -> list[list[Any]]:
        found = self.plugin.call("kernelbay_problems", options=options) or ()
        return [[problem.reason, problem.fix] for problem in found]

    def caches(self) -> list[str]:
        return [os.path.abspath(path) for path in self.plugin.call("kernelbay_caches") or ()]


def listed_ops(plugin: LoadedPlugin) -> list[Op]:
    ops = []
    for item in plugin.call("kernelbay_ops") or ():
        op = getattr(item, "_op", item)
        if not isinstance(op, Op):
            raise TypeError(
                f"kernelbay_ops must list Ops, or what kb.custom_op or kb.fuse made, not {item!r}"
            )
        if op.name in FIRST_OPS:
            raise ValueError(f"its op {op.name} has a built-in op's name; offer a kernel instead")
        if _takes_own_kernels(op) and "." not in op.name:
            raise ValueError(f"its op {op.name} needs the library's name in front, as in mine.{op.name}")
        ops.append(op)
    return ops


def _takes_own_kernels(op: Op) -> bool:
    """A custom op has versions instead, and a fused function takes the kernels of all formulas."""
    return op._traits.version_for is None and op._traits.kernel is None


def typical_dtypes(ops: Iterable[Op]) -> OpDtypes:
    found: OpDtypes = {}
    for op in ops:
        for dtype in DTYPES:
            try:
                found.setdefault(op.name, {})[dtype.name] = [
                    canonical(each).char for each in op.typical(dtype).dtypes
                ]
            except TypeError as error:
                refusal = str(error)  # the error itself would keep the caller's arrays alive
        if not found.get(op.name):
            raise TypeError(f"{op.name} has a typical call for no dtype: {refusal}")
    return found


def support_table(plugin: LoadedPlugin, device: DeviceRecord, ops: OpDtypes) -> SupportTable:
    table: SupportTable = {}
    stored: dict[str, DType] = {dtype.char: dtype for dtype in device.capabilities.dtypes}
    names = {dtype.name for dtype in device.capabilities.dtypes}
    for op, calls in ops.items():
        for name, codes in calls.items():
            if name not in names or not stored.keys() >= set(codes):
                continue
            kernel = plugin.call(
                "kernelbay_kernel",
                device=device.info,
                capabilities=device.capabilities,
                op=op,
                dtypes=tuple(stored[code] for code in codes),
            )
            if kernel is None:
                continue
            if not isinstance(kernel, Kernel):
                raise TypeError(f"kernelbay_kernel must return a Kernel or None, not {type(kernel).__name__}")
            table.setdefault(op, []).append(name)
    return table
