"""Apply hunks to a file's bytes, with no I/O.

Only the lines marked '-' go and only those marked '+' come. Every other byte is copied from the
file, however loosely its line matched: line ends, a BOM, bytes that are not UTF-8.
"""

import codecs
import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from app_server.workspace.patch.syntax import Hunk, PatchError

_BOM = "\ufeff"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")
_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | {"\u2026": "..."}
)
_SHOWN_LINES = 40
_SHOWN_WIDTH = 300

_Key = Callable[[str], str]


def apply_hunks(data: bytes, hunks: Sequence[Hunk], name: str) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        kind = "UTF-32" if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)) else "UTF-16"
        raise PatchError(f"{name} is {kind} text, which a patch cannot edit. Use a command.")
    if b"\0" in data:
        raise PatchError(f"{name} is a binary file, which a patch cannot edit. Use a command.")
    document = _Document(data.decode(errors="surrogateescape"), name)
    for hunk in hunks:
        document.apply(hunk)
    return document.render().encode(errors="surrogateescape")


def _without_spacing(line: str) -> str:
    return " ".join(line.split())


def _without_typography(line: str) -> str:
    return _without_spacing(line.translate(_PLAIN_PUNCTUATION))


def _without_encoding(line: str) -> str:
    return _NOT_ASCII.sub("\ufffd", _without_spacing(line))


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
        self.foreign = bool(_NOT_UTF8.search(text))
        # From strict to loose: a looser match counts only when there is no stricter one.
        self.keys: list[_Key] = [str, str.rstrip, _without_spacing, _without_typography]
        if self.foreign:
            self.keys.append(_without_encoding)
        self.keyed: dict[_Key, list[str]] = {str: self.texts}
        self.cursor = 0
        self.removed: set[int] = set()
        self.inserted: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)

    def apply(self, hunk: Hunk) -> None:
        lines = [(mark, text.removeprefix(self.bom)) for mark, text in hunk.lines]
        index = self._locate(hunk, [text for mark, text in lines if mark != "+"])
        for is_context, group in groupby(lines, key=lambda line: line[0] == " "):
            run = list(group)
            old = [text for mark, text in run if mark != "+"]
            if not is_context:
                self._replace(index, old, [text for mark, text in run if mark == "+"])
            index += len(old)
        self.cursor = index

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
            if self.foreign:
                text = self._in_own_bytes(text, old, self.texts[index : index + len(old)])
            self.inserted[index].append((text, ends[min(offset, len(ends) - 1)]))

    def _in_own_bytes(self, text: str, old: list[str], originals: list[str]) -> str:
        """Give a rewritten line the bytes of the line it replaces, which the model cannot spell."""
        spelled = _NOT_ASCII.findall(text)
        for line, original in zip(old, originals, strict=True):
            own = _NOT_ASCII.findall(original)
            if spelled == _NOT_ASCII.findall(line) and len(own) == len(spelled):
                pieces = zip(_NOT_ASCII.split(text), [*own, ""], strict=True)
                return "".join(plain + other for plain, other in pieces)
        if "\ufffd" in text:
            raise PatchError(
                f"{self.name} is not UTF-8, and the line {text!r} would put U+FFFD in place of its "
                "own bytes. Leave that line as context, or use a command."
            )
        return text

    def _locate(self, hunk: Hunk, old: list[str]) -> int:
        start = self.cursor
        for anchor in hunk.anchors:
            start = self._find_anchor(anchor, start) + 1
        if not old:
            return start if hunk.anchors and not hunk.at_end else len(self.texts)
        for key in self.keys:
            matches = self._matches(old, key)
            if hunk.at_end:
                matches = [index for index in matches if self._is_last(index + len(old))][-1:]
            later = [index for index in matches if index >= start]
            # Models repeat the anchor as context, and give hunks out of order.
            at_anchor = [start - 1] if hunk.anchors and start - 1 in matches else []
            if places := at_anchor + later:
                # Here the first place may well be the wrong one.
                if len(places) > 1 and (at_anchor or key is _without_encoding):
                    raise PatchError(self._ambiguity(places))
                return places[0]
            if not hunk.anchors and len(matches) == 1:
                return matches[0]
        raise PatchError(self._mismatch(old, hunk))

    def _is_last(self, index: int) -> bool:
        """Say whether only blank lines, which a model hardly sees, lie from here to the end."""
        return not any(self.texts[later].strip() for later in range(index, len(self.texts)))

    def _matches(self, old: list[str], key: _Key) -> list[int]:
        lines, wanted = self._lines_by(key), [key(text) for text in old]
        return [
            index
            for index in _positions(lines, wanted[0])
            if lines[index : index + len(wanted)] == wanted
            and self.removed.isdisjoint(range(index, index + len(wanted)))
            and (key is not _without_encoding or self._differ_only_where_foreign(old, index))
        ]

    def _differ_only_where_foreign(self, old: list[str], index: int) -> bool:
        """The model can spell a line that is UTF-8, so there its letters do count."""
        return all(
            _NOT_UTF8.search(line) or _without_typography(line) == _without_typography(text)
            for text, line in zip(old, self.texts[index : index + len(old)], strict=True)
        )

    def _find_anchor(self, anchor: str, start: int) -> int:
        for matches in self._anchor_matches(anchor):
            if matches:
                # A second hunk in one function names the anchor that the first has passed.
                return next((index for index in matches if index >= start), matches[-1])
        raise PatchError(
            f"{self.name} has no line like the anchor '@@ {anchor}'.\n{self._nearest([anchor])}"
        )

    def _anchor_matches(self, anchor: str) -> Iterator[list[int]]:
        # An anchor is usually written without its indentation, so that cannot rank the matches.
        lines = self._lines_by(self.keys[-1])
        wanted = self.keys[-1](anchor)
        if anchor[0].isspace():
            yield list(_positions(self.texts, anchor))
        yield list(_positions(lines, wanted))
        part = re.compile(rf"(?<!\w){re.escape(wanted.removesuffix(' @@'))}(?!\w)")
        yield [index for index, line in enumerate(lines) if part.search(line)]

    def _lines_by(self, key: _Key) -> list[str]:
        if key not in self.keyed:
            self.keyed[key] = [key(text) for text in self.texts]
        return self.keyed[key]

    def _ambiguity(self, places: list[int]) -> str:
        return (
            f"A hunk fits {self.name} in more than one place, such as lines {places[0] + 1} and "
            f"{places[1] + 1}. Give more context, and do not repeat an '@@' line as context."
        )

    def _mismatch(self, old: list[str], hunk: Hunk) -> str:
        place = f" after '@@ {hunk.anchors[-1]}'" if hunk.anchors else ""
        if hunk.at_end:
            place = " at its end"
        elif self.cursor and not place:
            place = " after the previous hunk"
        wanted = "\n".join(text[:_SHOWN_WIDTH] for text in old[:_SHOWN_LINES])
        return f"{self.name} does not have these lines{place}:\n{wanted}\n\n{self._nearest(old)}"

    def _nearest(self, old: list[str]) -> str:
        if not self.texts:
            return "The file is empty."
        start = _likeliest_start(self._lines_by(_without_spacing), list(map(_without_spacing, old)))
        first = max(start - 2, 0)
        shown = self.texts[first : start + min(len(old), _SHOWN_LINES) + 2]
        lines = "\n".join(_NOT_UTF8.sub("\ufffd", text[:_SHOWN_WIDTH]) for text in shown)
        return f"The nearest lines, from line {first + 1}, are:\n{lines}"


def _positions(lines: list[str], wanted: str) -> Iterator[int]:
    return (index for index, line in enumerate(lines) if line == wanted)


def _likeliest_start(lines: list[str], wanted: list[str]) -> int:
    """Let each line that the file does have vote for where the hunk starts, the long ones most."""
    offsets = {text: offset for offset, text in enumerate(wanted) if text}
    votes: Counter[int] = Counter()
    for index, line in enumerate(lines):
        if line in offsets:
            votes[index - offsets[line]] += len(line)
    if votes:
        return max(votes.most_common(1)[0][0], 0)
    longest = max(wanted, key=len)
    # Comparing characters is slow, so words pick the few lines that are worth it.
    words = set(re.findall(r"\w+", longest))
    ranked = sorted(lines, key=lambda line: -len(words.intersection(re.findall(r"\w+", line))))
    matcher = difflib.SequenceMatcher(b=longest[:_SHOWN_WIDTH])

    def likeness(line: str) -> float:
        matcher.set_seq1(line[:_SHOWN_WIDTH])
        return matcher.ratio()

    return max(lines.index(max(ranked[:50], key=likeness)) - wanted.index(longest), 0)
