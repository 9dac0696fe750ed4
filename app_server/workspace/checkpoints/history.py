"""Give each change on disk to the turns that were running a tool when it happened.

A tree is scanned before a call and after it. What a scan finds belongs to the calls that were
already running, so what the user saves between calls belongs to no turn. Our own writes (patches
and undos) are known exactly, and are kept out of what a scan finds. Recording never fails a call.
One lock orders scans and writes, but for the first scan of a tree, which is long and no turn's.
"""

import logging
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from anyio import from_thread, to_thread

from app_server.processes.keepers import Keepers
from app_server.scope import ServerScope
from app_server.workspace.checkpoints import FOLDER
from app_server.workspace.checkpoints.record import Changes, Step, TurnChanges
from app_server.workspace.checkpoints.repository import Repository, Session
from app_server.workspace.checkpoints.tree import Tree, TreeSpec
from app_server.workspace.files import Change
from app_server.workspace.presentation import text_of

log = logging.getLogger(__name__)

_IDLE_TREES = 4


@dataclass(eq=False)
class Journal:
    """A running turn's record."""

    record: TurnChanges
    max_bytes: int
    on_failure: Callable[[str], None]
    epoch: str | None = None  # When it was last saved.


@dataclass(eq=False)
class _Watch:
    journal: Journal
    trees: list[Tree]


class Checkpoints:
    def __init__(self, server: ServerScope, keepers: Keepers) -> None:
        self.server = server
        self.repository = Repository(server.home.folder(FOLDER), keepers)
        self.lock = anyio.Lock()
        self.trees: dict[TreeSpec, Tree] = {}
        self.first_scans: dict[TreeSpec, anyio.Event] = {}  # Those under way.
        self.watches: list[_Watch] = []
        self.tidied_at: int | None = None  # The repository's `bytes_written` then.

    async def warm_up(self, specs: Sequence[TreeSpec], max_bytes: int) -> None:
        """Take the first scans before a call has to wait for them."""
        await self._await_first_scans(specs)
        self._tidy_soon(max_bytes)

    @asynccontextmanager
    async def watching(self, journal: Journal, specs: Sequence[TreeSpec]) -> AsyncIterator[None]:
        """TurnChanges what changes in these trees during the block."""
        await self._await_first_scans(specs)
        watch = _Watch(journal, [])
        with ExitStack() as hold:
            try:
                async with self.lock:
                    await self._attempt(partial(self._begin, watch, specs, hold), journal)
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    if watch in self.watches:
                        async with self.lock:
                            await self._attempt(partial(self._end, watch), journal)
                        self._tidy_soon(journal.max_bytes)

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[set[Path]]:
        """For our own writes. No running call is given the paths that the block adds to the set."""
        written: set[Path] = set()
        async with self.lock:
            with anyio.CancelScope(shield=True):
                await self._catch_up(written)
            try:
                yield written
            finally:
                with anyio.CancelScope(shield=True):
                    await self._catch_up(written)

    async def add(self, journal: Journal, done: Sequence[Change]) -> None:
        """TurnChanges a patch, from inside `writing`."""

        def save() -> None:
            with self.repository.held(), self.repository.session() as session:
                self._save(session, journal, _stored(session, done))

        with anyio.CancelScope(shield=True):
            await self._attempt(save, journal)
        self._tidy_soon(journal.max_bytes)

    async def forget(self, thread_id: str, heir_of: Callable[[str], str | None]) -> None:
        """Delete a thread's checkpoints, bytes and all, but for turns that another thread has too.

        `heir_of` gives that thread's id for a turn's.
        """

        def forget() -> None:
            turns = self.repository.turn_ids(thread_id)
            heirs = {turn: heir for turn in turns if (heir := from_thread.run_sync(heir_of, turn))}
            self.repository.forget(thread_id, heirs)

        async with self.lock:
            await self._attempt(forget)
        self.tidied_at = None
        for ended in list(self.first_scans.values()):  # Each keeps the store from being collected.
            await ended.wait()
        await self._tidy(None)

    async def _await_first_scans(self, specs: Sequence[TreeSpec]) -> None:
        """First scans run as tasks of the server, so they go on if the waiting turn is stopped."""
        for spec in specs:
            if spec not in self.first_scans:
                self.first_scans[spec] = anyio.Event()
                self.server.spawn(self._take_first_scan, spec)
            await self.first_scans[spec].wait()

    async def _take_first_scan(self, spec: TreeSpec) -> None:
        """If this fails, the call's own scan is the first, and reports the cause."""
        try:
            if tree := await to_thread.run_sync(self._new_tree, spec):
                async with self.lock:
                    self._drop_spare_trees([spec], tree.saved_in)
                    if self.trees.setdefault(spec, tree) is not tree:
                        tree.dirty_folders.close()
        finally:
            self.first_scans.pop(spec).set()

    def _new_tree(self, spec: TreeSpec) -> Tree | None:
        """None if the tree that we have is still good."""
        with self.repository.held(), ExitStack() as on_failure:
            saved_in = self.repository.listings / self.repository.epoch
            if (known := self.trees.get(spec)) and known.saved_in == saved_in:
                return None
            tree = Tree(spec, saved_in)
            on_failure.callback(tree.dirty_folders.close)
            with self.repository.session() as session:
                tree.scan(session.store, from_thread.check_cancelled)
            tree.save()
            on_failure.pop_all()
            return tree

    def _drop_spare_trees(self, wanted: Sequence[TreeSpec], saved_in: Path | None) -> None:
        idle = [tree for tree in self.trees.values() if not self._watchers(tree)]
        spare = [tree for tree in idle if tree.spec not in wanted][:-_IDLE_TREES]
        self._close([tree for tree in idle if tree.saved_in != saved_in or tree in spare])

    def _begin(self, watch: _Watch, specs: Sequence[TreeSpec], hold: ExitStack) -> None:
        hold.enter_context(self.repository.held())
        saved_in = self.repository.listings / self.repository.epoch
        self._drop_spare_trees(specs, saved_in)
        for spec in specs:
            tree = self.trees.pop(spec) if spec in self.trees else Tree(spec, saved_in)
            self.trees[spec] = tree  # Last, as the most recently used.
            watch.trees.append(tree)
        self._scan(watch.trees)
        self.watches.append(watch)

    def _end(self, watch: _Watch) -> None:
        if watch in self.watches:
            self._scan(watch.trees)
            self.watches.remove(watch)

    async def _catch_up(self, ignored: Collection[Path]) -> None:
        if watched := [tree for tree in self.trees.values() if self._watchers(tree)]:
            await self._attempt(partial(self._scan, watched, ignored))

    def _scan(self, trees: Sequence[Tree], ignored: Collection[Path] = ()) -> None:
        with self.repository.session() as session:
            found: dict[Journal, Changes] = {}
            # A scan after many changes is long. Stop may cut it short if nobody needs it.
            needed = any(self._watchers(tree) for tree in trees)
            check_cancelled = (lambda: None) if needed else from_thread.check_cancelled
            for tree in trees:
                changes = tree.scan(session.store, check_cancelled)
                for journal in self._watchers(tree):
                    share = found.setdefault(journal, Changes())
                    share.steps |= {
                        p: step for p, step in changes.steps.items() if p not in ignored
                    }
                    share.uncovered |= changes.uncovered.difference(ignored)
            for journal, changes in found.items():
                self._save(session, journal, changes)
        for tree in trees:
            tree.save()

    def _save(self, session: Session, journal: Journal, changes: Changes) -> None:
        if not changes.steps and changes.uncovered <= journal.record.uncovered:
            return
        epoch = self.repository.epoch
        if journal.epoch not in (None, epoch):  # A collection may have taken its bytes.
            journal.record = self.repository.load(journal.record.turn_id) or journal.record
        journal.epoch = epoch
        journal.record.add(changes)
        session.save(journal.record)

    def _watchers(self, tree: Tree) -> set[Journal]:
        return {watch.journal for watch in self.watches if tree in watch.trees}

    def _close(self, trees: Sequence[Tree]) -> None:
        for tree in trees:
            self.trees.pop(tree.spec).dirty_folders.close()

    async def _attempt(self, job: Callable[[], None], *journals: Journal) -> None:
        try:
            await to_thread.run_sync(job)
        except Exception as error:
            log.exception("checkpoints failed")
            for journal in {*journals, *(watch.journal for watch in self.watches)}:
                journal.record.expire()
                journal.epoch = None
                journal.on_failure(str(error))
            # The trees may name bytes that were never stored.
            self.watches.clear()
            self._close(list(self.trees.values()))

    def _tidy_soon(self, max_bytes: int) -> None:
        since = self.tidied_at
        if since is None or self.repository.bytes_written - since > max_bytes // 64:
            self.server.spawn(self._tidy, max_bytes)

    async def _tidy(self, max_bytes: int | None) -> None:
        def tidy() -> None:
            if self.repository.tidy(max_bytes) and max_bytes:
                self.tidied_at = self.repository.bytes_written

        async with self.lock:
            if not self.watches and self.repository.git_dir.exists():
                await self._attempt(tidy)


def store_step(session: Session, change: Change) -> Step:
    before, after = (session.store(c) if c else None for c in (change.before, change.after))
    return Step(before, after)


def _stored(session: Session, done: Sequence[Change]) -> Changes:
    changes = Changes()
    for change in done:
        if _was_transcoded(change):
            changes.uncovered.add(change.path)
        else:
            step = store_step(session, change)
            # A file that gave way to a folder is there twice.
            first = changes.steps.get(change.path, step)
            changes.steps[change.path] = Step(first.before, step.after)
    return changes


def _was_transcoded(change: Change) -> bool:
    """An editor saved a buffer in another encoding, so we know its old text but not its bytes."""
    before, after = change.before, change.after
    return bool(before and after and after.is_file and text_of(before) and text_of(after) is None)
