"""A 1 by 1 convolution, as the product of the weights and each image."""

from typing import Any

import numpy as np

from kernelbay.plugin import Launch
from kernelbay_cpu.kernels.products.layer import Layer
from kernelbay_cpu.ops.conv2d.layer import is_pointwise
from kernelbay_cpu.ops.products import packed
from kernelbay_cpu.ops.products.layout import Products, Steps
from kernelbay_cpu.threads.pool import Pool

# From here the product was about a tenth faster on a Xeon than the direct sum, which has to copy its results
# out. That does better on small images, as it joins several into one row.
_LEAST_PIXELS, _LEAST_FILTERS = 512, 24
# As in the direct sum, so that long sums drift no further.
_PART_TERMS = 64


def suits(layer: Layer, dtype: np.dtype[Any]) -> bool:
    wide = layer.width >= _LEAST_PIXELS and layer.filters >= _LEAST_FILTERS
    return dtype == np.float32 and is_pointwise(layer) and layer.groups == 1 and wide


def prepare(pool: Pool, layer: Layer, dtype: np.dtype[Any]) -> Launch:
    """`layer_of` has made each image one row."""
    m, k, n = layer.filters, layer.depth, layer.width
    steps = Steps((0,), k, 1), Steps((k * n,), n, 1), Steps((m * n,), n, 1)
    run = packed.plan(pool, Products((layer.batch,), m, k, n, *steps), _PART_TERMS)
    return lambda stream, x, weight, *rest: run(
        weight, x, rest[0] if len(rest) > 1 else packed.NO_BIASES, rest[-1]
    )
