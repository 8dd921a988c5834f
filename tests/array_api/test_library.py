"""What holds for the namespace as a whole."""

import ast
import doctest
import enum
import inspect
import pickle
from operator import attrgetter
from pathlib import Path

import array_api_strict as strict
import numpy as np
import pytest

import kernelbay as kb
import kernelbay_array_api as xp
from support.processes import NO_DRIVERS, json_from

EXTENSIONS = "fft", "linalg"
STRICTS_OWN = {"Device", "ArrayAPIStrictFlags", "__version__"} | {
    f"{verb}_array_api_strict_flags" for verb in ("get", "set", "reset")
}
MODULES = {"": (xp, strict)} | {f"{name}.": (getattr(xp, name), getattr(strict, name)) for name in EXTENSIONS}
NAMES = {prefix: set(theirs.__all__) - STRICTS_OWN for prefix, (_, theirs) in MODULES.items()}
NAMES[""] |= {*EXTENSIONS}
NAMES["linalg."] |= {"eig", "eigvals"}  # array-api-strict has them, but leaves them out of its list
FOR_XARRAY = {
    "cumsum",
    "cumprod",
    "pad",
    "transpose",
    "cross",
    "einsum",
    "gradient",
    "median",
    "quantile",
} | {
    f"nan{name}"
    for name in "mean var std min max argmin argmax prod cumsum cumprod".split()  # noqa: SIM905
}
FUNCTIONS = {
    prefix + name: (getattr(ours, name, None), getattr(theirs, name))
    for prefix, (ours, theirs) in MODULES.items()
    for name in NAMES[prefix]
    if inspect.isfunction(getattr(theirs, name))
}


def test_it_has_the_standards_names_and_only_those_others_that_xarray_needs():
    for prefix, (ours, _) in MODULES.items():
        assert sorted(ours.__all__) == sorted(NAMES[prefix] | ({*FOR_XARRAY, "lib"} if ours is xp else set()))
    assert {name for name in vars(xp) if not name.startswith("_")} <= {*xp.__all__, "plugin"}


def parameters(function):
    """Leave out names that can't be passed, and read array-api-strict's marker for no value as `None`."""
    return [
        (
            None if p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) else p.name,
            p.kind,
            None if isinstance(p.default, enum.Enum) else p.default,
        )
        for p in inspect.signature(function).parameters.values()
    ]


def test_every_function_has_the_standards_signature_and_pickles():
    assert len(FUNCTIONS) > 170
    assert sorted(name for name, (a, b) in FUNCTIONS.items() if parameters(a) != parameters(b)) == []
    for function, _ in FUNCTIONS.values():
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", sorted({*FUNCTIONS, *FOR_XARRAY}))
def test_a_function_has_an_example_that_is_right(name):
    names, complaints = {"np": np, "kb": kb, "xp": xp}, []
    example = doctest.DocTestParser().get_doctest(attrgetter(name)(xp).__doc__, names, name, None, None)
    with kb.use("cpu"):
        results = doctest.DocTestRunner(verbose=False).run(example, out=complaints.append)
    assert results.attempted
    assert not results.failed, "".join(complaints)


def names_in(source):
    """Yield the attributes of `xp`, and the words of strings that are nothing but names."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node).startswith("xp."):
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            words = [word.rpartition(".")[2] for word in node.value.split()]
            if all(map(str.isidentifier, words)):
                yield from words


def test_every_function_is_named_in_a_file_that_compares_with_the_standard():
    sources = [path.read_text() for path in Path(__file__).parent.glob("test_*.py") if str(path) != __file__]
    named = {name for source in sources if "support.array_api" in source for name in names_in(source)}
    assert [name for name in sorted(FUNCTIONS) if name.rpartition(".")[2] not in named] == []


def test_a_program_that_does_not_use_it_does_not_import_it(tmp_path):
    code = "kb.asarray(np.ones(3)) + 1; report('kernelbay_array_api' in sys.modules)"
    variables = {"KERNELBAY_CACHE_DIR": tmp_path, "KERNELBAY_COMPILE": None, **NO_DRIVERS}
    json_from(code, **variables)  # the first ever asks each plugin
    assert json_from(code, **variables) is False


def test_importing_it_imports_no_compiler_and_no_scipy():
    heavy = "{'numba', 'llvmlite', 'scipy', 'dask'}"
    assert json_from(f"import kernelbay_array_api; report(sorted({heavy} & set(sys.modules)))") == []
