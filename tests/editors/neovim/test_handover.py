"""A thread that passes between two Neovims, each with its own server."""

import os
import signal

import pytest

from protocol.conformance.replies import Hold, patch, say

pytestmark = pytest.mark.big

ELSEWHERE = "This thread was opened in another editor or terminal."


@pytest.fixture
def begun(editor, model):
    """The first Neovim, after one turn."""
    model.script(say("First answer."))
    editor.ask("First.")
    editor.finishes()
    return editor


def resume_in(other):
    other.command("Treadle resume")
    other.sees("First answer.")
    return other


def go_on_elsewhere(begun, launch):
    """Run a second turn in another Neovim, and return that."""
    other = resume_in(launch())
    other.ask("Second.")
    other.finishes()
    begun.sees(ELSEWHERE)
    return other


def answers(editor):
    return [line for line in editor.chat.splitlines() if line.endswith(" answer.")]


def test_a_thread_stays_elsewhere_until_the_next_message(begun, launch, model):
    model.script(say("Second answer."), say("Third answer."))
    begun.keys("Third.")
    other = resume_in(launch())
    begun.sees(ELSEWHERE)
    other.command("Treadle model other-model")
    other.ask("Second.")
    other.finishes()
    assert ELSEWHERE not in other.chat
    assert (answers(begun), begun.prompt) == (["First answer."], "Third.")
    assert begun.title == "Open elsewhere"

    begun.keys("<C-s>")
    begun.sees("Third answer.")
    assert answers(begun) == ["First answer.", "Second answer.", "Third answer."]
    assert ELSEWHERE not in begun.chat
    assert "other-model" in begun.title
    other.sees(ELSEWHERE)


def test_undo_and_opening_the_chat_take_the_thread_back(begun, launch, model, rig):
    model.script(patch("*** Add File: new.txt\n+new"), say("Second answer."))
    other = go_on_elsewhere(begun, launch)
    begun.command("Treadle undo")
    begun.sees("Undone: new.txt.")
    assert rig.read("new.txt") is None
    assert answers(begun) == ["First answer.", "Second answer."]

    other.sees(ELSEWHERE)
    other.command("Treadle")
    other.until(lambda: ELSEWHERE not in other.chat, "the thread to be back")
    begun.sees(ELSEWHERE)


def test_taking_the_thread_back_reloads_the_files_changed_elsewhere(begun, launch, model, rig):
    rig.write("a.txt", "old\n")
    begun.keys("<Esc><C-w>h:edit a.txt<CR>")
    model.script(patch("*** Update File: a.txt\n@@\n-old\n+newer"), say("Second answer."))
    go_on_elsewhere(begun, launch)
    begun.command("Treadle")
    begun.sees("Second answer.")
    assert begun.lines("^a.txt$") == ["newer"]


def test_a_message_to_a_thread_at_work_elsewhere_is_kept(begun, launch, model):
    hold = Hold()
    model.script([hold, say("Second answer.")], say("Third answer."))
    other = resume_in(launch())
    other.ask("Second.")
    hold.wait_reached()
    begun.sees(ELSEWHERE)
    begun.keys("Third.<C-s>")
    begun.sees("Not sent. A turn or command of this thread is running in another editor")
    assert begun.prompt == "Third."
    hold.release()
    other.finishes()
    begun.keys("<C-s>")
    begun.sees("Third answer.")
    assert answers(begun) == ["First answer.", "Second answer.", "Third answer."]


def test_a_message_that_crosses_with_the_handover_brings_the_newer_turns(begun, launch, model):
    model.script(say("Second answer."), say("Third answer."))
    server = begun.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        other = resume_in(launch())
        other.ask("Second.")
        other.finishes()
        begun.keys("Third.<C-s>")
        begun.sees("Sending: Third.")
    finally:
        os.kill(server, signal.SIGCONT)
    begun.sees("Second answer.")
    assert answers(begun) == ["First answer.", "Second answer.", "Third answer."]
    assert ELSEWHERE not in begun.chat
