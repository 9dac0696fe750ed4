"""Apply hunks to a file's bytes, with no I/O.

Only the lines marked '-' go and only those marked '+' come. Every other byte is copied from the
file, however loosely its line matched: line ends, a BOM, bytes that are not UTF-8. New lines are
written in the file's own encoding.
"""

import codecs
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from app_server.workspace.encodings import encoding_of, has_utf8_characters
from app_server.workspace.patch.lines import FileLines, View
from app_server.workspace.patch.matching import NOT_ASCII, NOT_UTF8, Lines
from app_server.workspace.patch.nearest import excerpt
from app_server.workspace.patch.placing import Placer
from app_server.workspace.patch.spacing import respaced
from app_server.workspace.patch.syntax import Hunk, PatchError

_BOM = "\ufeff"

Tell = Callable[[str], None]


def apply_hunks(data: bytes, hunks: Sequence[Hunk], name: str, tell: Tell | None = None) -> bytes:
    """`tell` is given a sentence for the model about each choice that the patch left open."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        kind = "UTF-32" if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)) else "UTF-16"
        raise PatchError(f"{name} is {kind} text, which a patch cannot edit. Use a command.")
    if b"\0" in data:
        raise PatchError(f"{name} is a binary file, which a patch cannot edit. Use a command.")
    document = _Document(data, name)
    for hunk in hunks:
        document.apply(hunk)
    if tell:
        for note in [*document.placer.notes(), *document.notes]:
            tell(note)
    return document.render()


class _Document:
    """A file's lines, and the edits to them. Hunks are all matched against the original lines."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self.file = FileLines(data)
        self.bom = _BOM if self.file.bom else ""
        self.texts = View(self.file.count, self.file.text)
        self.ends = View(self.file.count, self.file.end)
        encoding = encoding_of(data)
        self.lines = Lines(self.texts, foreign=encoding != "utf-8" and not _is_utf8(self.texts))
        is_mixed = self.lines.foreign and has_utf8_characters(data)
        self.encoding = "utf-8" if is_mixed else encoding or "utf-8"
        self.removed: set[int] = set()
        self.inserted: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)
        self.placer = Placer(self.lines, name, self.removed)
        self.notes: list[str] = []

    def apply(self, hunk: Hunk) -> None:
        lines = [(mark, text.removeprefix(self.bom)) for mark, text in hunk.lines]
        hunk = replace(hunk, lines=lines)
        start, quoted = self.placer.place(hunk), hunk.quoted
        for run in hunk.runs():
            index = start + run.offset
            new = respaced(run, quoted, self.texts, start)
            if new is None:
                raise PatchError(
                    f"A hunk matches {self.name} only if white space is ignored, and it is not "
                    "clear how to indent or space its new lines. Copy these lines exactly, from "
                    f"line {start + 1}:\n{excerpt(self.lines.at(start, len(quoted)))}"
                )
            if new != run.new:
                self.notes.append(
                    f"{self.name}: the patch misquoted the white space at line {index + 1}, so "
                    "the new lines there were given the file's."
                )
            self._replace(index, run.old, new)

    def render(self) -> bytes:
        count = len(self.texts)
        # A stretch that stays is copied whole, but for its last line, which may end the file.
        marks = sorted({0, count, *self.inserted, *self.removed, *(x + 1 for x in self.removed)})
        pieces: list[bytes | memoryview] = [self.file.bom]
        for start, stop in zip(marks, [*marks[1:], count], strict=True):
            for text, end in self.inserted.get(start, ()):
                pieces += [_encoded(text), end.encode()]
            if start < stop and start not in self.removed:
                last = [_encoded(self.texts[stop - 1]), self.ends[stop - 1].encode()]
                pieces += [self.file.span(start, stop - 1), *last]
        # An empty last line is nothing but its line end, so it keeps that.
        if self.file.unterminated and len(pieces) > 1 and pieces[-2]:
            pieces.pop()
        return b"".join(pieces)

    def _replace(self, index: int, old: list[str], new: list[str]) -> None:
        self.removed.update(range(index, index + len(old)))
        # A new line ends like the line that it replaces, or else like its neighbour.
        ends = self.ends[index : index + len(old)] or self.ends[max(index - 1, 0) :][:1] or ["\n"]
        for offset, text in enumerate(new):
            if self.lines.foreign:
                text = self._in_own_bytes(text, old, self.texts[index : index + len(old)])
            self.inserted[index].append((text, ends[min(offset, len(ends) - 1)]))

    def _in_own_bytes(self, text: str, old: list[str], originals: list[str]) -> str:
        """Give a rewritten line the bytes of the line it replaces, which the model cannot spell."""
        spelled = NOT_ASCII.findall(text)
        for line, original in zip(old, originals, strict=True):
            own = NOT_ASCII.findall(original)
            if spelled == NOT_ASCII.findall(line) and len(own) == len(spelled):
                pieces = zip(NOT_ASCII.split(text), [*own, ""], strict=True)
                return "".join(plain + other for plain, other in pieces)
        if "\ufffd" in text:
            raise PatchError(
                f"{self.name} is not UTF-8, and the line {text!r} would put U+FFFD in place of its "
                "own bytes. Leave that line as context, or use a command."
            )
        try:
            return text.encode(self.encoding).decode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise PatchError(
                f"{self.name} is not UTF-8, and its encoding, taken to be {self.encoding}, has no "
                f"{text[error.start]!r}. Write it as an escape, or convert the file with a command."
            ) from None


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _is_utf8(texts: Sequence[str]) -> bool:
    return not any(map(NOT_UTF8.search, texts))
