"""Takes out of a repository's config whatever might make git run a program.

Only plain lines that set a known key pass, so what is misread here is refused and never allowed.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_HEADER = re.compile(r'\[([a-z0-9-]+)( "[^"\\]*")?\]', re.I)
_SETTING = re.compile(r"([a-z][a-z0-9-]*)[ \t]*(?:=[ \t]*(.*))?(?<!\\)", re.I)
_HARMLESS = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode
        |symlinks|autocrlf|eol|sparsecheckout|sparsecheckoutcone|quotepath)
    |user\.(name|email)|(advice|color|extensions|index)\..*
    |branch\.(remote|merge|rebase|description|pushremote|vscode-merge-base)
    |remote\.(url|pushurl|fetch|push|tagopt|mirror|promisor|partialclonefilter)
    |submodule\.(url|active)|lfs\.(repositoryformatversion|access)|init\.defaultbranch
    |pull\.(rebase|ff)|push\.(default|autosetupremote)|(commit|tag)\.gpgsign|gc\.auto""",
    re.I | re.X,
)


class _Line(NamedTuple):
    header: str  # Empty from the first line that is not understood.
    text: str
    key: str = ""
    value: str = ""


def defused(before: bytes, now: bytes, may_be_work_tree: Callable[[str], bool]) -> bytes:
    """`now` if all that it adds is harmless, and else `before` with the harmless additions."""

    def is_harmless(line: _Line) -> bool:
        if line.key == "core.worktree":
            return bool(re.fullmatch(r"[\w./@+-]+", line.value)) and may_be_work_tree(line.value)
        return bool(_HARMLESS.fullmatch(line.key)) and "::" not in line.value

    known = set(_lines(before))
    added = [line for line in _lines(now) if line not in known]
    kept = [line for line in added if is_harmless(line)]
    if kept == added:
        return now
    return before + "".join(f"\n{x.header}\n\t{x.text}\n" for x in kept).encode("latin-1")


def _lines(config: bytes) -> Iterator[_Line]:
    header, section, lost = "", "", False
    for raw in config.decode("latin-1").split("\n"):
        text = raw.strip(" \t\r")
        if not text or (text[0] in "#;" and not lost):
            continue
        if not lost and (match := _HEADER.fullmatch(text)):
            header, section = text, match[1]
        elif not lost and (match := _SETTING.fullmatch(text)):
            yield _Line(header, text, f"{section}.{match[1]}".lower(), match[2] or "")
        else:
            lost = True  # A value that goes on over lines can hide which section follows.
            yield _Line("", text)
