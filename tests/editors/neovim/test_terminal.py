"""A first session in a terminal, with Neovim's own dialogs, and the wire checked afterwards."""

import shlex
import subprocess

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.replies import Hold, patch, run, say
from tests import programs

from .editor import PLUGIN, environment, executable, on_both_versions, pause_to_read

pytestmark = pytest.mark.big


class Terminal:
    def __init__(self, rig):
        self.rig = rig
        self.prefix = [programs.apt("tmux"), "-u", "-f", "/dev/null", "-S", rig.root / "tmux"]

    def tmux(self, *arguments, check=True):
        options = {"env": environment(self.rig), "cwd": self.rig.workspace, "check": check}
        return subprocess.run([*self.prefix, *arguments], capture_output=True, text=True, **options)

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p").stdout

    def after(self, text, *keys):
        """Wait for the text, and then type."""
        try:
            eventually(lambda: text in self.screen, f"{text!r} on the screen")
        except AssertionError as error:
            error.add_note(self.screen)
            raise
        self.tmux("send-keys", *keys)

    def reads(self, text, *keys):
        self.after(text)
        pause_to_read()
        self.after(text, *keys)


@pytest.fixture
def terminal(rig):
    terminal = Terminal(rig)
    yield terminal
    terminal.tmux("kill-server", check=False)


@on_both_versions
def test_a_long_command_can_be_read_on_a_small_screen(version, terminal, rig, model):
    rig.trust()
    scripts = ["\n".join(f"echo step {n}." for n in range(count)) for count in (10, 13)]
    model.script(*(run(script, escalate="Why " * 40) for script in scripts))
    nvim = [str(executable(version)), "--clean", "-n", "--cmd", f"set runtimepath^={PLUGIN}"]
    terminal.tmux("new-session", "-d", "-x", "80", "-y", "24", shlex.join([*nvim, "+Treadle"]))
    terminal.after("may edit", "Go.", "C-s")
    terminal.after("Type number")
    assert [row.strip("│ ") for row in terminal.screen.splitlines()[1:11]] == scripts[0].split("\n")
    terminal.after("Type number", "2", "Enter")
    terminal.after("3 MORE ROWS")


@on_both_versions
def test_a_notice_can_be_read_in_insert_mode(version, terminal, rig):
    rig.trust()
    nvim = [str(executable(version)), "--clean", "-n", "--cmd", f"set runtimepath^={PLUGIN}"]
    terminal.tmux("new-session", "-d", "-x", "100", "-y", "24", shlex.join([*nvim, "+Treadle"]))
    terminal.after("may edit", "/permissions all", "C-s")
    terminal.after("The permissions are", " of it")
    terminal.after("/permissions all of it")
    assert "The permissions are" in terminal.screen
    terminal.tmux("send-keys", "C-c", "i")
    terminal.after("-- INSERT --")


@on_both_versions
def test_a_first_session(version, terminal, rig, model, treadle):
    original = "".join(f"line {number}\n" for number in range(1, 21))
    rig.write("a.txt", original)
    model.script(
        run(f"touch {rig.outside}/out", escalate="Why"),
        patch("*** Update File: a.txt\n@@\n-line 2\n+two\n@@\n-line 19\n+nineteen"),
        say("Edited."),
        say("Thinking hard", Hold()),
    )
    record = rig.outside / "record.jsonl"
    server = ["treadle", "tap", "--output", str(record), "--", "treadle", "app-server"]
    setup = [f"set runtimepath^={PLUGIN}", f"let g:treadle = {{'cmd': {server}}}"]
    nvim = [str(executable(version)), "--clean", "-n", "--cmd", " | ".join(setup), "a.txt"]
    terminal.tmux("new-session", "-d", "-x", "120", "-y", "40", shlex.join(nvim))

    terminal.after("line 20", ":Treadle", "Enter")
    terminal.after("Type number", "2", "Enter")
    terminal.after("read-only", "Edit the file.", "C-s")
    terminal.reads("Decline and stop the turn", "1", "Enter")
    terminal.reads("Proposed", "]cdoga")
    terminal.after("`a.txt` +1 -1", "iMore.", "C-s")
    assert rig.read("a.txt") == original.replace("line 2\n", "two\n")
    assert (rig.outside / "out").exists()
    terminal.after("Thinking hard", "C-c")
    terminal.after("Stopped.", "/undo", "C-s")
    terminal.after("Undone: a.txt.", "C-c", ":qa", "Enter")
    eventually(lambda: terminal.tmux("has-session", check=False).returncode, "Neovim to exit")
    assert rig.read("a.txt") == original

    verdict = subprocess.run([treadle, "conformance", "--transcript", record], capture_output=True)
    assert verdict.returncode == 0, verdict.stdout.decode()
