"""What `kb.configure` and the environment variables set."""

import math
import os
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, cast

from kernelbay._base.compiles import replacing, stand_ins_allowed

Fallback: TypeAlias = Literal["error", "warn", "allow"]
CompileMode: TypeAlias = Literal["auto", "background", "wait"]

VARIABLES = [
    f"KERNELBAY_{name}"
    for name in ("DEVICE", "DISABLE", "CACHE_DIR", "COMPILE", "LEARN", "PROBE", "PROBE_TIMEOUT")
]
"""Those that the core reads. Setting one that neither it nor a plugin reads gets a warning."""
_DEFAULT_PROBE_TIMEOUT = 20.0
_SEPARATORS = str.maketrans(dict.fromkeys(",;'\"[]()", " "))


@dataclass
class Settings:
    fallback: Fallback = "error"
    compile: CompileMode | None = None
    """`None` leaves it to KERNELBAY_COMPILE."""
    waiters: tuple[object, ...] = ()
    """The tools that are timing or checking kernels now, during which every call waits."""
    prefer: tuple[str, ...] = ()
    pool_limit: int | None = None
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By plugin name."""


settings = Settings()


def plugin_options(name: str) -> dict[str, Any]:
    """Return a copy of the options that `kb.configure` has set for a plugin. This opens no device."""
    return dict(settings.options.get(name, {}))


def check_fallback(policy: Any) -> Fallback | None:
    if policy not in (None, "error", "warn", "allow"):
        raise ValueError(f"fallback must be 'error', 'warn' or 'allow', not {policy!r}")
    checked: Fallback | None = policy
    return checked


def check_compile_mode(mode: Any, source: str = "compile") -> CompileMode | None:
    if mode is not None and (not isinstance(mode, str) or mode not in ("auto", "background", "wait")):
        raise ValueError(f"{source} must be 'auto', 'background' or 'wait', not {mode!r}")
    return cast("CompileMode | None", mode)


def compile_mode() -> CompileMode:
    """Return what a call does when its kernel isn't compiled yet."""
    if settings.waiters or ((call := replacing.get()) is not None and call.waits):
        return "wait"
    text = os.environ.get("KERNELBAY_COMPILE", "").strip().lower()
    return settings.compile or check_compile_mode(text or None, "KERNELBAY_COMPILE") or "auto"


def allows_stand_in(*, named: bool) -> bool:
    """Say whether a route that rounds differently may answer while a call's kernel is compiled."""
    mode = compile_mode()
    return mode == "background" or (mode == "auto" and (not named or stand_ins_allowed.get()))


def learns() -> bool:
    """Say whether automatic placement times its calls, and goes by those times."""
    text = os.environ.get("KERNELBAY_LEARN", "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"KERNELBAY_LEARN must be 0, 1 or unset, not {text!r}")
    return text != "0"


def default_spec() -> str:
    return os.environ.get("KERNELBAY_DEVICE", "").strip() or "auto"


def disabled_plugins() -> list[str]:
    return sorted(os.environ.get("KERNELBAY_DISABLE", "").lower().translate(_SEPARATORS).split())


def probe_inline() -> bool:
    text = os.environ.get("KERNELBAY_PROBE", "").strip().lower()
    if text not in ("", "inline"):
        raise ValueError(f"KERNELBAY_PROBE must be 'inline' or unset, not {text!r}")
    return text == "inline"


def probe_timeout() -> float:
    text = os.environ.get("KERNELBAY_PROBE_TIMEOUT", "").strip()
    try:
        seconds = float(text or _DEFAULT_PROBE_TIMEOUT)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"KERNELBAY_PROBE_TIMEOUT must be a positive number of seconds, not {text!r}")
    return seconds
