"""Answers one call of a replaced function: by the replacement, by the original, or by both."""

import copy
import functools
import sys
import time
from collections.abc import Callable
from itertools import permutations
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from kernelbay._base import compiles
from kernelbay._base.cached import cached_property
from kernelbay._base.context import Scope, fallback_policy, scope
from kernelbay._base.settings import default_spec
from kernelbay._bridges.acceleration import tallies, worth
from kernelbay._bridges.acceleration.arguments import Parameters, unusual_dtype
from kernelbay._bridges.acceleration.comparison import compare
from kernelbay._bridges.acceleration.frames import unseen, without_own_frames
from kernelbay._bridges.acceleration.tallies import Comparison, count, described
from kernelbay._contract.replacements import Arguments, Replacement

_clock = time.perf_counter


class State:
    verifies = False
    own_packages: frozenset[str] = frozenset()


class _Accepted(NamedTuple):
    arguments: Arguments
    remark: str | None
    corrects: bool = False
    """Whether the original is known to be wrong for such a call."""


class _Answer(NamedTuple):
    result: Any
    device: str
    seconds: float
    stood_in: bool


class Replaced:
    """An original, and the function that takes its place."""

    def __init__(self, replacement: Replacement, original: Callable[..., Any]) -> None:
        self.replacement, self.original = replacement, original
        self.name = f"{replacement.module}.{replacement.name}"

        @functools.wraps(original)
        @unseen
        def function(*args: Any, **kwargs: Any) -> Any:
            start, reason = _clock(), None
            try:
                if tallies.running and not _is_ours(sys._getframe().f_back):
                    verdict = self._judge(args, kwargs)
                    outcome = verdict if isinstance(verdict, str) else self._replace(verdict, args, kwargs)
                    if not isinstance(outcome, str):
                        return outcome.result
                    reason = outcome
                return original(*args, **kwargs)
            except BaseException as error:
                error.__traceback__ = without_own_frames(error.__traceback__)
                raise
            finally:
                if reason is not None:
                    count((self.name, None, reason), _clock() - start)

        # Pickled by this name, it is the original in a process that is not accelerated.
        function.__module__, function.__qualname__ = replacement.module, replacement.name
        self.function = function

    @cached_property
    def _parameters(self) -> Parameters:
        return Parameters(self.replacement.function, self.original)

    def _judge(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Accepted | str:
        """Accept a call, or return the reason to leave it to the original."""
        replacement = self.replacement
        try:
            if isinstance(arguments := self._parameters.bind(args, kwargs), str):
                return arguments
            if replacement.fault and (fault := replacement.fault(arguments)):
                remark = f"the original can be wrong here: {fault}"
                return unusual_dtype(arguments) or _Accepted(arguments, remark, corrects=True)
            seconds = replacement.seconds(arguments)
            if (small := worth.too_small(replacement, arguments, seconds)) and not State.verifies:
                return small
            obstacle = unusual_dtype(arguments) or (replacement.obstacle and replacement.obstacle(arguments))
        except Exception as error:
            return f"its arguments were not understood ({described(error)})"
        if obstacle:
            return obstacle
        if (small := small or worth.too_early(seconds)) and not State.verifies:
            return small
        return _Accepted(arguments, small and "too small to gain, so it ran only to be verified")

    @unseen
    def _replace(self, accepted: _Accepted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Answer | str:
        """Return the replacement's answer, or the reason why it has none."""
        verifies, comparison, saved = State.verifies, None, []
        try:
            saved = [(x, x.copy()) for x in _overlapping(_arrays(args, kwargs))]
            if verifies:
                copies = copy.deepcopy((args, kwargs))
                self._run(accepted, *copy.deepcopy(copies))  # so that no compiler is timed
            answer = self._run(accepted, args, kwargs)
        except (Exception, compiles.StandInRefused) as error:
            for x, values in saved:  # the original needs the input that may have been half overwritten
                x[...] = values
            if isinstance(error, compiles.StandInRefused):
                return "its kernel was not ready yet"
            if accepted.corrects and isinstance(error, ValueError):  # the original may crash on such a call
                raise
            return f"the replacement raised {described(error)}"
        remark = accepted.remark or (
            "a stand-in answered until the kernel was ready" if answer.stood_in else None
        )
        if verifies:
            comparison, failure = self._verify(answer.result, accepted.arguments, (args, kwargs), copies)
            remark = remark if accepted.corrects else failure or remark
        count((self.name, answer.device, remark), answer.seconds, comparison)
        return answer

    @unseen
    def _run(self, accepted: _Accepted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Answer:
        # Comparing the original with a stand-in, which is often the original, would prove nothing.
        call = compiles.Replacing(waits=State.verifies, has_original=not accepted.corrects, devices=set())
        outer, outer_call = scope.get(), compiles.replacing.get()
        try:
            compiles.replacing.set(call)
            own = outer or Scope(default_spec(), None)
            fallback = fallback_policy()
            if fallback == "warn":  # the program expects no warning, and the original is a silent fallback
                fallback = "allow" if accepted.corrects else "error"
            scope.set(own._replace(fallback=fallback, replaces="waiting" if call.waits else "plainly"))
            start, stand_ins = _clock(), compiles.this_thread.stand_ins
            result = self.replacement.function(*args, **kwargs)
            device = ", ".join(sorted(call.devices)) or "the host"
            return _Answer(result, device, _clock() - start, compiles.this_thread.stand_ins != stand_ins)
        finally:
            scope.set(outer)
            compiles.replacing.set(outer_call)

    @unseen
    def _verify(
        self, ours: Any, arguments: Arguments, given: Any, copies: Any
    ) -> tuple[Comparison, str | None]:
        """Run the original on `copies` of the arguments, and compare what both returned and changed."""
        replacement, start = self.replacement, _clock()
        try:
            magnitude = float(replacement.magnitude(arguments)) if replacement.magnitude else 0.0
            start = _clock()
            theirs = self.original(*copies[0], **copies[1])
            seconds = _clock() - start
            both = ((ours, _arrays(*given)), (theirs, _arrays(*copies)))
            return Comparison(seconds, *compare(*both, replacement.tolerance, magnitude)), None
        except Exception as error:
            return Comparison(_clock() - start, np.inf, False), f"verifying raised {described(error)}"


def _is_ours(caller: FrameType | None) -> bool:
    """Host versions and references call the originals by their public names, and must reach them."""
    name = caller and caller.f_globals.get("__name__")  # what `atexit` calls has no caller
    return str(name).partition(".")[0] in State.own_packages


def _arrays(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return [x for x in (*args, *kwargs.values()) if isinstance(x, np.ndarray)]


def _is_writable(x: Any) -> bool:
    """For a result of `np.broadcast_arrays`, `flags.writeable` would warn."""
    return not x.__array_interface__["data"][1]


def _overlapping(arrays: list[Any]) -> list[Any]:
    """Return the arrays that a call may write to while it reads them under another name."""
    pairs = permutations(arrays, 2)
    return list(
        {id(x): x for x, other in pairs if np.may_share_memory(x, other) and _is_writable(x)}.values()
    )
