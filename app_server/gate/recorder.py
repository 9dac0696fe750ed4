"""Records what a turn's calls do to files, for undo. Without a client's opt-in it does nothing."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from app_server.gate.policy import Policy
from app_server.sandbox.access import access_for
from app_server.thread_scope import TurnScope
from protocol.policy import ReadOnly, WorkspaceWrite

if TYPE_CHECKING:
    from app_server.workspace.checkpoints.history import Checkpoints, Journal
    from app_server.workspace.checkpoints.tree import TreeSpec
    from app_server.workspace.files import Change


class Recorder:
    def __init__(self, turn: TurnScope, checkpoints: Callable[[], "Checkpoints"]) -> None:
        self._turn = turn
        self._checkpoints = checkpoints
        self._journal: Journal | None = None

    async def warm_up(self, policy: Policy) -> None:
        """Copy the workspace while the model thinks, if commands may write to it."""
        # An ephemeral thread leaves no copy that it did not need.
        needless = self._turn.thread.ephemeral or isinstance(policy.settings.sandbox, ReadOnly)
        if self._wanted and not needless:
            trees = self._trees(policy)
            await self._checkpoints().warm_up(trees, policy.config.checkpoints.max_bytes)

    @asynccontextmanager
    async def watching(self, policy: Policy) -> AsyncIterator[None]:
        """Around something that may change any file, such as a command."""
        if not self._wanted:
            yield
            return
        journal, trees = self._open_journal(policy), self._trees(policy)
        async with self._checkpoints().watching(journal, trees):
            yield

    @asynccontextmanager
    async def writing(
        self, policy: Policy, planned: "Sequence[Change]", done: "list[Change]"
    ) -> AsyncIterator[None]:
        """Around writes of our own, which the block adds to `done`."""
        if not self._wanted:
            yield
            return
        from app_server.workspace.files import has_other_names

        checkpoints = self._checkpoints()
        # Only a scan of the tree can find the other names of a hard-linked file.
        linked = any(has_other_names(change.path) for change in planned)
        async with (
            self.watching(policy) if linked else nullcontext(),
            checkpoints.writing() as written,
        ):
            try:
                yield
            finally:
                written.update(change.path for change in done)
                if done:
                    await checkpoints.add(self._open_journal(policy), done)

    @property
    def _wanted(self) -> bool:
        return "undo" in self._turn.thread.audience.extensions

    def _open_journal(self, policy: Policy) -> "Journal":
        from app_server.workspace.checkpoints.history import Journal
        from app_server.workspace.checkpoints.record import TurnChanges

        if self._journal is None:
            changes = TurnChanges(self._turn.thread.id, self._turn.id)
            self._journal = Journal(changes, policy.config.checkpoints.max_bytes, self._warn)
        return self._journal

    def _trees(self, policy: Policy) -> "list[TreeSpec]":
        from app_server.workspace.checkpoints.tree import TreeSpec, hidden_paths

        settings = policy.settings
        named = [str(settings.cwd), *settings.workspace_roots]
        if isinstance(settings.sandbox, WorkspaceWrite):
            named += settings.sandbox.writable_roots
        # Keys are never copied, whatever this thread's commands may read.
        access = access_for(ReadOnly(), settings.cwd, policy.home)
        hidden = hidden_paths(access) | {str(policy.home.private)}
        roots = {Path(os.path.realpath(root)) for root in named if access.can_read(Path(root))}
        limits = policy.config.checkpoints
        return [
            TreeSpec(root, hidden, limits.max_file_bytes, limits.max_bytes // 4)
            for root in sorted(roots)
            if roots.isdisjoint(root.parents)
        ]

    def _warn(self, cause: str) -> None:
        self._turn.thread.warn_once(f"File changes cannot be recorded for undo: {cause}")
