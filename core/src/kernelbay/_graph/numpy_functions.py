"""NumPy's functions, and the methods of its ufuncs, on traced arrays.

Each takes NumPy's arguments, and is written in the core's ops or else in the array API namespace.
"""

import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from kernelbay._array import namespace
from kernelbay._array.broadcasting import broadcast_view
from kernelbay._base.dtypes import canonical
from kernelbay._base.errors import NotSupportedError
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.ops import CATALOG
from kernelbay._dispatch.arguments import Symbol, integers
from kernelbay._graph import indices
from kernelbay._graph.numbers import Number
from kernelbay._graph.recording import current, refuse
from kernelbay._graph.ufuncs import clip, lower, named, on_values, type_of

_REDUCTIONS = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min}
_REDUCTIONS |= {np.logical_or: np.any, np.logical_and: np.all}
_SCANS = {np.add: np.cumsum, np.multiply: np.cumprod}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if method == "__call__":
        if others := options.keys() - {"out"}:
            refuse(f"give {name} {min(others)}=", "Use astype or where instead.")
        return _lift(lower(ufunc, inputs))._delivered(name, options["out"][0], inputs)
    _check_is_fused(f"{name}.{method}")
    if method == "outer" and not options:
        a, b = map(_lift, inputs)
        return lower(ufunc, (a.reshape(a.shape + (1,) * b.ndim), b))
    if method == "at" and ufunc is np.add and isinstance(x := inputs[0], Symbol):
        parts = [np.asarray(part) if type(part) is int else part for part in indices.split(inputs[1])]
        if any(isinstance(part, Symbol | np.ndarray) for part in parts):
            return indices.assign(x, parts, _lift(inputs[2], type_of(x)), "add")
    known: Any = {"reduce": _REDUCTIONS, "accumulate": _SCANS}.get(method, {})
    if ufunc in known and "out" not in options:
        return known[ufunc](_lift(inputs[0]), **{"axis": 0, **options})
    if method == "at" or "out" in options:
        refuse(f"write with {name}.{method}", "Assign to a local array, or use np.add.at on one.")
    return on_values(getattr(ufunc, method), f"use {name}.{method}", inputs, options)


def call_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if function not in (np.where, np.clip, np.real, np.imag, np.round):
        _check_is_fused(name)
    if (traced := _FUNCTIONS.get(function)) is None:
        if function in _WRITING or kwargs.get("out") is not None:
            refuse(f"write with {name}", "Assign to a local array instead.")
        return on_values(function, f"use {name}, for which there is no op", args, kwargs)
    try:
        inspect.signature(traced).bind(*args, **kwargs)
    except TypeError as error:
        refuse(f"call {name} with these arguments ({error})", "Leave them out, or do that outside.")
    return traced(*args, **kwargs)


def _check_is_fused(name: str) -> None:
    """A composition is later run on Arrays, which NumPy's functions would read on the host."""
    if not current().is_fused:
        refuse(f"use {name}: it is first run on stand-ins without data", "Use Kernelbay's ops.")


def _lift(x: Any, dtype: Any = None) -> Any:
    return current().lift(x, None if dtype is None else canonical(dtype))


def _xp() -> Any:
    return namespace.find() or namespace.needed_by("this NumPy function, when fused,", NotSupportedError)


def _op(name: str) -> Any:
    return CATALOG[name].function


def _method(name: str) -> Callable[..., Any]:
    return lambda a, *args, **kwargs: getattr(_lift(a), name)(*args, **kwargs)


def _in_namespace(find: Callable[[Any], Any]) -> Callable[..., Any]:
    """For a function that the namespace has with NumPy's arguments."""
    return lambda a, *args, **kwargs: find(_xp())(_lift(a), *args, **kwargs)


def _transform(find: Callable[[Any], Any], length: str, along: str) -> Callable[..., Any]:
    """The namespace takes by name what NumPy also takes by position."""

    def transform(a: Any, *args: Any, **kwargs: Any) -> Any:
        return find(_xp().fft)(_lift(a), **dict(zip((length, along, "norm"), args, strict=False)), **kwargs)

    return transform


def _planar(find: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda a, s=None, axes=(-2, -1), norm=None: find(_xp().fft)(_lift(a), s=s, axes=axes, norm=norm)


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    value = _lift(fill_value, dtype)
    result = current().array_type._zeros(ArraySpec((), value.dtype))._broadcast(_shape(shape)).copy()
    result[...] = value
    return result


def _shape(shape: Any) -> tuple[int, ...]:
    return np.broadcast_shapes(integers(shape) or ())  # which refuses a negative length


def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Any:
    a = _lift(a)
    return _full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


def _filled(value: int) -> Callable[..., Any]:
    return lambda shape, dtype=None, order="C": _full(shape, value, float if dtype is None else dtype)


def _filled_like(value: int) -> Callable[..., Any]:
    return lambda a, dtype=None, order="K", subok=True, shape=None: _full_like(a, value, dtype, shape=shape)


def _arange(*args: Any, dtype: Any = None) -> Any:
    if dtype is None:  # NumPy's default doesn't depend on a device
        dtype = np.result_type(np.int64, *[np.dtype(type_of(x)) for x in args])
    return _xp().arange(*args, dtype=dtype)


def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    result = clip(a, a_min if min is None else min, a_max if max is None else max)
    return result if out is None else result._delivered("clip", out, [a])


def _where(condition: Any, *choices: Any) -> Any:
    return named("where", condition, *choices) if choices else np.nonzero(condition)


def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    return (
        named("round", a)
        if type(decimals) is int and not decimals and out is None
        else _lift(a).round(decimals, out)
    )


def _concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Any:
    return _op("concatenate")([_lift(x, dtype) for x in arrays], axis=axis)


def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    parts = [_lift(x) for x in arrays]
    if len(shapes := {x.shape for x in parts}) != 1:
        raise ValueError(f"stack needs arrays of one shape, not {sorted(shapes)}")
    return _concatenate([_expand_dims(x, axis) for x in parts], axis, dtype=dtype)


def _at_least(ndim: int, a: Any) -> Any:
    a = _lift(a)
    return a.reshape((1,) * (ndim - a.ndim) + a.shape)


def _hstack(tup: Any) -> Any:
    parts = [_at_least(1, x) for x in tup]
    return _concatenate(parts, int(parts[0].ndim > 1))


def _column_stack(tup: Any) -> Any:
    return _concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in map(_lift, tup)], 1)


def _expand_dims(a: Any, axis: Any) -> Any:
    a, added = _lift(a), integers(axis) or ()
    places = normalize_axis_tuple(added, a.ndim + len(added))
    return a[(*[None if at in places else slice(None) for at in range(a.ndim + len(added))], ...)]


def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(integers(axis) or (), m.ndim)
    return m[(*[slice(None, None, -1 if at in axes else 1) for at in range(m.ndim)], ...)]


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    length = ary.shape[axis := normalize_axis_index(axis, ary.ndim)]
    if np.iterable(indices_or_sections):
        edges = [0, *map(operator.index, indices_or_sections), length]
    elif length % (count := operator.index(indices_or_sections)):
        raise ValueError(f"an axis of length {length} can't be split into {count} equal parts")
    else:
        edges = [at * length // count for at in range(count + 1)]
    return [ary[(*[slice(None)] * axis, slice(*ends))] for ends in itertools.pairwise(edges)]


def _broadcast_to(array: Any, shape: Any) -> Any:
    return broadcast_view(_lift(array), integers(shape) or ())


def _broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    parts = [_lift(x) for x in args]
    return tuple(_broadcast_to(x, np.broadcast_shapes(*[x.shape for x in parts])) for x in parts)


def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    _lift(src if where is True else named("where", where, src, dst))._delivered("copyto", dst, [])


def _fill_diagonal(a: Any, val: Any) -> None:
    """As a choice by position, it needs no copy of the matrix."""
    if a.ndim != 2 or np.ndim(val):
        refuse("fill a diagonal with several values, or of other than a matrix", "Use where and eye.")
    rows, columns = a.shape
    # As an index, a mask that doesn't depend on the arguments would be computed now, and kept.
    a[...] = named("where", _arange(rows)[:, None] == _arange(columns), current().lift(val, a.dtype), a)


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    return _xp().diff(_lift(a), n=n, axis=axis, prepend=prepend, append=append)


def _along_or_flat(find: Callable[[Any], Any]) -> Callable[..., Any]:
    def along(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
        return find(_xp())(a.reshape(-1) if axis is None else a, axis=axis or 0)

    return along


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else integers(axis) or ()
    x = x if x.dtype.kind in "fc" else x.astype(float)
    if ord is None or len(axes) != 2:
        return _xp().linalg.vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    norm = _xp().linalg.matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)
    return _expand_dims(norm, axes) if keepdims else norm


def _plain(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Asking for a number's shape must not pin it."""
    return lambda a: read(np.asarray(a.value) if isinstance(a, Number) else _lift(a))


def _result_type(*items: Any) -> Any:
    return np.result_type(
        *[x.value if isinstance(x, Number) else type_of(x) if isinstance(x, Symbol) else x for x in items]
    )


_WRITING = {np.put, np.putmask, np.place, np.put_along_axis}
_METHODS = (
    *(np.sum, np.prod, np.mean, np.var, np.std, np.min, np.max, np.any, np.all, np.argmin, np.argmax),
    *(np.cumsum, np.cumprod, np.nonzero, np.dot, np.ravel, np.squeeze, np.copy),
)
_NAMESAKES = (
    *(np.nanmean, np.nanvar, np.nanstd, np.nanmin, np.nanmax, np.nanprod, np.nancumsum, np.nancumprod),
    *(np.cumulative_sum, np.cumulative_prod, np.matrix_transpose, np.unstack, np.pad, np.isin),
)
_LINALG = (
    *(np.linalg.cholesky, np.linalg.cross, np.linalg.det, np.linalg.diagonal, np.linalg.eigh, np.linalg.inv),
    *(np.linalg.eigvalsh, np.linalg.matmul, np.linalg.matrix_norm, np.linalg.matrix_power, np.linalg.outer),
    *(np.linalg.slogdet, np.linalg.solve, np.linalg.svd, np.linalg.svdvals, np.linalg.qr, np.linalg.pinv),
    *(np.linalg.tensordot, np.linalg.trace, np.linalg.vecdot, np.linalg.vector_norm),
)
_LINES = np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft, np.fft.hfft, np.fft.ihfft
_VOLUMES = np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn
_PLANES = np.fft.fft2, np.fft.ifft2, np.fft.rfft2, np.fft.irfft2


def _namesake(function: Any, module: str = "") -> Callable[[Any], Any]:
    return operator.attrgetter(module + function.__name__)


# With `Any` for the keys, mypy takes minutes to find a common type for NumPy's overloaded functions.
_FUNCTIONS: dict[object, Callable[..., Any]] = {
    **{function: _method(function.__name__) for function in _METHODS},
    **{function: _in_namespace(_namesake(function)) for function in _NAMESAKES},
    **{function: _in_namespace(_namesake(function, "linalg.")) for function in _LINALG},
    **{function: _transform(_namesake(function), "n", "axis") for function in _LINES},
    **{function: _transform(_namesake(function), "s", "axes") for function in _VOLUMES},
    **{plane: _planar(_namesake(volume)) for plane, volume in zip(_PLANES, _VOLUMES, strict=True)},
    np.fft.fftshift: lambda x, axes=None: _xp().fft.fftshift(x, axes=axes),
    np.fft.ifftshift: lambda x, axes=None: _xp().fft.ifftshift(x, axes=axes),
    # Elementwise
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.real: lambda val: named("real", val),
    np.imag: lambda val: named("imag", val),
    np.astype: lambda x, dtype, copy=True: _lift(x).astype(dtype, copy=copy),
    np.copyto: _copyto,
    np.fill_diagonal: _fill_diagonal,
    # Shapes and dtypes
    np.shape: _plain(operator.attrgetter("shape")),
    np.ndim: _plain(operator.attrgetter("ndim")),
    np.size: _plain(operator.attrgetter("size")),
    np.iscomplexobj: _plain(lambda a: a.dtype.kind == "c"),
    np.isrealobj: _plain(lambda a: a.dtype.kind != "c"),
    np.result_type: _result_type,
    # Creation. Those without "like" in their name get here through `like=x`.
    np.full_like: _full_like,
    np.zeros_like: _filled_like(0),
    np.empty_like: _filled_like(0),
    np.ones_like: _filled_like(1),
    np.full: _full,
    np.zeros: _filled(0),
    np.empty: _filled(0),
    np.ones: _filled(1),
    np.arange: _arange,
    np.eye: lambda N, M=None, k=0, dtype=float, order="C", device=None: _xp().eye(N, M, k=k, dtype=dtype),
    np.asarray: _lift,
    np.array: lambda object, dtype=None: _lift(object, dtype).copy(),
    np.meshgrid: lambda *xi, indexing="xy": _xp().meshgrid(*map(_lift, xi), indexing=indexing),
    np.tril: lambda m, k=0: _xp().tril(m, k=k),
    np.triu: lambda m, k=0: _xp().triu(m, k=k),
    # Views
    np.reshape: lambda a, shape, *, copy=None: _lift(a).reshape(shape, copy=copy),
    np.transpose: lambda a, axes=None: _lift(a).transpose(axes),
    np.swapaxes: lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
    np.moveaxis: lambda a, source, destination: _xp().moveaxis(a, source, destination),
    np.expand_dims: _expand_dims,
    np.atleast_1d: lambda a: _at_least(1, a),
    np.atleast_2d: lambda a: _at_least(2, a),
    np.broadcast_to: _broadcast_to,
    np.broadcast_arrays: _broadcast_arrays,
    np.flip: _flip,
    np.flipud: lambda m: _flip(m, 0),
    np.fliplr: lambda m: _flip(m, 1),
    np.split: _split,
    # Moving elements
    np.roll: lambda a, shift, axis=None: _op("roll")(_lift(a), shift, axis=axis),
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.hstack: _hstack,
    np.vstack: lambda tup: _concatenate([_at_least(2, x) for x in tup]),
    np.column_stack: _column_stack,
    np.tile: lambda A, reps: _xp().tile(_lift(A), reps),
    np.repeat: lambda a, repeats, axis=None: _xp().repeat(_lift(a), repeats, axis=axis),
    np.take: lambda a, indices, axis=None: _op("gather")(_lift(a), indices, axis=axis),
    np.take_along_axis: lambda arr, indices, axis=-1: _xp().take_along_axis(_lift(arr), indices, axis=axis),
    np.sort: _along_or_flat(lambda xp: xp.sort),
    np.argsort: _along_or_flat(lambda xp: xp.argsort),
    np.searchsorted: lambda a, v, side="left": _xp().searchsorted(_lift(a), _lift(v), side=side),
    # Reductions and products
    np.amin: _method("min"),
    np.amax: _method("max"),
    np.ptp: lambda a, axis=None, keepdims=False: a.max(axis, None, keepdims) - a.min(axis, None, keepdims),
    np.nansum: lambda a, *args, **kwargs: named("where", a == a, a, a.dtype.type(0)).sum(*args, **kwargs),
    np.count_nonzero: lambda a, axis=None, keepdims=False: (a != 0).sum(axis, keepdims=keepdims),
    np.diff: _diff,
    np.outer: lambda a, b: _lift(a).reshape(-1, 1) * _lift(b).reshape(-1),
    np.tensordot: lambda a, b, axes=2: _xp().tensordot(_lift(a), _lift(b), axes=axes),
    np.cross: lambda a, b, *, axis=-1: _xp().linalg.cross(_lift(a), _lift(b), axis=axis),
    np.diagonal: lambda a, offset=0: _xp().linalg.diagonal(np.moveaxis(a, (0, 1), (-2, -1)), offset=offset),
    np.trace: lambda a, offset=0: np.diagonal(a, offset).sum(-1),
    np.linalg.norm: _norm,
}
