"""Output that is too long for the model is kept in a file that only its own thread can read."""

import os
import re
from pathlib import Path

from app_server.excerpts import Kept
from app_server.home import Home
from app_server.sandbox.saved_output import FILE_BYTES, TOTAL_BYTES, save_output
from app_server.sandbox.temp import TempFolders
from protocol.conformance.commands import execute, type_in, until_exists, wait_for_output
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, text_result, tool
from protocol.conformance.replies import Hold, call, run

TOKEN = "zq81-Vx7fKd02mLp9RtY4wEe6Hn3"


def numbers(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def file_in(text):
    return Path(re.search(r" in (/\S+) \.\.\.\]", text)[1])


def test_the_missing_lines_can_be_read_and_searched_by_this_thread_alone(rig):
    rig.write(".env", f"API_KEY={TOKEN}\n")
    thread = rig.thread(model="some-open-model", sandbox="read-only")
    execute(rig, thread, "seq 49999; cat .env; seq 50001 100000")
    told = rig.model.last.last_text
    file, (first, last) = file_in(told), re.findall(r"lines (\d+)-(\d+) of 100000 left", told)[0]
    assert f"Output:\n{numbers(1, int(first) - 1)}[... " in told
    assert told.endswith(f" ...]\n{numbers(int(last) + 1, 100_000)}")
    masked = "API_KEY=[secret:API_KEY]\n"
    assert file.read_text() == numbers(1, 49_999) + masked + numbers(50_001, 100_000)

    read = call("read", {"path": str(file), "offset": int(first), "limit": 1})
    grep = call("grep", {"pattern": "API", "path": str(file)})
    rig.model.script(read, grep)
    thread.run()
    assert rig.model.last.outputs[-2].startswith(f"{first}\n")
    assert f"50000:{masked}" in rig.model.last.outputs[-1]

    rig.model.script(call("read", {"path": str(file)}), run(f"head -1 {file}"))
    rig.thread(sandbox="workspace-write").run()
    assert "does not allow reading" in rig.model.last.outputs[0]
    assert "No such file" in rig.model.last.outputs[1]
    thread.request("thread/delete")
    assert not file.exists()


def test_each_poll_has_its_file_and_an_ephemeral_thread_leaves_none(rig):
    rig.configure_provider(dialect={"shell": "exec_command"})
    script = f"{until_exists('go')}; head -c {FILE_BYTES + 500_000} /dev/zero; printf '\\nend'"
    thread, hold = rig.thread(ephemeral=True), Hold()
    start = run(f"{until_exists('start')}; seq 20000; {script}", yield_time_ms=0)
    poll = type_in("", yield_time_ms=0)
    rig.model.script(start, lambda x: [hold, poll(x)])
    turn = thread.begin()
    hold.wait_reached()
    rig.write("start", "")
    wait_for_output(turn, "\n20000\n")
    hold.release()
    turn.finish()
    first = file_in(rig.model.last.last_text)
    assert first.read_text() == numbers(1, 20_000)

    rig.write("go", "")
    rig.model.script(type_in(""))
    thread.run()
    told = rig.model.last.last_text
    assert "part of line 1 of 2 left out" in told
    assert told.endswith("\u2400\nend")
    assert "Only its start, as far as line 1, is in" in told
    assert FILE_BYTES - 3 < file_in(told).stat().st_size <= FILE_BYTES
    rig.close()
    assert not first.exists()
    assert not file_in(told).exists()


def test_an_mcp_result_is_kept_without_the_secrets_that_commands_are_denied(rig):
    rig.env["GH_TOKEN"] = TOKEN
    server = McpFixture(rig, "s", [tool("a")], result=text_result(f"{numbers(1, 20_000)}{TOKEN}"))
    rig.model.script(server.use("a", "c1"))
    ready_thread(rig, server).run()
    file = file_in(rig.model.last.output("c1"))
    assert file.read_text() == f"{numbers(1, 20_000)}[secret:GH_TOKEN]"


def test_the_oldest_files_of_any_thread_make_room(tmp_path):
    ours, theirs = (TempFolders(Home(tmp_path), owner, mounted=False) for owner in "ab")
    old = [
        file_in(f"{save_output(theirs, Kept('x', 1))} ...]")
        for _ in range(TOTAL_BYTES // FILE_BYTES)
    ]
    for age, file in enumerate(old):
        os.truncate(file, FILE_BYTES)
        os.utime(file, (age, age))
    save_output(ours, Kept("x", 1))
    assert [file for file in old if not file.exists()] == old[:1]
