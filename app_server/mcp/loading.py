"""Importing the `mcp` package without stalling other threads' turns."""

import anyio
from anyio import to_thread

from app_server.scope import Scope


class SdkLoader:
    def __init__(self, owner: Scope) -> None:
        self._done = anyio.Event()
        owner.spawn(self._load)

    async def loaded(self) -> None:
        await self._done.wait()

    async def _load(self) -> None:
        try:
            await to_thread.run_sync(_import_its_users, abandon_on_cancel=True)
        finally:
            self._done.set()


def _import_its_users() -> None:
    from app_server.mcp import http, oauth, session, stdio  # noqa: F401
