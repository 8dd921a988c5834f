"""Chooses the file of `rules/`, and its macros, that make `fold.c` and `scan.c` compute an op."""

from typing import Any, NamedTuple

import numpy as np

from kernelbay.plugin import Call, Capabilities
from kernelbay_array_api._arguments import DType
from kernelbay_array_api._portable import source as source_of
from kernelbay_array_api._reductions import ops
from kernelbay_portable import kit


class Rules(NamedTuple):
    file: str
    state_size: int
    macros: dict[str, Any]


def is_cpu_device(capabilities: Capabilities) -> bool:
    return kit.vector_length(capabilities, np.float32) > 1


def _unsigned(itemsize: int) -> DType:
    return np.dtype(f"u{itemsize}")


def _integer_rules(source: DType, result: DType, lifted: str, sign: str, identity: int) -> Rules:
    state = _unsigned(1 if result.kind == "b" else max(result.itemsize, 4))
    decided = f"(state) != {identity}" if result.kind == "b" else "0"
    macros = {"LIFTED": lifted, "MERGED": f"a {sign} b", "IDENTITY": identity, "DECIDED": decided}
    return Rules("plain.h", state.itemsize, {"T": source, "R": result, "W": state, **macros})


def rules_of(call: Call, capabilities: Capabilities) -> Rules:
    op, (source, result) = call.op, call.dtypes
    if op == ops.VAR.name:
        return Rules("variance.h", 4 * result.itemsize, {"T": source, "R": result})
    if op == ops.ARGMIN.name:
        return Rules("argmin.h", 16, {"T": source, "R": result})
    if op in _TRUTHS:
        # A float is tested by its bits, because a device may compare a subnormal as 0.
        lifted = "(T)(x << 1) != 0" if source.kind == "f" else "x != 0"
        return _integer_rules(_unsigned(source.itemsize), result, lifted, *_TRUTHS[op])
    adds = op in (ops.SUM.name, ops.CUMULATIVE_SUM.name)
    if result.kind in "iu":
        return _integer_rules(source, result, "T_VALUE(x)", "+" if adds else "*", int(not adds))
    real = np.finfo(result).dtype
    if adds:
        types = {"T": real if result.kind == "c" else source, "R": real}
        # On PoCL, a float32 scan took several times as long with an error term as it does in float64.
        if real == np.float32 and is_cpu_device(capabilities) and kit.supports(capabilities, ["float64"]):
            macros = {"LIFTED": "x", "MERGED": "a + b", "IDENTITY": 0, "DECIDED": 0}
            return Rules("plain.h", 8, {**types, "W": np.float64, **macros})
        return Rules("sum.h", 2 * real.itemsize, types)
    # Complex products carry no error term, so they take more digits where the device has them.
    work = np.dtype(np.float64) if result.kind == "c" and kit.supports(capabilities, ["float64"]) else real
    scale = work.type(2.0 ** (np.finfo(work).maxexp // 4))
    return Rules("product.h", 2 * work.itemsize + 8, {"T": source, "R": result, "W": work, "SCALE": scale})


_TRUTHS = {ops.COUNT_NONZERO.name: ("+", 0), ops.ANY.name: ("|", 0), ops.ALL.name: ("&", 1)}


def source_with(rules: Rules, *names: str, **macros: Any) -> str:
    paths = (f"_reductions/{name}" for name in (f"rules/{rules.file}", *names))
    return source_of(*paths, **rules.macros, **macros)
