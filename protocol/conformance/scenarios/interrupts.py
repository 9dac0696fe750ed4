"""Interrupts"""

from ..checks import UNKNOWN_ID, dialogue, expect_prefixes, expect_refusal
from ..expect import expect, expect_equal, expect_in, expect_like, expect_order
from ..replies import Hold, run, say, think
from ..rig import Rig
from ..rules import scenario


@scenario("STOP-1", "core")
def an_interrupt_ends_the_turn(rig: Rig) -> None:
    """`turn/interrupt` drops the model's stream and ends the turn as `interrupted`, with no
    error. The thread is idle, and the next turn runs."""
    rig.model.script(say("Once upon", hold := Hold(), " a time"))
    turn = rig.thread().begin()
    turn.wait("item/agentMessage/delta")
    expect_like(turn.interrupt().result, {"id": turn.id, "error": None})
    hold.wait_dropped()
    expect_order(turn.outline, "status:idle", "turn/completed")
    expect_equal(turn.thread.run().text, "Done.")
    expect_like(turn.thread.turns(), [{"status": "interrupted"}, {"status": "completed"}])


@scenario("STOP-2", "core")
def a_silent_model_can_be_interrupted(rig: Rig) -> None:
    """A turn can be interrupted before the model has sent a byte. Other threads run on."""
    rig.model.script(silent := Hold(), [other_hold := Hold(), say("Unharmed")])
    turn = rig.thread().begin()
    silent.wait_reached()
    other = rig.thread().begin()
    other_hold.wait_reached()
    turn.interrupt()
    other_hold.release()
    expect_equal(other.finish().text, "Unharmed")


@scenario("STOP-3", "core")
def an_interrupted_call_gets_an_output(rig: Rig) -> None:
    """A call that was interrupted has an output in the next request, which says so and extends
    the request before."""
    rig.model.script(run("sleep 300", "c1"))
    turn = rig.thread().begin()
    turn.wait_item("commandExecution")
    turn.interrupt().thread.run()
    output = rig.model.last.output("c1").lower()
    expect("abort" in output or "interrupt" in output, "an output that tells of it", output)
    expect_prefixes(rig.model.requests)


@scenario("STOP-4", "core")
def an_interrupt_withdraws_an_approval(rig: Rig) -> None:
    """An interrupt resolves a pending approval, and a late `accept` runs nothing."""
    rig.model.script(run("touch made.txt", escalate="To make a file"))
    turn = rig.thread().begin()
    request = turn.wait("item/commandExecution/requestApproval")
    turn.interrupt()
    rig.server.wait("serverRequest/resolved", requestId=request.id)
    rig.server.answer(request, {"decision": "accept"})
    turn.thread.run()
    expect_equal(rig.read("made.txt"), None)


@scenario("STOP-5", "core")
def interrupt_errors_have_fixed_texts(rig: Rig) -> None:
    """Interrupting fails with `no active turn to interrupt`, or for another turn's id with
    `expected active turn id A but found B`, which leaves the turn running."""
    rig.model.script([hold := Hold(), say("Hi")])
    turn = rig.thread().begin()
    wrong = turn.thread.refusal("turn/interrupt", turnId=UNKNOWN_ID)
    expect_refusal(wrong, f"expected active turn id {UNKNOWN_ID} but found {turn.id}")
    hold.release()
    idle = turn.finish().thread.refusal("turn/interrupt", turnId=turn.id)
    expect_refusal(idle, "no active turn to interrupt")


@scenario("STOP-6", "robust")
def streamed_text_survives_an_interrupt(rig: Rig) -> None:
    """Text that was streamed before an interrupt completes its item, is stored, and is seen by
    the model."""
    rig.model.script(say("Once upon", Hold()))
    turn = rig.thread().begin()
    turn.wait("item/agentMessage/delta")
    expect_equal(turn.interrupt().text, "Once upon")
    rig.restart()
    thread = rig.resume(turn.thread)
    expect_equal(dialogue(thread.turns()), [["Go.", "Once upon"]])
    thread.run()
    expect_in("Once upon", rig.model.last.messages("assistant"))


@scenario("STOP-7", "robust")
def no_reasoning_is_left_dangling(rig: Rig) -> None:
    """Reasoning whose message or call never came is not sent again: providers refuse it."""
    rig.model.script([think("Hm", encrypted_content="dangling"), Hold()])
    turn = rig.thread().begin()
    turn.wait("item/completed", item={"type": "reasoning"})
    turn.interrupt().thread.run()
    expect_equal([item for item in rig.model.last.input if item.get("type") == "reasoning"], [])


@scenario("STOP-8", "robust")
def an_interrupt_may_follow_at_once(rig: Rig) -> None:
    """A turn can be interrupted as soon as its id is known, twice over, and its message is kept."""
    rig.model.always(Hold())
    thread = rig.thread()
    started = thread.request("turn/start", input=[{"type": "text", "text": "Oops"}])
    params = {"threadId": thread.id, "turnId": started["turn"]["id"]}
    first, second = (rig.server.post("turn/interrupt", **params) for _ in range(2))
    expect_like(rig.server.reply_to(first).data, {"result": {}})
    rig.server.reply_to(second)
    rig.server.wait("turn/completed", turn={"status": "interrupted"})
    expect_equal(dialogue(thread.turns()), [["Oops"]])
