"""One MCP server's life: starting, ready, failed, and started again when it is next needed.

One task owns each connection from its start to its end; others only make requests on it. What the
server last listed outlives the connection, so that a crash does not change a thread's tools.
"""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio

from app_server.config.mcp import McpLaunch
from app_server.mcp.errors import (
    DisconnectedError,
    HandshakeRefusedError,
    LoginRequiredError,
    McpError,
    SessionLostError,
)
from app_server.mcp.in_flight import Asker, InFlightRequests
from app_server.mcp.loading import SdkLoader
from app_server.mcp.program import program_launch, root_of
from app_server.processes.child import spawn
from app_server.processes.environment import LoginEnvironment
from app_server.processes.keepers import Keepers
from app_server.scope import ServerScope
from protocol.mcp import Json, StartupState

if TYPE_CHECKING:
    from mcp.client import Transport

    from app_server.mcp.session import Session

Result = TypeVar("Result")

GOODBYE_SECONDS = 0.5  # From the end of a program's input to its SIGTERM.
RELIST_SECONDS = 0.1  # The least time between listings, however often a change is announced.


class McpHost:
    """What every MCP server needs of ours."""

    def __init__(self, scope: ServerScope, keepers: Keepers, login: LoginEnvironment) -> None:
        self.scope = scope
        self.keepers = keepers
        self.login = login
        # Any thread's commands could have left a program in these, for any other thread's server.
        self.writable: set[Path] = set()

    @cached_property
    def sdk(self) -> SdkLoader:
        return SdkLoader(self.scope)


class McpServer:
    def __init__(
        self,
        host: McpHost,
        name: str,
        launch: McpLaunch,
        predecessors_gone: Callable[[], Awaitable[None]],
    ) -> None:
        """`predecessors_gone` waits for the end of any stopped server that this one replaces."""
        self.name = name
        self.launch = launch
        self.state: StartupState = "starting"
        self.error: McpError | None = None
        self.watchers: list[Callable[[McpServer], None]] = []  # Told of each change of state.
        self.session: Session | None = None  # The latest, which may have ended.
        self.tools: dict[str, Json] | None = None  # Replaced whole, and only when it differs.
        self.busy_since = 0.0
        self._host = host
        self._predecessors_gone = predecessors_gone
        self._attempt = anyio.CancelScope()
        self._one_connection = anyio.Lock()
        self._idle = anyio.Event()
        self._idle.set()
        self._stale = anyio.Event()
        self._in_flight = InFlightRequests()
        self.restart()

    def revive(self) -> None:
        if self.state == "failed":
            self.restart()

    def restart(self) -> None:
        self._attempt.cancel()
        self._attempt = anyio.CancelScope()
        self._mark_busy()
        self._enter("starting")
        self._host.scope.spawn(self._run, self._attempt)

    def stop(self) -> None:
        """For good: a call that was awaiting approval must not start what nobody holds."""
        self._attempt.cancel()
        self._enter("cancelled", McpError("was stopped"))

    async def disconnected(self) -> None:
        async with self._one_connection:
            pass

    def relist(self) -> None:
        if self.state == "ready":
            self._mark_busy()
        self._stale.set()

    async def until_idle(self) -> None:
        """Wait until it is neither starting nor listing its tools."""
        if not self._idle.is_set():
            await self._idle.wait()

    async def ready(self) -> "Session":
        self.revive()
        while self.state == "starting":
            await self._idle.wait()
        if self.error:
            raise self.error.with_traceback(None)
        assert self.session
        return self.session

    async def request(
        self,
        send: Callable[["Session"], Awaitable[Result]],
        timeout: float,
        asker: Asker | None = None,
    ) -> Result:
        """`asker` answers any question that the server has meanwhile."""
        with suppress(SessionLostError):
            return await self._request(send, timeout, asker)
        return await self._request(send, timeout, asker)

    async def _request(
        self, send: Callable[["Session"], Awaitable[Result]], timeout: float, asker: Asker | None
    ) -> Result:
        session, attempt = await self.ready(), self._attempt
        try:
            async with self._in_flight.calling(timeout, asker):
                return await send(session)
        except SessionLostError:
            if not attempt.cancel_called:
                self.restart()
            raise
        except LoginRequiredError as error:
            self._fail(attempt, error)
            raise
        except DisconnectedError as error:
            cause = self.error or error
            raise McpError(f"{cause} during the call, which may have taken effect") from None

    async def _run(self, attempt: anyio.CancelScope) -> None:
        with attempt:
            # The last program must be gone first: it may hold a port or a lock.
            await self._predecessors_gone()
            async with self._one_connection:
                try:
                    with suppress(HandshakeRefusedError):
                        await self._connect(attempt, handshake=True)
                    await self._connect(attempt, handshake=False)
                except McpError as error:
                    self._fail(attempt, error)
                except OSError as error:
                    self._fail(attempt, McpError(f"could not be started: {error}"))
                finally:
                    self._fail(attempt, McpError("ended"))

    async def _connect(self, attempt: anyio.CancelScope, *, handshake: bool) -> None:
        async with self._transport(attempt) as transport:
            from app_server.mcp.session import open_session

            limit = self.launch.startup_timeout
            opening = open_session(
                transport,
                self.relist,
                self._in_flight.elicit,
                root_of(self.launch),
                handshake=handshake,
            )
            with anyio.move_on_after(limit) as startup:
                async with opening as session:
                    await self._list(session)
                    if self._stale.is_set():  # Some add tools as soon as they know the client.
                        await self._list(session)
                    startup.deadline = math.inf
                    self.session = session
                    self._enter("ready")
                    await self._follow_changes(session)
            raise McpError(f"was not ready within {limit:g} s (startup_timeout_sec)")

    @asynccontextmanager
    async def _transport(self, attempt: anyio.CancelScope) -> AsyncIterator["Transport"]:
        launch = self.launch
        if bool(launch.command) == bool(launch.url):
            raise McpError("must have either `command` or `url` in its settings")
        if launch.url and not launch.url.lower().startswith(("http://", "https://")):
            raise McpError("has a `url` that must begin with http:// or https://")
        sdk = self._host.sdk  # It loads while the login shell and the program start.
        variables = await self._host.login.variables()
        if launch.url:
            await sdk.loaded()
            from app_server.mcp.http import http_transport

            yield http_transport(launch.url, launch, variables, self._host.scope.home)
            return
        host = self._host
        program = program_launch(launch, variables, host.writable, host.scope.home)
        async with spawn(host.keepers, program) as child:
            try:
                await sdk.loaded()
                from app_server.mcp.stdio import pipe_transport

                yield pipe_transport(child, partial(self._fail, attempt))
            finally:
                child.stdin.close()
                with anyio.move_on_after(GOODBYE_SECONDS, shield=True):
                    await child.wait()

    async def _follow_changes(self, session: "Session") -> None:
        while True:
            await self._stale.wait()
            self._mark_busy()
            with suppress(McpError), anyio.move_on_after(self.launch.startup_timeout):
                await self._list(session)  # On a failure, the last list stands.
            await anyio.lowlevel.checkpoint_if_cancelled()  # Only a restart wakes its waiters.
            self._idle.set()
            await anyio.sleep(RELIST_SECONDS)

    async def _list(self, session: "Session") -> None:
        self._stale = anyio.Event()
        listed = sorted(await session.tools(), key=lambda tool: tool["name"])
        tools = {tool["name"]: tool for tool in listed}
        if tools != self.tools:
            self.tools = tools

    def _mark_busy(self) -> None:
        if self._idle.is_set():
            self._idle = anyio.Event()
            self.busy_since = anyio.current_time()

    def _fail(self, attempt: anyio.CancelScope, error: McpError) -> None:
        """The first cause is the one that counts."""
        if not attempt.cancel_called and not self._host.scope.cancelled:
            attempt.cancel()
            self._enter("failed", error)

    def _enter(self, state: StartupState, error: McpError | None = None) -> None:
        self.state, self.error = state, error
        if state != "starting":
            self._idle.set()
        for watcher in self.watchers:
            watcher(self)
