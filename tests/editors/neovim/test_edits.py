"""Reviewing changes, unsaved buffers, reloading, the quickfix list, undo and redo."""

import os
import signal

import pynvim
import pytest

from protocol.conformance.replies import Hold, patch, run, say

from .editor import on_both_versions

pytestmark = pytest.mark.big

ORIGINAL = "".join(f"line {number}\n" for number in range(1, 21))
FIRST = ORIGINAL.replace("line 2\n", "two\n")
SECOND = ORIGINAL.replace("line 19\n", "nineteen\n")
BOTH = FIRST.replace("line 19\n", "nineteen\n")
TWO_HUNKS = "*** Update File: a.txt\n@@\n-line 2\n+two\n@@\n-line 19\n+nineteen"


@pytest.fixture(autouse=True)
def file(rig):
    rig.write("a.txt", ORIGINAL)


def holds(editor, text, name="a.txt"):
    wanted = text.splitlines()
    editor.until(lambda: editor.lines(f"^{name}$") == wanted, f"{name} to hold {text!r}")


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        ("ga", BOTH),
        ("]cdoga", FIRST),
        ("doga", SECOND),
        ("<C-w>h2Gdpga", SECOND),
        ("A!<Esc>q<Esc>:Treadle answer<CR>ga", BOTH.replace("two", "two!")),
        ("gd", ORIGINAL),
    ],
    ids=["all", "first", "second", "from-the-left", "by-hand-and-later", "none"],
)
def test_hunks_are_taken_or_left_in_diff_mode(careful, model, rig, keys, result):
    model.script(patch(TWO_HUNKS))
    careful.command("edit a.txt")
    careful.ask("Edit.")
    careful.reviews()
    assert careful.eval("[&diff, getline('.'), mode()]") == [1, "two", "n"]
    assert careful.eval(
        "map([1, 2], {_, n -> win_execute(win_getid(n), 'echon foldclosed(10)')})"
    ) == ["9", "9"]
    assert rig.read("a.txt") == ORIGINAL
    careful.keys(keys)
    careful.finishes()
    assert rig.read("a.txt") == result
    holds(careful, result)
    assert careful.eval("[tabpagenr('$'), bufname()]") == [1, "treadle://prompt/1"]


@pytest.mark.parametrize(
    "saved",
    [lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text, str.rstrip],
    ids=["crlf", "bom", "no-final-newline"],
)
def test_review_keeps_how_a_file_is_saved(careful, model, rig, saved):
    rig.write("a.txt", saved(ORIGINAL))
    model.script(patch(TWO_HUNKS))
    careful.ask("Edit.")
    careful.reviews()
    assert careful.lines() == BOTH.splitlines()
    careful.keys("]cdoga")
    careful.finishes()
    assert rig.read("a.txt") == saved(FIRST)


def test_each_file_of_a_change_is_settled_by_itself(careful, model, rig):
    rig.write("b.txt", "kept\n")
    model.script(patch(f"{TWO_HUNKS}\n*** Delete File: b.txt\n*** Add File: c %.txt\n+new"))
    careful.ask("Edit.")
    careful.reviews()
    careful.keys("]fdo]f")
    bar = careful.eval("nvim_eval_statusline(getwinvar(1, '&winbar'), {'winid': win_getid(1)}).str")
    assert "c %.txt (new) · file 3 of 3" in bar
    careful.keys("do<CR>")
    careful.respond("Apply this change?", "Apply it")
    careful.finishes()
    assert [rig.read(name) for name in ("a.txt", "b.txt", "c %.txt")] == [BOTH, "kept\n", None]


def test_no_file_of_a_change_is_applied_unseen(careful, model, rig):
    model.script(patch(f"{TWO_HUNKS}\n*** Add File: b.txt\n+new"))
    careful.ask("Edit.")
    careful.reviews()
    careful.keys("ga")
    careful.is_told("You had not seen this file.")
    assert (careful.lines(), careful.status) == (["new"], "Treadle: waiting")
    careful.keys("ga")
    careful.finishes()
    assert (rig.read("a.txt"), rig.read("b.txt")) == (BOTH, "new\n")


def test_stopping_closes_the_review(careful, model, rig):
    model.script(patch(TWO_HUNKS))
    careful.ask("Edit.")
    careful.reviews()
    careful.command("Treadle stop")
    careful.sees("Stopped.")
    assert (careful.eval("tabpagenr('$')"), rig.read("a.txt")) == (1, ORIGINAL)


@on_both_versions
@pytest.mark.parametrize(
    ("before", "after", "line"),
    [("A by", " hand<Esc>", "two by hand"), ("", "x", "wo"), ("<C-w>h2G", "x", "wo")],
    ids=["typing", "reading", "on-the-left"],
)
def test_a_proposal_that_is_withdrawn_passes_no_keys_to_a_file(careful, model, before, after, line):
    model.script(patch(TWO_HUNKS))
    careful.keys(":edit a.txt<CR>:Treadle ask Edit.<CR>")
    careful.is_told("Waiting for you")
    careful.command("Treadle answer")
    careful.reviews()
    careful.keys(before)
    os.kill(careful.server_pid(), signal.SIGKILL)
    careful.until(lambda: careful.status == "Treadle: idle", "the request to end")
    careful.keys(after)
    assert careful.lines("^a.txt$") == ORIGINAL.splitlines()
    assert careful.eval("[getline('.'), winnr('$'), &diff, &modified]") == [line, 1, 0, 1]
    assert careful.eval("&winbar").startswith("Withdrawn")
    careful.keys("q")
    assert careful.eval("[tabpagenr('$'), bufname()]") == [1, "a.txt"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@on_both_versions
def test_a_patch_lands_on_unsaved_work_as_one_undo_step(editor, model, rig, line_end):
    rig.write("a.txt", ORIGINAL.replace("\n", line_end))
    model.script(patch(TWO_HUNKS))
    editor.keys(":edit a.txt<CR>10Goonly in the buffer<Esc>ma:Treadle ask Edit.<CR>")
    editor.finishes()
    assert "only in the buffer" in model.requests[0].text
    typed = ("line 10\n", "line 10\nonly in the buffer\n")
    assert rig.read("a.txt") == BOTH.replace(*typed).replace("\n", line_end)
    assert editor.eval("[&modified, line('.'), line(\"'a\")]") == [0, 11, 11]
    editor.keys("u")
    holds(editor, ORIGINAL.replace(*typed))


def test_undo_returns_to_the_unsaved_text(editor, model):
    model.script(patch(TWO_HUNKS))
    editor.keys(":edit a.txt<CR>Gomine<Esc>:Treadle ask Edit.<CR>")
    editor.finishes()
    editor.keys("Golater<Esc>9Gdd:Treadle undo %<CR>")
    holds(editor, ORIGINAL.replace("line 9\n", "") + "mine\nlater\n")


def test_typing_during_a_review_is_not_lost(careful, model, rig):
    model.script(patch(TWO_HUNKS))
    careful.keys(":edit a.txt<CR>Goearly<Esc>")
    careful.ask("Edit.")
    careful.reviews()
    careful.keys("q<C-w>hGolate<Esc>:Treadle accept<CR>")
    careful.finishes()
    assert careful.lines("^a.txt$")[-2:] == ["early", "late"]


def test_a_file_that_changed_under_an_unsaved_buffer_is_not_overwritten(editor, model, rig):
    model.script(patch(TWO_HUNKS), patch(TWO_HUNKS))
    editor.keys(":edit a.txt<CR>Gomine<Esc>")
    rig.write("a.txt", "theirs\n")
    editor.ask("Edit.")
    editor.finishes()
    editor.is_told("a.txt also changed on disk")
    assert rig.read("a.txt") == "theirs\n"
    holds(editor, ORIGINAL + "mine\n")


@pytest.mark.parametrize("autoread", ["autoread", "noautoread"])
@on_both_versions
def test_buffers_reload_as_soon_as_a_command_changes_their_files(editor, model, rig, autoread):
    rig.write("gone.txt", "soon\n")
    model.script(run("echo more >>a.txt; echo born >new.txt; rm gone.txt"), [Hold()])
    editor.command(f"set {autoread} | edit gone.txt | edit new.txt | edit a.txt")
    editor.ask("Go.")
    holds(editor, ORIGINAL + "more\n")
    holds(editor, "born\n", "new.txt")


@pytest.mark.parametrize("typed", ["", "ounsaved<Esc>"], ids=["reloaded", "written"])
@on_both_versions
def test_the_models_edit_triggers_no_modeline_or_write_hook(editor, model, typed):
    model.script(patch("*** Update File: a.txt\n@@\n-line 20\n+vim: set tabstop=13:"))
    editor.command("autocmd BufWritePre,BufWritePost * let g:hooked = 1")
    editor.keys(f":edit a.txt<CR>{typed}:Treadle ask Edit.<CR>")
    editor.finishes()
    assert editor.eval("[getline('$'), &tabstop, &modeline, exists('g:hooked')]") == [
        "vim: set tabstop=13:",
        8,
        1,
        0,
    ]


@on_both_versions
def test_a_turns_changes_are_listed_and_compared(editor, model, rig):
    model.script(patch(TWO_HUNKS), run("echo made >b.txt"), say("Edited."), say("Chatting."))
    editor.ask("Edit.")
    editor.sees(
        "Changed 2 files · :Treadle changes, diff, undo\n- `a.txt` +2 -2\n- `b.txt` new, +1"
    )
    editor.ask("Thanks.")
    editor.finishes(2)
    editor.keys("<Esc>:Treadle changes<CR>")
    editor.until(lambda: editor.eval("&buftype") == "quickfix", "the quickfix window")
    assert editor.eval("map(getqflist(), {_, e -> [bufname(e.bufnr), e.lnum, e.text]})") == [
        ["a.txt", 2, "+1 -1  two"],
        ["a.txt", 19, "+1 -1  nineteen"],
        ["b.txt", 1, "new, +1"],
    ]
    editor.keys("<CR>:Treadle diff<CR>")
    editor.until(lambda: editor.eval("&diff"), "diff mode")
    editor.keys("do:write<CR><C-w>hq")
    # The save waits until the server has heard of it.
    editor.until(
        lambda: editor.eval("getwinvar(bufwinnr('a.txt'), '&diff')") == 0, "diff mode's end"
    )
    assert rig.read("a.txt") == SECOND


QUICKFIX = "[getqflist({'title': 0}).title, getqflist({'idx': 0}).idx, getqflist({'nr': '$'}).nr]"
LISTED = "map(getqflist(), {_, e -> e.lnum})"


def edits(editor, model, *numbers):
    """One more turn, which changes these lines."""
    earlier = len(editor.events("TreadleFilesChanged"))
    hunks = "".join(f"\n@@\n-line {number}\n+changed {number}" for number in numbers)
    model.script(patch(f"*** Update File: a.txt{hunks}"), say("Edited."))
    editor.command("Treadle ask Edit.")
    editor.until(lambda: len(editor.events("TreadleFilesChanged")) > earlier, "the changes")


def test_each_turns_changes_become_the_quickfix_list(editor, model):
    editor.command("edit a.txt")
    edits(editor, model, 2)
    assert editor.eval(f"[{LISTED}, bufname(), line('.'), winnr('$')]") == [[2], "a.txt", 1, 3]
    edits(editor, model, 4, 6, 8)
    assert editor.eval(f"[{LISTED}, {QUICKFIX}]") == [[4, 6, 8], ["Treadle changes", 1, 1]]
    editor.command("cc 2")
    edits(editor, model, 10)
    editor.command("cnext")
    assert editor.eval("line('.')") == 8
    editor.command("cnewer")
    assert editor.eval(LISTED) == [10]


@on_both_versions
def test_the_users_own_quickfix_list_stays_current(editor, model):
    editor.command("edit a.txt | vimgrep /line 1/ a.txt")
    editor.keys(":cc 3 | copen<CR>5G")
    title = editor.eval(QUICKFIX)[0]
    for number in (2, 4):
        edits(editor, model, number)
        assert editor.eval(f"[{QUICKFIX}, &buftype, line('.')]") == [[title, 3, 2], "quickfix", 5]
    editor.command("Treadle changes turn")
    editor.until(lambda: editor.eval(LISTED) == [4], "the latest changes")
    editor.command("colder")
    assert editor.eval(QUICKFIX) == [title, 3, 2]


@on_both_versions
def test_a_full_stack_does_not_lose_the_quickfix_list_in_use(editor, model):
    for number in range(1, 11):
        editor.command(f"cgetexpr 'a.txt:{number}:here'")
    editor.command("1chistory")
    edits(editor, model, 15)
    assert editor.eval(LISTED) == [1]


def test_undo_and_redo_step_through_turns(editor, model, rig):
    model.script(patch(TWO_HUNKS), say("One."), run("echo more >>a.txt"), say("Two."))
    editor.command("edit a.txt")
    for turn in (1, 2):
        editor.ask("Edit.")
        editor.finishes(turn)
    for command, text in [
        ("undo", BOTH),
        ("undo", ORIGINAL),
        ("redo", BOTH),
        ("redo", BOTH + "more\n"),
    ]:
        editor.command(f"Treadle {command}")
        holds(editor, text)
        assert rig.read("a.txt") == text
    editor.sees("Redone: a.txt.")


def test_undo_takes_one_file_and_reports_a_conflict(editor, model, rig):
    model.script(patch(f"{TWO_HUNKS}\n*** Add File: b c.txt\n+new"))
    editor.ask("Edit.")
    editor.finishes()
    editor.command(r"Treadle undo b\ c.txt")
    editor.sees("Undone: b c.txt.")
    assert (rig.read("a.txt"), rig.read("b c.txt")) == (BOTH, None)
    rig.write("a.txt", BOTH.replace("two", "mine"))
    editor.command("Treadle undo")
    editor.sees("Left alone, because later edits conflict: a.txt.")
    assert rig.read("a.txt") == BOTH.replace("two", "mine")


@on_both_versions
def test_quitting_warns_of_what_was_typed_in_a_proposal(careful, model):
    def quitting_is_refused():
        with pytest.raises(pynvim.NvimError, match="No write since last change"):
            careful.command("qall")

    model.script(patch("*** Add File: new.txt\n+new"))
    careful.ask("Add it.")
    careful.reviews()
    assert not careful.eval("&modified")
    careful.keys("ccby hand<Esc>q")
    assert not careful.shown("after")
    quitting_is_refused()
    careful.command("Treadle decline")
    careful.finishes()
    quitting_is_refused()
    (unsaved,) = careful.eval("getbufinfo({'bufmodified': 1, 'buflisted': 1})")
    careful.command(f"buffer {unsaved['bufnr']} | write kept.txt | bdelete!")
    assert careful.rig.read("kept.txt") == "by hand\n"
