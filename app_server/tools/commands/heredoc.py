"""Finds the patch in a command line. Models often call `apply_patch` as if it were a program."""

import re
from typing import NamedTuple

from app_server.errors import ToolError
from app_server.gate.script import literal, read_script

NAMES = ("apply_patch", "applypatch")
PROGRAM = r"apply_?patch(?:[ \t]+-)?"
# The text is taken as it stands even if the mark is unquoted: no model means `$x` to expand there.
HEREDOC = re.compile(
    rf"\s*(?:cd[ \t]+(?P<folder>[^\n&]+?)[ \t]*(?:&&|\n)\s*)?(?:{PROGRAM}|(?P<cat>cat))[ \t]*"
    rf"<<-?[ \t]*(?P<quote>['\"]?)(?P<mark>[\w-]+)(?P=quote)"
    rf"(?(cat)[ \t]*\|[ \t]*{PROGRAM})[ \t\r]*\n"
)
NOT_ALONE = (
    "apply_patch is not a program, and nothing was run. Send the patch in a call of its own, as "
    "`apply_patch <<'EOF'`, the patch, and `EOF`; run other commands in another call."
)


class Patch(NamedTuple):
    text: str
    folder: str = "."


def find_patch(script: str) -> Patch | None:
    if not any(name in script for name in NAMES):
        return None
    if opening := HEREDOC.match(script):
        text, *after = re.split(rf"(?m)^{opening['mark']}\r?$", script[opening.end() :], maxsplit=1)
        folder = literal(opening["folder"] or ".")
        if folder is None or "".join(after).strip():
            raise ToolError(NOT_ALONE)
        return Patch(text, folder)
    commands = [command.words for command in read_script(script).commands]
    match commands:
        case [(name, str(text))] if name in NAMES:
            return Patch(text)
        case [("cd", str(folder)), (name, str(text))] if name in NAMES:
            return Patch(text, folder)
    if any(words and words[0] in NAMES for words in commands):
        raise ToolError(NOT_ALONE)
    return None
