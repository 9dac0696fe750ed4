"""Review, buffers and undo through the real process, beyond the kit's EXT rules."""

import os
from pathlib import Path

import pytest

from protocol.conformance.expect import (
    expect_equal,
    expect_in,
    expect_like,
    expect_not_in,
)
from protocol.conformance.replies import Hold, patch, run, say
from protocol.conformance.scenarios.buffers import READ, WRITE, Editor
from protocol.conformance.scenarios.hunk_review import accept
from protocol.conformance.scenarios.patches import APPROVAL, EDIT_A, apply, propose
from protocol.conformance.scenarios.undo import LINES, UNDO, changes, restore, work

pytestmark = pytest.mark.shared_server


def test_a_reply_cannot_add_a_file(rig):
    """A reply can write only the files of its request."""
    a = rig.write("a", "one\n")
    others = [rig.write("b", "keep\n"), rig.outside / "new"]
    rig.start(treadle={"review": True}).answers[APPROVAL] = accept(dict.fromkeys(others, "no\n"))
    propose(rig, EDIT_A).finish()
    expect_equal(list(map(rig.read, (a, *others))), ["two\n", "keep\n", None])


def test_dropping_every_change_declines(rig):
    """A reply that keeps none of the changes declines the patch. A patch that needs no approval
    is not held for review.
    """
    a = rig.write("a", "one\n")
    rig.start(treadle={"review": True}).answers[APPROVAL] = accept({a: "one\n"})
    expect_like(propose(rig, EDIT_A).finish().item("fileChange"), {"status": "declined"})
    expect_equal(rig.read(a), "one\n")
    expect_equal((apply(rig, EDIT_A).sent(APPROVAL), rig.read(a)), ([], "two\n"))


def test_other_buffers_stay_private(rig):
    """The model is not told of buffers outside the workspace, or of keys, even through a link."""
    editor = Editor(rig)
    editor.open(rig.outside / "diary", "", "private words\n")
    (rig.workspace / "key").symlink_to(rig.write(rig.user_home / ".ssh/id", ""))
    editor.open("key", "", "private words\n")
    editor.open("a", "", "public words\n")
    apply(rig, "*** Update File: key\n@@\n-private\n+x")
    expect_in("public words", rig.model.last.text)
    expect_not_in("private words", rig.model.last.text)


def test_what_is_typed_into_a_file_for_secrets_is_not_volunteered(rig):
    rig.write(".gitignore", "/private/\n*.key\n")
    editor = Editor(rig)
    names = [".env", "app/.env.local", "private/deep/notes", "app/api.key", ".git/config.extra"]
    for name in names:
        editor.open(name, "saved token\n", "typed token\n")
    editor.unsaved[rig.workspace / "app/new/draft"] = "public words\n"
    rig.thread().run()
    told = "".join(rig.model.last.messages("user"))
    assert [name for name in names if str(rig.workspace / name) in told] == names
    assert "public words" in told
    assert "saved token" not in told
    assert "typed token" not in told


def test_typing_in_the_same_place_wins(rig):
    """If the typing is where the patch would go, the patch fails, in all of its files."""
    editor = Editor(rig)
    first, a = editor.open("0", "", "draft\n"), editor.open("a", "", "one\n")
    editor.before_write = lambda: editor.unsaved.update({a: "mine\n"})
    turn = apply(rig, f"*** Update File: 0\n@@\n-draft\n+x\n{EDIT_A}\n*** Add File: b\n+new")
    expect_like(turn.item("fileChange"), {"status": "failed"})
    expect_equal((rig.read(first), editor.unsaved[a], rig.read("b")), ("draft\n", "mine\n", None))


def test_unsaved_work_is_not_deleted(rig):
    """A file with unsaved changes cannot be deleted. A move takes them along."""
    Editor(rig).open("a", "saved\n", "typed\none\n")
    apply(rig, "*** Delete File: a", "*** Update File: a\n*** Move to: b\n@@\n-one\n+two")
    expect_in("unsaved changes", rig.model.last.output("p1"))
    expect_equal([rig.read("a"), rig.read("b")], [None, "typed\ntwo\n"])


def test_a_silent_editor_hangs_nothing(rig):
    """An editor that never lists its buffers does not stop a turn or its patches."""
    server = rig.start(treadle={"buffers": True})
    rig.write("a", "one\n")
    rig.model.script(patch(EDIT_A))
    turn = rig.thread(sandbox="workspace-write").begin()
    expect_like(server.wait("turn/completed").params["turn"], {"status": "completed"})
    expect_in(READ, turn.outline)
    expect_equal(rig.read("a"), "two\n")


def test_undo_by_path(rig):
    """`paths` limits an undo or a redo to those files, and to the files in those folders."""
    turn = work(rig, run("mkdir d; touch a b d/c"))
    paths = [rig.workspace / "a", rig.workspace / "d", rig.write("mine", "x")]
    expect_equal(restore(rig, turn, paths=paths), {"restored": ["a", "d/c"]})
    expect_equal(restore(rig, turn, "redo", paths=paths[:1]), {"restored": ["a"]})
    expect_equal(sorted(os.listdir(rig.workspace)), [".git", "a", "b", "mine"])


def test_the_users_saves_are_not_the_turns(rig):
    """What the user saves between tool calls, or while an approval waits, is not the turn's. A
    turn cannot be undone while it runs.
    """
    a, hold = rig.write("a", LINES), Hold()
    rig.start(treadle=UNDO)
    second = run("echo end >> a", escalate="To append.")
    rig.model.script(patch(EDIT_A), [hold, say("Next."), second])
    turn = rig.thread(sandbox="workspace-write", approvalPolicy="on-request").begin()
    hold.wait_reached()
    rig.write("a", "two\n\nmine\n\nlast\n")
    turn.thread.refusal("treadle/turn/undo", turnId=turn.id)
    hold.release()
    request = turn.wait("item/commandExecution/requestApproval")
    rig.write("b", "mine\n")
    rig.server.answer(request, {"decision": "accept"})
    before, after = "one\n\nmine\n\nlast\n", "two\n\nmine\n\nlast\nend\n"
    expect_equal(changes(turn.finish()), [{"path": str(a), "before": before, "after": after}])
    expect_equal(restore(rig, turn), {"restored": ["a"]})
    expect_equal([rig.read("a"), rig.read("b")], [before, "mine\n"])


def test_the_users_repository_is_not_used(rig):
    """Recording and undo leave `.git` alone, obey no attribute or filter, and reach into nested
    repositories.
    """
    rig.write(".gitattributes", "* text eol=lf filter=trap\n")
    rig.git("config", "filter.trap.clean", f"touch {rig.outside}/sprung")
    rig.git("init", "--quiet", "--template=", "nested")
    files = [rig.write(name, "one\r\n") for name in ("a", "nested/a")]

    def repositories() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in rig.workspace.glob("**/.git/**/*")}

    before = repositories()
    turn = work(rig, run("echo two | tee a nested/a"))
    expect_equal(restore(rig, turn), {"restored": ["a", "nested/a"]})
    expect_equal(list(map(rig.read, files)), ["one\r\n", "one\r\n"])
    expect_equal((repositories() == before, os.listdir(rig.outside)), (True, []))


def test_undo_keeps_unsaved_work(rig):
    """Undoing a patch to an unsaved buffer returns to the buffer's text. An undo goes through the
    editor if the file is unsaved again.
    """
    editor = Editor(rig, undo=True)
    a = editor.open("a", "saved\n", LINES)
    turn = work(rig, patch(EDIT_A))
    editor.unsaved[a] = "two\n\nmiddle\n\ntyped\n"
    expect_equal(restore(rig, turn), {"restored": ["a"]})
    expect_equal((rig.read(a), editor.unsaved), ("one\n\nmiddle\n\ntyped\n", {}))


def test_an_interrupted_command_is_recorded(rig):
    """What a command had done when its turn was interrupted can be undone."""
    rig.start(treadle=UNDO)
    rig.model.script(run("echo new > a; echo written; sleep 300"))
    turn = rig.thread(sandbox="workspace-write").begin()
    turn.wait("item/commandExecution/outputDelta")
    expect_equal((restore(rig, turn.interrupt()), rig.read("a")), ({"restored": ["a"]}, None))


def test_a_failed_buffer_write_fails_the_patch_and_spares_the_disk(rig):
    Editor(rig).open("a", "saved\n", "one\n")
    rig.server.answers[WRITE] = {"nonsense": True}
    turn = apply(rig, f"{EDIT_A}\n*** Add File: b\n+new")
    assert turn.item("fileChange")["status"] == "failed"
    assert [rig.read("a"), rig.read("b")] == ["saved\n", None]


@pytest.mark.parametrize(
    ("letter", "encoding", "verdict", "line"),
    [("é", "latin-1", "restored", "one"), ("ж", "koi8-r", "skipped", "two")],
)
def test_undo_does_not_change_the_encoding_that_the_editor_saves_in(
    rig, letter, encoding, verdict, line
):
    a = Editor(rig, undo=True).open("a", "", f"{letter}\none\n")

    def save(params):
        a.write_text(params["after"], encoding)
        rig.server.answers[READ] = {"buffers": []}
        return {"written": True}

    rig.server.answers[WRITE] = save
    assert restore(rig, work(rig, patch(EDIT_A))) == {verdict: ["a"]}
    assert a.read_bytes() == f"{letter}\n{line}\n".encode(encoding)


def test_a_buffer_that_is_saved_during_the_patch_is_patched_on_disk(rig):
    editor = Editor(rig)
    a = editor.open("a", "", "one\n\n")

    def type_and_save():
        editor.unsaved.clear()
        rig.write(a, "one\n\nlate\n")

    editor.before_write = type_and_save
    assert apply(rig, EDIT_A).item("fileChange")["status"] == "completed"
    assert rig.read(a) == "two\n\nlate\n"


def test_what_the_editor_formats_as_it_saves_is_undone_too(rig):
    a = Editor(rig, undo=True).open("a", "", "one\nx=1\n")

    def save(params):
        rig.write(a, params["after"].replace("=", " = "))
        rig.server.answers[READ] = {"buffers": []}
        return {"written": True}

    rig.server.answers[WRITE] = save
    assert restore(rig, work(rig, patch(EDIT_A))) == {"restored": ["a"]}
    assert rig.read(a) == "one\nx=1\n"


def test_a_command_and_unsaved_typing_are_merged(rig):
    editor = Editor(rig)
    a = editor.open("a", LINES, LINES.replace("last", "typed"))
    work(rig, run("sed -i s/one/two/ a"), patch("*** Update File: a\n@@\n-two\n+three"))
    assert "-two" not in "".join(rig.model.requests[1].messages("user"))
    assert (rig.read(a), editor.unsaved) == ("three\n\nmiddle\n\ntyped\n", {})


def test_an_editor_that_will_not_save_over_a_commands_change_keeps_its_buffer(rig):
    editor = Editor(rig)
    a = editor.open("a", LINES, typed := LINES.replace("last", "typed"))
    rig.server.answers[WRITE] = {"written": False}
    turn = work(rig, run("sed -i s/one/two/ a"), patch("*** Update File: a\n@@\n-two\n+three"))
    assert turn.item("fileChange")["status"] == "completed"
    assert (rig.read(a), editor.unsaved) == (LINES.replace("one", "three"), {a: typed})


def test_a_command_that_collides_with_unsaved_typing_is_told_as_such(rig):
    editor = Editor(rig)
    a = editor.open("a", "one\n", "typed\n")
    work(rig, run("echo two > a"), patch("*** Update File: a\n@@\n-two\n+three", "p"))
    assert "changed on disk in the same place" in rig.model.last.output("p")
    assert "They have not reverted anything" in rig.model.last.text
    assert (rig.read(a), editor.unsaved) == ("two\n", {a: "typed\n"})


def test_a_windows_1252_file_is_reviewed_edited_and_undone_as_text(rig):
    a = rig.write("a", old := "café €\none\n".encode("cp1252"))
    rig.start(treadle={"review": True, **UNDO}).answers[APPROVAL] = accept({a: "café €\n“ü”\n"})
    turn = propose(rig, EDIT_A).finish()
    [shown] = turn.sent(APPROVAL)[0]["treadle"]["files"]
    texts = {"before": "café €\none\n", "after": "café €\ntwo\n"}
    assert shown == {"path": str(a), **texts, "encoding": "windows-1252"}
    assert a.read_bytes() == "café €\n“ü”\n".encode("cp1252")
    assert "+“ü”" in turn.item("fileChange")["changes"][0]["diff"]
    assert changes(turn)[0]["after"] == "café €\n“ü”\n"
    assert (restore(rig, turn), a.read_bytes()) == ({"restored": ["a"]}, old)


def test_one_files_conflict_keeps_the_decisions_in_the_others(rig):
    a, b = rig.write("a", "one\n"), rig.write("b", "one\n")
    rig.start(treadle={"review": True})
    turn = propose(rig, "\n".join(f"*** Update File: {name}\n@@\n-one\n+two" for name in "ab"))
    request = turn.wait(APPROVAL)
    b.write_text("saved meanwhile\n")
    rig.server.answer(request, accept({a: "chosen for a\n", b: "chosen for b\n"}))
    changes = turn.finish().item("fileChange")["changes"]
    assert (rig.read(a), rig.read(b)) == ("chosen for a\n", "saved meanwhile\n")
    assert [change["path"] for change in changes] == [str(a)]
    [warning] = turn.sent("warning")
    assert warning["message"] == "b was not written: it has been changed since, in the same place."
    told = rig.model.last.output("p1")
    assert told.startswith("Updated only these files:\nM a\n")
    assert "b was NOT written" in told
    assert "+chosen for b" in told
