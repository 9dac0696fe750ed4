"""A store that cannot be used says why, and is left as it was."""

import resource
import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from protocol.conformance.replies import say


def store(rig):
    return rig.home / "treadle/threads.sqlite"


def test_the_store_is_private(rig):
    rig.thread().run()

    files = sorted(store(rig).parent.glob("threads.*"))
    assert [file.name for file in files if "sqlite" in file.name] == [
        "threads.sqlite",
        "threads.sqlite-shm",
        "threads.sqlite-wal",
    ]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert stat.S_IMODE(store(rig).parent.stat().st_mode) == 0o700


def test_a_damaged_store_is_named_and_left_alone(rig):
    damaged = rig.write(store(rig), b"not a database " * 1000).read_bytes()

    for method in ("thread/start", "thread/list"):
        message = rig.server.refusal(method)["message"]
        assert str(store(rig)) in message
        assert "file is not a database" in message
    assert store(rig).read_bytes() == damaged
    rig.thread(ephemeral=True).run()

    store(rig).rename(rig.outside / "damaged")
    rig.thread().run()


@pytest.mark.parametrize("kind", ["turn", "item", "settings"])
def test_a_damaged_entry_is_named_and_spoils_no_other_thread(rig, kind):
    damaged, sound = rig.thread().run().thread, rig.thread().run().thread
    rig.server.close()
    with closing(sqlite3.connect(store(rig))) as connection, connection:
        [(position,)] = connection.execute(
            "SELECT max(position) FROM entries WHERE thread = 1 AND kind = ?", [kind]
        )
        connection.execute(
            "UPDATE entries SET data = x'7b00' WHERE thread = 1 AND position = ?", [position]
        )

    assert rig.start().refusal("thread/resume", threadId=damaged.id)["message"] == (
        f"Cannot use the thread store {store(rig)}: "
        f"entry {position} of this thread is damaged, and was left as it is."
    )
    rig.resume(sound).run()


def test_deleting_a_long_thread_leaves_none_of_it(rig):
    thread = rig.thread().run().thread
    note = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}
    thread.request("thread/inject_items", items=[note] * 300)
    thread.request("thread/delete")

    with closing(sqlite3.connect(store(rig))) as connection:
        for table in ("threads", "entries"):
            assert connection.execute(f"SELECT * FROM {table}").fetchall() == []


def test_a_newer_format_is_refused_and_left_alone(rig):
    rig.thread().run()
    rig.server.close()
    with closing(sqlite3.connect(store(rig))) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = store(rig).read_bytes()

    assert "its format, 99, needs a newer Treadle" in rig.start().refusal("thread/list")["message"]
    assert store(rig).read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_fills_loses_nothing_and_the_thread_goes_on(rig):
    thread = rig.thread()
    thread.run("Kept.")

    def limit_files(size):
        resource.prlimit(rig.server.process.pid, resource.RLIMIT_FSIZE, (size, -1))

    def fill_then_answer(request):
        limit_files(1)
        return say("Lost.")

    rig.model.script(fill_then_answer)
    failed = thread.run("Also kept.", status="failed")
    assert "Check the disk's free space" in failed.error["message"]
    refused = thread.refusal("turn/start", input=[{"type": "text", "text": "Refused."}])
    assert "Check the disk's free space" in refused["message"]

    limit_files(-1)
    thread.run("After.")
    assert rig.model.last.messages("user")[-3:] == ["Kept.", "Also kept.", "After."]
    rig.restart(kill=True)
    turns = rig.resume(thread).turns()
    assert [turn["items"][0]["content"][0]["text"] for turn in turns] == [
        "Kept.",
        "Also kept.",
        "After.",
    ]
    assert [turn["status"] for turn in turns] == ["completed", "interrupted", "completed"]


def test_windows_that_start_at_once_share_one_new_store(rig):
    servers = [rig.start() for _ in range(4)]
    posted = [server.post("thread/start", cwd=rig.workspace) for server in servers]

    replies = [
        server.reply_to(request).data for server, request in zip(servers, posted, strict=True)
    ]
    assert [reply.get("error") for reply in replies] == [None] * 4


def test_a_thread_config_layer_is_not_stored(rig):
    key = "model_providers.scripted.experimental_bearer_token"
    rig.thread(config={key: "sk-not-for-the-disk"}).run()

    assert rig.model.last.headers["authorization"] == "Bearer sk-not-for-the-disk"
    for file in store(rig).parent.glob("threads.*"):
        assert b"sk-not-for-the-disk" not in file.read_bytes()
