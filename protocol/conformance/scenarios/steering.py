"""Steering"""

from ..checks import UNKNOWN_ID, dialogue, expect_prefixes, expect_refusal, words
from ..expect import expect_equal, expect_in, expect_like, expect_order
from ..replies import Hold, run, say
from ..rig import Rig
from ..rules import scenario
from ..threads import user_input


@scenario("STEER-1", "core")
def steering_joins_the_turn(rig: Rig) -> None:
    """`turn/steer` adds a user message to the running turn, and the model is asked again with it
    before the turn ends."""
    rig.model.script(say("Going left", hold := Hold()), say("Going right"))
    turn = rig.thread().begin("Go left")
    turn.wait("item/agentMessage/delta")
    expect_equal(turn.steer("No, right"), {"turnId": turn.id})
    hold.release()
    expect_equal(turn.finish().text, "Going right")
    expect_equal([words(item) for item in turn.items("userMessage")], ["Go left", "No, right"])
    expect_equal(rig.model.last.last_text, "No, right")
    expect_prefixes(rig.model.requests)


@scenario("STEER-2", "core")
def steering_waits_for_a_command(rig: Rig) -> None:
    """Steering does not disturb a running command. Messages follow its output, in their order."""
    rig.model.script(run("until [ -e go ]; do sleep 0.05; done; echo finished", "c1"))
    turn = rig.thread().begin()
    turn.wait_item("commandExecution")
    turn.steer("First steer")
    turn.steer("Second steer")
    rig.write("go", "")
    expect_like(turn.finish().item("commandExecution"), {"status": "completed", "exitCode": 0})
    expect_order(rig.model.last.text, "finished", "First steer", "Second steer")


@scenario("STEER-3", "core")
def starting_a_turn_in_a_turn_steers(rig: Rig) -> None:
    """`turn/start` on a thread with a running turn steers that turn, and returns its id."""
    rig.model.script([hold := Hold(), say("First")])
    turn = rig.thread().begin()
    hold.wait_reached()
    again = turn.thread.request("turn/start", input=user_input("And this"))
    hold.release()
    expect_equal(again["turn"]["id"], turn.finish().id)
    expect_equal((rig.model.last.last_text, len(turn.thread.turns())), ("And this", 1))


@scenario("STEER-4", "core")
def steering_errors_have_fixed_texts(rig: Rig) -> None:
    """Steering fails with `no active turn to steer`, with `input must not be empty`, or for
    another turn's id with ``expected active turn id `A` but found `B` ``."""
    rig.model.script([hold := Hold(), say("Hi")])
    thread, text = rig.thread(), user_input("Stop")
    idle = thread.refusal("turn/steer", expectedTurnId=UNKNOWN_ID, input=text)
    expect_refusal(idle, "no active turn to steer")
    turn = thread.begin()
    wrong = thread.refusal("turn/steer", expectedTurnId=UNKNOWN_ID, input=text)
    expect_refusal(wrong, f"expected active turn id `{UNKNOWN_ID}` but found `{turn.id}`")
    empty = thread.refusal("turn/steer", expectedTurnId=turn.id, input=[])
    expect_refusal(empty, "input must not be empty")
    hold.release()
    expect_equal([words(item) for item in turn.finish().items()], ["Go.", "Hi"])


@scenario("STEER-5", "robust")
def streamed_text_survives_a_steer(rig: Rig) -> None:
    """Text that was streamed before a steer stays in the thread, and the model sees it."""
    rig.model.script(say("Half a thought", hold := Hold()))
    turn = rig.thread().begin()
    turn.wait("item/agentMessage/delta")
    turn.steer("Rather this")
    hold.release()
    turn.finish()
    expect_equal(dialogue(turn.thread.turns()), [["Go.", "Half a thought", "Rather this", "Done."]])
    expect_order(rig.model.last.text, "Half a thought", "Rather this")


@scenario("STEER-6", "robust")
def an_accepted_steer_is_never_lost(rig: Rig) -> None:
    """A steer that was acknowledged stays in the thread, even if the turn is interrupted or the
    server is killed before the model reads it."""
    thread = rig.thread()
    for ending in ("interrupt", "kill"):
        rig.model.script(run("sleep 300"))
        turn = thread.begin()
        turn.wait_item("commandExecution")
        turn.steer(f"Said before the {ending}")
        if ending == "interrupt":
            turn.interrupt()
        else:
            rig.restart(kill=True)
            thread = rig.resume(thread)
        expect_in(f"Said before the {ending}", dialogue(thread.turns())[-1])
        thread.run()
        expect_in(f"Said before the {ending}", rig.model.last.messages("user"))
