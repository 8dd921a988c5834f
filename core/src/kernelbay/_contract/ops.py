"""The declaration of an op."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

from kernelbay._base.cached import cached_property
from kernelbay._base.dtypes import DType
from kernelbay._contract.checks import Checks
from kernelbay._contract.devices import Capabilities, DeviceInfo
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.structure import AlongAxes, Elementwise, Reduction, Stencil, Structure

Operand: TypeAlias = ArraySpec | type[int] | type[float] | type[complex]
"""An array, or the type of a Python number, which is weak as in NumPy 2."""

PRIORITIES = ("critical", "high", "normal", "low")
"""Of an executor's tasks, the most urgent first."""

FIRST_OPS = frozenset(
    """abs add argmax batch_norm concatenate conj conv2d convolve correlate cos dequantize divide dropout
    equal exp fft fftn gather greater greater_equal gru ifft ifftn imag irfft irfftn less less_equal log lstm
    matmul max max_pool2d maximum mean min minimum multiply negative not_equal quantize real relu rfft rfftn
    rnn roll scatter sigmoid sin softmax sparse_matmul sqrt subtract sum tanh where""".split()  # noqa: SIM905
)
"""The 57 ops that every plugin has been told of. This set never grows, so that a later op can neither
lower a device's rank nor take the name of a plugin's own op."""


class Cost(NamedTuple):
    """What one call takes. Placement adds the time to read its operands and write its results."""

    flops: float
    memory: int | None = None
    """The bytes that it needs at once, if that is more than its operands, results and kernel's scratch."""


class Traits(NamedTuple):
    """What only the core's own ops, `custom_op` and `fuse` declare."""

    priority: str = "normal"
    stackable: bool = False
    """Whether calls may be stacked along a new first axis, as those of an elementwise op may."""
    role: Literal["cast", "concatenation", "roll", "product"] | None = None
    """What the op does, if the loops of a fused function can do that in its place."""
    exclusive: bool = False
    """Whether an executor must run the op alone."""
    updates_out: bool = False
    """Whether the op writes only a part of `out`, which its host version then gets as a last input."""
    kernel: str | None = None
    """The name under which plugins offer its kernels, if that is not the op's own."""
    version_for: Callable[[DeviceInfo, Capabilities, Call], Callable[..., Any] | None] | None = None
    """Finds a function over Arrays that takes the place of the plugins' kernels."""
    on_chunks: Callable[..., Callable[..., Any]] | None = None
    """Turns a call's options into a function of the operands alone, which can be pickled."""
    withheld_with: tuple[str, ...] = ()
    """The ops that a backend withholds if it lacks the maths functions that this op's kernels need."""
    steps: Callable[[Call], Iterable[tuple["Op", Call]]] | None = None
    """The calls whose work a kernel does, if no composition shows them. Withholding one withholds this op."""
    whole_graph: Callable[[Call], Any] | None = None
    """Gives the `WholeGraph` of a fused function's call, which finds the routes in place of the plugins."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    """One op: all that dispatch, placement, tiling, Dask, calibration and the conformance suite know of it.

    A call takes a device's kernel, else the composition, else the host version. All three get the inputs
    in the shapes and dtypes that `signature` gave them.

    >>> import numpy as np
    >>> from kernelbay.plugin import ArraySpec, Call, Op, apply
    >>> def square(x, *, out=None, device=None):
    ...     return apply(SQUARE, [x], {}, out, device)
    >>> SQUARE = Op(
    ...     name="acme.square",
    ...     function=square,
    ...     signature=lambda x: Call("acme.square", (x,), (x,)),
    ...     typical=lambda dtype: SQUARE.signature(ArraySpec((8,), dtype)),
    ...     composition=lambda call, x: x * x,
    ... )
    >>> square(np.arange(4))
    array([0, 1, 4, 9])
    """

    name: str
    """A library's ops have its own name in front, as in `ndimage.rank_filter`."""
    function: Callable[..., Any] | None = None
    """The public function, which takes the operands, the options by name, `out` and `device`, and hands
    them to `apply`. An op that only serves other ops has none."""
    signature: Callable[..., Call]
    """Checks `(*operands, **options)`, in which each array is an `ArraySpec`, and returns the call. A call
    without outputs says that the results' shapes depend on the data, and never goes to a kernel."""
    typical: Callable[[DType], Call]
    """Returns a small call whose main input has this dtype, or raises `TypeError` if there is none."""
    cost: Callable[[Call], Cost] = lambda call: Cost(sum(spec.size for spec in call.inputs))
    structure: Structure | Callable[[Call], Structure | None] | None = None
    """How a call can be split, or a function of the call that says so. `signature` may set it instead."""
    composition: Callable[..., Any] | None = None
    """`composition(call, *inputs)` returns the results, using other ops on Arrays, or `NotImplemented`."""
    host: Callable[..., Any] | None = None
    """`host(call, *inputs)` returns the results, using NumPy or SciPy."""
    runs_on_host: bool = False
    """Whether the host version serves any device without counting as a fallback."""
    checks: Callable[[], Checks] | None = None
    """A function, so that test data and references are imported only by those who check or time the op."""
    _traits: Traits = field(default=Traits(), repr=False)

    def __post_init__(self) -> None:
        if self.runs_on_host and self.host is None:
            raise ValueError(f"{self.name} has runs_on_host=True, but no host version")
        if self.function is not None:  # so that `explain` and executors recognise the function
            self.function._op = self  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<Op {self.name}>"

    @cached_property
    def _elementwise(self) -> bool:
        return isinstance(self.structure, Elementwise)

    def _describe(self, operands: Sequence[Operand], options: Mapping[str, Any]) -> Call:
        """Return the checked call, with its structure."""
        call = self.signature(*operands, **options)
        if not isinstance(call, Call):
            raise TypeError(f"the signature of {self.name} must return a Call, not {type(call).__name__}")
        if self.structure is not None:
            declared = self.structure(call) if callable(self.structure) else self.structure
            call = Call(call.op, call.inputs, call.outputs, call.options, declared, call.strides)
        structure = call.structure
        if isinstance(structure, Stencil):
            shapes = {spec.shape for spec in (*call.inputs[: structure.images], *call.outputs)}
            if len(call.outputs) != 1 or [len(shape) for shape in shapes] != [len(structure.halo)]:
                raise ValueError(
                    f"{self.name} is declared as a stencil, so it needs one result of its images' shape, and "
                    f"a halo for each axis. It has the shapes {sorted(shapes)} and the halo {structure.halo}."
                )
        elif isinstance(structure, Reduction | AlongAxes):
            if len(operands) != 1 or not isinstance(operands[0], ArraySpec):
                raise ValueError(f"{self.name} is declared to work along axes, so it must take one array")
            axes = normalize_axis_tuple(structure.axes, len(operands[0].shape), allow_duplicate=True)
            if (axes := tuple(sorted(set(axes)))) != structure.axes:
                call = replace(call, structure=replace(structure, axes=axes))
        elif isinstance(structure, Elementwise):
            given = [x.shape if isinstance(x, ArraySpec) else () for x in operands]
            if given != [spec.shape for spec in call.inputs]:
                raise ValueError(f"{self.name} is elementwise, so its call must keep its operands' shapes")
        return call


CATALOG: dict[str, Op] = {}
"""The built-in ops by name. `kernelbay._ops` fills it, so that the packages below it need not import it."""
