"""Finds the files in which an undo would take away a part of another thread's apply. It blocks.

If two threads make the same edit, such as one import, only the first apply writes it. The second
then rests on the first, and has to be undone before it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from app_server.config.worktrees import all_places
from app_server.home import Home
from app_server.worktrees.commits import by_path
from app_server.worktrees.git import GitError
from app_server.worktrees.lost_applies import standing_ledger
from app_server.worktrees.records import Ledger, Merged, Step
from app_server.worktrees.worktree import Worktree

_Edits = Counter[tuple[str, bytes]]  # Lines, each with "+" if it is added or "-" if it is removed.


def rested_on(worktree: Worktree, home: Home, undone: Sequence[Merged]) -> set[str]:
    """The paths in which `undone` wrote what another worktree's apply then found already there."""
    ours, paths = by_path(step for merged in undone for step in merged.written), set()
    for place in all_places(home):
        if place.checkout != worktree.place.checkout or place == worktree.place:
            continue
        other = Worktree(place, worktree.git.keepers)
        with suppress(OSError, ValueError, GitError):  # It may be damaged, or being removed.
            if not any(step.path in ours for step, _ in _asked(other.ledger())):
                continue
            for step, written in _asked(standing_ledger(other)):
                if step.path in ours:
                    unwritten = _edits(other, [step]) - _edits(other, written)
                    if unwritten and unwritten & _edits(worktree, ours[step.path]):
                        paths.add(step.path)
    return paths


def _asked(ledger: Ledger) -> Iterator[tuple[Step, list[Step]]]:
    """Each change that was applied, with what was written for it."""
    for merged in (merged for apply in ledger.applies for merged in apply):
        for step in merged.asked:
            yield step, [each for each in merged.written if each.path == step.path]


def _edits(worktree: Worktree, steps: Iterable[Step]) -> _Edits:
    """Without blank lines and lone brackets, which unrelated changes have in common."""
    edits = _Edits()
    for step in steps:
        contents = map(worktree.content, (step.before, step.after))
        old, new = (Counter(each.data.splitlines() if each else ()) for each in contents)
        for sign, lines in (("+", new - old), ("-", old - new)):
            edits.update((sign, x) for x in lines.elements() if x.strip(b" \t()[]{},;"))
    return edits
