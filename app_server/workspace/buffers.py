"""The editor's unsaved buffers, for a client that has opted in.

Every wait is bounded, so an editor that does not answer cannot hang a turn. A buffer is written
only by the editor itself, and only if it still holds what we read, so typing is never lost.
"""

import logging
import os
from pathlib import Path

import anyio

from app_server.audience import AskError
from app_server.thread_scope import ThreadScope
from app_server.workspace.files import Content, read_content
from app_server.workspace.presentation import with_text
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

Unsaved = dict[Path, Buffer]  # By real path.


class EditorError(Exception):
    """The editor did not say whether it wrote a buffer."""


class Buffers:
    def __init__(self, thread: ThreadScope) -> None:
        self.thread = thread
        self.unsaved: Unsaved = {}
        self.silent = False

    async def read(self) -> Unsaved:
        """If the editor does not answer, its last answer stands."""
        if "buffers" not in self.thread.audience.extensions:
            return {}
        params = BuffersReadParams(thread_id=self.thread.id)
        try:
            with anyio.fail_after(_READ_SECONDS_WHEN_SILENT if self.silent else _READ_SECONDS):
                reply = await self.thread.audience.ask(params, BuffersReadResponse)
        except (AskError, TimeoutError) as error:
            log.warning("the editor did not list its buffers: %r", error)
            self.silent = isinstance(error, TimeoutError)
        else:
            self.silent = False
            self.unsaved = {Path(os.path.realpath(each.path)): each for each in reply.buffers}
        return self.unsaved

    async def write(self, buffer: Buffer, text: str) -> bool:
        """Have the editor put `text` in the buffer and save. False if the user has typed since."""
        params = BuffersWriteParams(
            thread_id=self.thread.id, path=buffer.path, before=buffer.text, after=text
        )
        try:
            with anyio.fail_after(_WRITE_SECONDS):
                reply = await self.thread.audience.ask(params, BuffersWriteResponse)
        except TimeoutError:
            raise EditorError("the editor did not answer") from None
        except AskError as error:
            raise EditorError(f"the editor failed: {error}") from None
        if reply.written:
            self.unsaved = {path: each for path, each in self.unsaved.items() if each != buffer}
        return reply.written


def read_as_edited(path: Path, unsaved: Unsaved) -> Content | None:
    """The file as the user sees it."""
    content = read_content(path)
    return with_text(content, unsaved[path].text) if path in unsaved else content
