"""The launch that a stand-in answers until its kernels have arrived, and that then turns into theirs."""

import contextlib
import functools
import math
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from kernelbay.plugin import Call, Elementwise, Launch, StandIn
from kernelbay_cpu.compiler import jit
from kernelbay_cpu.compiler.code import Compiled
from kernelbay_cpu.compiler.placeholders import NotReady, supplier
from kernelbay_cpu.compiler.source import Variant
from kernelbay_cpu.threads import spans

T = TypeVar("T")

# Importing llvmlite and loading a first kernel takes about this long. Until stand-ins have cost as much, a
# small call neither loads a kernel nor has one compiled.
_LOAD_SECONDS = 0.05
# A call is large if NumPy would take this long, at the rates that its filters and its copies reach.
_LARGE_SECONDS, _BYTES_A_SECOND, _FLOPS_A_SECOND = 0.02, 5e9, 2e9
# A library's stand-in is SciPy or a composition, which its kernel beats by about this factor.
_LIBRARY_FACTOR = 10
# What stand-ins may cost before the program compiles a kernel for itself. Without a child that is the time of
# a usual compile. A child has several times as long, as other work on a busy machine may starve it.
_PATIENCE = {"queued": 20.0, "declined": 2.0, "broken": 0.0, "crashed": math.inf}
# Looking for a kernel's file and for the child takes some 0.2 ms, which is 1% of this.
_POLL_SECONDS = 0.02
# A loop may hold dozens of small calls that each look, which tripled the time of a logistic regression. So a
# small call pauses four times as long each time, up to this factor.
_LONGEST_PAUSE = 32
# Many calls wait for one kernel. Checking its job for each of them took a quarter of a logistic regression's
# time, so for this many polls after one has, the others only look whether its file is there.
_POLLS_A_CHECK = 32

_total_cost = 0.0
_costs: defaultdict[Variant, float] = defaultdict(float)
_queued: dict[Variant, tuple[float, Path]] = {}
"""Of each kernel that the child has to compile, when its job was last checked, and its file."""


def _stand_in_seconds(call: Call, flops: float, *, built_in: bool) -> float:
    return (call.nbytes / _BYTES_A_SECOND + flops / _FLOPS_A_SECOND) * (1 if built_in else _LIBRARY_FACTOR)


def is_large(call: Call, flops: float, *, built_in: bool) -> bool:
    return _stand_in_seconds(call, flops, built_in=built_in) >= _LARGE_SECONDS


def may_load(large: bool) -> bool:
    return large or _total_cost >= _LOAD_SECONDS or "llvmlite.binding" in sys.modules


def _is_still_queued(variant: Variant) -> bool:
    if variant.compiled is not None or variant not in _queued:
        return False
    checked, path = _queued[variant]
    return time.monotonic() - checked < _POLLS_A_CHECK * _POLL_SECONDS and not os.path.exists(path)


class Attempt:
    """One try to prepare and run a kernel without waiting. It lists what that lacks."""

    def __init__(self, large: bool) -> None:
        self._large = large
        self.requests = 0
        self.missing: tuple[Variant, ...] = ()
        self.launch: Launch | None = None

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        token = supplier.set(self.supply)
        try:
            return function(*arguments)
        finally:
            supplier.reset(token)

    def supply(self, variant: Variant) -> Compiled | None:
        self.requests += 1
        looks = may_load(self._large) and not _is_still_queued(variant)
        kernel = variant.load() if looks else variant.compiled
        if kernel is None and variant not in self.missing:
            self.missing += (variant,)
        return kernel


class PendingLaunch:
    """Threads share it without a lock. At worst two of them prepare the same launch."""

    def __init__(
        self,
        call: Call,
        stand_in: StandIn,
        prepare_kernel: Callable[[], Launch],
        prepare_stand_in: Callable[[], Launch | None],
        *,
        large: bool,
        needs_pool: bool,
        saving: float = 1.0,
    ) -> None:
        self._saving, self._call, self._flops = saving, call, stand_in.flops
        self._report, self._large, self._needs_pool = stand_in.report, large, needs_pool
        self._prepare_kernel, self._prepare_stand_in = prepare_kernel, functools.cache(prepare_stand_in)
        self._in_place = len(call.inputs) if isinstance(call.structure, Elementwise) else 0
        self._attempt: Attempt | None = None
        self._next_poll, self._pause = 0.0, 1
        # A partial can be pointed at another function, and forwards to it in C. So whoever holds this launch
        # reaches the kernel at no cost. This list keeps the old function alive in case that is running.
        self._targets: list[Launch] = [self._run]
        self.launch = functools.partial(self._targets[0])

    def start(self) -> Launch:
        """Prepare the kernel now, so that its errors are raised now, and return the launch to use."""
        attempt = self._prepare()
        if attempt.missing and self._prepare_stand_in() is None:
            return self._prepare_kernel()
        if attempt.launch and attempt.requests and not attempt.missing and self._in_place:
            return attempt.launch  # which saves the copy that guards a first launch in place
        return self.launch

    def _become(self, launch: Launch) -> None:
        self._targets.append(launch)
        self.launch.__setstate__((launch, (), None, None))  # type: ignore[attr-defined]  # as `pickle` does

    def _prepare(self) -> Attempt:
        attempt = Attempt(self._large)
        with contextlib.suppress(NotReady):
            attempt.launch = attempt.run(self._prepare_kernel)
        self._attempt = attempt
        return attempt

    def _run(self, *arguments: Any) -> None:
        attempt = self._attempt or (self._prepare() if may_load(self._large) else None)
        while attempt is not None:
            if not attempt.missing and self._try(attempt, arguments):
                return
            if self._prepare_stand_in() is None:
                self._become(self._prepare_kernel())
                self.launch(*arguments)
                return
            attempt = self._prepare() if self._have_arrived(attempt) else None
        self._stand_in(arguments)

    def _try(self, attempt: Attempt, arguments: Sequence[Any]) -> bool:
        """Run the kernel, unless it asks for more as it runs. Returns whether it finished."""
        launch, requests, inputs = attempt.launch, attempt.requests, arguments[1 : self._in_place + 1]
        assert launch is not None
        results = arguments[self._in_place + 1 :] if inputs else ()
        saved = [(out, out.copy()) for out in results if any(np.may_share_memory(x, out) for x in inputs)]
        try:
            attempt.run(launch, *arguments)
        except NotReady:
            for out, values in saved:  # the stand-in needs the input that the kernel had begun to overwrite
                out[...] = values
            return False
        lazy = attempt.requests > requests and not self._in_place
        self._become(self._guarded(attempt, launch) if lazy else launch)
        if attempt.requests:
            self._report(False)
        return True

    def _guarded(self, attempt: Attempt, launch: Launch) -> Launch:
        """A launch that picks kernels by its data, as a filter does by its weights, may yet want more."""
        supply, enter, leave = attempt.supply, supplier.set, supplier.reset

        def run(*arguments: Any) -> None:
            token = enter(supply)
            try:
                launch(*arguments)
                return
            except NotReady:
                self._become(self._targets[0])
            finally:
                leave(token)
            self._run(*arguments)

        return run

    def _have_arrived(self, attempt: Attempt) -> bool:
        if time.monotonic() < self._next_poll:
            return False
        if self._needs_pool:  # which the call may not have got as far as asking for
            attempt.run(spans.pool_kernels)
        missing = attempt.missing
        arrived = sum(map(self._obtain, missing)) == len(missing)  # `all` would queue only the first
        if not arrived:
            self._next_poll = time.monotonic() + _POLL_SECONDS * self._pause
            self._pause = 1 if self._large else min(4 * self._pause, _LONGEST_PAUSE)
        return arrived

    def _obtain(self, variant: Variant) -> bool:
        """Load a kernel, or else see that it gets compiled. Returns whether it is in memory."""
        if _is_still_queued(variant):
            return False
        if variant.load() if may_load(self._large) else variant.compiled:
            return True
        if not (self._large or _total_cost >= _LOAD_SECONDS) or jit.known_problem(wanted=True):
            return False
        from kernelbay_cpu.background import jobs  # a process that finds all its kernels needs none of it

        if (status := jobs.submit(variant)) == "queued" and (path := variant.path):
            _queued[variant] = time.monotonic(), path
        if _costs[variant] < _PATIENCE[status]:
            return False
        try:
            variant.compile()
        except jit.UnavailableError:  # the stand-in is all that there will be
            return False
        return True

    def _stand_in(self, arguments: Sequence[Any]) -> None:
        start = time.perf_counter()
        launch = self._prepare_stand_in()
        assert launch is not None
        try:
            with np.errstate(all="ignore"):  # a kernel warns of nothing
                launch(*arguments)
        except BaseException:  # under `kb.accelerate`, SciPy's own function is about to take as long instead
            self._charge(_stand_in_seconds(self._call, self._flops(), built_in=False))
            raise
        self._report(True)
        self._charge((time.perf_counter() - start) * self._saving)

    def _charge(self, seconds: float) -> None:
        global _total_cost
        missing = self._attempt.missing if self._attempt else ()
        for variant in missing:
            _costs[variant] += seconds / len(missing)
        before, _total_cost = _total_cost, _total_cost + seconds
        if missing and not self._large and before < _LOAD_SECONDS <= _total_cost:
            from kernelbay_cpu.background import jobs

            for variant in missing:  # at once, as this may be the program's last call
                if not variant.is_stored():
                    jobs.submit(variant)
