"""Records what a turn's calls do to files, for undo. Without a client's opt-in it does nothing."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from app_server.gate.policy import Policy
from app_server.sandbox.access import Access, access_for
from app_server.thread_scope import TurnScope
from protocol.policy import ReadOnly, WorkspaceWrite

if TYPE_CHECKING:
    from app_server.workspace.buffers import Buffers
    from app_server.workspace.checkpoints.history import Checkpoints
    from app_server.workspace.checkpoints.journal import Journal, Watch
    from app_server.workspace.checkpoints.tree import TreeSpec
    from app_server.workspace.files import Change


class Recorder:
    def __init__(
        self,
        turn: TurnScope,
        checkpoints: Callable[[], "Checkpoints"],
        buffers: Callable[[], "Buffers"],
    ) -> None:
        self.turn = turn
        self.checkpoints = checkpoints
        self._buffers = buffers
        self._journal: Journal | None = None
        self.owner = self  # For a sub-agent, the recorder of the turn that its changes belong to.
        self._was_wanted = "undo" in turn.thread.audience.extensions
        self._specs: tuple[Policy, list[TreeSpec]] | None = None

    @property
    def is_wanted(self) -> bool:
        """Once it is, it stays so for the turn, even if that client leaves."""
        self._was_wanted |= "undo" in self.turn.thread.audience.extensions
        return self._was_wanted or self.owner._was_wanted

    async def warm_up(self, policy: Policy) -> None:
        """Copy the workspace while the model thinks, if commands may write to it."""
        # An ephemeral thread leaves no copy that it did not need.
        needless = self.turn.thread.ephemeral or isinstance(policy.settings.sandbox, ReadOnly)
        if self.is_wanted and not needless:
            limit = policy.config.checkpoints.max_bytes
            await self.checkpoints().warm_up(self.trees(policy), limit)

    @asynccontextmanager
    async def preparing(self, policy: Policy) -> AsyncIterator[None]:
        """The waits that come before something that may change any file."""
        if "buffers" in self.turn.thread.audience.extensions:
            await self._buffers().expect_changes()
        if self.is_wanted:
            limit = policy.config.checkpoints.max_bytes
            await self.checkpoints().prepare(self.trees(policy), limit)
        yield

    @asynccontextmanager
    async def watching(self, policy: Policy) -> AsyncIterator[None]:
        """Around a call that may change any file, and whose writes cannot be observed."""
        async with self.preparing(policy):
            if not self.is_wanted:
                yield
                return
            watch = self.new_watch(policy, "")
            try:
                await self.checkpoints().begin(watch, self.trees(policy), observed=False)
                yield
            finally:
                await self.checkpoints().settle(watch, end=True)

    @asynccontextmanager
    async def writing(
        self, policy: Policy, planned: "Sequence[Change]", done: "list[Change]"
    ) -> AsyncIterator[None]:
        """Around writes of our own, which the block adds to `done`."""
        if not self.is_wanted:
            yield
            return
        from app_server.workspace.files import has_other_names

        checkpoints = self.checkpoints()
        # Only a scan of the tree can find the other names of a hard-linked file.
        linked = any(has_other_names(change.path) for change in planned)
        async with (
            self.watching(policy) if linked else nullcontext(),
            checkpoints.writing() as written,
        ):
            try:
                yield
            finally:
                written.update(str(change.path) for change in done)
                if done:
                    await checkpoints.add(self.journal(policy), done)

    def journal(self, policy: Policy) -> "Journal":
        from app_server.workspace.checkpoints.journal import Journal
        from app_server.workspace.checkpoints.record import TurnChanges

        if self.owner is not self:
            return self.owner.journal(policy)
        if self._journal is None:
            thread, limit = self.turn.thread, policy.config.checkpoints.max_bytes
            self._journal = Journal(TurnChanges(thread.id, self.turn.id), limit, thread.warn_once)
        return self._journal

    def new_watch(self, policy: Policy, script: str) -> "Watch":
        from app_server.workspace.checkpoints.journal import Watch

        extensions = self.turn.thread.audience.extensions
        unsaved = self._buffers().unsaved if "buffers" in extensions else {}
        typed = {path: buffer.typed for path, buffer in unsaved.items()}
        return Watch(self.journal(policy), script, "saves" in extensions, typed)

    def trees(self, policy: Policy) -> "list[TreeSpec]":
        if self._specs is None or self._specs[0] != policy:
            self._specs = policy, _trees_for(policy)
        return self._specs[1]


class CommandRecording:
    """One command's part, which may outlast its call and its turn.

    Its writes belong to the turn that last started it, typed into it or waited for it. Where they
    cannot be observed it is watched only while that turn runs.
    """

    def __init__(self, recorder: Recorder, policy: Policy, script: str, access: Access) -> None:
        self._recorder = recorder
        self._policy = policy
        self._script = script
        self._access = access
        self._watch: Watch | None = None
        self._is_running = False

    @asynccontextmanager
    async def running(self, *, observable: bool) -> AsyncIterator[tuple[str, list[str]] | None]:
        """Around its whole life. Gives the file for its keeper's notes, and where they are kept."""
        try:
            self._is_running = True
            await self._begin(observed=observable)
            watch = self._watch
            if watch and watch.claims:
                roots = {tree.root for tree in watch.trees}
                roots |= set(map(str, self._access.writable_roots)) - {"/"}
                yield str(watch.claims.file), sorted(roots)
            else:
                yield None
        finally:
            self._is_running = False
            await self._end(self._watch)

    async def settle(self) -> None:
        """Thousands of files are stored while the model thinks. The turn's end waits for them."""
        if not (watch := self._watch):
            return
        checkpoints = self._recorder.checkpoints()
        if watch.claims and watch.claims.are_many:
            checkpoints.server.spawn(checkpoints.settle, watch)
            self._recorder.turn.on_close(partial(checkpoints.settle, watch))
        else:
            await checkpoints.settle(watch)

    async def pass_to(self, recorder: Recorder, policy: Policy, typed: str) -> None:
        is_another_turn = recorder is not self._recorder
        self._script = f"{self._script}\n{typed}" if typed else self._script
        if not (self._is_running and recorder.is_wanted):
            return
        self._recorder, self._policy = recorder, policy
        if self._watch and self._watch.claims:
            if is_another_turn:
                await recorder.checkpoints().hand_over(self._watch, recorder.journal(policy))
        elif is_another_turn or typed:
            await self._end(self._watch)
            await self._begin(observed=False)

    async def _begin(self, *, observed: bool) -> None:
        recorder = self._recorder
        if recorder.is_wanted and self._access.writable_roots and self._is_running:
            watch = self._watch = recorder.new_watch(self._policy, self._script)
            if not observed:
                recorder.turn.on_close(partial(self._end, watch))
            await recorder.checkpoints().begin(
                watch, recorder.trees(self._policy), observed=observed
            )

    async def _end(self, watch: "Watch | None") -> None:
        if watch:
            await self._recorder.checkpoints().settle(watch, end=True)
        if watch is self._watch:
            self._watch = None


def _trees_for(policy: Policy) -> "list[TreeSpec]":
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
