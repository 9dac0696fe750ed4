"""Finds the thread's work that has reached the checkout by other ways than an apply or a merge.

The user may have squashed or cherry-picked its commits, or applied the worktree that a fork was
made from. No history shows that, so the changes themselves are looked for. It blocks.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from app_server.config.worktrees import place_of
from app_server.worktrees.commits import steps_by_path
from app_server.worktrees.comparing import Comparer, are_alike
from app_server.worktrees.lineage import Lineage
from app_server.worktrees.records import Ledger, Start, Step, Version, Versions
from app_server.worktrees.worktree import Worktree


def arrived_versions(
    worktree: Worktree, start: Start, ledger: Ledger, lineage: Lineage, bases: Versions
) -> Iterator[tuple[str, Version | None]]:
    """For each path, the latest of the thread's versions past its base that has arrived."""
    if not (versions := _versions_since_applied(worktree, start, ledger, lineage)):
        return
    comparer, by_origin = Comparer(worktree, start), _applied_by_origin(worktree, ledger)
    committed = steps_by_path(worktree.git, [lineage.checkout_head], but=[lineage.shared])
    for path, later in versions.items():
        base = start.base(path, bases)
        steps = [*by_origin.get(path, ()), *committed.get(path, ())]
        with suppress(OSError):
            steps.append(Step(path, base, comparer.in_checkout(path)))
            if (arrived := _advanced(comparer, base, later, steps)) != base:
                yield path, arrived


def _advanced(
    comparer: Comparer, base: Version | None, later: list[Version | None], steps: Sequence[Step]
) -> Version | None:
    """Follow the checkout's `steps`, each of which may bring in one of the `later` versions."""
    for step in steps:
        brought = [
            place
            for place, version in enumerate(later)
            if not are_alike(version, base)
            and comparer.has(step.after, base, version)
            and not comparer.has(step.before, base, version)
        ]
        if len(brought) > 1:  # A step that brings in a change also brings in any part of it.
            brought.sort(key=lambda place: (comparer.distance(later[place], step.after), -place))
        if brought:
            base, later = later[brought[0]], later[brought[0] + 1 :]
    return base


def _versions_since_applied(
    worktree: Worktree, start: Start, ledger: Ledger, lineage: Lineage
) -> dict[str, list[Version | None]]:
    """Those that the user could have got hold of, oldest first."""
    found = {x: [start.version(x)] for x in ledger.inherited if x not in ledger.applied_at}
    if lineage.tips != [lineage.shared]:
        for then in {(), *map(tuple, ledger.tips_when_applied.values())}:
            commits = steps_by_path(worktree.git, lineage.tips, but=[lineage.shared, *then])
            for path, steps in commits.items():
                if tuple(ledger.tips_when_applied.get(path, ())) == then:
                    found.setdefault(path, []).extend(step.after for step in steps)
    return found


def _applied_by_origin(worktree: Worktree, ledger: Ledger) -> dict[str, list[Step]]:
    found: dict[str, list[Step]] = {}
    with suppress(OSError):
        if ledger.origin and (place := place_of(Path(ledger.origin))):
            origin, start = Worktree(place, worktree.git.keepers), worktree.start()
            for merged in (merged for apply in origin.ledger().applies for merged in apply):
                for path, before, after, _ in merged.written:
                    if path in ledger.inherited:
                        old, new = (
                            worktree.store(origin.content(x), start) for x in (before, after)
                        )
                        found.setdefault(path, []).append(Step(path, old, new))
    return found
