"""Keeps the base of each file true to what a worktree and its checkout have in common.

An apply would otherwise make a change again that the user has since moved or reverted, or leave out
one that the checkout has lost. Every call here blocks, and changes the ledger only in memory.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from app_server.config.worktrees import place_of
from app_server.workspace.files import Content, read_content
from app_server.workspace.merging import ConflictError, carry_over
from app_server.worktrees.copying import GITLINK, KEPT_MODE_BITS, git_mode
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.records import Ledger, Start, Step, Version
from app_server.worktrees.worktree import Worktree, version_of


def follow_shared_commits(worktree: Worktree, start: Start, ledger: Ledger, head: str) -> None:
    """The thread may have rebased on the user's newer commits, or merged them."""
    old, new = ledger.shared_commit or start.head, ""
    with suppress(GitError):  # The checkout may be on a branch with no commit, or gone.
        new = worktree.git.line("merge-base", head, _head_of_checkout(worktree), may_fail=True)
    if not new or new == old or worktree.git.line("merge-base", old, new, may_fail=True) != old:
        return
    for path, before, after, _ in steps_between(worktree, old, new):
        base = ledger.base(path, start)
        if (base and base.blob) == (before and before.blob):
            ledger.bases[path] = after and after._replace(mode=_mode_on_disk(worktree, path, after))
            continue
        with suppress(ConflictError):
            moved = carry_over(*map(worktree.content, (before, after, base)))
            ledger.bases[path] = worktree.store(moved, start)
    ledger.shared_commit = new


def follow_origin(worktree: Worktree, start: Start, ledger: Ledger) -> None:
    """What a fork began with may have been applied since, from the worktree that it copied."""
    for path in list(ledger.inherited):
        with suppress(ConflictError, OSError):
            theirs = read_content(Path(worktree.place.checkout, path))
            sides = [worktree.content(ledger.bases[path]), worktree.content(start.version(path))]
            before, after, now = (
                side and Content(side.data, 0o100644) for side in (*sides, theirs)
            )
            if carry_over(before, after, now) == now:
                ledger.bases[path] = start.version(path)
                ledger.inherited.remove(path)


def forget_lost_applies(worktree: Worktree, start: Start, ledger: Ledger) -> None:
    """The latest applies count as undone if nothing of them is left, as after `git reset --hard`.

    Not if git has their files: the user may have committed them, and gone to another branch.
    """

    @cache
    def blob_now(path: str) -> str | None:
        content = read_content(Path(worktree.place.checkout, path))
        return version_of(content, start).blob if content else None

    def is_in_git(blob: str) -> bool:
        return bool(
            worktree.git.run("cat-file", "--batch-check", feed=f"{blob}\n".encode()).split()[2:]
        )

    first: dict[str, str | None] = {}
    last: dict[str, str | None] = {}
    for position in reversed(range(len(ledger.applies))):
        for step in (step for merged in ledger.applies[position] for step in merged.written):
            first[step.path] = step.before and step.before.blob
            last.setdefault(step.path, step.after and step.after.blob)
        with suppress(OSError):
            if first == last or any(blob_now(path) != blob for path, blob in first.items()):
                continue
            results = (blob for path, blob in last.items() if blob and blob != first[path])
            if not all(map(is_in_git, results)):
                for merged in (x for apply in reversed(ledger.applies[position:]) for x in apply):
                    ledger.bases |= merged.bases
                del ledger.applies[position:]
                return


def steps_between(worktree: Worktree, old: str, new: str) -> Iterator[Step]:
    """Of two commits' files, with git's modes. Submodules are left out."""
    trees = worktree.git.tree(old), worktree.git.tree(new)
    for path in {path for path, _ in trees[0].items() ^ trees[1].items()}:
        before, after = (Version(*tree[path]) if path in tree else None for tree in trees)
        if not any(side and side.mode == GITLINK for side in (before, after)):
            yield Step(path, before, after)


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
