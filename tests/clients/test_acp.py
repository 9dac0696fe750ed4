"""`codex-acp`, through which Zed and other editors of the Agent Client Protocol reach a server."""

import json

import pytest

from protocol.conformance.mcp_fixture import McpFixture, tool
from protocol.conformance.replies import call, patch, say
from tests import programs

pytestmark = pytest.mark.big


@pytest.fixture
def editor(treadle, node_script):
    packages = programs.npm("acp", "@agentclientprotocol/codex-acp@2.14.1")

    def run(*prompts, mode="workspace-write", **more):
        argument = {"prompts": prompts, **more}
        env = {"CODEX_PATH": treadle, "INITIAL_AGENT_MODE": mode}
        return node_script("acp.mjs", packages, argument, **env)

    return run


def said(updates, speaker="agent"):
    chunks = (each for each in updates if each["sessionUpdate"] == f"{speaker}_message_chunk")
    return "".join(each["content"]["text"] for each in chunks)


def test_an_approved_command_and_a_resume(editor, job):
    first = editor(job.FIRST)
    (turn,) = first["turns"]
    assert (turn["stopReason"], said(turn["updates"])) == ("end_turn", job.FIRST_ANSWER)
    assert [job.command in json.dumps(each) for each in first["approvals"]] == [True]

    second = editor(job.SECOND, sessionId=first["sessionId"])
    assert [each["sessionId"] for each in second["listed"]] == [first["sessionId"]]
    assert said(second["replayed"], "user") == job.FIRST
    assert said(second["replayed"]) == job.FIRST_ANSWER
    assert said(second["turns"][0]["updates"]) == job.SECOND_ANSWER
    job.check_remembered()


def test_a_patch_the_editors_mcp_server_and_slash_commands(rig, editor, job):
    db = McpFixture(rig, "db", [tool("add", read_only=False)])
    rig.configure(mcp_servers=None)
    rig.write("a.txt", "alpha\n")
    add = call("mcp_call", {"name": "mcp__db__add"})
    rig.model.when("Patch it.", [patch("*** Update File: a.txt\n@@\n-alpha\n+beta"), add])
    rig.model.when("ran add", say("Patched."))
    servers = [{"name": "db", "env": [], **db.launch}]
    seen = editor("Patch it.", "/mcp", "/status", "/compact", mode="read-only", mcpServers=servers)
    assert [turn["stopReason"] for turn in seen["turns"]] == ["end_turn"] * 4
    patched, listed, status, _ = (turn["updates"] for turn in seen["turns"])
    assert (len(seen["approvals"]), rig.read("a.txt"), db.called) == (2, "beta\n", ["add"])
    assert '"newText": "beta\\n"' in json.dumps(patched)
    assert "db" in said(listed)
    assert "gpt-5.5" in said(status)


def test_a_sub_agents_end_is_not_the_turns(editor, delegation):
    seen = editor(delegation.PROMPT)
    (turn,) = seen["turns"]
    assert (turn["stopReason"], len(seen["approvals"])) == ("end_turn", 1)
    delegation.check(said(turn["updates"]))
