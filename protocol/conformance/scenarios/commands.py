"""Commands"""

from ..commands import (
    OUTPUT,
    PATIENT,
    SANDBOXES,
    STUBBORN,
    Lifeline,
    exec_result,
    post_exec,
    session_id,
    streamed,
    type_in,
    until_exists,
    wait_for_output,
    wait_for_stream,
    writable,
    write_to_exec,
)
from ..expect import expect, expect_equal, expect_in, expect_like, only
from ..replies import run
from ..rig import Rig
from ..rules import scenario


@scenario("CMD-1", "core")
def output_reaches_client_and_model(rig: Rig) -> None:
    """A command is an item, whose id is the call's. Both of its streams reach client and model."""
    rig.model.script(run("echo out; echo err >&2", "c1"))
    item = writable(rig).run().item("commandExecution")
    expect_like(item, {"id": "c1", "status": "completed", "exitCode": 0, "cwd": str(rig.workspace)})
    expect_in("echo out; echo err >&2", item["command"])
    for text in (item["aggregatedOutput"], rig.model.last.output("c1")):
        expect_in("out\n", text)
        expect_in("err\n", text)


@scenario("CMD-2", "robust")
def output_streams_from_the_first_byte(rig: Rig) -> None:
    """Output is sent while the command runs, from its first byte, and the deltas add up to it."""
    rig.model.script(run(f"printf first; {until_exists('go')}; echo last", **PATIENT))
    turn = writable(rig).begin()
    wait_for_output(turn, "first")
    rig.write("go", "")
    expect_equal("".join(turn.finish().deltas(OUTPUT)), "firstlast\n")
    expect_equal(turn.item("commandExecution")["aggregatedOutput"], "firstlast\n")


@scenario("CMD-3", "robust")
def interrupt_ends_the_tree(rig: Rig) -> None:
    """An interrupt ends the running command and all that it started, even what ignores signals,
    before the turn completes."""
    lifeline = Lifeline(rig)
    for sandbox in SANDBOXES:
        rig.model.script(run(f"{lifeline.hold}; {STUBBORN}", **PATIENT))
        turn = rig.thread(sandbox=sandbox).begin()
        wait_for_output(turn, "ready")
        expect(lifeline.held, "the command to be running")
        item = turn.interrupt().item("commandExecution")
        expect(not lifeline.held, "no survivor")
        expect_equal(item["status"], "failed")
        expect_in("ready", item["aggregatedOutput"])


@scenario("CMD-4", "core")
def a_terminal_takes_input(rig: Rig) -> None:
    """With `tty`, a command has a terminal. `write_stdin` types into it, and the client is told."""
    command = 'test -t 0 && read line && echo "got $line"'
    rig.model.script(run(command, "c1", tty=True, yield_time_ms=1), type_in("this\n"))
    turn = writable(rig).run()
    typed = only(turn.sent("item/commandExecution/terminalInteraction"))
    expect_like(typed, {"itemId": "c1", "stdin": "this\n"})
    expect_equal(typed["processId"], str(session_id(rig.model.last)))
    expect_in("got this", rig.model.last.outputs[-1])
    expect_in("exited with code 0", rig.model.last.outputs[-1])


@scenario("CMD-5", "core")
def a_session_outlives_its_turn(rig: Rig) -> None:
    """A command still running after its yield time goes on, and completes under its own turn."""
    rig.model.script(run(f"{until_exists('go')}; echo late", "c1", yield_time_ms=1))
    thread = writable(rig)
    turn = thread.run()
    expect_equal(turn.items("commandExecution"), [])
    rig.write("go", "")
    done = rig.server.wait("item/completed", item={"id": "c1"}).params
    expect_like(done, {"turnId": turn.id, "item": {"exitCode": 0, "aggregatedOutput": "late\n"}})


@scenario("CMD-6", "robust")
def background_terminals_are_listed_and_ended(rig: Rig) -> None:
    """What a thread has left running can be listed by pages, and ended singly or all at once."""
    session, job = Lifeline(rig, "session"), Lifeline(rig, "job")
    rig.model.script(
        run(f"{session.hold}; sleep 300", "c1", yield_time_ms=1),
        run(f"{job.hold}; sleep 300 &", "c2", **PATIENT),
        run("true", **PATIENT),
    )
    thread = writable(rig)
    thread.run()
    session.wait_held()
    first = thread.request("thread/backgroundTerminals/list", limit=1)
    rest = thread.request("thread/backgroundTerminals/list", cursor=first["nextCursor"])
    listed = {each["itemId"]: each["processId"] for each in first["data"] + rest["data"]}
    expect_equal((len(first["data"]), sorted(listed), rest["nextCursor"]), (1, ["c1", "c2"], None))

    for ended in (True, False):
        reply = thread.request("thread/backgroundTerminals/terminate", processId=listed["c1"])
        expect_equal(reply, {"terminated": ended})
    expect_equal((session.held, job.held), (False, True))
    rig.server.wait("item/completed", item={"id": "c1", "status": "failed"})
    thread.request("thread/backgroundTerminals/clean")
    expect(not job.held, "no survivor")
    expect_equal(thread.request("thread/backgroundTerminals/list")["data"], [])


@scenario("CMD-7", "core")
def exec_streams_both_ways(rig: Rig) -> None:
    """Streamed output comes before the reply and is not repeated in it. Writes keep their order."""
    streaming = {"streamStdin": True, "streamStdoutStderr": True, "disableTimeout": True}
    request = post_exec(rig, "echo ready; cat; echo done >&2", processId="p", **streaming)
    wait_for_stream(rig, b"ready")
    write_to_exec(rig, "one ")
    write_to_exec(rig, "two", closeStdin=True)
    expect_equal(exec_result(rig, request), {"exitCode": 0, "stdout": "", "stderr": ""})
    expect_equal([streamed(rig, "stdout"), streamed(rig, "stderr")], [b"ready\none two", b"done\n"])


@scenario("CMD-8", "core")
def shell_command_is_a_turn(rig: Rig) -> None:
    """`thread/shellCommand` runs unsandboxed and unasked, in a turn of its own that asks the model
    nothing. The model sees it in the next turn."""
    thread = rig.thread(sandbox="read-only", approvalPolicy="untrusted")
    turn = thread.open_turn("thread/shellCommand", command="echo $((6 * 707)) | tee made").finish()
    item = turn.item("commandExecution")
    expect_like(item, {"source": "userShell", "exitCode": 0, "aggregatedOutput": "4242\n"})
    expect_equal((rig.read("made"), rig.model.requests), ("4242\n", []))
    thread.run()
    expect_in("4242", rig.model.last.text)
