"""Paths and globs that nothing may read, whatever other rules say of them.

A file tool asks whether one covers a path. A back end can only mask what exists, so for a command
the matches are looked for as it starts.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from app_server.config.worktrees import Place
from app_server.settings import is_glob

MOST_MATCHES = 1000  # Each is a mount.
_TOKEN = re.compile(r"\*\*/?|\[!?[^\]/]+\]|\{[^{}]*\}|.", re.S)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Denial(NamedTuple):
    folder: str  # A real path.
    glob: str  # What is denied in it, or "" for all of it.
    lead: str = ""  # For a copy, the path from where the glob starts to the original, with a slash.

    @classmethod
    def of(cls, base: str, path: str) -> "Denial":
        """Only `path` can hold wildcards, so a folder may have any name."""
        names = path.removesuffix("/**").split("/")
        first = next((at for at, name in enumerate(names) if is_glob(name)), len(names))
        return cls(os.path.realpath(os.path.join(base, *names[:first])), "/".join(names[first:]))

    def covers(self, path: str) -> bool:
        above = self.folder.rstrip("/") + "/"
        if not self.glob:
            return f"{path}/".startswith(above)
        inside = self.lead + path[len(above) :]
        return path.startswith(above) and bool(_pattern(self.glob).match(inside))

    def in_copy(self, original: str, copy: str) -> "Denial | None":
        """What denies the same files in a copy of a folder. None if it denies none of those."""
        own, theirs = Path(self.folder), Path(original)
        if own.is_relative_to(theirs):
            return self._replace(folder=str(copy / own.relative_to(theirs)))
        if theirs.is_relative_to(own):
            return Denial(copy, self.glob, f"{theirs.relative_to(own)}/")
        return None


def with_copies(denials: Sequence[Denial], place: Place) -> tuple[Denial, ...]:
    """What is denied in a worktree's checkout is denied in the worktree too."""
    tops = place.project, place.checkout
    copies = (denial.in_copy(top, place.root) for denial in denials for top in tops)
    return tuple(dict.fromkeys([*denials, *filter(None, copies)]))


def find_denied(denials: Iterable[Denial]) -> list[str]:
    """The real paths that they cover now. It blocks, and raises `OSError` if there are too many."""
    by_folder: dict[tuple[str, str], list[Denial]] = {}
    for denial in denials:
        by_folder.setdefault((denial.folder, denial.lead), []).append(denial)
    found = {path for start, group in by_folder.items() for path in _matches(*start, group)}
    if len(found) > MOST_MATCHES:
        raise OSError(f"More than {MOST_MATCHES} paths are denied by globs. Deny their folders.")
    return sorted(found)


def _matches(top: str, lead: str, denials: list[Denial]) -> Iterator[str]:
    if any(denial.covers(top) for denial in denials):
        yield top
        return
    unbounded = any("**" in denial.glob for denial in denials)
    deepest = max(denial.glob.count("/") for denial in denials)
    pattern = _pattern(*(denial.glob for denial in denials))
    for folder, inner, files in os.walk(top):
        above = lead + (folder[len(top) :].strip("/") + "/" if folder != top else "")
        matched = {name for name in (*inner, *files) if pattern.match(above + name)}
        yield from (os.path.realpath(os.path.join(folder, name)) for name in matched)
        deeper = unbounded or above.count("/") < deepest
        inner[:] = [name for name in inner if deeper and name not in matched]


@lru_cache(maxsize=256)
def _pattern(*globs: str) -> re.Pattern[str]:
    """It also matches all that lies inside a folder that matches."""
    return re.compile(f"(?:{'|'.join(map(_translate, globs))})(?:/|\\Z)", re.S)


def _translate(glob: str) -> str:
    pieces = []
    for token in _TOKEN.findall(glob):
        if token in _WILDCARDS or len(token) == 1:
            pieces.append(_WILDCARDS.get(token) or re.escape(token))
        elif token.startswith("{"):
            pieces.append(f"(?:{'|'.join(map(_translate, token[1:-1].split(',')))})")
        else:
            negated = token[1] in "!^"
            spans = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1], re.S)
            ranges = "".join("-".join(map(re.escape, sorted((a, b or a)))) for a, b in spans)
            pieces.append(f"[{'^/' * negated}{ranges}]")
    return "".join(pieces)
