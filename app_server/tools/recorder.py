"""What a turn needs to be recorded: its journal, and the trees in which its calls are watched."""

import os
from pathlib import Path

import anyio

from app_server.sandbox.access import access_for
from app_server.scope import ThreadScope
from app_server.tools.base import TurnContext
from app_server.workspace.checkpoints.history import Checkpoints, Journal, forget_thread
from app_server.workspace.checkpoints.record import Record
from app_server.workspace.checkpoints.tree import Extent, hidden_paths
from protocol.policy import ReadOnly, WorkspaceWrite


class Recorder:
    def __init__(self, turn: TurnContext) -> None:
        self.turn = turn
        self.checkpoints = turn.thread.server.get(Checkpoints)
        self.on_thread = turn.thread.get(_RecordedThread)
        record = Record(turn.thread.id, turn.id)
        self.journal = Journal(record, turn.config.checkpoints.max_bytes, self._warn)

    def extents(self) -> list[Extent]:
        settings, limits = self.turn.settings, self.turn.config.checkpoints
        named = [str(settings.cwd), *settings.workspace_roots]
        if isinstance(settings.sandbox, WorkspaceWrite):
            named += settings.sandbox.writable_roots
        # Keys are never copied, whatever this thread's commands may read.
        home = self.turn.thread.server.home
        access = access_for(ReadOnly(), settings.cwd, home)
        hidden = hidden_paths(access) | {str(home.private)}
        roots = {Path(os.path.realpath(root)) for root in named if access.can_read(Path(root))}
        return [
            Extent(root, hidden, limits.max_file_bytes, limits.max_bytes // 4)
            for root in sorted(roots)
            if roots.isdisjoint(root.parents)
        ]

    def _warn(self, cause: str) -> None:
        if cause not in self.on_thread.warned:
            self.on_thread.warned.add(cause)
            self.turn.warn(f"File changes cannot be recorded for undo: {cause}")


class _RecordedThread:
    def __init__(self, thread: ThreadScope) -> None:
        self.warned: set[str] = set()
        if thread.ephemeral:
            thread.spawn(self._forget_at_close, thread)

    async def _forget_at_close(self, thread: ThreadScope) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await forget_thread(thread.server, thread.id)
