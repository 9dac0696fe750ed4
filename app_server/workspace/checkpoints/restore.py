"""Carries out an undo or a redo.

Until the records hold all that it removed, it can be rolled back, by us or after a crash.
"""

import errno
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread

from app_server.workspace.buffers import Buffers, Unsaved
from app_server.workspace.checkpoints.history import Checkpoints
from app_server.workspace.checkpoints.plan import IN_THE_WAY, Plan, is_only_a_folder, plan_restore
from app_server.workspace.checkpoints.record import NOTHING_TO_DO, TurnChanges, folders_above
from app_server.workspace.checkpoints.repository import CheckpointError, Repository, Session
from app_server.workspace.editing import Edit, EditError
from app_server.workspace.files import Change, has_other_names
from app_server.workspace.rollback import Rollback


@dataclass
class Outcome:
    restored: list[Path]
    conflicts: list[Path]
    skipped: list[Path]  # It includes the next two, which say why.
    doubtful: list[Path]
    only_copies: list[Path]
    missing: list[Path]  # New files that were not there to remove.
    planned: list[Change]  # The changes to files that were to be made.
    applied: bool  # False for a preview, and if it had to be whole and could not be.


@dataclass(frozen=True)
class Order:
    """What to undo or redo."""

    turn_ids: Sequence[str]  # In the order in which they ran.
    paths: set[str] | None = None
    redo: bool = False
    whole: bool = False
    preview: bool = False


async def restore(checkpoints: Checkpoints, buffers: Buffers, order: Order) -> Outcome:
    unsaved = await buffers.read()
    await checkpoints.bring_up_to_date()
    async with checkpoints.writing() as written:
        with anyio.CancelScope(shield=True), Rollback(checkpoints.server.home) as rollback:
            async with opened(checkpoints.repository, order.turn_ids) as (records, session):
                make_plan = partial(plan_restore, records, order.paths, unsaved, session)
                plan = await to_thread.run_sync(
                    partial(make_plan, redo=order.redo, whole=order.whole)
                )
                run = _Run(plan, buffers, unsaved, rollback, written)
                planned = [x for x in plan.changes.values() if not is_only_a_folder(x)]
                applied = not order.preview and not (order.whole and plan.conflicts)
                applied = applied and await run.write_all(whole=order.whole)
                if applied:
                    checkpoints.undos += 1
                    try:
                        save = partial(_save, checkpoints.repository, records, run, order)
                        await to_thread.run_sync(save)
                    except (CheckpointError, OSError):
                        await run.write_back(list(run.done))
                        raise
    # A folder is listed only if nothing inside it speaks for it.
    holders = {x for each in records for path in each.steps for x in folders_above(path)}
    restored = [x for x, done in run.done.items() if not (is_only_a_folder(done) and x in holders)]
    skipped = plan.skipped | plan.doubtful | plan.only_copies
    return Outcome(
        _in_order(restored),
        _in_order(plan.conflicts),
        _in_order(skipped),
        _in_order(plan.doubtful),
        _in_order(plan.only_copies),
        _in_order(plan.missing),
        sorted(planned, key=lambda change: str(change.path)),
        applied,
    )


def _in_order(paths: Iterable[str]) -> list[Path]:
    return list(map(Path, sorted(paths)))


@asynccontextmanager
async def opened(
    repository: Repository, turn_ids: Sequence[str]
) -> AsyncIterator[tuple[list[TurnChanges], Session]]:
    """The records of those turns that have one."""
    stack = ExitStack()

    def load() -> tuple[list[TurnChanges], Session]:
        stack.enter_context(repository.held())
        session = stack.enter_context(repository.session())
        turns = repository.turns(turn_id=turn_ids[0] if len(turn_ids) == 1 else "*")
        commits = {turn.turn_id: turn.commit for turn in turns}
        return [session.record(commits[each]) for each in turn_ids if each in commits], session

    try:
        yield await to_thread.run_sync(load)
    finally:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(stack.close)


@dataclass
class _Run:
    plan: Plan
    buffers: Buffers
    unsaved: Unsaved
    rollback: Rollback
    written: set[str]
    done: dict[str, Change] = field(default_factory=dict)

    async def write_all(self, *, whole: bool) -> bool:
        """False if it had to be whole, and has been taken back."""
        plan = self.plan
        for path, change in plan.changes.items():
            if path not in plan.parts:  # The other half of its rename has failed.
                continue
            try:
                if done := await self._write(change):
                    self.done[path] = done
            except (EditError, OSError) as error:
                if is_only_a_folder(change):
                    continue
                blocked = isinstance(error, EditError) or error.errno in IN_THE_WAY
                group = plan.group_of(path) & plan.changes.keys()
                (plan.conflicts if blocked else plan.skipped).update(group)
                await self.write_back([x for x in self.done if whole or x in group])
                if whole:
                    return False
                for member in group:
                    plan.parts.pop(member, None)
        return True

    async def write_back(self, paths: list[str]) -> None:
        """A path that cannot be written back stays in `done`, and so is reported and recorded."""
        for path in reversed(paths):
            done = self.done[path]
            with suppress(EditError, OSError):
                await self._write(Change(done.path, done.after, done.before))
                del self.done[path]

    async def _write(self, change: Change, *, in_place: bool = True) -> Change | None:
        # Each name of a file has its own record, and they may part ways in going back.
        in_place = in_place and not has_other_names(change.path)
        edit = Edit(self.buffers, self.unsaved, self.rollback, in_place)
        try:
            await edit.make([change])
        except OSError as error:
            # A file that is read-only, or a program that is running, can still be replaced.
            if not in_place or error.errno not in (errno.EACCES, errno.ETXTBSY):
                raise
            return await self._write(change, in_place=False)
        self.unsaved = edit.unsaved
        self.written.update(str(done.path) for done in edit.done)
        return next((done for done in edit.done if done.path == change.path), None)


def _save(repository: Repository, records: list[TurnChanges], run: _Run, order: Order) -> None:
    marks = [(dict(x.undone), set(x.rejected), x.tried) for x in records]
    with repository.session() as session:
        for path, parts in run.plan.parts.items():
            for record, part in parts:
                # With one turn, what was really written is known, formatting and all.
                part = run.done.get(path, part) if len(parts) == 1 else part
                if order.redo:
                    _mark_redone(record, path, part, session)
                else:
                    _mark_undone(record, path, part, session, whole=order.whole)
        if order.whole and not order.redo:
            _reject_superseded(records, run.plan, session)
        # The turn that is saved last is the first for `treadle undo --redo`.
        for record, (undone, rejected, tried) in reversed(list(zip(records, marks, strict=True))):
            record.tried = not order.redo and (record.tried or order.paths is None)
            if (record.undone, record.rejected) != (undone, rejected):
                session.save(record)
            elif record.tried != tried:
                session.save(record, _last_saved(record, session))


def _reject_superseded(records: list[TurnChanges], plan: Plan, session: Session) -> None:
    """What stood undone when a later turn ran was given up, and must not come back with that."""
    parts = [(path, *each) for path, parts in plan.parts.items() for each in parts]
    newest = max((record.order for _, record, x in parts if x.before != x.after), default=0)
    idle = [(path, record) for path, record, part in parts if part.before == part.after]
    turns = {record.turn_id for _, record in idle}
    superseded = {
        x.turn_id for x in records if x.turn_id in turns and _last_saved(x, session) < newest
    }
    for path, record in idle:
        if record.turn_id in superseded:
            record.rejected.add(path)


def _last_saved(record: TurnChanges, session: Session) -> int:
    return session.summary(session.repository.turns(turn_id=record.turn_id)[0].commit).saved


def _mark_undone(
    record: TurnChanges, path: str, part: Change, session: Session, *, whole: bool
) -> None:
    if part.before != part.after:
        record.undone[path] = session.store_step(part)
        (record.rejected.discard if whole else record.rejected.add)(path)
    elif path not in record.undone:
        record.undone[path] = NOTHING_TO_DO
        record.rejected.add(path)


def _mark_redone(record: TurnChanges, path: str, part: Change, session: Session) -> None:
    record.undone.pop(path, None)
    record.rejected.discard(path)
    left = record.net(path).after
    if part.after and part.before != part.after:
        written = session.store(part.after, left)
        if written != left:
            record.redone[path] = written
