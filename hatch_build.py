"""Declares the dependencies of the `kernelbay` distribution, which are its sibling folders.

No index has the siblings, so pip must be pointed at their folders when it builds from a checkout.
Anything else (a wheel to hand on, uv with its workspace) gets plain version pins.
"""

import os
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

REQUIRED = ["core", "cpu", "portable", "ndimage", "array-api"]
EXTRAS = {
    "opencl": ["portable", "opencl"],
    "pocl": ["portable", "opencl[pocl]"],
    "vulkan": ["portable", "vulkan"],
    "cuda12": ["portable", "cuda[cuda12]"],
    "cuda13": ["portable", "cuda[cuda13]"],
    "rocm": ["portable", "cuda[rocm]"],
    "dask": ["dask"],
    "testing": ["core[testing]"],
}


class Siblings(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        root = Path(self.root).resolve()
        by_folder = "PIP_BUILD_TRACKER" in os.environ and (root / "core").is_dir()

        def requirement(sibling: str) -> str:
            if not by_folder:
                return f"kernelbay-{sibling}=={metadata['version']}"
            name = sibling.partition("[")[0]
            folder = root / "core" if name == "core" else root / "plugins" / name
            return f"kernelbay-{sibling} @ {folder.as_uri()}"

        metadata["dependencies"] = [requirement(sibling) for sibling in REQUIRED]
        metadata["optional-dependencies"] = {
            extra: [requirement(sibling) for sibling in siblings] for extra, siblings in EXTRAS.items()
        }
