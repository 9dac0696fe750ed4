"""List, undo and redo what a turn did to files.

Each path is taken by itself. Its recorded change is carried over to what the file or its unsaved
buffer holds now; where that cannot keep a later edit, the path is a conflict and is not touched.
"""

import errno
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio import to_thread

from app_server.workspace.buffers import Buffers, Unsaved, read_as_edited
from app_server.workspace.checkpoints.history import Checkpoints, store_step
from app_server.workspace.checkpoints.record import Step, TurnChanges, is_among, is_folder
from app_server.workspace.checkpoints.repository import Repository, Session
from app_server.workspace.editing import Edit, EditError
from app_server.workspace.files import Change, Content, has_other_names
from app_server.workspace.merging import ConflictError, carry_over

_MAX_LISTED_BYTES = 32 << 20
# Something else now stands where the path needs to be.
_IN_THE_WAY = (errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST, errno.ELOOP)


@dataclass
class Outcome:
    restored: list[Path] = field(default_factory=list)
    conflicts: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)


async def list_changes(checkpoints: Checkpoints, turn_id: str) -> list[Change | Path]:
    """Each file as the turn left it, and as it would have been without the turn.

    Files that would make the list too large to send are only named.
    """
    async with _opened(checkpoints.repository, turn_id) as (record, session):
        return await to_thread.run_sync(_net_changes, record, session) if record else []


async def restore(
    checkpoints: Checkpoints,
    buffers: Buffers,
    turn_id: str,
    paths: Sequence[Path] | None,
    *,
    redo: bool,
) -> Outcome:
    unsaved = await buffers.read()
    async with checkpoints.writing() as written:
        # Stopping halfway would leave files undone that the record does not know about.
        with anyio.CancelScope(shield=True):
            async with _opened(checkpoints.repository, turn_id) as (record, session):
                if record is None:
                    return Outcome()
                run = _Run(record, session, buffers, unsaved, written, redo)
                undone = set(record.undone)
                try:
                    await run.restore(paths)
                finally:
                    if record.undone.keys() != undone:
                        await to_thread.run_sync(session.save, record)
    return run.outcome


@asynccontextmanager
async def _opened(
    repository: Repository, turn_id: str
) -> AsyncIterator[tuple[TurnChanges | None, Session]]:
    stack = ExitStack()
    try:
        await to_thread.run_sync(stack.enter_context, repository.held())
        record = await to_thread.run_sync(repository.load, turn_id)
        yield record, stack.enter_context(repository.session())
    finally:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(stack.close)


def _net_changes(record: TurnChanges, session: Session) -> list[Change | Path]:
    changes: list[Change | Path] = []
    room = _MAX_LISTED_BYTES
    for path in sorted(record.steps, key=str):
        steps = record.steps[path]
        size = sum(version.size for version in (steps[0].before, steps[-1].after) if version)
        if size > room:
            changes.append(path)
            continue
        room -= size
        after = session.content(steps[-1].after)
        try:
            before = _through([step.reversed() for step in reversed(steps)], after, session)
        except ConflictError:
            before = session.content(steps[0].before)
        before, after = (None if side and side.is_folder else side for side in (before, after))
        if before != after:
            changes.append(Change(path, before, after))
    return changes


def _through(steps: Sequence[Step], content: Content | None, session: Session) -> Content | None:
    for step in steps:
        content = carry_over(session.content(step.before), session.content(step.after), content)
    return content


@dataclass
class _Run:
    record: TurnChanges
    session: Session
    buffers: Buffers
    unsaved: Unsaved
    written: set[Path]
    redo: bool
    outcome: Outcome = field(default_factory=Outcome)

    async def restore(self, wanted: Sequence[Path] | None) -> None:
        routes = {path: self._route(path) for path in self._selected(wanted)}
        # What goes is taken deepest first, and then what comes, outermost first.
        going = {path for path, steps in routes.items() if _clears_the_way(steps)}
        recorded = (*self.record.steps, *self.record.uncovered)
        holders, in_use = _folders_of(recorded), set()
        for path in [*sorted(going, reverse=True), *sorted(routes.keys() - going)]:
            verdict = await self._restore_path(path, routes[path])
            ends = (routes[path][0].before, routes[path][-1].after)
            if any(end and not is_folder(end) for end in ends):
                verdict.append(path)
            elif verdict is not self.outcome.restored:
                in_use.add(path)
            elif path not in holders:  # Otherwise what is inside speaks for it.
                verdict.append(path)
        # A folder that has been put to other use is no conflict. Once nothing of the turn's is
        # left to do inside it, it is done with.
        for path in in_use - _folders_of(self.record.selected(None, undone=self.redo) - in_use):
            self._mark(path, Step(None, None))
        self.outcome.skipped += [path for path in self.record.uncovered if is_among(path, wanted)]
        for paths in vars(self.outcome).values():
            paths[:] = sorted(set(paths), key=str)

    def _selected(self, wanted: Sequence[Path] | None) -> set[Path]:
        chosen = self.record.selected(wanted, undone=self.redo)
        # A folder that came or went with a chosen file does so again.
        for parent in _folders_of(chosen) & self.record.selected(None, undone=self.redo):
            steps = self.record.steps[parent]
            if None in (steps[0].before, steps[-1].after):
                chosen.add(parent)
        return chosen

    def _mark(self, path: Path, step: Step) -> None:
        if self.redo:
            del self.record.undone[path]
        else:
            self.record.undone[path] = step

    def _route(self, path: Path) -> list[Step]:
        steps = self.record.steps[path]
        if not self.redo:
            return [step.reversed() for step in reversed(steps)]
        undo = self.record.undone[path]
        return [undo.reversed()] if undo.before != undo.after else steps

    async def _restore_path(self, path: Path, route: list[Step]) -> list[Path]:
        """Gives the list of the outcome in which the path belongs."""
        try:
            change = await to_thread.run_sync(self._plan, path, route)
            # Each name of a file has its own record, and they may part ways in going back.
            done = await self._write(change, in_place=not has_other_names(path))
        except (ConflictError, EditError):
            return self.outcome.conflicts
        except OSError as error:
            return self.outcome.conflicts if error.errno in _IN_THE_WAY else self.outcome.skipped
        step = await to_thread.run_sync(store_step, self.session, done) if done else None
        self._mark(path, step or Step(None, None))
        return self.outcome.restored

    def _plan(self, path: Path, route: list[Step]) -> Change:
        current = read_as_edited(path, self.unsaved)
        return Change(path, current, _through(route, current, self.session))

    async def _write(self, change: Change, *, in_place: bool) -> Change | None:
        if change.before == change.after:
            return None
        edit = Edit(self.buffers, self.unsaved, in_place)
        try:
            await edit.make([change])
        except OSError as error:
            # A file that is read-only, or a program that is running, can still be replaced.
            if not in_place or error.errno not in (errno.EACCES, errno.ETXTBSY):
                raise
            return await self._write(change, in_place=False)
        self.written.update(done.path for done in edit.done)
        return next((done for done in edit.done if done.path == change.path), None)


def _folders_of(paths: Iterable[Path]) -> set[Path]:
    return {parent for path in paths for parent in path.parents}


def _clears_the_way(route: Sequence[Step]) -> bool:
    start, end = route[0].before, route[-1].after
    return end is None or (is_folder(start) and not is_folder(end))
