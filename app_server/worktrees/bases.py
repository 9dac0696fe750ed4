"""Finds each file's base: the latest version that a worktree and its checkout have in common.

The ledger knows what was copied and applied. Git and a fork's origin can bring both sides further,
and an apply would otherwise make such a change again where the user has since moved or reverted
it. Every call here blocks.
"""

import os
from contextlib import suppress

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
    applied_at = {path: each.shared for path, each in ledger.applied.items()}
    for commit in {start.head, *applied_at.values()} - {shared}:
        with suppress(GitError):  # Git may have dropped a commit that was given up.
            goes_back = _has_left(worktree, start, lineage, commit)
            since = commit if goes_back else (merge_base(git, commit, shared) or shared)
            for step in steps_between(git, since, shared):
                if applied_at.get(step.path, start.head) == commit:
                    bases[step.path] = _moved(worktree, start, start.base(step.path, bases), step)
    for path, version in dict(arrived_versions(worktree, start, ledger, lineage, bases)).items():
        bases[path] = version and _as_checked_out(worktree, start, path, version)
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


def _moved(worktree: Worktree, start: Start, base: Version | None, step: Step) -> Version | None:
    """`base`, with the change that commits have made to its file."""
    path, before, after, _ = step
    after = after and after._replace(mode=_mode_on_disk(worktree, path, after))
    if (base and base.blob) == (before and before.blob):
        return after
    old, new, current = map(worktree.content, (before, after, base))
    if old and new and current and b"\r\n" in current.data and b"\r" not in old.data + new.data:
        old, new = _with_crlf(old), _with_crlf(new)
    with suppress(ConflictError):
        return worktree.store(carry_over(old, new, current), start)
    # Both sides have had either version. The later is the one that the checkout went on from.
    comparer = Comparer(worktree, start)
    with suppress(OSError):
        now = comparer.in_checkout(path)
        if comparer.distance(after, now) < comparer.distance(base, now):
            return worktree.store(new, start)
    return base


def _as_checked_out(worktree: Worktree, start: Start, path: str, committed: Version) -> Version:
    version = committed._replace(mode=_mode_on_disk(worktree, path, committed))
    with suppress(OSError):
        on_disk = read_content(worktree.root / path)
        content = worktree.content(version) if on_disk and b"\r\n" in on_disk.data else None
        if content and b"\r" not in content.data:
            return worktree.store(_with_crlf(content), start) or version
    return version


def _with_crlf(content: Content) -> Content:
    return Content(content.data.replace(b"\n", b"\r\n"), content.mode)


def _mode_on_disk(worktree: Worktree, path: str, committed: Version) -> int:
    """Git leaves most permissions to the umask, and those are no change of the thread's."""
    with suppress(OSError):
        mode = os.lstat(worktree.root / path).st_mode & KEPT_MODE_BITS
        if Content(b"", mode).is_file and git_mode(mode) == committed.mode:
            return mode
    return committed.mode
