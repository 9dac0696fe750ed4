"""Turn a patch's text into operations, with no I/O.

This accepts all of `grammar.lark`, and the slips that models make when no grammar holds them,
where the meaning is beyond doubt. Only LF ends a line: a form feed or U+2028 is content.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

BEGIN = "*** Begin Patch"
END = "*** End Patch"
_END_OF_FILE = "*** End of File"
_MOVE = "*** Move to:"
_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File:(.*)")
_HEADERS = "'*** Add File: PATH', '*** Update File: PATH' or '*** Delete File: PATH'"
_WRAPPER = re.compile(r"\A(?:```\w*|(?:apply_patch *)?<<\S+)\r?\n(.*)\n(?:```|\w+)\Z", re.DOTALL)
# The rest of a unified diff's `@@` line: where the hunk starts, its length, and a heading.
_LINE_NUMBERS = re.compile(r"\s*-(\d{1,9})(?:,(\d+))? +\+\d+(?:,\d+)?(?: *@@ ?(.*)|\s*)")


class PatchError(Exception):
    """A patch cannot be applied. The text tells the model what to do about it."""


@dataclass(frozen=True)
class Run:
    """Changed lines with no context between them. `offset` counts the hunk's quoted lines above."""

    offset: int
    old: list[str]
    new: list[str]


@dataclass
class Hunk:
    """The changes at one place. Each line is a mark (space, minus or plus) and a text."""

    anchors: list[str] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    at_end: bool = False
    # These three come from a unified diff's `@@ -5,0 +6,2 @@ heading`.
    line: int | None = None  # Counted from 1, in the file as it was.
    follows_line: bool = False  # Its length is 0, so it goes after that line and not at it.
    heading: str = ""

    @property
    def quoted(self) -> list[str]:
        """The lines that the file should have."""
        return [text for mark, text in self.lines if mark != "+"]

    def runs(self) -> Iterator[Run]:
        offset = 0
        for is_context, group in groupby(self.lines, key=lambda line: line[0] == " "):
            lines = list(group)
            old = [text for mark, text in lines if mark != "+"]
            if not is_context:
                yield Run(offset, old, [text for mark, text in lines if mark == "+"])
            offset += len(old)


@dataclass(frozen=True)
class Add:
    path: str
    text: str


@dataclass(frozen=True)
class Rewrite:
    """What the `edit` and `write` tools do. `change` gets the file's text, or None if it is new."""

    path: str
    change: Callable[[str | None], str]
    for_model: bool = True  # Otherwise the text is as editors and language servers are given it.


@dataclass(frozen=True)
class Delete:
    path: str


@dataclass(frozen=True)
class Update:
    path: str
    hunks: list[Hunk]
    move_to: str | None = None


Operation = Add | Rewrite | Delete | Update
_Numbered = list[tuple[int, str]]


def parse_patch(text: str) -> list[Operation]:
    sections: list[tuple[int, str, str, _Numbered]] = []
    for number, line in _body(text):
        if header := _HEADER.fullmatch(line):
            sections.append((number, header[1], _path(header[2], number), []))
        elif sections:
            sections[-1][3].append((number, line))
        elif line.strip():
            raise _unexpected(number, line, _HEADERS)
    if not sections:
        raise PatchError(f"The patch is empty. It needs {_HEADERS}.")
    return [_operation(*section) for section in sections]


def _body(text: str) -> _Numbered:
    text = text.strip()
    if wrapped := _WRAPPER.match(text):
        text = wrapped[1].strip()
    lines = text.split("\r\n" if text.startswith(BEGIN + "\r\n") else "\n")
    if lines[0].rstrip() != BEGIN:
        raise PatchError(f"The first line of a patch must be '{BEGIN}'.")
    if lines[-1].strip() != END:
        raise PatchError(f"The last line of a patch must be '{END}'.")
    return list(enumerate(lines[1:-1], start=2))


def _path(text: str, number: int) -> str:
    path = text.strip()
    if not path or "\0" in path or path.endswith("/"):
        raise PatchError(f"Line {number} of the patch must name a file.")
    return path


def _operation(number: int, verb: str, path: str, body: _Numbered) -> Operation:
    while body and not body[-1][1]:
        body.pop()
    if verb == "Delete":
        if body:
            raise _unexpected(*body[0], "no lines after '*** Delete File:'")
        return Delete(path)
    if verb == "Add":
        for line_number, line in body:
            if line and not line.startswith("+"):
                raise _unexpected(line_number, line, "'+' before each line of a new file")
        return Add(path, "".join(f"{line[1:]}\n" for _, line in body))
    move_to = None
    if body and body[0][1].startswith(_MOVE):
        move_to = _path(body.pop(0)[1].removeprefix(_MOVE), number + 1)
    hunks = _hunks(body)
    if move_to is None and all(mark == " " for hunk in hunks for mark, _ in hunk.lines):
        raise PatchError(f"The update of {path} changes nothing: it has no '-' or '+' line.")
    return Update(path, hunks, move_to)


def _hunks(body: _Numbered) -> list[Hunk]:
    hunks = [Hunk()]
    # An empty line is context that lost its space, unless it only sets two hunks apart.
    empty_lines = 0
    for number, line in body:
        hunk = hunks[-1]
        if not line:
            empty_lines += 1
            continue
        if line.startswith("@@"):
            if hunk.lines:
                hunks.append(Hunk())
            _add_hint(hunks[-1], line[2:].removeprefix(" ").removesuffix("\r"))
        elif line.rstrip() == _END_OF_FILE:
            hunk.lines += [(" ", "")] * empty_lines
            hunk.at_end = True
            hunks.append(Hunk())
        elif line[0] in " -+":
            # Line ends come from the file, so a CR that the model copied is not content.
            hunk.lines += [(" ", "")] * empty_lines + [(line[0], line[1:].removesuffix("\r"))]
        else:
            raise _unexpected(number, line, "'@@', or a line that starts with ' ', '-' or '+'")
        empty_lines = 0
    return [hunk for hunk in hunks if hunk.lines]


def _add_hint(hunk: Hunk, text: str) -> None:
    if numbers := _LINE_NUMBERS.fullmatch(text):
        hunk.line, hunk.follows_line = int(numbers[1]), numbers[2] == "0"
        hunk.heading = (numbers[3] or "").rstrip()
    elif text.replace("@", "").strip():
        hunk.anchors.append(text)


def _unexpected(number: int, line: str, expected: str) -> PatchError:
    return PatchError(f"Line {number} of the patch is {line[:200]!r}; expected {expected}.")
