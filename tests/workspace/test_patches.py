"""Patches through the real process, beyond the EDIT rules of the conformance kit."""

import os

import pytest

from protocol.conformance.expect import (
    expect,
    expect_equal,
    expect_in,
    expect_like,
    expect_not_in,
    expect_order,
)
from protocol.conformance.replies import call, patch
from protocol.conformance.scenarios.patches import APPROVAL, EDIT_A, apply, propose

pytestmark = pytest.mark.shared_server


def test_a_patch_waits_for_approval(rig):
    """A patch that the sandbox does not allow is shown, and is written only once it is accepted."""
    rig.write("a", "one\n")
    turn = propose(rig, EDIT_A)
    request = turn.wait(APPROVAL, itemId="p1")
    expect_equal(rig.read("a"), "one\n")
    rig.server.answer(request, {"decision": "accept"})
    expect_order(turn.finish().outline, "+fileChange", APPROVAL, "-fileChange")
    expect_equal(rig.read("a"), "two\n")


def test_a_declined_patch_is_not_written(rig):
    """A declined patch changes nothing. Its item is `declined`, and the turn goes on."""
    rig.write("a", "one\n")
    rig.server.decide("decline")
    expect_like(propose(rig, EDIT_A).finish().item("fileChange"), {"status": "declined"})
    expect_in("rejected by user", rig.model.last.output("p1"))
    expect_equal(rig.read("a"), "one\n")


def test_a_mismatch_makes_no_item(rig):
    """A patch that does not fit makes no item and changes no file, and the model is told."""
    rig.write("a", "other\n")
    turn = apply(rig, f"*** Add File: b\n+new\n{EDIT_A}")
    expect_in("apply_patch verification failed", rig.model.last.output("p1"))
    expect_equal((turn.items("fileChange"), rig.read("a"), rig.read("b")), ([], "other\n", None))


def test_a_patch_may_be_a_function_call(rig):
    """A function call to `apply_patch` is applied, whether it says `patch` or `input`."""
    text = "*** Begin Patch\n*** Add File: {}\n+new\n*** End Patch"
    rig.model.script(*(call("apply_patch", {key: text.format(key)}) for key in ("patch", "input")))
    rig.thread(sandbox="workspace-write").run()
    expect_equal([rig.read("patch"), rig.read("input")], ["new\n", "new\n"])


def test_a_refusal_helps_the_retry(rig):
    """A mismatch shows the model the nearest lines. A UTF-16 or binary file is named as such."""
    rig.write("a", "first\n" + "filler\n" * 50 + "limit = 10\n")
    rig.write("wide", "one\n".encode("utf-16"))
    rig.write("blob", b"one\n\0")
    edits = [("a", "limit = 11"), ("wide", "one"), ("blob", "one")]
    apply(rig, *(f"*** Update File: {name}\n@@\n-{line}\n+two" for name, line in edits))
    for identity, words in (("p1", "limit = 10"), ("p2", "UTF-16"), ("p3", "binary")):
        expect_in(words, rig.model.last.output(identity))
    expect_not_in("first", rig.model.last.output("p1"))


def test_a_patch_stays_in_the_sandbox(rig):
    """Without approval, a patch writes neither outside the writable roots nor in `.git`, by any
    path or link, and it cannot read the user's keys.
    """
    target = rig.write(rig.outside / "a", "one\n")
    key = rig.write(rig.user_home / ".ssh/id", "private words\n")
    for name, destination in (("a", target), ("out", rig.outside), ("key", key)):
        (rig.workspace / name).symlink_to(destination)
    added = ["out/new", "../outside/new", ".git/hooks/pre-commit"]
    turn = apply(
        rig,
        EDIT_A,
        "*** Update File: key\n@@\n-private\n+x",
        *(f"*** Add File: {name}\n+new" for name in added),
    )
    expect_equal([rig.read(name) for name in ("a", *added)], ["one\n", None, None, None])
    expect_equal(turn.sent("turn/diff/updated"), [])
    expect_not_in("private words", rig.model.last.text)


def test_a_swapped_link_is_not_followed(rig):
    """A folder that becomes a link while a patch awaits approval does not redirect the write."""
    (rig.workspace / "docs").mkdir()
    turn = propose(rig, "*** Add File: docs/new\n+new")
    request = turn.wait(APPROVAL)
    (rig.workspace / "docs").rmdir()
    (rig.workspace / "docs").symlink_to(rig.outside)
    rig.server.answer(request, {"decision": "accept"})
    expect_like(turn.finish().item("fileChange"), {"status": "failed"})
    expect(not os.listdir(rig.outside), "nothing outside the workspace", os.listdir(rig.outside))


def test_the_turn_diff_shows_a_move_as_a_rename(rig):
    rig.write("a", "one\n")
    rig.write("same", "x\n")
    turn = apply(
        rig,
        "*** Update File: a\n*** Move to: b\n*** Update File: same\n*** Move to: d/same",
        "*** Update File: b\n*** Move to: c\n@@\n-one\n+two",
    )
    diff = turn.sent("turn/diff/updated")[-1]["diff"]
    expect_order(diff, "rename from a\nrename to c\n", "-one\n+two\n", "rename to d/same\n")
    rig.git("apply", "--reverse", str(rig.write(rig.outside / "turn.diff", diff)))
    assert sorted(os.listdir(rig.workspace)) == [".git", "a", "same"]
    assert rig.read("a") == "one\n"


@pytest.mark.own_server
def test_a_write_that_runs_out_of_room_is_taken_back(rig):
    rig.write("a", "one\n")
    rig.write("b", "one\n")
    limit = 4 << 20
    rig.write("c", "one\n" + "x" * (limit - 10))
    rig.command = ["prlimit", f"--fsize={limit}", *rig.command]
    before = rig.read("c")
    grow = "*** Update File: c\n@@\n-one\n+" + "y" * 100
    rig.model.script(patch(f"{EDIT_A}\n*** Delete File: b\n{grow}", "p1"))
    rig.thread(sandbox="workspace-write", ephemeral=True).run()
    assert "c: File too large.\nNo file was changed." in rig.model.last.output("p1")
    assert [rig.read("a"), rig.read("b"), rig.read("c") == before] == ["one\n", "one\n", True]


def test_what_is_not_an_ordinary_file_is_refused_by_name(rig):
    os.mkfifo(rig.workspace / "pipe")
    (rig.workspace / "folder").mkdir()
    (rig.workspace / "loop").symlink_to("loop")
    os.truncate(rig.write("huge", ""), 1 << 30)
    causes = {
        "pipe": "pipe: Not a regular file",
        "folder": "folder is a folder",
        "loop": "leads in a circle",
        "huge": "limit of 64 MiB",
        "absent": "absent does not exist",
        "x" * 300: "File name too long",
    }
    turn = apply(rig, *(f"*** Update File: {name}\n@@\n+x" for name in causes))
    assert turn.items("fileChange") == []
    for number, cause in enumerate(causes.values(), start=1):
        assert cause in rig.model.last.output(f"p{number}")


def test_a_file_can_be_replaced_whole_and_keeps_its_mode(rig):
    rig.write("a", "one\n").chmod(0o755)
    rig.write("f", "one\n")
    body = "*** Delete File: a\n*** Add File: a\n+new\n*** Delete File: f\n*** Add File: f/x\n+x"
    apply(rig, body)
    assert [rig.read("a"), rig.read("f/x")] == ["new\n", "x\n"]
    assert (rig.workspace / "a").stat().st_mode & 0o777 == 0o755


def test_a_patch_cannot_read_the_hosts_processes(rig):
    apply(rig, f"*** Update File: /proc/{os.getpid()}/status\n@@\n-Pid:")
    assert "verification failed" in rig.model.last.output("p1")
    assert "PPid" not in rig.model.last.output("p1")


def test_a_hunk_s_line_number_and_heading_reach_the_plan(rig):
    twins = "def a():\n    return 1\n\ndef b():\n    return 1\n"
    hints = {"numbered": "@@ -5 +5 @@", "headed": "@@ -2 +2 @@ def b():"}
    for name in hints:
        rig.write(name, twins)
    apply(rig, *(f"*** Update File: {x}\n{hints[x]}\n-    return 1\n+    return 2" for x in hints))
    assert [rig.read(name) for name in hints] == [twins.removesuffix("1\n") + "2\n"] * 2
