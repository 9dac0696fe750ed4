"""Listing, accepting, undoing and redoing file changes, and an editor's word of its saves."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from app_server.handlers.request import Request, Route
from app_server.workspace.checkpoints.changes import Listed, bounded
from app_server.workspace.checkpoints.restore import Order, Outcome
from app_server.workspace.files import Change
from app_server.workspace.paths import ClientPaths, real_entry
from app_server.workspace.presentation import changed_file
from protocol import editor as wire


async def turn_changes(
    request: Request, params: wire.TurnChangesParams
) -> wire.TurnChangesResponse:
    listed = await request.server.threads.undo.turn_changes(params.thread_id, params.turn_id)
    return wire.TurnChangesResponse(**await _listed(request, params.thread_id, listed))


async def thread_changes(
    request: Request, params: wire.ThreadChangesParams
) -> wire.ThreadChangesResponse:
    undo = request.server.threads.undo
    listed = await undo.thread_changes(params.thread_id, include_accepted=params.include_accepted)
    return wire.ThreadChangesResponse(**await _listed(request, params.thread_id, listed))


async def thread_accept(
    request: Request, params: wire.ThreadAcceptParams
) -> wire.ThreadAcceptResponse:
    texts = {str(real_entry(Path(file.path))): file.text for file in params.files}
    await request.server.threads.undo.accept(params.thread_id, _real(params.paths) or set(), texts)
    return wire.ThreadAcceptResponse()


async def turn_undo(request: Request, params: wire.TurnUndoParams) -> wire.TurnUndoResponse:
    return wire.TurnUndoResponse(**await _restore_turn(request, params, redo=False))


async def turn_redo(request: Request, params: wire.TurnRedoParams) -> wire.TurnRedoResponse:
    return wire.TurnRedoResponse(**await _restore_turn(request, params, redo=True))


async def thread_undo(request: Request, params: wire.ThreadUndoParams) -> wire.ThreadUndoResponse:
    return wire.ThreadUndoResponse(**await _restore_thread(request, params, redo=False))


async def thread_redo(request: Request, params: wire.ThreadRedoParams) -> wire.ThreadRedoResponse:
    return wire.ThreadRedoResponse(**await _restore_thread(request, params, redo=True))


async def buffers_saving(
    request: Request, params: wire.BuffersSavingParams
) -> wire.BuffersSavingResponse:
    await request.server.checkpoints.note_save(os.path.realpath(params.path), params.text)
    return wire.BuffersSavingResponse()


async def _restore_turn(
    request: Request, params: wire.TurnUndoParams, *, redo: bool
) -> dict[str, Any]:
    order = Order([params.turn_id], _real(params.paths), redo)
    outcome = await request.server.threads.undo.restore(params.thread_id, order)
    return _lists(outcome, await _client_paths(request, params.thread_id))


async def _restore_thread(
    request: Request, params: wire.ThreadUndoParams, *, redo: bool
) -> dict[str, Any]:
    first = [] if params.from_turn_id is None else [params.from_turn_id]
    order = Order(first, _real(params.paths), redo, True, params.preview)
    outcome = await request.server.threads.undo.restore(params.thread_id, order)
    client_paths = await _client_paths(request, params.thread_id)
    files = _files(bounded(outcome.planned), client_paths) if params.preview else None
    return _lists(outcome, client_paths) | {"applied": outcome.applied, "files": files}


def _lists(outcome: Outcome, client_paths: ClientPaths) -> dict[str, Any]:
    return {
        "restored": list(map(client_paths.absolute, outcome.restored)),
        "conflicts": list(map(client_paths.absolute, outcome.conflicts)),
        "skipped": list(map(client_paths.absolute, outcome.skipped)),
        "doubtful": list(map(client_paths.absolute, outcome.doubtful)) or None,
    }


async def _listed(request: Request, thread_id: str, listed: Listed) -> dict[str, Any]:
    client_paths = await _client_paths(request, thread_id)
    moves = [
        wire.MovedFile(source=client_paths.absolute(source), target=client_paths.absolute(target))
        for source, target in listed.moves
    ]
    return {
        "files": _files(listed.files, client_paths),
        "doubtful": _files(listed.doubtful, client_paths) or None,
        "undone": list(map(client_paths.absolute, listed.undone)) or None,
        "skipped": list(map(client_paths.absolute, listed.skipped)) or None,
        "moves": moves or None,
    }


def _files(changes: Sequence[Change | Path], client_paths: ClientPaths) -> list[wire.ChangedFile]:
    return [
        wire.ChangedBinary(path=client_paths.absolute(each), binary=True)
        if isinstance(each, Path)
        else changed_file(each, client_paths)
        for each in changes
    ]


def _real(paths: Sequence[str] | None) -> set[str] | None:
    return None if paths is None else {str(real_entry(Path(path))) for path in paths}


async def _client_paths(request: Request, thread_id: str) -> ClientPaths:
    return ClientPaths(Path((await request.server.threads.view(thread_id)).row.cwd))


ROUTES: list[Route[Any]] = [
    Route("treadle/buffers/saving", wire.BuffersSavingParams, buffers_saving),
    Route("treadle/thread/accept", wire.ThreadAcceptParams, thread_accept),
    Route("treadle/thread/changes", wire.ThreadChangesParams, thread_changes),
    Route("treadle/thread/redo", wire.ThreadRedoParams, thread_redo),
    Route("treadle/thread/undo", wire.ThreadUndoParams, thread_undo),
    Route("treadle/turn/changes", wire.TurnChangesParams, turn_changes),
    Route("treadle/turn/redo", wire.TurnRedoParams, turn_redo),
    Route("treadle/turn/undo", wire.TurnUndoParams, turn_undo),
]
