"""Tools that a client takes away are neither offered nor run."""

import pytest

from app_server.model.dialects import Dialect
from app_server.tools.request_user_input import REQUEST_USER_INPUT
from app_server.tools.shell import EXEC_COMMAND
from app_server.tools.update_plan import UPDATE_PLAN
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, tool
from protocol.conformance.replies import call, custom_call, say

pytestmark = pytest.mark.shared_server

FULL = {"sandbox": "danger-full-access", "approvalPolicy": "never"}
SHELL = {"exec_command", "write_stdin"}
PATCH = "*** Begin Patch\n*** Add File: by-patch\n+x\n*** End Patch\n"
EVERY_WAY = [
    call("exec_command", {"cmd": "touch by-command"}),
    call("shell", {"command": "touch by-command"}),
    call("shell", {"command": f"apply_patch <<'EOF'\n{PATCH}EOF"}),
    custom_call("apply_patch", PATCH),
]
DEPLOY = {"name": "deploy", "description": "Deploys.", "inputSchema": {"type": "object"}}


def test_with_no_environment_nothing_reaches_the_machine(rig):
    rig.write("dot.gif", b"GIF89a")
    rig.model.script([*EVERY_WAY, call("view_image", {"path": "dot.gif"})])
    thread = rig.thread(environments=[], **FULL).run().thread

    assert set(rig.model.last.tools) == {
        "update_plan",
        "request_user_input",
        "create_goal",
        "update_goal",
        "web_search",
    }
    assert ["is turned off" in text for text in rig.model.last.outputs] == [True] * 5

    rig.restart()
    rig.model.script(EVERY_WAY)
    rig.resume(thread).run()
    assert (rig.read("by-command"), rig.read("by-patch")) == (None, None)


def test_a_turn_can_take_the_environment_away_and_give_it_back(rig):
    thread = rig.thread().run().thread
    thread.run(environments=[])
    thread.run()
    thread.run(environments=[{"environmentId": "local", "cwd": rig.workspace}])
    assert ["exec_command" in each.tools for each in rig.model.requests] == [
        True,
        False,
        False,
        True,
    ]


def test_an_environment_that_we_lack_is_refused(rig):
    remote = [{"environmentId": "cloud", "cwd": rig.workspace}]
    refusal = rig.server.refusal("thread/start", environments=remote)
    assert refusal["message"] == "unknown environment `cloud`: Treadle has only `local`"


@pytest.mark.own_server
@pytest.mark.parametrize("where", ["file", "-c", "--disable", "thread", "thread, nested"])
def test_the_shell_can_be_turned_off_and_patches_still_work(rig, where):
    flags = {"-c": ["-c", "features.shell_tool=false"], "--disable": ["--disable", "shell_tool"]}
    layers = {
        "thread": {"features.shell_tool": False},
        "thread, nested": {"features": {"shell_tool": False}},
    }
    if where == "file":
        rig.configure(features={"shell_tool": False})
    rig.start(*flags.get(where, []))
    rig.model.script(EVERY_WAY)
    rig.thread(config=layers.get(where), **FULL).run()

    assert SHELL.isdisjoint(rig.model.last.tools)
    assert (rig.read("by-command"), rig.read("by-patch")) == (None, "x\n")


def test_a_threads_own_restriction_outlasts_a_restart_until_it_is_lifted(rig):
    thread = rig.thread(config={"features.shell_tool": False}).run().thread
    for layer in (None, {"features.view_image": False}, {"features.shell_tool": True}):
        rig.restart()
        rig.resume(thread, config=layer).run()

    offered = [{"exec_command", "view_image"} & set(each.tools) for each in rig.model.requests]
    assert offered == [{"view_image"}, {"view_image"}, set(), {"exec_command"}]


@pytest.mark.parametrize("sandbox", ["dangerFullAccess", "externalSandbox"])
def test_a_code_review_cannot_use_a_tool_that_may_change_things(rig, sandbox):
    tools = [tool("look"), tool("erase", read_only=False)]
    server = McpFixture(rig, "files", tools, {"default_tools_approval_mode": "approve"})
    thread = ready_thread(rig, server, dynamicTools=[DEPLOY])
    thread.request("thread/settings/update", sandboxPolicy={"type": sandbox})
    rig.model.script(
        [call("deploy", {}), call("mcp__files__erase", {}), *EVERY_WAY[2:]], say("No faults.")
    )
    thread.open_turn("review/start", target={"type": "uncommittedChanges"}).finish()

    offered = set(rig.model.last.tools)
    assert "mcp__files__look" in offered
    assert offered.isdisjoint({"deploy", "mcp__files__erase", "apply_patch"})
    assert rig.server.transcript.find("item/tool/call") == []
    assert not [each for each in server.log if each.get("method") == "tools/call"]
    assert rig.read("by-patch") is None

    thread.run()
    assert {"deploy", "mcp__files__erase", "apply_patch"} <= set(rig.model.last.tools)


def test_a_schema_is_its_argument_model_with_nothing_added():
    status = {"enum": ["pending", "in_progress", "completed"], "type": "string"}
    step = {
        "type": "object",
        "properties": {"step": {"type": "string"}, "status": status},
        "required": ["step", "status"],
    }
    assert UPDATE_PLAN.spec(Dialect()).parameters == {
        "type": "object",
        "properties": {"plan": {"type": "array", "items": step}, "explanation": {"type": "string"}},
        "required": ["plan"],
    }
    command = EXEC_COMMAND.spec(Dialect()).parameters
    assert command["required"] == ["cmd"]
    assert command["properties"]["cmd"] == {"type": "string", "description": "The command line."}
    for noise in ("$ref", "anyOf", "title", "default"):
        assert f'"{noise}"' not in REQUEST_USER_INPUT.spec(Dialect()).model_dump_json()
