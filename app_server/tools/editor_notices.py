"""Tell the model how the editor's unsaved buffers differ from disk, whenever that changes.

What it has been told is read from its own history, so compaction, revert and resume need no care.
"""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from anyio import to_thread

from app_server.config.trust import project_root
from app_server.excerpts import shorten
from app_server.model.items import Message, ModelItem
from app_server.sandbox.access import access_for
from app_server.secrets.masks import Masks
from app_server.secrets.places import is_for_credentials
from app_server.tools.base import ToolContext
from app_server.workspace.buffers import Draft, Unsaved
from app_server.workspace.checkpoints.ignoring import is_ignored
from app_server.workspace.diffs import unified_hunks
from app_server.workspace.files import read_content
from app_server.workspace.paths import ClientPaths
from app_server.workspace.presentation import text_of
from protocol.policy import ReadOnly

_OPENING = re.compile(r'<editor_buffer path=(".*")>\n')
_UNSAVED = (
    "The user has unsaved changes to this file. apply_patch works on their text, and saves it; "
    "commands see only what is on disk."
)
_COLLIDING = (
    "The user has unsaved changes to this file, and it has changed on disk in the same place. "
    "They have not reverted anything. apply_patch cannot edit it until they save or reload it."
)
_SAVED = "This file no longer has unsaved changes: what is on disk is current.\n"


async def buffer_notices(context: ToolContext) -> list[str]:
    unsaved = await context.turn.thread.buffers.read()
    due = {}
    if unsaved:
        context.turn.thread.secrets.note_unsaved(unsaved)
        masks = await context.turn.thread.secrets.glance(context.settings, context.config)
        due = await to_thread.run_sync(_differences, context, unsaved, masks)
    told = _told(context.transcript())
    notices = {name: _notice(name, due.get(name, _SAVED)) for name in sorted({*due, *told})}
    return [notice for name, notice in notices.items() if notice != told.get(name)]


def _differences(context: ToolContext, unsaved: Unsaved, masks: Masks) -> dict[str, str]:
    settings, client_paths = context.settings, ClientPaths(context.settings.cwd)
    access = access_for(ReadOnly(), settings.cwd, context.turn.thread.server.home)
    # An editor may have anything open. The model hears only of the workspace's files.
    in_force = context.gate.policy().outline()
    roots = [Path(os.path.realpath(root)) for root in settings.workspace_roots]
    roots.append(project_root(context.config, settings.cwd))
    differences = {}
    for path, buffer in unsaved.items():
        root = max(filter(path.is_relative_to, roots), default=None)
        if root and access.can_read(path) and in_force.can_read(path):
            with suppress(OSError):
                differences[client_paths.absolute(path)] = _difference(path, root, buffer)
    limit = context.dialect.output_limit // 4
    return {name: shorten(masks.apply(text), limit) for name, text in differences.items() if text}


def _difference(path: Path, root: Path, buffer: Draft) -> str:
    content, text = read_content(path), buffer.text
    saved = text_of(content) if content else None
    if saved == text:
        return ""
    opening = _COLLIDING if buffer.collides else _UNSAVED
    # Keys are typed into such files, and nobody has asked for this one to be read.
    private = path.name.startswith(".env") or is_for_credentials(str(path))
    if private or ".git" in path.parts or is_ignored(path, root):
        return f"{opening} The changes are not shown, since the file may hold secrets.\n"
    if buffer.collides:
        diff = unified_hunks((buffer.base or "").encode(), text.encode())
        return f"{opening} Their changes, from what was on disk before:\n{diff}"
    diff = unified_hunks((saved or "").encode(), text.encode())
    return f"{_UNSAVED} {'Their text' if saved is None else 'From disk to their text'}:\n{diff}"


def _notice(name: str, body: str) -> str:
    return f"<editor_buffer path={json.dumps(name)}>\n{body}</editor_buffer>"


def _told(transcript: Sequence[ModelItem]) -> dict[str, str]:
    """The latest notice about each file."""
    told = {}
    for item in transcript:
        text = item.text if isinstance(item, Message) and item.role == "user" else ""
        if opening := _OPENING.match(text):
            with suppress(ValueError):
                told[json.loads(opening[1])] = text
    return told
