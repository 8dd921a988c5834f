"""Two simulated devices on a simulated clock. Their figures are made up, to put placement on the spot.

Results are really computed, with NumPy; only the time that they take is simulated.
"""

import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import kernelbay as kb
from kernelbay._registry.inventory import inventory
from kernelbay.plugin import HostRuntime
from support.toy import Toy


@dataclass(frozen=True)
class Model:
    flops: float
    bandwidth: float
    launch: float
    link_latency: float = 0
    link_bandwidth: float = np.inf
    wake: float = 0


HOST = Model(flops=5e10, bandwidth=2e10, launch=3e-6)
CARD = Model(flops=5e12, bandwidth=4e11, launch=2e-5, link_latency=2e-5, link_bandwidth=4e9, wake=0.25)
SLOW_CARD = Model(flops=2e10, bandwidth=1e10, launch=5e-5, link_latency=2e-5, link_bandwidth=6e9)
CARD_MEMORY = 48 << 20


class Clock:
    """`log` has the device of each launch, and `delays` has seconds to add to the next launches."""

    def __init__(self):
        self.now, self.reads, self.log, self.delays = 0.0, 0, [], []

    def read(self):
        self.reads += 1
        return self.now

    def launch(self, device, seconds):
        self.log.append(device)
        self.now += seconds + (self.delays.pop(0) if self.delays else 0)


def backend(name, model, clock, claim=1, **traits):
    class Timed(HostRuntime):
        def __init__(self, device, capabilities, plugin):
            super().__init__(device, capabilities)
            clock.now += model.wake

        def upload(self, stream, target, data):
            clock.now += model.link_latency + data.size / model.link_bandwidth
            super().upload(stream, target, data)

        def download(self, stream, source, out):
            clock.now += model.link_latency + out.size / model.link_bandwidth
            super().download(stream, source, out)

    def timed(function, flops):
        def run(a, b, out):
            nbytes = a.nbytes + b.nbytes + out.nbytes
            clock.launch(name, model.launch + max(flops(a, out) / model.flops, nbytes / model.bandwidth))
            function(a, b, out=out)

        return run

    functions = {
        "add": timed(np.add, lambda a, out: out.size),
        "matmul": timed(np.matmul, lambda a, out: 2 * out.size * a.shape[-1]),
    }
    figures = {"estimated_flops": model.flops * claim, "estimated_bandwidth": model.bandwidth * claim}
    return Toy(name, functions=functions, runtime=Timed, **figures | traits)


@contextmanager
def simulated_machine(card=CARD, *, claim=1, calibrated=True, learns=False, folder=None):
    """Yield the clock of a machine that has only `host:0` and `card:0`, which claims `claim` times its speed.

    The profile and what is learnt are kept in `folder`, or by default in a new one.
    """
    clock = Clock()
    with ExitStack() as stack:
        kb.shutdown()
        stack.callback(kb.shutdown)
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(
            mock.patch("kernelbay._placement.profile.path", return_value=folder / "profile.json")
        )
        stack.enter_context(mock.patch("kernelbay._placement.history.cache_root", return_value=folder))
        for module in "_tools.measuring", "_dispatch.timing", "_dispatch.automatic":
            stack.enter_context(
                mock.patch(f"kernelbay.{module}.time", SimpleNamespace(perf_counter=clock.read))
            )
        stack.enter_context(
            mock.patch.dict(
                "os.environ", KERNELBAY_DISABLE="cpu,cuda,opencl", KERNELBAY_LEARN=str(int(learns))
            )
        )
        kb.shutdown()
        card_traits = {"dtypes": ["float32"], "info": {"kind": "gpu", "total_memory": CARD_MEMORY}}
        for plugin in (
            backend("host", HOST, clock, unified_memory=True),
            backend("card", card, clock, claim, **card_traits),
        ):
            kb.register(plugin, plugin.name)
            stack.callback(kb.unregister, plugin.name)
        inventory.find("card")[0].wake_seconds = card.wake  # a probe would have timed this
        if calibrated:
            kb.calibrate(ops=["add", "matmul"], progress=False)
        yield clock


def devices_of(clock, sides):
    """Make an automatic product of each size, and return where each ran."""
    start = len(clock.log)
    for side in sides:
        a = np.eye(side, dtype=np.float32)
        assert np.array_equal(kb.matmul(a, a), a)
    return clock.log[start:]


def products(side, count=1, dtype=np.float32, resident=False):
    def job(device):
        a = np.eye(side, dtype=dtype)
        a = kb.asarray(a, device="card") if resident else a
        for _ in range(count):
            operand = np.asarray(a) if device == "host" else a
            result = kb.matmul(operand, operand, device=device)
        assert np.array_equal(result, np.eye(side))

    return job


def sums(size, count):
    def job(device):
        a = np.ones(size, np.float32)
        for _ in range(count):
            result = kb.add(a, a, device=device)
        assert (result == 2).all()

    return job


def ten_sums(image):
    older = newer = image.reshape(-1)
    for _ in range(10):
        older, newer = newer, kb.add(older, newer)
    return newer


def chain(function):
    def job(device):
        with kb.use(device):
            assert (function(np.ones((1000, 500), np.float32)) == 144).all()

    return job


def oblong(device):
    """A product whose operands are larger than the card's memory."""
    a = np.ones((64, CARD_MEMORY // 256), np.float32)
    assert (kb.matmul(a, a.T, device=device) == a.shape[1]).all()


# Each has its job, whether the card is awake at the start, and the device of its last call.
SCENARIOS = {
    "small jobs": (products(24, count=200), True, "host:0"),
    "large sums, which the link can't repay": (sums(3_000_000, count=5), True, "host:0"),
    "ten cheap ops, call by call": (chain(ten_sums), True, "host:0"),
    "the same ten, fused": (chain(kb.fuse(ten_sums)), True, "card:0"),
    "large products": (products(1500, count=2), True, "card:0"),
    "one medium product, card asleep": (products(700), False, "host:0"),
    "a long loop of them, card asleep": (products(700, count=120), False, "card:0"),
    "float64, which the card lacks": (products(900, dtype=np.float64), True, "host:0"),
    "more than the card's memory": (oblong, True, "host:0"),
    "small jobs on resident data": (products(24, count=200, resident=True), True, "card:0"),
}


def play(clock, scenario, device):
    """Return the simulated seconds of a scenario under one policy, and the device of its last call."""
    job, awake, _ = SCENARIOS[scenario]
    card = kb.device("card")
    card.close()
    if awake:
        card.memory()
    start = clock.now
    with kb.profile() as profile:
        job(device)
    return clock.now - start, [event.device for event in profile.events if event.kind == "kernel"][-1]
