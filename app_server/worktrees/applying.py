"""Merges a worktree's changes into its checkout, and takes such a merge back.

Each file, or the two names of a renamed one, is merged around what the user has saved or typed, or
else is not touched. The ledger is written last, under the same rollback as the files, so after a
kill an apply has happened and can be undone, or has not happened at all.
"""

import errno
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread

from app_server.home import Home
from app_server.workspace.buffers import Buffers, Unsaved, read_as_edited
from app_server.workspace.checkpoints.plan import IN_THE_WAY
from app_server.workspace.checkpoints.record import folders_above, is_among
from app_server.workspace.editing import Edit, EditError
from app_server.workspace.files import Change, Content, has_other_names, read_content
from app_server.workspace.rollback import Rollback
from app_server.worktrees.copying import KEPT_MODE_BITS
from app_server.worktrees.holdings import Holdings, read_holdings
from app_server.worktrees.lost_applies import standing_ledger
from app_server.worktrees.overlaps import rested_on
from app_server.worktrees.records import Applied, Ledger, Merged, Start, Step
from app_server.worktrees.renames import Group, grouped
from app_server.worktrees.worktree import Worktree, exclusively, version_of
from protocol.errors import RpcError


@dataclass
class Outcome:
    """The lists have paths from the top folder."""

    written: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    done: list[Change] = field(default_factory=list)  # All that was written, in order.


async def apply(
    worktree: Worktree,
    home: Home,
    buffers: Buffers,
    named: set[str] | None,
    may_write: Callable[[Path], bool],
    *,
    overwrite: bool = False,
) -> Outcome:
    """A file that fails `may_write` is skipped, unless it is itself `named`."""
    holdings = await to_thread.run_sync(read_holdings, worktree, named or ())
    ledger, start, merged = holdings.ledger, holdings.start, []
    groups = await to_thread.run_sync(grouped, worktree, holdings)
    async with _writing(worktree, home, buffers, ledger) as writer:
        chosen = []
        for group in groups:
            paths = [step.path for step in group]
            if not any(is_among(path, named) for path in paths):
                continue
            if all(path in (named or ()) or may_write(writer.checkout / path) for path in paths):
                chosen.append(group)
            else:
                writer.outcome.skipped += paths

        async def merge(group: Group) -> None:
            unsaved = writer.unsaved if overwrite else None
            read = partial(changes_to_apply, worktree, start, group, unsaved)
            if result := await writer.attempt(group, read):
                merged.append(await to_thread.run_sync(_record, worktree, holdings, group, *result))

        gone = {x for group in chosen if not group[0].after for x in folders_above(group[0].path)}
        spare = (x for x in gone if (at := worktree.root / x).is_symlink() or not at.is_dir())
        await writer.in_order(chosen, merge, spare)
        ledger.applies += [merged] if merged else []
    writer.outcome.ignored = [path for path in holdings.ignored if is_among(path, named)]
    return writer.outcome


async def undo(worktree: Worktree, home: Home, buffers: Buffers, named: set[str] | None) -> Outcome:
    """Take back the latest apply that touched any of `named`. Its changes can be applied again."""
    ledger = await to_thread.run_sync(standing_ledger, worktree)

    def chosen_of(apply: list[Merged]) -> list[Merged]:
        return [each for each in apply if any(is_among(path, named) for path in each.bases)]

    if (latest := next(filter(chosen_of, reversed(ledger.applies)), None)) is None:
        raise RpcError("there is no apply to undo")
    by_group = {_backwards(each): each for each in chosen_of(latest)}
    async with _writing(worktree, home, buffers, ledger) as writer:
        needed = await to_thread.run_sync(rested_on, worktree, home, list(by_group.values()))

        async def take_back(group: Group) -> None:
            if any(step.path in needed for step in group):
                writer.outcome.conflicts += (step.path for step in group)
            elif await writer.attempt(group, partial(_stored_changes, worktree, group)):
                ledger.take_back(by_group[group])
                latest.remove(by_group[group])

        made = (folder for each in latest for folder in each.new_folders)
        await writer.in_order(list(by_group), take_back, list(made))
        ledger.applies = [apply for apply in ledger.applies if apply]
    # A change that had gone from the checkout already took no write.
    done = {change.path for change in writer.outcome.done}
    writer.outcome.written = [x for x in writer.outcome.written if writer.checkout / x in done]
    return writer.outcome


def pending_changes(worktree: Worktree, holdings: Holdings) -> Iterable[Change | Path]:
    """It blocks. A file that cannot be read whole is only named."""
    for step in holdings.changes.values():
        try:
            yield from changes_to_apply(worktree, holdings.start, (step,), None)
        except OSError:
            yield Path(worktree.place.checkout, step.path)


def changes_to_apply(
    worktree: Worktree, start: Start, group: Group, overwriting: Unsaved | None
) -> list[Change]:
    checkout, changes = Path(worktree.place.checkout), []
    for step in group:
        path, after = checkout / step.path, step.after and read_content(worktree.root / step.path)
        if after and after.mode:
            after = Content(after.data, after.mode & KEPT_MODE_BITS)
        if overwriting is not None:
            changes.append(Change(path, read_as_edited(path, overwriting), after))
            continue
        current, before = step.before and read_content(path), None
        if step.before:
            # Most of the checkout's files still hold it, which spares asking git.
            is_same = current and version_of(current, start).blob == step.before.blob
            before = (
                Content(current.data, step.before.mode)
                if current and is_same
                else worktree.content(step.before)
            )
        before, after = _with_users_permissions(before, after, current)
        source = checkout / step.moved_from if step.moved_from else None
        if source and not (os.path.lexists(source) or os.path.lexists(path)):
            raise EditError(source, "has been renamed or removed since")
        changes.append(Change(path, before, after, source))
    return changes


def _with_users_permissions(
    before: Content | None, after: Content | None, current: Content | None
) -> tuple[Content | None, Content | None]:
    """A file that git wrote has the usual ones, whereas the user's may be private or read-only."""
    if not (
        before and before.mode and before.is_file and current and current.mode and current.is_file
    ):
        return before, after
    if after and after.mode and after.is_file:
        readers = (current.mode & 0o444) >> 2  # Only those who may read it get to run it.
        added, removed = after.mode & ~before.mode, before.mode & ~after.mode
        after = Content(after.data, current.mode & ~removed | added & (0o666 | readers))
    return Content(before.data, current.mode), after


def _stored_changes(worktree: Worktree, group: Group) -> list[Change]:
    checkout = Path(worktree.place.checkout)
    return [
        Change(
            checkout / step.path,
            worktree.content(step.before),
            worktree.content(step.after),
            checkout / step.moved_from if step.moved_from else None,
        )
        for step in group
    ]


def _record(
    worktree: Worktree,
    holdings: Holdings,
    group: Group,
    asked: Sequence[Change],
    done: Sequence[Change],
) -> Merged:
    """From now on the thread's changes to these files are measured from what was just applied."""
    merged, store = Merged({}, [], [], {}, []), partial(worktree.store, start=holdings.start)

    def relative(path: Path) -> str:
        return str(path.relative_to(worktree.place.checkout))

    for change in done:
        if change.after and change.after.is_folder:
            merged.new_folders.append(relative(change.path))
        else:
            source = relative(change.moved_from) if change.moved_from else None
            sides = store(change.before), store(change.after)
            merged.written.append(Step(relative(change.path), *sides, source))
    ledger, lineage = holdings.ledger, holdings.lineage
    for step, change in zip(group, asked, strict=True):
        merged.bases[step.path] = holdings.start.base(step.path, ledger.bases)
        content = change.after and step.after and Content(change.after.data, step.after.mode)
        ledger.bases[step.path] = store(content)
        merged.asked.append(Step(step.path, step.before, ledger.bases[step.path]))
        if earlier := ledger.applied.get(step.path):
            merged.applied[step.path] = earlier
        ledger.applied[step.path] = Applied(lineage.shared, [*lineage.tips, lineage.checkout_head])
    return merged


def _backwards(merged: Merged) -> Group:
    """A file that the checkout already had needs no write, and gets a step that changes nothing."""
    targets = {step.moved_from: step.path for step in merged.written if step.moved_from}
    steps = [Step(x.path, x.after, x.before, targets.get(x.path)) for x in reversed(merged.written)]
    return tuple(steps or (Step(path, None, None) for path in merged.bases))


@asynccontextmanager
async def _writing(
    worktree: Worktree, home: Home, buffers: Buffers, ledger: Ledger
) -> AsyncIterator["_Writer"]:
    """The block's writes and its changes to the `ledger` are made together, or not at all."""
    checkout = Path(worktree.place.checkout)
    async with exclusively(checkout):  # Two threads' applies may merge into the same file.
        unsaved = await buffers.read()
        with anyio.CancelScope(shield=True), Rollback(home) as rollback:
            writer = _Writer(checkout, buffers, unsaved, rollback)
            try:
                yield writer
                await to_thread.run_sync(_save, worktree, ledger, rollback)
            except BaseException:
                await writer.write_back()
                raise
    for paths in (writer.outcome.written, writer.outcome.conflicts, writer.outcome.skipped):
        paths.sort()


def _save(worktree: Worktree, ledger: Ledger, rollback: Rollback) -> None:
    before = read_content(worktree.ledger_file)
    after = Content(ledger.to_json(), before.mode if before else None)
    rollback.expect([Change(worktree.ledger_file, before, after)])
    worktree.save(ledger)


@dataclass
class _Writer:
    checkout: Path
    buffers: Buffers
    unsaved: Unsaved
    rollback: Rollback
    outcome: Outcome = field(default_factory=Outcome)

    async def in_order(
        self,
        groups: Sequence[Group],
        write: Callable[[Group], Awaitable[None]],
        spare_folders: Iterable[str],
    ) -> None:
        """What goes is first, then the spare folders that are empty, so that the way is clear."""
        going = [group for group in groups if group[0].after is None]
        for group in sorted(going, key=len):
            await write(group)
        for path in sorted(set(spare_folders) - {"/"}, reverse=True):
            with suppress(EditError, OSError):
                folder = read_content(self.checkout / path)
                if folder and folder.is_folder and not os.listdir(self.checkout / path):
                    await self._write([Change(self.checkout / path, folder, None)])
        for group in groups:
            if group[0].after is not None:
                await write(group)

    async def attempt(
        self, group: Group, read: Callable[[], list[Change]]
    ) -> tuple[list[Change], list[Change]] | None:
        """The changes that were asked for and those that were made, or None if none could be."""
        paths = [step.path for step in group]
        try:
            asked = await to_thread.run_sync(read)
            done = await self._write(asked)
        except (EditError, OSError) as error:
            collides = isinstance(error, EditError) or error.errno in IN_THE_WAY
            (self.outcome.conflicts if collides else self.outcome.skipped).extend(paths)
            return None
        self.outcome.written += paths
        return asked, done

    async def write_back(self) -> None:
        for done in reversed(list(self.outcome.done)):
            with suppress(EditError, OSError):
                await self._write([Change(done.path, done.after, done.before)])

    async def _write(self, changes: list[Change], *, in_place: bool = True) -> list[Change]:
        in_place = in_place and not any(has_other_names(change.path) for change in changes)
        edit = Edit(self.buffers, self.unsaved, self.rollback, in_place)
        try:
            await edit.make(changes)
        except OSError as error:
            # A file that is read-only, or a program that is running, can still be replaced.
            if not in_place or error.errno not in (errno.EACCES, errno.ETXTBSY):
                raise
            return await self._write(changes, in_place=False)
        self.unsaved = edit.unsaved
        self.outcome.done += edit.done
        return edit.done
