"""Extension: undo

With `capabilities.treadle.undo`, a turn's file changes can be listed, undone and redone.
"""

import os
import shutil
from pathlib import Path

from ..expect import Json, expect_equal, expect_in
from ..replies import Reply, patch, run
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
    """Ignored and very large files are covered only where a patch touched them. Otherwise they are
    left alone and named as `skipped`, even if the turn stopped ignoring them.
    """
    rig.write(".gitignore", "a\n*.log\n.env\n")
    rig.write("a", "one\n")
    rig.write(".env", "mine\n")
    script = "echo x > run.log; head -c 20000000 /dev/zero > big; echo '*.log' > .gitignore"
    turn = work(rig, patch(EDIT_A), run(script))
    expected = {"restored": [".gitignore", "a"], "skipped": ["big", "run.log"]}
    expect_equal(restore(rig, turn), expected)
    expect_equal(list(map(rig.read, ("a", ".env", "run.log"))), ["one\n", "mine\n", "x\n"])
