"""Tools that the client carries out"""

import json

from ..exchange import ModelRequest
from ..expect import expect_equal, expect_in, expect_like, expect_order
from ..replies import Reply, call
from ..rig import Rig
from ..rules import scenario

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
LOOKUP = {"name": "lookup", "description": "Looks up a ticket.", "inputSchema": SCHEMA}
FOUND = [{"type": "inputText", "text": "Ticket 7 is open."}]
OPTIONS = [
    {"label": "SQLite", "description": "One file."},
    {"label": "CSV", "description": "Flat."},
]
QUESTION = {"id": "store", "header": "Storage", "question": "Which store?", "options": OPTIONS}
PLAN_MODE = {"mode": "plan", "settings": {"model": "gpt-5.5"}}


@scenario("TOOL-1", "core")
def a_dynamic_tool_is_carried_out_by_the_client(rig: Rig) -> None:
    """A tool from `dynamicTools`, with or without its `type`, is offered to the model. A call
    starts a `dynamicToolCall` item and sends `item/tool/call`; the reply completes the item and
    goes to the model."""
    rig.model.script(call("lookup", {"id": "7"}, call_id="c1"))
    turn = rig.thread(dynamicTools=[LOOKUP]).begin()
    request = turn.wait("item/tool/call")
    asked = {"tool": "lookup", "arguments": {"id": "7"}}
    expect_like(request.params, asked | {"callId": "c1", "turnId": turn.id})
    rig.server.answer(request, {"contentItems": FOUND, "success": True})
    outcome = {"id": "c1", "status": "completed", "success": True, "contentItems": FOUND}
    expect_like(turn.finish().item("dynamicToolCall"), asked | outcome)
    expect_equal(rig.model.last.tools["lookup"]["parameters"], SCHEMA)
    expect_equal(rig.model.last.output("c1"), "Ticket 7 is open.")
    expect_equal(turn.sent("serverRequest/resolved"), [])


@scenario("TOOL-2", "core")
def a_namespace_is_kept(rig: Rig) -> None:
    """However the model is offered a tool in a namespace, the client is told both names."""

    def use(request: ModelRequest) -> Reply:
        if "tickets__lookup" in request.tools:
            return call("tickets__lookup", {"id": "7"})
        return call("lookup", {"id": "7"}, namespace="tickets")

    tools = [LOOKUP | {"type": "function"}]
    namespace = {"type": "namespace", "name": "tickets", "description": "Tickets.", "tools": tools}
    rig.model.script(use)
    rig.server.answers["item/tool/call"] = {"contentItems": FOUND, "success": True}
    turn = rig.thread(dynamicTools=[namespace]).run()
    names = {"namespace": "tickets", "tool": "lookup"}
    expect_like([*turn.sent("item/tool/call"), turn.item("dynamicToolCall")], [names, names])


@scenario("TOOL-3", "core")
def a_failed_dynamic_call_does_not_end_the_turn(rig: Rig) -> None:
    """`success: false`, or an error reply, fails the item. The model is told, and goes on."""
    rig.model.script(*(call("lookup", {"id": "7"}, call_id=name) for name in ("c1", "c2")))
    turn = rig.thread(dynamicTools=[LOOKUP]).begin()
    refusal = {"contentItems": [{"type": "inputText", "text": "Locked."}], "success": False}
    rig.server.answer(turn.wait("item/tool/call"), refusal)
    error = {"code": -32603, "message": "The plugin crashed."}
    rig.server.send({"id": turn.wait("item/tool/call").id, "error": error})
    failed = {"status": "failed", "success": False}
    expect_like(turn.finish().items("dynamicToolCall"), [failed, failed])
    expect_in("Locked.", rig.model.last.output("c1"))
    expect_in("dynamic tool request failed", rig.model.last.output("c2"))


@scenario("TOOL-4", "core")
def the_model_can_ask_in_plan_mode(rig: Rig) -> None:
    """In plan mode, `request_user_input` sends `item/tool/requestUserInput` while the thread is
    `waitingOnUserInput`, and the model gets the answers."""
    rig.model.script(call("request_user_input", {"questions": [QUESTION]}, call_id="c1"))
    turn = rig.thread().begin(collaborationMode=PLAN_MODE)
    request = turn.wait("item/tool/requestUserInput")
    expect_like(request.params, {"itemId": "c1", "questions": [QUESTION | {"isOther": True}]})
    turn.wait("thread/status/changed", status={"activeFlags": ["waitingOnUserInput"]})
    answers = {"answers": {"store": {"answers": ["SQLite"]}}}
    rig.server.answer(request, answers)
    methods = [message.method for message in turn.finish().messages]
    expect_order(methods, "item/tool/requestUserInput", "serverRequest/resolved")
    expect_in("request_user_input", rig.model.last.tools)
    expect_equal(json.loads(rig.model.last.output("c1")), answers)
