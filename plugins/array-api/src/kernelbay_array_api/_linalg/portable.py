"""`vecdot` and `vector_norm` on any device: passes that each shorten the axis, until one term is left."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbay.plugin import Call, Capabilities, Kernel, Launch, Runtime
from kernelbay_array_api._linalg.ops import VECDOT, VECTOR_NORM, is_contiguous
from kernelbay_array_api._portable import source
from kernelbay_portable import kit

_RUN = 64
"""The terms that a thread folds in a pass. A running sum this short doesn't drift, even in float32."""
_TERM = {"TERM_PRODUCT": 0, "TERM_MAGNITUDE": 1, "TERM_PLAIN": 2}
_JOIN = {"JOIN_ADD": 0, "JOIN_MAX": 1, "JOIN_MIN": 2}


def _parts(call: Call) -> list[int]:
    """Return the length of the axis after each pass."""
    parts = [max(-(-call.inputs[0].shape[1] // _RUN), 1)]
    while parts[-1] > 1:
        parts.append(-(-parts[-1] // _RUN))
    return parts


@dataclass(frozen=True)
class _Fold(Kernel):
    capabilities: Capabilities

    def takes_strides(self, call: Call) -> bool:
        """A contiguous view differs from a whole array only by its offset, which the kit passes on."""
        shapes = [spec.shape for spec in (*call.inputs, *call.outputs)]
        return all(map(is_contiguous, shapes, call.strides or ()))

    def scratch(self, call: Call) -> int:
        return sum(_parts(call)[:-1]) * call.outputs[0].nbytes

    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        (outer, length, inner), result, order = call.inputs[0].shape, call.outputs[0], call.options.get("ord")
        real = np.finfo(result.dtype).dtype
        code = source("_linalg/fold.c", T=real, RUN=_RUN, **_TERM, **_JOIN)
        function = kit.compile_function(runtime, code, "fold")
        term = _TERM["TERM_PRODUCT" if order in (None, 2) else "TERM_MAGNITUDE"]
        join = _JOIN["JOIN_MAX" if order == math.inf else "JOIN_MIN" if order == -math.inf else "JOIN_ADD"]
        from_complex, to_complex = call.inputs[0].dtype.kind == "c", result.dtype.kind == "c"
        is_gpu = kit.vector_length(self.capabilities, real) == 1
        passes = []
        for parts in _parts(call):
            # A GPU's neighbouring threads should read neighbours, and a CPU's thread a contiguous run.
            steps = (1, parts) if is_gpu else (_RUN, 1)
            count, takes_root = outer * parts * inner, order == 2 and parts == 1
            flags = map(int, (from_complex, to_complex, takes_root))
            launch = function.per_thread(count, count, length, inner, parts, *steps, term, join, *flags)
            passes.append((launch, parts * result.nbytes))
            # Later passes add real and imaginary parts alike, as columns of their own.
            length, inner, term = parts, inner * (1 + to_complex), _TERM["TERM_PLAIN"]
            from_complex = to_complex = False
        inputs = len(call.inputs)

        def run(stream: Any, *operands: Any) -> None:
            a, b, offset = operands[0], operands[inputs - 1], 0
            for launch, nbytes in passes[:-1]:
                partial = kit.subregion(operands[-1], offset, nbytes)
                launch(stream, a, b, partial)
                a, b, offset = partial, partial, offset + nbytes
            passes[-1][0](stream, a, b, operands[inputs])

        return run


KERNELS: dict[str, Callable[[Capabilities], Kernel]] = {VECDOT.name: _Fold, VECTOR_NORM.name: _Fold}
