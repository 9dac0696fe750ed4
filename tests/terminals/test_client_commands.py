"""`command/exec` and `thread/shellCommand`."""

import pytest

from protocol.conformance.commands import (
    EXEC_OUTPUT,
    Lifeline,
    exec_result,
    post_exec,
    streamed,
    wait_for_stream,
    write_to_exec,
)
from protocol.conformance.expect import (
    expect_like,
)
from protocol.conformance.replies import Hold, say

pytestmark = pytest.mark.shared_server


@pytest.mark.own_server
def test_exec_returns_both_streams(rig):
    rig.env["DROPPED"] = "inherited"
    script = 'echo "$ADDED ${DROPPED-gone}"; pwd >&2; exit 4'
    request = post_exec(rig, script, cwd=rig.outside, env={"ADDED": "new", "DROPPED": None})
    expected = {"exitCode": 4, "stdout": "new gone\n", "stderr": f"{rig.outside}\n"}
    assert exec_result(rig, request) == expected


def test_exec_is_sandboxed(rig):
    exec_result(rig, post_exec(rig, "touch default"))
    exec_result(rig, post_exec(rig, "touch named", sandboxPolicy={"type": "workspaceWrite"}))
    assert (rig.read("default"), rig.read("named")) == (None, "")


def test_exec_times_out(rig):
    expect_like(
        exec_result(rig, post_exec(rig, "sleep 300 | cat", timeoutMs=200)), {"exitCode": 124}
    )


def test_exec_caps_output(rig):
    expect_like(
        exec_result(rig, post_exec(rig, "echo 123456789", outputBytesCap=5)), {"stdout": "12345"}
    )
    exec_result(
        rig,
        post_exec(rig, "echo 123456789", outputBytesCap=5, processId="p", streamStdoutStderr=True),
    )
    assert streamed(rig, "stdout") == b"12345"
    expect_like(rig.server.transcript.find(EXEC_OUTPUT)[-1].params, {"capReached": True})


def test_exec_has_a_resizable_terminal(rig):
    terminal = {"tty": True, "size": {"rows": 31, "cols": 101}, "disableTimeout": True}
    request = post_exec(rig, "stty size; read line; stty size", processId="p", **terminal)
    wait_for_stream(rig, b"31 101")
    rig.server.request("command/exec/resize", processId="p", size={"rows": 45, "cols": 132})
    write_to_exec(rig, "\n")
    expect_like(exec_result(rig, request), {"exitCode": 0})
    assert b"45 132" in streamed(rig, "stdout")


def test_exec_is_terminated(rig):
    lifeline = Lifeline(rig)
    request = post_exec(
        rig, f"{lifeline.hold}; sleep 300 | cat", processId="p", disableTimeout=True
    )
    lifeline.wait_held()
    assert (
        "duplicate"
        in rig.server.refusal("command/exec", command=["true"], processId="p")["message"]
    )
    rig.server.request("command/exec/terminate", processId="p")
    assert exec_result(rig, request)["exitCode"] != 0
    assert not lifeline.held
    rig.server.refusal("command/exec/terminate", processId="p")
    expect_like(exec_result(rig, post_exec(rig, "true", processId="p")), {"exitCode": 0})


def test_exec_refuses_contradictions(rig):
    needs_id = "tty or streaming requires a client-supplied processId"
    for params, fault in [
        ({"command": []}, "command must not be empty"),
        ({"tty": True}, needs_id),
        ({"streamStdoutStderr": True}, needs_id),
        ({"timeoutMs": 1, "disableTimeout": True}, "cannot set both timeoutMs and disableTimeout"),
        (
            {"outputBytesCap": 1, "disableOutputCap": True},
            "cannot set both outputBytesCap and disableOutputCap",
        ),
        ({"size": {"rows": 1, "cols": 1}}, "size requires tty: true"),
    ]:
        refusal = rig.server.refusal("command/exec", **{"command": ["true"], **params})
        assert refusal == {"code": -32600, "message": f"command/exec: {fault}"}


def test_shell_command_joins_an_active_turn(rig):
    rig.model.script([hold := Hold(), say("Done.")])
    thread = rig.thread()
    turn = thread.begin()
    hold.wait_reached()
    thread.request("thread/shellCommand", command="echo aside")
    done = turn.wait("item/completed", item={"type": "commandExecution"}).params
    expect_like(done, {"turnId": turn.id, "item": {"aggregatedOutput": "aside\n"}})
    hold.release()
    turn.finish()
