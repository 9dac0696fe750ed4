"""MCP's reference server, `@modelcontextprotocol/server-everything`, on both transports."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.mcp_fixture import ELICITATION, STARTUP, offered
from protocol.conformance.replies import call
from tests import programs

pytestmark = pytest.mark.big

SETTINGS = {"startup_timeout_sec": 120, "default_tools_approval_mode": "approve"}


@pytest.fixture
def command():
    package = "@modelcontextprotocol/server-everything"
    folder = programs.npm("everything", f"{package}@2026.8.31")
    return [str(programs.node() / "node"), str(folder / "node_modules" / package / "dist/index.js")]


@contextmanager
def on_http(rig, command, port):
    # It would listen on every interface, and it has a tool that returns its environment.
    confine = rig.write(
        rig.root / "loopback.cjs",
        "const { prototype } = require('node:net').Server, { listen } = prototype;\n"
        "prototype.listen = function (port, ...rest) {\n"
        "  return listen.call(this, port, '127.0.0.1', ...rest);\n"
        "};\n",
    )
    log = rig.root / "everything.log"
    argv = [command[0], "--require", confine, command[1], "streamableHttp"]
    with log.open("w") as file:
        process = subprocess.Popen(argv, env={"PORT": str(port)}, stdout=file, stderr=file)
    try:
        eventually(lambda: "listening" in log.read_text(), "the server to listen")
        yield
    finally:
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def use(rig, thread, name, **arguments):
    rig.model.script(call(name if "mcp" in name else f"mcp__all__{name}", arguments))
    turn = thread.run()
    assert turn.item("mcpToolCall")["status"] == "completed", rig.model.last.outputs[-1]
    return turn, rig.model.last.outputs[-1]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_tools_results_progress_questions_and_resources(rig, command, transport):
    with ExitStack() as stack:
        table = {"command": command[0], "args": command[1:]}
        if transport == "http":
            stack.enter_context(on_http(rig, command, port := free_port()))
            table = {"url": f"http://127.0.0.1:{port}/mcp"}
        rig.configure(mcp_servers={"all": table | SETTINGS})
        thread = rig.thread()
        rig.server.wait(STARTUP, status="ready")

        assert use(rig, thread, "echo", message="grüß\u2028dich")[1] == "Echo: grüß\u2028dich"
        assert offered(rig)["mcp__all__echo"]["parameters"]["required"] == ["message"]
        use(rig, thread, "get-tiny-image")
        assert "data:image/png;base64,iVBOR" in json.dumps(rig.model.last.input[-1])
        assert "temperature" in json.loads(
            use(rig, thread, "get-structured-content", location="Chicago")[1]
        )
        turn, _ = use(rig, thread, "trigger-long-running-operation", duration=0.4, steps=2)
        assert turn.sent("item/mcpToolCall/progress")[0]["message"] == "1 of 2"

        rig.server.answers[ELICITATION] = {"action": "accept", "content": {"name": "Ada"}}
        turn, output = use(rig, thread, "trigger-elicitation-request")
        assert "name" in turn.sent(ELICITATION)[0]["requestedSchema"]["required"]
        assert "Name: Ada" in output

        (status,) = thread.request("mcpServerStatus/list")["data"]
        assert status["resourceTemplates"]
        uri = status["resources"][0]["uri"]
        assert uri in use(rig, thread, "list_mcp_resources")[1]
        (content,) = thread.request("mcpServer/resource/read", server="all", uri=uri)["contents"]
        assert content["text"] in use(rig, thread, "read_mcp_resource", server="all", uri=uri)[1]


def test_an_http_server_that_restarts_is_joined_again(rig, command):
    port = free_port()
    rig.configure(mcp_servers={"all": {"url": f"http://127.0.0.1:{port}/mcp"} | SETTINGS})
    with on_http(rig, command, port):
        thread = rig.thread()
        assert use(rig, thread, "echo", message="one")[1] == "Echo: one"
    rig.model.script(call("mcp__all__echo", {"message": "lost"}))
    assert "could not be reached" in thread.run().item("mcpToolCall")["error"]["message"]
    with on_http(rig, command, port):
        assert use(rig, thread, "echo", message="two")[1] == "Echo: two"
