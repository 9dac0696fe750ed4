"""Extension: undo

With `capabilities.treadle.undo`, a turn's file changes can be listed, undone and redone.
"""

import os
import shutil
from functools import partial
from pathlib import Path

from ..expect import Json, expect_equal, expect_in, expect_like
from ..replies import Hold, Reply, patch, run, say
from ..rig import Rig
from ..rules import scenario
from ..threads import Turn
from .patches import EDIT_A

UNDO = {"undo": True}
LINES = "one\n\nmiddle\n\nlast\n"


def work(rig: Rig, *replies: Reply) -> Turn:
    """Run a turn that may write in the workspace, on a server that records it."""
    if not rig.servers:
        rig.start(treadle=UNDO)
    rig.model.script(*replies)
    return rig.thread(sandbox="workspace-write", approvalPolicy="never").run()


def wait_for_release(rig: Rig) -> str:
    return f"echo waiting; until test -e {rig.outside}/go; do sleep 0.02; done"


def begin_waiting(rig: Rig, first: str, then: str = ":", sandbox: str = "workspace-write") -> Turn:
    """Begin a turn whose command does `first`, and waits for `release` before it does `then`."""
    if not rig.servers:
        rig.start(treadle=UNDO)
    (rig.outside / "go").unlink(missing_ok=True)
    rig.model.script(run(f"{first}; {wait_for_release(rig)}; {then}", yield_time_ms=60_000))
    turn = rig.thread(sandbox=sandbox, approvalPolicy="never").begin()
    turn.wait("item/commandExecution/outputDelta")
    return turn


def release(rig: Rig, turn: Turn) -> Turn:
    rig.write(rig.outside / "go", "")
    return turn.finish()


def restore(rig: Rig, turn: Turn, verb: str = "undo", **params: object) -> Json:
    """The lists of the reply that are not empty, with paths relative to the workspace."""
    ids = {"threadId": turn.thread.id, "turnId": turn.id}
    reply = rig.server.request(f"treadle/turn/{verb}", **ids, **params)
    expect_equal(sorted(reply.keys() - {"doubtful"}), ["conflicts", "restored", "skipped"])
    return {
        kind: [str(Path(path).relative_to(rig.workspace)) for path in paths]
        for kind, paths in reply.items()
        if paths
    }


def changes(turn: Turn) -> list[Json]:
    return list(turn.thread.request("treadle/turn/changes", turnId=turn.id)["files"])


@scenario("EXT-7", "treadle")
def changes_are_listed(rig: Rig) -> None:
    """`treadle/turn/changes` lists what a turn's patches and commands did, file by file."""
    a, gone = rig.write("a", "one\n"), rig.write("gone", "x\n")
    script = r"echo three >> a; rm gone; printf '\377' > blob; touch brief"
    turn = work(rig, patch(EDIT_A), run(script), run("rm brief"))
    expected = [
        {"path": str(a), "before": "one\n", "after": "two\nthree\n"},
        {"path": str(rig.workspace / "blob"), "binary": True},
        {"path": str(gone), "before": "x\n", "after": None},
    ]
    expect_equal(changes(turn), expected)
    expect_equal(changes(turn.thread.run()), [])
    expect_in("turn not found", turn.thread.refusal("treadle/turn/changes", turnId="x")["message"])


@scenario("EXT-8", "treadle")
def undo_and_redo(rig: Rig) -> None:
    """Undo brings back bytes, modes and links, and redo takes them away again. Neither acts twice,
    and the model is told of each.
    """
    a, script = rig.write("a", "one\r\n"), rig.write("run.sh", b"\xff\0")
    script.chmod(0o751)
    turn = work(rig, patch(EDIT_A), run("rm run.sh; mkdir -p d/e; ln -s ../../a d/e/link"))
    restored = {"restored": ["a", "d/e/link", "run.sh"]}
    expect_equal([restore(rig, turn), restore(rig, turn)], [restored, {}])
    expect_equal(sorted(os.listdir(rig.workspace)), [".git", "a", "run.sh"])
    expect_equal((rig.read(a), script.read_bytes()), ("one\r\n", b"\xff\0"))
    expect_equal(script.stat().st_mode & 0o777, 0o751)
    turn.thread.run()
    expect_in("undid", rig.model.last.text)
    expect_equal([restore(rig, turn, "redo"), restore(rig, turn, "redo")], [restored, {}])
    expect_equal((rig.read("d/e/link"), script.exists()), ("two\r\n", False))


@scenario("EXT-9", "treadle")
def undo_outlives_the_server(rig: Rig) -> None:
    """A stored thread's turn can be undone after a crash, in a folder without git. The model is
    told when the thread resumes.
    """
    shutil.rmtree(rig.workspace / ".git")
    rig.write("a", "one\n")
    turn = work(rig, run("echo two > a"))
    rig.restart(kill=True, treadle=UNDO)
    expect_equal(restore(rig, turn), {"restored": ["a"]})
    expect_equal((os.listdir(rig.workspace), rig.read("a")), (["a"], "one\n"))
    rig.restart(treadle=UNDO)
    rig.resume(turn.thread).run()
    expect_in("undid", rig.model.last.text)


@scenario("EXT-10", "treadle")
def later_edits_survive(rig: Rig) -> None:
    """An edit made after the turn is merged around, or else its file is a conflict and is left."""
    rig.write("a", LINES)
    rig.write("b", LINES)
    turn = work(rig, patch(EDIT_A), patch(EDIT_A.replace(": a", ": b")), run("echo new > c"))
    mine = {"a": "two\n\nmiddle\n\nmine\n", "b": "mine\n\nmiddle\n\nlast\n", "c": "new\nmine\n"}
    for name, text in mine.items():
        rig.write(name, text)
    expect_equal(restore(rig, turn), {"restored": ["a"], "conflicts": ["b", "c"]})
    expect_equal({name: rig.read(name) for name in mine}, mine | {"a": "one\n\nmiddle\n\nmine\n"})
    expect_equal((restore(rig, turn, "redo"), rig.read("a")), ({"restored": ["a"]}, mine["a"]))


@scenario("EXT-11", "treadle")
def what_is_left_out_is_named(rig: Rig) -> None:
    """Bulk folders and very large files are covered only where a patch touched them. Otherwise they
    are left alone and named as `skipped`, even if the turn stopped ignoring them.
    """
    rig.write(".gitignore", "build\nnode_modules\n")
    for name in ("build/a", "build/deep/out", "node_modules/b"):
        rig.write(name, "one\n")
    script = "echo x >> build/deep/out; head -c 20000000 /dev/zero > big; echo build > .gitignore"
    turn = work(rig, patch(EDIT_A.replace(": a", ": node_modules/b")), run(script))
    expected = {"restored": [".gitignore", "node_modules/b"], "skipped": ["big", "build"]}
    expect_equal(restore(rig, turn), expected)
    expect_equal(list(map(rig.read, ("node_modules/b", "build/deep/out"))), ["one\n", "one\nx\n"])


@scenario("EXT-14", "treadle")
def only_the_agents_changes_are_taken_back(rig: Rig) -> None:
    """What the user saves, or another thread writes, while a command runs is not taken back with
    the command's turn.
    """
    rig.write("mine", "one\n")
    turn = begin_waiting(rig, "echo x > ours")
    rig.write("mine", "two\n")
    rig.write("new", "mine\n")
    work(rig, patch("*** Add File: theirs\n+theirs"))
    expect_equal(restore(rig, release(rig, turn))["restored"], ["ours"])
    kept = list(map(rig.read, ("mine", "new", "theirs", "ours")))
    expect_equal(kept, ["two\n", "mine\n", "theirs\n", None])


@scenario("EXT-15", "treadle")
def the_only_copy_stays(rig: Rig) -> None:
    """Undo never removes the only copy of a file that it cannot restore, and takes a rename as one
    change, by whichever name it is chosen.
    """
    rig.write(".gitignore", "build\n")
    rig.write("build/results", "precious\n")
    rig.write("big", bytes(10 << 20))
    rig.write("old", "one\n")
    turn = work(rig, run("mv build/results .; gzip big; mv old new; echo two >> new"))
    renamed = restore(rig, turn, paths=[rig.workspace / "new"])
    expect_equal((renamed, rig.read("old")), ({"restored": ["new", "old"]}, "one\n"))
    expect_equal(restore(rig, turn), {"skipped": ["big", "big.gz", "build", "results"]})
    expect_equal((rig.read("results"), (rig.workspace / "big.gz").exists()), ("precious\n", True))


@scenario("EXT-16", "treadle")
def undo_is_whole(rig: Rig) -> None:
    """Undo covers what a command writes between calls, small ignored files, and all that git
    tracks. `restored` lists only what was written.
    """
    rig.write(".gitignore", ".env\nbuild\n")
    for name in (".env", "build/deep/tracked", "reverted"):
        rig.write(name, "one\n")
    rig.git("add", "--force", "build/deep/tracked")
    rig.start(treadle=UNDO)
    script = f"rm .env; {wait_for_release(rig)}; echo two | tee build/deep/tracked reverted late"
    rig.model.script(run(script, yield_time_ms=250), [hold := Hold(), say("Done.")])
    turn = rig.thread(sandbox="workspace-write").begin()
    hold.wait_reached()
    rig.write(rig.outside / "go", "")
    turn.wait("item/completed", item={"type": "commandExecution"})
    hold.release()
    turn.finish()
    rig.write("reverted", "one\n")
    expect_equal(restore(rig, turn), {"restored": [".env", "build/deep/tracked", "late"]})
    expect_equal(list(map(rig.read, (".env", "build/deep/tracked"))), ["one\n", "one\n"])


@scenario("EXT-17", "treadle")
def several_turns_go_together(rig: Rig) -> None:
    """`treadle/thread/undo` takes back a turn and all after it, whole or not at all, and can be
    previewed.
    """
    a = rig.write("a", "one\n")
    first = work(rig, patch(EDIT_A))
    rig.model.script(run("echo three > a; echo new > b"))
    first.thread.run()
    undo = partial(first.thread.request, "treadle/thread/undo", fromTurnId=first.id)
    b = rig.write("b", "mine\n")
    expect_like(undo(), {"applied": False, "restored": [], "conflicts": [str(b)]})
    rig.write("b", "new\n")
    files = [
        {"path": str(a), "before": "three\n", "after": "one\n"},
        {"path": str(b), "before": "new\n", "after": None},
    ]
    expect_like(undo(preview=True), {"applied": False, "restored": [], "files": files})
    expect_equal(rig.read(a), "three\n")
    expect_like(undo(), {"applied": True, "restored": [str(a), str(b)]})
    expect_equal([rig.read(a), rig.read(b)], ["one\n", None])
    first.thread.request("treadle/thread/redo", fromTurnId=first.id)
    expect_equal([rig.read(a), rig.read(b)], ["three\n", "new\n"])


@scenario("EXT-18", "treadle")
def a_crash_loses_nothing(rig: Rig) -> None:
    """What a command had done when its server was killed can be undone."""
    rig.write("notes", "mine\n")
    turn = begin_waiting(rig, "rm notes")
    rig.restart(kill=True, treadle=UNDO)
    rig.write("new", "mine\n")
    expect_equal(restore(rig, turn), {"restored": ["notes"]})
    expect_equal([rig.read("notes"), rig.read("new")], ["mine\n", "mine\n"])


@scenario("EXT-19", "treadle")
def source_comes_first(rig: Rig) -> None:
    """Data that exceeds `checkpoints.max_bytes` does not push source files out of undo."""
    rig.configure(checkpoints={"max_bytes": 8 << 20})
    for number in range(40):
        rig.write(f"a/{number}.bin", os.urandom(200_000))
        rig.write(f"z/{number}.py", "one\n" * 500)
    turn = work(rig, run("sed -i s/one/two/ z/*.py"))
    expect_equal(restore(rig, turn), {"restored": sorted(f"z/{n}.py" for n in range(40))})


@scenario("EXT-20", "treadle")
def a_threads_changes_are_listed_together(rig: Rig) -> None:
    """`treadle/thread/changes` has what stands of all turns, without the user's own edits or the
    hunks that they have accepted.
    """
    a = rig.write("a", LINES)
    thread = work(rig, patch(EDIT_A)).thread
    rig.write(a, "two\n\nmine\n\nlast\n")
    rig.model.script(run("sed -i s/last/end/ a"), say("."), run("touch b"))
    thread.run()
    restore(rig, thread.run())
    file = {"path": str(a), "before": "one\n\nmine\n\nlast\n", "after": "two\n\nmine\n\nend\n"}
    expect_equal(thread.request("treadle/thread/changes"), {"files": [file]})
    stale = {"path": a, "text": "one\n\nmine\nnever written\n\nlast\n"}
    expect_in("no longer", thread.refusal("treadle/thread/accept", files=[stale])["message"])
    accepted = "two\n\nmine\n\nlast\n"
    thread.request("treadle/thread/accept", files=[{"path": a, "text": accepted}])
    request = partial(rig.restart(treadle=UNDO).request, threadId=thread.id)
    expect_equal(request("treadle/thread/changes"), {"files": [file | {"before": accepted}]})
    request("treadle/thread/accept", paths=[a])
    expect_equal(request("treadle/thread/changes"), {"files": []})
