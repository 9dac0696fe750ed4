"""The list of threads: one row each, enough to list and search them without reading a log."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from app_server.lineage import Lineage
from app_server.store.database import Database
from protocol.errors import RpcError
from protocol.threads import ThreadSource

PREVIEW_CHARACTERS = 500
_TRIGRAM = 3
_HOLDS = "text NOTNULL AND instr(folded(text), folded(?))"
_DESCENDS = """id IN (WITH RECURSIVE below (id) AS (SELECT id FROM threads WHERE parent = ?
    UNION SELECT threads.id FROM threads JOIN below ON parent = below.id) SELECT id FROM below)"""

SortColumn = Literal["created_ms", "updated_ms", "recency_ms"]


class ThreadRow(NamedTuple):
    id: str
    cwd: str
    provider: str
    model: str
    created_ms: int
    updated_ms: int
    recency_ms: int  # When the user last sent a message.
    listed: bool = False  # Not before it has any content.
    archived: bool = False
    name: str | None = None
    preview: str = ""
    source: ThreadSource = "vscode"  # What the peer calls every editor, and its clients filter by.
    forked_from: str | None = None
    git_info: str | None = None  # JSON.
    parent: str | None = None  # Set for a sub-agent, as is the next.
    lineage: str | None = None  # JSON.
    key: int = 0  # Given when it is added, and never reused.

    def read_lineage(self) -> Lineage | None:
        return Lineage.model_validate_json(self.lineage) if self.lineage else None


_COLUMNS = ", ".join(ThreadRow._fields)


class Selection(NamedTuple):
    """Which threads, in which order. A filter that is None lets everything through."""

    limit: int
    sort: SortColumn = "created_ms"
    descending: bool = True
    cursor: str | None = None
    archived: bool = False
    ids: Sequence[str] | None = None
    excluded_ids: Sequence[str] = ()
    cwds: Sequence[str] | None = None
    providers: Sequence[str] | None = None
    sources: Sequence[str] | None = None
    parent: str | None = None
    ancestor: str | None = None
    title: str | None = None
    text: str | None = None


class ThreadPage(NamedTuple):
    rows: list[ThreadRow]
    next_cursor: str | None = None
    backwards_cursor: str | None = None


def add(database: Database, row: ThreadRow) -> ThreadRow:
    """Call this in a transaction, since the key is known only once the row is stored."""
    places = ",".join("?" * (len(row) - 1))
    with database.together():
        database.run(f"INSERT INTO threads ({_COLUMNS}) VALUES ({places}, NULL)", *row[:-1])
        return row._replace(key=database.run("SELECT last_insert_rowid()")[0][0])


def find(database: Database, thread_id: str) -> ThreadRow | None:
    rows = database.run(f"SELECT {_COLUMNS} FROM threads WHERE id = ?", thread_id)
    return ThreadRow._make(rows[0]) if rows else None


def update(database: Database, key: int, **columns: Any) -> None:
    """Column by column, since any process may rename a thread that another is writing."""
    assignments = ", ".join(f"{name} = ?" for name in columns)
    database.write(f"UPDATE threads SET {assignments} WHERE key = ?", *columns.values(), key)


def goal_of(database: Database, key: int) -> str | None:
    """The JSON of a thread's goal, which lists of threads have no use for."""
    query = "SELECT goal FROM threads WHERE key = ?"
    return next((goal for (goal,) in database.run(query, key)), None)


def remove(database: Database, key: int) -> None:
    with database.together():
        database.write("DELETE FROM entries WHERE thread = ?", key)
        database.write("DELETE FROM threads WHERE key = ?", key)


def descendants(database: Database, thread_id: str) -> list[ThreadRow]:
    """Its sub-agents and theirs, oldest first."""
    query = f"SELECT {_COLUMNS} FROM threads WHERE {_DESCENDS} AND +listed = 1 ORDER BY key"
    return list(map(ThreadRow._make, database.run(query, thread_id)))


def fork_with_turn(database: Database, turn_id: str) -> str | None:
    """The id of a listed thread that has a copy of this turn."""
    query = """SELECT id FROM threads WHERE listed = 1 AND forked_from NOTNULL AND EXISTS (
        SELECT 1 FROM entries WHERE thread = key AND turn = ? AND kind IN ('turn', 'dropped'))
        LIMIT 1"""
    return next((thread_id for (thread_id,) in database.run(query, turn_id)), None)


def any_in_folder(database: Database, cwd: str) -> bool:
    return bool(database.run("SELECT 1 FROM threads WHERE listed = 1 AND cwd = ? LIMIT 1", cwd))


def all_within(database: Database, folder: str) -> list[ThreadRow]:
    """The listed threads that work in a folder or below it, the oldest first."""
    query = f"SELECT {_COLUMNS} FROM threads WHERE listed = 1 AND instr(cwd || '/', ?) = 1"
    return list(map(ThreadRow._make, database.run(f"{query} ORDER BY key", f"{folder}/")))


def unlisted_keys(database: Database, created_before_ms: int) -> list[int]:
    query = "SELECT key FROM threads WHERE listed = 0 AND created_ms < ?"
    return [key for (key,) in database.run(query, created_before_ms)]


def select(database: Database, selection: Selection) -> ThreadPage:
    conditions = _conditions(selection)
    order = "DESC" if selection.descending else "ASC"
    found = database.run(
        f"""SELECT {_COLUMNS} FROM threads WHERE {" AND ".join(each[0] for each in conditions)}
        ORDER BY {selection.sort} {order}, key {order} LIMIT ?""",
        *(value for _, *values in conditions for value in values),
        selection.limit + 1,
    )
    rows = list(map(ThreadRow._make, found))
    cursors = [f"{getattr(row, selection.sort)}:{row.key}" for row in rows]
    more = len(rows) > selection.limit
    return ThreadPage(
        rows[: selection.limit], cursors[-1] if more else None, cursors[0] if cursors else None
    )


def matching_text(database: Database, key: int, term: str) -> str | None:
    """The first message of a thread that holds `term`."""
    query = f"SELECT text FROM entries WHERE thread = ? AND {_HOLDS} ORDER BY position LIMIT 1"
    return next((text for (text,) in database.run(query, key, term)), None)


def _conditions(selection: Selection) -> list[tuple[Any, ...]]:
    """Each is SQL followed by its values."""
    members = "(SELECT value FROM json_each(?))"
    conditions: list[tuple[Any, ...]] = [("listed = 1 AND archived = ?", selection.archived)]
    for column, allowed in (
        ("id", selection.ids),
        ("cwd", selection.cwds),
        ("provider", selection.providers),
        ("iif(parent ISNULL, source, 'subAgentThreadSpawn')", selection.sources),
    ):
        if allowed is not None:
            conditions.append((f"{column} IN {members}", json.dumps(allowed)))
    if selection.excluded_ids:
        conditions.append((f"id NOT IN {members}", json.dumps(selection.excluded_ids)))
    if selection.parent:
        conditions.append(("parent = ?", selection.parent))
    if selection.ancestor:
        conditions.append((_DESCENDS, selection.ancestor))
    if selection.title:
        conditions.append(("instr(folded(coalesce(name, preview)), folded(?))", selection.title))
    if selection.text:
        test, value = _text_test(selection.text)
        inside = f"key IN (SELECT thread FROM entries WHERE {test})"
        conditions.append((f"(instr(folded(name), folded(?)) OR {inside})", selection.text, value))
    if selection.cursor is not None:
        # A cursor names the first thread of its page.
        comparison = "<=" if selection.descending else ">="
        place = _parse_cursor(selection.cursor)
        conditions.append((f"({selection.sort}, key) {comparison} (?, ?)", *place))
    return conditions


def _text_test(term: str) -> tuple[str, str]:
    if len(term) < _TRIGRAM or "\0" in term:
        return _HOLDS, term
    phrase = '"' + term.replace('"', '""') + '"'
    return "id IN (SELECT rowid FROM search WHERE search MATCH ?)", phrase


def _parse_cursor(cursor: str) -> tuple[int, int]:
    stamp, _, key = cursor.partition(":")
    if not all(part.isascii() and part.isdigit() and len(part) < 19 for part in (stamp, key)):
        raise RpcError(f"invalid cursor: {cursor}")
    return int(stamp), int(key)
