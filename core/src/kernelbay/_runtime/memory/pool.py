"""Keeps freed device memory for reuse.

Freed memory keeps the record of the work that uses it, and its next user waits for that work, so
reuse is safe on any stream. The pool merely prefers memory for which nobody has to wait.
"""

import functools
import gc
import threading
import weakref
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from kernelbay._base.errors import LaunchError, OutOfMemoryError
from kernelbay._base.interrupts import finalizer
from kernelbay._base.settings import settings
from kernelbay._contract.devices import Capabilities
from kernelbay._runtime.driver import Driver
from kernelbay._runtime.memory.blocks import Block, Lease
from kernelbay._runtime.memory.spares import Spares
from kernelbay._runtime.queues.base import Queue, on_worker

_SMALLEST = 512
_CACHE_FLOOR = 64 << 20
_MOST_BUSY_CACHED = 8
"""With this many busy blocks of one size in the cache, waiting for one beats allocating another."""
_TRIM_AT_ONCE = 16 << 20
"""Dropping a block this large trims the cache, without waiting for the next allocation."""


@dataclass(frozen=True)
class MemoryStats:
    """A device's memory, in bytes and as rounded up by the pool."""

    total: int
    free: int | None
    """What the driver says is free, or `None` where it can't tell."""
    in_use: int
    cached: int
    """Freed, and kept for reuse."""
    peak: int
    """The most that was ever in use."""
    allocations: int
    """How many allocations have been made."""
    active: int
    """How many of them are alive."""


@functools.lru_cache(maxsize=1024)
def size_class(nbytes: int) -> int:
    """Round up by at most an eighth, so that similar sizes share blocks."""
    step = max(_SMALLEST, 1 << max(nbytes.bit_length() - 4, 0))
    return -(-nbytes // step) * step


def _leases_of(block: Block) -> list[Any]:
    """Return the block's one lease, or none if the pool has let go of it."""
    return weakref.getweakrefs(block)


class Pool:
    """`_live` and `_cache` say where all memory is. The free lists and byte counts follow from those two."""

    def __init__(self, driver: Driver, total: int, capabilities: Capabilities) -> None:
        self._driver = driver
        self._total = total
        self._largest = min(total, capabilities.max_buffer_size or total)
        # The host's memory is needed by NumPy too, and running out of it kills the process.
        self._ceiling = total // 4 if capabilities.unified_memory else total - total // 8
        self._least_limit = min(_CACHE_FLOOR, total >> 3)
        self._lock = threading.Lock()
        self._changing = False
        """Still set after a change that Ctrl-C or a fork cut short, so that the next one recounts."""
        self._returned: deque[Lease] = deque()
        self._live: dict[Lease, None] = {}
        self._cache: dict[Lease, None] = {}
        """The oldest comes first."""
        self._free_lists: dict[int, list[Lease]] = {}
        self._constants: set[Lease] = set()
        self._shared: set[Lease] = set()
        self._shared_until_idle: set[Lease] = set()
        self._evicted: Counter[int] = Counter()
        self._extra_cache = 0
        self.spares = Spares()
        """Their blocks are in `_live`, although no array holds them."""
        self._in_use = self._cached = self._peak = self._allocations = 0

    def take(self, nbytes: int, queue: Queue) -> Block:
        limit = self._total if settings.pool_limit is None else min(self._total, settings.pool_limit)
        if nbytes > limit or nbytes > self._largest:
            raise self._out_of_memory(nbytes)
        if (size := size_class(nbytes)) > self._largest:
            size = self._largest
        cause = None
        for attempt in range(3):
            if attempt:
                if attempt == 2:
                    gc.collect()  # arrays in reference cycles
                self.empty()
                size = nbytes
            try:
                block = self._lease(size, queue, limit)
            except OutOfMemoryError as error:
                cause = error.__cause__ or error
                continue
            if block is not None:
                if size >= _TRIM_AT_ONCE:
                    block.finalizer = finalizer(self._release_unused)
                if self._cached > self._least_limit:
                    self._trim()
                return block
        raise self._out_of_memory(nbytes) from cause

    def _lease(self, size: int, queue: Queue, limit: int) -> Block | None:
        with self._lock:
            self._begin_change()
            if self._in_use + size > limit:
                return None
            if (cached := self._pick(size, queue)) is not None:
                block = Block(cached.memory, size, cached.uses and {f.queue: f for f in cached.pending()})
            elif self._in_use + self._cached + size > limit:
                return None
            else:
                with self._driver.driving(LaunchError, "allocating memory"):
                    block = Block(self._driver.runtime.allocate(size), size)
                self._adapt_to_miss(size)
            lease = Lease(block, self._returned.append)
            lease.memory, lease.size, lease.uses = block.memory, size, block.uses
            self._live[lease] = None
            if cached is not None:
                self._uncache(cached)
            self._in_use += size
            if self._in_use > self._peak:
                self._peak = max(self._peak, self._in_use - self.spares.nbytes())
            self._allocations += 1
            self._changing = False
            return block

    def _pick(self, size: int, queue: Queue) -> Lease | None:
        free = self._free_lists.get(size)
        if not free:
            return None
        for lease in free[: -_MOST_BUSY_CACHED - 1 : -1]:  # the newest is likeliest to be in a hardware cache
            uses = lease.uses
            if len(uses) == (queue in uses) or all(fence.queue is queue for fence in lease.pending()):
                return lease
        if free[0].is_idle() or (len(free) >= _MOST_BUSY_CACHED and not queue.inline):
            return free[0]
        return None

    def _adapt_to_miss(self, size: int) -> None:
        """Grow the cache when the program comes back for a size that was evicted. A new size shrinks it."""
        if self._evicted[size]:
            self._evicted[size] -= 1
            self._extra_cache = min(self._extra_cache + size, self._ceiling)
        else:
            self._extra_cache = max(self._extra_cache - size, 0)

    def _over_limit(self) -> Lease | None:
        """Return the oldest cached memory, if more is cached than the program has shown a use for."""
        if self._cached <= self._least_limit:
            return None
        eighth = self._total >> 3
        wanted = min(max(2 * self._peak, _CACHE_FLOOR), eighth) + self._extra_cache
        if self._cached <= min(wanted, max(self._ceiling - self._in_use, eighth)):
            return None
        return next(iter(self._cache))

    def borrow(self, memory: Any, size: int, owner: object) -> Block:
        """Return a block over someone else's memory. `owner` is kept until the work on it has ended."""
        block = Block(memory, size)
        lease = Lease(block, self._returned.append)
        lease.memory, lease.uses, lease.owner = memory, block.uses, owner
        self._shared.add(lease)
        block.shared, block.finalizer = True, finalizer(self._release_unused)
        return block

    def share(self, block: Block) -> None:
        """Never reuse or release a block's memory, because another library may hold it."""
        self._shared.update(_leases_of(block))
        block.shared = True

    def count_as_cached(self, block: Block) -> None:
        """Keep a live block that only a cache holds out of the user's statistics."""
        with self._lock:
            self._constants.update(_leases_of(block))
            self._allocations -= 1

    def give_back(self, block: Block) -> None:
        """Take a block back although references to it may remain."""
        self._returned.extend(_leases_of(block))

    def _release_unused(self) -> None:
        """This is a finalizer, which may run while its thread holds any lock, so it waits for nothing."""
        acquired: list[bool] = []
        try:
            # One C call both takes the lock and notes that it did, so Ctrl-C can't land between the two.
            acquired.extend(map(self._lock.acquire, [False]))
            if acquired[0] and self._driver.closed is None:
                self._begin_change(poll=False)
                while (oldest := self._over_limit()) is not None and not oldest.pending():
                    self._evict(oldest)
                self._changing = False
        finally:
            if acquired == [True]:
                self._lock.release()

    def _begin_change(self, *, poll: bool = True) -> None:
        """Bring the records up to date. The caller holds the lock, and clears `_changing` when it is done."""
        if self._changing:
            self._recount()
        self._changing = True
        while self._returned:
            lease = self._returned[0]  # it stays there until it is dealt with, in case of Ctrl-C
            if (shared := lease in self._shared) and lease.pending():
                self._shared_until_idle.add(lease)
            if lease in self._live:
                if not shared:
                    self._cache[lease] = None
                    self._free_lists.setdefault(lease.size, []).append(lease)
                    self._cached += lease.size
                self._constants.discard(lease)
                del self._live[lease]
                self._in_use -= lease.size
            if shared and lease not in self._shared_until_idle:
                self._shared.discard(lease)
            self._returned.popleft()
        if self._shared_until_idle:
            idle = {s for s in self._shared_until_idle if not s.pending() or (poll and s.is_idle())}
            self._shared -= idle
            self._shared_until_idle -= idle

    def _recount(self) -> None:
        # Memory enters one record before it leaves the other. If it is in both, it is live.
        live = {id(lease.memory) for lease in self._live}
        self._cache = {lease: None for lease in self._cache if id(lease.memory) not in live}
        self._free_lists = {}
        for lease in self._cache:
            self._free_lists.setdefault(lease.size, []).append(lease)
        self._in_use = sum(lease.size for lease in self._live)
        self._cached = sum(lease.size for lease in self._cache)

    def _uncache(self, lease: Lease) -> None:
        del self._cache[lease]
        free = self._free_lists[lease.size]
        if free[-1] is lease:
            free.pop()
        else:
            free.remove(lease)
        if not free:
            del self._free_lists[lease.size]
        self._cached -= lease.size

    def _release(self, lease: Lease) -> None:
        memory, lease.memory = lease.memory, None
        if (block := lease()) is not None:
            block.memory = None
        if lease not in self._shared and self._driver.loss is None:
            with self._driver.driving(LaunchError, "releasing memory"):
                self._driver.runtime.release(memory)

    def _evict(self, lease: Lease) -> None:
        self._uncache(lease)
        self._evicted[lease.size] += 1
        self._release(lease)

    def _evict_when_idle(self, lease: Lease) -> bool:
        """Return whether the memory has left the cache."""
        if on_worker.get() and lease.pending():
            return False
        lease.wait_until_idle()  # without the lock, so that other threads can go on
        with self._lock:
            self._begin_change()
            if lease in self._cache:
                self._evict(lease)
            self._changing = False
        return True

    def _trim(self) -> None:
        while True:
            with self._lock:
                oldest = None if self._changing else self._over_limit()
            if oldest is None or not self._evict_when_idle(oldest):
                return

    def empty(self) -> None:
        """Hand all cached memory back to the driver."""
        self._driver.constants.clear()
        self.spares.clear()
        with self._lock:
            self._begin_change()
            cached, self._changing = list(self._cache), False
        for lease in cached:
            self._evict_when_idle(lease)
        self._evicted.clear()
        self._extra_cache = 0

    def close(self) -> None:
        """Release live blocks too. All work has ended."""
        self.empty()
        with self._lock:
            live, self._live, self._in_use = self._live, {}, 0
            for lease in live:
                self._release(lease)
            self._shared.clear()

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def stats(self) -> MemoryStats:
        self.spares.clear()
        with self._lock:
            self._begin_change()
            self._changing = False
            self._peak = max(self._peak, self._in_use)
            made = self._allocations + self.spares.count_reuses()
            held = sum(lease.size for lease in self._constants)
            active = len(self._live) - len(self._constants)
            counts = self._in_use - held, self._cached + held, self._peak, made, active
        with self._driver.driving(LaunchError, "reading the free memory"):
            return MemoryStats(self._total, self._driver.runtime.memory(), *counts)

    def _out_of_memory(self, nbytes: int) -> OutOfMemoryError:
        limit = settings.pool_limit
        if nbytes > self._largest:
            why = f"one allocation can have at most {self._largest:,}"
        elif limit is not None:
            why = f"{self._in_use:,} are in use, and pool_limit is {limit:,}"
        else:
            why = f"{self._in_use:,} of {self._total:,} are in use"
        return OutOfMemoryError(
            f"{self._driver.id} has no room for {nbytes:,} bytes: {why}. "
            "Free some arrays, or work in smaller pieces."
        )
