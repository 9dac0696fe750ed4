"""What the editor adds to a message."""

import base64

import pytest

from protocol.conformance.replies import run

from .editor import on_both_versions

pytestmark = pytest.mark.big

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def editing(editor, rig):
    rig.write("a.py", "first = 1\nsecond = 'é```'\nthird = 3\n")
    editor.command("edit a.py")
    return editor


def test_a_range_is_sent_with_the_question(editing, model):
    editing.keys(":2,3Treadle ask Why | so?<CR>")
    editing.finishes()
    assert model.last.messages("user")[-1] == (
        "Why | so?\n\nFrom a.py, lines 2-3:\n````python\nsecond = 'é```'\nthird = 3\n````"
    )
    assert editing.eval("bufname()") == "a.py"


@on_both_versions
def test_a_selection_and_the_buffer_go_into_the_prompt(editing):
    editing.command("xmap <F2> <Plug>(treadle-add)")
    editing.keys("2G0vfé<F2>")
    assert editing.eval("[bufname(), mode()]") == ["treadle://prompt/1", "i"]
    editing.keys("<Esc><C-w>h:Treadle add<CR>why?")
    assert editing.prompt == "From a.py, line 2:\n```python\nsecond = 'é\n```\n\n@a.py why?"


@pytest.mark.parametrize("keys", [":Treadle<CR>Rename this.<C-s>", ":Treadle ask Rename this.<CR>"])
def test_the_cursors_place_goes_with_a_message_and_is_shown(editing, model, keys):
    editing.keys(f"2G{keys}")
    editing.finishes()
    editing.sees("Rename this.\n(My cursor is at a.py:2.)")
    assert "(My cursor is at a.py:2.)" in model.last.messages("user")[-1]


def test_the_cursors_place_is_in_the_window_last_worked_in(editor, rig):
    rig.write("left.txt", "one\n")
    rig.write("right.txt", "one\ntwo\n")
    editor.keys(":edit left.txt | botright vsplit right.txt<CR>G:Treadle<CR><Esc><C-w>kiHere.<C-s>")
    editor.finishes()
    editor.sees("(My cursor is at right.txt:2.)")
    editor.command("Treadle threads")
    (label,) = editor.is_asked("Threads")["labels"]
    assert label.endswith("  Here.")


@pytest.mark.parametrize("command", ["let g:treadle = {'send_cursor': v:false}", "edit ../b.py"])
def test_the_cursors_place_stays_out_when_switched_off_or_outside(editing, model, command):
    editing.command(command)
    editing.ask("Go.")
    editing.finishes()
    assert model.last.messages("user")[-1] == "Go."


def test_a_buffer_without_a_file_is_added_whole(editor):
    editor.keys("inotes<Esc>:Treadle add<CR>")
    assert editor.prompt == "From an unnamed buffer, line 1:\n```\nnotes\n```\n"


def test_diagnostics_come_with_their_lines(editing, model):
    editing.lua("""
        vim.diagnostic.set(vim.api.nvim_create_namespace('test'), 0, {
          { lnum = 2, col = 0, message = 'unused', severity = 2, source = 'lint', code = 'W1' },
          { lnum = 0, col = 8, message = 'wrong', severity = 1 },
        })
    """)
    editing.command("2Treadle diagnostics")
    editing.is_told("There are no diagnostics here.")
    editing.command("Treadle diagnostics Fix these.")
    editing.finishes()
    assert model.last.messages("user")[-1] == (
        "Fix these.\n\nDiagnostics:\n```\na.py:1:9: error: wrong\n    first = 1\n"
        "a.py:3:1: warning: unused [lint W1]\n    third = 3\n```"
    )


def offered(editor):
    return [item["word"] for item in editor.eval("complete_info(['items']).items")]


@on_both_versions
def test_files_complete_as_they_are_typed(editor, rig):
    rig.write("src/parser.py", "")
    rig.write("my notes.txt", "")
    options = editor.eval("&completeopt")
    editor.open()
    editor.keys("Read @prs")
    editor.until(lambda: offered(editor) == ["@src/parser.py"], "the file in the menu")
    editor.keys("r")
    editor.until(lambda: offered(editor) == ["@src/parser.py"], "the file to stay in the menu")
    assert editor.prompt == "Read @prsr"
    editor.keys("<C-n> and @notes")
    editor.until(lambda: offered(editor) == ['@"my notes.txt"'], "the other file in the menu")
    editor.keys("<C-n><Esc>")
    assert editor.prompt == 'Read @src/parser.py and @"my notes.txt"'
    assert editor.eval("&completeopt") == options


@pytest.mark.parametrize("choice", ["<C-n><C-y>", "<C-n>", ""], ids=["taken", "marked", "open"])
@on_both_versions
def test_sending_ends_completion_so_that_an_approval_opens(editor, model, rig, choice):
    rig.write("src/App.tsx", "")
    model.script(run("touch x", escalate="Why"))
    editor.open()
    editor.keys("look at @App.ts")
    editor.until(lambda: offered(editor) == ["@src/App.tsx"], "the file in the menu")
    editor.keys(choice)
    # The server answers in order, so any search that the choice began ends before this does.
    editor.command("Treadle model my-model")
    editor.until(lambda: "my-model" in editor.title, "the model in the window bar")
    assert editor.eval("pumvisible()") == (choice != "<C-n><C-y>")
    editor.keys("<C-s>")
    editor.is_asked("Run `touch x`")
    assert (editor.eval("pumvisible()"), editor.prompt) == (0, "")


def test_named_images_and_skills_are_attached_but_not_from_code(editor, model, rig):
    rig.write("shot.png", PIXEL)
    rig.write("other.png", PIXEL)
    rig.write(
        rig.home / "skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nSweep first."
    )
    editor.open()
    editor.keys("Use $ti")
    editor.until(lambda: offered(editor) == ["$tidy"], "the skill in the menu")
    editor.keys("<C-n> on @shot.png.<CR>```<CR>@other.png<CR>```<C-s>")
    editor.finishes()
    editor.sees("- Attached: `shot.png`\n- Attached: `tidy`")
    assert model.last.raw.count(b"data:image/png") == 1
    assert "Sweep first." in model.last.text


def test_text_that_is_not_utf8_is_refused_and_kept(editor):
    editor.open()
    editor.lua(r"vim.api.nvim_set_current_line('caf\233')")
    editor.keys("<C-s>")
    editor.sees("Not sent. The text is not valid UTF-8.")
    assert editor.lua(r"return vim.api.nvim_get_current_line() == 'caf\233'")
