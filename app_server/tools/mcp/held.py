"""The servers that one thread holds, with the thread's own view of their tools."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import anyio

from app_server.config.mcp import McpServerSettings
from app_server.config.schema import Config
from app_server.scope import ThreadScope
from app_server.tools.base import ToolError
from app_server.tools.mcp import catalogue
from app_server.tools.mcp.catalogue import Entry, Listing
from app_server.tools.mcp.errors import LoginRequiredError, McpError
from app_server.tools.mcp.pool import ServerPool
from app_server.tools.mcp.server import McpServer
from protocol.mcp import Json, McpServerStatusUpdatedNotification, StartupState

PATIENCE_SECONDS = 3


class Held:
    def __init__(self, server: McpServer, settings: McpServerSettings, lease: ExitStack) -> None:
        self.server = server
        self.settings = settings
        self.lease = lease
        self._listing = Listing(server.name, [])
        self._source: tuple[dict[str, Json] | None, McpServerSettings] = (None, settings)

    @property
    def listing(self) -> Listing:
        """The same object, for as long as nothing has changed."""
        server, (tools, settings) = self.server, self._source
        if server.session and (tools is not server.tools or settings is not self.settings):
            self._source = (server.tools, self.settings)
            allowed = (t for name, t in (server.tools or {}).items() if self.settings.allows(name))
            entries = [catalogue.entry(server.name, tool) for tool in allowed]
            self._listing = Listing(server.name, entries, server.session.instructions)
        return self._listing


class HeldServers:
    def __init__(self, thread: ThreadScope) -> None:
        self._thread = thread
        self._held: dict[str, Held] = {}
        thread.spawn(self._release_at_close)

    def __iter__(self) -> Iterator[Held]:
        return iter([self._held[name] for name in sorted(self._held)])

    def follow(self, config: Config, cwd: Path) -> None:
        """Hold what the configuration now names, and let go of the rest."""
        wanted = {name: each for name, each in config.mcp_servers.items() if each.enabled}
        for name, held in list(self._held.items()):
            if name in wanted and wanted[name].launch(cwd) == held.server.launch:
                held.settings = wanted[name]
            else:
                self._release(name)
        for name in sorted(wanted.keys() - self._held.keys()):
            self._hold(name, wanted[name], cwd)

    async def settle(self) -> None:
        """Wait a little for servers that are starting or listing; for required ones, to the end."""
        for held in self:
            server = held.server
            if held.settings.required:
                try:
                    await server.ready()
                except McpError as error:
                    raise ToolError(f"The required {error.for_user(server.name)}") from None
        with anyio.move_on_after(PATIENCE_SECONDS):
            for held in self:
                # A server that has had its time is not waited for by each new turn and thread.
                with anyio.CancelScope(deadline=held.server.busy_since + PATIENCE_SECONDS):
                    await held.server.settled()

    def named(self, server: str) -> Held:
        if server not in self._held:
            names = ", ".join(sorted(self._held)) or "none"
            raise ToolError(f"There is no MCP server `{server}`. The servers are: {names}.")
        return self._held[server]

    def lookup(self, name: str) -> tuple[Held, Entry] | None:
        """Models also write the server's own name for a tool: alone, or after `__` or a dot."""
        everything = [(held, entry) for held in self for entry in held.listing.entries]
        if exact := [pair for pair in everything if pair[1].spec.name == name]:
            return exact[0]
        near = [
            (held, entry)
            for held, entry in everything
            for prefix in ("", f"mcp__{entry.server}__", f"mcp__{entry.server}.")
            if name == prefix + entry.tool
        ]
        return near[0] if len(near) == 1 else None

    async def resolve(self, name: str) -> tuple[Held, Entry]:
        """As `lookup`, starting and waiting for a server that might have the tool."""
        found = self.lookup(name)
        for held in () if found else self:
            if catalogue.may_belong(name, held.server.name):
                try:
                    await held.server.ready()
                except McpError as error:
                    raise ToolError(error.for_model(held.server.name)) from None
                await held.server.settled()
                if found := self.lookup(name):
                    break
        if not found:
            raise ToolError(f"There is no MCP tool `{name}`. Find its name with mcp_search.")
        return found

    def _hold(self, name: str, settings: McpServerSettings, cwd: Path) -> None:
        lease = ExitStack()
        pool = self._thread.server.get(ServerPool)
        server = lease.enter_context(pool.hold(name, settings.launch(cwd), self._report))
        self._held[name] = Held(server, settings, lease)
        if server.state == "failed":
            server.revive()
            return
        # Every thread hears the same story, even of a server that another thread started.
        self._emit(name, "starting")
        if server.state == "ready":
            self._emit(name, "ready")

    def _release(self, name: str) -> None:
        held = self._held.pop(name)
        if held.server.state == "starting":
            self._emit(name, "cancelled")
        held.lease.close()

    async def _release_at_close(self) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            while self._held:
                self._held.popitem()[1].lease.close()

    def _report(self, server: McpServer) -> None:
        self._emit(server.name, server.state, server.error)

    def _emit(self, name: str, state: StartupState, error: McpError | None = None) -> None:
        login = isinstance(error, LoginRequiredError)
        self._thread.audience.emit(
            McpServerStatusUpdatedNotification(
                thread_id=self._thread.id,
                name=name,
                status=state,
                error=error.for_user(name) if error else None,
                failure_reason="reauthenticationRequired" if login else None,
            )
        )
