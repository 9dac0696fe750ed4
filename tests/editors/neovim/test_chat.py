"""Asking, watching the answer, steering and stopping."""

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.hooks import hook, install, refusing, when
from protocol.conformance.replies import Hold, call, cut, http_error, run, say, think, usage

from .editor import on_both_versions

pytestmark = pytest.mark.big


@on_both_versions
def test_a_message_gets_a_streamed_answer(editor, model):
    hold = Hold()
    model.script(say("Hello, ", hold, "wörld.\n\n- one\n- two"))
    assert editor.status == ""
    editor.ask("Say hello.<CR>Twice.")
    editor.sees("Hello,")
    assert (editor.status, editor.prompt) == ("Treadle: working", "")
    hold.release()
    editor.finishes()
    editor.sees("- two")
    assert editor.chat == (
        "# Treadle\n\n## You\n\nSay hello.\nTwice.\n\n## Agent\n\nHello, wörld.\n\n- one\n- two"
    )
    assert model.last.messages("user")[-1] == "Say hello.\nTwice."
    assert editor.status == "Treadle: idle"
    (started,), (completed,) = map(editor.events, ["TreadleTurnStarted", "TreadleTurnCompleted"])
    assert completed == started | {"status": "completed"}


@on_both_versions
def test_reasoning_and_output_fold_while_the_user_types(editor, model):
    model.script([think("**Counting**\n\nUp to three."), run("seq 3; exit 4")], say("Counted."))
    editor.ask("Count.")
    editor.sees("Counted.")
    assert editor.eval("mode()") == "i"
    visible = "filter(getline(1, '$'), {i -> index([-1, i + 1], foldclosed(i + 1)) >= 0})"
    expected = ["✓ Thought: Counting", "✗ `seq 3; exit 4` · exit 4 · 3 lines", "", "Counted."]
    assert editor.in_chat(visible)[-4:] == expected
    assert "> Up to three.\n" in editor.chat
    assert "```\n1\n2\n3\n```" in editor.chat

    editor.keys("<Esc>:Treadle toggle<CR>")
    assert editor.eval("winnr('$')") == 1
    editor.keys(":Treadle toggle<CR>")
    assert editor.in_chat(visible)[-4:] == expected


def test_the_view_follows_the_answer_until_the_user_scrolls(editor, model):
    first, second = Hold(), Hold()
    model.script(say("line\n" * 200, "early\n", first, "middle\n", second, "late"))
    editor.ask("Go.")
    editor.sees("early")
    assert editor.in_chat("getline('.')") == "early"
    editor.keys("<Esc><C-w>k10G")
    first.release()
    editor.sees("middle")
    assert editor.in_chat("line('.')") == 10
    editor.keys("G")
    second.release()
    editor.sees("late")
    assert editor.in_chat("getline('.')") == "late"


def test_a_message_during_a_turn_steers_it(editor, model):
    hold = Hold()
    model.script(say("Starting", hold), say("Changed course."))
    editor.ask("Go left.")
    editor.sees("Starting")
    editor.keys("No, right.<C-s>")
    editor.sees("Changed course.")
    editor.finishes()
    assert len(editor.events("TreadleTurnStarted")) == 1
    assert editor.chat.endswith("## You\n\nNo, right.\n\n## Agent\n\nChanged course.")


@on_both_versions
def test_stop_ends_the_turn(editor, model):
    hold = Hold()
    model.script(say("Starting", hold))
    editor.ask("Go.")
    editor.sees("Starting")
    editor.keys("<C-c>")
    hold.wait_dropped()
    editor.sees("Stopped.")
    assert editor.status == "Treadle: idle"


def test_a_message_after_an_unanswered_steer_has_its_own_heading(editor, model):
    model.script(say("Starting", Hold()), [Hold()], say("Done."))
    editor.ask("Go left.")
    editor.sees("Starting")
    editor.keys("No, right.<C-s>")
    editor.sees("## You\n\nNo, right.")
    editor.keys("<C-c>")
    editor.finishes()
    editor.ask("Go on.")
    editor.sees("Stopped.\n\n## You\n\nGo on.")


def test_stop_counts_even_before_the_turn_has_started(editor, model):
    model.always(say("Starting", Hold()))
    editor.lua("vim.cmd('Treadle ask Go.'); vim.cmd('Treadle stop')")
    editor.finishes()
    assert editor.events("TreadleTurnCompleted")[0]["status"] == "interrupted"


def test_retries_come_and_go_and_a_failure_stays(editor, model):
    hold = Hold()
    model.script([cut()], [hold, say("Recovered.")], http_error(400, "No such model."))
    editor.ask("One.")
    editor.sees("Reconnecting")
    hold.release()
    editor.sees("Recovered.")
    assert "Reconnecting" not in editor.chat
    editor.finishes()
    editor.ask("Two.")
    editor.sees("No such model.")
    assert editor.status == "Treadle: idle"


def test_an_abandoned_attempt_is_not_shown_as_the_answer(editor, launch, model):
    model.script([say("A false start."), cut()], say("The answer."))
    editor.ask("Go.")
    ending = "## Agent\n\n✗ A response broke off, and was asked for again\n\nThe answer."
    editor.sees(ending)
    editor.finishes()
    later = launch()
    later.command("Treadle resume")
    later.sees(ending)


def test_the_plan_and_the_context_meter_are_shown(editor, model, rig):
    rig.configure(tools={"update_plan": {"enabled": True}}, model_context_window=100_000)
    steps = [{"step": "Read", "status": "completed"}, {"step": "Write", "status": "pending"}]
    model.script(call("update_plan", {"plan": steps}), [say("Planned."), usage(40_000)])
    editor.ask("Plan.")
    editor.finishes()
    editor.sees("- [x] Read\n- [ ] Write")
    assert editor.title.endswith("· may edit · context 40%")


def test_a_goal_is_set_stopped_resumed_and_cleared(editor, model):
    editor.ask("/goal Count the herons")
    editor.sees("Goal blocked: Count the herons")
    editor.sees("it makes no progress")
    assert editor.title.endswith("· Goal blocked")
    editor.command("Treadle goal budget 9k")
    editor.is_told("A budget is a number of tokens")
    editor.ask("/goal budget 900000")
    editor.sees("of 900000 tokens")
    model.script(call("update_goal", {"status": "complete"}), say("Nine."))
    editor.ask("/goal resume")
    editor.sees("Goal met: Count the herons")
    editor.ask("/goal clear")
    editor.sees("The goal is cleared.")


def test_a_goal_is_shown_as_waiting_after_stop(editor, model):
    model.always(say("Counting", Hold()))
    editor.ask("/goal Count the herons")
    editor.sees("Counting")
    assert "Goal" in editor.title.split(" · ")
    editor.keys("<C-c>")
    editor.sees("Goal waiting: Count the herons")
    assert "Goal waiting" in editor.title.split(" · ")


def test_a_hidden_chat_says_when_it_is_done(editor, model):
    hold = Hold()
    model.script([hold, say("Finished.")])
    editor.ask("Go.")
    editor.keys("<Esc>:q<CR>")
    editor.until(lambda: editor.eval("winnr('$')") == 1, "both windows to close")
    hold.release()
    editor.is_told("The turn is done.")


@pytest.mark.parametrize("loss", ["%bwipeout!", "%bdelete!", "wincmd k | edit", "bdelete", "edit"])
def test_the_chat_outlives_its_buffers(editor, model, loss):
    model.script(say("Still here."))
    editor.ask("Go.")
    editor.sees("Still here.")
    before = editor.chat
    editor.keys(f"A draft<Esc>:{loss}<CR>")
    editor.keys(":Treadle<CR>")
    assert (editor.chat, editor.prompt) == (before, "A draft")


def test_a_file_opened_from_the_prompt_goes_beside_the_chat(editor, rig):
    rig.write("a.txt", "one\ntwo\n")
    editor.open()
    editor.keys("draft<Esc>:edit +2 a.txt<CR>")
    editor.until(lambda: editor.prompt == "draft", "the prompt to come back")
    assert editor.eval("[bufname(), line('.'), winnr(), winnr('$')]") == ["a.txt", 2, 1, 3]


def test_the_transcript_can_have_the_screen_to_itself(editor):
    editor.ask("Go.")
    editor.finishes()
    editor.keys("<Esc><C-w>k<C-w>o")
    assert editor.eval("[bufname(), winnr('$')]") == ["treadle://chat/1", 1]
    editor.keys("iMore.<C-s>")
    editor.finishes(2)


def test_undo_brings_back_a_sent_message(editor, model):
    editor.ask("/log files are large")
    editor.finishes()
    editor.keys("<Esc>u")
    assert editor.prompt == model.last.messages("user")[-1] == "/log files are large"


def test_a_file_reference_opens_beside_the_chat(editor, model, rig):
    rig.write("src/a.txt", "one\ntwo\nthree\n")
    model.script(say("See `src/a.txt:3` for that."))
    editor.ask("Where?")
    editor.sees("for that")
    editor.keys("<Esc><C-w>kGk<CR>gf")
    editor.is_told("No file is named under the cursor.")
    editor.keys("G0f/<CR>")
    assert editor.eval("[expand('%:.'), line('.'), winnr('$')]") == ["src/a.txt", 3, 3]


@on_both_versions
def test_the_models_text_stays_text(editor, model):
    answer = "a\0b \x1b[2J %{setenv('RAN', 1)}\n```lua\nunclosed\nvim: set tabstop=13:"
    model.script(say(answer))
    editor.ask("Go.")
    editor.sees("tabstop=13:\n```")
    editor.command("Treadle rename %{setenv('RAN', 1)}")
    editor.until(lambda: "%{setenv('RAN', 1)}" in editor.title, "the name in the bar")
    editor.keys("<Esc><C-w>k:doautocmd BufRead<CR>")
    assert editor.eval("[&tabstop == 13, $RAN]") == [0, ""]


def test_hooks_say_why_they_refuse_a_message_or_send_the_model_back(rig, editor, model):
    check = hook(when("swordfish", refusing("That is a password.")))
    again = hook(when('"stop_hook_active":false', refusing("Run the tests.")))
    install(rig, UserPromptSubmit=[check], Stop=[again])
    editor.ask("Use swordfish.")
    editor.sees("Hook (userPromptSubmit): That is a password.")
    eventually(lambda: editor.prompt == "Use swordfish.", "the message to come back")
    editor.keys("<Esc>ccHello.<C-s>")
    editor.sees("Hook: Run the tests.")


@pytest.mark.parametrize(
    ("typed", "prompt"), [("And ", "Use swordfish.\n\nAnd more"), ("", "Use swordfish.more")]
)
@on_both_versions
def test_typing_goes_on_in_its_place_when_a_message_comes_back(rig, editor, typed, prompt):
    slow = f"until [ -e {rig.outside}/go ]; do sleep 0.05; done; {refusing('No.')}"
    install(rig, UserPromptSubmit=[hook(slow)])
    editor.ask("Use swordfish.")
    editor.keys(typed)
    rig.write(rig.outside / "go", "")
    editor.until(lambda: "swordfish" in editor.prompt, "the message to come back")
    editor.keys("more")
    assert editor.prompt == prompt


def test_a_silent_model_is_said_to_be_so(editor, model):
    hold, hint = Hold(), "v:lua.require'treadle.panel'.hint()"
    model.script(say(hold, "At last.", Hold()))
    editor.ask("Think hard.")
    eventually(lambda: editor.eval(hint).startswith("Nothing from the model"), "the hint")
    hold.release()
    editor.sees("At last.")
    assert editor.eval(hint).startswith("Working")
