"""Starting, sharing, failing, reloading and ending."""

from protocol.conformance.checks import expect_prefixes
from protocol.conformance.expect import eventually, expect_like
from protocol.conformance.mcp_fixture import (
    ELICITATION,
    STARTUP,
    McpFixture,
    offered,
    ready_thread,
    tool,
)
from protocol.conformance.replies import call


def test_a_stalled_or_noisy_server_spoils_nothing(rig):
    """A server that never lists its tools does not hold up a turn, and one that prints other
    things on its output works."""
    McpFixture(rig, "stalled", [tool("a")], {"startup_timeout_sec": 600}, stall="tools/list")
    noisy = McpFixture(rig, "noisy", [tool("b")], noise=True)
    rig.model.script(noisy.use("b", "c1"))
    ready_thread(rig, noisy).run()
    assert "ran b" in rig.model.last.output("c1")


def test_threads_share_a_process(rig):
    """Threads with the same settings share one process, which ends with the last of them."""
    s = McpFixture(rig, "s", [tool("a")])
    threads = [ready_thread(rig, s) for _ in range(25)]
    assert len(s.started) == 1
    for thread in threads:
        thread.run()
        assert len(s.running) == 1
        thread.request("thread/archive")
    eventually(lambda: not s.running, "the process to end")


def test_a_program_gets_its_folder_and_only_the_variables_named(rig):
    rig.env |= {"PASSED_ON": "yes", "OPENAI_API_KEY": "sk-private", "UNNAMED": "no"}
    rig.env |= (desktop := {"DISPLAY": ":7", "WAYLAND_DISPLAY": "wayland-7", "BROWSER": "lynx"})
    plain = McpFixture(rig, "plain", [], {"env": {"MODE": "ß"}, "env_vars": ["PASSED_ON", "UNSET"]})
    nested = McpFixture(rig, "nested", [], {"cwd": "sub folder"})
    for root in (rig.workspace, rig.outside):
        (root / "sub folder").mkdir()
        ready_thread(rig, plain, nested, cwd=root)
    assert [each["cwd"] for each in plain.started] == [str(rig.workspace), str(rig.outside)]
    assert nested.started[0]["cwd"] == str(rig.workspace / "sub folder")
    env = plain.started[0]["env"]
    assert (env["MODE"], env["PASSED_ON"], env["HOME"]) == ("ß", "yes", str(rig.user_home))
    assert {name: env.get(name) for name in desktop} == desktop
    assert not {"OPENAI_API_KEY", "UNNAMED", "UNSET", "CODEX_HOME"} & set(env)


def test_each_failure_to_start_names_its_cause(rig):
    McpFixture(rig, "crash", [], crash="no licence key")
    McpFixture(rig, "slow", [], {"startup_timeout_sec": 0.5}, stall="initialize")
    McpFixture(rig, "lost", [], {"cwd": "nowhere"})
    unfinished = {
        "missing": {"command": "no-such-program"},
        "empty": {"args": ["x"]},
        "keyless": {"url": rig.model.url, "bearer_token_env_var": "DOCS_TOKEN"},
        "typo": {"url": "docs.example/mcp"},
    }
    rig.configure(mcp_servers=unfinished)
    thread = rig.thread()
    causes = {
        "crash": "exited with status 1\nno licence key",
        "slow": "not ready within 0.5 s (startup_timeout_sec)",
        "lost": f"No such file or directory: '{rig.workspace}/nowhere'",
        "missing": "No such file or directory: 'no-such-program'",
        "empty": "either `command` or `url`",
        "keyless": "DOCS_TOKEN, which is unset",
        "typo": "must begin with http:// or https://",
    }
    for name, cause in causes.items():
        assert cause in rig.server.wait(STARTUP, name=name, status="failed").params["error"]
    rig.model.script(call("mcp_call", {"name": "mcp__crash__a"}, call_id="c1"))
    thread.run()
    assert rig.model.last.output("c1") == "MCP server `crash` exited with status 1"
    assert rig.server.stderr == ""


def test_a_required_server_is_waited_for_and_fails_the_turn(rig):
    vital = McpFixture(rig, "vital", [tool("a")], {"required": True}, crash="no licence key")
    thread = rig.thread()
    error = thread.run(status="failed").error["message"]
    assert error == "The required MCP server `vital` exited with status 1\nno licence key"
    assert rig.model.requests == []
    vital.change(crash=None)
    thread.run()
    assert list(offered(rig)) == ["mcp__vital__a"]


def test_reload_starts_what_is_new_ends_what_is_gone_and_keeps_the_rest(rig):
    kept, gone = McpFixture(rig, "kept", [tool("a")]), McpFixture(rig, "gone", [tool("a")])
    mended = McpFixture(rig, "mended", [tool("a")], crash="not yet")
    thread = ready_thread(rig, kept, gone)
    mended.wait(thread, "failed")
    thread.run()
    new = McpFixture(rig, "new", [tool("a")])
    mended.change(crash=None)
    rig.configure(mcp_servers={"gone": None})
    assert rig.server.request("config/mcpServer/reload") == {}
    new.wait(thread)
    mended.wait(thread)
    eventually(lambda: not gone.running, "the removed server to end")
    rig.model.script(
        *(call("mcp_call", {"name": f"mcp__{s}__a"}) for s in ("new", "mended", "gone"))
    )
    assert [item["server"] for item in thread.run().items("mcpToolCall")] == ["new", "mended"]
    assert '"name":"mcp__gone__a","unavailable":true' in rig.model.last.text
    assert len(kept.started) == 1
    expect_prefixes(rig.model.requests)


def test_a_changed_server_starts_only_when_the_old_one_has_gone(rig):
    """The old one may hold a port or a lock."""
    s = McpFixture(rig, "s", [tool("a")], stubborn=True)
    ready_thread(rig, s)
    old = set(s.running)
    rig.configure(mcp_servers={"s": {"env": {"MODE": "new"}}})
    rig.server.request("config/mcpServer/reload")
    eventually(lambda: len(s.started) > len(old), "the new process")
    assert (len(old), old & set(s.running)) == (2, set())


def test_a_thread_can_bring_its_own_server(rig):
    own = McpFixture(rig, "own", [tool("a")])
    rig.configure(mcp_servers=None)
    ready_thread(rig, own, config={"mcp_servers.own": own.launch}).run()
    assert list(offered(rig)) == ["mcp__own__a"]
    rig.thread().run()
    assert not any(name.startswith("mcp") for name in rig.model.last.tools)


def test_a_first_server_added_to_a_running_thread_can_be_used_in_the_next_turn(rig):
    thread = rig.thread()
    thread.run()
    late = McpFixture(rig, "s", [tool("a")], {"required": True})
    rig.model.script(late.use("a", "c1"))
    assert thread.run().sent("warning") == []
    assert (list(offered(rig)), late.called) == (["mcp__s__a"], ["a"])
    before, *since = rig.model.requests
    assert since[0].input[: len(before.input)] == before.input
    expect_prefixes(since)


def test_status_without_a_thread_pages_and_leaves_nothing_running(rig):
    good = McpFixture(rig, "a", [tool("look")], resources={"doc://a": "Alpha"})
    McpFixture(rig, "b", [], crash="broken")
    McpFixture(rig, "c", [], {"enabled": False})
    first = rig.server.request("mcpServerStatus/list", limit=2, detail="toolsAndAuthOnly")
    connected = {"runtimeStatus": "connected", "serverInfo": {"name": "fixture"}, "resources": []}
    failed = {
        "runtimeStatus": "failed",
        "toolsError": "MCP server `b` exited with status 1\nbroken",
    }
    expect_like(first["data"], [connected, failed])
    rest = rig.server.request("mcpServerStatus/list", cursor=first["nextCursor"])
    expect_like(rest, {"data": [{"name": "c", "runtimeStatus": "disabled"}], "nextCursor": None})
    assert "invalid cursor" in rig.server.refusal("mcpServerStatus/list", cursor="z")["message"]
    eventually(lambda: not good.running, "the server to end")


def test_a_server_removed_during_an_approval_is_not_started_again(rig):
    db = McpFixture(rig, "db", [tool("drop", read_only=False)])
    rig.model.script(db.use("drop", "c1"))
    turn = ready_thread(rig, db).begin()
    approval = turn.wait(ELICITATION)
    rig.configure(mcp_servers=None)
    rig.server.request("config/mcpServer/reload")
    rig.server.answer(approval, {"action": "accept"})
    assert turn.finish().item("mcpToolCall")["error"]["message"] == "MCP server `db` was stopped"
    eventually(lambda: not db.running, "the server to end")
    assert (len(db.started), db.called) == (1, [])
