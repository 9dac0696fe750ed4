"""The formats of the SQLite file. Its `user_version` says how many migrations it has had."""

from collections.abc import Sequence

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
    [],  # Entries of the kind `dropped`.
    [
        "ALTER TABLE threads ADD COLUMN goal TEXT",
        "ALTER TABLE threads ADD COLUMN parent TEXT",
        "ALTER TABLE threads ADD COLUMN lineage TEXT",
        "CREATE INDEX threads_by_parent ON threads (parent) WHERE parent NOTNULL",
    ],
]
