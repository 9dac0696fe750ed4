"""A policy that the client narrows binds at once, whatever the turn is in the middle of."""

import pytest

from protocol.conformance.commands import APPROVAL, Lifeline, execute, until_exists
from protocol.conformance.expect import eventually
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, tool
from protocol.conformance.replies import Hold, patch, run, say
from protocol.conformance.threads import user_input

pytestmark = pytest.mark.shared_server

FULL = {"sandbox": "danger-full-access", "approvalPolicy": "never"}
READ_ONLY = {"sandboxPolicy": {"type": "readOnly"}}
ADD = "*** Add File: by-patch\n+x"


@pytest.mark.parametrize(
    ("method", "params"),
    [("thread/settings/update", READ_ONLY), ("thread/settings/update", {"environments": []})],
)
def test_the_calls_of_a_response_that_is_streaming_get_the_new_policy(rig, method, params):
    rig.model.script([hold := Hold(), run("touch by-command"), patch(ADD)])
    turn = rig.thread(**FULL).begin()
    hold.wait_reached()

    turn.thread.request(method, **params)
    hold.release()
    turn.finish()
    assert (rig.read("by-command"), rig.read("by-patch")) == (None, None)


def test_a_later_call_of_the_same_response_gets_a_policy_sent_with_a_message(rig):
    rig.model.script([run(f"touch began; {until_exists('go')}"), patch(ADD)])
    turn = rig.thread(**FULL).begin()
    eventually(lambda: rig.read("began") is not None, "the command to start")

    turn.thread.request("turn/start", input=user_input("Only look."), **READ_ONLY)
    turn.finish()
    assert rig.read("by-patch") is None


@pytest.mark.parametrize(
    ("step", "question"),
    [(run("touch by-command"), APPROVAL), (patch(ADD), "item/fileChange/requestApproval")],
    ids=["command", "patch"],
)
def test_an_approval_does_not_bring_back_the_policy_that_it_was_asked_under(rig, step, question):
    rig.model.script(step)
    turn = rig.thread(sandbox="workspace-write", approvalPolicy="untrusted").begin()
    asked = turn.wait(question)

    turn.thread.request("thread/settings/update", approvalPolicy="never", **READ_ONLY)
    rig.server.answer(asked, {"decision": "accept"})
    turn.finish()
    assert (rig.read("by-command"), rig.read("by-patch")) == (None, None)


def test_a_change_that_alters_nothing_about_a_question_does_not_ask_it_again(rig):
    rig.model.script(run("touch made"))
    turn = rig.thread(sandbox="workspace-write", approvalPolicy="untrusted").begin()
    asked = turn.wait(APPROVAL)

    turn.thread.request("thread/settings/update", effort="high")
    rig.server.answer(asked, {"decision": "accept"})
    turn.finish()
    assert rig.read("made") == ""


def test_a_running_command_with_too_much_access_is_ended(rig):
    lifeline = Lifeline(rig)
    rig.model.script(run(f"{lifeline.hold}; sleep 300", yield_time_ms=300_000))
    turn = rig.thread(**FULL).begin()
    lifeline.wait_held()

    turn.thread.request("thread/settings/update", **READ_ONLY)
    turn.finish()
    lifeline.wait_released()
    assert "the user narrowed" in rig.model.last.outputs[0]


def test_a_job_from_an_earlier_turn_is_named_and_left_to_the_user(rig):
    lifeline, thread = Lifeline(rig), rig.thread(**FULL)
    execute(rig, thread, f"{lifeline.hold}; sleep 300 &")

    thread.request("thread/settings/update", **READ_ONLY)
    assert "sleep 300" in rig.server.wait("warning").params["message"]
    assert lifeline.held


def test_what_was_accepted_for_the_session_is_asked_again_once_access_narrows(rig):
    thread = rig.thread(sandbox="workspace-write")
    rig.server.decide("acceptForSession")
    for _ in range(2):
        execute(rig, thread, "true", escalate="Why.")
    assert len(rig.server.transcript.find(APPROVAL)) == 1

    thread.request("thread/settings/update", **READ_ONLY)
    execute(rig, thread, "true", escalate="Why.")
    assert len(rig.server.transcript.find(APPROVAL)) == 2


def test_an_mcp_call_gets_the_new_policy(rig):
    server = McpFixture(rig, "files", [tool("erase", read_only=False)])
    thread = ready_thread(rig, server, **FULL)
    rig.model.script([hold := Hold(), server.use("erase", "c1")], say("Refused."))
    turn = thread.begin()
    hold.wait_reached()

    thread.request("thread/settings/update", **READ_ONLY)
    hold.release()
    assert turn.finish().item("mcpToolCall")["status"] == "failed"
    assert not [each for each in server.log if each.get("method") == "tools/call"]
