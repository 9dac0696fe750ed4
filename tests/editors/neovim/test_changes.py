"""All of a thread's changes: listing and keeping them, going back, and whose they are."""

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.replies import patch, run, say

from .editor import on_both_versions
from .test_edits import BOTH, LISTED, ORIGINAL, TWO_HUNKS, edits, holds

pytestmark = pytest.mark.big


@pytest.fixture(autouse=True)
def file(rig):
    rig.write("a.txt", ORIGINAL)


def lists(editor, lines):
    editor.until(lambda: editor.eval(LISTED) == lines, f"the quickfix list to be {lines}")


@on_both_versions
def test_hunks_of_all_turns_are_listed_and_those_kept_stay_kept(editor, launch, model, rig):
    editor.command("edit a.txt")
    edits(editor, model, 2, 8)
    edits(editor, model, 14, 19)
    editor.keys("ggOsaved<Esc>:write<CR>Ounsaved<Esc>:Treadle changes<CR>")
    lists(editor, [4, 10, 16, 21])
    editor.keys(":cc 2<CR>:.Treadle keep<CR>")
    editor.is_told("Kept. 3 changes left.")
    editor.keys(":cc<CR>")
    assert editor.eval(f"[{LISTED}, getline('.')]") == [[4, 16, 21], "changed 14"]
    editor.keys(":1Treadle keep<CR>")
    editor.is_told("These lines have no change to keep.")

    editor.keys(":write | Treadle diff<CR>")
    editor.until(lambda: editor.eval("&diff"), "diff mode")
    before = editor.lines(editor.shown("was"))
    assert [x for x in before if not x.startswith("line")] == ["unsaved", "saved", "changed 8"]
    editor.keys("1GA!<Esc>:write<CR>16Gdp<C-w>h:write<CR>")
    editor.is_told("Nothing was kept, because the file has changed.")
    editor.keys("<C-w>l:diffupdate<CR>16Gdp<C-w>h:write<CR>q")
    lists(editor, [4, 21])
    editor.quit()

    later = launch()
    later.command("Treadle resume")
    later.sees("Edited.")
    later.command("Treadle changes")
    lists(later, [4, 21])
    later.command("Treadle keep a.txt")
    later.is_told("Kept. Nothing is left.")
    assert rig.read("a.txt").count("changed") == 4


@on_both_versions
def test_a_change_that_comes_while_the_user_types_is_not_folded_away(editor, model):
    editor.command("set columns=200 | edit a.txt")
    edits(editor, model, 2)
    editor.keys("<Esc>:Treadle diff<CR>")
    editor.until(lambda: editor.eval("&diff"), "diff mode")
    model.script(patch("*** Update File: a.txt\n@@\n-line 19\n+nineteen"))
    editor.ask("More.")
    editor.finishes(2)
    editor.keys("Typing on")
    fold = editor.eval("win_execute(bufwinid(bufnr('^a.txt$')), 'echo foldclosed(19)')")
    assert fold.strip() == "-1"
    assert (editor.eval("mode()"), editor.prompt) == ("i", "Typing on")


def test_a_comparison_follows_undo_and_redo(editor, model):
    def compares(left, right):
        holds(editor, right)
        editor.until(lambda: editor.lines(editor.shown("was")) == left.splitlines(), "the left")

    editor.command("edit a.txt")
    edits(editor, model, 2, 19)
    changed = "\n".join(editor.lines())
    kept = ORIGINAL.replace("line 2\n", "changed 2\n")
    editor.command("2Treadle keep")
    editor.is_told("Kept. 1 change left.")
    editor.command("Treadle diff")
    editor.until(lambda: editor.eval("&diff"), "diff mode")
    compares(kept, changed)
    editor.command("Treadle undo")
    compares(ORIGINAL, ORIGINAL)
    editor.command("Treadle redo")
    compares(kept, changed)


def test_a_deletion_is_kept_in_diff_mode(editor, model):
    model.script(patch("*** Delete File: a.txt"))
    editor.ask("Delete.")
    editor.sees("`a.txt` deleted")
    editor.keys("<Esc>:Treadle diff<CR>")
    editor.until(lambda: editor.eval("&diff"), "diff mode")
    editor.keys("dp<C-w>h:write<CR>")
    editor.is_told("Kept. Nothing is left.")


def test_a_rename_is_one_change_whose_edits_can_be_seen(editor, model, rig):
    model.script(patch(TWO_HUNKS.replace("a.txt", "a.txt\n*** Move to: b.txt")))
    editor.ask("Rename.")
    editor.sees("Changed 1 file · :Treadle changes, diff, undo\n- `a.txt` → `b.txt` +2 -2")
    lists(editor, [2, 19])
    assert editor.eval("getqflist()[0].text") == "(was a.txt) +1 -1  two"
    editor.keys("<Esc>:Treadle diff<CR>")
    editor.until(lambda: editor.eval("&diff"), "diff mode")
    assert editor.lines(editor.shown("was")) == ORIGINAL.splitlines()
    editor.command("2Treadle keep")
    editor.is_told("A renamed file can only be kept whole.")
    editor.command("Treadle keep %")
    editor.is_told("Kept. Nothing is left.")
    editor.command("Treadle undo a.txt")
    editor.sees("+2 -2 · undone")
    assert (rig.read("a.txt"), rig.read("b.txt")) == (ORIGINAL, None)


def test_what_undo_does_not_cover_is_not_counted_as_a_changed_file(editor, model, rig):
    rig.write(".gitignore", "build\n")
    rig.git("add", ".")
    model.script(run("mkdir build; touch build/out"))
    editor.ask("Build.")
    editor.sees("Done.\n\nUndo does not cover: `build`")


@on_both_versions
def test_a_small_screen_has_room_for_the_changes_and_then_the_chat(editor, model):
    editor.command("set columns=80 lines=24 | edit a.txt")
    edits(editor, model, 2)
    heights = "[winheight(2), winheight(3)]"
    before = editor.eval(heights)
    editor.command("Treadle changes")
    editor.until(lambda: editor.eval("&buftype") == "quickfix", "the quickfix window")
    editor.keys("<CR>:cclose<CR>")
    editor.until(lambda: editor.eval(heights) == before, "the chat to have its rows back")
    editor.command("Treadle diff")
    editor.until(lambda: editor.eval("&diff"), "diff mode")
    assert sorted(editor.eval("map(getwininfo(), {_, w -> w.width})")) == [39, 40]


def test_several_turns_are_taken_back_wholly_or_not_at_all(editor, model, rig):
    for turns, name in enumerate("bcd", 1):
        model.script(patch(f"*** Add File: {name}.txt\n+new"), say("Added."))
        editor.ask(f"Add {name}.")
        editor.finishes(turns)

    def present():
        return [name for name in "bcd" if rig.read(f"{name}.txt")]

    editor.command("Treadle earlier")
    editor.respond("Go back to before", "Add c. · 1 file")
    editor.sees("Going back would change:\n- `c.txt` deleted\n- `d.txt` deleted")
    assert present() == ["b", "c", "d"]
    editor.respond("Change 2 files?", "Go back")
    editor.sees("`d.txt` new, +1 · undone")
    assert present() == ["b"]
    editor.command("Treadle later")
    editor.sees("Redone: c.txt, d.txt.")
    editor.until(lambda: "· undone" not in editor.chat, "the summaries to be redrawn")

    rig.write("c.txt", "mine\n")
    editor.command("Treadle earlier 3")
    editor.sees("Nothing was changed, because later edits conflict: c.txt.")
    assert present() == ["b", "c", "d"]


def test_what_was_undone_by_hand_is_passed_over(editor, model, rig):
    edits(editor, model, 2)
    once = rig.read("a.txt")
    edits(editor, model, 19)
    rig.write("a.txt", once)
    editor.command("Treadle undo")
    editor.sees("Undone: a.txt.")
    assert rig.read("a.txt") == ORIGINAL


@on_both_versions
def test_saves_during_an_unsandboxed_command_are_not_the_agents(editor, model, rig):
    rig.configure(sandbox_mode="danger-full-access")
    script = f"touch ou''rs; until [ -e {rig.outside}/go ]; do sleep 0.05; done"
    model.script(run(script, yield_time_ms=30_000))
    editor.command("autocmd BufWritePre mine.txt call setline(1, 'Formatted.')")
    editor.command("Treadle ask Go.")
    eventually(lambda: rig.read("ours") == "", "the command to start")
    editor.keys(":edit mine.txt<CR>imine<Esc>:write<CR>")
    # This one runs after the plugin has reported the text.
    editor.command("autocmd BufWritePre unclear.txt call setline(1, 'Formatted.')")
    editor.keys(":edit unclear.txt<CR>imine<Esc>:write<CR>")
    eventually(lambda: rig.read("unclear.txt"), "the save")
    rig.write(rig.outside / "go", "")
    editor.sees("- `ours` new, +0\n- `unclear.txt` new, +1 · may be yours")
    marks = editor.eval("map(getqflist(), {_, e -> [e.type, e.text]})")
    assert marks == [["", "new, +0"], ["W", "(may be yours) new, +1"]]
    editor.command("Treadle undo")
    editor.sees("Undone: ours.\nLeft alone, because it may be yours: unclear.txt.")
    editor.command("Treadle undo unclear.txt")
    editor.sees("Undone: unclear.txt.")
    assert rig.read("mine.txt") == "Formatted.\n"


def test_a_save_in_a_second_neovim_is_not_the_agents(editor, launch, model, rig):
    rig.configure(sandbox_mode="danger-full-access")
    script = f"touch ours; until [ -e {rig.outside}/go ]; do sleep 0.05; done"
    model.script(run(script, yield_time_ms=30_000))
    editor.command("Treadle ask Go.")
    eventually(lambda: rig.read("ours") == "", "the command to start")
    second = launch()
    second.open()
    second.keys("<Esc>:edit mine.txt<CR>imine<Esc>:write<CR>")
    eventually(lambda: rig.read("mine.txt"), "the save")
    second.quit()
    rig.write(rig.outside / "go", "")
    editor.finishes()
    editor.command("Treadle undo")
    editor.sees("Undone: ours.\nLeft alone, because it may be yours: mine.txt.")
    assert rig.read("mine.txt") == "mine\n"


@pytest.mark.parametrize("save", ["", ":noautocmd write<CR>"], ids=["loaded", "saved-unseen"])
@on_both_versions
def test_a_command_a_patch_and_unsaved_typing_all_end_up_in_the_file(editor, model, rig, save):
    editor.open()
    model.script(run("sed -i 's/line 10/LINE 10/' a.txt"), patch(TWO_HUNKS))
    editor.keys(f"<Esc><C-w>h:edit a.txt<CR>5Gofirst<Esc>{save}ccmine<Esc>:Treadle ask Go.<CR>")
    editor.finishes()
    merged = BOTH.replace("line 10", "LINE 10").replace("line 5\n", "line 5\nmine\n")
    assert rig.read("a.txt") == merged
    holds(editor, merged)
    assert editor.eval("&modified") == 0

    # After a reload, the base is the reloaded text.
    model.script(run("sed -i 's/LINE 10/ten/' a.txt"), say("Done."))
    editor.command("Treadle ask Go.")
    editor.finishes(2)
    model.script(patch("*** Update File: a.txt\n@@\n-two\n+2"))
    editor.keys("11GA!<Esc>:Treadle ask Go.<CR>")
    editor.finishes(3)
    assert rig.read("a.txt") == merged.replace("LINE 10", "ten!").replace("two", "2")


def test_a_buffer_is_not_saved_if_that_would_spoil_or_force_it(editor, model, rig):
    rig.write("l.txt", b"caf\xe9\nold\n")
    lines = ["th\xe9", "\u201cquoted\u201d"]
    changed = "*** Update File: l.txt\n@@\n-{}\n+{}"
    model.script(patch(changed.format("old", lines[0])), say("One."))
    editor.keys(":edit l.txt<CR>Omine<Esc>:Treadle ask Go.<CR>")
    editor.finishes()
    saved = b"mine\ncaf\xe9\nth\xe9\n"
    assert (rig.workspace / "l.txt").read_bytes() == saved
    model.script(patch(changed.format(*lines)), patch(TWO_HUNKS))
    editor.keys("A!<Esc>:view a.txt<CR>A!<Esc>:Treadle ask Go.<CR>")
    editor.finishes(2)
    editor.is_told("l.txt was not changed: Latin-1 lacks")
    editor.is_told("a.txt is read-only")
    assert ((rig.workspace / "l.txt").read_bytes(), rig.read("a.txt")) == (saved, ORIGINAL)


@on_both_versions
def test_a_review_joins_a_rename_and_hides_and_loses_nothing(careful, model, rig):
    moved = TWO_HUNKS.replace("a.txt", "a.txt\n*** Move to: b.txt")
    model.script(patch(moved), patch(f"*** Add File: {rig.outside}/c.txt\n+a\u202eb\u2066c"))
    bar = "nvim_eval_statusline(getwinvar(1, '&winbar'), {'maxwidth': 300}).str"
    careful.ask("Edit.")
    careful.reviews()
    assert careful.eval(bar) == "Now: b.txt (renamed from a.txt)"
    careful.keys("doga")
    careful.until(lambda: careful.eval(bar).endswith("OUTSIDE THE FOLDER"), "the second review")
    assert (rig.read("a.txt"), rig.read("b.txt")) == (None, BOTH.replace("two", "line 2"))
    careful.command("redraw")
    row = "join(map(range(1, &columns), {_, n -> screenstring(screenpos(0, 1, 1).row, n)}), '')"
    assert "a<202e>b<2066>c" in careful.eval(row)
    careful.reviews()
    careful.keys("ccby hand<Esc>:Treadle stop<CR>")
    careful.sees("What you typed in the proposal is in `:buffer ")
    assert careful.lines(int(careful.chat.split(":buffer ")[1].split("`")[0])) == ["by hand"]
