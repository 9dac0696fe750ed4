"""A client's watches on files and folders. Each ends with `fs/unwatch` or with the connection."""

import os
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

import anyio
import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from app_server.audience import Listener
from app_server.scope import Scope
from protocol.errors import RpcError
from protocol.files import FsChangedNotification

# Each watch takes a thread and, on Linux, one of the user's 128 inotify instances.
MAX_WATCHES = 64
DEBOUNCE_MS = 200
STEP_MS = 50

Batches = Generator[set[Path], None, None]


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
        batches = _changes(real)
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
                touched = await anyio.to_thread.run_sync(_next_changes, batches, limiter=own_thread)
                if not touched or scope.cancel_called:
                    return
                changed = sorted(str(path / each.relative_to(real)) for each in touched)
                self._listener.emit(FsChangedNotification(watch_id=watch_id, changed_paths=changed))


def _next_changes(batches: Batches) -> set[Path] | None:
    return next(filter(None, batches), None)


def _changes(real: Path) -> Batches:
    """What has changed at `real` or directly in it. The first batch comes once the watch is on.

    At a name that is not UTF-8, watchfiles drops its batch and gives up. It is then started again,
    and what it lost is found by comparing the entries with how they were last reported.
    """
    stamps, has_missed = _Stamps(real), False
    while True:
        with suppress(WatchfilesRustInternalError), closing(_watch(real)) as batches:
            for batch in batches:
                touched = {path for _, name in batch if (path := Path(name)).is_relative_to(real)}
                stamps.renew(touched)
                yield touched | (stamps.renew_all() if has_missed else set())
                has_missed = False
            return
        if _Cancellation().is_set():  # While such names keep changing, watchfiles never asks.
            return
        has_missed = True
        yield stamps.renew_all()


def _watch(real: Path) -> Generator[set[tuple[watchfiles.Change, str]], None, None]:
    return watchfiles.watch(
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


class _Stamps:
    """Enough about each watched entry to tell later that it has changed."""

    def __init__(self, real: Path) -> None:
        self._real = real
        self._known: dict[Path, tuple[int, int, int]] = {}
        self.renew_all()

    def renew_all(self) -> set[Path]:
        try:
            present = list(self._real.iterdir())
        except OSError:
            present = [self._real]
        return self.renew({*present, *self._known})

    def renew(self, paths: set[Path]) -> set[Path]:
        """Returns those that have changed."""
        before = {path: self._known.pop(path, None) for path in paths}
        for path in paths:
            with suppress(OSError):
                status = path.lstat()
                self._known[path] = status.st_ino, status.st_ctime_ns, status.st_size
        return {path for path in paths if self._known.get(path) != before[path]}


class _Cancellation:
    """Shows a worker thread's cancellation as the event that watchfiles polls."""

    def is_set(self) -> bool:
        try:
            anyio.from_thread.check_cancelled()
        except BaseException:  # The class of a cancellation cannot be asked for in a thread.
            return True
        return False
