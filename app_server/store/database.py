"""The SQLite file: opening it, writing to it, and its errors.

A committed transaction survives any death of the process. A file that is damaged, or newer than we
know, is reported and never rewritten.

Another process may hold the write lock for long, and the event loop must not wait for it. So a
request awaits the lock in `transaction`, and can be refused. A running turn cannot always wait, as
when it is stopped: its writes join a backlog, which is written in order once the lock is free.
"""

import os
import sqlite3
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio

from app_server.scope import Scope
from app_server.store.migrations import MIGRATIONS
from protocol.errors import INTERNAL_ERROR, RpcError

Result = TypeVar("Result")
Statement = tuple[str, tuple[Any, ...]]

BUSY_SECONDS = 30
BLOCKING_MS = 50  # The longest that the event loop stops for the lock: enough for a usual write.
RETRY_SECONDS = 0.02


class StoreError(RpcError):
    def __init__(self, path: Path | None, cause: Exception | str) -> None:
        reason = getattr(cause, "sqlite_errorcode", 0) & 0xFF
        self.is_locked = reason == sqlite3.SQLITE_BUSY
        hint = _HINTS.get(reason, "")
        super().__init__(f"Cannot use the thread store {path}: {cause}.{hint}", INTERNAL_ERROR)


_DAMAGED = (
    " It was left as it is. Close every Treadle, and move that file aside together with the -wal"
    " and -shm files beside it, if any. Then put a backup in its place, or start anew."
)
_LOCKED = f" Another program has held its write lock for {BUSY_SECONDS} seconds."
_NO_ROOM = " What was stored before is intact. Check the disk's free space and try again."
_HINTS = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_FULL: _NO_ROOM,
    sqlite3.SQLITE_IOERR: _NO_ROOM,
}


class Database:
    """One connection, to a file or, without a path, to memory."""

    def __init__(self, path: Path | None, owner: Scope | None = None) -> None:
        """`owner` writes the backlog. Without one there is none, and writes block for the lock."""
        self.path = path
        self._owner: Scope | None = None  # Set last, so that migrations block for the lock.
        self._backlog: deque[list[Statement]] = deque()
        self._group: list[Statement] | None = None  # Collects a `together` for the backlog.
        self._when_written: list[Callable[[], None]] = []
        try:
            if path and not path.exists():
                # SQLite gives its side files the mode of this one.
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None
            )
        except (OSError, sqlite3.Error) as error:
            raise StoreError(path, error) from error
        try:
            self._prepare()
        except StoreError:
            self.close()
            raise
        if owner:
            self._owner = owner
            self._wait_for_locks(BLOCKING_MS)

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: Any) -> list[Any]:
        """Run a statement now. A query does not see the backlog."""
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise StoreError(self.path, error) from error
        except UnicodeEncodeError:
            # A file name that is not UTF-8 reached a text column, which is only shown or searched.
            return self.run(statement, *map(_without_surrogates, values))

    def write(self, statement: str, *values: Any) -> None:
        """Write now if the lock can be had, and else as part of the backlog."""
        with self.together():
            if self._group is None:
                self.run(statement, *values)
            else:
                self._group.append((statement, values))

    @contextmanager
    def together(self) -> Iterator[None]:
        """The block's writes are stored all or not at all. It must not await."""
        if self._connection.in_transaction or self._group is not None:
            yield
        elif not self._backlog and self._begin():
            with self._committing():
                yield
        else:
            group = self._group = []
            try:
                yield
            finally:
                self._group = None
            assert self._owner
            if not self._backlog:
                self._owner.spawn(self._keep_writing)
            self._backlog.append(group)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Wait for the lock. The block sees all earlier writes, and must not await."""
        await self._lock()
        with self._committing():
            yield

    @property
    def is_behind(self) -> bool:
        """Whether something was written that a query cannot see yet."""
        return bool(self._backlog)

    async def caught_up(self) -> None:
        """Wait until all that was written is stored, and so can be read."""
        if self._backlog:
            async with self.transaction():
                pass

    def when_caught_up(self, action: Callable[[], None]) -> None:
        if self._backlog:
            self._when_written.append(action)
        else:
            action()

    def others_commits(self) -> int:
        """A number that changes whenever another connection commits."""
        version: int = self.run("PRAGMA data_version")[0][0]
        return version

    async def in_background(self, job: Callable[["Database"], Result]) -> Result:
        """Run a job whose length grows with the data on a connection and thread of its own."""
        if self.path is None:
            return job(self)

        def run() -> Result:
            with closing(Database(self.path)) as database:
                return job(database)

        return await anyio.to_thread.run_sync(run)

    def _begin(self) -> bool:
        """False if another process holds the lock."""
        try:
            self.run("BEGIN IMMEDIATE")
        except StoreError as error:
            if self._owner and error.is_locked:
                return False
            raise
        return True

    @contextmanager
    def _committing(self) -> Iterator[None]:
        try:
            yield
            self.run("COMMIT")
        finally:
            self._connection.rollback()

    async def _lock(self) -> None:
        """Write the backlog, and begin a transaction."""
        if not self._backlog and self._begin():
            return
        deadline = anyio.current_time() + BUSY_SECONDS
        while True:
            await anyio.sleep(RETRY_SECONDS)
            self._wait_for_locks(0)
            try:
                self._write_backlog()
                self.run("BEGIN IMMEDIATE")
                return
            except StoreError as error:
                if not error.is_locked or anyio.current_time() > deadline:
                    raise
            finally:
                self._wait_for_locks(BLOCKING_MS)

    def _write_backlog(self) -> None:
        while self._backlog:
            self.run("BEGIN IMMEDIATE")
            with self._committing():
                for statement, values in self._backlog[0]:
                    self.run(statement, *values)
            self._backlog.popleft()
        while self._when_written:
            self._when_written.pop()()

    async def _keep_writing(self) -> None:
        while self._backlog:
            with suppress(StoreError):  # Whoever awaits `caught_up` is told of it.
                await self.caught_up()

    def _wait_for_locks(self, milliseconds: int) -> None:
        self.run(f"PRAGMA busy_timeout = {milliseconds}")

    def _prepare(self) -> None:
        # SQLite's own `lower` knows only ASCII.
        self._connection.create_function(
            "folded", 1, lambda text: text and text.lower(), deterministic=True
        )
        self.run("PRAGMA synchronous = NORMAL")
        self.run("PRAGMA secure_delete = ON")
        if self._version() == len(MIGRATIONS):
            return
        self._enter_wal_mode()
        with self.together():
            for migration in MIGRATIONS[self._version() :]:
                for statement in migration:
                    self.run(statement)
            self.run(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _version(self) -> int:
        version: int = self.run("PRAGMA user_version")[0][0]
        if version > len(MIGRATIONS):
            raise StoreError(self.path, f"its format, {version}, needs a newer Treadle")
        return version

    def _enter_wal_mode(self) -> None:
        """SQLite does not wait its turn for this, and two editor windows may start at once."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise StoreError(self.path, error) from error
                time.sleep(0.005)


def _without_surrogates(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
