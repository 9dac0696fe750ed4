"""Runs other people's clients, unmodified, against Treadle.

Some of them call out. So once its fixtures have installed what it needs, each test marked `big` is
run again by a second pytest, in a namespace that has no network but its own loopback.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from protocol.conformance.agents import part, spawn, wait
from protocol.conformance.replies import run, say
from tests import programs

INSIDE = "TREADLE_TEST_HAS_ONLY_LOOPBACK"


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if os.environ.get(INSIDE) or not pyfuncitem.get_closest_marker("big"):
        return None
    again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", pyfuncitem.nodeid]
    done = subprocess.run(
        [*programs.loopback_only(), *again],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | {INSIDE: "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode or "1 passed" not in done.stdout:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    return True


class Job:
    """What every client is put through: a command that needs approval, and then a follow-up.

    The model answers by content, since some clients also ask it for a title, on a hidden thread.
    """

    FIRST, FIRST_ANSWER = "Leave your mark.", "The mark is made."
    SECOND, SECOND_ANSWER = "What did you do before?", "I left a mark."

    def __init__(self, rig):
        self.mark = rig.outside / "mark"
        self.command = f"echo made-$((6*7)) | tee {self.mark}"
        self._model = model = rig.model
        verdict = {"outcome": "allow", "risk_level": "low", "rationale": "It was asked for."}
        model.when(lambda request: "outcome" in _asked_for(request), say(json.dumps(verdict)))
        model.when(_asked_for, lambda request: say(json.dumps(_titled(request))))
        model.when(self.SECOND, say(self.SECOND_ANSWER))
        model.when(self.FIRST, run(self.command, "mark", escalate="It is outside the workspace."))
        model.when("made-42", say(self.FIRST_ANSWER))

    def check_remembered(self):
        """The command ran, and the resumed thread brought all of the first turn to the model."""
        assert self.mark.read_text() == "made-42\n"
        ours = (request for request in self._model.requests if not _asked_for(request))
        (request,) = (request for request in ours if self.SECOND in request.last_text)
        assert "made-42" in request.output("mark")
        assert request.messages("assistant") == [self.FIRST_ANSWER]


class Delegation:
    """A sub-agent needs approval, and ends its turn while the client's own still runs."""

    PROMPT, TASK, ANSWER = "Have a mark made.", "Make the mark.", "The sub-agent made it."

    def __init__(self, rig, job):
        self._job = job
        command = run(job.command.replace("made-", "marked-"), escalate="It is outside.")
        part(rig, self.TASK, command, say("A report for the parent alone."))
        rig.model.when(self.PROMPT, spawn(self.TASK))
        rig.model.when("for the parent alone", say(self.ANSWER))
        rig.model.when("agent_id", wait(0))

    def check(self, said):
        assert (said, self._job.mark.read_text()) == (self.ANSWER, "marked-42\n")


def _asked_for(request):
    """The members of the JSON that a request wants, if it wants any."""
    return (
        (request.body.get("text") or {}).get("format", {}).get("schema", {}).get("properties", {})
    )


def _titled(request):
    return dict.fromkeys(_asked_for(request), "A mark")


@pytest.fixture
def job(rig):
    return Job(rig)


@pytest.fixture
def delegation(rig, job):
    return Delegation(rig, job)


@pytest.fixture
def node_script(rig):
    """Runs a script from this folder beside the packages that it imports, for its JSON output."""
    path = programs.path_with(programs.node())

    def run_script(name, packages, argument, **env):
        folder = rig.root / "script"
        if not folder.exists():
            folder.mkdir()
            (folder / "node_modules").symlink_to(packages / "node_modules")
        script = rig.write(folder / name, Path(__file__).with_name(name).read_bytes())
        done = subprocess.run(
            ["node", script, json.dumps(argument, default=str)],
            cwd=rig.workspace,
            env=rig.env | {"PATH": path} | env,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run_script
