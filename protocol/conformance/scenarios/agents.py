"""Sub-agents"""

import json

from ..agents import COLLAB, agent_call, children, parent, part, requests_for, spawn, wait
from ..checks import expect_prefixes
from ..commands import APPROVAL
from ..expect import (
    eventually,
    expect,
    expect_equal,
    expect_in,
    expect_like,
    expect_not_in,
    expect_order,
    only,
)
from ..replies import Hold, patch, run, say, usage
from ..rig import Rig
from ..rules import scenario
from ..threads import Thread

TASK = "Count the herons."


@scenario("AGENT-1", "core")
def a_sub_agent_reports_to_its_parent(rig: Rig) -> None:
    """`spawn_agent` starts a sub-agent that sees its task and none of the parent's messages, and
    `wait_agent` gives its last answer. Each call is a `collabAgentToolCall` item."""
    part(rig, TASK, say("There are 12."))
    rig.model.script(spawn(TASK, "start"), wait(0, call_id="await"), say("Twelve."))
    turn = parent(rig).run("A word for the parent alone.")
    child, items = only(children(turn), "sub-agent"), {x["id"]: x for x in turn.items(COLLAB)}
    about = {"status": "completed", "senderThreadId": turn.thread.id, "receiverThreadIds": [child]}
    expect_like(items["start"], about | {"tool": "spawnAgent", "prompt": TASK})
    state = {"status": "completed", "message": "There are 12."}
    expect_like(items["await"], about | {"tool": "wait", "agentsStates": {child: state}})
    result = {"status": {child: {"completed": "There are 12."}}, "timed_out": False}
    expect_equal(json.loads(rig.model.last.output("await")), result)
    expect_not_in("parent alone", requests_for(rig, TASK)[0].text)
    expect_equal([item["text"] for item in turn.items("agentMessage")], ["Twelve."])


@scenario("AGENT-2", "core")
def a_sub_agent_is_a_stored_thread(rig: Rig) -> None:
    """A sub-agent is a stored thread that names its parent. `thread/list` shows it only to a
    client that asks for sub-agents, and it is archived with its parent."""
    part(rig, TASK, say("There are 12."))
    rig.model.script(spawn(TASK, "start"), wait(0))
    turn = parent(rig).run()
    child, parent_id = only(children(turn), "sub-agent"), turn.thread.id
    nickname = json.loads(rig.model.last.output("start"))["nickname"]
    expect_in(child, rig.server.request("thread/loaded/list")["data"])
    read = rig.restart().request("thread/read", threadId=child, includeTurns=True)["thread"]
    origin = {"parent_thread_id": parent_id, "depth": 1, "agent_nickname": nickname}
    expect_like(read, {"parentThreadId": parent_id, "agentNickname": nickname})
    expect_like(read, {"source": {"subAgent": {"thread_spawn": origin}}})
    expect_order(json.dumps(read["turns"]), TASK, "There are 12.")

    def listed(**query: object) -> list[str]:
        return [each["id"] for each in rig.server.request("thread/list", **query)["data"]]

    expect_equal(listed(), [parent_id])
    expect_equal(listed(parentThreadId=parent_id), [child])
    expect_equal(listed(ancestorThreadId=parent_id), [child])
    expect_equal(listed(sourceKinds=["subAgentThreadSpawn"]), [child])
    rig.server.request("thread/archive", threadId=parent_id)
    expect_equal(listed(sourceKinds=["subAgentThreadSpawn"], archived=True), [child])


@scenario("AGENT-3", "core")
def a_sub_agent_keeps_its_context(rig: Rig) -> None:
    """`send_input` continues a sub-agent's conversation. `close_agent` unloads it, and after
    `resume_agent` it goes on from where it was."""
    part(rig, TASK, say("There are 12."), say("And 3 egrets."), say("No storks."))
    closed = Hold()
    rig.model.script(
        spawn(TASK),
        wait(0),
        agent_call("send_input", target=0, message="And egrets?"),
        [first := Hold(), wait(0)],
        agent_call("close_agent", "close", target=0),
        [closed, agent_call("resume_agent", id=0)],
        agent_call("send_input", target=0, message="And storks?"),
        [second := Hold(), wait(0, call_id="await")],
    )
    turn = parent(rig).begin()
    eventually(lambda: len(requests_for(rig, TASK)) == 2, "the sub-agent's second request")
    first.release()
    closed.wait_reached()
    turn.wait("item/completed", item={"tool": "closeAgent"})
    expect_not_in(children(turn)[0], rig.server.request("thread/loaded/list")["data"])
    closed.release()
    eventually(lambda: len(requests_for(rig, TASK)) == 3, "the sub-agent's third request")
    second.release()
    tools = [item["tool"] for item in turn.finish().items(COLLAB)]
    expect_order(tools, "spawnAgent", "sendInput", "closeAgent", "resumeAgent", "sendInput")
    before = json.loads(rig.model.last.output("close"))
    expect_equal(before, {"previous_status": {"completed": "And 3 egrets."}})
    expect_in("No storks.", rig.model.last.output("await"))
    expect_order(requests_for(rig, TASK)[-1].text, TASK, "12", "egrets?", "3 egrets", "storks?")


@scenario("AGENT-4", "core")
def sub_agents_are_bounded(rig: Rig) -> None:
    """Six sub-agents can be open, and a seventh is refused to the model. A sub-agent is offered no
    tools for starting others, nor is any thread under `agents.enabled = false`."""
    part(rig, TASK)
    rig.model.script(*(spawn(TASK, f"start{n}") for n in range(7)), *map(wait, range(6)))
    turn = parent(rig).run("Delegate.")
    expect_equal(len(set(children(turn))), 6)
    expect_in("limit", requests_for(rig, "Delegate.")[-1].output("start6"))
    parent(rig, config={"agents.enabled": False}).run("Alone.")
    for request in (*requests_for(rig, TASK), *requests_for(rig, "Alone.")):
        expect_not_in("spawn_agent", json.dumps(request.tools))


@scenario("AGENT-5", "core")
def a_sub_agent_has_its_parents_rights(rig: Rig) -> None:
    """A sub-agent has its parent's folder and sandbox, and its requests for approval reach the
    parent's client."""
    denied, allowed = rig.outside / "denied", rig.outside / "allowed"
    steps = run(f"touch inside {denied}"), run(f"touch {allowed}", escalate="It is outside.")
    part(rig, TASK, *steps)
    rig.model.script(spawn(TASK), wait(0))
    turn = parent(rig, sandbox="workspace-write", approvalPolicy="on-request").begin()
    asked = rig.server.wait(APPROVAL)
    expect_in(str(allowed), asked.params["command"])
    rig.server.answer(asked, {"decision": "accept"})
    turn.finish()
    expect_equal(list(map(rig.read, ("inside", str(denied), str(allowed)))), ["", None, ""])


@scenario("AGENT-6", "core")
def a_role_is_a_file(rig: Rig) -> None:
    """`$CODEX_HOME/agents/NAME.toml` is a role. The model is told of it, and a sub-agent with that
    `agent_type` gets its instructions, model and nickname."""
    role = (
        'name = "counter"\ndescription = "Counts birds."\nmodel = "counting-model"\n'
        'developer_instructions = "Count twice."\nnickname_candidates = ["Abacus"]\n'
    )
    rig.write(rig.home / "agents/counter.toml", role)
    part(rig, TASK)
    rig.model.script(spawn(TASK, agent_type="counter"), wait(0))
    child = only(children(parent(rig).run()), "sub-agent")
    expect_in("Counts birds.", json.dumps(rig.model.requests[0].tools))
    request = requests_for(rig, TASK)[0]
    expect_in("Count twice.", request.text)
    expect_equal(request.body["model"], "counting-model")
    read = rig.server.request("thread/read", threadId=child)["thread"]
    expect_like(read, {"agentRole": "counter", "agentNickname": "Abacus"})


@scenario("AGENT-7", "core")
def a_sub_agent_can_start_from_its_parents_context(rig: Rig) -> None:
    """With `fork_context`, a sub-agent sees the parent's conversation before its task."""
    part(rig, TASK)
    rig.model.script(say("Noted."), spawn(TASK, fork_context=True), wait(0))
    parent(rig).run("The pond is to the north.").thread.run("Delegate.")
    expect_order(requests_for(rig, TASK)[0].text, "to the north", "Delegate.", TASK)


@scenario("AGENT-8", "core")
def a_client_can_talk_to_a_sub_agent(rig: Rig) -> None:
    """A client may start a turn on a sub-agent's thread, and is told of that turn."""
    part(rig, TASK, say("There are 12."), say("By the pond."))
    rig.model.script(spawn(TASK), wait(0))
    child = only(children(parent(rig).run()), "sub-agent")
    expect_equal(Thread(rig.server, {"thread": {"id": child}}).run("Where?").text, "By the pond.")


@scenario("AGENT-9", "treadle")
def a_client_sees_one_turn(rig: Rig) -> None:
    """A client is sent nothing under a sub-agent's id unless it follows that thread. It is asked
    about a sub-agent's command or patch as an item of its own turn, and told who asks."""
    part(rig, TASK, run("echo counted"), patch("*** Add File: count.txt\n+12"))
    rig.model.script(spawn(TASK, "start"), wait(0))
    rig.server.decide("accept")
    turn = parent(rig, sandbox="workspace-write", approvalPolicy="untrusted").run()
    sent = rig.server.transcript.sent_by("server")
    expect_equal({x.params.get("threadId") for x in sent} - {None}, {turn.thread.id})
    nickname = json.loads(rig.model.last.output("start"))["nickname"]
    for kind in ("commandExecution", "fileChange"):
        asked = only(turn.sent(f"item/{kind}/requestApproval"), "request for approval")
        expect_like(turn.item(kind), {"id": asked["itemId"], "status": "completed"})
        expect_equal(asked["turnId"], turn.id)
        expect_in(nickname, asked["reason"])
    expect_in("+12", turn.sent("turn/diff/updated")[-1]["diff"])


@scenario("AGENT-10", "treadle")
def a_turn_outlasts_its_sub_agents(rig: Rig) -> None:
    """A turn ends only when its sub-agents have, and the model has their results. Meanwhile the
    user's messages are answered at once. The turn's tokens include the sub-agents'."""
    part(rig, TASK, [counting := Hold(), say("There are 12."), usage(1000)])
    steps = spawn(TASK), wait(0), say("Still counting."), say("Twelve.")
    rig.model.script(*([step, usage(1)] for step in steps))
    turn = parent(rig).begin()
    turn.wait("item/started", item={"tool": "wait"})
    turn.steer("How is it going?")
    turn.wait("item/completed", item={"text": "Still counting."})
    turn.wait("item/started", item={"tool": "wait"})
    counting.release()
    expect_equal(turn.finish().text, "Twelve.")
    expect_order(rig.model.last.last_text, "<subagent_notification>", "There are 12.")
    spent = turn.sent("thread/tokenUsage/updated")[-1]["tokenUsage"]
    expect_like(spent, {"total": {"totalTokens": 1004}, "last": {"totalTokens": 1}})


@scenario("AGENT-11", "treadle")
def stop_reaches_sub_agents(rig: Rig) -> None:
    """Interrupting a turn interrupts its sub-agents first, and the model is told so."""
    part(rig, TASK, counting := Hold())
    rig.model.script(spawn(TASK), wait(0))
    turn = parent(rig).begin()
    counting.wait_reached()
    turn.wait("item/started", item={"tool": "wait"})
    child = only(children(turn.interrupt()), "sub-agent")
    read = rig.server.request("thread/read", threadId=child, includeTurns=True)["thread"]
    expect_like(read, {"status": {"type": "idle"}, "turns": [{"status": "interrupted"}]})
    counting.wait_dropped()
    turn.thread.run()
    expect_order(rig.model.last.text, "<subagent_notification>", '"status": "interrupted"')


@scenario("AGENT-12", "treadle")
def a_shared_context_is_a_shared_prefix(rig: Rig) -> None:
    """With `fork_context`, a sub-agent's first request extends its parent's last, with the same
    instructions, tools and cache key, even if its role takes tools away."""
    part(rig, TASK, patch("*** Add File: count.txt\n+12", "edit"), spawn("Count more.", "start"))
    rig.model.script(run("true"), spawn(TASK, fork_context=True, agent_type="explorer"), wait(0))
    parent(rig, sandbox="workspace-write").run()
    requests = requests_for(rig, TASK)
    expect_prefixes([*rig.model.requests[:2], *requests])
    for call_id in ("edit", "start"):
        expect_in("turned off", requests[-1].output(call_id))
    expect(rig.read("count.txt") is None, "no file from a read-only sub-agent", "count.txt")
