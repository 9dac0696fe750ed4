"""While another program holds the store's write lock, only what must be stored first waits."""

import sqlite3
from contextlib import closing, contextmanager

from protocol.conformance.checks import dialogue
from protocol.conformance.replies import Hold, run, say
from protocol.conformance.threads import user_input


@contextmanager
def locked(rig):
    with closing(sqlite3.connect(rig.home / "treadle/threads.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_stop_works_and_what_it_wrote_is_stored_afterwards(rig):
    rig.model.script(say("Done."), say("Half", Hold()))
    idle = rig.thread().run("First").thread
    turn = rig.thread().begin("Second")
    turn.wait("item/agentMessage/delta")

    with locked(rig):
        waiting = rig.server.post("turn/start", threadId=idle.id, input=user_input("Later"))
        turn.interrupt()
        assert len(rig.server.request("thread/list")["data"]) == 2
        rig.thread(ephemeral=True).run()
        assert not [x for x in rig.server.transcript.messages if x.is_reply and x.id == waiting.id]

    assert "result" in rig.server.reply_to(waiting).data
    rig.server.wait_until(lambda each: each.method == "turn/completed", "its end", waiting.index)
    rig.restart()
    [stored] = rig.resume(turn.thread).turns()
    assert (stored["status"], dialogue([stored])) == ("interrupted", [["Second", "Half"]])


def test_a_turn_streams_on_but_runs_no_tool_until_its_call_is_stored(rig):
    rig.model.script([hold := Hold(), say("Let me."), run("touch made")])
    turn = rig.thread(sandbox="workspace-write").begin()
    hold.wait_reached()

    with locked(rig):
        hold.release()
        turn.wait("item/completed", item={"type": "agentMessage"})
        rig.thread(ephemeral=True).run()
        assert rig.read("made") is None

    turn.finish()
    assert rig.read("made") == ""
    assert turn.thread.turns()[0]["items"] == turn.items()


def test_another_server_gets_a_stopped_thread_only_once_all_of_it_is_stored(rig):
    rig.model.script(say("Half", Hold()))
    turn = rig.thread().begin("Asked")
    turn.wait("item/agentMessage/delta")
    second = rig.start()

    with locked(rig):
        turn.interrupt()
        refusal = second.refusal("thread/resume", threadId=turn.thread.id)
        assert "active writer" in refusal["message"]

    assert dialogue(turn.thread.turns()) == [["Asked", "Half"]]
    assert dialogue(rig.resume(turn.thread).turns()) == [["Asked", "Half"]]


def test_an_idle_thread_can_be_read_while_anothers_writes_wait(rig):
    rig.model.script(say("Done."), say("Half", Hold()))
    idle = rig.thread().run("First").thread
    turn = rig.thread().begin()
    turn.wait("item/agentMessage/delta")

    with locked(rig):
        turn.interrupt()
        assert dialogue(idle.turns()) == [["First", "Done."]]
