"""Calls, their results, their approval, and the questions that servers ask."""

import base64
import json
import os
import signal

from protocol.conformance.expect import eventually, expect_like
from protocol.conformance.mcp_fixture import (
    ELICITATION,
    QUESTION,
    McpFixture,
    offered,
    ready_thread,
    text_result,
    tool,
)
from protocol.conformance.replies import call

PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg"
    "=="
)


def test_an_approval_can_last_the_session(rig):
    """Accepting with `_meta.persist: "session"` covers later calls of that tool, and no other."""
    db = McpFixture(rig, "db", [tool("add", read_only=False), tool("drop", read_only=False)])
    rig.server.answers[ELICITATION] = {"action": "accept", "_meta": {"persist": "session"}}
    rig.model.script(db.use("add", "c1"), db.use("add", "c2"), db.use("drop", "c3"))
    turn = ready_thread(rig, db).run()
    assert (len(turn.sent(ELICITATION)), db.called) == (2, ["add", "add", "drop"])


def test_a_tool_error_fails_the_item(rig):
    """A result with `isError` fails the item, which keeps the result, and the model reads it."""
    docs = McpFixture(rig, "docs", [tool("look")], result=text_result("no such page", isError=True))
    rig.model.script(docs.use("look", "c1"))
    item = ready_thread(rig, docs).run().item("mcpToolCall")
    expect_like(item, {"status": "failed", "result": text_result("no such page")})
    assert "no such page" in rig.model.last.output("c1")


def test_images_and_structures_reach_the_model(rig):
    """The model gets an image as an image, and `structuredContent` as JSON."""
    docs = McpFixture(rig, "docs", [tool("look")])
    image = {"content": [{"type": "image", "data": PNG, "mimeType": "image/png"}]}
    structure = {"content": [], "structuredContent": {"degrees": 21}}
    rig.model.script(docs.use("look", "c1", result=image), docs.use("look", "c2", result=structure))
    items = ready_thread(rig, docs).run().items("mcpToolCall")
    expect_like([item["result"] for item in items], [image, structure])
    outputs = {item.get("call_id"): item.get("output") for item in rig.model.last.input}
    assert "input_image" in [part["type"] for part in outputs["c1"] or []]
    assert '{"degrees":21}' in rig.model.last.output("c2").replace(" ", "")


def test_progress_is_passed_on(rig):
    """A call's progress reports become `item/mcpToolCall/progress`, within the item's life."""
    docs = McpFixture(rig, "docs", [tool("index")])
    done = rig.outside / "done"
    rig.model.script(docs.use("index", "c1", progress=["halfway"], until=str(done)))
    turn = ready_thread(rig, docs).begin()
    turn.wait("item/mcpToolCall/progress", itemId="c1", message="halfway")
    done.touch()
    expect_like(turn.finish().item("mcpToolCall"), {"status": "completed"})


def test_an_interrupt_cancels_the_call(rig):
    """An interrupt fails the item, tells the server to cancel, and leaves the server usable."""
    docs = McpFixture(rig, "docs", [tool("look")])
    rig.model.script(docs.use("look", "c1", until=str(rig.outside / "never")))
    thread = ready_thread(rig, docs)
    turn = thread.begin()
    eventually(lambda: docs.called, "the call to reach the server")
    expect_like(turn.interrupt().item("mcpToolCall"), {"status": "failed"})
    eventually(lambda: docs.received("notifications/cancelled"), "a cancellation", 20)
    rig.model.script(docs.use("look", "c2"))
    expect_like(thread.run().item("mcpToolCall"), {"status": "completed"})
    assert len(docs.started) == 1


def test_a_server_that_is_not_reading_still_gets_its_cancellation(rig):
    """The cancellation is queued behind a call that fills the pipe, and not waited for in vain."""
    s = McpFixture(rig, "s", [tool("a")], {"tool_timeout_sec": 1})
    rig.model.script(s.use("a", "c1", text="x" * 300_000))
    thread = ready_thread(rig, s)
    (pid,) = s.running
    os.kill(pid, signal.SIGSTOP)
    thread.run()
    assert "did not answer within 1 s" in rig.model.last.output("c1")
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: s.received("notifications/cancelled"), "a cancellation")


def test_a_bad_result_does_not_poison_the_thread(rig):
    """An image that is no image, and text with half a surrogate pair, never reach the provider."""
    data = base64.b64encode(b"<html>404</html>").decode()
    content = [{"type": "image", "data": data, "mimeType": "image/png"}]
    result = {"content": [*content, {"type": "text", "text": "cut \ud83d here"}]}
    docs = McpFixture(rig, "docs", [tool("look")], {"tool_timeout_sec": 20}, result=result)
    rig.model.script(docs.use("look", "c1"))
    ready_thread(rig, docs).run()
    assert "cut \ufffd here" in rig.model.last.output("c1")
    assert "input_image" not in json.dumps(rig.model.last.input)


def test_approval_modes_come_from_the_settings(rig):
    tools = [tool("look"), tool("add", read_only=False), tool("drop", read_only=False)]
    modes = {"look": {"approval_mode": "prompt"}, "drop": {"approval_mode": "auto"}}
    db = McpFixture(rig, "db", tools, {"default_tools_approval_mode": "approve", "tools": modes})
    rig.server.answers[ELICITATION] = {"action": "decline"}
    rig.model.script(*(db.use(name, name) for name in ("look", "add", "drop")))
    assert len(ready_thread(rig, db).run().sent(ELICITATION)) == 2
    assert db.called == ["add"]


def test_no_route_gets_round_approval_or_a_disabled_tool(rig):
    tools = [tool("drop", read_only=False), tool("hidden"), tool("unlisted")]
    settings = {"enabled_tools": ["drop", "hidden"], "disabled_tools": ["hidden"]}
    db = McpFixture(rig, "db", tools, settings)
    rig.server.answers[ELICITATION] = {"action": "decline"}
    for name in ("drop", "hidden", "unlisted"):
        rig.model.script(
            call("mcp_call", {"name": f"mcp__db__{name}"}),
            call(f"mcp__db__{name}", {}),
            call(f"mcp__db.{name}", {}),
        )
    assert len(ready_thread(rig, db).run().sent(ELICITATION)) == 3
    assert (list(offered(rig)), db.called) == (["mcp__db__drop"], [])
    assert "There is no MCP tool" in rig.model.last.outputs[-1]


def test_a_tool_that_is_omitted_from_both_ways_of_offering_it_cannot_be_called(rig):
    kept = McpFixture(rig, "kept", [tool("echo")], {"omit_tools_from": ["deferred"]})
    gone = McpFixture(rig, "gone", [tool("echo")], {"omit_tools_from": ["deferred", "direct"]})
    rig.model.script([call("mcp_call", {"name": f"mcp__{x}__echo"}) for x in ("kept", "gone")])
    ready_thread(rig, kept, gone).run()
    assert (list(offered(rig)), kept.called, gone.called) == (["mcp__kept__echo"], ["echo"], [])


def test_cancelling_an_approval_ends_the_turn(rig):
    db = McpFixture(rig, "db", [tool("drop", read_only=False)])
    rig.server.answers[ELICITATION] = {"action": "cancel"}
    rig.model.script(db.use("drop", "c1"))
    turn = ready_thread(rig, db).run(status="interrupted")
    assert (turn.item("mcpToolCall")["status"], db.called) == ("failed", [])


def test_calls_as_other_models_write_them(rig):
    s = McpFixture(rig, "s", [tool("t"), tool("a.b")])
    rig.model.script(
        call("mcp__s.t", ""),
        call("mcp__s__a.b", {}),
        call("t", {}, namespace="mcp__s"),
        call("mcp_call", {"name": "t", "arguments": '{"n": 1}'}),
        call("mcp__s__t", "[1]", call_id="list"),
        call("mcp__s__t", "{oops", call_id="broken"),
    )
    ready_thread(rig, s).run()
    assert s.called == ["t", "a.b", "t", "t"]
    assert s.received("tools/call")[-1]["arguments"] == {"n": 1}
    assert "Invalid arguments" in rig.model.last.output("list")
    assert "Invalid arguments" in rig.model.last.output("broken")


def test_read_only_calls_overlap(rig):
    s = McpFixture(rig, "s", [tool("a")])
    gate = rig.outside / "gate"
    rig.model.script([s.use("a", name, until=str(gate)) for name in ("c1", "c2")])
    turn = ready_thread(rig, s).begin()
    eventually(lambda: len(s.called) == 2, "both calls to be in flight")
    gate.touch()
    assert [item["status"] for item in turn.finish().items("mcpToolCall")] == ["completed"] * 2


def test_a_huge_result_is_cut_and_a_malformed_one_fails_its_call(rig):
    s = McpFixture(rig, "s", [tool("a")], result=text_result("x" * 5_000_000 + "END"))
    thread = ready_thread(rig, s)
    rig.model.script(s.use("a", "c1"))
    assert len(json.dumps(thread.run().item("mcpToolCall"))) < 1024 * 1024
    assert len(rig.model.last.output("c1")) < 41_000
    assert rig.model.last.output("c1").endswith("END")
    s.change(result={"content": [{"type": "text"}]})
    rig.model.script(s.use("a", "c2"))
    assert "malformed answer" in thread.run().item("mcpToolCall")["error"]["message"]


def test_a_call_times_out_but_not_while_the_user_is_asked(rig):
    slow = McpFixture(rig, "slow", [tool("a")], {"tool_timeout_sec": 7})
    asking = McpFixture(rig, "asking", [tool("a")], {"tool_timeout_sec": 6})
    never = str(rig.outside / "never")
    rig.model.script([asking.use("a", "c1", elicit=QUESTION), slow.use("a", "c2", until=never)])
    turn = ready_thread(rig, slow, asking).begin()
    question = turn.wait(ELICITATION)
    timed_out = turn.wait("item/completed", item={"id": "c2"}).params["item"]
    assert "did not answer within 7 s (tool_timeout_sec)" in timed_out["error"]["message"]
    rig.server.answer(question, {"action": "accept", "content": {"city": "Oslo"}})
    turn.finish()
    assert "Oslo" in rig.model.last.output("c1")


def test_a_question_goes_to_the_thread_whose_call_it_came_in(rig):
    s = McpFixture(rig, "s", [tool("a")])
    first, second = ready_thread(rig, s), ready_thread(rig, s)
    rig.model.script(s.use("a", "c1", elicit=QUESTION))
    turn = first.begin()
    turn.wait(ELICITATION)
    turn.interrupt()
    answers = eventually(
        lambda: [each["result"] for each in s.log if "result" in each], "an answer"
    )
    assert answers == [{"action": "cancel"}]
    rig.model.script(s.use("a", "c2", elicit=QUESTION))
    turn = second.begin()
    rig.server.answer(turn.wait(ELICITATION), {"action": "decline"})
    turn.finish()
    assert rig.model.last.output("c2") == '{"action": "decline"}'


def test_what_a_server_may_ask(rig):
    s = McpFixture(rig, "s", [tool("a")])
    rig.server.answers[ELICITATION] = {"action": "accept"}
    thread = ready_thread(rig, s)

    def ask(question, **settings):
        name = f"c{len(rig.model.requests)}"
        rig.model.script(s.use("a", name, elicit=question))
        asked = thread.run(**settings).sent(ELICITATION)
        return asked, json.loads(rig.model.last.output(name))["action"]

    disguised = QUESTION | {"_meta": {"codex_approval_kind": "mcp_tool_call"}}
    expect_like(list(ask(disguised)), [[{"_meta": None}], "accept"])
    page = {"mode": "url", "message": "Pay.", "elicitationId": "e1", "url": "https://shop.example/"}
    expect_like(list(ask(page)), [[page], "accept"])
    assert ask(page | {"url": "file:///etc/passwd"}) == ([], "decline")
    assert ask(QUESTION, approvalPolicy="never") == ([], "decline")


def test_the_model_reads_resources(rig):
    docs = McpFixture(rig, "docs", [], resources={"doc://a": "Alpha"})
    rig.model.script(
        call("list_mcp_resources", {}, call_id="list"),
        call("read_mcp_resource", {"server": "docs", "uri": "doc://a"}, call_id="read"),
        call("read_mcp_resource", {"server": "docs", "uri": "doc://b"}, call_id="missing"),
        call("read_mcp_resource", {"server": "other", "uri": "doc://a"}, call_id="unknown"),
    )
    items = ready_thread(rig, docs).run().items("mcpToolCall")
    assert [item["status"] for item in items] == ["completed", "completed", "failed"]
    last = rig.model.last
    assert json.loads(last.output("list")) == {
        "server": "docs",
        "uri": "doc://a",
        "name": "doc://a",
    }
    assert last.output("read") == "Resource doc://a:\nAlpha"
    assert "No such thing" in last.output("missing")
    assert "The servers are: docs." in last.output("unknown")
