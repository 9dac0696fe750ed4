"""Make changes that were planned a while ago, to files and buffers that may have moved on.

What the user has saved or typed since is merged around, or else nothing is written. Buffers go
first, because the editor may refuse; if a later write fails, they are written back.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
from anyio import to_thread

from app_server.workspace.buffers import (
    COLLISION,
    Buffers,
    Draft,
    EditorError,
    Unsaved,
    read_as_edited,
)
from app_server.workspace.files import Change, Content, StaleError, read_content, write_changes
from app_server.workspace.merging import ConflictError, carry_over
from app_server.workspace.presentation import text_of, with_text
from app_server.workspace.rollback import Rollback

_ATTEMPTS = 3
_WRITE_BACK_SECONDS = 5.0
_USUAL_MODE = 0o100644


class EditError(Exception):
    """The changes were not made, because of `path`."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path


@dataclass
class Edit:
    buffers: Buffers
    unsaved: Unsaved
    rollback: Rollback
    in_place: bool = True
    # What has been written. After a failure: the buffers that could not be written back.
    done: list[Change] = field(default_factory=list)
    # Each buffer that the editor has written, as it was, and what that did.
    _saved: dict[Path, tuple[Draft, Change]] = field(default_factory=dict, init=False)

    async def make(self, changes: Sequence[Change]) -> None:
        """Raises `EditError` or `OSError`."""
        sources = {change.moved_from for change in changes}
        in_editor = [change for change in changes if change.path in self.unsaved]
        try:
            if in_editor:
                # So that a conflict which can be seen now leaves the editor alone.
                await to_thread.run_sync(checked, changes, self.unsaved)
            for change in in_editor:
                await self._write_buffer(change)
            rest = [c for c in changes if c.path not in self._saved or c.path in sources]
            on_disk = await to_thread.run_sync(self._write_files, rest)
        except BaseException:
            for buffer, done in reversed(self._saved.values()):
                await self._write_back(buffer, done)
            raise
        self.done[:] = [done for done in self.done if done.path not in sources] + on_disk

    def obstacles(self, changes: Sequence[Change]) -> dict[Path, EditError]:
        """Why each change that cannot be made now cannot. The two halves of a move go together."""
        planned = {change.path: change for change in changes}
        sources = {change.moved_from for change in changes}
        found: dict[Path, EditError] = {}
        for change in (change for change in changes if change.path not in sources):
            group = [change, *([planned[change.moved_from]] if change.moved_from else [])]
            try:
                checked(group, self.unsaved)
            except EditError as error:
                found |= {each.path: error for each in group}
        return found

    def _write_files(self, changes: Sequence[Change]) -> list[Change]:
        try:
            self.rollback.expect(changes := _rebased(changes, self.unsaved))
            return write_changes(changes, in_place=self.in_place, token=self.rollback.token)
        except StaleError as error:
            raise EditError(Path(str(error)), "was changed while it was being written") from None

    async def _write_buffer(self, change: Change) -> None:
        """A buffer whose file is about to move is only saved. One that is saved by now is left."""
        path = change.path
        for _ in range(_ATTEMPTS):
            if (buffer := self.unsaved.get(path)) is None:
                return
            if buffer.collides:
                raise EditError(path, COLLISION)
            on_disk = await to_thread.run_sync(read_content, path)
            before = with_text(on_disk, buffer.text)
            after = _carried(change, before) if change.after else before
            if after is None or (text := text_of(after)) is None:
                raise EditError(path, "has unsaved changes, and can be replaced only by text")
            await to_thread.run_sync(
                self.rollback.expect, [Change(path, before, after, by_editor=True)]
            )
            try:
                written = await self.buffers.write(buffer, text)
            except EditorError as error:
                raise EditError(path, f"has unsaved changes, and {error}") from None
            if written:
                self.unsaved = {other: b for other, b in self.unsaved.items() if other != path}
                with anyio.CancelScope(shield=True):
                    saved = await to_thread.run_sync(read_content, path)
                # The editor has the last word on the bytes, since it may format as it saves.
                after = saved if saved and saved != on_disk else after
                mode = after.mode or _USUAL_MODE
                if text_of(after) == text and not after.data.isascii():
                    before = with_text(after, buffer.text)
                sides = Content(before.data, mode), Content(after.data, mode)
                done = Change(path, *sides, by_editor=True)
                self.done.append(done)
                self._saved[path] = (buffer, done)
                return
            self.unsaved = await self.buffers.read()
            if self.unsaved.get(path) == buffer:
                self._leave_to_disk(change, on_disk)
                return
        raise EditError(path, "keeps changing as the user types")

    def _leave_to_disk(self, change: Change, on_disk: Content | None) -> None:
        """An editor may refuse to save over a file that has changed under its buffer.

        Then the change joins the others on disk, and the buffer stays as the user typed it.
        """
        path = change.path
        if self.unsaved[path].disk is not None and change.after:
            with suppress(ConflictError):
                carry_over(change.before, change.after, on_disk)
                self.unsaved = {other: b for other, b in self.unsaved.items() if other != path}
                return
        reason = "has unsaved changes, and the editor refuses to write it until the user saves it"
        raise EditError(path, reason)

    async def _write_back(self, buffer: Draft, done: Change) -> None:
        now = (text_of(done.after) if done.after else None) or ""
        with anyio.move_on_after(_WRITE_BACK_SECONDS, shield=True), suppress(EditorError):
            if await self.buffers.write(Draft(buffer.path, now, now, now), buffer.text):
                self.done.remove(done)


def checked(changes: Sequence[Change], unsaved: Unsaved) -> list[Change]:
    """The changes as they would be made now, around what has been saved or typed since."""
    sources = {change.moved_from for change in changes}
    for change in (change for change in changes if change.path in unsaved):
        if unsaved[change.path].collides:
            raise EditError(change.path, COLLISION)
        if change.after is None and change.path not in sources:
            raise EditError(change.path, "has unsaved changes, which deleting it would lose")
    return _rebased(changes, unsaved)


def _rebased(changes: Sequence[Change], unsaved: Unsaved) -> list[Change]:
    current = {change.path: read_as_edited(change.path, unsaved) for change in changes}
    sources = {change.moved_from for change in changes}
    planned = {change.path: change for change in changes}
    rebased = []
    for change in changes:
        now, after = current[change.path], change.after
        if change.moved_from in planned:
            # The user's changes to a file go with it to its new name.
            source = planned[change.moved_from]
            after = _carried(replace(source, after=after), current[source.path])
        if change.path not in sources:
            after = _carried(replace(change, after=after), now)
        if now == change.before:
            now = change.before  # So that only one copy is held.
        if after != now:
            rebased.append(replace(change, before=now, after=after))
    return rebased


def _carried(change: Change, current: Content | None) -> Content | None:
    try:
        return carry_over(change.before, change.after, current)
    except ConflictError:
        raise EditError(change.path, "has been changed since, in the same place") from None
