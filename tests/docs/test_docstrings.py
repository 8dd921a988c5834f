"""Every public function and class has an example in its docstring, and the example is right."""

import doctest

import numpy as np
import pytest

import kernelbay as kb
from kernelbay import plugin, testing
from kernelbay_dask import ShareDevices

RECORDS = {"Capabilities"}
PUBLIC = {
    name: thing
    for name in kb._PUBLIC
    if name not in RECORDS
    and not (isinstance(thing := getattr(kb, name), type) and issubclass(thing, Exception))
} | {"check": testing.check, "apply": plugin.apply, "Op": plugin.Op, "ShareDevices": ShareDevices}


@pytest.mark.usefixtures("own_profile")
@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_an_example_that_gives_what_it_shows(name):
    names = {"np": np, "kb": kb, "__name__": "example"}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__ or "", names, name, None, None)
    complaints = []
    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        example, out=complaints.append
    )
    assert results.attempted, f"{name} needs an example in its docstring"
    assert not results.failed, "".join(complaints)
