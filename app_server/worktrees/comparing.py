"""Tells whether a version of a file has a change, whatever else was done to it. It blocks.

Versions come from disk and from commits, so modes and line ends count only as git keeps them.
"""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from app_server.workspace.diffs import lines_apart
from app_server.workspace.files import Content, read_content
from app_server.workspace.merging import ConflictError, carry_over
from app_server.worktrees.copying import git_mode
from app_server.worktrees.records import Start, Step, Version, Versions
from app_server.worktrees.worktree import Worktree, version_of

_MOST_REMEMBERED = 64


class Comparer:
    """It remembers what it has read, so it serves for one look at the checkout."""

    def __init__(self, worktree: Worktree, start: Start) -> None:
        self._worktree, self._start = worktree, start
        self._files: dict[str, Path] = {}  # Where in the checkout each blob was seen.
        self._in_checkout: Versions = {}
        self.stored = lru_cache(_MOST_REMEMBERED)(worktree.content)
        self._content = lru_cache(_MOST_REMEMBERED)(self._read)

    def in_checkout(self, path: str) -> Version | None:
        """A folder is no version of a file. Raises `OSError`."""
        if path not in self._in_checkout:
            content, version = read_content(file := Path(self._worktree.place.checkout, path)), None
            if content and not content.is_folder:
                version = version_of(content, self._start)
                self._files[version.blob] = file
            self._in_checkout[path] = version
        return self._in_checkout[path]

    def has(self, version: Version | None, before: Version | None, after: Version | None) -> bool:
        """Whether the change from `before` to `after` would leave `version` as it is."""
        if are_alike(version, after):
            return True
        if version and before and after and not are_alike(version, before):
            old, new, current = map(self._content, (before, after, version))
            with suppress(ConflictError):
                return old != new and carry_over(old, new, current) == current
        return False

    def repeats(self, step: Step, original: Step) -> bool:
        """Whether `step` is the `original` change made again, and nothing more."""
        if are_alike(step.after, original.after):
            return True
        if step.before and step.after and original.before and original.after:
            old, new, current = map(self._content, (original.before, original.after, step.before))
            with suppress(ConflictError):
                return carry_over(old, new, current) == self._content(step.after)
        return False

    def lines(self, version: Version | None) -> set[bytes]:
        """Without their indentation, and without blank ones."""
        return {line.strip() for line in self._content(version).data.splitlines()} - {b""}

    def distance(self, one: Version | None, other: Version | None) -> int:
        if are_alike(one, other):
            return 0
        return lines_apart(self._content(one).data, self._content(other).data)

    def _read(self, version: Version | None) -> Content:
        if version is None:
            return Content(b"")
        file = self._files.get(version.blob)
        content = read_content(file) if file else self.stored(version)
        return Content(
            content.data.replace(b"\r\n", b"\n") if content else b"", git_mode(version.mode)
        )


def are_alike(one: Version | None, other: Version | None) -> bool:
    first, second = (each and (each.blob, git_mode(each.mode)) for each in (one, other))
    return first == second
