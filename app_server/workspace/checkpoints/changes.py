"""Lists what a turn, or a whole thread, has done to files, and remembers what the user accepted."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from anyio import to_thread

from app_server.workspace.checkpoints.history import Checkpoints
from app_server.workspace.checkpoints.plan import (
    backwards,
    removed_later,
    renames,
    taken_back,
    through,
)
from app_server.workspace.checkpoints.record import TurnChanges, is_among
from app_server.workspace.checkpoints.repository import Session
from app_server.workspace.checkpoints.restore import opened
from app_server.workspace.files import Change, Content, read_content
from app_server.workspace.merging import ConflictError, carry_over
from app_server.workspace.presentation import with_text
from protocol.errors import RpcError

_MAX_LISTED_BYTES = 32 << 20
# What the user accepted is kept as the record of one more turn, whose id starts with this.
ACCEPTED = "accepted-"
_USUAL_MODE = 0o100644


@dataclass
class Listed:
    """A file whose texts would make the list too large to send is only named."""

    files: list[Change | Path] = field(default_factory=list)
    doubtful: list[Change | Path] = field(default_factory=list)
    undone: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    moves: list[tuple[Path, Path]] = field(default_factory=list)  # The old name and the new.


async def turn_changes(checkpoints: Checkpoints, turn_id: str) -> Listed:
    """Each file as the turn left it, and as it would have been without the turn."""

    def gather(records: list[TurnChanges], session: Session) -> Listed:
        listed = _list(records, lambda path: _as_left(records, path, session))
        paths = map(_path_of, (*listed.files, *listed.doubtful))
        undone = [str(path) for path in paths if _stands_undone(records[0], path, session)]
        absent = {x for x in undone if x not in records[0].undone and not os.path.lexists(x)}
        removed = removed_later(absent, records, session)
        listed.undone = [Path(path) for path in undone if path not in removed]
        return listed

    await checkpoints.bring_up_to_date()
    async with opened(checkpoints.repository, [turn_id]) as found:
        return await to_thread.run_sync(gather, *found)


async def thread_changes(
    checkpoints: Checkpoints, thread_id: str, turn_ids: Sequence[str], *, include_accepted: bool
) -> Listed:
    """Each file as it is, and without the changes that stand, but for any that are accepted."""

    def gather(records: list[TurnChanges], session: Session) -> Listed:
        turns, accepted = _apart(records, thread_id)
        return _list(turns, lambda path: _outstanding(turns, accepted, path, session))

    await checkpoints.bring_up_to_date()
    wanted = turn_ids if include_accepted else [*turn_ids, ACCEPTED + thread_id]
    async with opened(checkpoints.repository, wanted) as found:
        return await to_thread.run_sync(gather, *found)


async def accept(
    checkpoints: Checkpoints,
    thread_id: str,
    turn_ids: Sequence[str],
    whole: set[str],
    texts: Mapping[str, str | None],
) -> None:
    """Accept all changes in the paths `whole`, and those that make a file's `before` this text."""

    def save(records: list[TurnChanges], session: Session) -> None:
        turns, accepted = _apart(records, thread_id)
        outstanding = partial(_outstanding, turns, accepted, session=session)
        named = whole | _other_names(whole, turns, outstanding)
        for path in {path for record in turns for path in record.steps}:
            if not (path in texts or is_among(path, named)):
                continue
            change = outstanding(path)
            settled, text = change.after, texts.get(path)
            if path in texts:
                settled = None if text is None else with_text(change.after or change.before, text)
                _require_present(change, settled)
            if settled != change.before:
                settled = settled and Content(settled.data, settled.mode or _USUAL_MODE)
                step = session.store_step(Change(change.path, change.before, settled))
                accepted.steps.setdefault(path, []).append(step)
        session.save(accepted)

    await checkpoints.bring_up_to_date()
    async with (
        checkpoints.writing(),
        opened(checkpoints.repository, [*turn_ids, ACCEPTED + thread_id]) as found,
    ):
        await to_thread.run_sync(save, *found)


def _other_names(
    named: set[str], records: Sequence[TurnChanges], change_of: Callable[[str], Change]
) -> set[str]:
    """Both names of each listed rename that has one of its names among `named`."""
    if not any(is_among(path, named) for path in renames(records)):
        return set()
    moves = ({str(old), str(new)} for old, new in _list(records, change_of).moves)
    return {path for pair in moves if any(is_among(x, named) for x in pair) for path in pair}


def _require_present(change: Change, settled: Content | None) -> None:
    with suppress(ConflictError):  # The hunks are there, and have been edited since.
        if carry_over(change.before, settled, change.after) != change.after:
            problem = f"{change.path} no longer has those changes, so nothing was accepted"
            raise RpcError(f"{problem}. List the thread's changes again.")


def _apart(records: list[TurnChanges], thread_id: str) -> tuple[list[TurnChanges], TurnChanges]:
    if records and records[-1].turn_id.startswith(ACCEPTED):
        return records[:-1], records[-1]
    return records, TurnChanges(thread_id, ACCEPTED + thread_id)


def _list(records: Sequence[TurnChanges], change_of: Callable[[str], Change]) -> Listed:
    uncovered = {path for record in records for path in record.uncovered}
    doubtful = {path for record in records for path in record.doubtful}
    listed = Listed(skipped=list(map(Path, sorted(uncovered))))
    paths = sorted({path for record in records for path in record.steps} - uncovered)
    deleted, added = set[str](), set[str]()

    def changes() -> Iterator[Change]:
        for path in paths:
            if (change := change_of(path)).before != change.after:
                if not (change.before and change.after):
                    (added if change.after else deleted).add(path)
                yield change

    for each in bounded(changes()):
        (listed.doubtful if str(_path_of(each)) in doubtful else listed.files).append(each)
    listed.moves = _moves(renames(records), deleted, added)
    return listed


def _moves(
    groups: Mapping[str, set[str]], deleted: set[str], added: set[str]
) -> list[tuple[Path, Path]]:
    """The renames, however many steps each took, that left one name gone and one new."""
    moves = []
    for source in sorted(deleted & groups.keys()):
        targets = groups[source] & added
        if len(targets) == len(groups[source] & deleted) == 1:
            moves.append((Path(source), Path(targets.pop())))
    return moves


def bounded(changes: Iterable[Change | Path]) -> list[Change | Path]:
    entries: list[Change | Path] = []
    room = _MAX_LISTED_BYTES
    for change in changes:
        if isinstance(change, Path):
            entries.append(change)
            continue
        size = sum(len(side.data) for side in (change.before, change.after) if side)
        entries.append(change if size <= room else change.path)
        room -= size if size <= room else 0
    return entries


def _path_of(entry: Change | Path) -> Path:
    return entry if isinstance(entry, Path) else entry.path


def _as_left(records: Iterable[TurnChanges], path: str, session: Session) -> Change:
    steps = [step for record in records for step in record.steps.get(path, ())]
    before = after = session.content(steps[-1].after)
    for step in backwards(steps):
        try:
            before = through([step], before, session)
        except ConflictError:
            before = session.content(step.after)
    return _between_files(path, before, after)


def _outstanding(
    records: Sequence[TurnChanges], accepted: TurnChanges, path: str, session: Session
) -> Change:
    touching, reached = [record for record in records if path in record.steps], None
    try:
        before = after = read_content(Path(path))
        for reached in reversed(touching):
            before = taken_back(reached, path, before, session)
        change = _between_files(path, before, after)
    except (ConflictError, OSError):
        # The user has edited the same lines, so only the turns' own texts are free of that.
        standing = [record for record in touching if path not in record.undone or record is reached]
        change = _as_left(standing, path, session) if standing else Change(Path(path), None, None)
    before = change.before
    for step in accepted.steps.get(path, ()):
        in_full = change.after
        with suppress(ConflictError):
            in_full = through([step], change.after, session)
        with suppress(ConflictError):
            # Whatever part of the step has been undone since is taken out again.
            before = carry_over(in_full, change.after, through([step], before, session))
    return Change(change.path, before, change.after)


def _between_files(path: str, before: Content | None, after: Content | None) -> Change:
    before, after = (None if side and side.is_folder else side for side in (before, after))
    return Change(Path(path), before, after)


def _stands_undone(record: TurnChanges, file: Path, session: Session) -> bool:
    with suppress(ConflictError, OSError):
        content = read_content(file)
        return taken_back(record, str(file), content, session) == content
    return False
