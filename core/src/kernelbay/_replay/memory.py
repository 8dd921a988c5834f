"""Plans the memory of a schedule's intermediate values. Those that never live at once share a slot."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelbay._fusion.tasks import Schedule


class Slots(NamedTuple):
    sizes: list[int]
    """In bytes."""
    of_buffer: dict[int, int]
    """The slot of each buffer that tasks write, unless it is empty or one of the graph's results."""
    of_scratch: dict[int, tuple[int, int]]
    """The slot and the bytes, by the position of each task that needs any."""


class _Need(NamedTuple):
    nbytes: int
    first: int
    last: int
    """With `first`, the positions of the tasks between which it lives."""
    buffer: int | None
    """`None` for a task's scratch memory."""


def assign_slots(schedule: Schedule, scratch: Sequence[int]) -> Slots:
    """`scratch` has the bytes that each task needs for itself.

    The largest values choose first. In the order of the tasks, a small value that lives long could take a
    large slot, and a loop with one such value a round would need as many large slots.
    """
    first_write: dict[int, int] = {}
    last_use: dict[int, int] = {}
    for at, task in enumerate(schedule.tasks):
        for buffer in task.outputs:
            first_write.setdefault(buffer, at)
        last_use |= dict.fromkeys([*task.outputs, *(place.buffer for place in task.inputs)], at)
    results = set(schedule.results)
    needs = [
        _Need(schedule.buffers[buffer].nbytes, at, last_use[buffer], buffer)
        for buffer, at in first_write.items()
        if buffer not in results
    ]
    needs += [_Need(nbytes, at, at, None) for at, nbytes in enumerate(scratch)]

    slots = Slots([], {}, {})
    busy: list[int] = []  # for each slot, a bit for each task during which it is in use
    for need in sorted((need for need in needs if need.nbytes), key=lambda need: -need.nbytes):
        during = (2 << need.last) - (1 << need.first)
        slot = next((slot for slot, taken in enumerate(busy) if not taken & during), len(busy))
        if slot == len(busy):
            busy.append(0)
            slots.sizes.append(need.nbytes)
        busy[slot] |= during
        if need.buffer is None:
            slots.of_scratch[need.first] = slot, need.nbytes
        else:
            slots.of_buffer[need.buffer] = slot
    return slots


class Arena(NamedTuple):
    blocks: list[int]
    """The bytes of each allocation."""
    places: list[tuple[int, int]]
    """The block of each slot, and its offset there."""


def pack(sizes: Sequence[int], alignment: int, largest_block: int | None) -> Arena:
    """Lay slots end to end, in one block unless that would be larger than the device allows."""
    arena = Arena([], [])
    for size in sizes:
        start = -(-arena.blocks[-1] // alignment) * alignment if arena.blocks else 0
        if not arena.blocks or (largest_block is not None and start + size > largest_block):
            arena.blocks.append(start := 0)
        arena.places.append((len(arena.blocks) - 1, start))
        arena.blocks[-1] = start + size
    return arena
