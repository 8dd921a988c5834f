"""The test that a device passes before it is listed: a copy round trip, and one op that it declares.

A driver can enumerate happily and then abort the process at its first kernel.
"""

import pickle
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelbay._base.dtypes import HostArray
from kernelbay._base.errors import BackendUnavailableError
from kernelbay._contract.host import as_bytes
from kernelbay._contract.kernels import ArraySpec, Call, Kernel
from kernelbay._contract.ops import FIRST_OPS, Op
from kernelbay._contract.runtime import Region, Runtime
from kernelbay._registry.loading import LoadedPlugin
from kernelbay._registry.records import DeviceRecord, Json, SupportTable


def samples(ops: Mapping[str, Op], table: SupportTable) -> str:
    """Return calls to try, the best first, as text for the probe's pipe.

    Each has the result that it gives for inputs of ones, if it is elementwise.
    """
    known = [ops[name] for name in table if name in ops]
    # One op is enough, and each later one would lengthen discovery.
    tried = [op for op in known if op.name in FIRST_OPS or op.function is None] or known
    found = []
    for op in sorted(tried, key=lambda op: not op._elementwise):
        call = op.typical(np.dtype("float32" if "float32" in table[op.name] else table[op.name][0]))
        with np.errstate(all="ignore"):
            found.append((call, op.host(call, *_ones(call)) if op._elementwise and op.host else None))
    return pickle.dumps(found).hex()


def _ones(call: Call) -> list[HostArray]:
    return [np.ones(spec.shape, spec.dtype) for spec in call.inputs]


def run(device: DeviceRecord, owner: LoadedPlugin, supplier: LoadedPlugin, samples: str) -> Json:
    start = time.perf_counter()
    runtime = open_runtime(device, owner, {})
    bench = _Bench(runtime)
    pattern = np.arange(251, dtype=np.uint8)
    there, back = bench.put(pattern), bench.put(np.zeros_like(pattern))
    runtime.copy(bench.stream, back, there)
    if not np.array_equal(bench.get(back, ArraySpec(pattern.shape, pattern.dtype)), pattern):
        raise RuntimeError("bytes copied to the device came back changed")
    for call, expected in pickle.loads(bytes.fromhex(samples)):
        asked = {
            "device": device.info,
            "capabilities": device.capabilities,
            "op": call.op,
            "dtypes": call.dtypes,
        }
        kernel = supplier.call("kernelbay_kernel", **asked)
        if kernel is not None and kernel.refuses(call) is None:
            result = _run_op(bench, call, kernel)
            if expected is not None and not np.allclose(result, expected, rtol=1e-2):
                raise RuntimeError(f"{call.op} gave a wrong answer")
            break
    seconds = time.perf_counter() - start
    bench.close()
    return {"wake_seconds": seconds, "survives_fork": runtime.survives_fork}


def open_runtime(device: DeviceRecord, owner: LoadedPlugin, options: Json) -> Runtime:
    runtime = owner.call(
        "kernelbay_open", device=device.info, capabilities=device.capabilities, options=options
    )
    if not isinstance(runtime, Runtime):
        raise BackendUnavailableError(
            f"kernelbay_open gave no Runtime for {device.info.id}", "implement that hook in the plugin"
        )
    return runtime


def _run_op(bench: "_Bench", call: Call, kernel: Kernel) -> HostArray:
    inputs = _ones(call)
    specs = [*call.inputs, *call.outputs]
    if scratch := kernel.scratch(call):
        specs.append(ArraySpec((scratch,), np.dtype(np.uint8)))
    regions = [bench.put(values) for values in inputs]
    regions += [bench.put(np.zeros(spec.shape, spec.dtype)) for spec in specs[len(inputs) :]]
    kernel.prepare(bench.runtime, call)(bench.stream, *map(bench.runtime.operand, regions, specs))
    return bench.get(regions[len(inputs)], call.outputs[0])


class _Bench:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.stream = runtime.create_stream("normal") if runtime.capabilities.asynchronous else None
        self._held: list[Any] = []

    def put(self, values: HostArray) -> Region:
        self._held.append(self.runtime.allocate(values.nbytes))
        region = Region(self._held[-1], 0, values.nbytes)
        self.runtime.upload(self.stream, region, as_bytes(values))
        return region

    def get(self, region: Region, spec: ArraySpec) -> HostArray:
        values = np.zeros(spec.shape, spec.dtype)
        self.runtime.download(self.stream, region, as_bytes(values))
        return values

    def close(self) -> None:
        for memory in self._held:
            self.runtime.release(memory)
        self.runtime.close()
