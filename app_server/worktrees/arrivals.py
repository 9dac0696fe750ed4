"""Finds the thread's work that has reached the checkout by other ways than an apply or a merge.

The user may have squashed or cherry-picked its commits, or applied the worktree that a fork was
made from. No history shows that, so the changes themselves are looked for. It blocks.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from app_server.config.worktrees import place_of
from app_server.worktrees.commits import by_path, history_of, read_parents, steps_by_commit
from app_server.worktrees.comparing import Comparer, are_alike
from app_server.worktrees.git import Git
from app_server.worktrees.lineage import Lineage
from app_server.worktrees.lost_applies import standing_ledger
from app_server.worktrees.records import Ledger, Start, Step, Version, Versions
from app_server.worktrees.worktree import Worktree


def arrived_versions(
    worktree: Worktree,
    start: Start,
    ledger: Ledger,
    lineage: Lineage,
    bases: Versions,
    comparer: Comparer,
) -> Iterator[tuple[str, Version | None]]:
    """For each path, the latest of the thread's versions past its base that has arrived."""
    if lineage.tips == [lineage.shared] and not ledger.inherited:
        return
    by_origin = _applied_by_origin(worktree, start, ledger)
    made, committed = _since_applied(worktree.git, ledger, lineage)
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


def _since_applied(git: Git, ledger: Ledger, lineage: Lineage) -> Iterator[dict[str, list[Step]]]:
    """What commits have done to each path since its apply: the thread's, then the checkout's."""
    sides = lineage.tips, [lineage.checkout_head]
    then = {path: tuple(each.tips) for path, each in ledger.applied.items()}
    parents = read_parents(git, set().union(*sides, *then.values()), but=[lineage.shared])
    older = {tips: set(history_of(tips, parents)) for tips in {(), *then.values()}}
    for side in sides:
        yield by_path(
            step
            for commit, steps in steps_by_commit(git, history_of(side, parents)).items()
            for step in steps
            if commit not in older[then.get(step.path, ())]
        )


def _applied_by_origin(worktree: Worktree, start: Start, ledger: Ledger) -> dict[str, list[Step]]:
    found: dict[str, list[Step]] = {}
    with suppress(OSError):
        if ledger.origin and (place := place_of(Path(ledger.origin))):
            origin, inherited = Worktree(place, worktree.git.keepers), set(ledger.inherited)
            theirs = standing_ledger(origin)
            written = (x for apply in theirs.applies for merged in apply for x in merged.written)
            for path, before, after, _ in (step for step in written if step.path in inherited):
                old, new = (worktree.store(origin.content(x), start) for x in (before, after))
                found.setdefault(path, []).append(Step(path, old, new))
    return found
