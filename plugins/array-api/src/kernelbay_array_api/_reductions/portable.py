"""The kernels for any device that compiles the portable dialect."""

from typing import Any

KERNELS: dict[str, Any] = {}
