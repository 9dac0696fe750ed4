"""Goals, beyond what the conformance scenarios hold for any server."""

from pathlib import Path

from app_server.goals.tracker import WIND_UP_REQUESTS
from protocol.conformance.agents import part, spawn, wait
from protocol.conformance.checks import expect_prefixes
from protocol.conformance.replies import Hold, call, http_error, run, say, usage
from protocol.conformance.scenarios.goals import (
    CLEARED,
    OBJECTIVE,
    SET,
    UPDATED,
    expect_no_turn_after,
    finishing,
    goal_of,
    pursue,
)
from protocol.conformance.scenarios.plan_mode import mode
from protocol.conformance.threads import Thread


def warning_of(turn):
    (warning,) = turn.sent("warning")
    return warning["message"]


def goal_tools(request):
    return [name for name in request.tools if name.endswith("_goal")]


def test_repeated_work_is_stopped_and_new_work_is_not(rig):
    same, fails = [run("echo same"), say("Again.")], [run("ls missing"), say("Hm.")]
    talks = [say("Soon.")]
    turns = [same, same, talks, [run("echo new"), say("New.")], same, fails, talks]
    rig.model.script(*(reply for turn in turns for reply in turn))
    thread = rig.thread()
    turn = pursue(thread)
    for _ in turns[1:]:
        turn = thread.turn_after(turn)
    reason = warning_of(turn.finish())
    assert "no progress, since in 3 turns in a row" in reason
    assert "Your last turn did nothing new" in rig.model.last.last_text

    server = rig.restart()
    thread = rig.resume(thread)
    assert server.wait("warning").params["message"] == reason
    assert goal_of(thread)["status"] == "blocked"
    rig.model.script(say("Soon."), *finishing())
    thread.turn_after(thread.open_turn(SET, status="active")).finish()
    assert len(thread.turns()) == len(turns) + 2
    expect_prefixes(rig.model.requests)


def test_a_budget_binds_a_provider_that_does_not_count_and_a_model_that_does_not_stop(rig):
    rig.model.always([call("update_plan", {"plan": []}), usage(None)])
    thread = rig.thread()
    turn = pursue(thread, tokenBudget=100).finish("failed")
    assert "of a budget of 100" in warning_of(turn)
    assert "after its goal had been stopped" in turn.error["message"]
    assert len(rig.model.requests) == 1 + WIND_UP_REQUESTS
    total = turn.sent("thread/tokenUsage/updated")[-1]["tokenUsage"]["total"]["totalTokens"]
    assert (goal_of(thread)["status"], goal_of(thread)["tokensUsed"]) == ("budgetLimited", total)


def test_a_quota_or_a_broken_config_stops_the_goal_with_its_cause(rig):
    rig.model.script(http_error(429, "Out of credit.", "insufficient_quota"))
    thread = rig.thread()
    assert "Out of credit." in warning_of(pursue(thread).finish("failed"))
    assert goal_of(thread)["status"] == "usageLimited"

    rig.model.script(say("So", hold := Hold()))
    thread.open_turn(SET, status="active")
    hold.wait_reached()
    rig.write(rig.home / "config.toml", "model = ")
    hold.release()
    rig.server.wait(UPDATED, goal={"status": "blocked"})
    assert "config.toml" in [rig.server.wait("warning") for _ in "12"][1].params["message"]


def test_stop_holds_over_a_restart_and_in_a_fork_until_the_user_speaks(rig):
    rig.model.script(say("So", hold := Hold()))
    turn = pursue(rig.thread())
    hold.wait_reached()
    turn.interrupt()
    server = rig.restart()
    thread = rig.resume(turn.thread)
    assert "waiting for you" in server.wait("warning").params["message"]
    heir, plain = thread.fork(deferGoalContinuation=True), thread.fork()

    plain.run()
    assert "No goal is being pursued" in rig.model.last.text
    for each in (heir, thread):
        rig.model.script(say("Very well."), *finishing())
        each.turn_after(each.run("Use the red one.")).finish()
        assert (len(each.turns()), goal_of(each)["status"]) == (3, "complete")


def test_a_compaction_keeps_the_goal_going_and_a_revert_or_plan_mode_holds_it(rig):
    first, second = Hold(), Hold()
    rig.model.script(say("So", first), say("A summary."), say("So", second))
    thread = rig.thread()
    pursue(thread)
    first.wait_reached()
    compaction = thread.open_turn("thread/compact/start")
    turn = thread.turn_after(compaction)
    second.wait_reached()
    assert "A summary." in rig.model.last.text
    assert [x for x in rig.model.last.messages("user") if x.startswith("<goal>") and OBJECTIVE in x]

    thread.request("thread/revert", beforeTurnId=turn.id)
    planning = thread.run("Plan it.", collaborationMode=mode("plan"))
    assert [each["id"] for each in thread.turns()[1:]] == [compaction.id, planning.id]
    thread.request(SET, status="active")
    assert "plan mode" in rig.server.wait("warning").params["message"]
    expect_no_turn_after(planning)


def test_a_second_server_sees_edits_pauses_and_clears_a_running_goal(rig):
    hold = Hold()
    rig.model.script([hold, call("update_goal", {"status": "complete"}, call_id="early")])
    rig.model.script([say("So", paused := Hold()), usage(70, 7)])
    thread = rig.thread()
    first, turn = thread.server, pursue(thread)
    hold.wait_reached()
    other = Thread(rig.start(), thread.opened)
    assert "active writer" in other.refusal("thread/resume")["message"]

    other.request(SET, objective="Make the cranes fly")
    hold.release()
    paused.wait_reached()
    assert "changed the objective" in rig.model.last.output("early")
    assert "Make the cranes fly" in rig.model.last.last_text
    other.request(SET, status="paused")
    first.wait(UPDATED, goal={"status": "paused"})
    paused.release()
    turn.finish()
    assert goal_of(other) == goal_of(thread)

    rig.model.script(*finishing())
    other.request(SET, status="active")
    thread.turn_after(turn).finish()
    assert (len(thread.turns()), goal_of(other)["status"]) == (2, "complete")
    other.request("thread/goal/clear")
    first.wait(CLEARED)


def test_who_is_offered_the_tools(rig):
    rig.thread(ephemeral=True).run()
    assert goal_tools(rig.model.last) == []
    off = rig.thread(config={"features.goals": False}).run().thread
    assert goal_tools(rig.model.last) == []
    assert "features.goals" in off.refusal(SET, objective=OBJECTIVE)["message"]

    small = rig.thread(config={"model_context_window": 16_000}).run().thread
    assert goal_tools(rig.model.last) == []
    rig.model.script(*finishing())
    pursue(small).finish()
    assert goal_tools(rig.model.requests[-2]) == ["update_goal"]


def test_a_key_in_the_objective_is_masked_and_the_path_holds_nothing(rig):
    key = "sk-proj-9fQ2xLm47TzK0aBvR8wYc31N"
    rig.write(".env", f"API_KEY={key}\n")
    rig.model.script(*finishing())
    thread = rig.thread()
    pursue(thread, objective=f"Log in with {key}").finish()
    assert "Log in with" in rig.model.last.text
    assert not any(key.encode() in request.raw for request in rig.model.requests)

    (listed,) = rig.server.request("thread/list")["data"]
    assert listed["path"] == thread.opened["thread"]["path"]
    assert Path(listed["path"]).is_relative_to(rig.home / "treadle")
    assert not Path(listed["path"]).parent.exists()


def test_a_sub_agents_tokens_count_and_it_has_no_goal_of_its_own(rig):
    part(rig, "Count them.", [say("Nine."), usage(5000, 0)])
    replies = spawn("Count them.", fork_context=True), wait(0), *finishing()
    rig.model.script(*([reply, usage(1, 0)] for reply in replies))
    thread = rig.thread()
    pursue(thread).finish()
    assert goal_of(thread)["tokensUsed"] == 5003
    (asked,) = (each for each in rig.model.requests if "Count them." in each.last_text)
    assert "No goal is being pursued" in asked.text
    (child,) = rig.server.request("thread/list", parentThreadId=thread.id)["data"]
    assert "sub-agent" in rig.server.refusal(SET, threadId=child["id"], objective="Dig")["message"]


def test_exec_runs_one_turn_and_leaves_the_goal_waiting(rig, command):
    rig.model.script(say("So", hold := Hold()))
    thread = pursue(rig.thread()).thread
    hold.wait_reached()
    rig.server.close()
    done = command("exec", "resume", thread.id, "How far are you?")
    assert (done.returncode, done.stdout) == (0, "Done.\n")
    stored = Thread(rig.start(), thread.opened)
    assert (len(stored.turns()), goal_of(stored)["status"]) == (2, "active")
    assert "No goal is being pursued" in rig.model.last.text


def test_only_an_editor_that_asks_is_told_at_once_that_a_goal_waits(rig):
    for wanted in (False, True):
        server = rig.start(treadle={"goals": wanted})
        rig.model.script(say("So", hold := Hold()))
        turn = pursue(rig.thread())
        hold.wait_reached()
        turn.interrupt()
        standing = turn.thread.request("thread/goal/get").get("treadle")
        assert server.transcript.find(UPDATED)[-1].params.get("treadle") == standing
        assert (standing and standing["waiting"]) == (True if wanted else None)
