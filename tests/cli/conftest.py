"""Running `treadle exec`, through pipes and on a real terminal."""

import os
import pty
import select
import subprocess

import pytest

from protocol.conformance.expect import PATIENCE


@pytest.fixture
def execute(rig, command):
    def execute(*arguments, stdin="", cwd=rig.workspace):
        return command("exec", *arguments, input=stdin, cwd=cwd)

    return execute


class Screen:
    """A run on a pseudo-terminal."""

    def __init__(self, rig, command, launch=subprocess.Popen):
        self.text, self._seen = "", 0
        self._master, slave = pty.openpty()
        env = rig.env | {"TERM": "xterm", "NO_COLOR": ""}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = launch(command, cwd=rig.workspace, env=env, **streams)
        os.close(slave)

    def wait_for(self, text):
        while text not in self.text[self._seen :]:
            assert self._read(), f"no {text!r} in {self.text!r}"
        self._seen = self.text.index(text, self._seen) + len(text)

    def type(self, text):
        os.write(self._master, text.encode())

    def reply(self, question, text):
        self.wait_for(question)
        self.type(text + "\n")

    def finish(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def _read(self):
        assert select.select([self._master], [], [], PATIENCE)[0], self.text
        try:
            data = os.read(self._master, 65536)
        except OSError:
            return False
        self.text += data.decode(errors="replace")
        return bool(data)


@pytest.fixture
def on_screen(rig, treadle, server_launcher):
    screens = []

    def start(*arguments):
        screens.append(Screen(rig, [treadle, "exec", *arguments], server_launcher))
        return screens[-1]

    yield start
    for screen in screens:
        screen.close()
