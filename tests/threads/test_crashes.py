"""SIGKILL at 200 random moments of a tool-using turn: nothing that the client was told is lost."""

import random
import time

import pytest

from protocol.conformance.exchange import new_id
from protocol.conformance.replies import call, patch, run, say, think
from protocol.conformance.threads import user_input
from tests.agent.histories import assert_extends, assert_valid
from tests.repeats import first_or_all

SEEDS, KILLS = 8, 25


def working(request):
    """A command, a patch and a plan for each "work" message, then an answer."""
    since = 0
    for item in reversed(request.input):
        if item.get("role") == "user":
            break
        since += item["type"].endswith("_output")
    if not request.messages("user")[-1].startswith("work"):
        return say("Fine.")
    steps = [
        [think("Look first."), say("Look", "ing."), run("echo one; echo two")],
        [think("Now edit."), patch(f"*** Add File: {new_id('file')}.txt\n+text")],
        call("update_plan", {"plan": [{"step": "Edit", "status": "completed"}]}),
    ]
    return steps[since] if since < len(steps) else say("All ", "done.", pace=0.002)


def kill_during_turn(server, thread_id, label, chance):
    """Returns what the client had been told: the inputs acknowledged, and the items completed."""
    posted = {label: server.post("turn/start", threadId=thread_id, input=user_input(label))}
    first, stop_after, steer_after = posted[label].index, chance.randrange(30), chance.randrange(40)
    seen = posted[label]
    for count in range(stop_after):
        seen = server.wait_until(lambda _: True, "the next message", seen.index + 1)
        if seen.method == "turn/completed":
            break
        if count == steer_after:
            text = f"{label} steered"
            posted[text] = server.post("turn/start", threadId=thread_id, input=user_input(text))
    time.sleep(chance.random() * 0.004)  # Not a wait: it moves the kill to between two messages.
    server.kill()
    told = [each for each in server.transcript.messages[first:] if each.sender == "server"]
    replies = {each.id for each in told if each.is_reply and "result" in each.data}
    acknowledged = [text for text, request in posted.items() if request.id in replies]
    items = [each.params["item"] for each in told if each.method == "item/completed"]
    ended = [each.params["turn"] for each in told if each.method == "turn/completed"]
    return acknowledged, items, ended


@pytest.mark.parametrize("seed", first_or_all(range(SEEDS)))
def test_a_kill_loses_nothing_acknowledged(rig, seed):
    chance = random.Random(seed)
    rig.model.always(working)
    thread = rig.thread(sandbox="workspace-write", approvalPolicy="never")
    thread.run("work 0")
    cut = 0
    for number in range(1, KILLS + 1):
        before = rig.model.last
        acknowledged, items, ended = kill_during_turn(
            rig.server, thread.id, f"work {number}", chance
        )
        rig.start()
        thread = rig.resume(thread)

        turns = {turn["id"]: turn for turn in thread.opened["thread"]["turns"]}
        stored = [item for turn in turns.values() for item in turn["items"]]
        said = [item["content"][0]["text"] for item in stored if item["type"] == "userMessage"]
        assert [item for item in items if item not in stored] == []
        assert [text for text in acknowledged if text not in said] == []
        assert [turns[turn["id"]]["status"] for turn in ended] == [x["status"] for x in ended]
        assert {turn["status"] for turn in turns.values()} <= {"completed", "interrupted"}
        assert not [item for item in stored if item.get("status") == "inProgress"]
        assert thread.opened["sandbox"]["type"] == "workspaceWrite"
        cut += list(turns.values())[-1]["status"] == "interrupted"

        assert thread.run(f"check {number}").text == "Fine."
        request = rig.model.last
        assert_valid(request)
        assert_extends(request, before)
        assert [text for text in acknowledged if text not in request.messages("user")] == []
    assert cut > KILLS // 4, "the kills must land inside turns"
