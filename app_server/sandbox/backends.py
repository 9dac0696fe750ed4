"""Choosing a back end, and starting a process under it.

A back end is used only after it has run a trial command. With none, a confined start fails: no
command ever runs unconfined because its sandbox is missing.
"""

import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import anyio

from app_server.processes.capture import read_all
from app_server.processes.child import Child, Launch, spawn
from app_server.processes.keepers import Keepers
from app_server.processes.programs import find_program
from app_server.sandbox import bubblewrap, seatbelt, seccomp
from app_server.sandbox.access import Access
from app_server.scope import Scope, ServerScope

TRIAL_SECONDS = 20
GET_BUBBLEWRAP = (
    "Install the `bubblewrap` package (such as `apt install bubblewrap`), make sure that "
    "unprivileged user namespaces are allowed, and restart the server."
)


class Backend(NamedTuple):
    name: Literal["bubblewrap", "seatbelt", "landlock", "none"]
    problem: str = ""  # Why it is not a better one.
    bwrap: str = ""
    proc: bool = True

    @property
    def diagnosis(self) -> str:
        """What the user loses with this back end, and the fix. Empty if nothing is lost."""
        if self.name == "landlock":
            loss = "Commands run read-only under Landlock, and each that writes needs approval."
            return f"{self.problem}. {loss} {GET_BUBBLEWRAP}"
        if self.name == "none":
            fix = f" {GET_BUBBLEWRAP}" if sys.platform == "linux" else ""
            return f"{self.problem}. There is no sandbox, so every command needs approval.{fix}"
        return ""


class Loopback:
    """A scope's own network, where a server that one command starts is reached by the next."""

    def __init__(self, owner: Scope) -> None:
        self._namespaces: Sequence[int] = ()
        self._opening = anyio.Lock()
        owner.on_close(self._close)

    async def open(self, keepers: Keepers, backend: Backend) -> Sequence[int]:
        if not self._namespaces:
            async with self._opening:
                if not self._namespaces:
                    self._namespaces = await bubblewrap.open_network(keepers, backend.bwrap)
        return self._namespaces

    def _close(self) -> None:
        for fd in self._namespaces:
            os.close(fd)


class Sandbox:
    """The server's back end, chosen once."""

    def __init__(self, server: ServerScope, keepers: Keepers) -> None:
        self._home = server.home
        self._keepers = keepers
        self._loopback = Loopback(server)
        self._chosen: Backend | None = None
        self._trying = anyio.Lock()

    @asynccontextmanager
    async def spawn(
        self, launch: Launch, access: Access, loopback: Loopback | None = None
    ) -> AsyncIterator[Child]:
        """Like `processes.child.spawn`, within `access`. By default, on the server's loopback."""
        if not access.confined:
            starting = spawn(self._keepers, launch)
        else:
            self._home.folder()  # Only a folder that exists can be masked.
            starting = self._start(launch, access, await self.choose(), loopback or self._loopback)
        async with starting as child:
            yield child

    def expected(self) -> Backend:
        """The back end if it is known, and else the likely one. It starts no process."""
        return self._chosen or _candidates()[0]

    async def choose(self) -> Backend:
        if self._chosen is None:
            async with self._trying:
                self._chosen = self._chosen or await self._first_that_works(_candidates())
        return self._chosen

    async def _first_that_works(self, candidates: list[Backend]) -> Backend:
        problems: dict[str, str] = {}
        for backend in candidates:
            if backend.problem:
                problems["missing"] = backend.problem
            try:
                if backend.name != "none":
                    with anyio.fail_after(TRIAL_SECONDS):
                        await self._try(backend)
                break
            except OSError as error:
                cause = str(error) or "it did not answer"
                problems.setdefault(backend.name, f"{backend.name} does not work here ({cause})")
        return backend._replace(problem="; ".join(problems.values()))

    async def _try(self, backend: Backend) -> None:
        access = Access({"/": "read"}, Path("/"), network=False)
        launch = Launch(["/bin/sh", "-c", ":"], Path("/"), {}, stdin="closed")
        async with self._start(launch, access, backend, self._loopback) as child:
            said = (await read_all(child, child.stderr)).decode(errors="replace").strip()
            if child.returncode:
                raise OSError(said or f"exit code {child.returncode}")

    @asynccontextmanager
    async def _start(
        self, launch: Launch, access: Access, backend: Backend, loopback: Loopback
    ) -> AsyncIterator[Child]:
        async with AsyncExitStack() as stack:
            if backend.name == "bubblewrap":
                network = () if access.network else await loopback.open(self._keepers, backend)
                if access.mode(os.path.realpath(launch.env.get("TMPDIR") or "/tmp")) != "write":
                    launch = launch._replace(env={**launch.env, "TMPDIR": bubblewrap.SCRATCH})
                launch = bubblewrap.wrap(launch, access, backend.bwrap, network, backend.proc)
            elif backend.name == "landlock":
                from app_server.sandbox import landlock  # It loads ctypes, which few machines need.

                launch = launch._replace(env={**launch.env, "TMPDIR": landlock.SCRATCH})
                launch = stack.enter_context(landlock.wrap(launch, access))
            elif backend.name == "seatbelt":
                launch = seatbelt.wrap(launch, access)
            else:
                raise OSError(f"There is no sandbox: {backend.problem}")
            yield await stack.enter_async_context(spawn(self._keepers, launch))


def _candidates() -> list[Backend]:
    """The back ends to try, best first."""
    if sys.platform == "darwin":
        return [Backend("seatbelt"), Backend("none")]
    if sys.platform != "linux" or not seccomp.supported():
        return [Backend("none", f"No sandbox is built for {sys.platform} on {os.uname().machine}")]
    if not (bwrap := find_program("bwrap")):
        missing = "bubblewrap (`bwrap`) is in none of the system's folders on PATH"
        return [Backend("landlock", missing), Backend("none")]
    best = Backend("bubblewrap", bwrap=bwrap)
    return [best, best._replace(proc=False), Backend("landlock"), Backend("none")]
