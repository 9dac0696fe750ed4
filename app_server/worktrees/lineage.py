"""How a worktree's history stands to its checkout's. It blocks.

That is worked out anew each time, since a rebase or a merge can be taken back.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from app_server.config.worktrees import place_of
from app_server.workspace.files import read_content
from app_server.worktrees.commits import is_ancestor, merge_base
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.records import Ledger, Start
from app_server.worktrees.worktree import Worktree

# The other entries of a reflog, such as a fast-forward, may name a commit of the thread's.
_MAKES_A_COMMIT = (
    r"^(commit|revert|cherry-pick|am|[^:]*\((pick|reword|edit|squash|fixup|continue)\))"
)
_SWITCH = re.compile(r"^(\w+) (\w+) .*\tcheckout: moving from (\S+) to ", re.MULTILINE)


class Lineage(NamedTuple):
    tips: list[str]  # The worktree's head, and then the commits that its work was kept in.
    checkout_head: str
    shared: str  # The newest commit of `tips` that the checkout has, or that was made there.


class Switch(NamedTuple):
    """A `git checkout` or `git switch` in the worktree."""

    old: str
    new: str
    was_detached: bool


def read_lineage(worktree: Worktree, start: Start, ledger: Ledger, head: str) -> Lineage:
    git, tips = worktree.git, [head]
    for commit, shared in ledger.kept_commits.items():
        with suppress(GitError):  # Git may have dropped a commit whose branch was deleted.
            # One that rests on commits which the worktree has since left says nothing of it.
            if merge_base(git, head, commit) and is_ancestor(git, shared, of=head):
                tips.append(commit)
    theirs = shared = start.head
    with suppress(GitError):  # The checkout may be on a branch with no commit, or gone.
        theirs = _head_of_checkout(worktree)
        if tips != [start.head]:
            shared = _given_up(worktree, head) or merge_base(git, theirs, *tips) or start.head
    return Lineage(tips, theirs, shared)


def switches(start: Start) -> list[Switch]:
    with suppress(OSError):
        if log := read_content(Path(start.git_dir, "logs", "HEAD")):
            found = _SWITCH.findall(log.data.decode(errors="replace"))
            return [Switch(old, new, name == old) for old, new, name in found]
    return []


def _given_up(worktree: Worktree, head: str) -> str | None:
    """The newest commit of `head` that the user made and has since amended, reset or left.

    Not one that rests on work of the thread's which the checkout lacks.
    """
    if place_of(Path(worktree.place.checkout)):
        return None
    git = Git(worktree.git.keepers, worktree.place.checkout)

    def lacking(tip: str) -> list[str]:
        return git.line("rev-list", "--topo-order", tip, "^HEAD", "--").split()

    if not (commits := lacking(head)):
        return None
    log = ("--walk-reflogs", "--extended-regexp", f"--grep-reflog={_MAKES_A_COMMIT}", "HEAD", "--")
    made = set(git.line("rev-list", *log).split())
    newest = next((commit for commit in commits if commit in made), None)
    if newest is None or not made.issuperset(lacking(newest)):
        return None
    return merge_base(git, head, "HEAD", newest)


def _head_of_checkout(worktree: Worktree) -> str:
    checkout, keepers = worktree.place.checkout, worktree.git.keepers
    if (place := place_of(Path(checkout))) is None:
        return Git(keepers, checkout).line("rev-parse", "--verify", "HEAD")
    outer = Worktree(place, keepers)
    return outer.head(outer.start()) if outer.is_filled else worktree.start().head
