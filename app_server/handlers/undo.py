"""`treadle/turn/changes`, `treadle/turn/undo` and `treadle/turn/redo`."""

from pathlib import Path
from typing import Any

from app_server.handlers.request import Request, Route
from app_server.workspace.paths import ClientPaths, real_entry
from app_server.workspace.presentation import changed_file
from protocol.editor import (
    ChangedBinary,
    TurnChangesParams,
    TurnChangesResponse,
    TurnRedoParams,
    TurnRedoResponse,
    TurnUndoParams,
    TurnUndoResponse,
)


async def turn_changes(request: Request, params: TurnChangesParams) -> TurnChangesResponse:
    changes = await request.server.threads.undo.changes(params.thread_id, params.turn_id)
    client_paths = await _client_paths(request, params.thread_id)
    files = [
        ChangedBinary(path=client_paths.absolute(each), binary=True)
        if isinstance(each, Path)
        else changed_file(each, client_paths)
        for each in changes
    ]
    return TurnChangesResponse(files=files)


async def turn_undo(request: Request, params: TurnUndoParams) -> TurnUndoResponse:
    return TurnUndoResponse(**await _restore(request, params, redo=False))


async def turn_redo(request: Request, params: TurnRedoParams) -> TurnRedoResponse:
    return TurnRedoResponse(**await _restore(request, params, redo=True))


async def _restore(request: Request, params: TurnUndoParams, *, redo: bool) -> dict[str, list[str]]:
    paths = None if params.paths is None else [real_entry(Path(path)) for path in params.paths]
    undo = request.server.threads.undo
    outcome = await undo.restore(params.thread_id, params.turn_id, paths, redo=redo)
    client_paths = await _client_paths(request, params.thread_id)
    return {kind: list(map(client_paths.absolute, paths)) for kind, paths in vars(outcome).items()}


async def _client_paths(request: Request, thread_id: str) -> ClientPaths:
    return ClientPaths(Path((await request.server.threads.view(thread_id)).row.cwd))


ROUTES: list[Route[Any]] = [
    Route("treadle/turn/changes", TurnChangesParams, turn_changes),
    Route("treadle/turn/undo", TurnUndoParams, turn_undo),
    Route("treadle/turn/redo", TurnRedoParams, turn_redo),
]
