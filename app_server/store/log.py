"""One thread's log: entries in the order they began, each with a kind and its JSON.

Entries are only added, unless a revert or a repair that did not help takes them back. A turn or an
item takes its place when it starts, and is rewritten there when it ends. What the model sees is
never rewritten.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import anyio
from pydantic import BaseModel, ValidationError

from app_server.store.database import Database, StoreError
from protocol.errors import RpcError

Kind = Literal[
    # The editor's view.
    "turn",
    "item",
    "aside",
    "opened",
    "dropped",  # A turn that a revert took away, whose file changes can still be undone.
    # The model's view.
    "head",
    "model",
    "queued",
    "delivered",
    "reset",
    # The latest of each is the thread's state.
    "settings",
    "usage",
    "plan",
    "imported",
]

Value = TypeVar("Value", bound=BaseModel)

END = 2**62
_COPY_BATCH = 256
_ERASE_BATCH = 64


class Entry(NamedTuple):
    position: int
    kind: Kind
    turn: str | None
    data: bytes


class Log:
    def __init__(self, database: Database, key: int) -> None:
        self.database = database
        self.key = key
        self._last_position = 0

    def append(
        self, kind: Kind, data: bytes, turn: str | None = None, text: str | None = None
    ) -> int:
        """Add an entry, with `text` for search. Only the holder of the thread's claim may."""
        position = self._next_position()
        self._insert(position, kind, turn, text, data)
        return position

    def move_to_end(self, position: int) -> None:
        if position != self._last_position:
            statement = "UPDATE entries SET position = ? WHERE thread = ? AND position = ?"
            self.database.write(statement, self._next_position(), self.key, position)

    def rewrite(self, position: int, data: bytes, text: str | None = None) -> None:
        self.database.write(
            "UPDATE entries SET data = ?, text = ? WHERE thread = ? AND position = ?",
            *(data, text, self.key, position),
        )

    def remove(self, position: int) -> None:
        self.database.write(
            "DELETE FROM entries WHERE thread = ? AND position = ?", self.key, position
        )

    def cut(self, start: int) -> None:
        self.database.write(
            "DELETE FROM entries WHERE thread = ? AND position >= ?", self.key, start
        )

    def read(
        self,
        *kinds: Kind,
        after: int = 0,
        before: int = END,
        turn: str | None = None,
        backwards: bool = False,
        limit: int = -1,
    ) -> list[Entry]:
        index = "turn" if turn is not None else "kind" if len(kinds) == 1 else "position"
        rows = self.database.run(
            f"""SELECT position, kind, turn, data FROM entries INDEXED BY entries_by_{index}
            WHERE thread = ? AND kind IN ({",".join("?" * len(kinds))})
            AND position > ? AND position < ? {"" if turn is None else "AND turn = ?"}
            ORDER BY position {"DESC" if backwards else ""} LIMIT ?""",
            *(self.key, *kinds, after, before, *([] if turn is None else [turn]), limit),
        )
        return list(map(Entry._make, rows))

    def parse(self, entry: Entry, kind: type[Value]) -> Value:
        """SQLite keeps no checksums, so damage inside an entry shows only here."""
        try:
            return kind.model_validate_json(entry.data)
        except ValidationError:
            cause = f"entry {entry.position} of this thread is damaged, and was left as it is"
            raise StoreError(self.database.path, cause) from None

    def latest(self, kind: Kind, before: int = END) -> Entry | None:
        return next(iter(self.read(kind, before=before, backwards=True, limit=1)), None)

    def newest_first(self, kind: Kind, turn: str | None = None) -> Iterator[Entry]:
        """One entry at a time, for a search that usually ends at once."""
        before = END
        while entries := self.read(kind, before=before, turn=turn, backwards=True, limit=1):
            yield entries[0]
            before = entries[0].position

    async def copy_from(self, source: "Log", before: int) -> None:
        """Fill this empty log, in batches, so that no other writer waits long."""
        last = "SELECT id FROM entries WHERE thread = ? AND position < ? ORDER BY position DESC"
        [(last_id,)] = source.database.run(f"{last} LIMIT 1", source.key, before)
        after = 0
        while rows := source.database.run(
            """SELECT position, kind, turn, text, data FROM entries
            WHERE thread = ? AND position > ? AND position < ? ORDER BY position LIMIT ?""",
            *(source.key, after, before, _COPY_BATCH),
        ):
            async with self.database.transaction():
                for row in rows:
                    self._insert(*row)
            after = rows[-1][0]
            await anyio.lowlevel.checkpoint()
        # Logs shrink from the end, so if that entry is still there, all before it were too.
        still_there = "SELECT 1 FROM entries WHERE id = ? AND thread = ?"
        if not source.database.run(still_there, last_id, source.key):
            raise RpcError("the thread was reverted or deleted while it was being copied")

    async def erase(self) -> None:
        """Empty this log, in batches, so that no other writer waits long."""
        while (end := self.end()) > 1:
            async with self.database.transaction():
                self.cut(end - _ERASE_BATCH)
            await anyio.lowlevel.checkpoint()

    def arrival_of(self, turn: str) -> int:
        """A number that orders turns across all logs. It is 0 for one that this log lacks."""
        query = (
            "SELECT min(id) FROM entries INDEXED BY entries_by_turn WHERE thread = ? AND turn = ?"
        )
        return self.database.run(query, self.key, turn)[0][0] or 0

    def end(self) -> int:
        """A position after every entry that there is now."""
        query = "SELECT max(position) FROM entries WHERE thread = ?"
        last: int = self.database.run(query, self.key)[0][0] or 0
        return last + 1

    def _next_position(self) -> int:
        """Positions are not reused after a revert, so a late `rewrite` cannot hit another entry."""
        self._last_position = self._last_position + 1 if self._last_position else self.end()
        return self._last_position

    def _insert(self, *row: Any) -> None:
        self.database.write(
            "INSERT INTO entries (thread, position, kind, turn, text, data) VALUES (?,?,?,?,?,?)",
            *(self.key, *row),
        )
