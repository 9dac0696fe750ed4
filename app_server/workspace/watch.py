"""A client's watches on files and folders. Each ends with `fs/unwatch` or with the connection."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import anyio
import watchfiles

from app_server.audience import Listener
from app_server.scope import Scope
from protocol.errors import RpcError
from protocol.files import FsChangedNotification

# Each watch takes a thread and, on Linux, one of the user's 128 inotify instances.
MAX_WATCHES = 64
DEBOUNCE_MS = 200
STEP_MS = 50

Batch = set[tuple[watchfiles.Change, str]]
Batches = Generator[Batch, None, None]


class Watches:
    def __init__(self, owner: Scope, listener: Listener) -> None:
        self._owner = owner
        self._listener = listener
        self._scopes: dict[str, anyio.CancelScope] = {}

    async def add(self, watch_id: str, path: Path) -> None:
        """No change after this returns is missed."""
        if watch_id in self._scopes:
            raise RpcError(f"watchId already exists: {watch_id}")
        if len(self._scopes) >= MAX_WATCHES:
            raise RpcError(f"A connection can have {MAX_WATCHES} watches at most")
        real = Path(os.path.realpath(path))
        batches = watchfiles.watch(
            # Editors save by replacing a file, which a watch on the file itself would not survive.
            real if real.is_dir() else real.parent,
            watch_filter=None,
            debounce=DEBOUNCE_MS,
            step=STEP_MS,
            stop_event=_Cancellation(),
            # The watch begins inside the first `next`, which an empty batch ends promptly.
            rust_timeout=STEP_MS,
            yield_on_timeout=True,
            force_polling=False,
            recursive=False,
        )
        await anyio.to_thread.run_sync(next, batches, None)
        self._scopes[watch_id] = scope = anyio.CancelScope()
        self._owner.spawn(self._report, watch_id, path, real, batches, scope)

    def remove(self, watch_id: str) -> None:
        if scope := self._scopes.pop(watch_id, None):
            scope.cancel()

    async def _report(
        self, watch_id: str, path: Path, real: Path, batches: Batches, scope: anyio.CancelScope
    ) -> None:
        own_thread = anyio.CapacityLimiter(1)  # The shared pool is for work that ends.
        with scope, closing(batches):
            while True:
                await self._listener.drain()
                events = await anyio.to_thread.run_sync(_next_changes, batches, limiter=own_thread)
                if not events or scope.cancel_called:
                    return
                touched = {Path(name) for _, name in events if Path(name).is_relative_to(real)}
                if changed := sorted(str(path / each.relative_to(real)) for each in touched):
                    self._listener.emit(
                        FsChangedNotification(watch_id=watch_id, changed_paths=changed)
                    )


def _next_changes(batches: Batches) -> Batch | None:
    return next(filter(None, batches), None)


class _Cancellation:
    """Shows a worker thread's cancellation as the event that watchfiles polls."""

    def is_set(self) -> bool:
        try:
            anyio.from_thread.check_cancelled()
        except BaseException:  # The class of a cancellation cannot be asked for in a thread.
            return True
        return False
