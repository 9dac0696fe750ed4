"""`treadle/turn/changes`, `treadle/turn/undo` and `treadle/turn/redo`."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from app_server.handlers.call import Call
from app_server.threads.loaded import LoadedThreads
from app_server.threads.thread import LoadedThread
from app_server.workspace.buffers import Buffers
from app_server.workspace.checkpoints.history import Checkpoints
from app_server.workspace.checkpoints.repository import CheckpointError
from app_server.workspace.checkpoints.restore import Outcome, list_changes, restore
from app_server.workspace.paths import Spelling, real_entry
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
from protocol.errors import INTERNAL_ERROR, RpcError

_MAX_NAMED = 50
_UNDONE = "The user undid the changes that an earlier turn of yours made to these files"
_REDONE = "The user brought back the changes that they had undone to these files"


async def turn_changes(call: Call, params: TurnChangesParams) -> TurnChangesResponse:
    async with _thread_of_turn(call, params) as thread:
        changes = await list_changes(call.server.get(Checkpoints), params.turn_id)
        spelling = Spelling(thread.settings.cwd)
    files = [
        ChangedBinary(path=spelling.absolute(each), binary=True)
        if isinstance(each, Path)
        else changed_file(each, spelling)
        for each in changes
    ]
    return TurnChangesResponse(files=files)


async def turn_undo(call: Call, params: TurnUndoParams) -> TurnUndoResponse:
    return TurnUndoResponse(**await _restore(call, params, redo=False))


async def turn_redo(call: Call, params: TurnRedoParams) -> TurnRedoResponse:
    return TurnRedoResponse(**await _restore(call, params, redo=True))


async def _restore(call: Call, params: TurnUndoParams, *, redo: bool) -> dict[str, list[str]]:
    paths = None if params.paths is None else [real_entry(Path(path)) for path in params.paths]
    async with _thread_of_turn(call, params) as thread:
        if thread.turn and thread.turn.id == params.turn_id:
            raise RpcError(f"turn {params.turn_id} is still running; interrupt it first")
        outcome = await restore_turn(thread, params.turn_id, paths, redo=redo)
    spelling = Spelling(thread.settings.cwd)
    return {kind: list(map(spelling.absolute, paths)) for kind, paths in vars(outcome).items()}


async def restore_turn(
    thread: LoadedThread, turn_id: str, paths: list[Path] | None, *, redo: bool
) -> Outcome:
    """Undo or redo a turn's changes, and tell the model."""
    checkpoints, buffers = thread.scope.server.get(Checkpoints), thread.scope.get(Buffers)
    outcome = await restore(checkpoints, buffers, turn_id, paths, redo=redo)
    if outcome.restored:
        names = list(map(Spelling(thread.settings.cwd).relative, outcome.restored))
        thread.scope.tell(_notice(_REDONE if redo else _UNDONE, names))
    return outcome


@asynccontextmanager
async def _thread_of_turn(call: Call, params: TurnChangesParams) -> AsyncIterator[LoadedThread]:
    async with call.server.get(LoadedThreads).borrow(params.thread_id) as thread:
        if not thread.has_turn(params.turn_id):
            raise RpcError(f"turn not found: {params.turn_id}")
        try:
            yield thread
        except (CheckpointError, OSError) as error:
            raise RpcError(f"checkpoints cannot be used: {error}", INTERNAL_ERROR) from None


def _notice(what: str, names: list[str]) -> str:
    listed = json.dumps(names[:_MAX_NAMED], ensure_ascii=False)
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    advice = "Read a file again before you rely on it, and do not reverse this unasked."
    return f"<user_action>\n{what}: {listed}{more}. {advice}\n</user_action>"
