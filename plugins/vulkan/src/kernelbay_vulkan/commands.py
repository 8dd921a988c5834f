"""The device's one queue, which every stream shares."""

import threading
import time
from collections.abc import Callable
from typing import Any

import slangpy as spy

from kernelbay import DeviceClosedError

# While the device is busy, commands are gathered, because each submission holds megabytes for its arguments
# until it ends. A producer that gets too far ahead waits, so that it can't fill the host's memory.
_BATCH, _MOST_PENDING = 64, 16
_SPIN_SECONDS = 3e-4


class CommandQueue:
    """Runs commands in order. slangpy's own waits hold the GIL and ignore Ctrl-C, so these poll."""

    def __init__(self, gpu: spy.Device, label: str) -> None:
        self._gpu, self._label = gpu, label
        self._lock = threading.RLock()
        self._encoder: spy.CommandEncoder | None = None
        self._gathered = self._submitted = 0

    def add(self, encode: Callable[[spy.CommandEncoder], Any], *, submit: bool = False) -> int:
        """Queue what `encode` writes, and return the number of the last submission."""
        with self._lock:
            if self._encoder is None:
                self._encoder, self._gathered = self._gpu.create_command_encoder(), 0
            self._encoder.global_barrier()  # slangpy can't see what a kernel's pointers touch
            encode(self._encoder)
            self._gathered += 1
            if submit or self._gathered >= _BATCH or self.is_done(self._submitted):
                self.wait(max(self._submitted - _MOST_PENDING, 0))
                self._submit(self._encoder)
            return self._submitted

    def _submit(self, encoder: spy.CommandEncoder) -> None:
        # Ctrl-C can strike after any call from Python, and would lose a batch that was finished but not yet
        # submitted. `map` makes both calls as one.
        submissions = map(self._gpu.submit_command_buffer, map(spy.CommandEncoder.finish, [encoder]))
        try:
            self._encoder = None
            (self._submitted,) = submissions
        except RuntimeError as error:
            raise self._lost() from error

    def is_done(self, submission: int) -> bool:
        try:
            return bool(self._gpu.is_submit_finished(submission))
        except RuntimeError as error:
            raise self._lost() from error

    def wait(self, submission: int) -> None:
        start = time.perf_counter()
        while not self.is_done(submission):
            waited = time.perf_counter() - start
            time.sleep(0 if waited < _SPIN_SECONDS else min(waited / 32, 0.005))

    def _lost(self) -> DeviceClosedError:
        return DeviceClosedError(
            f"The Vulkan driver has lost {self._label}, or work that was queued on it. A kernel may have "
            "left its arrays, or run for longer than the driver allows. Restart the process."
        )
