"""Outputs that are unusual, or that their event does not take."""

import json

import pytest

from app_server.hooks.events import EVENTS
from app_server.hooks.outcomes import Exit, interpret


def given(event, **members):
    return {"hookSpecificOutput": {"hookEventName": event, **members}}


@pytest.mark.parametrize(
    ("event", "output", "status", "kinds"),
    [
        ("PreToolUse", "just a log line", "completed", []),
        ("PreToolUse", given("PreToolUse", permissionDecision="ask"), "failed", ["error"]),
        ("PreToolUse", given("PreToolUse", permissionDecision="allow"), "failed", ["error"]),
        ("PreToolUse", given("PreToolUse", updatedInput={}), "failed", ["error"]),
        ("PreToolUse", given("PreToolUse", permissionDecision="deny"), "blocked", ["feedback"]),
        ("PreToolUse", {"continue": False, "decision": "block"}, "blocked", ["feedback"]),
        ("PreToolUse", {"continue": False, "systemMessage": "x"}, "failed", ["warning", "error"]),
        (
            "PreToolUse",
            given("PermissionRequest", decision={"behavior": "allow"}),
            "failed",
            ["error"],
        ),
        (
            "PermissionRequest",
            given(
                "PermissionRequest",
                decision={"behavior": "allow", "updatedInput": {"command": "x"}},
            ),
            "failed",
            ["error"],
        ),
        ("Stop", "plain", "failed", ["error"]),
        ("Stop", '\ufeff{"decision": "block", "reason": "x"}\r\n', "blocked", ["feedback"]),
        ("Stop", {"continue": False, "decision": "block"}, "stopped", ["stop"]),
        ("Stop", given("Stop", additionalContext="x"), "failed", ["error"]),
        ("SessionStart", "[main] is clean", "completed", ["context"]),
        ("SessionStart", {"decision": "block"}, "failed", ["error"]),
        ("PreModelRequest", {"continue": False}, "completed", []),
    ],
)
def test_an_output(event, output, status, kinds):
    text = output if isinstance(output, str) else json.dumps(output)
    outcome = interpret(EVENTS[event], Exit(stdout=text))
    assert (outcome.status, [entry.kind for entry in outcome.entries]) == (status, kinds)
    assert (outcome.allows, outcome.updated_input) == (False, None)
