"""What is noted, besides the nodes, while one function is traced."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

from kernelbay._base.context import recording, scope
from kernelbay._base.dtypes import DType
from kernelbay._graph.nodes import Node

MOST_OPERATIONS = 10_000
"""Of one traced function. Tracing this many takes about a second, so a runaway loop is soon stopped."""

_LIBRARIES = ("kernelbay", "numpy", "scipy", "contextlib")


class Untraceable(TypeError):
    """The traced function did what can't be recorded. The message goes on from "the function can't"."""


# These two are no `Exception`s, so that they pass through the function's own `except` clauses.


class NeedsShapes(BaseException):
    """The function is not a formula, but was traced as one so far."""


class NeedsValues(BaseException):
    """The function must be traced again, with the numbers themselves at the positions in `args`."""


class IndexCheck(NamedTuple):
    indices: Any
    """The position of an argument, or the nodes of the least and the greatest index."""
    length: int
    axis: int | None


class Recording:
    def __init__(
        self, name: str, array_type: Any, *, is_fused: bool, has_shapes: bool = True, device: Any = None
    ) -> None:
        self.name, self.has_shapes = name, has_shapes
        self.array_type = array_type
        """`Placeholder`, which the modules that it uses can't import."""
        self.is_fused = is_fused
        """If not, it is a composition, which is later run on real Arrays."""
        self._find_device = device
        self.used_shapes = False
        """Until then, what has been recorded holds for all shapes."""
        self.used_device = False
        self.assumed_formula = False
        """Whether a write has followed the rules of a formula, where those of NumPy differ."""
        self.operations = 0
        self.pins: list[Any] = []
        """The expressions of the numbers whose values the function has seen."""
        self.pinned_at = ""
        self.checks: list[IndexCheck] = []
        self.leaves: dict[object, Node] = {}
        """The nodes of its numbers and its captured arrays, so that each is one input."""
        self._scope: object = scope.get()

    def need_shapes(self) -> None:
        if not self.has_shapes or (self.assumed_formula and self.is_fused):
            raise NeedsShapes
        self.used_shapes = True

    def device(self) -> Any:
        """Return the device that the function's arrays claim to be on. The trace then holds only there."""
        if self._find_device is None:
            raise AttributeError("device")
        self.used_device = True
        return self._find_device()

    def count_operation(self) -> None:
        self.operations += 1
        if self.operations > MOST_OPERATIONS:
            refuse(f"take more than {MOST_OPERATIONS:,} operations", "Fuse a loop's body, and not the loop.")

    def pin(self, expression: Any) -> Any:
        """Return a number's value, and make the trace hold only for that."""
        self.pins.append(expression)
        if type(expression.value) is not bool and not self.pinned_at:
            self.pinned_at = _users_line()
        return expression.value

    def makes_arrays(self) -> bool:
        """Say whether a new array is a placeholder. A real call, as on captured arrays, has its own scope."""
        return self.is_fused and scope.get() is self._scope

    def lift(self, x: Any, dtype: DType | None = None) -> Any:
        """Return an array, a number or a sequence of them as a placeholder. One is returned as it is."""
        return self.array_type._lifted(x, dtype)


def current() -> Recording:
    found: Recording | None = recording.get()
    if found is None:
        raise TypeError(
            "this value was kept from inside a fused function, where it only stood for data. "
            "Return it from the function instead."
        )
    return found


def refuse(what: str, instead: str) -> NoReturn:
    raise Untraceable(f"{what}. {instead}")


@contextmanager
def tracing(notes: Recording) -> Iterator[Recording]:
    """Record the block, and name the function and its line in the error for what can't be recorded."""
    token = recording.set(notes)
    try:
        yield notes
    except (Untraceable, ValueError) as error:
        # NumPy turns it into a ValueError when it is to store a placeholder as an element.
        if not isinstance(cause := error if isinstance(error, Untraceable) else error.__cause__, Untraceable):
            raise
        subject = f"the fused function {notes.name}" if notes.is_fused else f"the composition of {notes.name}"
        line = _users_line(error)
        raise TypeError(f"{subject} can't {cause}{line}").with_traceback(error.__traceback__) from None
    finally:
        recording.reset(token)
        notes._scope = notes  # a task that the function started has a copy of this context


def _users_line(error: Exception | None = None) -> str:
    """Describe the innermost line, of an error or of this call, outside Kernelbay and its libraries."""
    import linecache
    import traceback

    frames = list(traceback.walk_tb(error.__traceback__))[::-1] if error else traceback.walk_stack(None)
    for frame, number in frames:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _LIBRARIES and not package.startswith("kernelbay_"):
            path = frame.f_code.co_filename
            return f'\n  File "{path}", line {number}\n    {linecache.getline(path, number).strip()}'.rstrip()
    return ""
