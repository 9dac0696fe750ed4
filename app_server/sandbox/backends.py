"""Starting a process under the best back end that works here.

A back end is used only after it has run a trial command. With none, a confined start fails: no
command ever runs unconfined because its sandbox is missing.
"""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import anyio

from app_server.ids import new_id
from app_server.processes.capture import read_all
from app_server.processes.child import Child, Launch, spawn
from app_server.processes.environment import extended
from app_server.processes.keepers import Keepers
from app_server.sandbox import bubblewrap, seatbelt
from app_server.sandbox.access import Access
from app_server.sandbox.caches import Caches, CacheView
from app_server.sandbox.choice import Backend, candidates
from app_server.sandbox.namespaces import Loopback, Namespaces
from app_server.sandbox.temp import TempFolders, remove_unused
from app_server.scope import Scope, ServerScope

TRIAL_SECONDS = 20


class Extras(NamedTuple):
    """What a confined process gets beyond its `Access`."""

    loopback: Loopback | None = None  # By default, the server's.
    project: Path | None = None  # Whose tool caches it can write.
    weaker: bool = False  # Whether it can write its roots even where their `.git` is unprotected.
    writes: tuple[str, list[str]] | None = None  # As in `Supervision`.


class Sandbox:
    """The server's back end, chosen once."""

    def __init__(self, server: ServerScope, keepers: Keepers) -> None:
        self._server = server
        self._keepers = keepers
        self._namespaces = Namespaces(server, keepers)
        self._loopback = self.new_loopback(server)
        self.caches = Caches(server, self._namespaces)
        self._candidates = candidates()
        self.chosen: Backend | None = None
        self._trying = anyio.Lock()

    def new_loopback(self, owner: Scope) -> Loopback:
        return Loopback(owner, self._namespaces)

    @asynccontextmanager
    async def spawn(
        self, launch: Launch, access: Access, extras: Extras | None = None
    ) -> AsyncIterator[Child]:
        """Like `processes.child.spawn`, within `access`."""
        if access.confined:
            starting = self._start(launch, access, await self.choose(), extras or Extras())
        else:
            starting = spawn(self._keepers, launch)
        async with starting as child:
            yield child

    @property
    def expected(self) -> Backend:
        """The chosen one, or without waiting for a trial, the one that will be tried first."""
        return self.chosen or self._candidates[0]

    def temp_of(self, owner: str | None = None) -> TempFolders:
        """`owner` is a thread's id. All that belongs to no thread shares the server's folders."""
        mounted = self.expected.name == "bubblewrap"
        return TempFolders(self._server.home, owner or self._temp_owner, mounted)

    async def choose(self) -> Backend:
        if self.chosen is None:
            async with self._trying:
                self.chosen = self.chosen or await self._first_that_works(self._candidates)
        return self.chosen

    @cached_property
    def _temp_owner(self) -> str:
        home, owner = self._server.home, new_id()
        self._server.on_close(TempFolders(home, owner, mounted=False).remove)
        self._server.spawn(anyio.to_thread.run_sync, remove_unused, home)
        return owner

    async def _first_that_works(self, backends: list[Backend]) -> Backend:
        problems: dict[str, str] = {}
        for backend in backends:
            if backend.problem:
                problems["missing"] = backend.problem
            try:
                if backend.name != "none":
                    with anyio.fail_after(TRIAL_SECONDS):
                        await self._try(backend)
                break
            except OSError as error:
                cause = str(error) or "it did not answer"
                problems[backend.name] = f"{backend.name} does not work here ({cause})"
        return backend._replace(problem="; ".join(problems.values()))

    async def _try(self, backend: Backend) -> None:
        if backend.bwrap:
            await self._namespaces.open(backend.bwrap)
        access = Access({"/": "read"}, Path("/"), network=False)
        launch = Launch(["/bin/sh", "-c", ":"], Path("/"), {}, stdin="closed")
        async with self._start(launch, access, backend, Extras()) as child:
            said = (await read_all(child, child.stderr)).decode(errors="replace").strip()
            if child.returncode:
                raise OSError(said or f"exit code {child.returncode}")

    @asynccontextmanager
    async def _start(
        self, launch: Launch, access: Access, backend: Backend, extras: Extras
    ) -> AsyncIterator[Child]:
        if backend.name == "none":
            raise OSError(f"There is no sandbox: {backend.problem}")
        temp = (access.temp or self.temp_of())._replace(mounted=backend.name == "bubblewrap")
        access = access._replace(temp=temp).with_rules([temp.tmpdir], "write")
        access.prepare_temp()
        _make_missing_roots(access)
        namespaces = [self._namespaces.user]
        if backend.bwrap and not access.network:
            namespaces.append(await (extras.loopback or self._loopback).namespace())
        caches = CacheView()
        if extras.project and (backend.name != "landlock" or extras.weaker):
            read_only = access.mode(os.path.realpath(access.cwd)) != "write"
            caches = await self.caches.view(
                extras.project, launch.env, overlay=bool(backend.bwrap), read_only=read_only
            )
            access = access.with_rules(filter(None, [caches.private]), "write")
        launch = launch._replace(env=extended(launch.env, {**caches.variables, **temp.variables}))
        async with AsyncExitStack() as stack:
            if backend.name == "bubblewrap":
                namespaces += [] if caches.namespace is None else [caches.namespace]
                # A cache that the policy has a rule for, such as a writable root, obeys that.
                overlays = {
                    real: merged
                    for real, merged in caches.overlays.items()
                    if real not in access.rules and access.mode(real) == "read"
                }
                launch = bubblewrap.wrap(
                    launch, access, backend, namespaces, overlays, extras.writes
                )
            elif backend.name == "landlock":
                from app_server.sandbox import landlock  # It loads ctypes, which few machines need.

                launch = stack.enter_context(landlock.wrap(launch, access, extras.weaker))
            else:
                launch = seatbelt.wrap(launch, access)
            yield await stack.enter_async_context(spawn(self._keepers, launch))


def _make_missing_roots(access: Access) -> None:
    """A root must exist to be mounted, and a command could not make it. Within another, it can."""
    for root in access.writable_roots:
        if not os.path.lexists(root) and access.mode(str(root.parent)) != "write":
            with suppress(OSError):  # Writing there then fails, with the usual advice.
                root.mkdir(parents=True)
