"""The model's commands: output, stdin, sessions and the end of their processes."""

import os
import re
import signal
from pathlib import Path

import pytest

from app_server.processes.keeper.main import list_processes
from protocol.conformance.commands import (
    OUTPUT,
    PATIENT,
    SANDBOXES,
    STUBBORN,
    Lifeline,
    execute,
    output_of,
    python,
    type_in,
    until_exists,
    wait_for_output,
    writable,
)
from protocol.conformance.expect import (
    eventually,
    expect_like,
)
from protocol.conformance.replies import Hold, call, run
from tests.repeats import first_or_all

pytestmark = pytest.mark.shared_server


def test_failure_is_reported(rig):
    item = execute(rig, writable(rig), "exit 3")
    expect_like(item, {"status": "failed", "exitCode": 3, "aggregatedOutput": None})
    assert "exited with code 3" in rig.model.last.outputs[-1]


def test_workdir_is_relative_to_the_thread(rig):
    folder = rig.write("a b/file", "").parent
    item = execute(rig, writable(rig), "pwd", workdir="a b")
    expect_like(item, {"cwd": str(folder), "aggregatedOutput": f"{folder}\n"})


def test_stdin_is_closed(rig):
    assert execute(rig, writable(rig), "cat; echo ok")["aggregatedOutput"] == "ok\n"


def test_a_background_child_does_not_hold_the_turn(rig):
    for sandbox in SANDBOXES:
        job = python("import os, time; os.setsid(); time.sleep(3000)")
        item = execute(rig, rig.thread(sandbox=sandbox), f"{job} & echo ok")
        expect_like(item, {"exitCode": 0, "aggregatedOutput": "ok\n"})


def test_any_bytes_become_text(rig):
    first, second = r"printf '\0\377\355\240\200|\342\202'", r"printf '\254|\342'"
    rig.model.script(run(f"{first}; {until_exists('go')}; {second}", "c1", **PATIENT))
    turn = writable(rig).begin()
    wait_for_output(turn, "|")
    rig.write("go", "")
    text = "\0" + "\ufffd" * 4 + "|€|\ufffd"
    assert turn.finish().item("commandExecution")["aggregatedOutput"] == text
    assert "".join(turn.deltas(OUTPUT)) == text
    assert text[1:] in rig.model.last.output("c1")


def test_huge_output_is_bounded(rig):
    rig.model.script(run("echo START; yes | head -c 50000000; echo END", "c1", **PATIENT))
    turn = writable(rig).run()
    told, kept = rig.model.last.output("c1"), turn.item("commandExecution")["aggregatedOutput"]
    for text in (told, kept):
        assert "START\n" in text
        assert text.endswith("END\n")
    assert "50000010" in told
    sizes = len(told), len(kept), len("".join(turn.deltas(OUTPUT)))
    assert sizes[0] < 50_000
    assert max(sizes) < 1_100_000


def test_nothing_outlives_the_server(rig):
    lifeline = Lifeline(rig)
    for ending in (None, signal.SIGTERM, signal.SIGKILL):
        server = rig.start()
        for sandbox in SANDBOXES:
            rig.model.script(run(f"{lifeline.hold}; {STUBBORN}", **PATIENT))
            wait_for_output(rig.thread(sandbox=sandbox).begin(), "ready")
        assert lifeline.held
        if ending:
            server.kill(ending)
        else:
            server.close()
        lifeline.wait_released()


def test_polling_gives_only_new_output(rig):
    command = f"echo early; {until_exists('go')}; echo late"
    rig.model.script(run(command, yield_time_ms=1), type_in(""), type_in(""))
    turn = writable(rig).begin()
    turn.wait("item/commandExecution/terminalInteraction", stdin="")
    rig.write("go", "")
    turn.finish()
    first, second, third = rig.model.last.outputs
    assert [(first + second).count(word) for word in ("early", "late")] == [1, 1]
    assert "exited with code 0" in second
    assert "late" not in third


def test_ctrl_c_reaches_the_program(rig):
    program = python(
        "import time\ntry:\n print('ready', flush=True); time.sleep(300)\n"
        "except KeyboardInterrupt:\n print('caught')"
    )
    for sandbox in SANDBOXES:
        thread = rig.thread(sandbox=sandbox)
        rig.model.script(run(f"exec {program}", tty=True, yield_time_ms=1))
        turn, seen = thread.run(), ""
        while "ready" not in seen:
            seen += rig.server.wait(OUTPUT, turnId=turn.id).params["delta"]
        rig.model.script(type_in("\x03"))
        thread.run()
        assert "caught" in rig.model.last.outputs[-1]
        assert "exited with code 0" in rig.model.last.outputs[-1]


def test_simple_commands_are_described(rig):
    path, thread = rig.write("notes.txt", "text\n"), writable(rig)
    for command, action in {
        "cat notes.txt": {"type": "read", "name": "notes.txt", "path": str(path)},
        "ls": {"type": "listFiles"},
        "grep -n text notes.txt": {"type": "search", "query": "text", "path": "notes.txt"},
        "touch new": {"type": "unknown", "command": "touch new"},
    }.items():
        expect_like(execute(rig, thread, command)["commandActions"], [action])


def test_a_patch_in_a_command_is_a_file_change(rig):
    rig.write("sub/keep", "")
    patch = "*** Begin Patch\n*** Add File: new.txt\n+$HOME `id`\n*** End Patch"
    rig.model.script(run(f"cd sub && apply_patch <<'EOF'\n{patch}\nEOF\n"))
    turn = writable(rig).run()
    assert (turn.item("fileChange")["status"], turn.items("commandExecution")) == ("completed", [])
    assert rig.read("sub/new.txt") == "$HOME `id`\n"


def test_a_bad_call_goes_back_to_the_model(rig):
    causes = {
        "missing-folder": run("true", workdir="missing-folder"),
        "NUL": run("echo \0"),
        "4321": call("write_stdin", {"session_id": 4321}),
        "command": call("exec_command", {}),
        "too long": run("echo " + "x" * 3_000_000),
    }
    rig.configure(model_context_window=10_000_000)
    rig.model.script(*causes.values())
    writable(rig).run()
    for cause, output in zip(causes, rig.model.last.outputs, strict=True):
        assert cause in output


def test_shell_takes_a_string_or_an_argv(rig):
    forms = ["echo 'a  b' | cat", ["echo", "a  b"], ["bash", "-lc", "echo 'a  b'"], ["echo 'a  b'"]]
    rig.model.script(*(call("shell", {"command": form}) for form in forms))
    writable(rig).run()
    assert rig.model.last.outputs == ["Process exited with code 0\nOutput:\na  b\n"] * len(forms)


def test_an_argv_patch_is_a_file_change(rig):
    text = "*** Begin Patch\n*** Add File: new\n+it's\n*** End Patch"
    rig.model.script(call("shell", {"command": ["apply_patch", text]}))
    assert writable(rig).run().item("fileChange")["status"] == "completed"
    assert rig.read("new") == "it's\n"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_timeout_ends_the_whole_tree(rig, sandbox):
    lifeline = Lifeline(rig)
    command = f"{lifeline.hold}; trap '' TERM; setsid sleep 300 & sleep 300 | cat"
    rig.model.script(call("shell", {"command": command, "timeout_ms": 1000}))
    item = rig.thread(sandbox=sandbox).run().item("commandExecution")
    assert (item["status"], item["exitCode"], lifeline.held) == ("failed", 124, False)
    assert "timed out" in rig.model.last.outputs[-1]


@pytest.mark.own_server
@pytest.mark.parametrize("size", first_or_all([2**27, 2**30]))
def test_a_flood_of_output_keeps_memory_flat(rig, size):
    def peak_kb():
        status = Path(f"/proc/{rig.server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1])

    thread = writable(rig)
    execute(rig, thread, "true")
    before = peak_kb()
    execute(rig, thread, f"yes | head -c {size}; echo END", yield_time_ms=600_000)
    assert f"{size + 4} bytes" in rig.model.last.outputs[-1]
    assert rig.model.last.outputs[-1].endswith("END\n")
    assert peak_kb() - before < 40_000
    assert sum(path.lstat().st_size for path in rig.home.rglob("*")) < 10_000_000


def test_reading_commands_run_side_by_side_and_others_in_order(rig):
    for name in ("first", "second"):
        os.mkfifo(rig.workspace / name)
    commands = ["cat first", "cat second", "echo 1 >>log", "echo 2 >>log", "cat log"]
    rig.model.script([run(command, **PATIENT) for command in commands])
    turn = writable(rig).begin()
    # Opening a pipe waits for its reader, so this passes only if the second has begun.
    for name in ("second", "first"):
        (rig.workspace / name).write_text(name)
    turn.finish()
    told = [output.partition("Output:\n")[2] for output in rig.model.last.outputs]
    assert told == ["first", "second", "", "", "1\n2\n"]


@pytest.mark.own_server
def test_the_login_shell_is_read_once_to_fill_in_the_environment(rig):
    profile = 'echo noise; echo x >>~/logins; export FILLED=login BOTH=login PATH="/opt/mine:$PATH"'
    rig.write(rig.user_home / ".bash_profile", profile)
    rig.env |= {"SHELL": "/bin/bash", "BOTH": "launch"}
    thread = writable(rig)
    assert output_of(rig, thread, "echo $FILLED $BOTH") == "login launch\n"
    assert "/opt/mine" in output_of(rig, thread, "echo $PATH").split(":")
    assert rig.read(rig.user_home / "logins") == "x\n"


@pytest.mark.own_server
def test_the_login_shell_can_be_turned_off(rig):
    rig.write(rig.user_home / ".bash_profile", "export FILLED=login")
    rig.env["SHELL"] = "/bin/bash"
    rig.configure(allow_login_shell=False)
    assert output_of(rig, writable(rig), "echo ${FILLED-unset}") == "unset\n"


def test_a_command_starts_clean(rig):
    """No descriptor of ours is open in it, and no signal is ignored."""
    for sandbox in SANDBOXES:
        thread = rig.thread(sandbox=sandbox)
        assert output_of(rig, thread, "ls /proc/$$/fd").split() == ["0", "1", "2"]
        assert output_of(rig, thread, "yes | head -1; kill -PIPE $$") == "y\n"


def test_typing_needs_a_terminal_but_ctrl_c_does_not(rig):
    lifeline = Lifeline(rig)
    command = f"{lifeline.hold}; sleep 300"
    rig.model.script(run(command, yield_time_ms=1), type_in("text\n"), type_in("\x03"))
    assert writable(rig).run().item("commandExecution")["status"] == "failed"
    assert "tty" in rig.model.last.outputs[1]
    assert not lifeline.held


def test_an_interrupt_spares_a_server_from_an_earlier_turn(rig):
    server, thread = Lifeline(rig), writable(rig)
    execute(rig, thread, f"{server.hold}; sleep 300 &")
    rig.model.script(run("echo ready; sleep 300", **PATIENT))
    turn = thread.begin()
    wait_for_output(turn, "ready")
    turn.interrupt()
    assert server.held
    thread.request("thread/archive")
    server.wait_released()


@pytest.mark.own_server
def test_commands_leave_no_descriptor_or_process_behind(rig):
    def holdings():
        pid = rig.server.process.pid
        parents = dict(list_processes())
        descendants = [
            each for each, parent in parents.items() if pid in (parent, parents.get(parent))
        ]
        return len(os.listdir(f"/proc/{pid}/fd")), len(descendants)

    thread = writable(rig)
    execute(rig, thread, "true")
    eventually(lambda: holdings()[1] == 2, "only the keepers' parent and the next keeper")
    before = holdings()
    rig.model.script([run("true", tty=tty, **PATIENT) for tty in (True, False) * 5])
    thread.run()
    eventually(lambda: holdings()[0] <= before[0] and holdings()[1] == 2, "all to be given back")


def test_the_model_can_end_a_job_that_it_left_running(rig):
    job, thread = Lifeline(rig), writable(rig)
    execute(rig, thread, f"{job.hold}; sleep 300 &")
    advice = re.search(r"`(kill %\d+)`", rig.model.last.outputs[-1])[1]
    assert job.held
    rig.model.script(call("shell", {"command": advice}))
    thread.run()
    assert not job.held


def test_an_interrupt_between_polls_ends_what_the_turn_started(rig):
    session, job = Lifeline(rig, "session"), Lifeline(rig, "job")
    rig.model.script(
        run(f"{session.hold}; sleep 300", yield_time_ms=1),
        run(f"{job.hold}; sleep 300 &", **PATIENT),
        thinking := Hold(),
    )
    turn = writable(rig).begin()
    thinking.wait_reached()
    session.wait_held()
    assert len(turn.interrupt().items("commandExecution")) == 2
    assert (session.held, job.held) == (False, False)
