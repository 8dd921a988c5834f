"""Compares the array API library with array-api-strict, on random operands, and proves which route ran."""

import operator
import os
import zlib

import array_api_strict as strict
import numpy as np

import kernelbay as kb
import kernelbay_array_api as xp
from support.sampling import EXHAUSTIVE

strict.set_array_api_strict_flags(api_version=xp.__array_api_version__)

SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float32", "float64"]
COMPLEX = ["complex64", "complex128"]
REAL = INTEGERS + FLOATS
NUMERIC = REAL + COMPLEX
ALL = ["bool", *NUMERIC]


def dtypes(allowed, *usual):
    """Return the `usual` dtypes, since each costs a compile, or all that are allowed with `EXHAUSTIVE=1`."""
    assert set(usual) <= set(allowed)
    return list(allowed if EXHAUSTIVE else usual)


def rounds(count=8):
    """Yield a generator for each round of a property test. The seeds depend only on the test's name."""
    name = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[2]
    for turn in range(5 * count if EXHAUSTIVE else count):
        yield np.random.default_rng([zlib.crc32(name.encode()), turn])


def random_shape(rng, least_ndim=0, most_ndim=4, *, shortest=0, longest=6):
    """Return a shape with some lengths of 1 and, unless `shortest` forbids it, now and then one of 0."""
    lengths = rng.integers(max(shortest, 1), longest, rng.integers(least_ndim, most_ndim + 1), endpoint=True)
    if not shortest and lengths.size and rng.random() < 0.12:
        lengths[rng.integers(lengths.size)] = 0
    return tuple(lengths.tolist())


def random_axis(rng, ndim):
    return int(rng.integers(-ndim, ndim))


def random_axes(rng, ndim):
    """Return a tuple of distinct axes in any order, of which some count from the end."""
    return tuple(int(a - ndim * rng.integers(2)) for a in rng.permutation(ndim)[: rng.integers(ndim + 1)])


def random_values(rng, shape, dtype, *, low=None, high=None, special=False):
    """Return integers from the dtype's whole range or normal floats, or else values from `low` to `high`.

    With `special`, a quarter of the floats are NaN, infinite or a zero of either sign.
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if low is None else (max(low, limits.min), min(high, limits.max))
        return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    values = np.empty(shape, dtype)
    for part in (values.real, values.imag) if dtype.kind == "c" else (values,):
        part[...] = rng.normal(0, 10, shape) if low is None else rng.uniform(low, high, shape)
        if special:
            odd = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
            part[...] = np.where(rng.random(shape) < 0.25, odd, part)
    return values


def as_view(rng, values, device):
    """Return the values on the device: whole, or as a view with an offset, steps or permuted axes."""
    if rng.random() < 0.3:
        return kb.asarray(values, device=device)
    order = rng.permutation(values.ndim) if rng.random() < 0.5 else np.arange(values.ndim)
    stored = values.transpose(order)
    steps = rng.choice([1, 1, 2, -1], values.ndim).tolist()
    key = (1, *[slice(None, None, step) for step in steps], ...)
    base = np.ones((2, *[n * abs(step) for n, step in zip(stored.shape, steps, strict=True)]), values.dtype)
    base[key] = stored
    return kb.asarray(base, device=device)[key].transpose(np.argsort(order).tolist())


def _converted(value, convert, namespace):
    if isinstance(value, np.ndarray):
        return convert(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return getattr(namespace, np.dtype(value).name)
    if isinstance(value, list | tuple):
        return type(value)(_converted(item, convert, namespace) for item in value)
    return value


def _call(namespace, function, args, options, convert):
    """Return the call with its arguments converted, so that no upload is part of it."""
    args = _converted(args, convert, namespace)
    options = {name: _converted(value, convert, namespace) for name, value in options.items()}
    if isinstance(function, str):
        return lambda: operator.attrgetter(function)(namespace)(*args, **options)
    return lambda: function(namespace, *args, **options)


def _on_host(result, device):
    """Return a result with ndarrays for its arrays. Ours, for which `device` is given, must be there."""
    if isinstance(result, tuple | list):
        items = [_on_host(item, device) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    if isinstance(result, kb.Array):
        assert result.device == device
        return result.numpy()
    assert not isinstance(result, np.ndarray | np.generic), "the result is no Array"
    return np.from_dlpack(result) if hasattr(result, "__dlpack__") else result


def _sizes(result):
    if isinstance(result, tuple | list):
        return sum(map(_sizes, result))
    return result.size if isinstance(result, np.ndarray) else 0


def expected(function, *args, **options):
    """Return array-api-strict's answer, with ndarrays for its arrays."""
    with np.errstate(all="ignore"):
        return _on_host(_call(strict, function, args, options, lambda x: strict.asarray(x.copy()))(), None)


def computed(function, *args, device, rng=None, route="kernel", **options):
    """Return the library's answer with ndarrays for its Arrays, after checking where and how it was made.

    `function` is a name such as "linalg.det", or takes the namespace and then the arguments. Each ndarray
    in the arguments becomes an Array, and with `rng` a random view, which the call must leave as it was.
    A `np.dtype` becomes the namespace's dtype. `device` is the default device during the call.

    With the route "kernel", a kernel must run unless an operand or the result is empty, and no host version
    may. "device" allows for a view or an upload, which need no kernel. "host" allows host versions too.
    """
    operands = []

    def place(values):
        array = kb.asarray(values, device=device) if rng is None else as_view(rng, values, device)
        operands.append((array, values))
        return array

    call = _call(xp, function, args, options, place)
    with kb.use(device, fallback="error"), np.errstate(all="ignore"), kb.profile() as profile:
        result = call()
    result = _on_host(result, device)
    events = [event for event in profile.events if event.kind == "kernel"]
    allowed = {"kernel": set(), "device": set(), "host": {"host"}}[route] | {"kernel", "composition"}
    assert {event.route for event in events} <= allowed, events
    assert {event.device for event in events} <= {device.id}, events
    if route == "kernel" and _sizes(result) and all(values.size for _, values in operands):
        assert events, "no kernel ran"
    for array, values in operands:
        np.testing.assert_array_equal(array.numpy(), values, err_msg="the call changed an operand")
    return result


def assert_same(ours, theirs, rtol=0, atol=0, message=""):
    """Compare two answers in type, fields, dtype, shape and values. NaN equals NaN."""
    if isinstance(theirs, tuple | list):
        assert isinstance(ours, tuple) == isinstance(theirs, tuple), message
        assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None), message
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other, rtol, atol, message)
    elif not isinstance(theirs, np.ndarray):
        assert (type(ours), ours) == (type(theirs), theirs), message
    elif (rtol or atol) and theirs.dtype.kind in "fc":
        np.testing.assert_allclose(ours, theirs, rtol, atol, strict=True, err_msg=message)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True, err_msg=message)


def compare(function, *args, device, rng=None, route="kernel", rtol=0, atol=0, **options):
    """Check that `computed` gives what is `expected`, and return it. By default the two must be equal."""
    theirs = expected(function, *args, **options)
    ours = computed(function, *args, device=device, rng=rng, route=route, **options)
    shown = _converted(args, lambda x: f"{x.dtype}{list(x.shape)}", np)
    assert_same(ours, theirs, rtol, atol, f"{function}{shown} {options} on {device}")
    return ours
