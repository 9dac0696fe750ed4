"""Notices applies that the user has thrown away, as by `git reset --hard`. It blocks.

The worktree then has the only copy of that work again, so it must be offered, and not removed.
"""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from app_server.worktrees.checkout import Checkout
from app_server.worktrees.commits import MOST_COMMITS, read_parents, steps_by_path
from app_server.worktrees.comparing import Comparer, are_alike
from app_server.worktrees.git import Tree
from app_server.worktrees.records import Ledger, Start, Step, Version
from app_server.worktrees.worktree import Worktree

_LONGEST_LINE = 200  # No more of a line is searched for.
_MOST_SOUGHT = 10  # Of an apply's files. Each takes a search of the checkout.


def standing_ledger(worktree: Worktree) -> Ledger:
    """Its ledger, without the applies that are lost."""
    if (ledger := worktree.ledger()).applies:
        start = worktree.start()
        forget_lost_applies(worktree, start, ledger, Checkout(worktree, start))
    return ledger


def forget_lost_applies(
    worktree: Worktree, start: Start, ledger: Ledger, checkout: Checkout
) -> None:
    """The latest applies count as undone if none of their changes is left in the checkout.

    Untracked files may keep theirs, since a reset passes over those. Nothing is lost if the user
    has committed or stashed some of the changes, and perhaps gone to another branch.
    """
    search = _Search(worktree, start, ledger, checkout)
    while search.forget_latest():
        pass


class _Search:
    def __init__(
        self, worktree: Worktree, start: Start, ledger: Ledger, checkout: Checkout
    ) -> None:
        self._checkout = checkout
        self._worktree, self._start, self._ledger = worktree, start, ledger
        self._comparer = Comparer(worktree, start)

    def forget_latest(self) -> bool:
        """Take the fewest latest applies that are lost off the ledger. False if none are."""
        applies, net = self._ledger.applies, dict[str, Step]()
        for position in reversed(range(len(applies))):
            for step in (step for merged in applies[position] for step in merged.written):
                net[step.path] = net.get(step.path, step)._replace(before=step.before)
            changes = [step for step in net.values() if not are_alike(step.before, step.after)]
            if not net:  # The checkout had those changes already, and may have lost them since.
                changes = [step for merged in applies[position] for step in merged.asked]
            if (left := self._left_by_a_reset(changes)) is not None:
                self._take_back(position, left)
                return True
        return False

    def _left_by_a_reset(self, changes: list[Step]) -> set[str] | None:
        """The untracked files that still have their change. None if the changes are not lost."""
        if not (gone := {step.path for step in changes if self._is_gone(step)}):
            return None
        tracked = {*self._at_start, *self._committed_since, *gone}
        telling = [step for step in changes if step.before and step.path in tracked] or changes
        if gone.isdisjoint(step.path for step in telling):
            return None
        if any(self._is_in_checkout(step) or self._is_committed(step) for step in telling):
            return None
        if self._have_moved(telling, {step.path for step in changes}):
            return None
        return {step.path for step in changes} - {step.path for step in telling} - gone

    def _take_back(self, position: int, but: set[str]) -> None:
        ledger = self._ledger
        for apply in reversed(ledger.applies[position:]):
            for merged in [merged for merged in apply if not merged.bases.keys() <= but]:
                ledger.take_back(merged)
                apply.remove(merged)
        ledger.applies = [apply for apply in ledger.applies if apply]

    def _is_gone(self, step: Step) -> bool:
        """Whether the file is as if it had never had the change, and not as if that was edited."""
        with suppress(OSError):
            now, lines = self._comparer.in_checkout(step.path), self._comparer.lines
            if self._shows(now, step):
                return False
            # The lines that the change was made to may have been thrown away with it.
            if are_alike(now, step.before) or are_alike(now, self._first_committed(step.path)):
                return True
            if now and step.before and (before := lines(step.before)) != lines(step.after):
                return before - lines(step.after) <= lines(now)
        return False

    def _is_in_checkout(self, step: Step) -> bool:
        with suppress(OSError):
            now = self._comparer.in_checkout(step.path)
            return self._shows(now, step) and not self._outlives_a_reset(step)
        return False

    def _outlives_a_reset(self, step: Step) -> bool:
        """Every commit has a change that only took back an uncommitted edit of the user's."""
        later = (each.after for each in self._committed_since.get(step.path, ()))
        return all(self._shows(each, step) for each in (self._first_committed(step.path), *later))

    def _is_committed(self, step: Step) -> bool:
        commits = self._committed_since.get(step.path, ())
        return any(self._shows(x.after, step) and not self._shows(x.before, step) for x in commits)

    def _shows(self, version: Version | None, step: Step) -> bool:
        """Whether it has the change, or half of the lines that that added, wherever they are."""
        if are_alike(version, step.after) or are_alike(version, step.before):
            return are_alike(version, step.after)
        if added := self._added(step):
            return 2 * len(added & self._comparer.lines(version)) >= len(added)
        return self._comparer.has(version, step.before, step.after)

    def _have_moved(self, steps: list[Step], applied: set[str]) -> bool:
        """Whether they only added lines, and the largest have each turned up in other files.

        One of them alone may match by chance, and the work of the others would then be deleted.
        """
        lines = self._comparer.lines
        if any(lines(step.before) - lines(step.after) for step in steps):
            return False
        texts = [x for x in map(self._added, steps) if x and not any(b"\0" in line for line in x)]
        largest = sorted(texts, key=len, reverse=True)[:_MOST_SOUGHT]
        return bool(largest) and all(self._are_elsewhere(added, applied) for added in largest)

    def _are_elsewhere(self, added: set[bytes], applied: set[str]) -> bool:
        """Whether other files have half of these lines.

        Those files are found by the longest line. What they had at the start is common, such as a
        closing brace, and tells nothing.
        """
        line, found = os.fsdecode(max(sorted(added), key=len)[:_LONGEST_LINE]), set()
        git = replace(self._worktree.git, top=self._worktree.place.checkout)
        search = ("grep", "--untracked", "--files-with-matches", "--fixed-strings", "-I", "-z")
        for path in set(git.line(*search, "-e", line, may_fail=True).split("\0")[:-1]) - applied:
            with suppress(OSError):
                found |= added & self._comparer.lines(self._comparer.in_checkout(path))
                added -= self._comparer.lines(self._start.version(path))
            if not added:
                return False
        return 2 * len(added & found) >= len(added)

    def _added(self, step: Step) -> set[bytes]:
        return self._comparer.lines(step.after) - self._comparer.lines(step.before)

    def _first_committed(self, path: str) -> Version | None:
        return Version(*self._at_start[path]) if path in self._at_start else None

    @cached_property
    def _at_start(self) -> Tree:
        return self._worktree.git.tree(self._start.head)

    @cached_property
    def _committed_since(self) -> dict[str, list[Step]]:
        """By the user since the start, if the checkout, a branch or a stash still has it.

        Another thread's branch or a colleague's may have the same lines, and does not count.
        """
        git, start, checkout = self._worktree.git, self._start, self._checkout
        recent = f"--max-age={start.period[0] // 10**9}"
        stashes = git.line("rev-list", recent, "--walk-reflogs", "--glob=refs/stas[h]").split()
        on_branches = git.line("rev-list", recent, "--branches", "--remotes").split()
        made = [commit for commit in on_branches if commit in checkout.own_commits]
        tips = (checkout.head or start.head, *made[:MOST_COMMITS], *stashes)
        own = (start.head, start.head_name, *self._ledger.kept_commits)
        return steps_by_path(git, list(read_parents(git, tips, but=own)))
