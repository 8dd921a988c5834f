"""The CPU's kernel for each op."""

from kernelbay.plugin import Kernel
from kernelbay_array_api._reductions import ops
from kernelbay_array_api._reductions.cpu_folds import Argmin, Count, Product, Search, Sum, Variance
from kernelbay_array_api._reductions.cpu_scans import Scan

KERNELS: dict[str, Kernel] = {
    ops.SUM.name: Sum(),
    ops.PROD.name: Product(),
    ops.VAR.name: Variance(),
    ops.ARGMIN.name: Argmin(),
    ops.COUNT_NONZERO.name: Count(),
    ops.ANY.name: Search(for_zero=False),
    ops.ALL.name: Search(for_zero=True),
    ops.CUMULATIVE_SUM.name: Scan(multiplies=False),
    ops.CUMULATIVE_PROD.name: Scan(multiplies=True),
}
