"""The two ops behind `Array`'s conversions, indexing, assignment and transposing.

`astype` converts as NumPy's `astype` does; a float that no integer can hold converts to anything.

`strided_copy` has flat operands of one dtype. For every `index` within the option `shape`:

    result[target_offset + index @ target_strides] = input[source_offset + index @ source_strides]

Offsets and strides count elements. Strides may be negative, and the source's may be 0. The rest of
the result keeps its values.
"""

import numpy as np

from kernelbay._base.dtypes import DType, HostArray
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes, merge_axes
from kernelbay._contract.ops import Cost, Op, Traits
from kernelbay._ops import checks


def _astype_signature(source: ArraySpec, dtype: DType) -> Call:
    return Call("astype", (source,), (ArraySpec(source.shape, dtype),))


def _astype_on_host(call: Call, source: HostArray) -> HostArray:
    dtype = call.outputs[0].dtype
    return (source if dtype.kind in "bc" else source.real).astype(dtype)


def _strided_signature(
    x: ArraySpec, size: int, shape: Axes, source: tuple[int, Axes], target: tuple[int, Axes]
) -> Call:
    """`source` and `target` are each an offset and strides, and `size` is that of the whole result."""
    shape, (source_strides, target_strides) = merge_axes(shape, [source[1], target[1]])
    options = {
        "shape": shape,
        "source_offset": source[0],
        "source_strides": source_strides,
        "target_offset": target[0],
        "target_strides": target_strides,
    }
    return Call("strided_copy", (ArraySpec((x.size,), x.dtype),), (ArraySpec((size,), x.dtype),), options)


def _strided_on_host(call: Call, source: HostArray, target: HostArray | None = None) -> HostArray:
    def window(flat: HostArray, side: str) -> HostArray:
        offset = call.options[f"{side}_offset"] * flat.itemsize
        strides = [step * flat.itemsize for step in call.options[f"{side}_strides"]]
        return np.ndarray(call.options["shape"], flat.dtype, flat, offset, strides)

    target = np.empty(call.outputs[0].shape, source.dtype) if target is None else target
    window(target, "target")[...] = window(source, "source")
    return target


ASTYPE = Op(
    name="astype",
    signature=_astype_signature,
    typical=lambda dtype: _astype_signature(ArraySpec((8,), dtype), np.dtype(np.float32)),
    host=_astype_on_host,
    runs_on_host=True,
    checks=lambda: checks.copies.ASTYPE,
    _traits=Traits(role="cast"),
)
STRIDED_COPY = Op(
    name="strided_copy",
    signature=_strided_signature,
    typical=lambda dtype: _strided_signature(ArraySpec((8,), dtype), 4, (4,), (0, (2,)), (0, (1,))),
    cost=lambda call: Cost(0),
    host=_strided_on_host,
    runs_on_host=True,
    checks=lambda: checks.copies.STRIDED_COPY,
    _traits=Traits(updates_out=True),
)
