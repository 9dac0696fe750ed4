"""Patches

A patch is one `fileChange` item. It changes what it names and no other byte, in all files or none.
"""

import os

from ..expect import expect_equal, expect_in, expect_like, expect_order
from ..replies import patch, run
from ..rig import Rig
from ..rules import scenario
from ..threads import Turn

APPROVAL = "item/fileChange/requestApproval"
EDIT_A = "*** Update File: a\n@@\n-one\n+two"


def apply(rig: Rig, *bodies: str) -> Turn:
    """Run a turn with these patches, as calls `p1`, `p2` and so on, that need no approval."""
    rig.model.script(*(patch(body, f"p{number}") for number, body in enumerate(bodies, start=1)))
    return rig.thread(sandbox="workspace-write", approvalPolicy="never").run()


def propose(rig: Rig, body: str) -> Turn:
    """Begin a turn with a patch, as call `p1`, that needs approval."""
    rig.model.script(patch(body, "p1"))
    return rig.thread(sandbox="read-only", approvalPolicy="on-request").begin()


def _expect_bytes(rig: Rig, *cases: tuple[bytes, str, bytes]) -> None:
    files = [rig.write(f"f{number}", before) for number, (before, _, _) in enumerate(cases)]
    sections = (f"*** Update File: f{n}\n@@\n{hunk}" for n, (_, hunk, _) in enumerate(cases))
    apply(rig, "\n".join(sections))
    expect_equal([file.read_bytes() for file in files], [after for _, _, after in cases])


@scenario("EDIT-1", "core")
def a_patch_is_one_item(rig: Rig) -> None:
    """A patch adds, updates, deletes and moves files. Its item has the call's id and lists them by
    absolute path, in order: an update with its hunks, the others with their text.
    """
    for name in ("b", "c", "d"):
        rig.write(name, f"{name}\n")
    turn = apply(
        rig,
        "*** Delete File: c\n*** Update File: b\n@@\n-b\n+B\n*** Add File: a/new\n+a\n"
        "*** Update File: d\n*** Move to: e\n@@\n-d\n+e",
    )
    a, b, c, d, e = (str(rig.workspace / name) for name in ("a/new", "b", "c", "d", "e"))
    changes = [
        {"path": a, "kind": {"type": "add"}, "diff": "a\n"},
        {"path": b, "kind": {"type": "update"}, "diff": "@@ -1 +1 @@\n-b\n+B\n"},
        {"path": c, "kind": {"type": "delete"}, "diff": "c\n"},
        {"path": d, "kind": {"move_path": e}, "diff": f"@@ -1 +1 @@\n-d\n+e\n\n\nMoved to: {e}"},
    ]
    expect_like(turn.item("fileChange"), {"id": "p1", "status": "completed", "changes": changes})
    expect_equal(list(map(rig.read, (a, b, c, d, e))), ["a\n", "B\n", None, None, "e\n"])
    expect_in("Success. Updated the following files:\nA a/new\n", rig.model.last.output("p1"))


@scenario("EDIT-2", "core")
def the_turn_diff_adds_up(rig: Rig) -> None:
    """After a patch's item, `turn/diff/updated` gives the whole turn's patches as one git diff."""
    rig.write("a", "one\n")
    turn = apply(rig, EDIT_A, "*** Update File: a\n@@\n-two\n+three\n*** Add File: b\n+new")
    expect_order(turn.outline, "-fileChange", "turn/diff/updated")
    diff = turn.sent("turn/diff/updated")[-1]["diff"]
    expect_order(diff, "diff --git a/a b/a\n", "-one\n+three\n", "new file mode", "+new\n")
    rig.git("apply", "--reverse", str(rig.write(rig.outside / "turn.diff", diff)))
    expect_equal([rig.read("a"), rig.read("b")], ["one\n", None])


@scenario("EDIT-3", "core")
def a_heredoc_is_a_patch(rig: Rig) -> None:
    """A command that only feeds a heredoc to `apply_patch` is a `fileChange`, not a command."""
    rig.write("a", "one\n")
    rig.model.script(run(f"apply_patch <<'EOF'\n*** Begin Patch\n{EDIT_A}\n*** End Patch\nEOF"))
    turn = rig.thread(sandbox="workspace-write").run()
    expect_like(turn.item("fileChange"), {"status": "completed"})
    expect_equal((turn.items("commandExecution"), rig.read("a")), ([], "two\n"))


@scenario("EDIT-4", "robust")
def line_ends_are_kept(rig: Rig) -> None:
    """New lines end like those that they replace. A missing final newline stays missing, and a
    blank last line stays.
    """
    _expect_bytes(
        rig,
        (b"a\r\nb\r\n", "-b\n+B\n+C", b"a\r\nB\r\nC\r\n"),
        (b"a\nb\r\nc\n", "-b\n+B", b"a\nB\r\nc\n"),
        (b"a\nb", "-a\n+A", b"A\nb"),
        (b"a\nb\n\n", "-a\n+A", b"A\nb\n\n"),
    )


@scenario("EDIT-5", "robust")
def other_bytes_are_kept(rig: Rig) -> None:
    """A BOM, bytes that are not UTF-8 and loosely matched context all stay as they are."""
    _expect_bytes(
        rig,
        (b"\xef\xbb\xbfx=1\n", "-x=1\n+x=2", b"\xef\xbb\xbfx=2\n"),
        (b"caf\xe9\nx\n", "-x\n+y", b"caf\xe9\ny\n"),
        ("\t“a” \nb\n".encode(), ' "a"\n-b\n+c', "\t“a” \nc\n".encode()),
    )


@scenario("EDIT-6", "robust")
def links_and_modes_are_kept(rig: Rig) -> None:
    """An update through a link edits its target. Updates and moves keep modes and hard links."""
    script = rig.write("run.sh", "one\n")
    script.chmod(0o755)
    (rig.workspace / "a").symlink_to("run.sh")
    os.link(script, rig.workspace / "twin")
    apply(rig, EDIT_A)
    expect_equal(os.readlink(rig.workspace / "a"), "run.sh")
    expect_equal((rig.read("twin"), script.stat().st_mode & 0o777), ("two\n", 0o755))
    apply(rig, "*** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-two\n+three")
    mode = (rig.workspace / "bin/run.sh").stat().st_mode & 0o777
    expect_equal((rig.read("twin"), mode), ("three\n", 0o755))


@scenario("EDIT-7", "robust")
def a_failed_write_leaves_nothing(rig: Rig) -> None:
    """If one write fails, the item fails and the patch's other files are as they were."""
    names = ["a", "b", "c", "f"]
    for name in names:
        rig.write(name, "one\n")
    others = "*** Delete File: b\n*** Update File: c\n*** Move to: d/e\n@@\n-one\n+moved"
    turn = apply(rig, f"{EDIT_A}\n{others}\n*** Add File: f/x\n+new")
    expect_like(turn.item("fileChange"), {"status": "failed"})
    expect_equal(sorted(os.listdir(rig.workspace)), [".git", *names])
    expect_equal(list(map(rig.read, names)), ["one\n"] * 4)
    expect_in("f/x", rig.model.last.output("p1"))


@scenario("EDIT-8", "robust")
def nothing_is_overwritten(rig: Rig) -> None:
    """Adding or moving onto an existing file is refused, and the model is told why."""
    rig.write("a", "one\n")
    rig.write("b", "keep\n")
    apply(rig, "*** Add File: b\n+new", "*** Update File: a\n*** Move to: b\n@@\n-one\n+two")
    expect_equal([rig.read("a"), rig.read("b")], ["one\n", "keep\n"])
    for identity in ("p1", "p2"):
        expect_in("b already exists", rig.model.last.output(identity))


@scenario("EDIT-9", "robust")
def a_save_during_approval_survives(rig: Rig) -> None:
    """What the user saves while an approval is pending is kept: the patch is applied around it,
    or fails.
    """
    for saved, expected in (("one\n\nmine\n", "two\n\nmine\n"), ("mine\n\n", "mine\n\n")):
        rig.write("a", "one\n\n")
        turn = propose(rig, EDIT_A)
        request = turn.wait(APPROVAL)
        rig.write("a", saved)
        rig.server.answer(request, {"decision": "accept"})
        status = "failed" if saved == expected else "completed"
        expect_like(turn.finish().item("fileChange"), {"status": status})
        expect_equal(rig.read("a"), expected)
