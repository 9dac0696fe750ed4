"""Splitting streamed text into the message and its `<proposed_plan>` blocks. Pure."""

from typing import NamedTuple

OPEN, CLOSE = "<proposed_plan>", "</proposed_plan>"


class Piece(NamedTuple):
    in_plan: bool
    text: str


class PlanSplitter:
    """A tag counts only on a line of its own. How the text is cut makes no difference."""

    def __init__(self) -> None:
        self._in_plan = False
        self._line: str | None = ""  # The line so far, while it could still be the tag.

    def feed(self, text: str) -> list[Piece]:
        pieces = []
        *ends, rest = text.split("\n")
        for end in ends:
            pieces += self._take(end, "\n")
        return pieces + self._take(rest, None)

    def finish(self) -> list[Piece]:
        return self._take("", "")

    def _take(self, part: str, ending: str | None) -> list[Piece]:
        tag = CLOSE if self._in_plan else OPEN
        candidate = self._line is not None
        text = (self._line or "") + part
        if ending is None and candidate and (tag.startswith(text.lstrip()) or text.strip() == tag):
            self._line = text
            return []
        self._line = None if ending is None else ""
        if ending is not None and candidate and text.strip() == tag:
            self._in_plan = not self._in_plan
            return []
        text += ending or ""
        return [Piece(self._in_plan, text)] if text else []
