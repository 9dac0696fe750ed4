"""Places in a text as language servers count them: lines from 0, columns in UTF-16 units. Pure."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LAST_NAME = re.compile(r"[\w$]+(?=[^\w$]*$)")


class Position(NamedTuple):
    line: int
    character: int


def start_of(span: Mapping[str, Any]) -> Position:
    return Position(span["start"]["line"], span["start"]["character"])


def lines_of(text: str) -> list[str]:
    """With their line ends."""
    return _LINE.findall(text)


def last_name(symbol: str) -> str:
    """`total` for `cart.total()`."""
    found = _LAST_NAME.search(symbol)
    return found[0] if found else symbol


def whole_word(text: str) -> re.Pattern[str]:
    """The look behind comes after the text, so that the search can skip ahead to it."""
    word = re.escape(text)
    before = rf"(?<!\w{word})" if re.match(r"\w", text) else ""
    return re.compile(word + before + r"(?!\w)" * bool(re.match(r"\w", text[-1:])))


def occurrences(text: str, symbol: str) -> list[Position]:
    """Where the last name in `symbol` begins, wherever all of `symbol` stands."""
    pattern, offset = whole_word(symbol), symbol.rfind(last_name(symbol))
    return [
        Position(number, len(line[: found.start() + offset].encode("utf-16-le")) // 2)
        for number, line in enumerate(lines_of(text))
        for found in pattern.finditer(line)
    ]


def apply_edits(text: str, edits: Iterable[Mapping[str, Any]]) -> str:
    """Raises `ValueError` for edits that overlap, or that do not fit the text."""
    lines, starts = [*lines_of(text), ""], [0]
    for line in lines:
        starts.append(starts[-1] + len(line))

    def offset(at: Mapping[str, int]) -> int:
        if not 0 <= at["line"] < len(lines):
            raise ValueError("an edit is past the end of the file")
        units = lines[at["line"]].rstrip("\r\n").encode("utf-16-le")
        return starts[at["line"]] + len(units[: 2 * at["character"]].decode("utf-16-le"))

    # A server may give one edit twice. Insertions at one place keep their order.
    spans = dict.fromkeys(
        (offset(edit["range"]["start"]), offset(edit["range"]["end"]), edit["newText"])
        for edit in edits
    )
    pieces, reached = [], 0
    for start, end, new in sorted(spans, key=lambda span: span[:2]):
        if not reached <= start <= end:
            raise ValueError("two edits overlap")
        pieces += [text[reached:start], new]
        reached = end
    return "".join([*pieces, text[reached:]])
