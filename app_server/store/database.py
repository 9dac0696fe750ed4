"""The SQLite file: opening it, its format and migrations, and its errors.

A committed transaction survives any death of the process. A file that is damaged, or newer than we
know, is reported and never rewritten.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio

from protocol.errors import INTERNAL_ERROR, RpcError

Result = TypeVar("Result")

BUSY_SECONDS = 30

# Migration N takes the format from version N to N + 1. A released one is never edited.
MIGRATIONS: Sequence[Sequence[str]] = [
    [
        """CREATE TABLE threads (
            key INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            listed INTEGER NOT NULL,
            archived INTEGER NOT NULL,
            created_ms INTEGER NOT NULL,
            updated_ms INTEGER NOT NULL,
            recency_ms INTEGER NOT NULL,
            name TEXT,
            preview TEXT NOT NULL,
            cwd TEXT NOT NULL,
            provider TEXT NOT NULL,
            model TEXT NOT NULL,
            source TEXT NOT NULL,
            forked_from TEXT,
            git_info TEXT
        )""",
        "CREATE INDEX threads_by_creation ON threads (listed, archived, created_ms)",
        "CREATE INDEX threads_by_update ON threads (listed, archived, updated_ms)",
        "CREATE INDEX threads_by_recency ON threads (listed, archived, recency_ms)",
        """CREATE TABLE entries (
            id INTEGER PRIMARY KEY,
            thread INTEGER NOT NULL,
            position INTEGER NOT NULL,
            kind TEXT NOT NULL,
            turn TEXT,
            text TEXT,
            data BLOB NOT NULL
        )""",
        "CREATE UNIQUE INDEX entries_by_position ON entries (thread, position)",
        "CREATE INDEX entries_by_kind ON entries (thread, kind, position)",
        "CREATE INDEX entries_by_turn ON entries (thread, turn, kind, position)",
        """CREATE VIRTUAL TABLE search USING fts5 (
            text, content = entries, content_rowid = id, tokenize = trigram
        )""",
        """CREATE TRIGGER index_added AFTER INSERT ON entries WHEN new.text NOTNULL BEGIN
            INSERT INTO search (rowid, text) VALUES (new.id, new.text);
        END""",
        """CREATE TRIGGER index_changed AFTER UPDATE ON entries WHEN old.text IS NOT new.text BEGIN
            INSERT INTO search (search, rowid, text)
                SELECT 'delete', old.id, old.text WHERE old.text NOTNULL;
            INSERT INTO search (rowid, text) SELECT new.id, new.text WHERE new.text NOTNULL;
        END""",
        """CREATE TRIGGER index_removed AFTER DELETE ON entries WHEN old.text NOTNULL BEGIN
            INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, old.text);
        END""",
    ],
]


class StoreError(RpcError):
    def __init__(self, path: Path | None, cause: Exception | str) -> None:
        hint = _HINTS.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, "")
        super().__init__(f"Cannot use the thread store {path}: {cause}.{hint}", INTERNAL_ERROR)


_DAMAGED = " The file was left as it is: restore it from a backup, or move it aside to start anew."
_NO_ROOM = " What was stored before is intact. Check the disk's free space and try again."
_HINTS = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_FULL: _NO_ROOM,
    sqlite3.SQLITE_IOERR: _NO_ROOM,
}


class Database:
    """One connection, to a file or, without a path, to memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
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

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise StoreError(self.path, error) from error
        except UnicodeEncodeError:
            # A file name that is not UTF-8 reached a text column, which is only shown or searched.
            return self.run(statement, *map(_without_surrogates, values))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing; an inner one joins the outer. The block must not await."""
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            self._connection.rollback()

    async def in_background(self, job: Callable[["Database"], Result]) -> Result:
        """Run a job whose length grows with the data on a connection and thread of its own."""
        if self.path is None:
            return job(self)

        def run() -> Result:
            with closing(Database(self.path)) as database:
                return job(database)

        return await anyio.to_thread.run_sync(run)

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
        with self.transaction():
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
