"""Find every place where a file has the lines that a patch quotes, exactly or loosely."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from app_server.workspace.patch.lines import View

NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
NOT_UTF8 = re.compile(r"[\udc80-\udcff]")
_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | {"\u2026": "..."}
)


def plain(line: str) -> str:
    """The line without the differences that models miss: white space and typography."""
    return " ".join((line if line.isascii() else line.translate(_PLAIN_PUNCTUATION)).split())


def _without_encoding(line: str) -> str:
    return NOT_ASCII.sub("\ufffd", " ".join(line.split()))


class Lines:
    """A file's lines, without their line ends."""

    def __init__(self, texts: View, *, foreign: bool) -> None:
        self.texts = texts
        self.foreign = foreign  # Whether some are not UTF-8.
        self.plain = texts.through(plain)

    def matches(self, quoted: Sequence[str]) -> list[int]:
        """The index of each place that has these lines, however loosely."""
        found = set(_runs(self.plain, quoted, plain))
        if self.foreign:
            runs = _runs(self._unencoded, quoted, _without_encoding)
            found.update(index for index in runs if self._differ_only_where_foreign(quoted, index))
        return sorted(found)

    def at(self, index: int, count: int) -> list[str]:
        return self.texts[index : index + count]

    def anchor_matches(self, anchor: str) -> Iterator[list[int]]:
        """The lines that an anchor may name, in groups from the best match to the worst."""
        # An anchor is usually written without its indentation, so a lack of it says nothing.
        if anchor[0].isspace():
            yield list(_runs(self._unpadded, [anchor], str.rstrip))
        yield self.matches([anchor])
        lines, key = (self._unencoded, _without_encoding) if self.foreign else (self.plain, plain)
        part = re.compile(rf"(?<!\w){re.escape(key(anchor).removesuffix(' @@'))}(?!\w)")
        yield [index for index, line in enumerate(lines) if part.search(line)]

    @cached_property
    def _unpadded(self) -> View:
        return self.texts.through(str.rstrip)

    @cached_property
    def _unencoded(self) -> View:
        return self.texts.through(_without_encoding)

    def _differ_only_where_foreign(self, quoted: Sequence[str], index: int) -> bool:
        """The model can spell a line that is UTF-8, so there its letters do count."""
        return all(
            NOT_UTF8.search(line) or plain(line) == plain(text)
            for text, line in zip(quoted, self.at(index, len(quoted)), strict=True)
        )


def _runs(lines: View, quoted: Sequence[str], key: Callable[[str], str]) -> Iterator[int]:
    return lines.runs([key(text) for text in quoted])
