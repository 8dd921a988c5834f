"""What the portable kernels of several families share."""

import functools
from abc import ABC
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any, TypeAlias

from kernelbay.plugin import Call, Capabilities, Kernel
from kernelbay_portable import kit

Kernels: TypeAlias = Mapping[str, Callable[[Capabilities], Kernel | None]]
"""By the name of its op, what makes a kernel for a device."""


class ExactKernel(Kernel, ABC):
    """A kernel that rounds nothing, and so gives the bits of its op's host version."""

    def __init__(self, capabilities: Capabilities) -> None:
        self.capabilities = capabilities

    def matches_stand_in(self, call: Call) -> bool:
        return True


def source(*paths: str, **macros: Any) -> str:
    """Return files of the package as one, with the kit's header and the macros in front."""
    return kit.make_source("\n".join(map(_text, paths)), **macros)


@functools.cache
def _text(path: str) -> str:
    return files(__package__).joinpath(path).read_text(encoding="utf-8")
