"""Recording a conversation with `treadle tap`, and checking both of its sides."""

import json
import signal
import subprocess

import pytest

from protocol.conformance import command
from protocol.conformance.client_invariants import CLIENT_INVARIANTS
from protocol.conformance.replies import Hold, run, say
from protocol.conformance.transcript import Transcript, record


@pytest.fixture
def recording(rig, treadle):
    """The file in which the rig's server is recorded."""
    path = rig.outside / "session.jsonl"
    rig.command = [treadle, "tap", "--output", str(path), "--", *rig.command]
    return path


def broken_rules(path, tmp_path):
    report = tmp_path / "report.json"
    status = command.main(["--transcript", str(path), "--json", str(report)])
    results = json.loads(report.read_text())["results"]
    broken = [each["rule"]["id"] for each in results if not each["passed"]]
    assert status == bool(broken)
    return broken


def test_a_session_is_recorded_whole_and_passes(rig, recording, tmp_path):
    rig.model.script(run("echo é", escalate="To try"))
    rig.server.decide("accept")
    rig.thread().run()
    assert rig.server.close() == 0
    recorded = Transcript.load(recording)
    for side in ("client", "server"):
        sent = [message.line for message in rig.server.transcript.sent_by(side)]
        assert [message.line for message in recorded.sent_by(side)] == sent
    assert recording.stat().st_mode & 0o777 == 0o600
    assert broken_rules(recording, tmp_path) == []


def test_a_signal_reaches_the_server_and_is_no_fault(rig, recording, tmp_path):
    rig.model.script(say("Wait", hold := Hold()))
    rig.thread().begin().wait("item/agentMessage/delta")
    rig.server.process.send_signal(signal.SIGTERM)
    hold.wait_dropped()
    rig.server.close()
    assert broken_rules(recording, tmp_path) == []


def test_bytes_and_status_pass_unchanged_but_keys_are_not_recorded(treadle, tmp_path):
    login = b'{"id":1,"method":"account/login/start","params":{"apiKey":"sk-made-up"}}\n'
    data = b"\xff not json\r\n" + login + b"no line end"
    tap = [treadle, "tap", "--", "sh", "-c", "cat; exit 7"]
    done = subprocess.run(tap, input=data, capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, data)
    [path] = tmp_path.glob("tap-*.jsonl")
    assert str(path) in done.stderr.decode()
    assert "sk-made-up" not in path.read_text()
    assert Transcript.load(path).sent_by("client")[0].line == b"\xff not json\r"


def test_recording_over_a_readable_file_makes_it_private(treadle, tmp_path):
    path = tmp_path / "session.jsonl"
    path.touch()
    path.chmod(0o644)
    subprocess.run([treadle, "tap", "-o", path, "--", "cat"], input=b"", check=True)
    assert path.stat().st_mode & 0o777 == 0o600


def hello(id=0):
    params = {"clientInfo": {"name": "editor", "version": "1"}}
    result = dict.fromkeys(["userAgent", "codexHome", "platformFamily", "platformOs"], "/x")
    request = {"id": id, "method": "initialize", "params": params}
    return [("client", request), ("server", {"id": id, "result": result})]


LIST = ("client", {"id": 1, "method": "thread/list", "params": {}})
LISTED = ("server", {"id": 1, "result": {"data": []}})
REFUSED = ("server", {"id": 1, "error": {"code": -32602, "message": "No"}})
ASK = ("server", {"id": 0, "method": "vendor/ask", "params": {}})
ANSWER = ("client", {"id": 0, "result": {}})
CONVERSATIONS = {
    "CLIENT-1": [*hello(), ("client", ["batch"])],
    "CLIENT-2": [LIST, REFUSED],
    "CLIENT-3": [*hello(), ("client", {"id": 1, "method": "turn/start", "params": {}}), REFUSED],
    "CLIENT-4": [*hello(), LIST, LIST, LISTED, LISTED],
    "CLIENT-5": [*hello(), ASK, ANSWER, ANSWER],
    "CLIENT-6": [*hello(), ASK],
    "INV-3": [*hello(), LIST, LISTED, LISTED],
    None: [*hello(), LIST, LISTED, LIST, ASK, ANSWER, LISTED],
}


@pytest.mark.parametrize("rule", [*(each.rule.id for each in CLIENT_INVARIANTS), "INV-3", None])
def test_each_sides_faults_are_named(rule, tmp_path):
    lines = [record(side, json.dumps(message).encode(), 0) for side, message in CONVERSATIONS[rule]]
    path = tmp_path / "session.jsonl"
    path.write_text("".join([*lines, record("client", None, 0), record("server", None, 0)]))
    assert broken_rules(path, tmp_path) == ([rule] if rule else [])
