"""Makes and reaches small Arrays in host memory, where NumPy can finish a copy before a plan is found."""

import functools
from collections.abc import Callable
from typing import Any

from numpy import ndarray

from kernelbay._base.context import stream_scope
from kernelbay._base.dtypes import DType, HostArray
from kernelbay._base.lifecycle import when_stale
from kernelbay._contract.kernels import ArraySpec
from kernelbay._contract.layout import Axes
from kernelbay._contract.runtime import Region
from kernelbay._runtime import storage
from kernelbay._runtime.memory.pool import size_class
from kernelbay._runtime.memory.spares import Spare
from kernelbay._runtime.session import Session
from kernelbay._runtime.storage import Allocation, Storage
from kernelbay._runtime.timeline import recorders

SMALL_BYTES = 64 << 10
"""Up to here NumPy copies a view as fast as the CPU's kernel, which gains first on transposes."""

_new, _entered_stream = object.__new__, stream_scope.get
_new_tuple: Callable[..., Any] = tuple.__new__


def is_at_hand(session: Session) -> bool:
    """Say whether NumPy may work on a device's memory now: no stream orders it and no profile watches."""
    return session.plain and not recorders and _entered_stream() is None and session.driver.closed is None


def elements(held: Storage, spec: ArraySpec, *, written: bool = False) -> HostArray | None:
    """Return an array's memory as a NumPy array, or `None` if the work has to go through a queue."""
    allocation, offset, _, _, layout = held
    if not is_at_hand(allocation.session):
        return None
    block = allocation.block
    if block.uses if written else block.writer is not None:
        return None
    if layout is None or layout.contiguous:
        return ndarray(spec.shape, spec.dtype, block.memory, offset)
    return ndarray(layout.spec.shape, spec.dtype, block.memory, offset + layout.lead, layout.byte_strides)


def copy_of(values: HostArray, session: Session, array_type: type[Any]) -> Any:
    """Return a new Array with these values, which are at least one and at most `LARGEST_SPARE` bytes."""
    array = array_maker(session, array_type, values.shape, values.dtype)()
    array._operand[...] = values
    return array


@functools.lru_cache(1024)
def _array_maker(session: Session, array_type: type[Any], shape: Axes, dtype: DType) -> Callable[[], Any]:
    """Return a function that makes an Array of a spare block, if there is one, and sets its `_operand`."""
    spec = ArraySpec(shape, dtype)
    nbytes, spares = spec.nbytes, session.pool.spares
    free, reuses = spares.free_list(size_class(nbytes)), spares.reuses
    take, give_back = free.pop, free.append

    def fresh() -> tuple[Any, ArraySpec, Any]:
        place = storage.allocate(session, nbytes)
        for block in place.allocation._held:
            if block.uses:
                block.wait_until_idle()
                block.uses.clear()
        return place.allocation._held, spec, session.runtime.operand(place.region(), spec)

    def new_array() -> Any:
        try:
            contents = take().contents
            block = contents[0][0]
        except IndexError:  # there is no spare, or its memory was freed by hand
            contents = fresh()
        else:
            if block.uses or block.shared or block.size < nbytes:
                contents = fresh()
            else:
                next(reuses)
                block.known = None
                if contents[1] is not spec:
                    region = _new_tuple(Region, (block.memory, 0, nbytes, None))
                    contents = contents[0], spec, session.runtime.operand(region, spec)
        allocation, result = _new(Allocation), _new(array_type)
        allocation._held, result._spec, result._operand = contents
        allocation.session, allocation.nbytes, allocation.views = session, nbytes, None
        spare = allocation.spare = Spare(allocation, give_back)
        spare.contents = contents
        result._storage = _new_tuple(Storage, (allocation, 0, nbytes, None, None))
        return result

    return new_array


when_stale(_array_maker.cache_clear)
# mypy takes a class for unhashable if its instances are, and so would refuse the cache's own signature.
array_maker: Callable[[Session, Any, Axes, DType], Callable[[], Any]] = _array_maker
