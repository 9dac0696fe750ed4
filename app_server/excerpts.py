"""Keeping the two ends of a long text, cut at line ends, around a note of what is missing."""

from collections.abc import Callable
from typing import NamedTuple


class Kept(NamedTuple):
    """A text, or its start and end if the middle is gone."""

    start: str
    size: int  # In bytes, of the whole as it was written.
    end: str | None = None
    lost_lines: int = 0  # How many line ends were between the two.

    def map(self, change: Callable[[str], str]) -> "Kept":
        return self._replace(start=change(self.start), end=self.end and change(self.end))


# Puts a text where the model can read it, and returns a sentence that says where.
Save = Callable[[Kept], str]


class Capture:
    """The head and the tail of a stream of text. Memory stays flat however much is added."""

    def __init__(self, head_bytes: int, tail_bytes: int) -> None:
        self._head_bytes, self._tail_bytes = head_bytes, tail_bytes
        self._head, self._tail = bytearray(), bytearray()
        self._size = 0
        self._lost_lines: int | None = None

    def add(self, text: str, size: int) -> None:
        """`size` is how many bytes were written, which differs where they were not UTF-8."""
        self._size += size
        data = text.encode()
        room = self._head_bytes - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._tail_bytes) > 0:
            self._lost_lines = (self._lost_lines or 0) + self._tail.count(b"\n", 0, excess)
            del self._tail[:excess]

    def kept(self) -> Kept:
        if self._lost_lines is None:
            return Kept((self._head + self._tail).decode(), self._size)
        return Kept(_text(self._head), self._size, _text(self._tail), self._lost_lines)


def shorten(text: str, limit: int, save: Save | None = None) -> str:
    data = text.encode(errors="replace")
    return excerpt(Kept(data.decode(), len(data)), limit, save)


def excerpt(kept: Kept, limit: int, save: Save | None = None) -> str:
    """All of it, or else its two ends, within `limit` bytes, around the note."""
    start = kept.start.encode()
    if kept.end is None and len(start) <= limit:
        return kept.start
    end = start if kept.end is None else kept.end.encode()
    head_bytes, tail_at = _head_length(start, limit // 2), _tail_offset(end, limit // 2)
    head, tail = _text(start[:head_bytes]), _text(end[tail_at:])
    line_ends = start.count(b"\n") + (0 if kept.end is None else kept.lost_lines + end.count(b"\n"))
    total = line_ends + (not end.endswith(b"\n"))
    splits_head = bool(head) and not head.endswith("\n")
    splits_tail = bool(tail) and end[tail_at - 1 : tail_at] != b"\n"
    first = head.count("\n") + 1
    last = line_ends - tail.count("\n") + splits_tail if tail else total
    lines = f"line {first}" if first == last else f"lines {first}-{last}"
    part = "part of " * (splits_head or splits_tail)
    del start, end  # Saving makes another copy of what may be megabytes.
    where = f" {save(kept)}" if save else ""
    note = f"[... {part}{lines} of {total} left out; {kept.size} bytes in all.{where} ...]"
    return head + "\n" * splits_head + f"{note}\n{tail}"


def _head_length(data: bytes, room: int) -> int:
    """A line is split only if it is longer than all the room."""
    line = data.rfind(b"\n", 0, room) + 1
    is_long = len(data) - line > room and b"\n" not in data[line : line + room]
    return room if is_long else line


def _tail_offset(data: bytes, room: int) -> int:
    """The mirror image of `_head_length`."""
    at = max(len(data) - room, 1)  # Nothing tells whether the first byte begins a line.
    next_line = data.find(b"\n", at - 1) + 1 or len(data)
    is_long = next_line - (data.rfind(b"\n", 0, at - 1) + 1) > room
    return at if is_long else next_line


def _text(data: bytes | bytearray) -> str:
    # The only invalid bytes are those of a character that a cut has split.
    return data.decode(errors="ignore")
