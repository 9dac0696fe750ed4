"""How a worktree's history stands to its checkout's. It blocks.

That is worked out anew each time, since a rebase or a merge can be taken back.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from app_server.workspace.files import read_content
from app_server.worktrees.checkout import Checkout
from app_server.worktrees.commits import is_ancestor, merge_base
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.records import Ledger, Start
from app_server.worktrees.worktree import Worktree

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


def read_lineage(worktree: Worktree, start: Start, ledger: Ledger, checkout: Checkout) -> Lineage:
    head = worktree.head(start)
    git, tips = worktree.git, [head]
    for commit, shared in ledger.kept_commits.items():
        with suppress(GitError):  # Git may have dropped a commit whose branch was deleted.
            # One that rests on commits which the worktree has since left says nothing of it.
            if merge_base(git, head, commit) and is_ancestor(git, shared, of=head):
                tips.append(commit)
    shared = start.head
    if checkout.head and tips != [start.head]:
        with suppress(GitError):
            given_up = _given_up(git, head, checkout.head, checkout)
            shared = given_up or merge_base(git, checkout.head, *tips) or start.head
    return Lineage(tips, checkout.head or start.head, shared)


def switches(start: Start) -> list[Switch]:
    with suppress(OSError):
        if log := read_content(Path(start.git_dir, "logs", "HEAD")):
            found = _SWITCH.findall(log.data.decode(errors="replace"))
            return [Switch(old, new, name == old) for old, new, name in found]
    return []


def _given_up(git: Git, head: str, theirs: str, checkout: Checkout) -> str | None:
    """The newest commit of `head` that the user made and has since amended, reset or left.

    Not one that rests on work of the thread's which the checkout lacks.
    """

    def lacking(tip: str) -> list[str]:
        return git.line("rev-list", "--topo-order", tip, f"^{theirs}", "--").split()

    if not (commits := lacking(head)):
        return None
    made = checkout.own_commits
    newest = next((commit for commit in commits if commit in made), None)
    if newest is None or not made.issuperset(lacking(newest)):
        return None
    return merge_base(git, head, theirs, newest)
