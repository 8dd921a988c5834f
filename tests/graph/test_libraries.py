"""Runs the example in each public function's docstring, with every call of that function fused."""

import ast
import doctest
import inspect

import numpy as np
import pytest
import scipy.ndimage

import kernelbay as kb
import kernelbay_array_api as xp
import kernelbay_ndimage as ndi
from kernelbay._graph.formulas import FormulaTrace
from kernelbay._graph.functions import trace_function
from kernelbay_ndimage import plugin

NEED_DATA = {
    "array API": {
        *("nonzero", "repeat", "unique_all", "unique_counts", "unique_inverse", "unique_values"),
        *("einsum", "gradient", "median", "nanargmax", "nanargmin", "quantile"),  # beyond the standard
    },
    "ndimage": {
        *("histogram", "labeled_comprehension", "maximum", "mean", "median", "minimum"),
        *("standard_deviation", "sum_labels", "variance", "generate_binary_structure", "iterate_structure"),
        *("generic_filter", "generic_filter1d", "generic_gradient_magnitude", "generic_laplace"),
        *("distance_transform_bf", "geometric_transform", "vectorized_filter", "watershed_ift"),
    },
}


def functions_of(*modules):
    found = [getattr(module, name) for module in modules for name in module.__all__]
    return list(dict.fromkeys(filter(inspect.isfunction, found)))


def is_traced(x):
    """Numbers and tuples of them are passed too, so that the function gets stand-ins for its options."""
    if isinstance(x, tuple | list):
        return bool(x) and all(
            isinstance(item, kb.Array) or (type(x) is tuple and is_traced(item)) for item in x
        )
    return isinstance(x, kb.Array) or type(x) in (int, float)


def fused_call(function, args, kwargs, images):
    given = dict(enumerate(args)) | kwargs
    given |= {at: kb.asarray(args[at]) for at in range(images)}

    def call(anchor, traced):
        merged = given | traced
        result = function(*[merged[at] for at in range(len(args))], **{name: merged[name] for name in kwargs})
        return anchor, result

    return kb.fuse(call)(kb.zeros(1), {key: x for key, x in given.items() if is_traced(x)})[1]


def calls_in_example(function):
    """Return the arguments of each call of the function in its docstring."""
    calls, names = [], {"np": np, "kb": kb, "xp": xp, "ndi": ndi}

    def noted(*args, **kwargs):
        calls.append((args, kwargs))
        return function(*args, **kwargs)

    class Noting(ast.NodeTransformer):
        def visit_Attribute(self, node):
            is_ours = node.attr == function.__name__ and ast.unparse(node).startswith(("xp.", "ndi.", "kb."))
            return (
                ast.Name("noted", ast.Load())
                if is_ours and "(" not in ast.unparse(node)
                else self.generic_visit(node)
            )

    names["noted"] = noted
    for example in doctest.DocTestParser().get_examples(function.__doc__):
        if example.exc_msg is None:
            exec(ast.unparse(Noting().visit(ast.parse(example.source))), names)
    return calls


def arrays_of(result):
    results = result if isinstance(result, tuple | list) else [result]
    return (
        [np.asarray(x) for x in results] if all(isinstance(x, kb.Array | np.ndarray) for x in results) else []
    )


def refused(functions, images):
    """Check each function whose example traces, and return the names of the others."""
    names = set()
    for function in functions:
        calls = calls_in_example(function)
        assert calls, f"{function.__name__} has no example"
        for args, kwargs in calls:
            if not (expected := arrays_of(function(*args, **kwargs))):
                continue
            try:
                got = arrays_of(fused_call(function, args, kwargs, images))
            except TypeError as error:
                if "can't" not in str(error) or __file__ not in str(error):
                    raise
                names.add(function.__name__)
                continue
            for x, y in zip(got, expected, strict=True):
                assert (x.shape, x.dtype) == (y.shape, y.dtype), function.__name__
                if not function.__name__.startswith("empty"):
                    np.testing.assert_allclose(x, y, rtol=1e-6, atol=1e-12, err_msg=function.__name__)
    return names


def test_the_array_api_traces_unless_a_function_needs_data(configure):
    configure(cpu={"jit": False})
    with kb.use("cpu"):
        assert refused(functions_of(xp, xp.linalg, xp.fft), 0) == NEED_DATA["array API"]


@pytest.fixture
def _with_scipy(monkeypatch, configure):
    for op in plugin.kernelbay_ops():  # so that SciPy answers, and nothing is compiled
        monkeypatch.setitem(vars(op), "runs_on_host", op.host is not None)
    configure(cpu={"jit": False})


@pytest.mark.usefixtures("_with_scipy")
def test_an_image_pipeline_equals_scipy_s():
    def pipeline(library, image, sigma):
        smooth = library.gaussian_filter(image, sigma)
        library.maximum_filter(smooth, 2, output=smooth)
        labels, count = library.label(library.binary_opening(smooth > smooth.mean()))
        return labels, count, library.zoom(smooth, 2, order=1)

    fused, image = kb.fuse(lambda *args: pipeline(ndi, *args)), np.random.default_rng(0).random((20, 30))
    for sigma in 1.0, 2.0:
        expected = pipeline(scipy.ndimage, image, sigma)
        for got, wanted in zip(fused(image, sigma, device="cpu"), expected, strict=True):
            np.testing.assert_allclose(got, wanted)


def test_the_array_api_s_elementwise_functions_make_a_formula():
    def function(x, low):
        y = xp.where(xp.logical_not(xp.isnan(x)), xp.clip(xp.pow(x, 2), low, 9.0), low)
        return xp.astype(xp.maximum(xp.square(y), xp.asarray(low)), xp.float32)

    with kb.use("cpu"):
        assert isinstance(trace_function(function, "f", [np.ones(3), 1.0]).trace, FormulaTrace)


def test_a_number_argument_takes_the_array_s_dtype_in_each_function_of_two(configure):
    configure(cpu={"jit": False})
    functions = [f for f in functions_of(xp) if list(inspect.signature(f).parameters) == ["x1", "x2"]]
    x, checked = kb.asarray(np.float32([0.1, 2]), device="cpu"), set()
    for function in *functions, xp.isin:
        for operands in (x, 0.1), (0.1, x):
            try:
                expected = function(*operands).numpy()
            except (TypeError, ValueError):  # it takes no floats, or no numbers
                continue
            np.testing.assert_allclose(kb.fuse(function)(*operands).numpy(), expected, 1e-6, strict=True)
            checked.add(function)
    assert {xp.add, xp.pow, xp.equal, xp.isin} <= checked


@pytest.mark.usefixtures("_with_scipy")
def test_ndimage_traces_unless_a_function_needs_data():
    with kb.use("cpu"):
        assert refused(functions_of(ndi), 1) == NEED_DATA["ndimage"]
