"""`--listen unix://` and `ws://`: who is let in, and what a client that comes back is told."""

import json
import signal
import socket
import stat
from itertools import count

import pytest
from websockets.exceptions import ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect, unix_connect

from protocol.conformance.expect import PATIENCE
from protocol.conformance.replies import run, say
from protocol.conformance.threads import user_input
from tests.rpc.listening import listen

APPROVAL = "item/commandExecution/requestApproval"
PATIENT = {"open_timeout": PATIENCE, "proxy": None}


class Guest:
    def __init__(self, connection):
        self.connection = connection
        self.heard = []
        self._ids = count()
        self.request("initialize", clientInfo={"name": "guest", "version": "1"})

    def request(self, method, **params):
        # Indented, since a frame may hold line feeds.
        request = {"id": f"r{next(self._ids)}", "method": method, "params": params}
        self.connection.send(json.dumps(request, indent=1, default=str))
        return self.wait(id=request["id"])["result"]

    def wait(self, **members):
        while not (found := [each for each in self.heard if members.items() <= each.items()]):
            frame = self.connection.recv(PATIENCE)
            assert isinstance(frame, str)
            self.heard.append(json.loads(frame))
        return found[0]


def over_unix(address):
    return unix_connect(address.removeprefix("unix://"), **PATIENT)


def refusal(rig, *arguments):
    server = rig.spawn("--listen", *arguments)
    assert server.close() == 2
    return server.stderr


def test_a_port_admits_only_the_token_and_never_a_web_page(rig):
    server, address = listen(rig, "ws://127.0.0.1:0")
    file = rig.home / "treadle" / "ws-token"
    token = file.read_text().strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert str(file) in server.stderr
    assert token not in server.stderr
    good = {"Authorization": f"Bearer {token}"}
    for headers, status in [
        ({}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": f"Bearer {token[:-1]}"}, 401),
        ({"Authorization": f"Basic {token}"}, 401),
        (good | {"Origin": "http://127.0.0.1"}, 403),
        (good | {"Origin": "null"}, 403),
    ]:
        with pytest.raises(InvalidStatus) as refused:
            connect(address, additional_headers=headers, **PATIENT)
        assert refused.value.response.status_code == status
    with connect(address, additional_headers=good, **PATIENT) as connection:
        assert Guest(connection).request("thread/list")["data"] == []
        assert server.kill(signal.SIGTERM) == 0
        with pytest.raises(ConnectionClosedOK):
            connection.recv(PATIENCE)


def test_a_token_file_of_the_users_own(rig):
    file = rig.write(rig.outside / "token", "\ufeffopen-sesame\r\n")
    arguments = ["--ws-auth", "capability-token", "--ws-token-file", str(file)]
    server, address = listen(rig, "ws://localhost:0", *arguments)
    headers = {"Authorization": "Bearer open-sesame"}
    with connect(address, additional_headers=headers, **PATIENT) as connection:
        assert Guest(connection).request("thread/loaded/list")["data"] == []
    assert server.kill(signal.SIGTERM) == 0


def test_bad_addresses_are_refused_by_cause(rig):
    notes = rig.write("notes.txt", "keep")
    empty = rig.write("empty", "\n")
    assert "only loopback" in refusal(rig, "ws://0.0.0.0:0")
    assert "name a port" in refusal(rig, "ws://127.0.0.1")
    assert "must be stdio://, unix://" in refusal(rig, "http://127.0.0.1:0")
    assert "holds no token" in refusal(rig, "ws://127.0.0.1:0", "--ws-token-file", str(empty))
    assert "is not a socket" in refusal(rig, f"unix://{notes}")
    assert notes.read_text() == "keep"
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "in use" in refusal(rig, f"ws://127.0.0.1:{busy.getsockname()[1]}")


def test_a_unix_socket_is_private_exclusive_and_cleaned_up(rig):
    path = rig.home / "treadle" / "app-server.sock"
    server, address = listen(rig, "unix://")
    assert (address, stat.S_IMODE(path.stat().st_mode)) == (f"unix://{path}", 0o600)
    assert "another server is listening" in refusal(rig, address)
    server.kill()
    server, _ = listen(rig, address)
    with over_unix(address) as connection:
        Guest(connection)
    assert server.kill(signal.SIGTERM) == 0
    assert not path.exists()


def test_a_client_that_comes_back_gets_the_pending_approval(rig):
    mark = rig.outside / "mark"
    rig.model.script(run(f"touch {mark}", escalate="It is outside."), say("Marked."))
    server, address = listen(rig, f"unix://{rig.root}/socket")
    with over_unix(address) as connection:
        guest = Guest(connection)
        thread = guest.request("thread/start", cwd=rig.workspace)["thread"]["id"]
        guest.request("turn/start", threadId=thread, input=user_input("Go."))
        asked = guest.wait(method=APPROVAL)
    with over_unix(address) as first, over_unix(address) as second:
        guests = [Guest(first), Guest(second)]
        for guest in guests:
            status = guest.request("thread/resume", threadId=thread)["thread"]["status"]
            assert status == {"type": "active", "activeFlags": ["waitingOnApproval"]}
            again = guest.wait(method=APPROVAL)
            assert again["params"] == asked["params"]
        assert not mark.exists()
        second.send(json.dumps({"id": again["id"], "result": {"decision": "accept"}}))
        for guest in guests:
            guest.wait(method="serverRequest/resolved")
            assert guest.wait(method="turn/completed")["params"]["turn"]["status"] == "completed"
    assert mark.exists()
    assert server.kill(signal.SIGTERM) == 0
