"""The peer's own terminal UI, `codex --remote`, on a real terminal."""

import signal
import subprocess
from contextlib import suppress

import pytest

from protocol.conformance.expect import MismatchError, eventually
from protocol.conformance.hooks import hook, refusing, write_hooks
from protocol.conformance.replies import run, say
from protocol.conformance.scenarios.goals import OBJECTIVE, finishing
from tests import programs
from tests.rpc.listening import listen


class Terminal:
    """A tmux server of the test's own, with one window."""

    def __init__(self, rig):
        self._rig = rig
        self._command = [programs.apt("tmux"), "-u", "-f", "/dev/null", "-S", rig.root / "tmux"]
        self._peer = programs.peer()

    def open(self, *arguments, **env):
        size = ["-x", "200", "-y", "60"]
        variables = [part for item in env.items() for part in ("-e", "=".join(item))]
        # A shell reports the exit, since tmux's own notice of a dead pane does not always come.
        shell = ["sh", "-c", '"$@"; echo "Exit status $?."; read _', "sh"]
        ui = [self._peer, *arguments, "--no-alt-screen"]
        self._tmux("new-session", "-d", *size, *variables, *shell, *ui)

    def close(self):
        subprocess.run([*self._command, "kill-server"], capture_output=True)

    def quit(self):
        self.submit("/quit")
        self.wait_for("Exit status 0.")
        self._tmux("set", "exit-empty", "off", ";", "kill-session")

    def submit(self, text):
        # As a bracketed paste, since an Enter hard on the heels of fast typing counts as text.
        self._tmux("set-buffer", text, ";", "paste-buffer", "-p")
        self.wait_for(text)
        self.press("Enter")

    def press(self, key):
        self._tmux("send-keys", key)

    def confirm(self, took_effect, key="Enter"):
        """The UI can drop a key that comes as a prompt opens. So it is pressed until it acts."""
        for _ in range(30):
            self.press(key)
            with suppress(MismatchError):
                return eventually(took_effect, "the prompt to be taken", patience=3)
        pytest.fail(f"{key} had no effect:\n{self.screen}")

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p", "-J", "-S", "-")

    def wait_for(self, text):
        try:
            eventually(lambda: text in self.screen, text)
        except MismatchError:
            pytest.fail(f"{text!r} did not appear:\n{self.screen}")

    def _tmux(self, *arguments):
        rig = self._rig
        command = [*self._command, *arguments]
        return subprocess.check_output(command, cwd=rig.workspace, env=rig.env, text=True)


@pytest.fixture
def terminal(rig):
    terminal = Terminal(rig)
    yield terminal
    terminal.close()


@pytest.mark.big
def test_an_approved_command_over_a_port_and_a_resume_over_a_unix_socket(rig, terminal, job):
    rig.trust()
    server, address = listen(rig, "ws://127.0.0.1:0")
    token = rig.read(rig.home / "treadle" / "ws-token").strip()
    terminal.open("--remote", address, "--remote-auth-token-env", "TOKEN", TOKEN=token)
    terminal.wait_for("gpt-5.5")
    terminal.submit(job.FIRST)
    terminal.wait_for("Would you like to run the following command?")
    assert not job.mark.exists()
    terminal.confirm(job.mark.exists)
    terminal.wait_for(job.FIRST_ANSWER)
    terminal.quit()
    assert server.kill(signal.SIGTERM) == 0

    server, address = listen(rig, f"unix://{rig.root}/socket")
    terminal.open("resume", "--last", "--remote", address)
    terminal.wait_for(job.FIRST_ANSWER)
    terminal.submit(job.SECOND)
    terminal.wait_for(job.SECOND_ANSWER)
    terminal.quit()
    assert server.kill(signal.SIGTERM) == 0
    job.check_remembered()


@pytest.mark.big
def test_a_goal_is_stopped_shown_resumed_and_met(rig, terminal):
    rig.trust()
    rig.model.when(lambda request: b"json_schema" in request.raw, say("{}"))  # It asks for a title.
    server, address = listen(rig, f"unix://{rig.root}/socket")
    terminal.open("--remote", address)
    terminal.wait_for("gpt-5.5")
    terminal.submit(f"/goal {OBJECTIVE}")
    terminal.wait_for("Goal stalled")
    terminal.press("F2")
    terminal.wait_for("makes no progress")
    terminal.press("Escape")
    eventually(lambda: "makes no progress" not in terminal.screen, "the warnings to close")
    terminal.submit("/goal")
    terminal.wait_for("Tokens used")
    rig.model.script(*finishing())
    terminal.submit("/goal resume")
    terminal.wait_for("They fly.")
    terminal.wait_for("Goal achieved")
    terminal.quit()
    assert server.kill(signal.SIGTERM) == 0


@pytest.mark.big
def test_a_hook_is_reviewed_and_then_shown_at_work(rig, terminal):
    rig.trust()
    write_hooks(rig, PreToolUse=[hook(refusing("Pushing is for Fridays."), "Bash")])
    rig.model.when(lambda request: request.last_text == "Push it.", run("git push"))
    server, address = listen(rig, f"unix://{rig.root}/socket")
    terminal.open("--remote", address)
    terminal.wait_for("1 hook is new or changed.")
    terminal.confirm(lambda: "\u203a 2. Trust all and continue" in terminal.screen, "Down")
    terminal.confirm((rig.home / "treadle" / "config.toml").exists)
    terminal.wait_for("gpt-5.5")
    terminal.submit("Push it.")
    terminal.wait_for("Blocked by hook")
    terminal.wait_for("Pushing is for Fridays.")
    terminal.wait_for("Done.")
    terminal.quit()
    assert server.kill(signal.SIGTERM) == 0


@pytest.mark.big
def test_a_sub_agent_asks_by_name_and_its_end_is_not_the_turns(rig, terminal, job, delegation):
    rig.trust()
    server, address = listen(rig, f"unix://{rig.root}/socket")
    terminal.open("--remote", address)
    terminal.wait_for("gpt-5.5")
    terminal.submit(delegation.PROMPT)
    terminal.wait_for("Sub-agent Wren asks.")
    terminal.confirm(job.mark.exists)
    terminal.wait_for(delegation.ANSWER)
    terminal.quit()
    assert server.kill(signal.SIGTERM) == 0
