"""An idle thread passes to whichever server wants it."""

import signal

import pytest

from protocol.conformance.checks import dialogue
from protocol.conformance.commands import Lifeline, execute
from protocol.conformance.replies import patch
from protocol.conformance.scenarios.undo import UNDO, changes, work
from protocol.conformance.threads import user_input

pytestmark = pytest.mark.shared_server

KEY = "model_providers.scripted.experimental_bearer_token"


def loaded(server):
    return server.request("thread/loaded/list")["data"]


def test_two_windows_take_turns_and_no_turn_is_lost(rig):
    windows = [rig.thread().run("0").thread]
    rig.start()
    windows.append(rig.resume(windows[0]))
    for number in range(1, 7):
        windows[number % 2].run(str(number))

    assert rig.model.last.messages("user")[-7:] == list("0123456")
    assert dialogue(windows[1].turns()) == [[text, "Done."] for text in "0123456"]


@pytest.mark.own_server
def test_a_suspended_server_does_not_hold_its_thread(rig):
    first = rig.thread().run("One").thread
    first.request("thread/read")
    first.server.process.send_signal(signal.SIGSTOP)
    try:
        rig.start()
        rig.resume(first).run("Two")
    finally:
        first.server.process.send_signal(signal.SIGCONT)

    first.server.wait("thread/status/changed", status={"type": "notLoaded"})
    first.server.wait("thread/closed", threadId=first.id)
    assert loaded(first.server) == []


def test_a_running_command_keeps_the_thread_where_it_is(rig):
    lifeline, first = Lifeline(rig), rig.thread(sandbox="workspace-write")
    execute(rig, first, f"{lifeline.hold}; sleep 300 &")
    second = rig.start()
    assert "active writer" in second.refusal("thread/resume", threadId=first.id)["message"]

    first.request("thread/backgroundTerminals/clean")
    rig.resume(first).run()


def test_taking_a_thread_back_keeps_its_config_and_tells_of_new_settings(rig):
    first = rig.thread(config={KEY: "sk-first"}, sandbox="read-only").run().thread
    rig.start()
    rig.resume(first, sandbox="danger-full-access")

    [updated] = first.run().sent("thread/settings/updated")
    assert updated["threadSettings"]["sandboxPolicy"] == {"type": "dangerFullAccess"}
    assert rig.model.last.headers["authorization"] == "Bearer sk-first"


def test_a_fork_has_the_settings_that_another_server_gave_its_origin(rig):
    first = rig.thread(sandbox="danger-full-access").run().thread
    rig.start()
    rig.resume(first, sandbox="read-only")
    assert first.fork().opened["sandbox"]["type"] == "readOnly"


@pytest.mark.parametrize(
    ("method", "cause"), [("thread/archive", "is archived"), ("thread/delete", "no rollout found")]
)
def test_a_thread_that_another_server_put_away_is_not_written_to(rig, method, cause):
    first = rig.thread().run().thread
    rig.start().request(method, threadId=first.id)

    assert cause in first.refusal("turn/start", input=user_input("More."))["message"]
    first.server.wait("thread/closed", threadId=first.id)
    assert len(rig.model.requests) == 1


@pytest.mark.own_server
def test_looking_at_a_turns_changes_does_not_take_the_thread(rig):
    turn = work(rig, patch("*** Add File: a\n+a"))
    listed = rig.start(treadle=UNDO).request(
        "treadle/turn/changes", threadId=turn.thread.id, turnId=turn.id
    )
    assert listed["files"] == changes(turn) != []
    assert loaded(turn.thread.server) == [turn.thread.id]


def test_a_thread_that_nobody_follows_is_not_taken_back(rig):
    """Its `config` is not kept for it, and the other server may have archived it."""
    first = rig.thread().run().thread
    first.request("thread/unsubscribe")
    rig.start().request("thread/archive", threadId=first.id)

    assert "thread not found" in first.refusal("turn/start", input=user_input("More."))["message"]
    assert len(rig.model.requests) == 1
