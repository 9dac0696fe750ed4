"""The running servers. Those with equal settings are one, which stops when nobody holds it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from app_server.config.mcp import McpLaunch
from app_server.scope import ServerScope
from app_server.tools.mcp.server import McpServer


class ServerPool:
    def __init__(self, scope: ServerScope) -> None:
        self.servers: list[McpServer] = []
        self._leaving: list[McpServer] = []
        self._scope = scope

    @contextmanager
    def hold(
        self, name: str, launch: McpLaunch, watcher: Callable[[McpServer], None] = lambda _: None
    ) -> Iterator[McpServer]:
        """`watcher` hears of each change of state from now on."""
        same = (each for each in self.servers if each.name == name and each.launch == launch)
        server = next(same, None)
        if server is None:
            server = McpServer(self._scope, name, launch, partial(self._vacated, name))
            self.servers.append(server)
        server.watchers.append(watcher)
        try:
            yield server
        finally:
            server.watchers.remove(watcher)
            if not server.watchers:
                self.servers.remove(server)
                server.stop()
                self._leaving.append(server)
                self._scope.spawn(self._see_off, server)

    async def _see_off(self, server: McpServer) -> None:
        await server.disconnected()
        self._leaving.remove(server)

    async def _vacated(self, name: str) -> None:
        for server in [each for each in self._leaving if each.name == name]:
            await server.disconnected()
