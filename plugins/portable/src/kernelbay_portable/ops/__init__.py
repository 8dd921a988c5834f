"""Which family serves which op."""

from collections.abc import Callable

from kernelbay.plugin import Capabilities, Kernel
from kernelbay_portable.expressions import expression_of
from kernelbay_portable.ops.channels import BatchNorm, Quantization
from kernelbay_portable.ops.conv2d import Conv2d
from kernelbay_portable.ops.copies import StridedCopy
from kernelbay_portable.ops.dropout import Dropout
from kernelbay_portable.ops.elementwise import Elementwise
from kernelbay_portable.ops.filters import Filter
from kernelbay_portable.ops.fourier import TRANSFORMS, Fourier
from kernelbay_portable.ops.fused import Fused
from kernelbay_portable.ops.fused_loops import FusedLoops
from kernelbay_portable.ops.matmul import Matmul
from kernelbay_portable.ops.movement import Concatenate, Gather, Roll
from kernelbay_portable.ops.pooling import MaxPool
from kernelbay_portable.ops.recurrent import GATES, Recurrent
from kernelbay_portable.ops.reductions import REDUCTIONS, Reduction
from kernelbay_portable.ops.scatter import Scatter
from kernelbay_portable.ops.softmax import Softmax
from kernelbay_portable.ops.sparse import SparseMatmul
from kernelbay_portable.source import C_TYPES, DType, is_wide

_PLAIN: dict[str, Callable[[], Kernel]] = {
    "concatenate": Concatenate,
    "dequantize": Quantization,
    "dropout": Dropout,
    "gather": Gather,
    "quantize": Quantization,
    "roll": Roll,
    "sparse_matmul": SparseMatmul,
}
# The size of these kernels' scratch depends on the device.
_WITH_CAPABILITIES: dict[str, Callable[[Capabilities], Kernel]] = {
    **dict.fromkeys(REDUCTIONS, Reduction),
    **dict.fromkeys(TRANSFORMS, Fourier),
    **dict.fromkeys(GATES, Recurrent),
    "batch_norm": BatchNorm,
    "max_pool2d": MaxPool,
    "conv2d": Conv2d,
    "fused": Fused,
    "fused_loops": FusedLoops,
    "matmul": Matmul,
    "scatter": Scatter,
    "softmax": Softmax,
}


def kernel_for(op: str, dtypes: tuple[DType, ...], capabilities: Capabilities) -> Kernel | None:
    if op == "strided_copy":  # moves bits, so it needs no arithmetic type
        return StridedCopy()
    if any(dtype.name not in C_TYPES for dtype in dtypes):
        return None
    if op in _PLAIN:
        return _PLAIN[op]()
    if op in _WITH_CAPABILITIES:
        return _WITH_CAPABILITIES[op](capabilities)
    if op in ("convolve", "correlate"):
        return Filter()
    expression = expression_of(op, dtypes)
    return Elementwise(expression, is_wide(capabilities)) if expression else None
