"""Works out what an undo or a redo of some turns would write, and writes nothing. It blocks.

The files decide what stands undone: each recorded change is carried over to what its file or
unsaved buffer holds now, and where that changes nothing there is nothing to do. Where it cannot
keep a later edit, the path is a conflict. The two names of a rename share one fate.
"""

import errno
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from app_server.workspace.buffers import Unsaved, read_as_edited
from app_server.workspace.checkpoints.record import (
    NOTHING_TO_DO,
    Step,
    TurnChanges,
    folders_above,
    is_among,
    is_folder,
)
from app_server.workspace.checkpoints.repository import CheckpointError, Session
from app_server.workspace.diffs import lines_apart
from app_server.workspace.encodings import encoding_of
from app_server.workspace.files import Change, Content
from app_server.workspace.merging import ConflictError, carry_over

# Something else now stands where the path needs to be.
IN_THE_WAY = (errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST, errno.ELOOP)


@dataclass
class Plan:
    changes: dict[str, Change] = field(default_factory=dict)  # In the order to make them.
    # For each path that is chosen and free to go: each turn's part in its change.
    parts: dict[str, list[tuple[TurnChanges, Change]]] = field(default_factory=dict)
    conflicts: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)
    only_copies: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)  # New files that the user has moved or removed.
    groups: dict[str, set[str]] = field(default_factory=dict)

    def group_of(self, path: str) -> set[str]:
        return self.groups.get(path) or {path}


def through(steps: Iterable[Step], content: Content | None, session: Session) -> Content | None:
    for step in steps:
        content = carry_over(session.content(step.before), session.content(step.after), content)
    return content


def backwards(steps: Sequence[Step]) -> list[Step]:
    return [step.reversed() for step in reversed(steps)]


def taken_back(
    record: TurnChanges, path: str, content: Content | None, session: Session
) -> Content | None:
    """`content` without what the turn did to the path. Raises `ConflictError`."""
    undo = record.undone.get(path)
    if undo and undo.before != undo.after and content == session.content(undo.after):
        return content
    try:
        return through(backwards(record.steps[path]), content, session)
    except ConflictError:
        if undo is None or (undo == NOTHING_TO_DO and _is_back(record.net(path), content, session)):
            raise
        return content  # It was undone, and has been edited since.


def _is_back(step: Step, content: Content | None, session: Session) -> bool:
    """Whether a change that had only been put aside, as by `git stash`, is mostly there again."""
    if not (content and step.after):
        return False
    before, after = (session.content(version) or Content(b"") for version in step)
    # Any two files share some lines, so it takes more to be a new file of the turn's.
    weight = 1 if step.before else 3
    return weight * lines_apart(after.data, content.data) < lines_apart(before.data, content.data)


def _made_again(
    record: TurnChanges, path: str, content: Content | None, session: Session
) -> Content | None:
    undo = record.undone.get(path)
    if undo is None and content != session.content(record.net(path).before):
        return content
    route = [undo.reversed()] if undo and undo.before != undo.after else record.steps[path]
    return through(route, content, session)


def plan_restore(
    records: Sequence[TurnChanges],
    wanted: set[str] | None,
    unsaved: Unsaved,
    session: Session,
    *,
    redo: bool,
    whole: bool = False,
) -> Plan:
    """`records` are in the order in which their turns ran.

    A `whole` redo brings back only what a whole undo took, and so no turn that was rejected before.
    """
    plan = Plan(groups=renames(records))
    uncovered = {path for record in records for path in record.uncovered}
    plan.skipped = {path for path in uncovered if is_among(path, wanted)}
    for path in _chosen(records, wanted, plan):
        touching = [record for record in records if path in record.steps]
        if redo and whole:
            touching = [x for x in touching if path in x.undone and path not in x.rejected]
        if path in uncovered:
            plan.skipped.add(path)
        elif touching and _plan_path(plan, path, touching, unsaved, session, redo=redo):
            named = wanted is not None and not wanted.isdisjoint(plan.group_of(path))
            if not named and any(path in x.doubtful and path not in x.undone for x in touching):
                plan.conflicts.discard(path)
                plan.doubtful.add(path)
    # A new file that a later turn has moved or removed is absent, but does not stand undone.
    absent = _absent_new_files(plan)
    removed = removed_later(absent, records, session)
    if redo:
        _leave_alone(plan, removed)
    else:
        plan.conflicts |= removed
        plan.missing = absent - removed - plan.groups.keys()
    _hold_back(plan)
    _find_obstacles(plan)
    if not redo:
        copies = _only_copies(records, plan, session) | _backups(records, plan, session)
        plan.only_copies = copies & plan.changes.keys()
    _hold_back(plan)
    _find_obstacles(plan)
    # What goes is taken deepest first, and then what comes, outermost first.
    going = {path for path, change in plan.changes.items() if _clears_the_way(change)}
    order = [*sorted(going, reverse=True), *sorted(plan.changes.keys() - going)]
    plan.changes = {path: plan.changes[path] for path in order}
    return plan


def is_only_a_folder(change: Change) -> bool:
    return all(side is None or side.is_folder for side in (change.before, change.after))


def _chosen(records: Sequence[TurnChanges], wanted: set[str] | None, plan: Plan) -> set[str]:
    recorded = {path for record in records for path in record.steps}
    if wanted is None:
        return recorded
    chosen: set[str] = set()
    for path in recorded:
        if path not in chosen and is_among(path, wanted):
            chosen |= plan.group_of(path)
    # A folder that came or went with a chosen file does so again.
    above = {folder for path in chosen for folder in folders_above(path)}
    for record in records:
        chosen |= {x for x in above & record.steps.keys() if None in record.net(x)}
    return chosen & recorded


def _plan_path(
    plan: Plan,
    path: str,
    records: Sequence[TurnChanges],
    unsaved: Unsaved,
    session: Session,
    *,
    redo: bool,
) -> bool:
    """False if there is nothing to be done about it."""
    file, parts = Path(path), []
    try:
        current = content = read_as_edited(file, unsaved)
        for record in records if redo else reversed(records):
            result = (_made_again if redo else taken_back)(record, path, content, session)
            parts.append((record, Change(file, content, result)))
            content = result
    except (ConflictError, OSError, CheckpointError) as error:
        # A folder that has been put to other use is no conflict.
        if all(x is None or is_folder(x) for record in records for x in record.net(path)):
            return False
        blocked = isinstance(error, OSError) and error.errno in IN_THE_WAY
        (plan.conflicts if blocked or isinstance(error, ConflictError) else plan.skipped).add(path)
        return True
    plan.parts[path] = parts
    if content != current:
        plan.changes[path] = Change(file, current, content)
    return content != current


def _absent_new_files(plan: Plan) -> set[str]:
    """Those that no undo has removed."""
    return {
        path
        for path, [(record, change), *_] in plan.parts.items()
        if change.before is None and path not in record.undone
        if (made := record.net(path).after) and not is_folder(made)
    }


def removed_later(absent: set[str], records: Sequence[TurnChanges], session: Session) -> set[str]:
    """Those of `absent` that a turn after these has moved or removed."""
    removed: set[str] = set()
    for other in session.saved_after(records[0].order, but=records) if absent else ():
        standing = absent & other.steps.keys() - other.undone.keys()
        removed |= {path for path in standing if other.net(path).after is None}
    return removed


def _hold_back(plan: Plan) -> None:
    for verdict in (plan.conflicts, plan.doubtful, plan.only_copies, plan.skipped):
        _leave_alone(plan, verdict)


def _leave_alone(plan: Plan, paths: set[str]) -> None:
    """The other names of the same files are left too, and are added to `paths`."""
    seen: set[str] = set()
    for path in list(paths):
        for member in plan.group_of(path) if path not in seen else ():
            seen.add(member)
            plan.parts.pop(member, None)
            if plan.changes.pop(member, None):
                paths.add(member)


def _find_obstacles(plan: Plan) -> None:
    for path in sorted(plan.changes, reverse=True):
        change = plan.changes[path]
        if change.before and change.before.is_folder and _clears_the_way(change):
            blocked = _stays_in_use(plan, path)
        else:
            blocked = change.before is None and _lacks_a_folder(plan, path)
        if blocked:
            del plan.changes[path]
            if not is_only_a_folder(change):
                plan.conflicts.add(path)


def _stays_in_use(plan: Plan, folder: str) -> bool:
    try:
        inside = [plan.changes.get(f"{folder}/{name}") for name in os.listdir(folder)]
    except OSError:
        return True
    return any(change is None or change.after for change in inside)


def _lacks_a_folder(plan: Plan, path: str) -> bool:
    for folder in folders_above(path):
        if change := plan.changes.get(folder):
            return change.after is not None and not change.after.is_folder
        if os.path.lexists(folder):
            return os.path.islink(folder) or not os.path.isdir(folder)
    return False


def _clears_the_way(change: Change) -> bool:
    start, end = change.before, change.after
    return end is None or (start is not None and start.is_folder and not end.is_folder)


def renames(records: Sequence[TurnChanges]) -> dict[str, set[str]]:
    """For each path that was part of a rename, all the names that belong with it."""
    groups: dict[str, set[str]] = {}
    for record in records:
        for pair in (*record.moves, *_copied_and_removed(record)):
            if all(path in record.steps for path in pair):
                small, large = sorted((groups.setdefault(x, {x}) for x in pair), key=len)
                if small is not large:
                    large |= small
                    groups |= dict.fromkeys(small, large)
    return groups


def _copied_and_removed(record: TurnChanges) -> list[tuple[str, str]]:
    """Renames that show only in the bytes: what went from one path came to a new one."""
    linked = {path for pair in record.moves for path in pair}
    gone: dict[str, list[str]] = {}
    nets = {path: record.net(path) for path in sorted(record.steps.keys() - linked)}
    for path, (before, after) in reversed(nets.items()):
        if before and before.size and not after:
            gone.setdefault(before.blob, []).append(path)
    return [
        (gone[after.blob].pop(), path)
        for path, (before, after) in nets.items()
        if after and not before and gone.get(after.blob)
    ]


def _only_copies(records: Sequence[TurnChanges], plan: Plan, session: Session) -> set[str]:
    """The files that commands wrote which may hold what is left of a file that we cannot restore.

    They may if together they grew enough to hold most of it. One that is named after it, or is not
    text and so may be compressed, may whatever its size.
    """
    lost = {path: size for record in records for path, size in record.lost.items()}
    for record in records:
        for path in (plan.conflicts | plan.doubtful | plan.skipped) & record.steps.keys():
            before, after = record.net(path)
            is_moved = path in plan.groups
            if before and before.size and not is_moved and not (after and after.size):
                lost[path] = before.size
    grown: dict[str, tuple[int, Step]] = {}
    for record in records if lost else ():
        moved = {target for _, target in record.moves}
        for path in record.steps.keys() - record.patched - moved:
            before, after = step = record.net(path)
            if after and (growth := after.size - (before.size if before else 0)) > 0:
                grown[path] = growth, step
    if not grown or 2 * sum(growth for growth, _ in grown.values()) >= min(lost.values()):
        return set(grown)
    stems = {Path(path).stem for path in lost}

    def is_text(step: Step) -> bool:
        data = (session.content(step.after) or Content(b"")).data
        return encoding_of(data) == "utf-8"

    return {
        path
        for path, (_, step) in grown.items()
        if os.path.basename(path).partition(".")[0] in stems or not is_text(step)
    }


def _backups(records: Sequence[TurnChanges], plan: Plan, session: Session) -> set[str]:
    """New files that are named after one which a later turn destroyed, such as `a.log.gz`."""
    new = {
        x for x, change in plan.changes.items() if not (change.after or is_only_a_folder(change))
    }
    new.difference_update(*(record.patched for record in records))
    others = session.saved_after(records[0].order, but=records) if new else ()
    lost = (x for other in others if other.order > records[0].order for x in other.lost)
    starts = tuple({os.path.basename(path) + mark for path in lost for mark in ".-_~"})
    return {path for path in new if f"{os.path.basename(path)}.".startswith(starts)}
