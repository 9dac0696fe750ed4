"""A copy of the one file is a backup, and the advice for a damaged store brings it back."""

import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest


def store(rig):
    return rig.home / "treadle/threads.sqlite"


def previews_in_a_copy(rig):
    with closing(sqlite3.connect(shutil.copy(store(rig), rig.outside))) as copy:
        return [preview for (preview,) in copy.execute("SELECT preview FROM threads")]


@pytest.mark.parametrize("ending", ["input ends", "SIGTERM", "another server stays"])
def test_after_a_server_exits_the_one_file_holds_everything(rig, ending):
    if ending == "another server stays":
        rig.start().request("thread/list")
    server = rig.start()
    rig.thread().run("Kept.")
    if ending == "SIGTERM":
        server.kill(signal.SIGTERM)
    server.close()

    assert previews_in_a_copy(rig) == ["Kept."]


def test_after_exec_the_one_file_holds_everything(rig, treadle):
    command = [treadle, "exec", "Kept."]
    subprocess.run(command, env=rig.env, cwd=rig.workspace, stdin=subprocess.DEVNULL, check=True)
    assert previews_in_a_copy(rig) == ["Kept."]


def test_following_the_advice_restores_a_backup(rig):
    kept = rig.thread().run("Kept.").thread
    rig.server.close()
    backup = store(rig).read_bytes()
    rig.start()
    rig.thread().run("Lost.")
    rig.server.kill()
    store(rig).write_bytes(b"not a database " * 1000)
    rig.write(f"{store(rig)}-wal", b"nor a log " * 1000)

    advice = rig.start().refusal("thread/list")["message"]
    assert "Close every Treadle" in advice
    assert "-wal and -shm" in advice
    rig.server.close()
    for file in store(rig).parent.glob("threads.sqlite*"):
        file.rename(rig.outside / file.name)
    store(rig).write_bytes(backup)

    assert [each["preview"] for each in rig.start().request("thread/list")["data"]] == ["Kept."]
    rig.resume(kept).run()
