"""Undo, through the real process: random work, odd trees, and the limits of the store."""

import os
import random
import shlex
import shutil
import stat
import subprocess
from itertools import pairwise

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.replies import Hold, patch, run
from protocol.conformance.scenarios.undo import UNDO, changes, restore, work
from tests import programs
from tests.repeats import first_or_all

NAMES = ["a", "b", "a/b", "a/c", "b/é x", "n/a", "n/b/c", os.fsdecode(b"n/\xff")]
COMMANDS = [
    "mkdir -p $(dirname {0}); head -c 50 /dev/urandom > {0}",
    "mkdir -p $(dirname {0}); printf 'one\\r\\ntwo' > {0}",
    "echo more >> {0}",
    ": > {0}",
    "rm -rf {0}",
    "mv -T {0} {1}",
    "rm -rf {1}; cp -a {0} {1}",
    "mv -T {0} swap && mv -T {1} {0} && mv -T swap {1}",
    "mkdir -p {0}",
    "chmod 750 {0}",
    "test -d {0} || chmod 400 {0}",
    "ln -sfT {1} {0}",
    "ln -fT {0} {1}",
    "cp -p {0} was; printf X | dd of={0} conv=notrunc; touch -r was {0}; rm was",
]


def snapshot(root):
    """Each path's mode, with its bytes or its link's target."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            data = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    data = file.read()
            found[os.path.relpath(path, root)] = (oct(mode), data)
    return found


def random_call(rng):
    if rng.random() < 0.65:
        words = [f"$'{repr(os.fsencode(name))[2:-1]}'" for name in rng.sample(NAMES, 2)]
        commands = (each.format(*words) for each in rng.sample(COMMANDS, 3))
        return run("bash -c " + shlex.quote("; ".join(commands)))
    first, second = rng.sample(NAMES[:-1], 2)
    return patch(
        rng.choice(
            [
                f"*** Add File: {first}\n+new",
                f"*** Delete File: {first}",
                f"*** Update File: {first}\n@@\n+line {rng.random()}",
                f"*** Update File: {first}\n*** Move to: {second}\n@@\n+moved",
            ]
        )
    )


@pytest.mark.parametrize("seed", first_or_all(range(4)))
def test_undo_after_random_work_restores_every_byte(rig, seed):
    rng = random.Random(seed)
    for name in ("a/b", "n/a", "n/b/c"):
        rig.write(name, rng.choice([b"one\r\ntwo", b"\xef\xbb\xbfone\n", b"caf\xe9\n"]))
    if seed == 0:  # With no inotify, as on macOS. The limit is that of the server's own namespace.
        deny = 'echo 0 > /proc/sys/user/max_inotify_instances && exec "$@"'
        rig.command[:0] = ["unshare", "--map-root-user", "sh", "-c", deny, "sh"]
    if seed % 2:
        shutil.rmtree(rig.workspace / ".git")
    rig.git("init", "--quiet", "--template=", "n")
    trees, turns = [snapshot(rig.workspace)], []
    for _ in range(4):
        turns.append(work(rig, *(random_call(rng) for _ in range(4))))
        trees.append(snapshot(rig.workspace))
    assert sum(before != after for before, after in pairwise(trees)) > 1
    rig.restart(treadle=UNDO)
    for turn, before in zip(reversed(turns), reversed(trees[:-1]), strict=True):
        assert restore(rig, turn).keys() <= {"restored"}
        assert snapshot(rig.workspace) == before
    for turn, after in zip(turns, trees[1:], strict=True):
        assert restore(rig, turn, "redo").keys() <= {"restored"}
        assert snapshot(rig.workspace) == after


def test_a_write_through_a_hard_link_in_another_folder_is_seen(rig):
    os.link(rig.write("a/file", "one\n"), rig.write("b/x", "").with_name("twin"))
    rig.write("c/file", "one\n")
    work(rig, run("true"))
    turn = work(rig, run("echo two > b/twin; ln c/file b/new; echo two > b/new"))
    assert restore(rig, turn) == {"restored": ["a/file", "b/new", "b/twin", "c/file"]}
    assert [rig.read(name) for name in ("a/file", "b/twin", "c/file")] == ["one\n"] * 3


def test_what_only_comes_into_view_is_not_deleted(rig):
    rig.write(".gitignore", "build\n.env\nnode_modules\n")
    for name in ("build/deep/out", ".env", "node_modules/lib"):
        rig.write(name, "mine\n")
    turn = work(rig, run("mv .env settings; mv node_modules third; : > .gitignore"))
    assert restore(rig, turn) == {
        "restored": [".env", ".gitignore", "settings"],
        "skipped": ["node_modules", "third", "third/lib"],
    }
    assert [rig.read(name) for name in ("build/deep/out", ".env", "third/lib")] == ["mine\n"] * 3


def test_a_file_that_moved_into_a_folder_of_its_own_name_comes_back(rig):
    rig.write("f", "one\n")
    turn = work(rig, patch("*** Update File: f\n*** Move to: f/x"))
    assert (restore(rig, turn), rig.read("f")) == ({"restored": ["f", "f/x"]}, "one\n")


def test_a_list_of_changes_has_a_bounded_size(rig):
    turn = work(
        rig, run("for n in 1 2 3 4 5; do yes $(seq 99) | head -c 7M > $n; done; echo z > z")
    )
    assert ["binary" in file for file in changes(turn)] == [False] * 4 + [True, False]
    assert len(restore(rig, turn)["restored"]) == 6


def test_ignore_rules_are_read_as_git_reads_them(rig):
    rig.write(rig.root / ".gitignore", "*.txt\n")  # Above the repository, so of no account.
    rig.write(".gitignore", "/src/deep/out\n**/cache/\n*.o\n[bad\n")
    rig.write("src/.gitignore", "!keep.o\n")
    rig.write(".git/info/exclude", "local\n")
    ignored = ["src/deep/a.o", "src/deep/cache/a", "src/deep/local", "src/deep/out"]
    covered = ["src/deep/a.txt", "src/deep/keep.o", "src/out"]
    # Only a large file is left out for being ignored.
    turn = work(rig, run(f"mkdir -p src/deep/cache; truncate -s 2M {' '.join(ignored + covered)}"))
    assert restore(rig, turn) == {"restored": covered, "skipped": ignored}


def test_a_fork_can_undo_a_turn_that_it_inherited(rig):
    turn = work(rig, run("touch a"))
    reply = turn.thread.fork().request("treadle/turn/undo", turnId=turn.id)
    assert (reply["restored"], rig.read("a")) == ([str(rig.workspace / "a")], None)


def test_a_folder_that_the_user_has_filled_since_stays(rig):
    turn = work(rig, patch("*** Add File: new/a\n+a"))
    rig.write("new/mine", "mine\n")
    assert restore(rig, turn) == {"restored": ["new/a"]}
    assert os.listdir(rig.workspace / "new") == ["mine"]


def test_undo_follows_no_link_that_took_a_folders_place(rig):
    rig.write("docs/a", "one\n")
    turn = work(rig, run("rm docs/a"))
    (rig.workspace / "docs").rmdir()
    (rig.workspace / "docs").symlink_to(rig.outside)
    assert restore(rig, turn) == {"conflicts": ["docs/a"]}
    assert os.listdir(rig.outside) == []


def test_paths_are_spelled_from_a_cwd_that_is_a_link(rig):
    (alias := rig.outside / "alias").symlink_to(rig.workspace)
    rig.start(treadle=UNDO)
    rig.model.script(patch("*** Add File: a\n+a"))
    turn = rig.thread(cwd=alias, sandbox="workspace-write").run()
    path = str(alias / "a")
    assert turn.item("fileChange")["changes"][0]["path"] == changes(turn)[0]["path"] == path
    reply = turn.thread.request("treadle/turn/undo", turnId=turn.id, paths=[path])
    assert (reply["restored"], rig.read("a")) == ([path], None)


def test_another_threads_patch_is_not_given_to_a_running_command(rig):
    rig.start(treadle=UNDO)
    waiting = "touch slow; echo started; until test -e quick; do sleep 0.05; done"
    rig.model.script(run(waiting, yield_time_ms=30_000))
    slow = rig.thread(sandbox="workspace-write").begin()
    slow.wait("item/commandExecution/outputDelta")
    quick = work(rig, patch("*** Add File: quick\n+x"))
    assert restore(rig, slow.finish()) == {"restored": ["slow"]}
    assert restore(rig, quick) == {"restored": ["quick"]}


def test_a_new_process_sees_what_changed_since_the_last_one_looked(rig):
    for number in range(300):
        rig.write(f"d{number % 7}/f{number}", f"{number}\n")
    work(rig, run("true"))
    rig.restart(treadle=UNDO)
    assert list((rig.home / "treadle/checkpoints/listings").glob("*/*"))
    rig.write("d1/f1", "mine\n")
    rig.write("d2/mine", "mine\n")
    turn = work(rig, run("rm d0/f0 d1/f1"))
    assert restore(rig, turn) == {"restored": ["d0/f0", "d1/f1"]}
    assert [rig.read(name) for name in ("d0/f0", "d1/f1", "d2/mine")] == ["0\n", "mine\n", "mine\n"]


def stored(rig):
    """All the bytes in the store."""
    store = rig.home / "treadle/checkpoints/store.git"
    command = ["git", "--git-dir", store, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def test_the_store_keeps_the_newest_turns_within_its_cap(rig):
    cap = 2_000_000
    rig.configure(checkpoints={"max_bytes": cap})
    first = work(rig, run("head -c 200000 /dev/urandom > noise"))
    for _ in range(11):
        before = (rig.workspace / "noise").read_bytes()
        last = work(rig, run("head -c 200000 /dev/urandom > noise"))
    assert restore(rig, first) == {"skipped": ["noise"]}
    assert restore(rig, last) == {"restored": ["noise"]}
    assert (rig.workspace / "noise").read_bytes() == before
    rig.server.close()
    files = (rig.home / "treadle/checkpoints").rglob("*")
    assert sum(path.stat().st_blocks * 512 for path in files) < cap


def test_a_deleted_threads_bytes_leave_the_store(rig):
    doomed = work(rig, run("echo private words > a"))
    kept = work(rig, run("echo public words > b"))
    assert b"private words" in stored(rig)
    doomed.thread.request("thread/delete")
    assert b"private words" not in stored(rig)
    assert restore(rig, kept) == {"restored": ["b"]}
    assert restore(rig, work(rig, run("rm a"))) == {"restored": ["a"]}
    assert rig.read("a") == "private words\n"


def test_an_ephemeral_thread_leaves_no_checkpoints(rig):
    rig.start(treadle=UNDO)
    rig.model.script(run("echo private words > a"))
    turn = rig.thread(sandbox="workspace-write", ephemeral=True).run()
    assert changes(turn)[0]["after"] == "private words\n"
    rig.server.close()
    assert b"private words" not in stored(rig)


def test_keys_in_the_workspace_are_not_copied(rig):
    rig.write(rig.user_home / ".ssh/id", "private words\n")
    rig.write(rig.user_home / "notes", "public words\n")
    rig.start(treadle=UNDO)
    rig.model.script(run("true"))
    rig.thread(cwd=rig.user_home, sandbox="danger-full-access").run()
    assert b"public words" in stored(rig)
    assert b"private words" not in stored(rig)


def test_nothing_is_recorded_without_the_opt_in(rig):
    rig.start()
    work(rig, run("touch a"), patch("*** Add File: b\n+b"))
    assert not (rig.home / "treadle/checkpoints").exists()


def test_a_git_that_a_command_could_have_planted_is_never_run(rig):
    planted = rig.write(".venv/bin/git", f"#!/bin/sh\ntouch {rig.outside}/ran\n")
    planted.chmod(0o755)
    rig.env["PATH"] = programs.path_with(planted.parent)
    assert restore(rig, work(rig, patch("*** Add File: a\n+a"))) == {"restored": ["a"]}
    assert os.listdir(rig.outside) == []


def test_without_git_a_patch_works_and_the_user_is_warned(rig):
    rig.env["PATH"] = "/usr/sbin"
    turn = work(rig, patch("*** Add File: a\n+a"), patch("*** Add File: b\n+b"))
    assert rig.read("b") == "b\n"
    (warning,) = turn.sent("warning")
    assert "git was not found" in warning["message"]
    refusal = turn.thread.refusal("treadle/turn/undo", turnId=turn.id)
    assert "git was not found" in refusal["message"]


def test_a_link_named_git_does_not_choose_what_is_run(rig):
    link = rig.write(".venv/bin/python", "").with_name("git")
    link.symlink_to(shutil.which("false"))
    rig.env["PATH"] = programs.path_with(link.parent)
    assert restore(rig, work(rig, patch("*** Add File: a\n+a"))) == {"restored": ["a"]}


def test_a_key_store_that_is_a_writable_root_is_not_copied(rig):
    keys = rig.write(rig.user_home / ".aws/credentials", "private words\n").parent
    rig.write("notes", "public words\n")
    rig.configure(sandbox_workspace_write={"writable_roots": [str(keys)]})
    work(rig, run("true"))
    assert b"public words" in stored(rig)
    assert b"private words" not in stored(rig)


def test_a_slow_first_look_holds_up_only_its_own_workspace(rig):
    for number in range(200):
        rig.write(f"f{number}", "")
    work(rig, run("true"))
    rig.restart(treadle=UNDO)
    # A FIFO in place of the saved listing keeps the first look going for as long as we like.
    (listing,) = (rig.home / "treadle/checkpoints/listings").glob("*/*")
    listing.unlink()
    os.mkfifo(listing)
    rig.model.script(run("touch slow"))
    slow = rig.thread(sandbox="workspace-write").begin()
    slow.wait_item("commandExecution")
    with listing.open("w"):
        rig.model.script(run("touch quick"))
        quick = rig.thread(cwd=rig.outside, sandbox="workspace-write").run()
        assert [file["path"] for file in changes(quick)] == [str(rig.outside / "quick")]
    assert restore(rig, slow.finish()) == {"restored": ["slow"]}


def test_the_workspace_is_copied_while_the_model_thinks(rig):
    rig.write("a", "public words\n")
    rig.start(treadle=UNDO)
    hold = Hold()
    rig.model.script([hold, run("rm a")])
    turn = rig.thread(sandbox="workspace-write").begin()
    eventually((rig.home / "treadle/checkpoints/store.git").exists, "a store")
    eventually(lambda: b"public words" in stored(rig), "a copy of the file")
    rig.write("a", "mine\n")
    hold.release()
    assert (restore(rig, turn.finish()), rig.read("a")) == ({"restored": ["a"]}, "mine\n")
