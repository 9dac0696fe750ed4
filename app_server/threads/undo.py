"""Listing, undoing and redoing what a thread's turns did to files."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from anyio import from_thread, to_thread

from app_server.config.load import load_config
from app_server.config.trust import project_root
from app_server.services.server import ServerServices
from app_server.store.log import Log
from app_server.store.store import check_id, no_rollout
from app_server.threads.loaded import LoadedThreads
from app_server.threads.views import find_view
from app_server.workspace.checkpoints.repository import CheckpointError
from app_server.workspace.checkpoints.restore import Outcome, list_changes, restore
from app_server.workspace.files import Change
from app_server.workspace.paths import ClientPaths
from protocol.errors import INTERNAL_ERROR, RpcError

_MAX_NAMED = 50
_UNDONE = "The user undid the changes that an earlier turn of yours made to these files"
_REDONE = "The user brought back the changes that they had undone to these files"


class Undo:
    def __init__(self, server: ServerServices, loaded: LoadedThreads) -> None:
        self._server = server
        self._loaded = loaded

    async def changes(self, thread_id: str, turn_id: str) -> list[Change | Path]:
        """This only reads, so it leaves the thread with whichever server has it."""
        view = await find_view(self._server, self._loaded, check_id(thread_id, "session"))
        if view is None:
            raise no_rollout(thread_id)
        with _explained():
            await self._check_turn(thread_id, view.log, turn_id)
            return await list_changes(self._server.checkpoints, turn_id)

    async def restore(
        self, thread_id: str, turn_id: str, paths: list[Path] | None, *, redo: bool
    ) -> Outcome:
        """Undo or redo a turn's changes, and tell the model."""
        async with self._loaded.borrowed(thread_id) as thread:
            if thread.active and thread.active.id == turn_id:
                raise RpcError(f"turn {turn_id} is still running; interrupt it first")
            checkpoints, buffers = self._server.checkpoints, thread.services.buffers
            with _explained():
                await self._check_turn(thread_id, thread.log, turn_id)
                outcome = await restore(checkpoints, buffers, turn_id, paths, redo=redo)
            if outcome.restored:
                names = list(map(ClientPaths(thread.settings.cwd).relative, outcome.restored))
                thread.conversation.tell(_notice(_REDONE if redo else _UNDONE, names))
        return outcome

    async def latest_turn(
        self, cwd: Path, paths: list[Path] | None, *, redo: bool
    ) -> tuple[str, str]:
        """The ids of the thread and the turn that are next to undo, or redo, in this project."""
        config, store = load_config(self._server, cwd), self._server.store
        root, repository = project_root(config, cwd), self._server.checkpoints.repository

        def search() -> tuple[str, str]:
            with closing(repository.records(by_last_saved=redo)) as turns:
                for turn in turns:
                    if not turn.selected(paths, undone=redo):
                        continue
                    row = from_thread.run_sync(store.find, turn.thread_id)
                    if row and project_root(config, Path(row.cwd)) == root:
                        return turn.thread_id, turn.turn_id
            raise RpcError(f"nothing to {'redo' if redo else 'undo'} in {root}")

        with _explained():
            return await to_thread.run_sync(search)

    async def _check_turn(self, thread_id: str, log: Log, turn_id: str) -> None:
        """A turn that a revert dropped from the log is still the thread's, in its checkpoints."""
        repository = self._server.checkpoints.repository
        if log.read("turn", turn=turn_id):
            return
        if turn_id not in await to_thread.run_sync(repository.turn_ids, thread_id):
            raise RpcError(f"turn not found: {turn_id}")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (CheckpointError, OSError) as error:
        raise RpcError(f"checkpoints cannot be used: {error}", INTERNAL_ERROR) from None


def _notice(what: str, names: list[str]) -> str:
    listed = json.dumps(names[:_MAX_NAMED], ensure_ascii=False)
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    advice = "Read a file again before you rely on it, and do not reverse this unasked."
    return f"<user_action>\n{what}: {listed}{more}. {advice}\n</user_action>"
