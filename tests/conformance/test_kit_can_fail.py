"""With a corrupting proxy before Treadle, the kit names the rule that was broken and no other."""

import json
import sys
from pathlib import Path

import pytest

from protocol.conformance.evidence import Evidence
from protocol.conformance.exchange import ModelRequest
from protocol.conformance.invariants import SERVER_INVARIANTS, calls_have_one_output
from protocol.conformance.rules import LEVELS
from protocol.conformance.runner import Runner
from protocol.conformance.scenarios import all_scenarios
from protocol.conformance.schemas import OwnTypes
from protocol.conformance.transcript import Transcript
from tests.repeats import first_or_all

PROXY = [sys.executable, str(Path(__file__).with_name("corrupting_proxy.py"))]

# The fault, a scenario in which it shows, and the invariant that it breaks.
CASES = [
    ("banner", "TURN-3", "INV-1"),
    ("missing-field", "TURN-3", "INV-2"),
    ("doubled-reply", "TURN-3", "INV-3"),
    ("dropped-reply", "HAND-3", "INV-4"),
    ("dropped-turn-end", "TURN-3", "INV-5"),
    ("doubled-turn-end", "TURN-3", "INV-5"),
    ("second-turn-id", "TURN-3", "INV-6"),
    ("swapped-order", "TURN-3", "INV-7"),
    ("dropped-completion", "TURN-3", "INV-8"),
    ("dropped-completion", "STOP-6", "INV-9"),
    ("wrong-text", "TURN-3", "INV-10"),
    ("wrong-output", "TURN-10", "INV-11"),
    ("never-resolved", "ASK-2", "INV-12"),
    ("late-reply", "TURN-3", "INV-13"),
    ("raw-separators", "LINE-3", "INV-14"),
]


@pytest.mark.parametrize("case", first_or_all(CASES, 2), ids="-".join)
def test_the_broken_invariant_is_named(treadle, case):
    fault, scenario_id, broken = case
    [scenario] = [each for each in all_scenarios() if each.rule.id == scenario_id]
    command = [*PROXY, fault, treadle, "app-server"]
    outcome = Runner(command, [OwnTypes()], LEVELS, time_limit=120, fresh=True).run(scenario)
    assert [violation.rule.id for violation in outcome.violations] == [broken]
    assert not outcome.passed


CALL = {"type": "function_call", "call_id": "a"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": ""}


@pytest.mark.parametrize(
    ("history", "faults"),
    [
        ([CALL, OUTPUT], 0),
        ([CALL, OUTPUT, CALL, OUTPUT], 0),
        ([CALL], 1),
        ([CALL, OUTPUT, OUTPUT], 1),
        ([OUTPUT, CALL], 2),
    ],
)
def test_unpaired_calls_are_found(history, faults):
    request = ModelRequest("POST", "/responses", {}, json.dumps({"input": history}).encode(), 0)
    evidence = Evidence(Transcript(), [], [request])
    assert len(list(calls_have_one_output.violations(evidence))) == faults


def test_every_invariant_is_shown_to_fail():
    shown = {broken for _, _, broken in CASES} | {calls_have_one_output.rule.id}
    assert shown == {each.rule.id for each in SERVER_INVARIANTS}
