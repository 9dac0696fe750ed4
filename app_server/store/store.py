"""The home's threads, which several processes share."""

import re

from app_server.ids import now_ms
from app_server.scope import ServerScope
from app_server.store import catalog
from app_server.store.catalog import ThreadRecord
from app_server.store.claims import Claims
from app_server.store.database import Database, StoreError
from protocol.errors import RpcError

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CLAIMED_WITHIN_MS = 60_000


class Store:
    def __init__(self, server: ServerScope) -> None:
        path = server.home.private / "threads.sqlite"
        try:
            self.claims = Claims(server.home.folder() / "threads.lock")
        except OSError as error:
            raise StoreError(path, error) from error
        try:
            self.database = Database(path)
            self._sweep()
        except StoreError:
            self.claims.close()
            raise

    def find(self, thread_id: str) -> ThreadRecord | None:
        record = catalog.find(self.database, thread_id)
        return record if record and record.listed else None

    def existing(self, thread_id: str) -> ThreadRecord:
        if record := self.find(check_id(thread_id, "session")):
            return record
        raise no_rollout(thread_id)

    def claim(self, thread_id: str, key: int) -> None:
        if not self.claims.take(key):
            raise RpcError(f"thread {thread_id} already has an active writer")

    def _sweep(self) -> None:
        """Remove the threads that a dead process started and never used."""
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
