"""`treadle doctor` names each problem and its fix."""

import re
import subprocess

import pytest

from protocol.conformance.replies import http, http_error
from tests.machines import break_bubblewrap


@pytest.fixture
def doctor(rig):
    rig.model.always(http(200, {"data": [{"id": "gpt-5.5"}]}), path="/v1/models")

    def run():
        command = [*rig.command[:-1], "doctor"]
        done = subprocess.run(
            command, cwd=rig.workspace, env=rig.env, capture_output=True, text=True
        )
        assert done.stderr == ""
        rows = (row.split(None, 2) for row in re.split(r"\n(?! )", done.stdout.strip()))
        return done.returncode, {subject: (level, text) for level, subject, text in rows}

    return run


def test_a_healthy_set_up(doctor):
    status, findings = doctor()
    assert (status, {level for level, _ in findings.values()}) == (0, {"ok"})
    assert findings["sandbox"][1] == "bubblewrap ran a command"
    assert "lists gpt-5.5" in findings["provider"][1]


def test_each_problem_is_reported(rig, doctor):
    break_bubblewrap(rig)
    rules = rig.write(rig.home / "rules/mine.rules", "prefix_rule(")
    hooks = rig.write(rig.home / "hooks.json", "{")
    rig.model.always(http_error(401, "Wrong key."), path="/v1/models")
    status, findings = doctor()
    assert status == 1
    for subject, level, text in [
        ("sandbox", "warning", "(no namespaces)"),
        ("rules", "error", f"{rules}:1"),
        ("hooks", "warning", str(hooks)),
        ("provider", "error", "Wrong key."),
    ]:
        assert findings[subject][0] == level
        assert text in findings[subject][1]


def test_broken_config_is_given_by_file_and_line(rig, doctor):
    path = rig.write(rig.home / "config.toml", '\nmodel="m"x\n')
    status, findings = doctor()
    assert (status, findings["config"][0]) == (1, "error")
    assert f"{path}:2" in findings["config"][1]
