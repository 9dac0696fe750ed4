"""The server's start and end, threads across restarts, settings and the first run."""

import os
import signal

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.hooks import hook, install
from protocol.conformance.replies import Hold, http_error, patch, run, say, usage

from .editor import is_running, on_both_versions

pytestmark = pytest.mark.big


@on_both_versions
def test_a_crash_loses_nothing(editor, model, rig):
    model.script(say("First answer."), run("touch x", escalate="Why"), say("Back again."))
    editor.ask("First.")
    editor.finishes()
    editor.ask("Second.")
    editor.respond("Run `touch x`", None)
    os.kill(editor.server_pid(), signal.SIGKILL)
    editor.sees("The server stopped with status 137")
    assert editor.status == "Treadle: idle"
    assert "Run this command" not in editor.chat

    editor.keys("Third.<C-s>")
    editor.sees("Back again.")
    assert "The server stopped" not in editor.chat
    assert editor.chat.count("First answer.") == 1
    assert "First answer." in model.last.text


def test_a_failure_in_the_background_is_told_in_one_line(editor):
    """A longer message would end in a hit-enter prompt, which takes the user's next key."""
    editor.command("set columns=42")
    editor.open()
    stop = "require('treadle.server').stop()"
    editor.command(f"autocmd User TreadleTurnCompleted lua {stop}")
    editor.ask("Go.")
    editor.is_told("The server was")
    assert max(map(len, editor.notices)) <= editor.eval("v:echospace")


def test_a_message_that_the_server_took_before_a_crash_goes_once(editor, model, rig):
    model.script(run("touch x", escalate="Why"), say("Back again."))
    editor.ask("First.")
    editor.respond("Run `touch x`", None)
    editor.keys("Steer left.<C-s>")
    taken = "return (require('treadle.chats').all()[1].outbox[1] or {}).turn"
    editor.until(lambda: editor.lua(taken), "the server to take the message")
    os.kill(editor.server_pid(), signal.SIGKILL)
    editor.sees("The server stopped")
    assert editor.prompt == ""
    editor.keys("Go on.<C-s>")
    editor.sees("Back again.")
    assert editor.chat.count("Steer left.") == model.last.text.count("Steer left.") == 1


def test_a_message_that_a_hook_held_at_a_crash_comes_back(editor, rig):
    go = rig.outside / "go"
    waiting = f"touch {rig.outside}/held; until [ -e {go} ]; do sleep 0.05; done"
    install(rig, UserPromptSubmit=[hook(waiting)])
    editor.ask("Keep me.")
    eventually(lambda: (rig.outside / "held").exists(), "the hook to start")
    os.kill(editor.server_pid(), signal.SIGKILL)
    rig.write(go, "")
    editor.sees("The server stopped")
    assert editor.prompt == "Keep me."
    assert "Sent:" not in editor.chat


@pytest.mark.parametrize("end", ["quit", "kill"])
def test_a_message_that_a_hook_held_as_neovim_ended_is_in_one_place(editor, launch, rig, end):
    install(rig, UserPromptSubmit=[hook(f"touch {rig.outside}/held; sleep 600")])
    editor.ask("Only once.")
    eventually(lambda: (rig.outside / "held").exists(), "the hook to start")
    editor.keys("A draft.")
    server = editor.server_pid()
    getattr(editor, end)()
    eventually(lambda: not is_running(server), "the server to end")
    later = launch()
    later.command("Treadle resume")
    later.sees("## You\n\nOnly once.")
    assert later.prompt == "A draft."


def test_a_restart_before_the_first_turn_keeps_the_settings(editor, model):
    editor.open()
    editor.command("Treadle model my-model")
    editor.until(lambda: "my-model" in editor.title, "the model in the window bar")
    editor.command("Treadle restart")
    editor.ask("Go.")
    editor.finishes()
    assert model.last.body["model"] == "my-model"


@on_both_versions
def test_another_neovim_resumes_the_thread_and_undoes_its_edit(editor, launch, model, rig):
    model.script(patch("*** Add File: new.txt\n+new"), say("Added."))
    editor.ask("Add it.")
    editor.sees("Changed 1 file")
    conversation = editor.chat.split("\n\nChanged")[0]
    editor.quit()

    later = launch()
    later.command("Treadle resume")
    later.sees("Added.")
    assert later.chat == conversation
    later.command("Treadle undo")
    later.sees("Undone: new.txt.")
    assert rig.read("new.txt") is None


def test_undone_turns_are_remembered_after_a_restart(editor, launch, model, rig):
    for turns, name in enumerate("abc", 1):
        model.script(patch(f"*** Add File: {name}.txt\n+new"), say("Added."))
        editor.ask("Add one.")
        editor.finishes(turns)
    editor.command("Treadle undo")
    editor.sees("Undone: c.txt.")
    editor.quit()

    later = launch()
    later.command("Treadle resume")
    later.sees("Added.")
    for command, report in [
        ("undo", "Undone: b.txt."),
        ("redo", "Redone: b.txt."),
        ("redo", "Redone: c.txt."),
    ]:
        later.command(f"Treadle {command}")
        later.sees(report)


@pytest.mark.parametrize("end", ["quit", "kill"])
def test_no_process_is_left_behind(editor, model, rig, end):
    rig.configure(sandbox_mode="danger-full-access")
    model.script(run("echo $$ >pid; exec sleep 600"), [Hold()])
    editor.ask("Go.")
    command = int(eventually(lambda: rig.read("pid"), "the command to start"))
    server = editor.server_pid()
    assert is_running(server)
    assert is_running(command)
    editor.kill() if end == "kill" else editor.quit()
    eventually(lambda: not is_running(server) and not is_running(command), "both to end")


def test_threads_are_picked_searched_forked_and_archived(editor, model):
    model.script(say("Apples."), say("Pears."), say("Plums."))
    editor.ask("One.")
    editor.finishes(1)
    editor.ask("Two.")
    editor.finishes(2)
    editor.command("Treadle rename Fruit")
    editor.sees("Pears.")
    forked = "Apples.\n\nFiles stay as the later turns left them."
    editor.keys("<Esc><C-w>k?Apples<CR>:Treadle fork<CR>")
    editor.until(lambda: editor.chat.endswith(forked), "a fork without the second turn")
    editor.command("Treadle archive")
    editor.until(lambda: editor.chat == "# Treadle", "a new chat")
    editor.ask("Three.")
    editor.finishes(3)

    editor.command("Treadle threads")
    labels = editor.is_asked("Threads")["labels"]
    assert sorted(label.split("  ")[1] for label in labels) == ["Fruit", "Three."]
    editor.respond("Threads", None)
    editor.command("Treadle threads pears")
    (label,) = editor.is_asked("Threads")["labels"]
    editor.respond("Threads", label)
    editor.sees("Pears.")


def test_archiving_keeps_the_draft(editor):
    editor.ask("One.")
    editor.finishes()
    editor.keys("Half a thought<Esc>:Treadle archive<CR>")
    editor.is_told("The thread is archived.")
    assert (editor.chat, editor.prompt) == ("# Treadle", "Half a thought")


def test_a_thread_at_work_is_not_archived(editor, model):
    model.script(say("Starting", Hold()))
    editor.ask("Go.")
    editor.sees("Starting")
    editor.command("Treadle archive")
    editor.is_told("The thread is still at work.")
    assert editor.status == "Treadle: working"


@pytest.mark.parametrize("verb", ["archive", "fork"])
def test_a_chat_with_no_message_says_what_it_cannot_do(editor, verb):
    editor.open()
    editor.command(f"Treadle {verb}")
    editor.is_told(f"There is nothing to {verb} yet.")


def test_a_command_means_the_chat_of_its_tab_page(editor, model, rig):
    for turns, name in enumerate(["first", "second"], 1):
        model.script(patch(f"*** Add File: {name}.txt\n+new"), say("Added."))
        editor.keys("<Esc>:tabnew | Treadle new<CR>Add one.<C-s>")
        editor.finishes(turns)
    editor.keys("<Esc>:tabprevious | wincmd t | Treadle undo<CR>")
    editor.until(lambda: not (rig.read("first.txt") and rig.read("second.txt")), "an undo")
    assert (rig.read("first.txt"), rig.read("second.txt")) == (None, "new\n")


@on_both_versions
def test_a_session_restores_no_prompt_that_cannot_send(editor, launch, rig):
    session = rig.outside / "session.vim"
    rig.write("a.txt", "one\n")
    editor.command("edit a.txt")
    editor.open()
    editor.command(f"mksession {session}")
    later = launch()
    later.command(f"source {session}")
    names = "map(tabpagebuflist(), {_, buffer -> fnamemodify(bufname(buffer), ':t')})"
    later.until(lambda: later.eval(names) == ["a.txt"], "only the file's window")


def test_a_chat_in_the_background_goes_on(editor, model):
    hold = Hold()
    model.script([hold, say("Slow answer.")], say("Quick answer."))
    editor.ask("Slow.")
    hold.wait_reached()
    editor.command("Treadle new")
    editor.ask("Quick.")
    editor.sees("Quick answer.")
    hold.release()
    editor.finishes(2)
    assert "Slow" not in editor.chat
    editor.command("Treadle threads Slow")
    editor.respond("Threads", "")
    editor.sees("Slow answer.")


def test_the_model_and_permissions_are_picked(editor, model, rig):
    model.script(patch("*** Add File: new.txt\n+new"))
    editor.command("Treadle model")
    editor.respond("Model", "")
    editor.respond("Reasoning effort", "high")
    editor.until(lambda: " high " in editor.title, "the effort in the window bar")
    editor.command("Treadle permissions")
    editor.respond("Permissions", "read-only")
    editor.until(lambda: "read-only" in editor.title, "the permissions in the window bar")
    editor.ask("Add it.")
    editor.reviews()
    assert model.last.body["reasoning"]["effort"] == "high"


def test_a_narrow_bar_shows_the_permissions_before_the_model(editor):
    editor.command("set columns=80")
    editor.command("Treadle model a-model-with-a-very-long-name")
    editor.until(lambda: "a-model" in editor.title, "the model in the window bar")
    assert editor.title == "may edit · a-model-with-a-very-long-name"


def test_compact_and_review_run_as_turns(editor, model):
    model.script(say("Hello."), say("A summary."), say("Nothing to find."))
    editor.ask("Hi.")
    editor.finishes()
    editor.ask("/compact")
    editor.sees("✓ Compact the conversation")
    editor.finishes(2)
    editor.command("Treadle review Look for races.")
    editor.sees("Nothing to find.")
    assert editor.chat.count("Nothing to find.") == 1


def test_a_failed_compaction_is_not_shown_as_done(editor, model):
    model.script(say("Hello."), http_error(400, "No summary."))
    editor.ask("Hi.")
    editor.finishes()
    editor.ask("/compact")
    editor.sees("No summary.")
    assert "✗ Compact the conversation" in editor.chat


def test_a_failed_review_is_not_shown_as_done(editor, model):
    model.script(http_error(400, "No review."))
    editor.ask("/review Look for races.")
    editor.sees("No review.")
    assert "\nReview: Look for races." in editor.chat
    assert "✓" not in editor.chat


def test_a_fork_of_a_planning_thread_is_shown_as_planning(editor):
    editor.ask("/plan")
    editor.until(lambda: "planning" in editor.title, "plan mode")
    editor.ask("Hi.")
    editor.finishes()
    origin = editor.shown("chat")
    editor.command("Treadle fork")
    editor.until(lambda: editor.shown("chat") != origin, "the fork")
    assert "planning" in editor.title


def test_the_context_meter_is_not_shown_for_another_model(editor, model):
    model.script([say("Hello."), usage(1000)])
    editor.ask("Hi.")
    editor.finishes()
    assert "context" in editor.title
    editor.command("Treadle model other-model")
    editor.until(lambda: "other-model" in editor.title, "the model in the window bar")
    assert "context" not in editor.title


def test_a_missing_executable_is_explained_and_the_message_kept(editor):
    editor.lua("vim.g.treadle = { cmd = { 'no-such-treadle' } }")
    editor.ask("Keep me.")
    editor.sees('Not sent. The executable "no-such-treadle" was not found.')
    assert editor.prompt == "Keep me."
    editor.lua("require('treadle').setup()")
    editor.keys("<C-s>")
    editor.finishes()


def test_a_server_that_dies_at_once_has_its_last_words_shown(editor):
    editor.lua("vim.g.treadle = { cmd = { 'treadle', 'no-such-subcommand' } }")
    editor.ask("Go.")
    editor.sees("Not sent. The server stopped with status 2: ")
    editor.command("Treadle log")
    assert "no-such-subcommand" in "\n".join(editor.lines())


def test_unsent_prompts_outlast_neovim(editor, launch):
    editor.ask("One.")
    editor.finishes()
    editor.keys("For the thread<Esc>:Treadle new<CR>For a new<CR>one")
    editor.quit()

    later = launch()
    later.open()
    assert later.prompt == "For a new\none"
    later.command("Treadle resume")
    later.until(lambda: later.prompt == "For the thread", "the thread's draft")
    later.keys("<Esc>cc/permissions all<C-s>")
    later.is_told("The permissions are")
    assert later.prompt == "/permissions all"


@on_both_versions
@pytest.mark.parametrize("end", [signal.SIGHUP, signal.SIGKILL])
def test_a_prompt_outlasts_a_terminal_that_closes_and_a_crash(editor, launch, end):
    editor.open()
    editor.keys("Half a thought")
    editor.kill(end)
    later = launch()
    later.open()
    assert later.prompt == "Half a thought"


def test_a_message_that_has_yet_to_reach_the_server_outlasts_a_crash(launch, rig):
    editor = launch()
    editor.ask("Keep me.")
    editor.is_asked("Do you trust")
    editor.keys("And me.")
    editor.kill()
    rig.trust()
    later = launch()
    later.open()
    assert later.prompt == "Keep me.\n\nAnd me."


def test_a_prompt_stays_with_its_neovim_until_that_ends(editor, launch):
    editor.open()
    editor.keys("Mine")
    second = launch()
    second.open()
    assert second.prompt == ""
    second.keys("Theirs")
    editor.kill()
    second.quit()
    later = launch()
    later.open()
    assert sorted(later.prompt.split("\n\n")) == ["Mine", "Theirs"]


def test_a_prompt_that_was_sent_does_not_come_back_after_a_crash(editor, launch):
    editor.ask("One.")
    editor.finishes()
    editor.kill()
    later = launch()
    later.open()
    assert later.prompt == ""
    later.command("Treadle resume")
    later.sees("One.")
    assert later.prompt == ""


def test_a_prompt_that_cannot_be_saved_is_named_once_and_can_be_sent(editor, rig):
    editor.command(f"let $XDG_STATE_HOME = '{rig.workspace}/taken'")
    (rig.workspace / "taken").write_text("a file")
    editor.ask("One.")
    editor.finishes()
    assert len([notice for notice in editor.notices if "cannot be saved" in notice]) == 1


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("Treadle explain this", 'There is no subcommand "explain".'),
        ("Treadle stop now", ":Treadle stop takes no arguments."),
        ("Treadle undo", "No chat is open here."),
        ("let g:treadle = {'cmd': 'treadle'} | Treadle", "vim.g.treadle.cmd must be a list"),
        ("let g:treadle = {'widht': 1} | Treadle", 'no option "widht"'),
    ],
)
def test_a_mistake_is_named(editor, line, complaint):
    editor.command(line)
    editor.is_told(complaint)


def test_subcommands_and_their_arguments_complete(editor):
    assert editor.eval("getcompletion('Treadle re', 'cmdline')") == [
        "redo",
        "rename",
        "restart",
        "resume",
        "review",
    ]
    assert editor.eval("getcompletion('1,2Treadle permissions w', 'cmdline')") == ["workspace"]


@on_both_versions
def test_the_health_check_talks_to_the_server(editor, rig):
    editor.command("checkhealth treadle")
    report = "\n".join(editor.lines())
    assert "answers as treadle/" in report
    assert f"{rig.workspace} is trusted." in report
    editor.lua("require('treadle.server').stop(); vim.g.treadle = { cmd = { 'no-such-treadle' } }")
    editor.command("checkhealth treadle")
    assert 'The executable "no-such-treadle" was not found.' in "\n".join(editor.lines())
