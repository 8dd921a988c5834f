"""The stand-in for an array while a function is traced. Ops on it grow a graph of `Node`s.

The graph is pure, and a placeholder is not: a write gives it a new node. A view has no node of its own, but
reads and writes through the array that it was taken from, so aliases behave as in NumPy.
"""

import operator
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NoReturn, Self

import numpy as np

from kernelbay._array import namespace
from kernelbay._array.array import Array
from kernelbay._array.indexing import check_assignable, is_basic
from kernelbay._array.methods import Methods
from kernelbay._base.dtypes import DType, canonical
from kernelbay._contract.kernels import ArraySpec, Call
from kernelbay._contract.layout import Axes, broadcast_shapes, c_strides, reshaped_strides, spreads
from kernelbay._contract.ops import CATALOG, Op, Operand
from kernelbay._devices.device import Device
from kernelbay._dispatch.apply import WEAK, register_handler
from kernelbay._execution.operands import host_array
from kernelbay._graph import captures, windows
from kernelbay._graph.evaluation import run_op_by_op
from kernelbay._graph.graph import Graph
from kernelbay._graph.nodes import Node, Window, ancestors
from kernelbay._graph.numbers import Expression, Number, as_int64_or_wider, combine
from kernelbay._graph.recording import Untraceable, current, refuse
from kernelbay._graph.ufuncs import clip, holds_symbols, lower, named, settled, type_of
from kernelbay._graph.values import Value

AN_ARGUMENT = "change its arguments. Write x = x + 1 for x += 1, or take x = x.copy() first, and return it."
_CAPTURED = "change an array from outside. Take .copy() first."
_BROADCAST = "write to a broadcast, in which one element stands for many. Take .copy() first."
_A_PART = "write through .real or .imag. Compute a new array instead."
_BRANCH = (
    "branch on data (if, while, and, or, not, min, max), as it runs before its arrays have values. "
    "Use kb.where, kb.minimum or kb.maximum, and & | ~ on masks"
)
_NUMBER = (
    "turn data into Python numbers (a shape, range, math, float, item), as it runs before its arrays have "
    "values. Use Kernelbay's ops, or pass the number as a Python int or float. An array that is to hold "
    "data must come from np.zeros_like(x, shape=...) or kb.zeros"
)
_HOST = (
    "read data on the host, as it runs before its arrays have values. To fill an array, make it with "
    "np.zeros_like(x, shape=...) or kb.zeros. To join arrays, use np.stack. To index a NumPy array with "
    "data, use kb.gather. Whatever else needs the values, such as unique or a filter's weights, belongs "
    "outside"
)


def _indices() -> Any:
    """Few functions have an index array, so the others need not import this."""
    return import_module("kernelbay._graph.indices")


def _in_place(ufunc: np.ufunc) -> Any:
    def method(self: "Placeholder", other: Any) -> Any:
        result = lower(ufunc, (self, other))
        if (recording := current()).used_shapes:
            if self._is_element:  # so `total = x[0]; total += 1` leaves x alone
                return result
        elif self._read_only is _A_PART:  # a formula's parts are copies
            self._read_only, recording.assumed_formula = None, True
        return self._receive(result, ufunc.__name__, is_operand=True)

    return method


class Placeholder(Methods, Value):
    """Stands for an Array. Looking at its shape is noted, since the trace then holds only for that shape."""

    _parent: "Placeholder | None" = None
    _window: Window | None = None
    """What a view picks from its parent. Without one, it is a reshape."""
    _is_element = False
    """Whether NumPy would have a scalar here, which `+=` replaces rather than changes."""

    def __init__(self, node: Node, read_only: str | None = None) -> None:
        self._own, self._read_only = node, read_only
        self._strides = c_strides(node.spec.shape)
        """Those that it would have in memory, which decide whether a reshape is a view."""
        self._read_from: Node | None = None
        """The parent's node, when this view was last read."""

    @property
    def _node(self) -> Node:
        if self._parent is not None and (source := self._parent._node) is not self._read_from:
            self._own, self._read_from = _viewed(source, self._own.spec.shape, self._window), source
        return self._own

    def _write(self, value: Node) -> None:
        if self._read_only is not None:
            raise Untraceable(self._read_only)
        if (parent := self._parent) is None:
            self._own, self._strides = value, c_strides(value.spec.shape)
        elif self._window is None:
            parent._write(windows.reshaped(value, parent._own.spec.shape))
        else:
            parent._write(windows.assigned(parent._node, self._window, value))

    def _receive(self, result: "Placeholder", name: str, *, is_operand: bool = False) -> Self:
        """Take a result as its `out`."""
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{name} gives {result.dtype}, which can't be cast to {self.dtype}")
        node = windows.cast(result._node, self.dtype)
        if (recording := current()).used_shapes or not is_operand:
            if not spreads(node.spec.shape, self.shape):
                raise ValueError(f"{name} gives the shape {node.spec.shape}, but out has {self.shape}")
            node = windows.broadcast(node, self.shape)
        elif self._is_element or node.spec.shape != self._own.spec.shape:
            recording.assumed_formula = True  # which is the same for all shapes
        self._write(node)
        return self

    def _delivered(self, name: str, out: Any, operands: Sequence[Any] = ()) -> Any:
        return delivered(self, name, out, operands)

    __iadd__, __isub__, __imul__ = _in_place(np.add), _in_place(np.subtract), _in_place(np.multiply)
    __itruediv__, __ipow__, __imatmul__ = _in_place(np.divide), _in_place(np.power), _in_place(np.matmul)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))

    # Making one

    @classmethod
    def _lifted(cls, x: Any, dtype: DType | None = None) -> "Placeholder":
        recording = current()
        if isinstance(x, Placeholder):
            return x if dtype is None else x.astype(dtype, copy=False)
        if isinstance(x, Number):
            spec = ArraySpec((), canonical(type(x.value)) if dtype is None else dtype)
            return cls(recording.leaves.setdefault((x.expression, spec), Node(spec, source=x.expression)))
        if isinstance(x, Array):
            recording.need_shapes()
            return cls._lifted(cls(captures.of_array(x, recording.leaves), _CAPTURED), dtype)
        if holds_symbols(x):
            parts = [cls._lifted(item, dtype) for item in x]
            if len(shapes := {part.shape for part in parts}) > 1:
                raise ValueError(f"arrays of the shapes {sorted(shapes)} can't be stacked into one")
            return record(CATALOG["concatenate"], [part[None] for part in parts], {"axis": 0})  # type: ignore[no-any-return]
        values = host_array(x, dtype)
        if values.ndim:
            recording.need_shapes()
        return cls(
            captures.of_host(values, canonical(values.dtype) if dtype is None else dtype, recording.leaves)
        )

    @classmethod
    def _zeros(cls, spec: ArraySpec) -> "Placeholder":
        if spec.shape:
            current().need_shapes()
        return cls(windows.broadcast(windows.constant(np.zeros((), spec.dtype)), spec.shape))

    def copy(self, order: str = "C") -> Self:
        return self._like(self._node)

    def _like(self, node: Node) -> Self:
        result = type(self)(node)
        result._is_element = self._is_element
        return result

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        if not copy and canonical(dtype) == self.dtype:
            return self
        return self._like(windows.cast(self._node, canonical(dtype)))

    # Attributes

    @property
    def _spec(self) -> ArraySpec:  # type: ignore[override]
        current().need_shapes()
        return self._own.spec

    @property
    def dtype(self) -> DType:
        return self._own.spec.dtype

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._spec.nbytes

    @property
    def device(self) -> Device:
        return Device(current().device()._record, True)

    def to_device(self, spec: Any, *, stream: Any = None) -> Self:
        _check_device("to_device", spec)
        return self

    __array_namespace__ = property(namespace.method)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a fused function or a composition can't use .{name}, as it runs on stand-ins without data. "
            "They have the ops, operators, indexing, shape, dtype, astype, and the methods that reshape or "
            "that ops compute."
        )

    def __repr__(self) -> str:
        return f"<traced array, shape={self._own.spec.shape}, dtype={self.dtype}>"

    # Elementwise methods

    @property
    def real(self) -> Self:
        # As in NumPy, a real array is its own real part, so a later `+=` changes both.
        return type(self)(named("real", self)._node, _A_PART) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Self:
        return type(self)(named("imag", self)._node, _A_PART)

    def conj(self) -> Any:
        return named("conj", self)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return delivered(clip(self, min, max), "clip", out, [self])

    # Views

    def _view(self, shape: Axes, window: Window | None, strides: Axes) -> Self:
        parent: Placeholder = self
        if window is not None and self._parent is not None and self._window is not None:
            parent, window = self._parent, windows.nested(self._window, window)
        view = type(self)(_viewed(parent._node, shape, window), self._read_only)
        view._parent, view._window, view._strides, view._read_from = parent, window, strides, parent._node
        return view

    def _windowed(self, shape: Axes, window: Window) -> Self:
        return self._view(shape, window, windows.strides_of(window, self._strides))

    def _permuted(self, order: Axes) -> Self:
        return self._windowed(*windows.of_order(self.shape, order))

    def _broadcast(self, shape: Axes) -> Self:
        view = self._windowed(shape, windows.of_broadcast(self.shape, shape))
        view._read_only = _BROADCAST
        return view

    def _strides_as(self, shape: Axes) -> Axes | None:
        return reshaped_strides(self.shape, self._strides, shape) if self.size else c_strides(shape)

    def _reshaped(self, shape: Axes) -> Self:
        strides = self._strides_as(shape)
        return self.copy()._reshaped(shape) if strides is None else self._view(shape, None, strides)

    def _reshaped_as_asked(self, shape: Axes, *, copy: bool) -> Self:
        if not copy and self._strides_as(shape) is None:
            raise ValueError(
                f"copy=False, but this view of shape {self.shape} needs a copy to become {shape}"
            )
        return (self.copy() if copy else self)._reshaped(shape)

    def _contiguous(self) -> Self:
        return self if self.size < 2 or self._strides_as((self.size,)) == (1,) else self.copy()

    # Indexing

    def __getitem__(self, key: Any) -> Self:
        parts = _parts(key)
        if not is_basic(parts):
            return _indices().select(self, parts)  # type: ignore[no-any-return]
        view = self._windowed(*windows.of_key(self.shape, parts))
        if view.shape or ... in parts:
            return view
        element = view.copy()
        element._is_element = True
        return element

    def __setitem__(self, key: Any, value: Any) -> None:
        current().count_operation()
        parts, value = _parts(key), self._lifted(value, self.dtype)
        if not is_basic(parts):
            _indices().assign(self, parts, value)
            return
        target = self._windowed(*windows.of_key(self.shape, parts))
        check_assignable(value.shape, target.shape)
        same = value._parent is target._parent and value._window == target._window
        if not (same and value.shape == target.shape) or self._read_only:  # or it ends `x[key] += y`
            node = windows.reshaped(value._node, value.shape[max(value.ndim - target.ndim, 0) :])
            target._write(windows.broadcast(node, target.shape))

    def fill(self, value: Any) -> None:
        self[...] = value

    def _check_indices(self, length: int, axis: int | None) -> None:
        """From here on it holds only indices within an axis, so a library's own kernel may trust them too."""
        self._own = _indices().checked(self, length, axis)._node

    # Data, which only an array that doesn't depend on the array arguments has

    def _is_known(self) -> bool:
        leaves = [node for node in ancestors([self._node]) if not node.operands]
        return current().is_fused and all(_is_data(node.source) for node in leaves)

    def _concrete(self, what: str) -> Any:
        leaves = [node for node in ancestors([self._node]) if not node.operands]
        if not all(_is_data(node.source) or isinstance(node.source, Expression) for node in leaves):
            raise Untraceable(f"{what}.")
        inputs = [
            np.asarray(current().pin(x), node.spec.dtype) if isinstance(x, Expression) else x
            for node in leaves
            for x in [node.source.values() if isinstance(node.source, captures.Captured) else node.source]
        ]
        values = np.asarray(run_op_by_op(Graph("constants", tuple(leaves), (self._node,)), inputs)[0])
        values.flags.writeable = False  # a write would be lost
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._concrete(_HOST), dtype, copy=copy)

    def numpy(self) -> Any:
        return self._concrete(_HOST).copy()

    def tolist(self) -> Any:
        return self._concrete(_NUMBER).tolist()

    def item(self, *index: Any) -> Any:
        return self._concrete(_NUMBER).item(*index)

    def __bool__(self) -> bool:
        return bool(self._concrete(_BRANCH))

    def __contains__(self, value: Any) -> bool:
        return value in self._concrete(_BRANCH)

    def __index__(self) -> int:
        return operator.index(self._concrete(_NUMBER))

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())


ARRAY_TYPES: tuple[type[Array], ...] = (Array, Placeholder)  # type: ignore[assignment]
"""For `isinstance`: `Array`, and what stands for one while a fused function or a composition is traced."""


def _is_data(source: Any) -> bool:
    return isinstance(source, np.ndarray | captures.Captured)


def _viewed(node: Node, shape: Axes, window: Window | None) -> Node:
    return windows.reshaped(node, shape) if window is None else windows.windowed(node, shape, window)


def _parts(key: Any) -> tuple[Any, ...]:
    parts: tuple[Any, ...] = key if isinstance(key, tuple) else (key,)
    return parts if is_basic(parts) else _indices().split(parts)


def _check_device(name: str, device: Any) -> None:
    """Code for the array API standard passes `device=x.device` everywhere, which moves nothing."""
    if device is not None and not (isinstance(device, Device) and device._of_array):
        refuse(f"give {name} a device= of its own", "It runs on one device, which the outer call chooses.")


def delivered(result: Any, name: str, out: Any, operands: Sequence[Any], device: Any = None) -> Any:
    """Apply the `out=` and the `device=` of a call inside a traced function."""
    _check_device(name, device)
    if out is None:
        return result
    if not isinstance(out, Placeholder):
        refuse(
            f"put the result of {name} into an array from outside or from NumPy (out=, +=)",
            "Make that array with np.zeros_like(x, shape=...) or kb.zeros, or write a = a + b.",
        )
    if not isinstance(result, Placeholder):
        raise TypeError(f"out= needs an op with one result, unlike {name}")
    return out._receive(result, name, is_operand=any(x is out for x in operands))


def _operand(x: Any) -> Operand:
    if isinstance(x, Placeholder):
        return x._own.spec
    x = x.value if isinstance(x, Number) else x
    return type(x) if type(x) in WEAK else ArraySpec(np.shape(x), canonical(type_of(x)))


def record(
    op: Op, operands: Sequence[Any], options: Mapping[str, Any], out: Any = None, device: Any = None
) -> Any:
    """Stand in for dispatch: add a call to the graph, and return its results as placeholders."""
    recording = current()
    recording.count_operation()
    hash(tuple(options.values()))  # as `apply` does, which finds a traced number among them
    if op._elementwise:
        given = [settled(x) for x in operands]
        _check_shapes(recording.name, [x.shape for x in map(_operand, given) if isinstance(x, ArraySpec)])
    else:
        recording.need_shapes()
        given = [settled(x) if isinstance(x, np.ndarray) else recording.lift(x) for x in operands]
    call = op._describe(list(map(_operand, given)), options)
    if not call.outputs:
        refuse(f"use {op.name}, whose results' shapes depend on the data", "Call it outside.")
    if len(given) == 2 and call.outputs[0].dtype.kind == "b" and any(isinstance(x, Number) for x in given):
        given = [_comparable(x, other) for x, other in zip(given, given[::-1], strict=True)]
        call = op._describe(list(map(_operand, given)), options)
    if out is not None and not op._elementwise and getattr(out, "shape", None) != call.outputs[0].shape:
        raise ValueError(f"{op.name} gives the shape {call.outputs[0].shape}, but out has {np.shape(out)}")
    inputs = [recording.lift(x, spec.dtype)._node for x, spec in zip(given, call.inputs, strict=True)]
    results = tuple(map(Placeholder, _results(op, call, options, inputs)))
    for result in results:
        result._is_element = not result._own.spec.shape
    return delivered(results[0] if len(results) == 1 else results, op.name, out, operands, device)


register_handler(lambda x: isinstance(x, Value), record)


def _check_shapes(name: str, shapes: Sequence[Axes]) -> None:
    try:
        broadcast_shapes(shapes)
    except ValueError:
        listed = " and ".join(str(shape) for shape in shapes if shape)
        raise ValueError(f"{name} can't broadcast the shapes {listed}") from None


def _results(op: Op, call: Call, options: Mapping[str, Any], inputs: Sequence[Node]) -> Sequence[Node]:
    if not op._elementwise:
        inputs = list(map(windows.unless_empty, inputs))
    elif op is not CATALOG.get(op.name) and current().is_fused:
        # The kernels of formulas know only the built-in ops.
        if op.composition is not None and (parts := composed(op, call, inputs)) is not None:
            return parts
        current().need_shapes()
    nodes = [
        Node(spec, tuple(inputs), op, call, result=at, options=dict(options))
        for at, spec in enumerate(call.outputs)
    ]
    return nodes if op._elementwise else list(map(windows.unless_empty, nodes))


def composed(op: Op, call: Call, operands: Sequence[Node]) -> tuple[Node, ...] | None:
    """Record an op's composition on these nodes. Return the call's results, or `None` if it declines."""
    assert op.composition is not None
    inputs = [
        Placeholder(_in_shape(node, spec), AN_ARGUMENT)
        for node, spec in zip(operands, call.inputs, strict=True)
    ]
    if (returned := op.composition(call, *inputs)) is NotImplemented:
        return None
    results = returned if isinstance(returned, tuple) else (returned,)
    if not all(isinstance(result, Placeholder) for result in results):
        raise Untraceable("return anything but arrays that it has computed from its inputs.")
    if [x._own.spec.size for x in results] != [spec.size for spec in call.outputs]:
        shapes, wanted = [x._own.spec.shape for x in results], [spec.shape for spec in call.outputs]
        raise ValueError(f"{op.name} returned the shapes {shapes}, but declares {wanted}")
    return tuple(_in_shape(x._node, spec) for x, spec in zip(results, call.outputs, strict=True))


def _in_shape(node: Node, spec: ArraySpec) -> Node:
    node = windows.cast(node, spec.dtype)
    if node.spec.shape == spec.shape:
        return node
    current().need_shapes()
    return windows.reshaped(node, spec.shape)


def _comparable(x: Any, other: Any) -> Any:
    """Integers compare with a Python integer that their dtype can't hold, and an argument may be one."""
    if not isinstance(x, Number) or type_of(x) is not int or np.dtype(type_of(other)).kind not in "biu":
        return x
    if type_of(other) is int:
        return current().lift(x, np.dtype(np.int64))
    return current().lift(combine(as_int64_or_wider, [x]))
