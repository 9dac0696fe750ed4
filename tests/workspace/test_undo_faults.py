"""Undo through crashes, full disks and damage."""

import os
import subprocess

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.replies import patch, run
from protocol.conformance.scenarios.buffers import WRITE, Editor
from protocol.conformance.scenarios.undo import UNDO, begin_waiting, restore, work
from tests.repeats import first_or_all
from tests.workspace.test_undo import snapshot, stored


def store_of(rig):
    return rig.home / "treadle/checkpoints/store.git"


@pytest.mark.parametrize("extensions", [{}, UNDO])
def test_a_patch_that_is_killed_is_whole_or_absent(rig, extensions):
    for number in range(500):
        rig.write(f"old/{number}", f"{number}\n")
    before = snapshot(rig.workspace)
    moves = (f"*** Update File: old/{n}\n*** Move to: new/deep/{n}\n@@\n+x" for n in range(500))
    rig.start(treadle=extensions)
    rig.model.script(patch("\n".join(moves)))
    turn = rig.thread(sandbox="workspace-write").begin()
    turn.wait_item("fileChange")
    while (rig.workspace / "old/0").exists():  # A pause here could miss the whole patch.
        pass
    rig.restart(kill=True, treadle=UNDO)
    if (rig.workspace / "new").exists():
        assert [len(os.listdir(rig.workspace / x)) for x in ("old", "new/deep")] == [0, 500]
    else:
        assert snapshot(rig.workspace) == before


def test_a_patch_that_is_killed_between_two_buffers_is_taken_back(rig):
    editor = Editor(rig)
    a, b = (editor.open(name, "", "one\n") for name in "ab")
    del rig.server.answers[WRITE]
    rig.model.script(patch("\n".join(f"*** Update File: {x}\n@@\n-one\n+two" for x in "ab")))
    turn = rig.thread(sandbox="workspace-write").begin()
    request = turn.wait(WRITE)
    a.write_text(request.params["after"])
    rig.server.answer(request, {"written": True})
    turn.wait(WRITE)
    rig.restart(kill=True)
    assert [rig.read(a), rig.read(b)] == ["one\n", ""]


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
def test_a_crash_keeps_what_the_user_saved_just_before(rig, sandbox):
    rig.write("notes", "old\n")
    work(rig, run("true"))
    rig.write("notes", "mine\n")
    turn = begin_waiting(rig, "rm notes", sandbox=sandbox)
    rig.restart(kill=True, treadle=UNDO)
    assert (restore(rig, turn), rig.read("notes")) == ({"restored": ["notes"]}, "mine\n")


@pytest.mark.parametrize(
    "then", first_or_all([[], [run("echo two > 1/1")], [patch("*** Delete File: 1/1")]])
)
def test_thousands_of_files_are_all_recorded_when_their_turn_ends(rig, then):
    before = snapshot(rig.workspace)
    fill = "for d in $(seq 15); do mkdir $d; for f in $(seq 200); do echo $f > $d/$f; done; done"
    turn = work(rig, run(fill, yield_time_ms=60_000), *then)
    rig.restart(kill=True, treadle=UNDO)
    assert restore(rig, turn).keys() == {"restored"}
    assert snapshot(rig.workspace) == before


def test_a_nearly_full_disk_is_not_filled(rig):
    (disk := rig.home / "treadle").mkdir(mode=0o700)
    mount = f'mount -t tmpfs -o size=40m,mode=700 none {disk} && exec "$@"'
    rig.command[:0] = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    for number in range(60):
        rig.write(f"data/{number}", os.urandom(1 << 20))
    rig.write("main.py", "one\n")
    turn = work(rig, run("echo two > main.py"))
    assert ["nearly full" in each["message"] for each in turn.sent("warning")] == [True]
    assert restore(rig, turn) == {"restored": ["main.py"]}
    assert restore(rig, work(rig, run("touch data/new"))) == {"restored": ["data/new"]}
    seen = os.statvfs(f"/proc/{rig.server.process.pid}/root{disk}")
    assert seen.f_bavail * seen.f_frsize > 16 << 20


def test_a_pack_that_git_left_half_written_is_removed(rig):
    work(rig, run("touch a"))
    leftover = rig.write(store_of(rig) / "objects/pack/tmp_pack_left", "x")
    rig.restart(treadle=UNDO)
    work(rig, run("true"))
    eventually(lambda: not leftover.exists(), "the leftover to go")


def test_a_workspace_over_the_cap_is_not_copied_again_and_again(rig):
    rig.configure(checkpoints={"max_bytes": 4 << 20})
    for number in range(60):
        rig.write(f"data/{number}", os.urandom(100_000))
    work(rig, run("true"))
    epoch = (store_of(rig) / "epoch").read_text()
    for number in range(3):
        assert restore(rig, work(rig, run(f"touch {number}"))) == {"restored": [str(number)]}
    assert (store_of(rig) / "epoch").read_text() == epoch


@pytest.mark.parametrize("part", first_or_all(["", ":record.json"]))
def test_a_damaged_checkpoint_is_removed_with_a_warning(rig, part):
    damaged, good, doomed = (work(rig, run(f"echo {x} words > {x}")) for x in ("a", "b", "private"))
    name = f"refs/turns/{damaged.thread.id}/{damaged.id}{part}"
    found = subprocess.check_output(
        ["git", "--git-dir", store_of(rig), "rev-parse", name], text=True
    )
    (file := store_of(rig) / "objects" / found[:2] / found[2:].strip()).unlink()
    file.write_bytes(b"garbage")
    doomed.thread.request("thread/delete")
    assert "Damaged checkpoints" in rig.server.wait("warning").params["message"]
    assert b"private words" not in stored(rig)
    assert restore(rig, good) == {"restored": ["b"]}
    assert restore(rig, work(rig, run("rm a"))) == {"restored": ["a"]}


def test_deleting_the_only_thread_deletes_the_copy_of_its_workspace(rig):
    rig.write("a", "private words\n")
    turn = work(rig, run("true"))
    assert b"private words" in stored(rig)
    turn.thread.request("thread/delete")
    assert b"private words" not in stored(rig)


def test_a_command_that_keeps_running_does_not_stop_collection(rig):
    rig.write("a", "one\n")
    doomed = work(rig, patch("*** Add File: b\n+private words"), patch("*** Delete File: b"))
    waiting = begin_waiting(rig, ":", "rm a")
    doomed.thread.request("thread/delete")
    assert b"private words" not in stored(rig)
    rig.write(rig.outside / "go", "")
    assert (restore(rig, waiting.finish()), rig.read("a")) == ({"restored": ["a"]}, "one\n")


def test_an_undo_that_is_killed_is_whole_or_absent(rig):
    turn = work(rig, run("mkdir d; for n in $(seq 100 399); do echo $n > d/$n; done"))
    rig.server.post("treadle/thread/undo", threadId=turn.thread.id, fromTurnId=turn.id)
    eventually(lambda: not (rig.workspace / "d/399").exists(), "the undo to begin")
    rig.restart(kill=True, treadle=UNDO)
    assert len(list(rig.workspace.glob("d/*"))) in (0, 300)
    restore(rig, turn)
    assert len(restore(rig, turn, "redo")["restored"]) == 300
