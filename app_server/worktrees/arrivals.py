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
from app_server.worktrees.lost_applies import forget_lost_applies
from app_server.worktrees.records import Ledger, Start, Step, Version, Versions
from app_server.worktrees.worktree import Worktree


def arrived_versions(
    worktree: Worktree, start: Start, ledger: Ledger, lineage: Lineage, bases: Versions
) -> Iterator[tuple[str, Version | None]]:
    """For each path, the latest of the thread's versions past its base that has arrived."""
    if lineage.tips == [lineage.shared] and not ledger.inherited:
        return
    comparer, by_origin = Comparer(worktree, start), _applied_by_origin(worktree, start, ledger)
    made = _since_applied(worktree, ledger, lineage.tips, lineage.shared)
    committed = _since_applied(worktree, ledger, [lineage.checkout_head], lineage.shared)
    inherited = set(ledger.inherited) - ledger.applied.keys()
    for path in made.keys() | inherited:
        base, later = start.base(path, bases), [step.after for step in made.get(path, ())]
        if path in inherited:
            later.insert(0, start.version(path))
        elif path in ledger.applied:
            later = _past(base, later, start.version(path))
        steps = [*by_origin.get(path, ()), *committed.get(path, ())]
        with suppress(OSError):
            steps.append(Step(path, base, comparer.in_checkout(path)))
            if (arrived := _advanced(comparer, base, later, steps)) != base:
                yield path, arrived


def _past(
    base: Version | None, versions: list[Version | None], at_start: Version | None
) -> list[Version | None]:
    """A keep or a rebase puts versions in new commits that are older than what was applied."""
    place = next((place for place, each in enumerate(versions) if are_alike(each, base)), -1)
    return [each for each in versions[place + 1 :] if not are_alike(each, at_start)]


def _advanced(
    comparer: Comparer, base: Version | None, later: list[Version | None], steps: Sequence[Step]
) -> Version | None:
    """Follow the checkout's `steps`, each of which may bring in one of the `later` versions."""
    for step in steps:
        if are_alike(step.after, base):
            continue
        exact = [place for place, version in enumerate(later) if are_alike(version, step.after)]
        brought = exact or [
            place
            for place, version in enumerate(later)
            if comparer.has(step.after, base, version)
            and not comparer.has(step.before, base, version)
        ]
        if brought:  # A step that brings in a change also brings in any part of it.
            place = min(brought, key=lambda place: comparer.distance(later[place], step.after))
            base, later = later[place], later[place + 1 :]
    return base


def _since_applied(
    worktree: Worktree, ledger: Ledger, tips: list[str], shared: str
) -> dict[str, list[Step]]:
    """What the commits of `tips` have done to each path since it was last applied."""
    found = {}
    by_path = {path: tuple(each.tips) for path, each in ledger.applied.items()}
    for then in {(), *by_path.values()}:
        for path, steps in steps_by_path(worktree.git, tips, but=[shared, *then]).items():
            if by_path.get(path, ()) == then:
                found[path] = steps
    return found


def _applied_by_origin(worktree: Worktree, start: Start, ledger: Ledger) -> dict[str, list[Step]]:
    found: dict[str, list[Step]] = {}
    with suppress(OSError):
        if ledger.origin and (place := place_of(Path(ledger.origin))):
            origin, inherited = Worktree(place, worktree.git.keepers), set(ledger.inherited)
            forget_lost_applies(origin, origin.start(), theirs := origin.ledger())
            written = (x for apply in theirs.applies for merged in apply for x in merged.written)
            for path, before, after, _ in (step for step in written if step.path in inherited):
                old, new = (worktree.store(origin.content(x), start) for x in (before, after))
                found.setdefault(path, []).append(Step(path, old, new))
    return found
