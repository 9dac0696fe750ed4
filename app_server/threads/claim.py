"""A loaded thread's right to write its log, which it holds only while it is at work.

In between, another server may take the thread. Each that does leaves its own token in the log, so
the earlier one can tell that what it has in memory is out of date.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from app_server.ids import new_id
from app_server.store import catalog
from app_server.store.database import StoreError
from app_server.store.log import Log
from app_server.store.store import Store


class Claim:
    def __init__(self, store: Store | None, thread_id: str, log: Log) -> None:
        """An ephemeral thread has no `store`, and is never any other server's."""
        self._store = store
        self._thread_id = thread_id
        self._log = log
        self._token = b'{"by":"%b"}' % new_id().encode()
        self._users = 0
        self.held = store is None

    @property
    def in_use(self) -> bool:
        return self._users > 0

    def sign(self) -> None:
        """Log our token, which tells any other server that its copy of the thread is stale."""
        self._log.append("opened", self._token)

    def is_signed(self) -> bool:
        """False once another server has opened the thread, or deleted it."""
        opened = self._log.latest("opened")
        return opened is not None and opened.data == self._token

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[bool]:
        """Hold the claim, or raise `ThreadBusyError`. Yields True if we held it already."""
        was_held = self.held
        if self._store and not was_held:
            await self._store.claim(self._thread_id, self._log.key)
            self.held = True
        with self.kept():
            yield was_held

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Keep a claim that is held, for work that goes on after the request that took it."""
        assert self.held
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._log.database.when_caught_up(self._release_if_unused)

    def close(self) -> None:
        """The thread is leaving memory. If it never had any content, it leaves the store too."""
        if self._store is None:
            self._log.database.close()
        elif self.held:
            with suppress(StoreError):  # What is left is swept up at a later start.
                if self._is_unlisted():
                    catalog.remove(self._log.database, self._log.key)
            self._log.database.when_caught_up(self._release)

    def _release_if_unused(self) -> None:
        # A thread is unlisted until its first turn. It keeps its claim until then, because a
        # starting server deletes every unlisted thread that is unclaimed, as left by a crash.
        with suppress(StoreError):
            if self._store and not self.in_use and not self._is_unlisted():
                self._release()

    def _release(self) -> None:
        if self._store and self.held:
            self._store.claims.release(self._log.key)
            self.held = False

    def _is_unlisted(self) -> bool:
        row = catalog.find(self._log.database, self._thread_id)
        return row is not None and not row.listed
