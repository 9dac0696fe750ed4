"""The editor's unsaved buffers, for a client that has opted in.

Every wait is bounded, so an editor that does not answer cannot hang a turn. A buffer is written
only by the editor itself, and only if it still holds what we read, so typing is never lost. If its
file changes on disk meanwhile, the two are merged from their common base.
"""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio import to_thread

from app_server.audience import AskError, Audience
from app_server.workspace.diffs import merge_lines
from app_server.workspace.files import Content, read_content
from app_server.workspace.presentation import text_of, with_text
from protocol.editor import (
    Buffer,
    BuffersReadParams,
    BuffersReadResponse,
    BuffersWriteParams,
    BuffersWriteResponse,
)

log = logging.getLogger(__name__)

_READ_SECONDS = 5.0
_READ_SECONDS_WHEN_SILENT = 0.5
_WRITE_SECONDS = 15.0  # Saving may run the user's formatter.


class Draft(NamedTuple):
    """An unsaved buffer."""

    path: str  # As the editor spells it.
    typed: str
    text: str  # `typed`, with what has changed on disk since, unless the two collide.
    base: str | None  # The text on disk that `typed` began as.
    disk: str | None = None  # The text on disk, if that is no longer `base`.
    collides: bool = False


Unsaved = dict[Path, Draft]  # By real path.

COLLISION = (
    "has unsaved changes in the user's editor, and has also changed on disk in the same place, so "
    "it cannot be edited until the user saves or reloads it"
)


class EditorError(Exception):
    """The editor did not say whether it wrote a buffer."""


class Buffers:
    def __init__(self, thread_id: str, audience: Audience) -> None:
        self._thread_id = thread_id
        self._audience = audience
        self.unsaved: Unsaved = {}
        self.silent = False
        self._exposed: set[Path] = set()  # Buffers under which a command may have changed the file.

    async def expect_changes(self) -> None:
        """Learn each buffer's base before a command can change its file."""
        self._exposed = set(await self.read())

    async def read(self) -> Unsaved:
        """If the editor does not answer, its last answer stands."""
        if "buffers" not in self._audience.extensions:
            return {}
        params = BuffersReadParams(thread_id=self._thread_id)
        try:
            with anyio.fail_after(_READ_SECONDS_WHEN_SILENT if self.silent else _READ_SECONDS):
                reply = await self._audience.ask(params, BuffersReadResponse)
        except (AskError, TimeoutError) as error:
            log.warning("the editor did not list its buffers: %r", error)
            self.silent = isinstance(error, TimeoutError)
        else:
            self.silent = False
            self.unsaved = (
                await to_thread.run_sync(self._drafts, reply.buffers) if reply.buffers else {}
            )
            self._exposed &= self.unsaved.keys()
        return self.unsaved

    async def write(self, buffer: Draft, text: str) -> bool:
        """Have the editor put `text` in the buffer and save. False if the user has typed since."""
        params = BuffersWriteParams(
            thread_id=self._thread_id,
            path=buffer.path,
            before=buffer.typed,
            after=text,
            disk=buffer.disk,
        )
        try:
            with anyio.fail_after(_WRITE_SECONDS):
                reply = await self._audience.ask(params, BuffersWriteResponse)
        except TimeoutError:
            raise EditorError("the editor did not answer") from None
        except AskError as error:
            raise EditorError(f"the editor failed: {error}") from None
        if reply.written:
            self.unsaved = {path: each for path, each in self.unsaved.items() if each != buffer}
        return reply.written

    def _drafts(self, buffers: list[Buffer]) -> Unsaved:
        by_path = {Path(os.path.realpath(each.path)): each for each in buffers}
        return {path: self._draft(path, buffer) for path, buffer in by_path.items()}

    def _draft(self, path: Path, buffer: Buffer) -> Draft:
        disk, typed, earlier = _text_on_disk(path), buffer.text, self.unsaved.get(path)
        base = buffer.base
        if base is None and earlier and disk != earlier.typed:
            base = earlier.base
        as_typed = Draft(buffer.path, typed, typed, disk)
        if base is None or disk is None or base == disk:
            return as_typed
        merged = merge_lines(*(each.encode(errors="replace") for each in (base, typed, disk)))
        if merged is not None:
            return Draft(buffer.path, typed, merged.decode(), base, disk)
        # With no command to blame, the user has saved and typed on since we last looked.
        if buffer.base is None and path not in self._exposed:
            return as_typed
        return Draft(buffer.path, typed, typed, base, disk, collides=True)


def _text_on_disk(path: Path) -> str | None:
    with suppress(OSError):
        if content := read_content(path):
            return text_of(content)
    return None


def read_as_edited(path: Path, unsaved: Unsaved) -> Content | None:
    """The file as the user sees it."""
    content = read_content(path)
    return with_text(content, unsaved[path].text) if path in unsaved else content
