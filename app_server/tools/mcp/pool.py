"""The running servers. Those with equal settings are one, which stops when nobody holds it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app_server.config.mcp import McpLaunch
from app_server.scope import ServerScope
from app_server.tools.mcp.server import McpServer


class ServerPool:
    def __init__(self, scope: ServerScope) -> None:
        self.servers: list[McpServer] = []
        self._scope = scope

    @contextmanager
    def hold(
        self, name: str, launch: McpLaunch, watcher: Callable[[McpServer], None] = lambda _: None
    ) -> Iterator[McpServer]:
        """`watcher` hears of each change of state from now on."""
        same = (each for each in self.servers if each.name == name and each.launch == launch)
        server = next(same, None)
        if server is None:
            server = McpServer(self._scope, name, launch)
            self.servers.append(server)
        server.watchers.append(watcher)
        try:
            yield server
        finally:
            server.watchers.remove(watcher)
            if not server.watchers:
                self.servers.remove(server)
                server.stop()
