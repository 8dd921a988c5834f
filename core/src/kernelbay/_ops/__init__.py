"""The built-in ops, one family a file, each declared beside its public function."""

import kernelbay._graph.composition  # noqa: F401 (it lets routes see inside compositions)
from kernelbay._contract.ops import CATALOG, Op
from kernelbay._ops import (
    bitwise,
    copies,
    elementwise,
    filters,
    floats,
    fourier,
    fused,
    indexed,
    layers,
    loops,
    maths,
    movement,
    products,
    quantization,
    recurrent,
    reductions,
    rounding,
    windows,
)
from kernelbay._registry.inventory import inventory

_FAMILIES = (
    *(copies, elementwise, filters, fourier, fused, indexed, layers, movement, products, quantization),
    *(bitwise, floats, rounding),
    *(loops, maths, recurrent, reductions, windows),
)

CATALOG.update({x.name: x for family in _FAMILIES for x in vars(family).values() if isinstance(x, Op)})
inventory.built_in = CATALOG
