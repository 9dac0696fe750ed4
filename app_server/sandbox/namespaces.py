"""The namespaces that commands join before bubblewrap starts, and that outlast each of them.

All belong to one user namespace. A command gets a further one inside that, with no rights over it.
"""

import json
import os
import socket
from pathlib import Path
from typing import Any

import anyio

from app_server.processes.capture import read_all
from app_server.processes.child import Launch, run_job, spawn
from app_server.processes.keepers import Keepers
from app_server.scope import Scope

SOCKETS_AT_ONCE = 16
_LISTENING = "0A"


class Namespaces:
    def __init__(self, owner: Scope, keepers: Keepers) -> None:
        self._owner = owner
        self._keepers = keepers
        self.user = -1

    async def open(self, bwrap: str) -> None:
        """Bubblewrap makes it, because some distributions let no other program do so."""
        if self.user >= 0:
            return
        argv = [bwrap, "--unshare-user", "--ro-bind", "/", "/", "--info-fd", "1"]
        # Bubblewrap closes the descriptor that it reports on, so the shell's news comes on stderr.
        launch = Launch([*argv, "/bin/sh", "-c", "echo >&2; read _"], Path("/"), {})
        async with spawn(self._keepers, launch) as child:
            try:
                news = await child.stderr.receive()
            except anyio.EndOfStream:
                news = b""
            if news != b"\n":
                said = (news + await read_all(child, child.stderr)).decode(errors="replace").strip()
                raise OSError(said or f"{bwrap} exited with code {child.returncode}")
            pid = json.loads(b"".join(child.stdout.pending()))["child-pid"]
            # The descriptor keeps it alive once the process that made it has gone.
            self.user = os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
        self._owner.on_close(lambda: os.close(self.user))

    async def run(self, *job: object, within: int | None = None) -> tuple[Any, list[int]]:
        joined = [self.user] if within is None else [self.user, within]
        return await run_job(self._keepers, joined, *job)


class Loopback:
    """A scope's own network, where a server that one command starts is reached by the next."""

    def __init__(self, owner: Scope, namespaces: Namespaces) -> None:
        self._namespaces = namespaces
        self._fds: list[int] = []  # The namespace, then its tables of TCP sockets.
        self._spare: dict[int, list[int]] = {socket.AF_INET: [], socket.AF_INET6: []}
        self._opening = anyio.Lock(fast_acquire=True)
        self._reading = anyio.Lock(fast_acquire=True)
        owner.on_close(self._close)

    async def namespace(self) -> int:
        async with self._opening:
            if not self._fds:
                self._fds = (await self._namespaces.run("new network"))[1]
        return self._fds[0]

    async def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """A TCP socket in this network, by which the server can listen or connect there."""
        namespace, spare = await self.namespace(), self._spare[family]
        while not spare:
            job = "new sockets", int(family), SOCKETS_AT_ONCE
            spare.extend((await self._namespaces.run(*job, within=namespace))[1])
        made = socket.socket(fileno=spare.pop())
        made.setblocking(False)
        return made

    async def listening_ports(self) -> set[int]:
        async with self._reading:
            return await anyio.to_thread.run_sync(self._read_ports) if self._fds else set()

    def _read_ports(self) -> set[int]:
        ports = set()
        for table in self._fds[1:]:
            with open(table, closefd=False) as lines:
                lines.seek(0)
                for _, local, _, state, *_ in map(str.split, lines):
                    if state == _LISTENING:
                        ports.add(int(local.rpartition(":")[2], 16))
        return ports

    def _close(self) -> None:
        for fds in (self._fds, *self._spare.values()):
            while fds:
                os.close(fds.pop())
