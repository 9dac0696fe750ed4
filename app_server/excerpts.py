"""Keeping the two ends of a long text. Memory stays flat however much is added."""


class Capture:
    """The head and the tail of a stream of text, and its true size."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._cut = False

    def add(self, text: str, size: int) -> None:
        """`size` is how many bytes were written, which differs where they were not UTF-8."""
        self.size += size
        data = text.encode()
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._half) > 0:
            del self._tail[:excess]
            self._cut = True

    def text(self, limit: int | None = None) -> str:
        """All of it, or else its two ends, within `limit` bytes, around a note of its size."""
        half = self._half if limit is None else min(limit // 2, self._half)
        kept = self._head + self._tail
        if not self._cut and len(kept) <= 2 * half:
            return kept.decode()
        return left_out(kept[:half], kept[len(kept) - half :], self.size)

    def ends(self) -> list[str]:
        """All that is kept: one text, or two if the middle is gone."""
        parts = [self._head, self._tail] if self._cut else [self._head + self._tail]
        return [part.decode(errors="ignore") for part in parts]


def left_out(head: bytes | bytearray, tail: bytes | bytearray, size: int) -> str:
    # The only invalid bytes are those of a character that the cut has split.
    start, end = head.decode(errors="ignore"), tail.decode(errors="ignore")
    return f"{start}\n[... middle of the output left out; {size} bytes in all ...]\n{end}"


def shorten(text: str, limit: int) -> str:
    """`text`, or its two ends within `limit` bytes."""
    capture = Capture(limit)
    data = text.encode(errors="replace")
    capture.add(data.decode(), len(data))
    return capture.text()
