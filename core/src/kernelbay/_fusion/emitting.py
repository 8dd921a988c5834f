"""Numbers the buffers, and turns passes into tasks."""

from collections.abc import Sequence

import numpy as np

from kernelbay._base.dtypes import HostArray
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.layout import Axes, c_strides
from kernelbay._contract.ops import CATALOG
from kernelbay._fusion.nests import write_nests
from kernelbay._fusion.passes import Pass
from kernelbay._fusion.tasks import Place, Schedule, Task
from kernelbay._fusion.values import Fill, Given, Update, Value, View
from kernelbay._graph.graph import Graph


def emit(graph: Graph, inputs: Sequence[Value], passes: Sequence[Pass], results: Sequence[Value]) -> Schedule:
    emitter = _Emitter(graph, inputs)
    last_reads = {value: at for at, each in enumerate(passes) for value in each.reads}
    last_reads |= dict.fromkeys(results, len(passes))
    for at, each in enumerate(passes):
        value = each.values[0]
        if each.domains:
            emitter.loops(each, [x for x in each.values if x in last_reads])
        elif each.call is not None:
            places = tuple(Place(emitter.buffer(x), offset) for x, offset in each.sources)
            emitter.tasks.append(Task(*each.call, places, tuple(map(emitter.buffer, each.values))))
        elif isinstance(value, Update):
            emitter.update(value, last_reads[value.operands[0]] == at)
        else:
            emitter.copy_of(value)
    returned: dict[int, None] = {}
    for value, node in zip(results, graph.results, strict=True):
        buffer = emitter.buffer(value)
        if isinstance(value, Given) or buffer in returned:
            buffer = emitter.duplicate(value)
        emitter.buffers[buffer], returned[buffer] = node.spec, None
    return Schedule(tuple(emitter.buffers), emitter.constants, tuple(emitter.tasks), tuple(returned))


class _Emitter:
    def __init__(self, graph: Graph, inputs: Sequence[Value]) -> None:
        self.buffers: list[ArraySpec] = [node.spec for node in graph.inputs]
        self.constants: dict[int, HostArray] = {}
        self.tasks: list[Task] = []
        self._held = {value: at for at, value in enumerate(inputs)}
        self._known: dict[tuple[object, bytes], int] = {}

    def _new(self, spec: ArraySpec) -> int:
        self.buffers.append(spec)
        return len(self.buffers) - 1

    def _constant(self, data: HostArray) -> int:
        if (key := (data.dtype, data.tobytes())) not in self._known:
            self._known[key] = self._new(ArraySpec((data.size,), data.dtype))
            self.constants[self._known[key]] = data.reshape(-1)
        return self._known[key]

    def buffer(self, value: Value) -> int:
        if value not in self._held:
            data = value.data if isinstance(value, Given) else None
            self._held[value] = self._new(value.spec) if data is None else self._constant(data)
        return self._held[value]

    def loops(self, fused: Pass, outputs: list[Value]) -> None:
        op, (inputs, nests) = CATALOG["fused_loops"], write_nests(fused.domains, outputs)
        # A kernel can take an input by value only if that has no axes.
        specs = [x.spec if x.size != 1 else ArraySpec((), x.dtype) for x in inputs]
        call = op.signature(*specs, nests=nests, results=tuple(x.spec for x in outputs))
        places = tuple(Place(self.buffer(x)) for x in inputs)
        self.tasks.append(Task(op, call, places, tuple(map(self.buffer, outputs))))

    def copy_of(self, value: Value) -> None:
        if isinstance(value, View):
            source = self.buffer(value.operands[0])
            self._copy(source, self.buffer(value), value.shape, read=(value.offset, value.strides))
        else:
            assert isinstance(value, Fill)
            source = self._constant(np.full(1, value.number))
            self._copy(source, self.buffer(value), (value.size,), read=(0, (0,)))

    def update(self, update: Update, is_last_read: bool) -> None:
        base, value = update.operands
        in_place = is_last_read and not isinstance(base, Given) and value is not base
        self._held[update] = target = self.buffer(base) if in_place else self.duplicate(base)
        self._copy(self.buffer(value), target, update.shape, write=(update.offset, update.strides))

    def duplicate(self, value: Value) -> int:
        target = self._new(value.spec)
        if value.size:
            self._copy(self.buffer(value), target, (value.size,))
        return target

    def _copy(
        self,
        source: int,
        target: int,
        shape: Axes,
        read: tuple[int, Axes] | None = None,
        write: tuple[int, Axes] | None = None,
    ) -> None:
        op, whole = CATALOG["strided_copy"], (0, c_strides(shape))
        call = op.signature(
            self.buffers[source], self.buffers[target].size, shape, read or whole, write or whole
        )
        self.tasks.append(Task(op, call, (Place(source),), (target,)))
