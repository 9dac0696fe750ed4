"""Finds each file's base: the latest version that a worktree and its checkout have in common.

The ledger knows what was copied and applied. Git and a fork's origin can bring both sides further,
and an apply would otherwise make such a change again where the user has since moved or reverted
it. That is worked out anew each time, since a rebase can be taken back. Every call here blocks.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from app_server.config.worktrees import place_of
from app_server.workspace.diffs import lines_apart
from app_server.workspace.files import Content, read_content
from app_server.workspace.merging import ConflictError, carry_over
from app_server.worktrees.copying import GITLINK, KEPT_MODE_BITS, git_mode
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.records import Kept, Ledger, Start, Step, Version, Versions
from app_server.worktrees.worktree import Worktree

# The other entries of a reflog, such as a fast-forward, may name a commit of the thread's.
_MAKES_A_COMMIT = r"^(commit|revert|[^:]*\((pick|reword|edit|squash|fixup|continue)\))"


def shared_commit(worktree: Worktree, start: Start, kept: Kept | None, head: str) -> str:
    """The newest that the checkout has or made, of the worktree's history or of the kept work."""
    if kept or head != start.head:
        with suppress(GitError):  # The checkout may be on a branch with no commit, or gone.
            theirs = _head_of_checkout(worktree)
            if kept and _has(worktree, theirs, kept.commit) and _has(worktree, head, kept.head):
                return _merge_base(worktree, theirs, head, kept.commit)
            return _merge_base(worktree, head, theirs, *_given_up(worktree, head)) or start.head
    return start.head


def present_bases(
    worktree: Worktree, start: Start, ledger: Ledger, head: str, shared: str
) -> Versions:
    """For the paths whose base is not their version at the start."""
    bases = ledger.bases | dict(_applied_by_origin(worktree, start, ledger))
    tips = {head, ledger.kept.commit} if ledger.kept else {head}
    for commit in {start.head, *ledger.applied_at.values()} - {shared}:
        with suppress(GitError):  # Git may have dropped a commit that was given up.
            # Going back is right only if it is the worktree that no longer has the commit.
            only_forward = commit == start.head or any(_has(worktree, tip, commit) for tip in tips)
            since = (_merge_base(worktree, commit, shared) or shared) if only_forward else commit
            for step in steps_between(worktree, since, shared):
                if ledger.applied_at.get(step.path, start.head) == commit:
                    bases[step.path] = _moved(worktree, start, start.base(step.path, bases), step)
    return bases


def steps_between(worktree: Worktree, old: str, new: str) -> Iterator[Step]:
    """Of two commits' files, with git's modes. Submodules are left out."""
    trees = (worktree.git.tree(old), worktree.git.tree(new)) if old != new else ({}, {})
    for path in {path for path, _ in trees[0].items() ^ trees[1].items()}:
        before, after = (Version(*tree[path]) if path in tree else None for tree in trees)
        if not any(side and side.mode == GITLINK for side in (before, after)):
            yield Step(path, before, after)


def _moved(worktree: Worktree, start: Start, base: Version | None, step: Step) -> Version | None:
    """`base`, with the change that commits have made to its file."""
    path, before, after, _ = step
    after = after and after._replace(mode=_mode_on_disk(worktree, path, after))
    if (base and base.blob) == (before and before.blob):
        return after
    old, new, current = map(worktree.content, (before, after, base))
    if old and new and current and b"\r\n" in current.data and b"\r" not in old.data + new.data:
        old, new = (Content(x.data.replace(b"\n", b"\r\n"), x.mode) for x in (old, new))
    with suppress(ConflictError):
        return worktree.store(carry_over(old, new, current), start)
    # Both sides have had either version. The later is the one that the thread went on from.
    with suppress(OSError):
        now = read_content(worktree.root / path)
        ours, theirs, data = ((x or Content(b"")).data for x in (current, new, now))
        if lines_apart(theirs, data) < lines_apart(ours, data):
            return worktree.store(new, start)
    return base


def _applied_by_origin(
    worktree: Worktree, start: Start, ledger: Ledger
) -> Iterator[tuple[str, Version | None]]:
    """What a fork began with may have been applied since, from the worktree that it copied."""
    applied = {path for apply in ledger.applies for merged in apply for path in merged.bases}
    for path in set(ledger.inherited) - applied:
        with suppress(ConflictError, OSError):
            sides = (
                worktree.content(ledger.bases[path]),
                worktree.content(start.version(path)),
                read_content(Path(worktree.place.checkout, path)),
            )
            before, after, now = (x and Content(x.data, git_mode(x.mode or 0)) for x in sides)
            if carry_over(before, after, now) == now:
                yield path, start.version(path)


def _given_up(worktree: Worktree, head: str) -> list[str]:
    """The newest commit of `head` that the user made and has since amended, reset or left."""
    if place_of(Path(worktree.place.checkout)):
        return []
    git = Git(worktree.git.keepers, worktree.place.checkout)
    if not (only_here := git.line("rev-list", "--topo-order", head, "^HEAD", "--").split()):
        return []
    log = ("--walk-reflogs", "--extended-regexp", f"--grep-reflog={_MAKES_A_COMMIT}", "HEAD", "--")
    made = set(git.line("rev-list", *log).split())
    return [commit for commit in only_here if commit in made][:1]


def _has(worktree: Worktree, tip: str, commit: str) -> bool:
    return _merge_base(worktree, tip, commit) == commit


def _merge_base(worktree: Worktree, *commits: str) -> str:
    return worktree.git.line("merge-base", *commits, may_fail=True)


def _head_of_checkout(worktree: Worktree) -> str:
    checkout, keepers = worktree.place.checkout, worktree.git.keepers
    if (place := place_of(Path(checkout))) is None:
        return Git(keepers, checkout).line("rev-parse", "--verify", "HEAD")
    outer = Worktree(place, keepers)
    return outer.head(outer.start()) if outer.is_filled else worktree.start().head


def _mode_on_disk(worktree: Worktree, path: str, committed: Version) -> int:
    """Git leaves most permissions to the umask, and those are no change of the thread's."""
    with suppress(OSError):
        mode = os.lstat(worktree.root / path).st_mode & KEPT_MODE_BITS
        if Content(b"", mode).is_file and git_mode(mode) == committed.mode:
            return mode
    return committed.mode
