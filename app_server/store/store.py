"""The home's threads, which several processes share."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from app_server.home import Home
from app_server.ids import now_ms
from app_server.scope import Scope
from app_server.store import catalog
from app_server.store.catalog import ThreadRow
from app_server.store.claims import Claims
from app_server.store.database import RETRY_SECONDS, Database, StoreError
from protocol.errors import RpcError

CLAIM_SECONDS = 0.5  # A claim is let go a moment after its turn's end is announced.
CLOSING_SECONDS = 5

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CLAIMED_WITHIN_MS = 60_000

log = logging.getLogger(__name__)


class ThreadBusyError(RpcError):
    """Another process is at work on the thread. Clients match these words."""

    def __init__(self, thread_id: str) -> None:
        super().__init__(f"thread {thread_id} already has an active writer")


class Store:
    def __init__(self, home: Home, owner: Scope | None = None) -> None:
        """See `Database` for `owner`."""
        path = home.private / "threads.sqlite"
        try:
            self.claims = Claims(home.folder() / "threads.lock")
        except OSError as error:
            raise StoreError(path, error) from error
        try:
            self.database = Database(path, owner)
            self._sweep()
        except StoreError:
            self.claims.close()
            raise

    def find(self, thread_id: str) -> ThreadRow | None:
        row = catalog.find(self.database, thread_id)
        return row if row and row.listed else None

    def existing(self, thread_id: str) -> ThreadRow:
        if row := self.find(check_id(thread_id, "session")):
            return row
        raise no_rollout(thread_id)

    async def claim(self, thread_id: str, key: int) -> None:
        deadline = anyio.current_time() + CLAIM_SECONDS
        while not self.claims.take(key):
            if anyio.current_time() > deadline:
                raise ThreadBusyError(thread_id)
            await anyio.sleep(RETRY_SECONDS)

    @asynccontextmanager
    async def claimed(self, row: ThreadRow) -> AsyncIterator[None]:
        await self.claim(row.id, row.key)
        try:
            yield
        finally:
            self.claims.release(row.key)

    async def close(self) -> None:
        """Leave everything in the main file, so that a copy of that one file is whole."""
        with anyio.move_on_after(CLOSING_SECONDS) as timer, suppress(StoreError):
            await self.database.caught_up()
            # Closing does this too, but only if no other process has the store open.
            self.database.run("PRAGMA wal_checkpoint(PASSIVE)")
        if timer.cancelled_caught:
            log.warning("the store stayed locked, so the end of a turn was not saved")
        self.database.close()
        self.claims.close()

    def _sweep(self) -> None:
        """Remove the threads that a dead process started and never used, or was deleting."""
        for key in catalog.unlisted_keys(self.database, now_ms() - _CLAIMED_WITHIN_MS):
            if self.claims.take(key):
                if key in catalog.unlisted_keys(self.database, now_ms()):
                    catalog.remove(self.database, key)
                self.claims.release(key)


def check_id(thread_id: str, noun: str = "thread") -> str:
    if not _UUID.fullmatch(thread_id):
        raise RpcError(f"invalid {noun} id: `{thread_id[:100]}` is not a UUID")
    return thread_id


def no_rollout(thread_id: str) -> RpcError:
    """Clients match these words to tell a missing thread from a failure."""
    return RpcError(f"no rollout found for thread id {thread_id}")
