"""Treadle passes every scenario of the conformance kit, at every level."""

import pytest

from protocol.conformance.rules import all_scenarios


@pytest.mark.parametrize("scenario", all_scenarios(), ids=lambda s: f"{s.rule.id}-{s.name}")
def test_scenario(scenario, rig):
    scenario.play(rig)
