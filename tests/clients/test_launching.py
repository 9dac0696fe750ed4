"""How the peer's clients start a server and what they send first, each in its own words."""

import re
import shlex
import subprocess

import pytest

from protocol.conformance.expect import expect_like
from protocol.conformance.mcp_fixture import McpFixture, offered, ready_thread, tool
from protocol.conformance.replies import run, say

# Each sets the model to `chosen`, if it sets anything.
COMMAND_LINES = {
    "Python SDK": """--config 'model="chosen"' app-server --listen stdio://""",
    "codex-acp": "app-server -c model=chosen",
    "Symphony": "--config model=chosen --config shell_environment_policy.inherit=all app-server",
    "VS Code": "-c features.code_mode_host=true app-server --analytics-default-enabled",
    "both sides": "-c model=first app-server --stdio --enable a --disable b --config=model=chosen",
}


@pytest.mark.parametrize("arguments", COMMAND_LINES.values(), ids=COMMAND_LINES)
def test_a_command_line(rig, treadle, arguments):
    rig.env["RUST_LOG"] = "error"
    rig.command = [treadle, *shlex.split(arguments)]
    thread = rig.thread()
    assert thread.opened["model"] == ("chosen" if "chosen" in arguments else "gpt-5.5")
    assert thread.run().text == "Done."
    assert (rig.server.close(), rig.server.stderr) == (0, "")


def test_an_mcp_server_on_the_command_line(rig):
    """Emacs gives the agent its own tools this way."""
    emacs = McpFixture(rig, "emacs-tools", [tool("buffers")])
    rig.configure(mcp_servers=None)
    settings = emacs.launch | {"startup_timeout_sec": 120}
    pairs = (("-c", f"mcp_servers.emacs-tools.{key}={value!r}") for key, value in settings.items())
    rig.start("--listen", "stdio://", *(part for pair in pairs for part in pair))
    ready_thread(rig, emacs).run()
    assert list(offered(rig)) == ["mcp__emacs-tools__buffers"]


def test_version_gates_find_the_protocols_version_first(rig, treadle):
    def output(*arguments):
        return subprocess.check_output([treadle, *arguments], env=rig.env, text=True)

    introduction = rig.server.initialized
    for text in (output("--version"), introduction["userAgent"]):
        assert re.search(r"\d+\.\d+\.\d+", text)[0] == "0.173.0"
    assert output("--version").startswith("treadle (compatible with codex-cli 0.173.0) ")
    assert introduction["userAgent"].split("/")[1].startswith("0.173.0 ")
    assert "serverInfo" not in introduction  # The Python SDK would trust its version instead.
    assert "--listen" in output("app-server", "--help")


def test_what_clients_need_before_their_first_thread(rig):
    server = rig.spawn()
    server.request(
        "initialize",
        protocolVersion="1",
        clientInfo={"name": "editor", "title": None, "version": "0.1.0"},
        capabilities={"optOutNotificationMethods": ["codex/event/no_such_event"]},
    )
    expect_like(server.request("account/read"), {"account": None, "requiresOpenaiAuth": False})
    assert server.request("model/list", cursor=None, limit=None)["data"]
    assert server.request("config/read", cwd=".")["config"]["model"] == "gpt-5.5"
    for method in ("configRequirements/read", "config/mcpServer/reload"):
        bare = server.send({"id": method, "method": method})
        assert "result" in server.reply_to(bare).data
    assert server.request("mcpServerStatus/list")["data"] == []
    assert server.request("app/list", limit=50) == {"data": [], "nextCursor": None}
    assert server.request("app/installed") == {"apps": []}
    for method in ("plugin/list", "plugin/installed"):
        assert server.request(method, cwds=[rig.workspace])["marketplaces"] == []


def test_a_command_is_shown_in_the_wrapper_that_clients_take_off(rig):
    rig.model.script(run("echo 'a b'"))
    (item,) = rig.thread().run().items("commandExecution")
    assert shlex.split(item["command"])[1:] == ["-lc", "echo 'a b'"]


def test_settings_that_come_with_each_turn(rig):
    """As T3 Code and Symphony send them, the latter with members that no longer exist."""
    sandbox = {"type": "workspaceWrite", "readOnlyAccess": {"type": "fullAccess"}}
    mode = {"mode": "default", "settings": {"model": "chosen", "reasoning_effort": None}}
    rig.thread().run(
        title="ABC-1",
        cwd=rig.outside,
        approvalPolicy="untrusted",
        sandboxPolicy=sandbox,
        collaborationMode=mode,
    )
    assert rig.model.last.body["model"] == "chosen"
    assert f"<cwd>{rig.outside}</cwd>" in rig.model.last.text


def test_a_hidden_thread_for_a_title(rig):
    rig.model.always(say('{"title": "Marks"}'))
    config = {"features.shell_tool": False, "web_search": "disabled"}
    hidden = rig.thread(ephemeral=True, permissions=":read-only", config=config)
    schema = {"type": "object", "properties": {"title": {"type": "string"}}}
    assert hidden.run(outputSchema=schema).text == '{"title": "Marks"}'
    assert hidden.opened["sandbox"]["type"] == "readOnly"
    assert rig.server.request("thread/list")["data"] == []


def test_what_the_peer_has_dropped_is_refused_here_too(rig):
    assert rig.thread().refusal("thread/rollback", numTurns=1)["code"] == -32601
    for policy in ("on-failure", {"reject": {"sandbox_approval": True}}):
        error = rig.server.refusal("thread/start", approvalPolicy=policy)
        assert "approvalPolicy" in error["message"]


def test_small_threads_make_short_lines(rig):
    """One SDK cannot read a line over 64 KiB."""
    thread = rig.thread()
    thread.run()
    for method in ("model/list", "config/read", "skills/list", "thread/list"):
        rig.server.request(method)
    rig.resume(thread)
    assert max(len(str(message.data)) for message in rig.server.transcript.messages) < 32 * 1024
