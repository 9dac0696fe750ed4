"""Notices applies that the user has thrown away, as by `git reset --hard`. It blocks.

The worktree then has the only copy of that work again, so it must be offered, and not removed.
"""

from contextlib import suppress
from functools import cached_property

from app_server.worktrees.commits import steps_by_path
from app_server.worktrees.comparing import Comparer, are_alike
from app_server.worktrees.git import Tree
from app_server.worktrees.records import Ledger, Start, Step, Version
from app_server.worktrees.worktree import Worktree


def forget_lost_applies(worktree: Worktree, start: Start, ledger: Ledger) -> None:
    """The latest applies count as undone if none of their changes is left in the checkout.

    New files may be left, since a reset passes over those. Nothing is lost if the user has
    committed or stashed some of the changes, and perhaps gone to another branch.
    """
    search = _Search(worktree, start, ledger)
    while search.forget_latest():
        pass


class _Search:
    def __init__(self, worktree: Worktree, start: Start, ledger: Ledger) -> None:
        self._worktree, self._start, self._ledger = worktree, start, ledger
        self._comparer = Comparer(worktree, start)

    def forget_latest(self) -> bool:
        """Take the fewest latest applies that are lost off the ledger. False if none are."""
        applies, net = self._ledger.applies, dict[str, Step]()
        for position in reversed(range(len(applies))):
            for step in (step for merged in applies[position] for step in merged.written):
                net[step.path] = net.get(step.path, step)._replace(before=step.before)
            changes = [step for step in net.values() if not are_alike(step.before, step.after)]
            telling = [step for step in changes if step.before] or changes
            if not (telling and all(map(self._is_gone, telling))):
                continue
            left = {x.path for x in changes if not (x.before or self._is_gone(x))}
            if not any(self._is_committed(step) for step in changes if step.path not in left):
                self._take_back(position, left)
                return True
        return False

    def _take_back(self, position: int, but: set[str]) -> None:
        ledger = self._ledger
        for apply in reversed(ledger.applies[position:]):
            for merged in apply:
                if not merged.bases.keys() <= but:
                    ledger.take_back(merged)
            apply[:] = (merged for merged in apply if merged.bases.keys() <= but)
        ledger.applies = [apply for apply in ledger.applies if apply]

    def _is_gone(self, step: Step) -> bool:
        with suppress(OSError):
            now = self._comparer.in_checkout(step.path)
            if are_alike(now, step.after):
                return False
            if self._comparer.has(now, step.after, step.before):
                return True
            # The lines that the change was made to may have been thrown away with it.
            committed = self._at_start.get(step.path)
            return committed is not None and are_alike(now, Version(*committed))
        return False

    def _is_committed(self, step: Step) -> bool:
        results = (each.after for each in self._committed_since.get(step.path, ()))
        return any(self._comparer.has(result, step.before, step.after) for result in results)

    @cached_property
    def _at_start(self) -> Tree:
        return self._worktree.git.tree(self._start.head)

    @cached_property
    def _committed_since(self) -> dict[str, list[Step]]:
        """By the user, on any branch or in a stash. The thread's own commits do not count."""
        git, start = self._worktree.git, self._start
        stashes = git.line("rev-list", "--walk-reflogs", "--glob=refs/stas[h]").split()
        own = (start.head, self._worktree.head(start), *self._ledger.kept_commits)
        return steps_by_path(git, ("--branches", "--remotes", *stashes), but=own)
