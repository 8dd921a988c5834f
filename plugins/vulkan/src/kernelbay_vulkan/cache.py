"""The folder in which slangpy keeps compiled kernels, in an LMDB database."""

import shutil
import struct
from contextlib import suppress
from pathlib import Path

from kernelbay.plugin import cache_dir


def folder() -> Path | None:
    """LMDB maps its file into memory, so one that was cut short would crash the process. It is removed."""
    if (root := cache_dir("vulkan")) is None:
        return None
    with suppress(OSError, struct.error), open(path := root / "rhi" / "data.mdb", "rb") as file:
        page_size, last_page = struct.unpack("40xI92xQ", file.read(144))  # from the first meta page
        file.seek(page_size + 136)  # and the same field of the second
        if not 0 < page_size * (max(last_page, *struct.unpack("Q", file.read(8))) + 1) <= path.stat().st_size:
            shutil.rmtree(path.parent)  # with the lock file, which belongs to that database
    return root.absolute()
