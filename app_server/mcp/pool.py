"""The running servers. Those with equal settings are one, which stops when nobody holds it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from app_server.config.mcp import McpLaunch
from app_server.mcp.server import McpHost, McpServer


class ServerPool:
    def __init__(self, host: McpHost) -> None:
        self.servers: list[McpServer] = []
        self._stopping: list[McpServer] = []
        self.host = host

    @contextmanager
    def hold(
        self, name: str, launch: McpLaunch, watcher: Callable[[McpServer], None] = lambda _: None
    ) -> Iterator[McpServer]:
        """`watcher` hears of each change of state from now on."""
        same = (each for each in self.servers if each.name == name and each.launch == launch)
        server = next(same, None)
        if server is None:
            server = McpServer(self.host, name, launch, partial(self._wait_for_stopped, name))
            self.servers.append(server)
        server.watchers.append(watcher)
        try:
            yield server
        finally:
            server.watchers.remove(watcher)
            if not server.watchers:
                self.servers.remove(server)
                server.stop()
                self._stopping.append(server)
                self.host.scope.spawn(self._forget_once_gone, server)

    async def _forget_once_gone(self, server: McpServer) -> None:
        await server.disconnected()
        self._stopping.remove(server)

    async def _wait_for_stopped(self, name: str) -> None:
        for server in [each for each in self._stopping if each.name == name]:
            await server.disconnected()
