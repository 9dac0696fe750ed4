"""The gate's decision, as a table."""

import pytest

from app_server.gate.decision import (
    OUTSIDE,
    CallTool,
    ChangeFiles,
    Connect,
    OpenPort,
    Ruling,
    RunCommand,
    TypeInput,
    decide,
)
from protocol.policy import GranularApproval, GranularRules


def granular(on):
    rules = GranularRules(sandbox_approval=on, rules=on, mcp_elicitations=on)
    return GranularApproval(granular=rules)


def command(rule=None, **facts):
    return RunCommand(ruling=Ruling(rule), **facts)


POLICIES = ["untrusted", "on-request", granular(True), granular(False), "never"]
# The outcome under each policy. A `!` means outside the sandbox.
CONFINED = [
    (command(), "ask run run run run"),
    (command(escalate=True), "ask! ask! ask! refuse refuse"),
    (command(missing_sandbox="none"), "ask! ask! ask! refuse refuse"),
    (command("allow"), "run run run run run"),
    (command("allow", escalate=True), "run! run! run! run! run!"),
    (RunCommand(ruling=Ruling("allow", leaves=True)), "run! run! run! run! run!"),
    (command(git=["/w/.git"]), "ask ask ask refuse refuse"),
    (command(more=["write /a"]), "ask ask ask refuse refuse"),
    (command("allow-sandboxed", git=["/w/.git"]), "ask ask ask refuse refuse"),
    (command("allow-git", git=["/w/.git"]), "run run run run run"),
    (command("allow-git", git=["/w/.git"], more=["write /a"]), "ask ask ask refuse refuse"),
    (command("allow-git", escalate=True), "ask! ask! ask! refuse refuse"),
    (Connect("a.test", "?"), "ask ask ask refuse refuse"),
    (Connect("a.test", "?", "allow"), "run run run run run"),
    (Connect("a.test", "?", "deny"), "refuse refuse refuse refuse refuse"),
    (OpenPort(5000), "ask ask ask refuse refuse"),
    (command("allow-sandboxed"), "run run run run run"),
    (command("allow-sandboxed", escalate=True), "ask! ask! ask! refuse refuse"),
    (command("allow-sandboxed", missing_sandbox="none"), "ask! ask! ask! refuse refuse"),
    (command("prompt"), "ask ask ask refuse refuse"),
    (command("prompt", escalate=True), "ask! ask! ask! refuse refuse"),
    (command("forbidden"), "refuse refuse refuse refuse refuse"),
    (TypeInput(beyond_sandbox=False), "ask run run run run"),
    (TypeInput(beyond_sandbox=True), "ask ask ask refuse refuse"),
    (ChangeFiles(), "ask run run run run"),
    (ChangeFiles(unwritable=["/a"]), "ask ask ask refuse refuse"),
    (ChangeFiles(hidden=["/a"], unwritable=["/a"]), "refuse refuse refuse refuse refuse"),
    (CallTool(read_only=True), "run run run run run"),
    (CallTool(read_only=False), "ask ask ask refuse refuse"),
    (CallTool(read_only=False, mode="approve"), "run run run run run"),
    (CallTool(read_only=True, mode="prompt"), "ask ask ask refuse refuse"),
]
UNCONFINED = [
    (command(), "ask! run! run! run! run!"),
    (command(escalate=True), "ask! run! run! run! run!"),
    (command("allow"), "run! run! run! run! run!"),
    (command("allow-sandboxed"), "ask! run! run! run! run!"),
    (command("prompt"), "ask! ask! ask! refuse refuse"),
    (command("forbidden"), "refuse refuse refuse refuse refuse"),
    (CallTool(read_only=False), "ask ask ask refuse run"),
    (CallTool(read_only=False, mode="prompt"), "ask ask ask refuse refuse"),
]


@pytest.mark.parametrize(
    ("confined", "action", "expected"),
    [(True, *row) for row in CONFINED] + [(False, *row) for row in UNCONFINED],
)
def test_outcomes(confined, action, expected):
    verdicts = [decide(policy, confined, action) for policy in POLICIES]
    assert " ".join(each.outcome + "!" * (not each.sandboxed) for each in verdicts) == expected
    for verdict in verdicts:
        if verdict.asks and confined:
            assert (OUTSIDE in verdict.reason) == (not verdict.sandboxed)
