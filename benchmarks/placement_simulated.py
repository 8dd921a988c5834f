"""The regret of three policies on a SIMULATED machine: a fast card behind a slow link, with little
memory, no float64 and a long wake-up. Then what fusing a chain of cheap ops gains there, and how soon
placement sees through a card's false peak figures.
No figure here describes real hardware."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import kernelbay as kb
from timing import show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.simulation import CARD, SCENARIOS, SLOW_CARD, devices_of, play, products, simulated_machine

POLICIES = {"automatic": "auto", "always the GPU": "card", "always the CPU": "host"}
CHAINS = ["ten cheap ops, call by call", "the same ten, fused"]
OTHER_SIDES = [250, 350, 550, 900, 1500]
FAST_CARD = replace(CARD, wake=0)
CLAIMS = {
    "a slow card claims 100 times its speed": (SLOW_CARD, 100, [400] * 200),
    "the same, with a new size for every call": (SLOW_CARD, 100, range(300, 500)),
    "a fast card claims 1/100 of its speed": (FAST_CARD, 1 / 100, [400] * 200),
    "a fast card claims 1/500 of its speed": (FAST_CARD, 1 / 500, [400] * 200),
}


def seconds(clock, scenario, device):
    try:
        return play(clock, scenario, device)[0]
    except (kb.NotSupportedError, kb.OutOfMemoryError):
        return None


def predicted_fastest(side):
    a = np.empty((side, side), np.float32)
    return min(kb.explain(kb.matmul, a, a).candidates, key=lambda each: each.seconds).device.backend


def false_claim(card, claim, sides):
    """Return how many calls went astray before the right device took over, and how other sizes then go."""
    right = "host" if card is SLOW_CARD else "card"
    with simulated_machine(card, claim=claim, calibrated=False, learns=True) as clock:
        devices = devices_of(clock, sides)
        automatic = clock.now
        others = [predicted_fastest(side) for side in OTHER_SIDES]
        start = clock.now
        for side in sides:
            products(side)(right)
        best = clock.now - start
    return [devices.index(right), f"{others.count(right)} of {len(others)}", automatic / best]


if __name__ == "__main__":
    rows = []
    with simulated_machine(learns=True) as clock:
        for scenario in SCENARIOS:
            times = [seconds(clock, scenario, device) for device in POLICIES.values()]
            best = min(time for time in times[1:] if time is not None)
            rows.append([scenario, *("fails" if time is None else f"{time / best:.2f}" for time in times)])
        chains = [(name, *play(clock, name, "auto")) for name in CHAINS]
    show("Simulated: time over that of the better fixed choice", ["scenario", *POLICIES], rows)
    show(
        "Simulated: a chain of ten sums, placed automatically",
        ["scenario", "device", "simulated ms"],
        [[name, device, f"{time * 1e3:.2f}"] for name, time, device in chains],
    )
    show(
        "Simulated, without calibration: 200 products",
        ["claim", "calls before the move", "other sizes then right", "time over the better device's"],
        [[name, *false_claim(*case)] for name, case in CLAIMS.items()],
    )
