"""Replace an exact text in a file's text, with no I/O. Only line ends may differ."""

import re
from difflib import SequenceMatcher

from app_server.workspace.patch.blocks import depth_of, indent_of
from app_server.workspace.patch.lines import View
from app_server.workspace.patch.matching import Lines
from app_server.workspace.patch.nearest import excerpt, nearest_lines
from app_server.workspace.patch.syntax import PatchError

_LINE_END = re.compile(r"\r?\n")
_ANY_LINE_END = re.compile(r"\r\n?|\n")
_SHOWN_PLACES = 10


def replace_text(text: str, old: str, new: str, name: str, *, everywhere: bool) -> str:
    if _ends_lines_in_cr(text):
        text, old, new = map(with_line_feeds, (text, old, new))
        return replace_text(text, old, new, name, everywhere=everywhere).replace("\n", "\r")
    pattern = re.compile(_LINE_END.pattern.join(map(re.escape, _LINE_END.split(old))))
    matches = list(pattern.finditer(text))
    if not matches:
        texts = _LINE_END.split(text) if text else []
        lines = Lines(View(len(texts), texts.__getitem__), foreign=False)
        nearest = nearest_lines(lines, _LINE_END.split(old), range(len(lines.texts)), 0)
        raise PatchError(f"old_string is not in {name}, exactly as you gave it. {nearest}")
    # A second match may overlap the first, or begin at the LF of the first's CRLF.
    after = matches[0].start() + 1 + matches[0][0].startswith("\r\n")
    if not everywhere and (second := pattern.search(text, after)):
        places = (matches[0], second, *matches[2:_SHOWN_PLACES])
        numbers = dict.fromkeys(str(text.count("\n", 0, each.start()) + 1) for each in places)
        raise PatchError(
            f"old_string is in {name} more than once, in lines {', '.join(numbers)}. Add the "
            "lines around the one that you mean, or set replace_all."
        )
    for match in matches:
        _check_indentation(text, match, new, name)
    return pattern.sub(lambda match: _ended_like(match[0], new, _line_end(text, match.end())), text)


def append_text(text: str, new: str) -> str:
    """As whole lines, after the last."""
    if _ends_lines_in_cr(text):
        return append_text(with_line_feeds(text), with_line_feeds(new)).replace("\n", "\r")
    lines = "\n" * (not text.endswith("\n") and not _LINE_END.match(new)) + new
    return text + _LINE_END.sub(_line_end(text, len(text)), lines + "\n" * (new[-1:] != "\n"))


def with_line_ends_of(text: str, new: str) -> str:
    """For a file that is written whole. In one that has only LF, a CR is taken to be meant."""
    if _ends_lines_in_cr(text):
        return _ANY_LINE_END.sub("\r", new)
    return _ended_like(text, new, _line_end(text, len(text))) if "\r\n" in text else new


def with_line_feeds(text: str) -> str:
    return _ANY_LINE_END.sub("\n", text)


def _ends_lines_in_cr(text: str) -> bool:
    return "\r" in text and "\n" not in text


def _line_end(text: str, position: int) -> str:
    """That of the line at `position`, or for a last line with none, of the one before."""
    at = text.find("\n", position)
    at = text.rfind("\n") if at < 0 else at
    return "\r\n" if at > 0 and text[at - 1] == "\r" else "\n"


def _ended_like(old: str, new: str, last_end: str) -> str:
    """End each line of `new` like the line of `old` that it keeps or replaces, or the one above.

    `last_end` is for the last line of `old`, whose end lies outside it.
    """
    old_ends = [*_LINE_END.findall(old), last_end]
    if len(set(old_ends)) == 1:
        return _LINE_END.sub(last_end, new)
    lines = _LINE_END.split(new)
    stretches = SequenceMatcher(None, _LINE_END.split(old), lines).get_opcodes()
    ends = [
        old_ends[max(min(old_start + offset, old_stop - 1), 0)]
        for _, old_start, old_stop, start, stop in stretches
        for offset in range(stop - start)
    ]
    return "".join(line + end for line, end in zip(lines, [*ends[:-1], ""], strict=True))


def _check_indentation(text: str, match: re.Match[str], new: str, name: str) -> None:
    """A first line also matches with too little indentation, which could misplace lines.

    What was left out stays in the file, and goes before whatever line comes first afterwards.
    """
    start = match.start()
    while start and text[start - 1] in " \t":
        start -= 1
    left_out = text[start : match.start()]
    is_indentation = left_out and (not start or text[start - 1] == "\n")
    if not is_indentation or not (match[0].strip() or "\n" in new):
        return
    found = _LINE_END.search(text, match.end())
    rest = text[match.end() : found.start() if found else None]
    before, after = _LINE_END.split(match[0] + rest), _LINE_END.split(new + rest)
    if not before[0].strip() and not after[0].strip():
        return
    if _moves_first_line(left_out, before, after) or _misplaces_others(left_out, match[0], new):
        raise PatchError(
            f"old_string lacks some of its line's indentation in {name}, so it is unclear how far "
            "to indent the new lines. Give every line with all of it, as in:\n"
            + excerpt([left_out + before[0]])
        )


def _moves_first_line(left_out: str, before: list[str], after: list[str]) -> bool:
    """Whether the line that now comes first may be at another level than the model means."""
    first = after[0].strip()
    if not first:  # The line is emptied, or else it is pushed down without its indentation.
        return any(line.strip() and line not in before[1:] for line in after)
    if indent_of(after[0]) != indent_of(before[0]):
        return True
    depth = depth_of(left_out + before[0])
    outer = [line.strip() for line in before[1:] if line.strip() and depth_of(line) < depth]
    # A line from outside the block would be drawn into it, perhaps in a rewritten form.
    is_drawn_in = first in outer or (bool(outer) and len(after) < len(before))
    return is_drawn_in and first != before[0].strip()


def _misplaces_others(left_out: str, old: str, new: str) -> bool:
    """Whether the new lines after the first may lack the indentation that `old` lacks."""
    filled = [line for line in _LINE_END.split(new) if line.strip()]
    if len(filled) < 2:
        return False
    opens_block, given = filled[0].rstrip().endswith((":", "(", "[", "{")), indent_of(filled[1])
    fits = given.startswith(left_out) and (given != left_out) == opens_block
    # An indented line that was quoted exactly shows that the model has the true indentation.
    fits |= bool(re.search(r"\n[ \t]+\S", old))
    return bool(indent_of(old)) or not fits
