"""Schedules a function for an imagined device, and runs the tasks with NumPy, so that nothing is compiled."""

import numpy as np

from kernelbay._fusion.scheduler import schedule
from kernelbay._graph.functions import trace_graph


def has_every_kernel(op, call):
    return op.host is not None


def has_no_loops(op, call):
    return op.host is not None and op.name != "fused_loops"


def takes_no_strides(op, call):
    return op.host is not None and call.strides is None


def takes_few_operands(op, call):
    return op.host is not None and (op.name != "fused_loops" or len(call.inputs + call.outputs) <= 4)


def schedule_of(function, *arguments, has_kernel=has_every_kernel):
    return schedule(trace_graph(function, *arguments)[0], has_kernel)


def nests_of(found):
    return [nest for task in found.tasks for nest in task.call.options.get("nests", ())]


def run_scheduled(function, *arguments, has_kernel=has_every_kernel):
    """Return the function's results as a list, and its schedule."""
    graph, operands = trace_graph(function, *arguments)
    found = schedule(graph, has_kernel)
    given = {**dict(enumerate(operands)), **found.constants}
    memory = {at: np.array(x, found.buffers[at].dtype, order="C").reshape(-1) for at, x in given.items()}
    for op, call, places, outputs in found.tasks:
        assert not {*given, *(place.buffer for place in places)} & set(outputs)
        inputs = [_operand(memory[buffer], offset, call, at) for at, (buffer, offset) in enumerate(places)]
        if op._traits.updates_out:
            (target,) = outputs
            inputs.append(
                memory.setdefault(target, np.full(call.outputs[0].size, 113).astype(call.dtypes[0]))
            )
        else:
            assert not memory.keys() & set(outputs)
        with np.errstate(all="ignore"):
            results = op.host(call, *inputs)
        for at, (buffer, x) in enumerate(
            zip(outputs, results if len(outputs) > 1 else [results], strict=True)
        ):
            spec, flat = call.outputs[at], np.empty(found.buffers[buffer].size, found.buffers[buffer].dtype)
            _operand(flat, 0, call, len(places) + at)[...] = np.reshape(x, spec.shape)
            memory[buffer] = flat
    assert len(set(found.results) - set(given)) == len(graph.results)
    results = []
    for buffer in found.results:
        spec = found.buffers[buffer]
        results.append((memory[buffer] if spec.size else np.empty(0, spec.dtype)).reshape(spec.shape))
    return results, found


def _operand(flat, offset, call, at):
    spec = (*call.inputs, *call.outputs)[at]
    assert flat.dtype == spec.dtype
    if call.strides is None or not spec.size:
        assert offset == 0
        return flat.reshape(spec.shape)
    strides = [stride * flat.itemsize for stride in call.strides[at]]
    return np.ndarray(spec.shape, spec.dtype, flat, offset * flat.itemsize, strides)
