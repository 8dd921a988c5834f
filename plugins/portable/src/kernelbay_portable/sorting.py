"""A merge sort of 64-bit keys, for one long line or many short ones."""

from typing import Any

import numpy as np

from kernelbay.plugin import Launch, Runtime
from kernelbay_portable.launching import compile_function, pieces
from kernelbay_portable.source import is_wide, make_source, read

KEY_BYTES = 8
# For GPUs, and not yet timed on one: the keys that a block sorts, and that a thread merges.
_TILE = 1024
_MERGED = 8
# A thread of a CPU sorts a run by itself, and merges enough keys for its bisection not to matter.
_RUN = 16
_MERGED_ON_CPU = 256


def sort_keys(runtime: Runtime, lines: int, length: int) -> Launch:
    """Return `launch(stream, keys, spare)`, which sorts each of `lines` lines of `length` uint64 in place.

    `spare` is memory of the same size as `keys`, which the launch overwrites.
    """
    wide = is_wide(runtime.capabilities)
    tiled = not wide and (runtime.capabilities.local_memory or 0) >= _TILE * KEY_BYTES
    source = make_source(read("sort.c"), TILE=_TILE if tiled else 2)
    run = min(_TILE if tiled else _RUN, 1 << max(length - 1, 0).bit_length())
    runs = pieces(length, run)
    shape = lines, length, runs, np.int32(run)
    if tiled:
        tiles = pieces(lines * runs * run, _TILE)
        start = compile_function(runtime, source, "kb_sort_tiles").per_block(tiles, *shape)
    else:
        start = compile_function(runtime, source, "kb_sort_runs").per_thread(lines * runs, *shape)
    merges = []
    for level in range(max(runs - 1, 0).bit_length()):
        items = min(_MERGED_ON_CPU if wide else _MERGED, 2 * run << level)
        threads, merge = pieces(length, items), compile_function(runtime, source, "kb_sort_merge")
        merges.append(merge.per_thread(lines * threads, lines, length, threads, items, run << level))

    def launch(stream: Any, keys: Any, spare: Any) -> None:
        # Each merge changes sides, so the runs start on the side from which they will end in `keys`.
        current, other = (spare, keys) if len(merges) % 2 else (keys, spare)
        start(stream, keys, current)
        for merge in merges:
            merge(stream, current, other)
            current, other = other, current

    return launch
