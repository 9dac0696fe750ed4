"""Finds each file's base: the latest version that a worktree and its checkout have in common.

The ledger knows what was copied and applied. Git and a fork's origin can bring both sides further,
and an apply would otherwise make such a change again where the user has since moved or reverted
it. Every call here blocks.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from app_server.workspace.files import Content, read_content
from app_server.workspace.merging import ConflictError, carry_over
from app_server.worktrees.arrivals import arrived_versions
from app_server.worktrees.commits import is_ancestor, merge_base, steps_between
from app_server.worktrees.comparing import Comparer
from app_server.worktrees.copying import KEPT_MODE_BITS, git_mode
from app_server.worktrees.git import GitError
from app_server.worktrees.lineage import Lineage, switches
from app_server.worktrees.records import Ledger, Start, Step, Version, Versions
from app_server.worktrees.worktree import Worktree


def present_bases(worktree: Worktree, start: Start, ledger: Ledger, lineage: Lineage) -> Versions:
    """For the paths whose base is not their version at the start."""
    git, bases, shared = worktree.git, dict(ledger.bases), lineage.shared
    comparer = Comparer(worktree, start)
    mover = _Mover(worktree, start, comparer)
    applied_at = {path: each.shared for path, each in ledger.applied.items()}
    for commit in {start.head, *applied_at.values()} - {shared}:
        with suppress(GitError):  # Git may have dropped a commit that was given up.
            goes_back = _has_left(worktree, start, lineage, commit)
            since = commit if goes_back else (merge_base(git, commit, shared) or shared)
            for step in steps_between(git, since, shared):
                if applied_at.get(step.path, start.head) == commit:
                    bases[step.path] = mover.moved(start.base(step.path, bases), step)
    arrived = dict(arrived_versions(worktree, start, ledger, lineage, bases, comparer))
    for path, version in arrived.items():
        bases[path] = version and mover.as_checked_out(path, version)
    return bases


def _has_left(worktree: Worktree, start: Start, lineage: Lineage, commit: str) -> bool:
    """Whether the worktree is without this commit of the user's, and means no change by that.

    To amend or reset the commit that it started from is work, and to switch branches is not.
    """
    git = worktree.git
    if commit != start.head:
        return not any(is_ancestor(git, commit, of=tip) for tip in lineage.tips)
    return not is_ancestor(git, commit, of=lineage.tips[0]) and any(
        is_ancestor(git, commit, of=old) and not is_ancestor(git, commit, of=new)
        for old, new, _ in switches(start)
    )


class _Mover(NamedTuple):
    """Makes bases of committed versions, whose modes and line ends may not be those on disk."""

    worktree: Worktree
    start: Start
    comparer: Comparer

    def moved(self, base: Version | None, step: Step) -> Version | None:
        """`base`, with the change that commits have made to its file."""
        comparer, (path, before, after, _) = self.comparer, step
        after = after and after._replace(mode=_mode_on_disk(self.worktree, path, after))
        if (base and base.blob) == (before and before.blob):
            return after
        old, new, current = map(comparer.stored, (before, after, base))
        if before and after:
            old, new = self._with_crlf(before, after, like=current) or (old, new)
        with suppress(ConflictError):
            return self.worktree.store(carry_over(old, new, current), self.start)
        # Both sides have had either version. The later is the one that the checkout went on from.
        with suppress(OSError):
            now = comparer.in_checkout(path)
            if comparer.distance(after, now) < comparer.distance(base, now):
                return self.worktree.store(new, self.start)
        return base

    def as_checked_out(self, path: str, committed: Version) -> Version | None:
        version = committed._replace(mode=_mode_on_disk(self.worktree, path, committed))
        with suppress(OSError):
            if converted := self._with_crlf(version, like=read_content(self.worktree.root / path)):
                return self.worktree.store(converted[0], self.start)
        return version

    def _with_crlf(self, *committed: Version, like: Content | None) -> list[Content]:
        """Empty unless git seems to convert line ends: `like` has CRLF, and they have no CR."""
        if not (like and b"\r\n" in like.data):
            return []
        contents = list(filter(None, map(self.comparer.stored, committed)))
        if any(b"\r" in each.data for each in contents):
            return []
        return [Content(each.data.replace(b"\n", b"\r\n"), each.mode) for each in contents]


def _mode_on_disk(worktree: Worktree, path: str, committed: Version) -> int:
    """Git leaves most permissions to the umask, and those are no change of the thread's."""
    with suppress(OSError):
        mode = os.lstat(worktree.root / path).st_mode & KEPT_MODE_BITS
        if Content(b"", mode).is_file and git_mode(mode) == committed.mode:
            return mode
    return committed.mode
