"""What scenarios about commands share: running one, and telling whether its processes live."""

import base64
import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from typing import Any

from .exchange import ModelRequest
from .expect import Json, eventually, expect
from .replies import Reply, call, run, say
from .rig import Rig
from .threads import Thread, Turn
from .transcript import Message

APPROVAL = "item/commandExecution/requestApproval"
OUTPUT = "item/commandExecution/outputDelta"
EXEC_OUTPUT = "command/exec/outputDelta"
PATIENT: Json = {"yield_time_ms": 120_000}


def execute(rig: Rig, thread: Thread, command: str, **arguments: Any) -> Json:
    """Have the model run a command in a turn of its own, and return the completed item."""
    rig.model.script(run(command, **PATIENT | arguments))
    return thread.run().item("commandExecution")


def python(code: str) -> str:
    """A command that runs Python code."""
    return shlex.join([sys.executable, "-c", code])


def until_exists(name: str) -> str:
    return f"until [ -e {name} ]; do sleep 0.05; done"


def session_id(request: ModelRequest) -> int:
    """The session that the newest tool output to name one has named."""
    found = re.findall(r"session ID (\d+)", "\n".join(request.outputs))
    expect(found, "a tool output with a session ID", request.outputs)
    return int(found[-1])


def type_in(chars: str, **arguments: Any) -> Callable[[ModelRequest], Reply]:
    """Call `write_stdin` on the newest session."""
    return lambda request: call(
        "write_stdin", {"session_id": session_id(request), "chars": chars, **PATIENT, **arguments}
    )


SANDBOXES = ("workspace-write", "danger-full-access")
# A pipeline, a job that ignores signals, and a daemon with no parent, session or environment.
STUBBORN = (
    "trap '' TERM INT HUP; "
    + python("import os; os.fork() and os._exit(0); os.setsid(); os.system('env -i sleep 300')")
    + "; echo ready; sleep 300 | cat"
)


def writable(rig: Rig) -> Thread:
    return rig.thread(sandbox="workspace-write")


def wait_for_output(turn: Turn, text: str) -> None:
    seen = ""
    while text not in seen:
        seen += turn.wait(OUTPUT).params["delta"]


def post_exec(rig: Rig, script: str, **params: Any) -> Message:
    return rig.server.post("command/exec", command=["sh", "-c", script], **params)


def exec_result(rig: Rig, request: Message) -> Json:
    reply = rig.server.reply_to(request).data
    expect("result" in reply, "a result from command/exec", reply)
    return dict(reply["result"])


def write_to_exec(rig: Rig, text: str, **params: Any) -> None:
    data = base64.b64encode(text.encode()).decode()
    rig.server.request("command/exec/write", processId="p", deltaBase64=data, **params)


def wait_for_stream(rig: Rig, text: bytes) -> None:
    seen = b""
    while text not in seen:
        seen += base64.b64decode(rig.server.wait(EXEC_OUTPUT, processId="p").params["deltaBase64"])


def streamed(rig: Rig, stream: str) -> bytes:
    deltas = (message.params for message in rig.server.transcript.find(EXEC_OUTPUT))
    return b"".join(base64.b64decode(d["deltaBase64"]) for d in deltas if d["stream"] == stream)


def assessment(outcome: str) -> Reply:
    return say(json.dumps({"rationale": "Because.", "risk_level": "low", "outcome": outcome}))


def output_of(rig: Rig, thread: Thread, command: str) -> str:
    """The command ends well, since some servers show no item for a denial."""
    return str(execute(rig, thread, f"{command}; true")["aggregatedOutput"])


def connect(address: object, family: str = "AF_INET") -> str:
    return python(f"import socket as s; s.socket(s.{family}).connect({address!r}); print(6 * 707)")


class Lifeline:
    """A named pipe that a command and all its descendants hold open, however they hide."""

    def __init__(self, rig: Rig, name: str = "lifeline") -> None:
        self._path = rig.workspace / name
        os.mkfifo(self._path)
        # With a writer there already, the command does not block when it opens the pipe to read.
        reader = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        self._writer = self._path.open("wb", buffering=0)
        os.close(reader)
        self.hold = f"exec 9<{shlex.quote(str(self._path))}"

    def __del__(self) -> None:
        self._writer.close()

    @property
    def held(self) -> bool:
        try:
            os.close(os.open(self._path, os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def wait_held(self) -> None:
        eventually(lambda: self.held, "the command to start")

    def wait_released(self) -> None:
        eventually(lambda: not self.held, "every process of the command to end")
