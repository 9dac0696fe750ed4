"""Crashes"""

from ..checks import dialogue, expect_prefixes
from ..expect import eventually, expect_equal, expect_in, expect_like
from ..replies import Hold, run, say, think
from ..rig import Rig
from ..rules import scenario
from ..threads import user_input


@scenario("CRASH-1", "core")
def a_completed_turn_survives(rig: Rig) -> None:
    """A turn is stored before `turn/completed` is sent, and a killed server's claim on the thread
    lapses by itself."""
    thread = rig.thread().run("Hello").thread
    rig.restart(kill=True)
    thread = rig.resume(thread)
    expect_equal(dialogue(thread.turns()), [["Hello", "Done."]])
    thread.run()
    expect_prefixes(rig.model.requests)


@scenario("CRASH-2", "robust")
def an_acknowledged_message_survives(rig: Rig) -> None:
    """The reply to `turn/start` means that the message is stored."""
    rig.model.when("Do not lose me", Hold())
    thread = rig.thread()
    thread.request("turn/start", input=user_input("Do not lose me"))
    rig.restart(kill=True)
    thread = rig.resume(thread)
    expect_equal(dialogue(thread.turns()), [["Do not lose me"]])
    thread.run()
    expect_in("Do not lose me", rig.model.last.messages("user"))


@scenario("CRASH-3", "core")
def a_cut_turn_reads_as_interrupted(rig: Rig) -> None:
    """After a crash during a command the turn is `interrupted`, the call has an output, and the
    thread goes on."""
    rig.model.script(run("touch started; sleep 20", "c1"))
    turn = rig.thread(sandbox="workspace-write").begin()
    eventually(lambda: rig.read("started") is not None, "the command to start")
    rig.restart(kill=True)
    thread = rig.resume(turn.thread)
    expect_like(thread.opened["thread"]["turns"], [{"id": turn.id, "status": "interrupted"}])
    expect_equal(thread.run().text, "Done.")
    rig.model.last.output("c1")
    expect_prefixes(rig.model.requests)


@scenario("CRASH-4", "robust")
def completed_items_survive(rig: Rig) -> None:
    """An item is stored before `item/completed` is sent. After a crash no stored item is in
    progress, and no reasoning is sent again without what followed it."""
    rig.model.script([say("Looking"), run("echo hi")], [think("Hm"), Hold()])
    turn = rig.thread().begin()
    turn.wait("item/completed", item={"type": "reasoning"})
    rig.restart(kill=True)
    thread = rig.resume(turn.thread)
    expect_like(thread.turns(), [{"status": "interrupted", "items": turn.items()}])
    thread.run()
    expect_equal([item for item in rig.model.last.input if item.get("type") == "reasoning"], [])
    expect_prefixes(rig.model.requests)


@scenario("CRASH-5", "core")
def a_pending_approval_dies_with_the_server(rig: Rig) -> None:
    """A command that awaited approval when the server died is neither run nor asked about again."""
    rig.model.script(run("touch made.txt", escalate="To make a file"))
    turn = rig.thread().begin()
    turn.wait("item/commandExecution/requestApproval")
    rig.restart(kill=True)
    thread = rig.resume(turn.thread)
    expect_equal(thread.opened["thread"]["status"], {"type": "idle"})
    thread.run()
    expect_equal(rig.read("made.txt"), None)


@scenario("CRASH-6", "core")
def a_cut_turn_is_not_shown_as_running(rig: Rig) -> None:
    """A turn that was cut by a crash or by the end of input reads as `interrupted` even before
    its thread is resumed."""
    rig.model.always(say("Wait", Hold()))
    for kill in (True, False):
        turn = rig.thread().begin()
        turn.wait("item/agentMessage/delta")
        page = rig.restart(kill=kill).request("thread/turns/list", threadId=turn.thread.id)
        expect_like(page["data"], [{"id": turn.id, "status": "interrupted"}])


@scenario("CRASH-7", "treadle")
def a_half_written_answer_survives(rig: Rig) -> None:
    """A message is stored as it streams, so after a crash the user and the model both have it."""
    rig.model.script(say("Half an ans", Hold()))
    writer = rig.start()
    turn = rig.thread().begin("Tell me")
    turn.wait("item/agentMessage/delta")
    reader, expected = rig.start(), [["Tell me", "Half an ans"]]

    def is_stored() -> bool:
        stored = reader.request("thread/read", threadId=turn.thread.id, includeTurns=True)
        return dialogue(stored["thread"]["turns"]) == expected

    eventually(is_stored, "the text to be stored")
    writer.kill()
    thread = rig.resume(turn.thread)
    expect_equal(dialogue(thread.turns()), expected)
    thread.run()
    expect_equal(rig.model.last.messages("assistant"), ["Half an ans"])
    expect_prefixes(rig.model.requests)
