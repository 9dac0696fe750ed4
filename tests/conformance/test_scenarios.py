"""Treadle passes every scenario of the conformance kit, at every level."""

import pytest

from protocol.conformance.reports import findings
from protocol.conformance.rules import LEVELS
from protocol.conformance.runner import Runner
from protocol.conformance.scenarios import all_scenarios


@pytest.fixture(scope="module")
def runner(treadle, schemas, server_launcher):
    command = [treadle, "app-server"]
    with Runner(command, schemas, LEVELS, time_limit=300, launch=server_launcher) as runner:
        yield runner


@pytest.mark.parametrize("scenario", all_scenarios(), ids=lambda s: f"{s.rule.id}-{s.name}")
def test_scenario(scenario, runner):
    outcome = runner.run(scenario)
    if not outcome.passed:
        pytest.fail(findings([outcome]), pytrace=False)
