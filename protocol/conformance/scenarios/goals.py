"""Goals"""

from ..checks import expect_prefixes
from ..expect import Json, expect_equal, expect_in, expect_like
from ..replies import Hold, Reply, call, http_error, run, say, usage
from ..rig import Rig
from ..rules import scenario
from ..threads import Thread, Turn

SET, UPDATED, CLEARED = "thread/goal/set", "thread/goal/updated", "thread/goal/cleared"
OBJECTIVE = "Make the herons fly"


def finishing() -> list[Reply]:
    """The two responses with which a model ends its goal."""
    return [call("update_goal", {"status": "complete"}), say("They fly.")]


def goal_of(thread: Thread) -> Json:
    return thread.request("thread/goal/get").get("goal") or {}


def pursue(thread: Thread, **params: object) -> Turn:
    return thread.open_turn(SET, **{"objective": OBJECTIVE, **params})


def expect_no_turn_after(turn: Turn) -> None:
    """A turn that had followed by itself would be stored before the one that this starts."""
    turn.thread.request("thread/goal/clear")
    last = turn.thread.run()
    expect_equal([each["id"] for each in turn.thread.turns()[-2:]], [turn.id, last.id])
    expect_equal(turn.thread.turns()[-1]["items"][0]["type"], "userMessage")


@scenario("GOAL-1", "core")
def a_goal_is_set_edited_and_cleared(rig: Rig) -> None:
    """`thread/goal/set` changes only the members given, and a null `tokenBudget` lifts the budget.
    `thread/goal/updated` or `thread/goal/cleared` follows each change. A thread with a goal is
    listed, with the objective as its preview."""
    thread = rig.thread()
    expect_equal(goal_of(thread), {})
    goal = thread.request(SET, objective=" Dig ", status="paused", tokenBudget=500)["goal"]
    wanted = {"threadId": thread.id, "objective": "Dig", "status": "paused", "tokensUsed": 0}
    expect_like(goal, wanted | {"tokenBudget": 500})
    expect_equal(rig.server.wait(UPDATED, threadId=thread.id).params["goal"], goal)
    expect_like(rig.server.request("thread/list")["data"], [{"id": thread.id, "preview": "Dig"}])
    thread.request(SET, objective="Pour")
    expect_like(goal_of(thread), {"objective": "Pour", "status": "paused", "tokenBudget": 500})
    expect_equal(thread.request(SET, tokenBudget=None)["goal"].get("tokenBudget"), None)
    expect_equal([thread.request("thread/goal/clear")["cleared"] for _ in "12"], [True, False])
    rig.server.wait(CLEARED, threadId=thread.id)
    expect_equal((goal_of(thread), rig.model.requests), ({}, []))


@scenario("GOAL-2", "core")
def bad_goals_are_refused(rig: Rig) -> None:
    """These are refused: an objective that is blank or over 4,000 characters, a budget of 0, a
    status with no goal, and any goal on an ephemeral thread. Only such a thread has no `path`."""
    thread, ephemeral = rig.thread(), rig.thread(ephemeral=True)
    bad: list[Json] = [
        {"objective": " "},
        {"objective": "é" * 4001},
        {"objective": "Dig", "tokenBudget": 0},
        {"status": "active"},
    ]
    expect_equal([thread.refusal(SET, **params)["code"] for params in bad], [-32600] * 4)
    expect_equal(goal_of(thread), {})
    thread.request(SET, objective="é" * 4000, status="paused")
    expect_in("ephemeral", ephemeral.refusal(SET, objective="Dig")["message"])
    expect_equal([bool(x.opened["thread"].get("path")) for x in (thread, ephemeral)], [True, False])


@scenario("GOAL-3", "core")
def turns_follow_until_the_goal_is_met(rig: Rig) -> None:
    """While a goal is active the server starts turns, with no `userMessage`, whose requests hold
    the objective and extend the prefix. `update_goal` ends that and makes no item. `tokensUsed`
    adds output and uncached input, and is told before each turn's end."""
    rig.model.script([say("Halfway."), usage(1000, 100, cached=600)], *finishing())
    first = pursue(rig.thread()).finish()
    expect_in(OBJECTIVE, rig.model.requests[0].text)
    expect_like(first.sent(UPDATED)[-1], {"turnId": first.id, "goal": {"tokensUsed": 500}})
    second = first.thread.turn_after(first).finish()
    expect_equal([each["type"] for each in first.items() + second.items()], ["agentMessage"] * 2)
    expect_like(second.sent(UPDATED)[-1], {"turnId": second.id, "goal": {"status": "complete"}})
    expect_in("update_goal", rig.model.last.tools)
    expect_prefixes(rig.model.requests)
    expect_no_turn_after(second)


@scenario("GOAL-4", "core")
def a_spent_budget_ends_the_work(rig: Rig) -> None:
    """Over its budget a goal is `budgetLimited`: its turn finishes, and no other starts. It can be
    made active again only with a larger budget."""
    rig.model.script([run("true"), usage(900, 200)], [say("So far."), usage(10, 1)], *finishing())
    thread = rig.thread()
    turn = pursue(thread, tokenBudget=1000).finish()
    expect_equal(turn.text, "So far.")
    expect_in("budget", rig.model.last.last_text)
    expect_equal(turn.sent(UPDATED)[-1]["goal"]["status"], "budgetLimited")
    expect_equal(thread.request(SET, status="active")["goal"]["status"], "budgetLimited")
    resumed = thread.open_turn(SET, status="active", tokenBudget=10**6).finish()
    expect_equal([each["id"] for each in thread.turns()], [turn.id, resumed.id])
    expect_equal(goal_of(thread)["status"], "complete")


@scenario("GOAL-5", "core")
def a_failure_or_an_interrupt_ends_the_work(rig: Rig) -> None:
    """A failed turn makes the goal `blocked`. After an interrupt it stays `active`, but no turn
    starts."""
    rig.model.script(http_error(400, "No.", "invalid_prompt"), say("Di", hold := Hold()))
    thread = rig.thread()
    pursue(thread).finish("failed")
    expect_equal(goal_of(thread)["status"], "blocked")
    turn = thread.open_turn(SET, status="active")
    hold.wait_reached()
    turn.interrupt()
    expect_equal(goal_of(thread)["status"], "active")
    expect_no_turn_after(turn)


@scenario("GOAL-6", "core")
def a_goal_outlasts_its_server(rig: Rig) -> None:
    """`thread/resume` is followed by `thread/goal/updated`, and an active goal goes on. With no
    goal it is followed by `thread/goal/cleared`."""
    plain, thread = rig.thread().run().thread, rig.thread().run().thread
    rig.model.script(say("Di", hold := Hold()), *finishing())
    pursue(thread)
    hold.wait_reached()
    server = rig.restart(kill=True)
    expect_like(
        goal_of(Thread(server, thread.opened)), {"objective": OBJECTIVE, "status": "active"}
    )
    rig.resume(plain)
    server.wait(CLEARED, threadId=plain.id)
    rig.resume(thread)
    server.wait(UPDATED, threadId=thread.id, goal={"status": "active"})
    server.wait(UPDATED, threadId=thread.id, goal={"status": "complete"})
    server.wait("turn/completed", threadId=thread.id)


@scenario("GOAL-7", "core")
def the_model_can_set_a_goal(rig: Rig) -> None:
    """`create_goal` sets a goal that later turns pursue, and fails while one is unfinished.
    `get_goal` gives it with `remainingTokens`."""
    rig.model.script(
        call("create_goal", {"objective": OBJECTIVE, "token_budget": 10**6}),
        call("create_goal", {"objective": "Another"}),
        call("get_goal", {}, call_id="look"),
        say("It is set."),
        *finishing(),
    )
    turn = rig.thread().run("Set yourself a goal.")
    turn.thread.turn_after(turn).finish()
    expect_in("create_goal", rig.model.requests[0].tools)
    for part in (OBJECTIVE, "remainingTokens"):
        expect_in(part, rig.model.last.output("look"))
    wanted = {"objective": OBJECTIVE, "status": "complete", "tokenBudget": 10**6}
    expect_like(goal_of(turn.thread), wanted)


@scenario("GOAL-8", "core")
def forks_and_reverts(rig: Rig) -> None:
    """A revert leaves the goal. A fork has none, unless `deferGoalContinuation` gives it a copy."""
    thread = rig.thread().run().thread
    second = thread.run()
    thread.request(SET, objective=OBJECTIVE, status="paused")
    thread.request("thread/revert", beforeTurnId=second.id)
    expect_equal(goal_of(thread.fork()), {})
    heir = thread.fork(deferGoalContinuation=True)
    expect_like(goal_of(heir), {"threadId": heir.id, "objective": OBJECTIVE, "status": "paused"})
    heir.request("thread/goal/clear")
    expect_like(goal_of(thread), {"objective": OBJECTIVE, "status": "paused"})


@scenario("GOAL-9", "robust")
def a_goal_that_makes_no_progress_is_stopped(rig: Rig) -> None:
    """A goal whose model only talks is `blocked` within ten turns, and a `warning` says why."""
    thread = rig.thread()
    turn = pursue(thread).finish()
    for _ in range(9):
        if not turn.sent("warning"):
            turn = thread.turn_after(turn).finish()
    expect_in("progress", str(turn.sent("warning")))
    expect_equal(turn.sent(UPDATED)[-1]["goal"]["status"], "blocked")
    expect_no_turn_after(turn)
