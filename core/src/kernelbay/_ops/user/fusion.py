"""`kb.fuse`: keeps a function's traces, and dispatches each call as one op."""

import functools
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kernelbay._array.bounds import check_index, checked_bounds
from kernelbay._array.methods import into
from kernelbay._array.types import DeviceLike, Out
from kernelbay._base.bounded import remember
from kernelbay._base.context import ambient_spec
from kernelbay._base.dtypes import DType
from kernelbay._base.errors import NotSupportedError
from kernelbay._contract.kernels import Step
from kernelbay._contract.ops import Op
from kernelbay._devices.device import Device, default_device, spec_text
from kernelbay._dispatch.apply import WEAK, apply, forget_plans_of
from kernelbay._dispatch.arguments import Symbol, array
from kernelbay._dispatch.dry_run import DryRun
from kernelbay._execution.operands import ArrayBase, host_array, is_lazy
from kernelbay._graph.containers import Structure, flatten, is_container, rebuild
from kernelbay._graph.formulas import Formula, FormulaTrace
from kernelbay._graph.functions import SWITCHES, GraphTrace, trace_function
from kernelbay._graph.recording import NeedsShapes, NeedsValues, current
from kernelbay._graph.tracing import delivered
from kernelbay._ops.fused import FUSED
from kernelbay._ops.graph import GRAPH
from kernelbay._ops.user.wrapper import UserOp
from kernelbay._registry.lookup import define

_TRACES_KEPT = 256
_VARIANTS_KEPT = 32
"""Of one signature, for different values of its numbers. A call may have to try them all."""
_PLAIN = frozenset({*WEAK, *SWITCHES})

Key = tuple[Any, ...]
"""How the arguments are passed, which is the keywords' names or a `_Nesting`, and then the kind of each."""


class _Nesting(NamedTuple):
    positional: Structure
    keywords: Structure


class _Variant(NamedTuple):
    trace: FormulaTrace | GraphTrace
    holds: Callable[[list[Any]], bool] | None
    place: str | None
    """Where it was called, if the function has looked at an array's device."""


class Fused(UserOp):
    """A function that is traced, and then runs as one op."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, "fuse")
        self._graph_op = replace(GRAPH, name=self.__name__)
        # Its plans hold its graphs, and those the arrays that it captured, which may be a whole model.
        weakref.finalize(self, forget_plans_of, self._graph_op).atexit = False
        self._op = _declaration(self.__name__, self)
        self._formulas: dict[Key, FormulaTrace] = {}
        """Those that hold for all shapes, numbers and devices."""
        self._variants: dict[tuple[Key, Any], tuple[_Variant, ...]] = {}
        """All traces, the latest first, by their shapes. A formula has `None` for those."""
        self._by_value: dict[Key, frozenset[int]] = {}
        """The positions of the numbers that the function must get as they are."""
        self._not_formulas: dict[Key, bool] = {}

    def __call__(self, /, *args: Any, out: Out = None, device: DeviceLike = None, **keywords: Any) -> Any:
        arguments = [*args, *keywords.values()]
        kinds: list[Any] = [tuple(keywords)]
        for position, x in enumerate(arguments):
            if type(x) is np.ndarray:
                kinds.append((x.dtype,))  # wrapped, since a dtype equals its name and `float`
            elif type(x) in WEAK:
                kinds.append(type(x))
            elif type(x) in SWITCHES:
                kinds.append(x)
            elif isinstance(x, Symbol):
                return self._inlined(args, keywords, out, device)
            else:
                if not (isinstance(x, ArrayBase) or _has_spec(x)):
                    if is_container(x):
                        return self._with_containers(args, keywords, out, device)
                    x = arguments[position] = _converted(x)
                kinds.append((x.dtype,))

        key = tuple(kinds)
        if (formula := self._formulas.get(key)) is not None:
            operands = formula.inputs(arguments)
            if not formula.numbers or all(type(operands[at]) is kind for at, kind in formula.numbers):
                return apply(self._op, operands, formula.options, out, device)
        trace = self._find(key, arguments, device) or self._trace(key, arguments, device)
        return self._run(trace, arguments, out, device)

    def _inlined(self, args: Sequence[Any], keywords: dict[str, Any], out: Out, device: DeviceLike) -> Any:
        result = self._function(*args, **keywords)
        return delivered(result if out is None else current().lift(result), self.__name__, out, args, device)

    def _with_containers(
        self, args: tuple[Any, ...], keywords: dict[str, Any], out: Out, device: DeviceLike
    ) -> Any:
        leaves: list[Any] = []
        positional = tuple, None, tuple([flatten(x, leaves) for x in args])
        nesting = _Nesting(positional, flatten(keywords, leaves))
        if (key := _key(nesting, leaves)) is None:
            return self._inlined(args, keywords, out, device)
        if (trace := self._find(key, leaves, device)) is not None:
            return self._run(trace, leaves, out, device)
        # To a formula, a list or a tuple is one array, as it is to any op.
        if key not in self._not_formulas and (arguments := _as_arrays([*args, *keywords.values()])):
            plain = _key(tuple(keywords), arguments)
            assert plain is not None
            trace = self._find(plain, arguments, device)
            if not isinstance(trace, FormulaTrace):
                try:
                    trace = self._traced(plain, arguments, device, has_shapes=False)
                except (NeedsShapes, AttributeError, TypeError):  # as for `point.x` or `if axes:`
                    remember(self._not_formulas, key, True, _TRACES_KEPT)
            if isinstance(trace, FormulaTrace):
                return self._run(trace, arguments, out, device)
        return self._run(self._trace(key, leaves, device), leaves, out, device)

    def _find(self, key: Key, arguments: list[Any], device: Any) -> FormulaTrace | GraphTrace | None:
        for shapes in _shapes(arguments), None:
            for trace, holds, place in self._variants.get((key, shapes), ()):
                if (not holds or holds(arguments)) and (not place or place == _place(arguments, device)):
                    return trace
        return None

    def _trace(self, key: Key, arguments: list[Any], device: Any) -> FormulaTrace | GraphTrace:
        try:
            return self._traced(key, arguments, device, has_shapes=not any(map(is_lazy, arguments)))
        except NeedsShapes:
            raise NotSupportedError(
                f"{self.__name__} got a lazy array, but is not an elementwise formula with one result, so it "
                "can't be split into chunks. Call it on each chunk, as with map_blocks or map_overlap, or "
                "call compute() first."
            ) from None

    def _traced(
        self, key: Key, arguments: list[Any], device: Any, *, has_shapes: bool
    ) -> FormulaTrace | GraphTrace:
        while True:
            by_value = self._by_value.get(key, frozenset())
            try:
                traced = trace_function(
                    functools.partial(_call, self._function, key[0]),
                    self.__name__,
                    arguments,
                    has_shapes=has_shapes,
                    by_value=by_value,
                    device=lambda: _home(arguments, device),
                )
                break
            except NeedsValues as needed:
                if by_value.issuperset(needed.args):  # the number belongs to an enclosing fused function
                    raise
                remember(self._by_value, key, by_value.union(needed.args), _TRACES_KEPT)
        trace, holds, recording = traced
        if isinstance(trace, FormulaTrace) and not (recording.pins or recording.used_device):
            remember(self._formulas, key, trace, _TRACES_KEPT)
        signature = key, None if isinstance(trace, FormulaTrace) else _shapes(arguments)
        earlier = self._variants.get(signature, ())
        variant = _Variant(trace, holds, _place(arguments, device) if recording.used_device else None)
        remember(self._variants, signature, (variant, *earlier)[:_VARIANTS_KEPT], _TRACES_KEPT)
        if len(earlier) == _VARIANTS_KEPT - 1:
            warnings.warn(
                f"{self.__name__} has been traced for {_VARIANTS_KEPT} values of its numbers, and each "
                "may be compiled anew. It needs a number's value, as for a shape, an option or math.sqrt. "
                f"Use operators and ops on the number, or work that out beforehand.{recording.pinned_at}",
                RuntimeWarning,
                stacklevel=4,
            )
        return trace

    def _run(self, trace: FormulaTrace | GraphTrace, arguments: list[Any], out: Out, device: Any) -> Any:
        if isinstance(trace, FormulaTrace):
            return apply(self._op, trace.inputs(arguments), trace.options, out, device)
        for position, length, axis in trace.checks_before:
            if not isinstance(device, DryRun):
                checked_bounds(array(arguments[position]), length, axis)
        operands = trace.operands(arguments)
        if trace.structure is None:
            if not (trace.captured or trace.checks_after):
                return apply(self._graph_op, operands, trace.options, out, device)
        elif out is not None:
            raise TypeError(f"out= needs a function that returns one array, unlike {self.__name__}")
        returned = apply(self._graph_op, operands, trace.options, None if trace.checks_after else out, device)
        results = list(returned) if type(returned) is tuple else [returned]
        for _, length, axis in reversed(trace.checks_after):
            check_index(int(results.pop()), length, axis)
            check_index(int(results.pop()), length, axis)
        if out is not None:
            return into(out, results[0]) if trace.checks_after else out
        if trace.captured and not any(isinstance(x, ArrayBase) for x in arguments):
            # Captured Arrays don't make the results Arrays. As from any op, a 0-d result is then a scalar.
            results = [np.asarray(x) if x.shape else np.asarray(x)[()] for x in results]
        for at in trace.nones:
            results.insert(at, None)
        return rebuild(trace.structure, iter(results))

    def __reduce__(self) -> Any:
        return self.__qualname__ if self._importable() else (Fused, (self._function,))

    def __repr__(self) -> str:
        return f"<fused op {self.__name__}>"


def _key(passing: Any, arguments: list[Any]) -> Key | None:
    """Return what `__call__` works out in line, or `None` for traced arguments. Host data is converted."""
    kinds = [passing]
    for position, x in enumerate(arguments):
        if type(x) in _PLAIN:
            kinds.append(type(x) if type(x) in WEAK else x)
        elif isinstance(x, Symbol):
            return None
        else:
            if not _has_spec(x):
                x = arguments[position] = _converted(x)
            kinds.append((x.dtype,))
    return tuple(kinds)


def _has_spec(x: Any) -> bool:
    return isinstance(getattr(x, "dtype", None), np.dtype) and hasattr(x, "shape")


def _converted(x: Any) -> Any:
    try:
        return host_array(x)
    except TypeError as error:
        if isinstance(x, list | tuple) or hasattr(type(x), "__array__"):
            raise
        raise TypeError(
            f"an argument of type {type(x).__name__} is not supported. A fused function takes arrays, "
            "numbers, bools, strings and None, and plain tuples, lists and dicts of them."
        ) from error


def _shapes(arguments: list[Any]) -> tuple[Any, ...]:
    return tuple([x.shape for x in arguments if type(x) not in _PLAIN])


def _as_arrays(arguments: list[Any]) -> list[Any] | None:
    """Return the arguments with each container as one array, or `None` if one is ragged or holds others."""
    try:
        return [host_array(x) if is_container(x) else x for x in arguments]
    except (NotSupportedError, TypeError, ValueError):
        return None


def _call(function: Callable[..., Any], passing: Any, /, *leaves: Any) -> Any:
    if isinstance(passing, _Nesting):
        following = iter(leaves)
        return function(*rebuild(passing.positional, following), **rebuild(passing.keywords, following))
    count = len(leaves) - len(passing)
    return function(*leaves[:count], **dict(zip(passing, leaves[count:], strict=True)))


def _place(arguments: list[Any], device: Any) -> str:
    """Return the id of the Arrays' device, or else the spec that holds for the call."""
    for x in arguments:
        if isinstance(x, ArrayBase):
            return x._storage.allocation.session.id
    spec = device.spec if isinstance(device, DryRun) else device
    return ambient_spec() if spec is None else spec_text(spec)


def _home(arguments: list[Any], device: Any) -> Device:
    return default_device(_place(arguments, device))


def _declaration(name: str, function: Callable[..., Any] | None) -> Op:
    def on_chunks(formula: Formula) -> Callable[..., Any]:
        """A fused function travels as its formula, so another process needs none of the user's code."""
        return functools.partial(_run_formula, name, formula.inputs, formula.steps)

    return replace(FUSED, name=name, function=function, _traits=FUSED._traits._replace(on_chunks=on_chunks))


def _run_formula(
    name: str,
    dtypes: tuple[DType, ...],
    steps: tuple[Step, ...],
    *inputs: Any,
    out: Out = None,
    device: DeviceLike = None,
) -> Any:
    op, formula = _revived(name, dtypes, steps)
    return apply(op, inputs, {"formula": formula}, out, device)


@functools.lru_cache(_TRACES_KEPT)
def _revived(name: str, dtypes: tuple[DType, ...], steps: tuple[Step, ...]) -> tuple[Op, Formula]:
    """Equal formulas get the same objects, so that their calls share plans."""
    return _declaration(name, None), Formula(name, dtypes, steps)


def fuse(function: Callable[..., Any], /) -> Fused:
    """Make one op, on any device, of a function of arrays, with its steps fused into few kernels.

    The result is called like an op, with `out=` and `device=`. Its arguments are arrays, Python numbers,
    bools, strings and `None`, or tuples, lists and dicts of them. It may use any op whose result's shape is
    known, the array API, NumPy's common functions, views, and assignment to its own arrays, and it may
    return several arrays. It can't branch on an array's values, or change its arguments.

    The function runs once for each set of dtypes and shapes, or for all shapes if it is elementwise. So a
    global or an enclosing variable, an array too, is read only then: pass what changes as an argument. A
    number may change freely unless its value is needed, as for a shape. It may take up to 10,000 operations.

    >>> length = kb.fuse(lambda x, y: kb.sqrt(x * x + y * y))
    >>> length(np.array([3.0, 5.0]), np.array([4.0, 12.0]))
    array([ 5., 13.])
    >>> centre = kb.fuse(lambda x: (x - x.mean(axis=0), x.max(axis=0)))
    >>> centre(np.array([[1.0], [3.0]]))[0].tolist()
    [[-1.0], [1.0]]
    """
    fused = Fused(function)
    define(fused._op)
    return fused
