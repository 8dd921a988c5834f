"""`kb.scipy_fft`, which speaks the protocol of `scipy.fft.set_backend`. It never imports SciPy."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from kernelbay._dispatch.arguments import array_or_lazy
from kernelbay._execution.operands import ArrayBase, is_lazy
from kernelbay._ops import fourier

_inside: ContextVar[bool] = ContextVar("kernelbay_scipy_fft", default=False)
"""A kernel may itself call `scipy.fft`, which must not lead back here."""


def _along_one(transform: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return transform(x, n=n, axis=axis, norm=norm)

    return function


def _along_several(transform: Callable[..., Any], usual: tuple[int, ...] | None) -> Callable[..., Any]:
    def function(
        x: Any,
        s: Any = None,
        axes: Any = usual,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Any:
        return transform(x, s=s, axes=axes, norm=norm)

    return function


TRANSFORMS = {
    name + suffix: function
    for name in ("fft", "ifft", "rfft", "irfft")
    for suffix, function in (
        ("", _along_one(getattr(fourier, name))),
        ("2", _along_several(getattr(fourier, f"{name}n"), (-2, -1))),
        ("n", _along_several(getattr(fourier, f"{name}n"), None)),
    )
}
"""They have SciPy's names, and its signatures but for `plan`. `overwrite_x` only permits, and threads are
the device's business."""


class ScipyBackend:
    """Runs SciPy's Fourier transforms on Kernelbay: `with scipy.fft.set_backend(kb.scipy_fft): ...`

    What Kernelbay lacks, such as cosine transforms and long doubles, is left to SciPy's next backend.

    >>> import scipy.fft
    >>> with scipy.fft.set_backend(kb.scipy_fft):
    ...     scipy.fft.fft([3, 1])
    array([4.+0.j, 2.+0.j])
    """

    __ua_domain__ = "numpy.scipy.fft"

    def __ua_function__(self, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        transform, options = TRANSFORMS.get(method.__name__), dict(kwargs)
        if transform is None or _inside.get() or options.pop("plan", None) is not None:
            return NotImplemented
        x, *rest = args or [options.pop("x")]
        token = _inside.set(True)
        try:
            x = array_or_lazy(x)
            return transform(x, *rest, **options)
        except (TypeError, ValueError):
            # SciPy may take what NumPy's rules refuse, and else raises the error that its callers expect.
            if isinstance(x, ArrayBase) or is_lazy(x):
                raise
            return NotImplemented
        finally:
            _inside.reset(token)

    def __reduce__(self) -> str:
        return "scipy_fft"

    def __repr__(self) -> str:
        return "<kernelbay.scipy_fft, a backend for scipy.fft.set_backend>"


scipy_fft = ScipyBackend()
