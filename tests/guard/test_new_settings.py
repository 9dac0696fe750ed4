"""Settings that other tools act on do not appear unannounced."""

import pytest

from protocol.conformance.commands import execute, until_exists, writable
from tests.guard.test_repositories import warnings

pytestmark = pytest.mark.shared_server


def test_user_and_model_hear_once_of_each_that_a_command_makes(rig):
    thread = writable(rig)
    made = execute(rig, thread, "mkdir .vscode src; echo {} > .mcp.json; ln -s nowhere .claude")
    execute(rig, thread, "true")
    names = [".claude", ".mcp.json", ".vscode"]
    assert made["status"] == "completed"
    assert [x.split("'")[1] for x in warnings(rig)] == [f"{rig.workspace}/{x}" for x in names]
    assert "/.mcp.json' was made while a command ran" in rig.model.last.raw.decode()


def test_one_that_a_background_job_makes_is_reported_too(rig):
    execute(rig, writable(rig), f"({until_exists('go')}; mkdir .codex) >/dev/null 2>&1 &")
    rig.write("go", "")
    assert "/.codex' was made" in rig.server.wait("warning").params["message"]


@pytest.mark.parametrize(
    ("sandbox", "is_there"), [("workspace-write", True), ("danger-full-access", False)]
)
def test_nothing_is_said_of_the_users_own_or_with_no_sandbox(rig, sandbox, is_there):
    if is_there:
        rig.write(".vscode/settings.json", "{}")
    execute(rig, rig.thread(sandbox=sandbox), "mkdir -p .vscode")
    assert (warnings(rig), (rig.workspace / ".vscode").is_dir()) == ([], True)
