"""Gives a rig's server an MCP server, `mcp_program.py`, and reads back what that one saw."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .exchange import ModelRequest
from .expect import Json
from .replies import Reply, call
from .rig import Rig
from .threads import Thread

PROGRAM = str(Path(__file__).with_name("mcp_program.py"))
STARTUP = "mcpServer/startupStatus/updated"
ELICITATION = "mcpServer/elicitation/request"
FORM = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
QUESTION = {"message": "Where to?", "requestedSchema": FORM}


def tool(name: str, read_only: bool = True, **fields: Any) -> Json:
    declared = {"name": name, "description": f"Does {name}.", "inputSchema": {"type": "object"}}
    return declared | ({"annotations": {"readOnlyHint": True}} if read_only else {}) | fields


def text_result(text: str, **members: object) -> Json:
    return {"content": [{"type": "text", "text": text}], **members}


def offered(rig: Rig) -> dict[str, Json]:
    """The MCP tools of the last request, by name."""
    return {name: each for name, each in rig.model.last.tools.items() if name.startswith("mcp__")}


class McpFixture:
    """`settings` go in the server's table in config.toml, and `plan` to the program."""

    def __init__(
        self, rig: Rig, name: str, tools: list[Json], settings: Json | None = None, **plan: Any
    ) -> None:
        self.name = name
        self._folder = Path(tempfile.mkdtemp(dir=rig.root))
        self._plan: Json = {}
        self.change(tools=tools, **plan)
        self.launch = {"command": sys.executable, "args": ["-I", "-S", PROGRAM, str(self._folder)]}
        table = self.launch | {"startup_timeout_sec": 120} | (settings or {})
        rig.configure(mcp_servers={name: table})

    def change(self, **plan: Any) -> None:
        """The program is not told. A call with `changed` makes it announce new tools."""
        self._plan |= plan
        draft = self._folder / "plan.draft"
        draft.write_text(json.dumps(self._plan))
        draft.replace(self._folder / "plan.json")

    def wait(self, thread: Thread, status: str = "ready") -> Json:
        return thread.server.wait(STARTUP, threadId=thread.id, name=self.name, status=status).params

    def use(self, name: str, call_id: str, **arguments: Any) -> Reply:
        """Call a tool: by its flat name if that is on offer, and else within its namespace."""

        def choose(request: ModelRequest) -> Reply:
            if (flat := f"mcp__{self.name}__{name}") in request.tools:
                return call(flat, arguments, call_id=call_id)
            return call(name, arguments, call_id=call_id, namespace=f"mcp__{self.name}")

        return choose

    @property
    def log(self) -> list[Json]:
        path = self._folder / "log.jsonl"
        whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in whole_lines]

    def received(self, method: str) -> list[Json]:
        return [entry.get("params", {}) for entry in self.log if entry.get("method") == method]

    @property
    def called(self) -> list[str]:
        return [params["name"] for params in self.received("tools/call")]

    @property
    def started(self) -> list[Json]:
        """The `pid` of each process, and for a server itself its `cwd` and `env`."""
        return [entry for entry in self.log if "pid" in entry]

    @property
    def running(self) -> list[int]:
        """Those that have not ended. One that is only waiting to be reaped has."""
        pids = ",".join(str(entry["pid"]) for entry in self.started)
        command = ["ps", "-o", "pid=,stat=", "-p", pids]
        rows = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        return [int(pid) for pid, state in map(str.split, rows) if not state.startswith("Z")]


def ready_thread(rig: Rig, *fixtures: McpFixture, **params: Any) -> Thread:
    """A thread whose MCP servers have all listed their tools."""
    thread = rig.thread(**params)
    for fixture in fixtures:
        fixture.wait(thread)
    return thread
