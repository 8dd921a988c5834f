"""What a plugin says about a function of another library that it can speed up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Arguments: TypeAlias = dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Replacement:
    """A function that `kb.accelerate` puts in the place of another library's.

    `seconds`, `obstacle`, `fault` and `magnitude` get a dict of a call's arguments by name, with the
    defaults filled in. If any of them or `function` raises an exception, the original answers the call.

    >>> from kernelbay.plugin import Replacement
    >>> replacement = Replacement(
    ...     module="scipy.special",
    ...     name="softmax",
    ...     function=lambda x, axis=None: kb.softmax(x, axis=axis),
    ...     seconds=lambda arguments: 1e-8 * np.size(arguments["x"]),
    ...     tolerance={"float32": 1e-5, "float64": 1e-14},
    ... )
    """

    module: str
    """The module from which programs import the original. It is never imported for them."""
    name: str
    function: Callable[..., Any]
    """Takes the original's arguments, and returns what the original would."""
    seconds: Callable[[Arguments], float]
    """Estimates the original's time. Every call asks, so this should take only a microsecond or two."""
    obstacle: Callable[[Arguments], str | None] | None = None
    """Says why `function` can't answer exactly as the original would. Small calls don't ask."""
    fault: Callable[[Arguments], str | None] | None = None
    """Says how the original gets this call wrong. `function` then answers, whatever the other fields say."""
    tolerance: Mapping[str, float] = field(default_factory=dict)
    """By the name of a float dtype, the difference allowed as a share of the largest magnitude."""
    magnitude: Callable[[Arguments], float] | None = None
    """Gives the magnitude that rounding is relative to, for results that can be far smaller than that."""
