"""The thread log, in SQLite."""
