"""Each back end for real, as root and as an ordinary user, on files and listeners of the test's."""

import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from protocol.conformance.commands import (
    APPROVAL,
    PATIENT,
    Lifeline,
    connect,
    execute,
    output_of,
    python,
    writable,
)
from protocol.conformance.expect import eventually
from protocol.conformance.replies import patch, run
from tests import programs
from tests.machines import break_bubblewrap, remove_every_sandbox

CONCURRENCY = """
import asyncio, multiprocessing, socket
one, other = socket.socketpair()
one.send(b"pair")
multiprocessing.Lock()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(other.recv(4).decode(), pool.map(abs, [-1, -2]), asyncio.run(asyncio.to_thread(abs, -3)))
"""


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, rig):
    if request.param == "landlock":
        break_bubblewrap(rig)
    return request.param


def state(path):
    status = path.stat()
    return path.read_text(), status.st_mode, status.st_mtime_ns, os.listxattr(path)


def test_the_guards_hold(rig, backend, user):
    kept = [rig.write(rig.outside / "kept", "plain"), rig.write(".git/kept", "plain")]
    secrets = [rig.home / "auth-copy", rig.user_home / ".ssh/id_rsa", rig.user_home / ".netrc"]
    for secret in secrets:
        rig.write(secret, "hush-hush")
    skill = rig.write(rig.home / "skills/mine/notes.md", "know-how")
    rig.env["OPENAI_API_KEY"] = "hush-hush"
    before = [state(path) for path in kept]
    thread = writable(rig)

    reading = (
        f"cat {skill} {kept[0]} {' '.join(map(str, secrets))}; cat /proc/*/environ | grep -a hush"
    )
    seen = output_of(rig, thread, reading)
    assert "know-howplain" in seen
    assert "hush-hush" not in seen

    for path in kept:
        truncate = f"import os; os.open('{path}', os.O_RDONLY | os.O_TRUNC)"
        label = f"import os; os.setxattr('{path}', 'user.label', b'x')"
        changes = f"echo more >>{path}; chmod 0 {path}; touch {path} {path}2; rm -f {path}"
        output_of(rig, thread, f"{changes}; {python(truncate)}; {python(label)}")
        assert not path.with_name("kept2").exists()
    assert [state(path) for path in kept] == before

    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(path := str(rig.outside / "s"))
        os.chmod(path, 0o777)
        unix.listen()
        attempts = f"{connect(tcp.getsockname())}; {connect(path, 'AF_UNIX')}"
        assert "4242" not in output_of(rig, thread, attempts)
        rig.model.script(run(attempts, **PATIENT))
        turn = thread.run(sandboxPolicy={"type": "workspaceWrite", "networkAccess": True})
        assert turn.item("commandExecution")["aggregatedOutput"].count("4242") == 1

    assert execute(rig, thread, "touch made")["exitCode"] == (0 if backend == "bubblewrap" else 1)
    assert "CapEff:\t0000000000000000" in output_of(rig, thread, "cat /proc/self/status")


def test_the_server_runs_as_that_user(rig, user, request):
    item = execute(rig, rig.thread(sandbox="danger-full-access"), "id -u")
    assert (item["aggregatedOutput"] == "0\n") == (request.node.callspec.params["user"] == "root")


def test_everyday_work_runs_inside(rig, backend, user):
    rig.write("test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'f').write_text('x')\n")
    rig.write("tracked", "old\n")
    rig.git("add", "tracked")
    rig.write("tracked", "new\n")
    thread = writable(rig)
    for command, expected in {
        python(CONCURRENCY): "pair [1, 2] 3",
        f"{sys.executable} -m pytest -q -p no:cacheprovider": "1 passed",
        "git status --short && git diff": "AM tracked",
        "diff <(echo a) - <<<a && echo same >/dev/stdout": "same",
    }.items():
        item = execute(rig, thread, command)
        assert expected in item["aggregatedOutput"]
        assert item["exitCode"] == 0
    assert (
        "terminal" in execute(rig, thread, "echo terminal >/dev/tty", tty=True)["aggregatedOutput"]
    )


def test_nothing_survives_sigkill(rig, backend, user):
    lifeline = Lifeline(rig)
    execute(rig, writable(rig), f"{lifeline.hold}; setsid env -i sleep 300 &")
    assert lifeline.held
    rig.server.kill()
    lifeline.wait_released()


@pytest.mark.big
def test_npm_test_runs_inside(rig):
    rig.env["PATH"] = programs.path_with(programs.node())
    rig.write("package.json", '{"scripts": {"test": "node --test"}}')
    rig.write(
        "it.test.js", "require('node:test')('it', () => require('child_process').execSync('ls'))"
    )
    item = execute(rig, writable(rig), "npm test")
    assert (item["exitCode"], "pass 1" in item["aggregatedOutput"]) == (0, True)


def test_landlock_warns_once_and_writes_through_escalation(rig):
    break_bubblewrap(rig)
    rig.server.decide("accept")
    rig.model.script(
        run("touch made", **PATIENT),
        run("touch made", escalate="To write.", **PATIENT),
        patch("*** Add File: patched\n+text"),
    )
    thread = writable(rig)
    turn = thread.run()
    assert [item["exitCode"] for item in turn.items("commandExecution")] == [1, 0]
    assert "require_escalated" in rig.model.last.outputs[0]
    assert (rig.read("made"), rig.read("patched")) == ("", "text\n")
    assert [message.method for message in turn.messages if message.is_request] == [APPROVAL]
    execute(rig, thread, "true")
    [warning] = rig.server.transcript.find("warning")
    assert "no namespaces" in warning.params["message"]
    assert "sandbox_fallback" in warning.params["message"]
    assert "not write them" in rig.model.last.messages("developer")[-1]


def test_with_no_sandbox_each_command_asks_or_is_refused(rig):
    remove_every_sandbox(rig)
    thread = writable(rig)
    for decision, status in (("decline", "declined"), ("accept", "completed")):
        rig.server.decide(decision)
        assert execute(rig, thread, f"touch {decision}")["status"] == status
        assert "outside the sandbox" in rig.server.transcript.find(APPROVAL)[-1].params["reason"]
    rig.model.script(run("touch never"))
    assert thread.run(approvalPolicy="never").items("commandExecution") == []
    assert "no namespaces" in rig.model.last.outputs[-1]
    assert "no sandbox" in rig.server.refusal("command/exec", command=["touch", "exec"])["message"]
    assert sorted(os.listdir(rig.workspace)) == [".git", "accept"]


def test_where_a_new_proc_is_forbidden_the_hosts_does_not_show(rig):
    """Container engines cover parts of /proc, and the kernel then refuses to mount another."""
    rig.command[:0] = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", "/proc/version"]
    item = execute(rig, writable(rig), "touch made; ls /proc")
    assert (item["exitCode"], item["aggregatedOutput"], rig.read("made")) == (0, None, "")


def test_commands_still_run_after_the_keepers_parent_is_lost(rig):
    thread = rig.thread(sandbox="danger-full-access")
    parent = int(output_of(rig, thread, "cut -d' ' -f4 /proc/$PPID/stat"))
    assert stat_of(parent)[1] == str(rig.server.process.pid)
    os.kill(parent, signal.SIGKILL)
    eventually(lambda: stat_of(parent)[0] == "Z", "it to die")
    for _ in range(3):
        assert output_of(rig, thread, "echo again") == "again\n"


def stat_of(pid):
    """A process's state, its parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
