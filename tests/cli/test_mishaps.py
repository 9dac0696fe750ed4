"""What goes wrong at a terminal gets a plain message, from any command."""

import os
import subprocess

import pytest

from protocol.conformance.replies import run, say
from protocol.conformance.scenarios.undo import work
from tests.cli.conftest import Screen
from tests.repeats import first_or_all


@pytest.fixture
def shell(rig, treadle):
    def call(script, **streams):
        command = ["sh", "-c", script, treadle]
        done = subprocess.run(
            command, cwd=rig.workspace, env=rig.env, stderr=subprocess.PIPE, text=True, **streams
        )
        return done.returncode, done.stderr

    return call


@pytest.mark.parametrize("words", first_or_all(["doctor", "--help", "hooks", "cache reset"], 2))
def test_a_closed_pipe_ends_it_quietly(shell, words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        assert shell(f'"$0" {words}', stdout=closed) == (141, "")


def test_a_full_disk_is_named(shell):
    status, said = shell('"$0" login status >/dev/full')
    assert (status, said) == (1, "treadle: [Errno 28] No space left on device\n")


@pytest.mark.parametrize("words", first_or_all(["exec Go.", "undo", "doctor", "worktree", "hooks"]))
def test_a_deleted_folder_is_named(shell, words):
    script = f'mkdir gone; cd gone; rmdir ../gone; "$0" {words} </dev/null'
    assert shell(script) == (1, "treadle: the current folder has been deleted\n")


def test_no_key_at_the_prompt(rig, treadle):
    screen = Screen(rig, ["setsid", "--wait", treadle, "login", "anthropic"])
    screen.wait_for("API key: ")
    screen.type("\x04")
    assert (screen.finish(), screen.text.endswith("no key was given\r\n")) == (1, True)
    screen.close()


@pytest.mark.parametrize("words", ["hooks", "import", "cache reset"])
def test_an_override_may_follow_the_command(command, words):
    assert command(*words.split(), "-c", "features.hooks=false").returncode == 0


def test_a_tool_server_that_cannot_start_is_named(rig, execute):
    rig.model.script(say("Done."), say("Done."))
    broken = ("-c", "mcp_servers.x.command=no-such-program", "--skip-git-repo-check")
    assert "no-such-program" in execute(*broken, "Go.").stderr
    assert "no-such-program" in execute(*broken, "--json", "Go.").stdout


@pytest.mark.parametrize("flag", ["--base", "--commit"])
def test_nothing_is_reviewed_against_a_name_that_git_lacks(rig, execute, flag):
    rig.git("commit", "--allow-empty", "-m", "First.")
    done = execute("review", flag, "nope")
    assert (done.returncode, rig.model.requests) == (1, [])
    assert "no branch or commit named nope" in done.stderr


def test_an_undo_in_a_subfolder_names_files_from_the_top(rig, command):
    rig.git("commit", "--allow-empty", "-m", "First.")
    folder = rig.write("sub/kept", "").parent
    work(rig, run("echo x > a"))
    assert command("undo", "-n", cwd=folder).stdout.startswith("diff --git a/a b/a\n")
    assert command("undo", "kept", cwd=folder).stderr.endswith(f"undo in {folder}/kept\n")
