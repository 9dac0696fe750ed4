"""Approvals"""

from ..expect import Json, expect_equal, expect_in, expect_like, expect_not_in, expect_order, only
from ..replies import patch, run
from ..rig import Rig
from ..rules import scenario

COMMAND = "item/commandExecution/requestApproval"
FILE_CHANGE = "item/fileChange/requestApproval"
TOUCH = run("touch made.txt", "c1", escalate="To make a file")
ADD_FILE = patch("*** Add File: made.txt\n+made", "c1")


@scenario("ASK-1", "core")
def an_accepted_command_runs(rig: Rig) -> None:
    """A command that needs approval starts as an item and marks the thread as waiting. The
    request names the item, the command and the reason. Nothing runs until `accept`."""
    rig.model.script(TOUCH)
    turn = rig.thread().begin()
    request = turn.wait(COMMAND)
    about = {"turnId": turn.id, "itemId": "c1", "cwd": str(rig.workspace)}
    expect_like(request.params, about)
    expect_in("To make a file", request.params["reason"])
    expect_in("touch made.txt", request.params["command"])
    expect_equal(rig.read("made.txt"), None)
    rig.server.answer(request, {"decision": "accept"})
    expect_like(turn.finish().item("commandExecution"), {"status": "completed", "exitCode": 0})
    expect_equal(rig.read("made.txt"), "")
    expect_order(turn.outline, "+commandExecution", COMMAND, "serverRequest/resolved")
    expect_order(turn.outline, "status:waitingOnApproval", "status:active", "status:idle")


@scenario("ASK-2", "core")
def a_declined_command_does_not_run(rig: Rig) -> None:
    """After `decline` the item is `declined`, the model is told, and the turn goes on."""
    rig.model.script(TOUCH)
    rig.server.decide("decline")
    turn = rig.thread().run()
    expect_equal((turn.item("commandExecution")["status"], turn.text), ("declined", "Done."))
    expect_equal(rig.read("made.txt"), None)
    expect_in("user", rig.model.last.output("c1"))


@scenario("ASK-3", "core")
def cancel_ends_the_turn(rig: Rig) -> None:
    """After `cancel` the command does not run and the turn ends as `interrupted`. The thread can
    go on."""
    rig.model.script(TOUCH)
    rig.server.decide("cancel")
    thread = rig.thread()
    thread.run(status="interrupted")
    expect_equal((rig.read("made.txt"), len(rig.model.requests)), (None, 1))
    expect_equal(thread.run().text, "Done.")


@scenario("ASK-4", "core")
def accept_for_session_covers_the_same_command(rig: Rig) -> None:
    """After `acceptForSession` the same command runs unasked in that thread. Another one asks."""
    commands = ["echo 1 >> log", "echo 1 >> log", "echo 2 >> log"]
    rig.model.script(*(run(each, f"c{n}", escalate="To log") for n, each in enumerate(commands)))
    rig.server.decide("acceptForSession")
    turn = rig.thread().run()
    expect_equal([params["itemId"] for params in turn.sent(COMMAND)], ["c0", "c2"])
    expect_equal(rig.read("log"), "1\n1\n2\n")


@scenario("ASK-5", "core")
def a_bad_answer_is_a_no(rig: Rig) -> None:
    """An error or a malformed result in answer to an approval approves nothing, and the turn
    goes on."""
    thread = rig.thread()
    answers: tuple[Json, ...] = (
        {"error": {"code": -32601, "message": "Unknown method"}},
        {"result": {"decision": "perhaps"}},
        {"result": {}},
    )
    for answer in answers:
        rig.model.script(run("touch made.txt", escalate="To make a file"))
        turn = thread.begin()
        rig.server.send({"id": turn.wait(COMMAND).id, **answer})
        expect_in(turn.finish().item("commandExecution")["status"], ("failed", "declined"))
        expect_equal(rig.read("made.txt"), None)


@scenario("ASK-6", "core")
def an_accepted_patch_is_applied(rig: Rig) -> None:
    """A patch that needs approval shows its changes in a `fileChange` item first, and is written
    only after `accept`."""
    rig.model.script(ADD_FILE)
    turn = rig.thread().begin()
    change = {"path": str(rig.workspace / "made.txt"), "kind": {"type": "add"}, "diff": "made\n"}
    expect_like(turn.wait_item("fileChange"), {"id": "c1", "changes": [change]})
    request = turn.wait(FILE_CHANGE, itemId="c1")
    expect_equal(rig.read("made.txt"), None)
    rig.server.answer(request, {"decision": "accept"})
    expect_equal(turn.finish().item("fileChange")["status"], "completed")
    expect_equal(rig.read("made.txt"), "made\n")
    expect_order(turn.outline, "+fileChange", FILE_CHANGE, "serverRequest/resolved", "-fileChange")


@scenario("ASK-7", "core")
def a_refused_patch_is_not_applied(rig: Rig) -> None:
    """A declined patch writes nothing and the turn goes on. A cancelled one ends the turn."""
    rig.model.script(ADD_FILE)
    rig.server.decide("decline")
    expect_equal(rig.thread().run().item("fileChange")["status"], "declined")
    rig.model.script(ADD_FILE)
    rig.server.decide("cancel")
    rig.thread().run(status="interrupted")
    expect_equal(rig.read("made.txt"), None)


@scenario("ASK-8", "core")
def never_means_no_questions(rig: Rig) -> None:
    """Under the policy `never`, what would need approval is refused without asking."""
    rig.model.script(TOUCH, patch("*** Add File: made.txt\n+made"))
    turn = rig.thread(approvalPolicy="never", sandbox="read-only").run()
    expect_not_in("status:waitingOnApproval", turn.outline)
    expect_equal((rig.read("made.txt"), len(rig.model.last.outputs)), (None, 2))


@scenario("ASK-9", "core")
def the_server_serves_while_it_waits(rig: Rig) -> None:
    """While an approval is pending, requests are served and other threads run. The two sides'
    ids are separate: a request may carry the id of the pending approval."""
    rig.model.script(TOUCH)
    turn = rig.thread().begin()
    pending = turn.wait(COMMAND)
    read = {"id": pending.id, "method": "thread/read", "params": {"threadId": turn.thread.id}}
    status = rig.server.reply_to(rig.server.send(read)).data["result"]["thread"]["status"]
    expect_equal(status, {"type": "active", "activeFlags": ["waitingOnApproval"]})
    rig.thread().run()
    rig.server.answer(pending, {"decision": "accept"})
    expect_equal(turn.finish().item("commandExecution")["status"], "completed")


@scenario("ASK-10", "core")
def answers_are_matched_by_id(rig: Rig) -> None:
    """Approvals that are pending in several threads may be answered in any order."""
    rig.model.script(*(run(f"touch {name}", escalate="To make a file") for name in "ab"))
    first = rig.thread().begin()
    first_request = first.wait(COMMAND)
    second = rig.thread().begin()
    rig.server.answer(second.wait(COMMAND), {"decision": "accept"})
    second.finish()
    rig.server.answer(first_request, {"decision": "decline"})
    resolved = only(first.finish().sent("serverRequest/resolved"))
    expect_equal(resolved["requestId"], first_request.id)
    expect_equal((rig.read("a"), rig.read("b")), (None, ""))
