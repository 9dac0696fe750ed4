"""Patches through the real process, beyond the EDIT rules of the conformance kit."""

import os

from protocol.conformance.expect import (
    expect,
    expect_equal,
    expect_in,
    expect_like,
    expect_not_in,
    expect_order,
)
from protocol.conformance.replies import call
from protocol.conformance.scenarios.patches import APPROVAL, EDIT_A, apply, propose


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
