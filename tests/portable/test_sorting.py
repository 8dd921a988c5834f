import numpy as np

from kernelbay_portable import kit
from portable.variants import run


def test_the_kit_sorts_lines_of_keys_that_may_be_equal_or_the_largest(shaped, rng):
    runtime = shaped._open().runtime
    for lines, length in (3, 1), (200, 5), (2, 1024), (2, 3000):
        keys = rng.choice(np.uint64([0, 7, 2**63, 2**64 - 1]), (lines, length))
        sort = kit.sort_keys(runtime, lines, length)
        result = run(runtime, lambda stream, spare, keys, sort=sort: sort(stream, keys, spare), keys, keys)
        np.testing.assert_array_equal(result, np.sort(keys))
