"""`treadle exec`, through pipes and on a real terminal."""

import json
import os
import signal
import subprocess
import tomllib

import pytest

from protocol.conformance.agents import part, spawn, wait
from protocol.conformance.commands import type_in
from protocol.conformance.expect import PATIENCE
from protocol.conformance.hooks import hook, install, refusing
from protocol.conformance.replies import Hold, call, http_error, patch, run, say

ATTACK = "\x1b]52;c;aGk=\x07\x1b[2J\x9b2J\u202e"


def test_the_answer_goes_to_stdout_and_the_work_to_stderr(rig, execute):
    rig.write("a.txt", "old\n")
    rig.write("b.txt", "1\n")
    steps = [{"step": "Look", "status": "completed"}, {"step": "Fix", "status": "in_progress"}]
    rig.model.script(
        [say("Looking.", phase="commentary"), call("update_plan", {"plan": steps})],
        run("seq 100; exit 3"),
        patch("*** Update File: a.txt\n@@\n-old\n+new"),
        patch("*** Update File: b.txt\n*** Move to: c.txt\n@@\n-1\n+2"),
        say("All ", "done."),
    )
    result = execute("--sandbox", "workspace-write", "--cd", rig.workspace, "Go.", cwd=rig.outside)
    assert (result.returncode, result.stdout, rig.read("a.txt")) == (0, "All done.\n", "new\n")
    for text in (
        "\nLooking.\n",
        "  [x] Look\n  [>] Fix\n",
        "$ seq 100; exit 3\n  │ 1\n",
        "  │ 12\n  │ … 80 more lines\n  │ 93\n",
        "  │ 100\n  exit 3\n",
        "Update a.txt\n",
        "  -old\n  +new\nMove b.txt to c.txt\n",
        "  -1\n  +2\nChanged files",
    ):
        assert text in result.stderr


def test_no_text_can_drive_the_terminal(rig, execute):
    rig.write("evil", ATTACK)
    rig.model.script(
        run(f"cat evil # {ATTACK}"),
        patch(f"*** Add File: b\n+{ATTACK}"),
        say("\x1b", "[2J", ATTACK),
    )
    result = execute("--sandbox", "workspace-write", "Go.")
    assert result.stdout == r"\x1b[2J\x1b]52;c;aGk=\x07\x1b[2J\x9b2J\u202e" + "\n"
    assert result.stderr.count(r"\x1b]52") == 3
    assert not set(result.stderr) & set("\x1b\x07\x9b\u202e")


def test_without_a_terminal_approvals_are_declined_and_no_trust_is_given(rig, execute):
    rig.model.script(run("touch made", escalate="To write."), patch("*** Add File: made\n+x"))
    result = execute("Go.", stdin="y\ny\ny\n")
    assert (result.returncode, rig.read("made")) == (0, None)
    assert result.stderr.count("no terminal to ask on") == 2
    assert not (rig.home / "treadle/config.toml").exists()


def test_notifications_has_the_servers_messages_and_the_task_can_come_from_stdin(rig, execute):
    rig.model.script(say(ATTACK))
    result = execute("--notifications", "--model", "other", stdin="From stdin.")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert (events[0]["method"], events[-1]["method"]) == ("thread/started", "turn/completed")
    assert events[-1]["params"]["turn"]["items"][0]["text"] == ATTACK
    assert (result.stderr, result.stdout.isascii()) == ("", True)
    assert rig.model.last.body["model"] == "other"
    assert "From stdin." in rig.model.last.text


def test_a_run_that_cannot_ask_says_that_the_projects_config_is_not_in_use(rig, execute):
    rig.write(".codex/config.toml", 'model = "of-project"')
    warning = f"The config and rules in {rig.workspace}/.codex are not in use"
    assert execute("Go.").stderr.count(warning) == 1
    assert execute("--resume", "last", "Again.").stderr.count(warning) == 1


def test_piped_input_is_added_to_the_task(rig, execute):
    execute("Review this.", stdin="-old\n+new\n")
    assert "Review this.\n\n<stdin>\n-old\n+new\n</stdin>" in rig.model.last.text


def test_a_pipe_that_stays_open_and_silent_does_not_hang_it(rig, treadle):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([treadle, "exec", "Go."], cwd=rig.workspace, env=rig.env, **pipes) as job:
        assert (job.wait(PATIENCE), job.stdout.read()) == (0, b"Done.\n")
        assert b"Nothing came on stdin" in job.stderr.read()


def test_oss_uses_the_configured_local_provider(rig, execute):
    rig.configure(model_provider="absent", oss_provider="lmstudio")
    rig.configure(model_providers={"lmstudio": {"base_url": rig.model.url}})
    result = execute("--oss", "Go.")
    assert (result.returncode, result.stdout) == (0, "Done.\n")
    assert "on lmstudio" in result.stderr


def test_the_configured_service_tier_is_kept(rig, execute):
    rig.configure(service_tier="flex")
    execute("Go.")
    assert rig.model.last.body["service_tier"] == "flex"


def test_resume_by_last_and_by_id(rig, execute):
    assert "no thread to resume" in execute("--resume", "last", "Go.").stderr
    thread_id = execute("First.").stderr.split()[-1]
    execute("Elsewhere.", cwd=rig.outside)
    execute("--resume", "last", "Second.")
    assert execute("--resume", thread_id, "Third.", cwd=rig.outside).returncode == 0
    sent = rig.model.last.text
    assert [word in sent for word in ("First.", "Second.", "Third.")] == [True] * 3
    assert "Elsewhere." not in sent
    assert str(rig.outside) not in sent


def test_a_hooks_reason_is_shown_and_no_flag_runs_an_untrusted_one(rig, execute):
    install(rig, UserPromptSubmit=[hook(refusing("Not on a Friday."))])
    planted = {"SessionStart": [hook(f"touch {rig.outside}/ran")]}
    rig.write(".codex/hooks.json", json.dumps({"hooks": planted}))
    result = execute("--trust", "--yolo", "Deploy.")
    assert "hook userPromptSubmit blocked: Not on a Friday.\n" in result.stderr
    assert result.stderr.count("Friday") == 1
    assert execute("--dangerously-bypass-hook-trust", "Deploy.").returncode == 2
    assert (rig.model.requests, os.listdir(rig.outside)) == ([], [])


def test_failures_name_their_cause_and_exit_non_zero(rig, execute):
    rig.model.script(http_error(400, "No such model."))
    for arguments, status, cause in [
        (["Go."], 1, "No such model."),
        ([], 2, "give a task"),
        (["--cd", "absent", "Go."], 2, "absent is not a folder"),
        (["-c", "sandbox_mode=loose", "Go."], 1, "-c: `sandbox_mode`"),
        (["--profile", "absent", "Go."], 1, "[profiles.absent]"),
    ]:
        result = execute(*arguments)
        assert (result.returncode, result.stdout) == (status, "")
        assert cause in result.stderr
        assert "Traceback" not in result.stderr


def test_a_closed_stdout_ends_the_run_quietly(rig, treadle):
    pipe = subprocess.PIPE
    command = [treadle, "exec", "Go."]
    options = {"cwd": rig.workspace, "env": rig.env, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, **options) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141

    for redirection, status, said in [
        (">&-", 141, "stdout is closed"),
        (">/dev/full", 1, "cannot write to stdout: No space left"),
        ("2>&- <&-", 0, "Done."),
        ("2>/dev/full", 0, "Done."),
    ]:
        shell = ["sh", "-c", f'"$@" {redirection}', "sh", *command]
        done = subprocess.run(shell, capture_output=True, text=True, **options)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False)
        assert said in done.stdout + done.stderr


def test_it_ends_with_the_jobs_that_it_stops_and_the_files_that_changed(rig, execute):
    rig.write("old", b"\0\xff")
    rig.write("kept", "x\n")
    rig.git("add", ".")
    rig.git("commit", "-m", "First.")
    rig.model.script(
        patch("*** Add File: patched\n+x"),
        run("rm old; echo y >>kept"),
        run("sleep 600", yield_time_ms=1),
    )
    lines = execute("-s", "workspace-write", "Go.").stderr.splitlines()
    assert lines[-6] == "Stopping a running job: sleep 600"
    assert lines[-5] == "Changed files (`treadle undo` takes them back):"
    assert sorted(lines[-4:-1]) == ["  added    patched", "  changed  kept", "  deleted  old"]

    assert "Changed files" not in execute("Answer at once.").stderr
    commit = {"sha": rig.git("rev-parse", "HEAD").strip(), "branch": "main", "originUrl": None}
    assert [x["gitInfo"] for x in rig.server.request("thread/list")["data"]] == [commit] * 2


def test_trust_and_project_config_are_asked_once(rig, on_screen):
    rig.write(".codex/config.toml", 'model = "of-project"')
    rig.model.script(patch("*** Add File: made\n+x"))
    screen = on_screen("Go.")
    screen.reply("Trust it?", "maybe")
    screen.reply("Trust it?", "y")
    screen.wait_for('model = "of-project"')
    screen.reply("Use them?", "yes")
    assert (screen.finish(), rig.read("made")) == (0, "x\n")
    assert "\x1b[32m  +x" in screen.text
    saved = tomllib.loads(rig.read(rig.home / "treadle/config.toml"))["projects"]
    assert saved[str(rig.workspace)]["trust_level"] == "trusted"
    assert on_screen("Again.").finish() == 0
    assert rig.model.last.body["model"] == "of-project"


def test_approvals_take_only_what_is_typed_after_the_question(rig, on_screen):
    rig.trust()
    hold = Hold()
    rig.model.script(
        [hold, run(f"touch {rig.outside}/no", escalate="First.")],
        run(f"touch {rig.outside}/yes", escalate="Second."),
    )
    screen = on_screen("Go.")
    hold.wait_reached()
    screen.type("y\n")
    screen.wait_for("y\r\n")
    hold.release()
    screen.reply("Run this?", "n")
    screen.reply("Run this?", "y")
    assert (screen.finish(), os.listdir(rig.outside)) == (0, ["yes"])


def test_always_covers_the_offered_prefix_and_a_no_carries_its_reason(rig, on_screen):
    def make(folder, name, escalate="Why."):
        command = f"mkdir -p {folder / name}"
        return run(command, name, escalate, prefix_rule=["mkdir", "-p"])

    rig.trust()
    rig.configure(approval_policy="untrusted")
    rig.model.script(
        make(rig.workspace, "a", ""),
        run("mkdir -p b"),
        run("mkdir -p c; touch d", "chained"),
        run("mkdir -p .git/e", "git", writable=[".git"]),
        make(rig.outside, "wider"),
        patch("*** Add File: e\n+x", "patch"),
    )
    screen = on_screen("Go.")
    screen.wait_for("commands that start with: mkdir -p")
    screen.reply("Run this?", "a")
    screen.wait_for("Allowed for this run: mkdir -p b")
    screen.wait_for("│ mkdir -p c; touch d")
    screen.reply("Run this?", "yes, but only c")
    screen.reply("Run this?", "No, leave d alone.")
    screen.wait_for("git's own files")
    screen.reply("Run this?", "n")
    screen.wait_for("outside the sandbox")
    screen.reply("Run this?", "s")
    screen.reply("Make these changes?", "n not yet")
    assert screen.finish() == 0
    assert sorted(os.listdir(rig.workspace)) == [".git", "a", "b"]
    assert rig.model.last.output("chained").endswith("The user said: leave d alone.")
    assert rig.model.last.output("patch").endswith("The user said: not yet")

    rig.model.script(make(rig.outside, "later"))
    assert (on_screen("Again.").finish(), sorted(os.listdir(rig.outside))) == (
        0,
        ["later", "wider"],
    )


def test_a_sub_agents_question_is_asked_and_its_work_is_summed_up(rig, on_screen):
    rig.trust()
    part(rig, "Make it.", run("touch made", escalate="Why."), say("Made."))
    rig.model.script(spawn("Make it.", "start"), wait(0), say("All done."))
    screen = on_screen("--color", "never", "Go.")
    screen.wait_for("Start a sub-agent: Make it.")
    screen.wait_for(" asks. Why.")
    screen.reply("Run this?", "y")
    for text in ("completed: Made.", "All done.", "added    made"):
        screen.wait_for(text)
    assert screen.finish() == 0


def test_input_to_a_running_command_is_what_the_question_is_about(rig, on_screen):
    rig.trust()
    rig.model.script(run("sh", escalate="Why.", tty=True, yield_time_ms=1), type_in("touch made\n"))
    screen = on_screen("Go.")
    screen.reply("Run this?", "y")
    screen.wait_for("Running: sh")
    screen.wait_for("│ Type 'touch made\\n' into")
    screen.reply("Type it?", "n")
    assert (screen.finish(), rig.read("made")) == (0, None)


@pytest.mark.parametrize("cue", ["Partial", "Run this?"])
def test_ctrl_c_stops_the_turn_and_the_thread_goes_on(rig, on_screen, execute, cue):
    rig.trust()
    last = Hold() if cue == "Partial" else run("touch made", escalate="Why.")
    rig.model.script([say("Partial"), last])
    screen = on_screen("First.")
    screen.wait_for(cue)
    screen.process.send_signal(signal.SIGINT)
    assert (screen.finish(), rig.read("made")) == (130, None)
    assert "Stopped" in screen.text
    assert execute("--resume", "last", "Next.").returncode == 0
    assert "Partial" in rig.model.last.text
