"""How a call is described to a plugin, and how the plugin runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from kernelbay._base.cached import cached_property
from kernelbay._base.dtypes import DType
from kernelbay._contract.array_spec import ArraySpec as ArraySpec
from kernelbay._contract.runtime import Runtime
from kernelbay._contract.structure import Structure


@dataclass(frozen=True)
class Call:
    """One checked call of an op, without its data.

    The core has converted the inputs to these dtypes. Every operand is native-endian, aligned to its
    dtype and, unless the call has `strides`, C-contiguous. A call whose results are empty never reaches
    a kernel. A result overlaps no input, except that an elementwise result may be exactly one of its inputs.
    """

    op: str
    inputs: tuple[ArraySpec, ...]
    outputs: tuple[ArraySpec, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    structure: Structure | None = field(default=None, compare=False)
    """How the call can be split, as its op declares."""
    strides: tuple[tuple[int, ...], ...] | None = None
    """The strides, in elements, of each input and then of each result, if some operand is not contiguous.

    Only a kernel that `takes_strides` is prepared for such a call. Strides may be negative, and an input's
    may be 0. The stride of an axis of length 1 means nothing. A `HostRuntime`'s operands are NumPy arrays
    with these strides. A strided `Region` runs from the operand's lowest element to its highest.
    """

    @cached_property
    def nbytes(self) -> int:
        """The bytes of all inputs and results."""
        return sum(spec.nbytes for spec in (*self.inputs, *self.outputs))

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """For each input and then each result, the elements that precede its first one in its `Region`.

        That is 0 unless the operand has a negative stride.
        """
        specs = (*self.inputs, *self.outputs)
        if self.strides is None:
            return (0,) * len(specs)
        return tuple(
            sum((1 - n) * step for n, step in zip(spec.shape, steps, strict=True) if n and step < 0)
            for spec, steps in zip(specs, self.strides, strict=True)
        )

    @cached_property
    def dtypes(self) -> tuple[DType, ...]:
        """Those of the inputs, then of the results."""
        return tuple([spec.dtype for spec in (*self.inputs, *self.outputs)])


@dataclass(frozen=True)
class Step:
    """One step of a formula or a `LoopNest`. Values are numbered: the inputs or reads, and then the steps."""

    op: str
    """An elementwise op, `"astype"` or `"constant"`. In a `LoopNest`, it may also be a reduction."""
    operands: tuple[int, ...]
    dtype: DType
    """That of its result."""
    data: bytes = b""
    """A constant, as bytes so that steps with 0.0 and -0.0 differ and those with NaN are equal."""

    @property
    def value(self) -> Any:
        """The constant as a NumPy scalar."""
        return np.frombuffer(self.data, self.dtype)[0]


Launch: TypeAlias = Callable[..., object]
"""`launch(stream, *inputs, *outputs)`, with the scratch memory last if the kernel asked for any.

Operands are NumPy arrays on a `HostRuntime`, and `Region`s on any other. Several threads may run one
launch at once, each with its own operands.
"""


class Kernel(ABC):
    """A plugin's way to run one op for some dtypes on one device."""

    def refuses(self, call: Call) -> str | None:
        """Return why this kernel can't run `call`, or `None` if it can."""
        return None

    def scratch(self, call: Call) -> int:
        """Return the bytes of device memory that each launch needs for itself."""
        return 0

    def takes_strides(self, call: Call) -> bool:
        """Say whether this kernel runs `call` with its `strides`. If not, it gets contiguous copies."""
        return False

    def matches_stand_in(self, call: Call) -> bool:
        """Say whether this kernel gives the very bits of the op's host version, or else of its composition.

        If so, that may answer `call` while the kernel is compiled, even on a device that the program named.
        """
        return False

    def is_approximate(self, call: Call) -> bool:
        """Say whether this kernel runs `call` less accurately than the op promises, as without float64.

        If so, it runs `call` only on a device that the program named.
        """
        return False

    def for_automatic_call(self, call: Call) -> "Kernel":
        """Return the kernel to use if the program named no device for `call`. By default it is this one.

        Such a call need not always give the same bits, so a stand-in answers it while a kernel is compiled.
        That suits a kernel which is a little faster than this one, but not worth waiting for.
        Calls inside a function with `allow_stand_ins` get it too.
        """
        return self

    def for_fused_call(self, call: Call) -> "Kernel":
        """Return the kernel to use for `call` inside a fused function. By default it is this one.

        Such a function needs the compiler anyway, so this suits a kernel that is faster but not worth waiting
        for alone. It must take the same strides, and give the same bits every time.
        """
        return self

    def with_scalars(self, positions: tuple[int, ...]) -> "Kernel | None":
        """Return a kernel whose launch takes the inputs at `positions` by value, or `None` to get operands.

        The core asks when those inputs are single numbers on the host, which it would have to upload.
        The launch then gets each as a NumPy scalar of the input's dtype, in the operand's place.
        """
        return None

    @abstractmethod
    def prepare(self, runtime: Runtime, call: Call) -> Launch:
        """Do all that depends only on `call`, such as compiling. The core caches the result."""
