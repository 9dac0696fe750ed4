"""`treadle conformance`, as its users run it."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import pytest

from protocol.conformance import command
from protocol.conformance.expect import eventually
from tests.conformance.test_kit_can_fail import PROXY
from tests.repeats import first_or_all

# A server that notes its process id in the file that it is given, and then never answers.
MUTE = ["sh", "-c", 'echo $$ >"$0"; exec sleep 600']


def run(treadle, *arguments, **options):
    command = [treadle, "conformance", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_a_pass_with_a_relative_program_and_our_generated_schema(treadle, tmp_path):
    subprocess.run([treadle, "app-server", "generate-json-schema", "--out", tmp_path], check=True)
    selection = ["--only", "turn-10", "--only", "*fixed_order", "--level", "core"]
    program = os.path.relpath(treadle, tmp_path)
    done = run(treadle, *selection, "--schema", ".", "--", program, "app-server", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert "[3/3] ok" in done.stdout
    assert "core    3 of 3 rules hold\n3 passed, 0 failed" in done.stdout


def test_a_relative_folder_is_ours_but_a_bare_word_stays_a_word(treadle, tmp_path):
    (tmp_path / "app-server").mkdir()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "server").symlink_to(treadle)
    server = ["sh", "-c", 'exec "$0/server" "$1"', "./bin", "app-server"]
    done = run(treadle, "--only", "TURN-1", "--", *server, cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_a_failure_shows_its_rule_and_evidence_in_every_report(treadle, tmp_path):
    reports = ["--json", tmp_path / "r.json", "--junit", tmp_path / "r.xml"]
    server = [*PROXY, "dropped-completion", treadle, "app-server"]
    done = run(treadle, "--only", "TURN-3", "--only", "TURN-1", *reports, "--", *server)
    assert done.returncode == 1
    for shown in (
        "FAIL TURN-3",
        "TURN-3 (core): A turn goes: active",
        "expected: in this order:",
        '  actual: ["status:active"',
        "at: turns.py:",
        '<-- {"method": "turn/completed"',
        "INV-8 (core): In a turn that completes",
        "core    1 of 2 rules hold; broken invariants: INV-8",
    ):
        assert shown in done.stdout
    report = json.loads((tmp_path / "r.json").read_text())
    verdicts = [(each["rule"]["id"], each["passed"]) for each in report["results"]]
    assert (report["failed"], verdicts) == (1, [("TURN-1", True), ("TURN-3", False)])
    [suite] = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "INV-8" in suite[1].find("failure").text


def test_a_server_that_exits_is_reported_with_its_last_words(treadle):
    done = run(treadle, "--only", "TURN-3", "--", sys.executable, "-c", "exit('no licence file')")
    assert done.returncode == 1
    assert "the server ended with status 1: no licence file" in done.stdout


def test_a_mute_server_is_stopped_at_the_time_limit(treadle, tmp_path):
    done = run(treadle, "--only", "TURN-3", "--timeout", "1", "--", *MUTE, tmp_path / "pid")
    assert done.returncode == 1
    assert "time limit of 1 s" in done.stdout
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.parametrize("number", first_or_all([signal.SIGINT, signal.SIGTERM]))
def test_a_stopped_run_leaves_nothing_behind(treadle, tmp_path, number):
    pid = tmp_path / "pid"
    arguments = [treadle, "conformance", "--jobs", "1", "--", *MUTE, pid]
    environment = os.environ | {"HOME": str(tmp_path)}
    # A shell starts its background jobs with SIGINT ignored, and their children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(arguments, env=environment, preexec_fn=heed) as kit:
        server = int(eventually(lambda: pid.exists() and pid.read_text(), "the server to start"))
        kit.send_signal(number)
    assert kit.returncode == 130
    assert list((tmp_path / ".cache/treadle-conformance").iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give the server's command after --"),
        (["--", "no-such-server"], "no-such-server: no such program"),
        (["--only", "TURN-0", "--", "true"], "matches 'TURN-0'"),
        (["--only", "TURN-3", "--level", "robust", "--", "true"], "at robust level matches"),
        (["--jobs", "0", "--", "true"], "not a whole number above zero"),
        (["--schema", "nowhere", "--", "true"], "nowhere holds no output of"),
        (["--json", "nowhere/r.json", "--", "true"], "nowhere/r.json"),
        (["--transcript", "nowhere"], "No such file"),
        (["--transcript", __file__], "test_command.py:1 is not a line of a transcript"),
        (["--transcript", os.devnull], "holds no messages"),
    ],
)
def test_mistakes_are_named_before_anything_runs(arguments, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        command.main(arguments)
    assert complaint in capsys.readouterr().err
