"""MCP servers"""

import re

from ..checks import expect_prefixes
from ..expect import eventually, expect_equal, expect_in, expect_like, expect_not_in, expect_order
from ..mcp_fixture import (
    ELICITATION,
    QUESTION,
    STARTUP,
    McpFixture,
    offered,
    ready_thread,
    text_result,
    tool,
)
from ..replies import call
from ..rig import Rig
from ..rules import scenario


@scenario("MCP-1", "core")
def start_up_is_announced(rig: Rig) -> None:
    """After `thread/start`, each enabled server is reported `starting`, then `ready`, or `failed`
    with an error. A server that failed does not stop the thread."""
    good = McpFixture(rig, "good", [tool("look")])
    bad = McpFixture(rig, "bad", [], crash="no licence key")
    off = McpFixture(rig, "off", [], {"enabled": False})
    thread = ready_thread(rig, good)
    expect_in("bad", bad.wait(thread, "failed")["error"])
    thread.run()
    updates = [message.params for message in rig.server.transcript.find(STARTUP)]
    story = [each["status"] for each in updates if each["name"] == "good"]
    expect_equal(story, ["starting", "ready"])
    expect_equal(off.started, [])


@scenario("MCP-2", "core")
def a_read_only_tool_runs_unasked(rig: Rig) -> None:
    """A tool with `readOnlyHint` runs without approval. Its `mcpToolCall` item has the server, the
    tool, the arguments and the result, and the model gets the result's text."""
    docs = McpFixture(rig, "docs", [tool("look")])
    rig.model.script(docs.use("look", "c1", word="naïve", nothing=None))
    turn = ready_thread(rig, docs).run()
    arguments = {"word": "naïve", "nothing": None}
    expected = {"id": "c1", "server": "docs", "tool": "look", "arguments": arguments}
    outcome = {"status": "completed", "result": text_result("ran look"), "error": None}
    expect_like(turn.item("mcpToolCall"), expected | outcome)
    expect_like(docs.received("tools/call"), [{"name": "look", "arguments": arguments}])
    expect_in("ran look", rig.model.last.output("c1"))


@scenario("MCP-3", "core")
def any_other_tool_is_approved_first(rig: Rig) -> None:
    """Any other tool waits for `mcpServer/elicitation/request`: an empty form with
    `_meta.codex_approval_kind: "mcp_tool_call"`, sent after the item has started."""
    db = McpFixture(rig, "db", [tool("drop", read_only=False)])
    rig.model.script(db.use("drop", "c1", table="users"))
    turn = ready_thread(rig, db).begin()
    request = turn.wait(ELICITATION)
    meta = {"codex_approval_kind": "mcp_tool_call", "tool_params": {"table": "users"}}
    form = {"mode": "form", "requestedSchema": {"type": "object"}}
    expect_like(request.params, {"serverName": "db", "turnId": turn.id, "_meta": meta} | form)
    expect_equal(turn.sent("item/started")[-1]["item"]["id"], "c1")
    expect_equal(db.called, [])
    rig.server.answer(request, {"action": "accept", "content": None})
    expect_like(turn.finish().item("mcpToolCall"), {"status": "completed"})
    expect_order([m.method for m in turn.messages], ELICITATION, "serverRequest/resolved")
    expect_equal(db.called, ["drop"])


@scenario("MCP-4", "core")
def a_declined_call_is_not_made(rig: Rig) -> None:
    """A declined call fails with `user rejected MCP tool call`, never reaches its server, and the
    turn goes on. Under the policy `never` it fails without a question."""
    db = McpFixture(rig, "db", [tool("drop", read_only=False)])
    rig.server.answers[ELICITATION] = {"action": "decline"}
    thread = ready_thread(rig, db)
    rig.model.script(db.use("drop", "c1"))
    error = {"message": "user rejected MCP tool call"}
    expect_like(thread.run().item("mcpToolCall"), {"status": "failed", "error": error})
    rig.model.script(db.use("drop", "c2"))
    turn = thread.run(approvalPolicy="never")
    expect_like(turn.item("mcpToolCall"), {"status": "failed"})
    expect_equal((turn.sent(ELICITATION), db.called), ([], []))


@scenario("MCP-5", "core")
def a_server_can_ask_the_user(rig: Rig) -> None:
    """A server's elicitation is put to the client, and the client's answer goes back to it."""
    trips = McpFixture(rig, "trips", [tool("book")])
    rig.model.script(trips.use("book", "c1", elicit=QUESTION))
    turn = ready_thread(rig, trips).begin()
    request = turn.wait(ELICITATION)
    expect_like(request.params, {"serverName": "trips", "mode": "form"} | QUESTION)
    rig.server.answer(request, {"action": "accept", "content": {"city": "Oslo"}})
    turn.finish()
    expect_in('{"action": "accept", "content": {"city": "Oslo"}}', rig.model.last.output("c1"))


@scenario("MCP-6", "core")
def a_client_can_use_servers_itself(rig: Rig) -> None:
    """`mcpServerStatus/list` gives each server's enabled tools and its resources.
    `mcpServer/tool/call` and `mcpServer/resource/read` reach them without a turn."""
    tools = [tool("look"), tool("hidden")]
    settings = {"disabled_tools": ["hidden"]}
    docs = McpFixture(rig, "docs", tools, settings, resources={"doc://a": "Alpha"})
    thread = ready_thread(rig, docs)
    listed = rig.server.request("mcpServerStatus/list")["data"]
    expected = {"name": "docs", "authStatus": "unsupported", "resources": [{"uri": "doc://a"}]}
    expect_like(listed, [expected | {"tools": {"look": tool("look")}}])
    expect_equal(list(listed[0]["tools"]), ["look"])
    called = thread.request("mcpServer/tool/call", server="docs", tool="look", arguments={})
    expect_like(called, text_result("ran look"))
    read = thread.request("mcpServer/resource/read", server="docs", uri="doc://a")
    expect_like(read, {"contents": [{"uri": "doc://a", "text": "Alpha"}]})
    thread.refusal("mcpServer/tool/call", server="docs", tool="hidden")
    thread.refusal("mcpServer/tool/call", server="nobody", tool="look")
    expect_equal(docs.called, ["look"])


@scenario("MCP-7", "robust")
def names_are_legal_and_distinct(rig: Rig) -> None:
    """Tools are offered as flat functions whose names are distinct, legal and at most 64
    characters long. The server is called with its own names."""
    names = ["a.b", "a_b", "x" * 80, "x" * 81, "größe"]
    odd = McpFixture(rig, "odd", [tool(name) for name in names])
    thread = ready_thread(rig, odd)
    thread.run()
    tools = offered(rig)
    expect_equal([name for name in tools if not re.fullmatch(r"[\w-]{1,64}", name, re.A)], [])
    expect_in("mcp__odd__a_b", tools)
    rig.model.script(*(call(name, {}) for name in tools))
    thread.run()
    expect_equal(sorted(odd.called), sorted(names))


@scenario("MCP-8", "robust")
def a_dead_server_is_restarted(rig: Rig) -> None:
    """A server that dies fails only the call that it was making, which is not repeated. The next
    call starts it again."""
    s = McpFixture(rig, "s", [tool("a")])
    thread = ready_thread(rig, s)
    rig.model.script(s.use("a", "c1", exit="before"), s.use("a", "c2", exit="after"))
    statuses = [item["status"] for item in thread.run().items("mcpToolCall")]
    expect_equal(statuses, ["failed", "completed"])
    s.wait(thread, "failed")
    s.wait(thread, "failed")
    rig.model.script(s.use("a", "c3"))
    expect_like(thread.run().item("mcpToolCall"), {"status": "completed"})
    expect_equal((len(s.called), len(s.started)), (3, 3))
    expect_prefixes(rig.model.requests)


@scenario("MCP-9", "robust")
def no_process_is_left_behind(rig: Rig) -> None:
    """However the server ends, by the end of its input or by SIGKILL, its MCP servers end too,
    with whatever they started, even those that ignore the end of their own input."""
    s = McpFixture(rig, "s", [tool("a")], stubborn=True)
    for kill in (False, True):
        ready_thread(rig, s)
        expect_equal(len(s.running), 2)
        rig.restart(kill=kill)
        eventually(lambda: not s.running, "every process to end", 20)


@scenario("MCP-10", "treadle")
def a_changed_list_is_announced(rig: Rig) -> None:
    """After `list_changed`, `tools` stays as it was. One appended message names what came and
    went, `mcp_call` reaches a new tool at once, and it joins `tools` at the next compaction."""
    s = McpFixture(rig, "s", [tool("a"), tool("b")])
    thread = ready_thread(rig, s)
    thread.run()
    s.change(tools=[tool("a"), tool("c")])
    indirect = call("mcp_call", {"name": "mcp__s__c", "arguments": {"n": 1}})
    rig.model.script(s.use("a", "c1", changed=True), indirect)
    new = {"tool": "c", "arguments": {"n": 1}, "status": "completed"}
    expect_like(thread.run().items("mcpToolCall"), [{"tool": "a"}, new])
    rig.restart()
    thread = rig.resume(thread)
    s.wait(thread)
    thread.run()
    news = [text for text in rig.model.last.messages("developer") if "mcp__s__" in text]
    expect_equal(len(news), 1)
    expect_in('"name":"mcp__s__c","description":"Does c."', news[0])
    expect_in('"name":"mcp__s__b","unavailable":true', news[0])
    expect_prefixes(rig.model.requests)
    thread.compact()
    thread.run()
    expect_equal(list(offered(rig)), ["mcp__s__a", "mcp__s__c"])
    expect_not_in("mcp__s__", rig.model.last.text)
