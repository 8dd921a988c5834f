"""Kernelbay beside CuPy and PyTorch on a CUDA or ROCm card: `make bench-gpu`.

All three work on data that is already on the card, except in the last rows, and each timing ends when
the card is idle. PyTorch sits out if it is missing or has no GPU.
"""

import argparse
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cupy
import numpy as np
from cupyx.scipy import ndimage

import kernelbay as kb
import kernelbay_array_api as xp
from timing import race, show
from whole_function_cases import layer_norm, potential, reaction_diffusion

PEERS = ("CuPy", "PyTorch")


@dataclass(frozen=True)
class Row:
    name: str
    runners: dict[str, Callable[[], object]]
    repeat: int = 10


def load_torch():
    try:
        import torch
    except ImportError:
        return None
    torch.backends.cudnn.allow_tf32 = False  # or it would compute less precisely than the others
    torch.backends.cudnn.benchmark = True
    return torch if torch.cuda.is_available() else None


def filter_row(name: str, image: np.ndarray, weights: np.ndarray, device: kb.Device, torch) -> Row:
    # Zeros beyond the edge are the one mode that PyTorch has without a padded copy.
    ours = kb.asarray(image, device=device)
    theirs = cupy.asarray(image), cupy.asarray(weights)
    runners = {
        "Kernelbay": lambda: kb.correlate(ours, weights, mode="constant"),
        "CuPy": lambda: ndimage.correlate(*theirs, mode="constant"),
    }
    if torch:
        tensors = [torch.from_numpy(values)[None, None].cuda() for values in (image, weights)]
        convolve = getattr(torch.nn.functional, f"conv{image.ndim}d")
        runners["PyTorch"] = lambda: convolve(*tensors, padding="same")[0, 0]
    return Row(name, runners)


def op_row(name: str, op: str, operands: list[np.ndarray], device: kb.Device, torch, repeat=10) -> Row:
    def runner(library, upload):
        function = getattr(library.fft if "fft" in op and library is not kb else library, op)
        arrays = [upload(values) for values in operands]
        return lambda: function(*arrays)

    runners = {
        "Kernelbay": runner(kb, lambda values: kb.asarray(values, device=device)),
        "CuPy": runner(cupy, cupy.asarray),
    }
    if torch:
        runners["PyTorch"] = runner(torch, lambda values: torch.from_numpy(values).cuda())
    return Row(name, runners, repeat)


def fused_row(function: Callable, operands: list[np.ndarray], device: kb.Device) -> Row:
    """CuPy runs the same code op by op."""
    fused = kb.fuse(functools.partial(function, xp))
    ours, theirs = [kb.asarray(x, device=device) for x in operands], [cupy.asarray(x) for x in operands]
    runners = {"Kernelbay": lambda: fused(*ours), "CuPy": lambda: function(cupy, *theirs)}
    return Row(f"fused {function.__name__} {'x'.join(map(str, operands[0].shape))}", runners)


def rows(side: int, device: kb.Device, torch) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    image = rng.random((side, side), np.float32)
    for width in (3, 7, 15):
        weights = rng.random((width, width), np.float32)
        yield filter_row(f"correlate {side}x{side}, {width}x{width}", image, weights, device, torch)
    bell = np.exp(-(np.linspace(-2, 2, 15) ** 2))
    gaussian = np.outer(bell, bell).astype(np.float32)
    yield filter_row(f"correlate {side}x{side}, Gaussian 15x15", image, gaussian, device, torch)
    edge = max(side // 16, 8)
    volume, cube = rng.random((edge,) * 3, np.float32), rng.random((3,) * 3, np.float32)
    yield filter_row(f"correlate {edge}x{edge}x{edge}, 3x3x3", volume, cube, device, torch)

    yield op_row(f"add {side}x{side}", "add", [image, image[::-1].copy()], device, torch)
    yield op_row(f"add a row to {side}x{side}", "add", [image, image[0]], device, torch)
    yield op_row(f"exp {side}x{side}", "exp", [image], device, torch)
    half = image[: side // 2, : side // 2].copy()
    yield op_row(f"matmul {side // 2}x{side // 2}", "matmul", [half, half], device, torch)
    for op, values in (("fftn", image.astype(np.complex64)), ("rfftn", image)):
        yield op_row(f"{op} {side}x{side}", op, [values - values.mean()], device, torch)
    yield op_row("add 16 (a call's cost)", "add", [image[0, :16]] * 2, device, torch, repeat=200)
    yield fused_row(reaction_diffusion, [image, image[::-1].copy()], device)
    yield fused_row(layer_norm, [image, image[::-1].copy(), image[0], image[1]], device)
    yield fused_row(potential, [image[:, :3].copy(), image[0]], device)

    runners = {
        "Kernelbay": lambda: kb.asarray(image, device=device).numpy(),
        "CuPy": lambda: cupy.asarray(image).get(),
    }
    if torch:
        runners["PyTorch"] = lambda: torch.from_numpy(image).cuda().cpu()
    yield Row(f"upload and download {side}x{side}", runners, repeat=1)


def on_host(result) -> np.ndarray:
    if isinstance(result, tuple):
        return np.stack([on_host(each) for each in result])
    if isinstance(result, cupy.ndarray):
        return result.get()
    return np.asarray(result.cpu() if hasattr(result, "cpu") else result)


def measure(row: Row, device: kb.Device, rounds: int) -> list[object]:
    ours, *others = (on_host(run()) for run in row.runners.values())
    for theirs in others:
        np.testing.assert_allclose(
            ours, theirs, rtol=1e-4, atol=1e-5 * np.abs(theirs).max(), err_msg=row.name
        )

    def batch(run: Callable[[], object]) -> Callable[[], None]:
        def timed() -> None:
            for _ in range(row.repeat):
                run()
            cupy.cuda.runtime.deviceSynchronize()

        return timed

    seconds = race({name: batch(run) for name, run in row.runners.items()}, rounds=rounds)
    device.synchronize()
    ratios = [seconds[peer] / seconds["Kernelbay"] if peer in seconds else None for peer in PEERS]
    return [row.name, seconds["Kernelbay"] / row.repeat * 1e6, *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=4096, help="of the square float32 image")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    device, torch = kb.device("cuda:0,rocm:0"), load_torch()
    show(
        f"{device.name}, CuPy {cupy.__version__}, PyTorch {torch.__version__ if torch else 'left out'}. "
        "A ratio above 1 means that Kernelbay is faster.",
        ["float32", "Kernelbay, microseconds", *(f"{peer} / Kernelbay" for peer in PEERS)],
        [measure(row, device, options.rounds) for row in rows(options.side, device, torch)],
    )


if __name__ == "__main__":
    main()
