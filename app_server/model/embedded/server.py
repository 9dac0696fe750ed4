"""Owns the child that serves the embedded model: one to a process, started on first need."""

import json
import os
import secrets
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from app_server.config.providers import LocalSettings
from app_server.model.embedded.weights import require_extra
from app_server.model.events import ModelError
from app_server.processes.capture import relay
from app_server.processes.child import Child, Launch, spawn
from app_server.processes.keepers import Keepers
from app_server.scope import ServerScope


@dataclass(slots=True)
class _Child:
    settings: LocalSettings
    key: str = field(default_factory=secrets.token_urlsafe, repr=False)
    address: str | None = None
    error: str = "The embedded model stopped while it was loading."
    answered: anyio.Event = field(default_factory=anyio.Event)
    lifetime: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: bool = False


class EmbeddedServer:
    def __init__(self, server: ServerScope, keepers: Keepers) -> None:
        self._keepers = keepers
        self._server = server
        self._child: _Child | None = None

    async def start(self, settings: LocalSettings) -> tuple[str, str]:
        """The base URL and key. A child that has died, or has other settings, is replaced."""
        require_extra()
        child = self._child
        if child is None or child.ended or child.settings != settings:
            if child:
                child.lifetime.cancel()
            child = self._child = _Child(settings)
            self._server.spawn(self._run, child)
        await child.answered.wait()
        if child.address is None:
            log = self._server.home.private / "logs" / "embedded.log"
            raise ModelError(f"{child.error}\nIts log is {log}.")
        return f"{child.address}/v1", child.key

    async def _run(self, child: _Child) -> None:
        command = [sys.executable, "-P", "-m", "app_server.model.embedded.serve"]
        # The user's search paths, and our folder, may hold code that a command wrote.
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        try:
            log_file = self._server.home.folder("logs") / "embedded.log"
            with child.lifetime, log_file.open("wb", buffering=0) as log:
                starting = spawn(self._keepers, Launch(command, Path("/"), env))
                async with starting as process, anyio.create_task_group() as tasks:
                    tasks.start_soon(relay, process.stderr, process.exited, log.write)
                    with suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
                        await self._greet(child, process)
                    if child.address:
                        child.answered.set()
                    else:
                        process.end()
        finally:
            child.ended = True
            child.answered.set()

    async def _greet(self, child: _Child, process: Child) -> None:
        local = child.settings
        settings = {
            "source": local.model,
            "folder": str(self._server.home.folder("models")),
            "key": child.key,
            "context_window": local.context_window or (32_768 if local.model else 16_384),
            "threads": local.threads,
        }
        await process.stdin.send(json.dumps(settings).encode() + b"\n")
        line = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", 1 << 20)
        answer = json.loads(line)
        child.address, child.error = answer.get("address"), answer.get("error", "")
