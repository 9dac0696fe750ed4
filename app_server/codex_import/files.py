"""Finding rollouts and reading their lines.

A fork's or a revert's file holds only its own tail, and names the file and the length of it that
come before. A revert starts a file whose name ends in a new id, and leaves the old one.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NAME = re.compile(rf"rollout-.*?-(?P<thread>{_ID})(?:_(?P<file>{_ID}))?\.jsonl(\.zst)?")


class RolloutError(Exception):
    """This thread cannot be imported. Others still can."""


class Line(NamedTuple):
    type: str  # For an event, the event's own type.
    payload: dict[str, Any]
    at_ms: int


class Rollouts:
    def __init__(self, home: Path) -> None:
        self.current: dict[str, Path] = {}  # By thread id.
        self.damaged_lines = 0
        self._files: dict[str, Path] = {}
        self._archive = home / "archived_sessions"
        paths = [*(home / "sessions").rglob("rollout-*"), *self._archive.rglob("rollout-*")]
        named = [(name, path) for path in paths if (name := _NAME.fullmatch(path.name))]
        # Ids grow with time, so a thread's latest file comes last.
        for name, path in sorted(named, key=lambda each: each[0]["file"] or each[0]["thread"]):
            self._files[name["file"] or name["thread"]] = self.current[name["thread"]] = path
        self.names = _thread_names(home / "session_index.jsonl")

    def is_archived(self, path: Path) -> bool:
        return path.is_relative_to(self._archive)

    def header(self, path: Path) -> Line:
        if path.suffix != ".jsonl":
            raise RolloutError("it is compressed: unpack it with `zstd -d`")
        with path.open("rb") as file:
            line = _parse(file.readline())
        if line is None or line.type != "session_meta":
            raise RolloutError("it does not begin with session_meta")
        return line

    def lines(self, path: Path) -> Iterator[Line]:
        """The thread's whole history. A line that a crash tore is counted and passed over."""
        for part, size in reversed(self._chain(path)):
            with part.open("rb") as file:
                while file.tell() < size and (text := file.readline()):
                    if line := _parse(text):
                        yield line
                    elif not text.isspace():
                        self.damaged_lines += 1

    def _chain(self, path: Path) -> list[tuple[Path, int]]:
        chain = [(path, path.stat().st_size)]
        while base := self.header(chain[-1][0]).payload.get("history_base"):
            earlier = self._files.get(base["thread_id"])
            if earlier is None or any(earlier == part for part, _ in chain):
                raise RolloutError(f"its start is in {base['thread_id']}, which is missing")
            chain.append((earlier, base["end_byte_offset"]))
        return chain


def _parse(text: bytes) -> Line | None:
    try:
        record = json.loads(text)
        payload = dict(record["payload"])
        kind = payload["type"] if record["type"] == "event_msg" else record["type"]
        at = datetime.fromisoformat(record["timestamp"])
    except (ValueError, KeyError, TypeError):
        return None
    return Line(str(kind), payload, int(at.timestamp() * 1000))


def _thread_names(index: Path) -> dict[str, str]:
    """The last entry for a thread holds."""
    names = {}
    for text in index.read_bytes().splitlines() if index.exists() else ():
        try:
            entry = json.loads(text)
            names[entry["id"]] = str(entry["thread_name"])
        except (ValueError, KeyError, TypeError):
            continue
    return names
