"""The servers that one thread holds, with the thread's own view of their tools."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from operator import is_not
from pathlib import Path

import anyio

from app_server.config.mcp import McpServerSettings
from app_server.config.schema import Config
from app_server.errors import ToolError
from app_server.mcp import catalogue
from app_server.mcp.catalogue import Entry, Listing
from app_server.mcp.errors import LoginRequiredError, McpError
from app_server.mcp.pool import ServerPool
from app_server.mcp.server import McpServer
from app_server.sandbox.reach import writable_folders
from app_server.secrets.masks import Masks
from app_server.settings import Settings
from app_server.thread_scope import ThreadScope
from protocol.mcp import McpServerStatusUpdatedNotification, StartupState

PATIENCE_SECONDS = 3


class ServerLease:
    def __init__(
        self,
        server: McpServer,
        settings: McpServerSettings,
        hold: ExitStack,
        masks: Callable[[], Masks],
    ) -> None:
        self.server = server
        self.settings = settings
        self.release = hold.close
        self._listing = Listing(server.name, [])
        self._masks = masks
        self._sources: tuple[object, ...] = (None, None, None)

    @property
    def listing(self) -> Listing:
        """The same object, for as long as nothing has changed."""
        server, masks = self.server, self._masks()
        sources = (server.tools, self.settings, masks)
        if server.session and any(map(is_not, sources, self._sources)):
            self._sources = sources
            entries = [
                catalogue.entry(server.name, masks.in_json(tool) | {"name": name})
                for name, tool in (server.tools or {}).items()
                if self.settings.allows(name)
            ]
            self._listing = Listing(server.name, entries, masks.apply(server.session.instructions))
        return self._listing


class ThreadServers:
    def __init__(self, thread: ThreadScope, pool: ServerPool, masks: Callable[[], Masks]) -> None:
        self._masks = masks
        self._pool = pool
        self._thread = thread
        self._leases: dict[str, ServerLease] = {}
        thread.on_close(self._release_all)

    def __iter__(self) -> Iterator[ServerLease]:
        return iter([self._leases[name] for name in sorted(self._leases)])

    def follow(self, config: Config, settings: Settings) -> None:
        """Hold what the configuration now names, and let go of the rest."""
        cwd = settings.cwd
        self._pool.host.writable |= writable_folders(config, cwd, settings)
        wanted = {name: each for name, each in config.mcp_servers.items() if each.enabled}
        for name, lease in list(self._leases.items()):
            if name in wanted and wanted[name].launch(cwd) == lease.server.launch:
                lease.settings = wanted[name]
            else:
                self._release(name)
        for name in sorted(wanted.keys() - self._leases.keys()):
            self._hold(name, wanted[name], cwd)

    async def wait_for_tools(self) -> None:
        """Wait a little for servers that are starting or listing; for required ones, to the end."""
        for lease in self:
            server = lease.server
            if lease.settings.required:
                try:
                    await server.ready()
                except McpError as error:
                    raise ToolError(f"The required {error.for_user(server.name)}") from None
        with anyio.move_on_after(PATIENCE_SECONDS):
            for lease in self:
                # The start-up wait applies once for each server, not once for each turn.
                with anyio.CancelScope(deadline=lease.server.busy_since + PATIENCE_SECONDS):
                    await lease.server.until_idle()

    def named(self, server: str) -> ServerLease:
        if server not in self._leases:
            names = ", ".join(sorted(self._leases)) or "none"
            raise ToolError(f"There is no MCP server `{server}`. The servers are: {names}.")
        return self._leases[server]

    def lookup(self, name: str) -> tuple[ServerLease, Entry] | None:
        """Models also write the server's own name for a tool: alone, or after `__` or a dot."""
        everything = [(lease, entry) for lease in self for entry in lease.listing.entries]
        if exact := [pair for pair in everything if pair[1].spec.name == name]:
            return exact[0]
        near = [
            (lease, entry)
            for lease, entry in everything
            for prefix in ("", f"mcp__{entry.server}__", f"mcp__{entry.server}.")
            if name == prefix + entry.tool
        ]
        return near[0] if len(near) == 1 else None

    async def resolve(self, name: str) -> tuple[ServerLease, Entry]:
        """As `lookup`, starting and waiting for a server that might have the tool."""
        found = self.lookup(name)
        for lease in () if found else self:
            if catalogue.may_belong(name, lease.server.name):
                try:
                    await lease.server.ready()
                except McpError as error:
                    raise ToolError(error.for_model(lease.server.name)) from None
                await lease.server.until_idle()
                if found := self.lookup(name):
                    break
        if not found:
            raise ToolError(f"There is no MCP tool `{name}`. Find its name with mcp_search.")
        return found

    def _hold(self, name: str, settings: McpServerSettings, cwd: Path) -> None:
        hold = ExitStack()
        server = hold.enter_context(self._pool.hold(name, settings.launch(cwd), self._report))
        self._leases[name] = ServerLease(server, settings, hold, self._masks)
        if server.state == "failed":
            server.revive()
            return
        # Every thread is sent `starting` and then `ready`, even if another one started the server.
        self._emit(name, "starting")
        if server.state == "ready":
            self._emit(name, "ready")

    def _release(self, name: str) -> None:
        lease = self._leases.pop(name)
        if lease.server.state == "starting":
            self._emit(name, "cancelled")
        lease.release()

    def _release_all(self) -> None:
        while self._leases:
            self._leases.popitem()[1].release()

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
