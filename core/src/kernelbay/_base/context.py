"""What the enclosing `with` blocks have chosen, for this thread or asyncio task."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from kernelbay._base.settings import Fallback, default_spec, settings


class Scope(NamedTuple):
    """Part of every call's signature, so equal scopes share their plans."""

    spec: str
    fallback: Fallback | None
    named: bool = True
    """False where the core set `spec`, for the parts of a call that named no device."""
    dry_run: frozenset[str] | None = None
    """Set while `explain` runs a function as far as its first op. It names the ops that don't count."""
    replaces: Literal["plainly", "waiting"] | None = None
    """Set for the calls of `kb.accelerate`, whose plans note their device."""


class StreamScope(NamedTuple):
    queue: Any
    outer: "StreamScope | None"
    outer_scope: Scope | None
    on_exit: Sequence[Callable[[], None]] = ()


scope: ContextVar[Scope | None] = ContextVar("kernelbay_scope", default=None)
stream_scope: ContextVar[StreamScope | None] = ContextVar("kernelbay_stream", default=None)
recording: ContextVar[Any] = ContextVar("kernelbay_recording", default=None)
"""The `Recording` of the function that is being traced."""


def within(spec: str, fallback: Fallback | None = None, *, named: bool = True) -> Scope:
    """Return the scope for a block that is nested in the current one."""
    outer = scope.get()
    return Scope(
        spec, fallback or (outer.fallback if outer else None), named, outer.dry_run if outer else None
    )


def ambient_spec() -> str:
    """Return the spec that holds when neither `device=` nor an Array says where to run."""
    current = scope.get()
    return current.spec if current is not None else default_spec()


def fallback_policy() -> Fallback:
    current = scope.get()
    return (current.fallback if current else None) or settings.fallback
