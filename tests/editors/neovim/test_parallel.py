"""What works beside the chat: background jobs, sub-agents and worktree threads."""

import pytest

from protocol.conformance.agents import UNKNOWN_MODEL, agent_call, part, spawn, wait
from protocol.conformance.replies import Hold, patch, run, say
from tests.network.sites import free_port, is_taken, serve

pytestmark = pytest.mark.big


def test_a_job_is_named_opened_in_the_browser_and_stopped(editor, model):
    port = free_port()
    model.script(run(serve(port) + "; wait", yield_time_ms=2000))
    editor.lua("vim.ui.open = function(address) _G.opened = address end")
    editor.ask("Serve.")
    editor.respond("It listens", "Decline")
    editor.sees("Left running: `rm -f log;")
    assert not is_taken(port)
    editor.command("Treadle jobs")
    editor.respond("Background jobs", f"Open port {port}")
    address = editor.until(lambda: editor.lua("return opened"), "the browser")
    editor.sees(f"Open to your browser: {address}")
    assert is_taken(port)
    editor.command("Treadle jobs")
    editor.respond("Background jobs", "Stop `rm -f log;")
    editor.until(lambda: "Left running" not in editor.chat, "the job to go")
    editor.until(lambda: "Open to your" not in editor.chat, "the port to go")


def test_a_job_that_ends_by_itself_is_no_longer_named(editor, model, rig):
    model.script(run("(until [ -e go ]; do sleep 0.05; done) >/dev/null 2>&1 &"))
    editor.ask("Start it.")
    editor.sees("Left running:")
    rig.write("go", "")
    editor.until(lambda: "Left running" not in editor.chat, "the job to go")


def test_a_sub_agent_is_watched_at_work_and_asks_once(editor, model, rig):
    rig.configure(model=UNKNOWN_MODEL)
    hold = Hold()
    asking = run(f"touch {rig.outside}/out", escalate="Why")
    part(rig, "Count the herons.", [hold, asking], say("There are 12."))
    closing = agent_call("close_agent", target=0)
    model.script(spawn("Count the herons."), wait(0), closing, say("Twelve."))
    editor.ask("Delegate.")
    hold.wait_reached()
    editor.command("Treadle agents")
    (label,) = editor.is_asked("Sub-agents")["labels"]
    name, state, task = label.split(" · ")
    assert (state, task) == ("working", "Count the herons.")
    editor.sees(f"✓ Start sub-agent {name}")
    editor.respond("Sub-agents", name)
    editor.until(lambda: editor.title.startswith(f"Sub-agent {name}"), "the sub-agent's chat")
    watched = editor.shown("chat")
    hold.release()
    editor.is_told("Waiting for you")
    editor.command("Treadle answer")
    editor.respond(f"Sub-agent {name} asks.", "Run it")
    editor.sees("Twelve.")
    assert f"{name}: There are 12." in editor.chat
    assert len(editor.events("TreadleWaiting")) == 1
    ending = ["There are 12.", "", "This sub-agent has been closed."]
    editor.until(lambda: editor.lines(watched)[-3:] == ending, "the sub-agent's chat to end")
    editor.until(lambda: editor.status == "Treadle: idle", "both to be idle")


def test_a_worktrees_work_reaches_the_checkout_only_when_applied(editor, launch, model, rig):
    rig.write("a.txt", "one\n")
    rig.git("add", ".")
    rig.git("commit", "--message", "Begin")
    model.script(patch("*** Update File: a.txt\n@@\n-one\n+two\n*** Add File: b.txt\n+new"))
    editor.keys(":edit a.txt<CR>:Treadle worktree new<CR>Edit.<C-s>")
    editor.sees("Changed 2 files · :Treadle changes, undo, worktree apply")
    assert "(My cursor is at a.txt:1.)" in editor.chat
    assert (editor.title.split()[0], rig.read("b.txt")) == ("Worktree", None)
    editor.keys("<Esc><C-w>hccmine<Esc>:write | Treadle worktree apply<CR>")
    editor.sees("checkout: b.txt.\nNot applied, because your edits conflict: a.txt.")
    editor.command("Treadle worktree changes")
    editor.until(lambda: editor.eval("len(getqflist())") == 1, "what is left to apply")
    editor.keys("<CR>")
    assert editor.lines() == ["two"]
    editor.command("edit a.txt | Treadle worktree overwrite %")
    editor.until(lambda: editor.lines() == ["two"], "the buffer to reload")
    editor.command("Treadle worktree unapply")
    editor.sees("Taken out of your checkout: a.txt.")
    editor.quit()

    later = launch()
    later.command("Treadle worktree")
    later.respond("Worktrees", "Edit.")
    later.respond("Worktree: 1 file to apply", "Open its thread")
    later.sees("Edit `a.txt`")
    later.command("Treadle worktree discard")
    later.respond("lose its work (1 file to apply)", "Cancel")
    later.command("Treadle worktree branch mine/two")
    later.sees("The work is on the branch mine/two.")
    later.command("Treadle worktree discard")
    later.sees("The worktree is discarded.")
    assert (rig.git("show", "mine/two:a.txt").strip(), rig.read("a.txt")) == ("two", "mine\n")
    later.quit()

    last = launch()
    last.command("Treadle resume")
    last.sees("Edit `a.txt`")
    last.command("Treadle ask Go on.")
    last.finishes()
    assert (last.title.split()[0], last.dialog) == ("Worktree", None)
