"""Plans the memory of a schedule's intermediate values. Those that never live at once share a slot."""

from collections import defaultdict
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


def assign_slots(schedule: Schedule, scratch: Sequence[int]) -> Slots:
    """`scratch` has the bytes that each task needs for itself."""
    last_use = {
        buffer: at
        for at, task in enumerate(schedule.tasks)
        for buffer in (*(place.buffer for place in task.inputs), *task.outputs)
    }
    slots, results = Slots([], {}, {}), set(schedule.results)
    sizes = slots.sizes
    free: list[int] = []
    freed_after: defaultdict[int, list[int]] = defaultdict(list)

    def take(nbytes: int, until: int) -> int:
        """Take the smallest free slot that is large enough, or else enlarge the largest."""
        if not free:
            free.append(len(sizes))
            sizes.append(0)
        # Of equal slots, the one freed last is the likeliest to be in a hardware cache.
        slot = min(reversed(free), key=lambda each: (sizes[each] < nbytes, abs(sizes[each] - nbytes)))
        free.remove(slot)
        sizes[slot] = max(sizes[slot], nbytes)
        freed_after[until].append(slot)
        return slot

    for at, task in enumerate(schedule.tasks):
        for buffer in task.outputs:
            nbytes = schedule.buffers[buffer].nbytes
            if nbytes and buffer not in results and buffer not in slots.of_buffer:
                slots.of_buffer[buffer] = take(nbytes, last_use[buffer])
        if scratch[at]:
            slots.of_scratch[at] = take(scratch[at], at), scratch[at]
        free += freed_after.pop(at, ())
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
