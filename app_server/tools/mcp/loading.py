"""Importing the `mcp` package without stalling other threads' turns."""

from importlib import import_module

import anyio
from anyio import to_thread

from app_server.scope import ServerScope

MODULES = ("session", "stdio", "http", "oauth")


class Library:
    def __init__(self, scope: ServerScope) -> None:
        self._done = anyio.Event()
        scope.spawn(self._load)

    async def loaded(self) -> None:
        await self._done.wait()

    async def _load(self) -> None:
        try:
            for name in MODULES:
                module = f"{__package__}.{name}"
                await to_thread.run_sync(import_module, module, abandon_on_cancel=True)
        finally:
            self._done.set()
