"""Apply hunks to a file's bytes, with no I/O.

Only the lines marked '-' go and only those marked '+' come. Every other byte is copied from the
file, however loosely its line matched: line ends, a BOM, bytes that are not UTF-8.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from app_server.workspace.patch.matching import NOT_ASCII, Lines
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
    document = _Document(data.decode(errors="surrogateescape"), name)
    for hunk in hunks:
        document.apply(hunk)
    if tell:
        for note in [*document.placer.notes(), *document.notes]:
            tell(note)
    return document.render().encode(errors="surrogateescape")


class _Document:
    """A file's lines, and the edits to them. Hunks are all matched against the original lines."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.bom = _BOM if text.startswith(_BOM) else ""
        text = text.removeprefix(self.bom)
        parts = re.split(r"(\r?\n)" if "\n" in text else r"(\r)", text)
        self.texts, self.ends = parts[0::2], parts[1::2]
        self.unterminated = bool(self.texts[-1])
        if self.unterminated:
            self.ends.append(self.ends[-1] if self.ends else "\n")
        else:
            self.texts.pop()
        self.lines = Lines(self.texts)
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

    def render(self) -> str:
        lines: list[tuple[str, str]] = []
        for index, line in enumerate(zip(self.texts, self.ends, strict=True)):
            lines += self.inserted.get(index, ())
            if index not in self.removed:
                lines.append(line)
        lines += self.inserted.get(len(self.texts), ())
        # An empty last line is nothing but its line end, so it keeps that.
        if self.unterminated and lines and lines[-1][0]:
            lines[-1] = (lines[-1][0], "")
        return self.bom + "".join(text + end for text, end in lines)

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
        return text
