"""Threads share a stdio server, whose questions name no call. None is shown in the wrong thread."""

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.mcp_fixture import ELICITATION, QUESTION, McpFixture, ready_thread, tool

DECLINE = {"action": "decline"}


@pytest.fixture
def s(rig):
    return McpFixture(rig, "s", [tool("a")], resources={})


def begin_call(rig, s, name, **arguments):
    """A new thread's turn, whose call the server holds until the file `name` exists."""
    thread, before = ready_thread(rig, s), len(s.called)
    rig.model.script(s.use("a", name, until=str(rig.outside / name), **arguments))
    turn = thread.begin()
    eventually(lambda: len(s.called) > before, "the call to arrive")
    return turn


def release(rig, name):
    rig.write(rig.outside / name, "")


def answers(s):
    return [each["result"] for each in s.log if "result" in each]


def test_a_question_waits_until_the_other_thread_is_ruled_out(rig, s):
    asking, other = begin_call(rig, s, "asks", elicit=QUESTION), begin_call(rig, s, "other")
    release(rig, "asks")
    eventually(lambda: any("asked" in each for each in s.log), "the question to be sent")
    release(rig, "other")
    assert other.finish().sent(ELICITATION) == []
    rig.server.answer(asking.wait(ELICITATION), DECLINE)
    asking.finish()
    assert answers(s) == [DECLINE]


def test_a_question_that_stays_in_doubt_is_cancelled(rig, s):
    asking, other = begin_call(rig, s, "asks", elicit=QUESTION), begin_call(rig, s, "other")
    release(rig, "asks")
    asking.finish()
    release(rig, "other")
    other.finish()
    assert (answers(s), rig.server.transcript.find(ELICITATION)) == ([{"action": "cancel"}], [])


def test_an_interrupted_call_s_question_goes_to_no_other_thread(rig, s):
    begin_call(rig, s, "asks", elicit=QUESTION).interrupt()
    other = begin_call(rig, s, "other")
    release(rig, "asks")
    assert eventually(lambda: answers(s), "an answer") == [{"action": "cancel"}]
    release(rig, "other")
    assert other.finish().sent(ELICITATION) == []


def test_threads_take_turns_with_a_server_that_has_asked(rig, s):
    release(rig, "first")
    first = begin_call(rig, s, "first", elicit=QUESTION | {"message": "One?"})
    question = first.wait(ELICITATION)
    rig.model.script(s.use("a", "second", elicit=QUESTION | {"message": "Two?"}))
    second = ready_thread(rig, s).begin()
    second.wait_item("mcpToolCall")
    first.thread.request("mcpServerStatus/list")  # It reaches the server after any such call would.
    assert s.called == ["a"]
    rig.server.answer(question, DECLINE)
    question = second.wait(ELICITATION)
    rig.server.answer(question, DECLINE)
    assert (first.finish().status, second.finish().status) == ("completed", "completed")
    assert question.params["message"] == "Two?"
