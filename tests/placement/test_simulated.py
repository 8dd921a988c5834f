import pytest

import kernelbay as kb
from support.simulation import SCENARIOS, play, simulated_machine


@pytest.fixture(scope="module")
def clock():
    with simulated_machine() as clock:
        yield clock


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_calibrated_machine_ends_each_scenario_on_the_right_device(clock, scenario):
    assert play(clock, scenario, "auto")[1] == SCENARIOS[scenario][2]


def test_a_chain_of_cheap_ops_moves_to_the_card_once_it_is_fused_and_crosses_the_link_once(clock):
    apart, _ = play(clock, "ten cheap ops, call by call", "auto")
    assert clock.log[-10:] == ["host"] * 10
    with kb.profile() as profile:
        fused, _ = play(clock, "the same ten, fused", "auto")
    assert clock.log[-10:] == ["card"] * 10
    assert [event.name for event in profile.events if event.kind == "transfer"] == ["upload", "download"]
    assert fused < apart / 2  # on the simulated clock
