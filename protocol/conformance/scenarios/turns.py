"""Threads, turns and their order"""

from ..checks import words
from ..expect import (
    expect,
    expect_equal,
    expect_in,
    expect_like,
    expect_not_in,
    expect_order,
    only,
)
from ..replies import Hold, call, patch, run, say, usage
from ..rig import Rig
from ..rules import scenario


@scenario("TURN-1", "core")
def a_thread_starts_idle(rig: Rig) -> None:
    """`thread/start` gives an idle thread with no turns and the settings in force, and
    `thread/started` announces it."""
    thread = rig.thread(approvalPolicy="never", sandbox="danger-full-access")
    settings = {"approvalPolicy": "never", "sandbox": {"type": "dangerFullAccess"}}
    expect_like(thread.opened, settings | {"model": "gpt-5.5", "modelProvider": "scripted"})
    summary = {"id": thread.id, "cwd": str(rig.workspace), "status": {"type": "idle"}, "turns": []}
    expect_like(thread.opened["thread"], summary)
    expect_like(rig.server.wait("thread/started").params["thread"], summary)


@scenario("TURN-2", "core")
def defaults_follow_trust(rig: Rig) -> None:
    """The default policy is `on-request`, and the sandbox is read-only until the project is
    trusted."""
    asking = {"approvalPolicy": "on-request"}
    expect_like(rig.thread().opened, asking | {"sandbox": {"type": "readOnly"}})
    rig.trust()
    expect_like(rig.thread().opened, asking | {"sandbox": {"type": "workspaceWrite"}})


@scenario("TURN-3", "core")
def a_text_turn_has_a_fixed_order(rig: Rig) -> None:
    """A turn goes: active, `turn/started`, the user's message, the agent's message with its
    deltas, token usage, idle, `turn/completed`."""
    expect_order(
        rig.thread().run().outline,
        *("status:active", "turn/started", "+userMessage", "-userMessage"),
        *("+agentMessage", "item/agentMessage/delta", "-agentMessage"),
        *("thread/tokenUsage/updated", "status:idle", "turn/completed"),
    )


@scenario("TURN-4", "core")
def the_end_carries_the_answer(rig: Rig) -> None:
    """`turn/start` replies with a turn in progress. `turn/completed` has the same id, its times,
    and as its only item the last agent message."""
    rig.model.script([say("Looking."), run("true")], say("Found it."))
    turn = rig.thread().run()
    expect_like(turn.reply.data["result"]["turn"], {"status": "inProgress", "error": None})
    expect_like(turn.result, {"id": turn.id, "error": None, "items": [{"text": "Found it."}]})
    began, ended = turn.result["startedAt"], turn.result["completedAt"]
    expect(10**9 < began <= ended < 10**11, "times in seconds since the epoch", turn.result)


@scenario("TURN-5", "core")
def the_users_message_is_an_item(rig: Rig) -> None:
    """The user's input comes back as a `userMessage` item, with the client's own id for it."""
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    turn = rig.thread().run(parts, clientUserMessageId="draft-7")
    expect_like(turn.item("userMessage"), {"content": parts, "clientId": "draft-7"})


@scenario("TURN-6", "core")
def usage_adds_up(rig: Rig) -> None:
    """Token usage is reported for each model response: its own figures and the thread's totals."""
    rig.model.script([run("true"), usage(100, 10)], [say("Hi"), usage(200, 20, 90, 5)])
    reports = rig.thread().run().sent("thread/tokenUsage/updated")
    last = {"inputTokens": 200, "cachedInputTokens": 90, "reasoningOutputTokens": 5}
    total = {"inputTokens": 300, "outputTokens": 30, "totalTokens": 330}
    expected = [{"total": {"totalTokens": 110}}, {"last": last, "total": total}]
    expect_like([report["tokenUsage"] for report in reports], expected)


@scenario("TURN-7", "core")
def threads_run_side_by_side(rig: Rig) -> None:
    """Threads run at the same time, and neither their messages nor their histories mix."""
    rig.model.when("slow question", say("slow ", hold := Hold(), "answer"))
    rig.model.when("quick question", say("quick answer"))
    slow = rig.thread().begin("slow question")
    hold.wait_reached()
    quick = rig.thread().run("quick question")
    expect_not_in("slow question", rig.model.last.text)
    hold.release()
    expect_equal([words(item) for item in quick.items()], ["quick question", "quick answer"])
    expect_equal([words(item) for item in slow.finish().items()], ["slow question", "slow answer"])


@scenario("TURN-8", "core")
def settings_hold_from_their_turn_on(rig: Rig) -> None:
    """Settings given with a turn hold for later turns too, and `thread/settings/updated` reports
    them."""
    thread = rig.thread()
    turn = thread.run(model="gpt-5.4", effort="high", approvalPolicy="never")
    settings = {"model": "gpt-5.4", "effort": "high", "approvalPolicy": "never"}
    expect_like(only(turn.sent("thread/settings/updated"))["threadSettings"], settings)
    thread.run()
    expect_like(rig.model.last.body, {"model": "gpt-5.4", "reasoning": {"effort": "high"}})


@scenario("TURN-9", "core")
def a_turn_may_follow_at_once(rig: Rig) -> None:
    """Once `turn/completed` is sent, `turn/start` begins a new turn, however soon it comes."""
    thread = rig.thread()
    ids = [thread.run(f"Turn {number}").id for number in range(8)]
    expect_equal(len(set(ids)), 8)
    expect_equal([turn["id"] for turn in thread.turns()], ids)


@scenario("TURN-10", "core")
def tool_items_live_inside_the_turn(rig: Rig) -> None:
    """A command and a patch each become one item, with the call's id, that starts in progress
    and completes before the model's next message. A patch is followed by the turn's diff."""
    rig.model.script(run("echo hi", "c1"), patch("*** Add File: new.txt\n+hello", "c2"))
    turn = rig.thread(sandbox="workspace-write").run()
    started = [{"id": id, "status": "inProgress"} for id in ("c1", "c2")]
    expect_like([params["item"] for params in turn.sent("item/started")][1:3], started)
    expect_like(turn.items()[1:3], [{"id": id, "status": "completed"} for id in ("c1", "c2")])
    expect_order(turn.outline, "-commandExecution", "+fileChange", "-fileChange", "+agentMessage")
    expect_order(turn.outline, "-fileChange", "turn/diff/updated", "turn/completed")
    expect_in("+hello", turn.sent("turn/diff/updated")[-1]["diff"])


@scenario("TURN-11", "core")
def the_plan_tool_updates_the_plan(rig: Rig) -> None:
    """A call to `update_plan` becomes `turn/plan/updated`, and no item."""
    rig.configure(tools={"update_plan": {"enabled": True}})
    steps = [{"step": "Read", "status": "completed"}, {"step": "Fix", "status": "in_progress"}]
    rig.model.script(call("update_plan", {"plan": steps, "explanation": "Why"}, call_id="c1"))
    turn = rig.thread().run()
    plan = [steps[0], {"step": "Fix", "status": "inProgress"}]
    expect_like(only(turn.sent("turn/plan/updated")), {"plan": plan, "explanation": "Why"})
    expect_equal([words(item) for item in turn.items()], ["Go.", "Done."])
    expect_equal(rig.model.last.output("c1"), "Plan updated")
