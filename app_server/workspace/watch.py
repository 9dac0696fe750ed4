"""A client's watches on files and folders. Each ends with `fs/unwatch` or with the connection."""

import os
from pathlib import Path

import anyio
from watchfiles._rust_notify import RustNotify

from app_server.rpc.client import Client
from protocol.errors import RpcError
from protocol.files import FsChangedNotification

# Each watch takes a thread and, on Linux, one of the user's 128 inotify instances.
MAX_WATCHES = 64
DEBOUNCE_MS = 200
STEP_MS = 50


class Watches:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._scopes: dict[str, anyio.CancelScope] = {}

    def add(self, watch_id: str, path: Path) -> None:
        """No change after this returns is missed, which `watchfiles.awatch` cannot promise."""
        if watch_id in self._scopes:
            raise RpcError(f"watchId already exists: {watch_id}")
        if len(self._scopes) >= MAX_WATCHES:
            raise RpcError(f"A connection can have {MAX_WATCHES} watches at most")
        real = Path(os.path.realpath(path))
        # Editors save by replacing a file, which a watch on the file itself would not survive.
        folder = real if real.is_dir() else real.parent
        notifier = RustNotify([str(folder)], False, False, 0, False, False)
        self._scopes[watch_id] = scope = anyio.CancelScope()
        self._client.spawn(self._report, watch_id, path, real, notifier, scope)

    def remove(self, watch_id: str) -> None:
        if scope := self._scopes.pop(watch_id, None):
            scope.cancel()

    async def _report(
        self, watch_id: str, path: Path, real: Path, notifier: RustNotify, scope: anyio.CancelScope
    ) -> None:
        own_thread = anyio.CapacityLimiter(1)  # The shared pool is for work that ends.
        with scope, notifier:
            while True:
                await self._client.drain()
                events = await anyio.to_thread.run_sync(
                    notifier.watch, DEBOUNCE_MS, STEP_MS, 0, _Cancellation(), limiter=own_thread
                )
                if isinstance(events, str) or scope.cancel_called:
                    return
                touched = {Path(name) for _, name in events if Path(name).is_relative_to(real)}
                if changed := sorted(str(path / each.relative_to(real)) for each in touched):
                    self._client.emit(
                        FsChangedNotification(watch_id=watch_id, changed_paths=changed)
                    )


class _Cancellation:
    """Shows a worker thread's cancellation as the event that the notifier polls."""

    def is_set(self) -> bool:
        try:
            anyio.from_thread.check_cancelled()
        except BaseException:  # The class of a cancellation cannot be asked for in a thread.
            return True
        return False
