"""How a worktree's history stands to its checkout's. It blocks.

That is worked out anew each time, since a rebase or a merge can be taken back.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from app_server.workspace.files import read_content
from app_server.worktrees.checkout import Checkout
from app_server.worktrees.commits import (
    MOST_COMMITS,
    is_ancestor,
    merge_base,
    read_parents,
    steps_by_commit,
    steps_by_path,
)
from app_server.worktrees.comparing import Comparer
from app_server.worktrees.git import Git, GitError
from app_server.worktrees.records import Ledger, Start
from app_server.worktrees.worktree import Worktree

_SWITCH = re.compile(r"^(\w+) (\w+) .*\tcheckout: moving from (\S+) to ", re.MULTILINE)
_BEFORE_REBASE = re.compile(r"^(\w+) .*\t(?:rebase|pull)[^:]*\(start\): ", re.MULTILINE)
_REPLAYED = re.compile(r"^\w+ (\w+) .*\t(?:rebase|pull)[^:]*\((?:pick|continue)\): ", re.MULTILINE)


class Lineage(NamedTuple):
    tips: list[str]  # The worktree's head, and then the commits that its work was kept in.
    checkout_head: str
    # The newest commit of `tips` that the checkout has, that was made there, or that repeats one.
    shared: str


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
            shared = _past_replays(worktree, start, checkout, head, shared)
    return Lineage(tips, checkout.head or start.head, shared)


def switches(start: Start) -> list[Switch]:
    return [Switch(old, new, name == old) for old, new, name in _SWITCH.findall(_reflog(start))]


def _reflog(start: Start) -> str:
    with suppress(OSError):
        if log := read_content(Path(start.git_dir, "logs", "HEAD")):
            return log.data.decode(errors="replace")
    return ""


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


def _past_replays(
    worktree: Worktree, start: Start, checkout: Checkout, head: str, shared: str
) -> str:
    """Move `shared` over the commits that follow it, while they only repeat the user's.

    If the user gives up a commit that the thread has, a rebase replays it as if it were the
    thread's. The changes are compared, since the thread may have amended it with work of its own.
    """
    git, log = worktree.git, _reflog(start)
    if not (replayed := set(_REPLAYED.findall(log))):
        return shared
    left = read_parents(git, _BEFORE_REBASE.findall(log), but=[head, checkout.head or shared])
    if not (given_up := [commit for commit in left if commit in checkout.own_commits]):
        return shared
    originals, comparer = steps_by_path(git, given_up), Comparer(worktree, start)
    parents = read_parents(git, [head], but=[shared])
    for commit, steps in steps_by_commit(git, list(parents)[:MOST_COMMITS]).items():
        if commit not in replayed or parents[commit] != [shared]:
            break
        if not all(any(comparer.repeats(x, y) for y in originals.get(x.path, ())) for x in steps):
            break
        shared = commit
    return shared
