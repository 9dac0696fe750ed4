"""The invariants judge any conversation, however malformed, and never crash on it."""

import json
import random

from protocol.conformance.client_invariants import CLIENT_INVARIANTS
from protocol.conformance.evidence import Evidence
from protocol.conformance.exchange import ModelRequest
from protocol.conformance.invariants import SERVER_INVARIANTS, one_end_per_turn
from protocol.conformance.replies import run, say, think
from protocol.conformance.schemas import OwnTypes
from protocol.conformance.transcript import Transcript

ODD_VALUES = [None, True, 7, "", "\ud800", [], [[]], {}, {"type": {}}]


def spoil(value, rng):
    """A copy in which about one value in twenty is of another type."""
    if rng.random() < 0.05:
        return rng.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: spoil(member, rng) for key, member in value.items()}
    return [spoil(each, rng) for each in value] if isinstance(value, list) else value


def test_a_thread_is_judged_until_the_client_leaves_it():
    def faults(*steps):
        transcript = Transcript()
        for method in steps:
            message = {"method": method, "params": {"threadId": "t", "status": {"type": "idle"}}}
            if method == "thread/unsubscribe":
                transcript.add("client", json.dumps(message | {"id": 1}).encode(), 0)
            else:
                transcript.add("server", json.dumps(message).encode(), 0)
        return [each.detail for each in one_end_per_turn.violations(Evidence(transcript, []))]

    turn = ["turn/started", "turn/completed"]
    assert faults(*turn, "turn/completed", "thread/unsubscribe") == ["no turn is running"]
    assert faults("turn/started", "thread/status/changed", "thread/unsubscribe", *turn) == []


def test_values_of_any_type_in_any_place_are_reported(rig):
    rig.start(optOutNotificationMethods=["warning"]).decide("accept")
    rig.model.script([think("Hm"), run("echo hi", escalate="To try")], say("Hel", "lo"))
    rig.thread().run()
    rng = random.Random(1)
    for _ in range(60):
        transcript = Transcript()
        for message in rig.server.transcript.messages:
            transcript.add(message.sender, json.dumps(spoil(message.data, rng)).encode(), 0)
        body = json.dumps(spoil({"input": rig.model.last.input}, rng)).encode()
        raw = rng.choice([body, body, body[:-1]])
        evidence = Evidence(transcript, [OwnTypes()], [ModelRequest("POST", "/", {}, raw, 0)])
        invariants = (*CLIENT_INVARIANTS, *SERVER_INVARIANTS)
        reports = [
            str(found).encode() for each in invariants for found in each.violations(evidence)
        ]
        assert any(report.startswith(b"INV-2 ") for report in reports)
