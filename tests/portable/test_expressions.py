import re

import numpy as np

from compatibility.dialect import errors_in
from kernelbay_portable.expressions import expression_of, relatives
from kernelbay_portable.loops import Form, threads_source
from kernelbay_portable.operations import OPERATIONS


def source_of(expression):
    return threads_source(expression, Form(1, False, ()))


def test_a_gpus_source_has_only_the_ops_that_it_calls():
    source = source_of(expression_of("greater", tuple(map(np.dtype, ["complex64", "complex64", "bool"]))))
    assert set(re.findall(r"KB_FUNCTION \w+ F\((\w+)\)", source)) == {"greater", "less"}


def test_no_source_loses_an_op_that_it_calls(tmp_path):
    expressions = set()
    for dtype in map(np.dtype, ["int32", "float32", "complex64"]):
        for op, operation in OPERATIONS.items():
            types = {"T": dtype, "R": np.empty(0, dtype).real.dtype, "B": np.dtype(bool)}
            expressions.add(expression_of(op, tuple(types[k] for k in operation.inputs + operation.result)))
        expressions.update(relatives("astype", (dtype, dtype), tuple(map(np.dtype, "?fF"))))
    sources = [source_of(expression) for expression in expressions - {None}]
    assert len(sources) > 100
    assert errors_in(sources, tmp_path) == ""
