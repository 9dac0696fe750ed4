"""When a thread is in memory, and what a second window sees of it."""

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.replies import Hold, say


def loaded(server):
    return server.request("thread/loaded/list")["data"]


def test_an_unsubscribed_thread_leaves_memory_once_its_turn_ends(rig):
    rig.configure(thread_unload_delay_secs=0)
    hold = Hold()
    rig.model.script(say("Half", hold, " and half"))
    thread = rig.thread()
    thread.begin().wait("item/agentMessage/delta")

    assert thread.request("thread/unsubscribe") == {"status": "unsubscribed"}
    assert loaded(rig.server) == [thread.id]
    hold.release()
    rig.server.wait("thread/closed", threadId=thread.id)
    assert loaded(rig.server) == []

    rig.start()
    assert rig.resume(thread).turns()[0]["items"][-1]["text"] == "Half and half"


def test_a_second_window_sees_a_turn_as_running_only_while_its_writer_lives(rig):
    rig.model.script(say("Half", Hold()))
    thread = rig.thread()
    thread.begin().wait("item/agentMessage/delta")
    writer, reader = rig.server, rig.start()

    def status():
        turns = reader.request("thread/turns/list", threadId=thread.id)["data"]
        return turns[0]["status"]

    assert status() == "inProgress"
    writer.kill()
    assert status() == "interrupted"


def test_reading_in_mid_turn_shows_the_text_so_far(rig):
    rig.model.script(say("Half", Hold()))
    thread = rig.thread()
    thread.begin().wait("item/agentMessage/delta")

    [turn] = thread.turns()
    assert (turn["status"], turn["items"][-1]["text"]) == ("inProgress", "Half")


def test_a_failed_resume_does_not_hold_the_thread(rig):
    thread = rig.thread()
    thread.run()
    first = rig.restart()

    refusal = first.refusal("thread/resume", threadId=thread.id, cwd=rig.outside / "missing")
    assert "is not a folder" in refusal["message"]
    assert loaded(first) == []
    rig.start()
    rig.resume(thread).run()


@pytest.mark.parametrize(
    ("extensions", "padding", "warned"),
    [(None, 0, True), ({"undo": True}, 0, False), ({"undo": True}, 600_000, True)],
)
def test_project_content_warns_unless_the_client_can_ask(rig, extensions, padding, warned):
    rig.trust()
    rig.write(".codex/config.toml", 'model = "other"\n' + "#" * padding)
    rig.write(".codex/rules/more.rules", "#" * padding)
    server = rig.start(treadle=extensions)
    rig.thread()
    loaded(server)

    warnings = [each.params["message"] for each in server.transcript.find("warning")]
    assert sum("are not in use" in text for text in warnings) == warned


def test_a_thread_notes_its_branch_without_the_token_in_its_remote(rig):
    rig.git("commit", "--allow-empty", "-m", "First")
    rig.git("remote", "add", "origin", "https://user:token@example.com/repo.git")
    planted = rig.write("bin/git", "#!/bin/sh\necho planted")
    planted.chmod(0o755)
    rig.env["PATH"], path = f"{planted.parent}:{rig.env['PATH']}", rig.env["PATH"]
    thread = rig.thread()
    rig.env["PATH"] = path
    thread.run()

    eventually(lambda: thread.request("thread/read")["thread"]["gitInfo"], "git info")
    assert thread.request("thread/read")["thread"]["gitInfo"] == {
        "sha": rig.git("rev-parse", "HEAD").strip(),
        "branch": "main",
        "originUrl": "https://example.com/repo.git",
    }


def test_a_message_sent_during_the_users_command_is_answered_after_it(rig):
    thread = rig.thread()
    waiting = "until [ -e go ]; do sleep 0.05; done; echo finished"
    turn = thread.open_turn("thread/shellCommand", command=waiting)

    started = thread.request("turn/start", input=[{"type": "text", "text": "And then?"}])
    assert started["turn"]["id"] == turn.id
    rig.write("go", "")
    assert turn.finish().text == "Done."
    assert "And then?" in rig.model.last.text
    assert "finished\n" in rig.model.last.text


def test_a_turn_that_ends_with_no_answer_says_so(rig):
    thread = rig.thread()
    assert thread.run().sent("warning") == []

    rig.model.script([])
    [warning] = thread.run().sent("warning")
    assert "without an answer" in warning["message"]
