"""Replace an exact text in a file's text, with no I/O. Only line ends may differ."""

import re

from app_server.workspace.patch.blocks import indent_of
from app_server.workspace.patch.lines import View
from app_server.workspace.patch.matching import Lines
from app_server.workspace.patch.nearest import excerpt, nearest_lines
from app_server.workspace.patch.syntax import PatchError

_LINE_END = re.compile(r"\r?\n")
_SHOWN_PLACES = 10


def replace_text(text: str, old: str, new: str, name: str, *, everywhere: bool) -> str:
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
    if _LINE_END.search(new.strip()):
        for match in matches:
            _check_indentation(text, match, new, name)
    return pattern.sub(lambda match: _LINE_END.sub(_line_end(text, match.start()), new), text)


def append_text(text: str, new: str) -> str:
    """As whole lines, after the last."""
    lines = "\n" * (not text.endswith("\n") and not _LINE_END.match(new)) + new
    return text + _LINE_END.sub(_line_end(text, len(text)), lines + "\n" * (new[-1:] != "\n"))


def with_line_ends_of(text: str, new: str) -> str:
    """For a file that is written whole."""
    return _LINE_END.sub("\r\n", new) if _line_end(text, 0) == "\r\n" else new


def _line_end(text: str, position: int) -> str:
    """That of the line at `position`, or for a last line with none, of the one before."""
    at = text.find("\n", position)
    at = text.rfind("\n") if at < 0 else at
    return "\r\n" if at > 0 and text[at - 1] == "\r" else "\n"


def _check_indentation(text: str, match: re.Match[str], new: str, name: str) -> None:
    """A first line also matches with too little indentation, which could misplace new lines."""
    start = text.rfind("\n", 0, match.start()) + 1
    left_out = text[start : match.start()]
    if not left_out.isspace():
        return
    indent = left_out + indent_of(match[0])
    first, second, *_ = (line for line in _LINE_END.split(new) if line.strip())
    opens_block, given = first.rstrip().endswith((":", "(", "[", "{")), indent_of(second)
    fits = given.startswith(indent) and (given != indent) == opens_block
    # An indented line that was quoted exactly shows that the model has the true indentation.
    fits |= bool(re.search(r"\n[ \t]+\S", match[0]))
    if indent_of(match[0]) or not fits:
        line = _LINE_END.split(text[start:], maxsplit=1)[0]
        raise PatchError(
            f"old_string lacks some of its line's indentation in {name}, so it is unclear how far "
            f"to indent the new lines. Give every line with all of it, as in:\n{excerpt([line])}"
        )
