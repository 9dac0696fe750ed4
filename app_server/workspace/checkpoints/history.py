"""Watches trees while calls run, so that each change on disk can be given to its author.

The watched trees are scanned before a call, now and then while it runs, and after it. Our own
writes (patches and undos) are known exactly, and are kept out of what a scan finds. Recording never
fails a call. One lock orders scans and writes, but for the first scan of a tree, which is long and
no turn's.
"""

import logging
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path

import anyio
from anyio import from_thread, to_thread

from app_server.processes.keepers import Keepers
from app_server.scope import ServerScope
from app_server.workspace.checkpoints import FOLDER, collection
from app_server.workspace.checkpoints.authors import (
    Attribution,
    Elsewhere,
    doubt_contested,
    name_unseen_writes,
    name_writes_now_in_view,
)
from app_server.workspace.checkpoints.claims import Claims
from app_server.workspace.checkpoints.journal import Journal, Watch
from app_server.workspace.checkpoints.recovery import HEARTBEAT_SECONDS, finish_records
from app_server.workspace.checkpoints.repository import CheckpointError, Repository
from app_server.workspace.checkpoints.running import Running, claimed_by, saved_elsewhere
from app_server.workspace.checkpoints.tree import TreeSpec
from app_server.workspace.checkpoints.trees import Trees
from app_server.workspace.files import Change
from app_server.workspace.rollback import roll_back_abandoned
from protocol.turns import WarningNotification

log = logging.getLogger(__name__)

# Scans during a command tell its writes from the user's. They get rarer while it keeps writing.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 3.0
# What changes during so short a call is taken for its work, even if nothing else says so.
_BRIEF_NANOSECONDS = 2_000_000_000
_NO_ROOM = "The disk is nearly full, so undo does not cover some files. It lists those that change."


class Checkpoints:
    def __init__(self, server: ServerScope, keepers: Keepers) -> None:
        self.server = server
        self.repository = Repository(server.home.folder(FOLDER), keepers)
        self.undos = 0
        self._lock = anyio.Lock()
        self._running = Running(self.repository.folder / "running")
        self._trees = Trees(self.repository, self._running)
        self._first_scans: dict[TreeSpec, anyio.Event] = {}  # Those under way.
        self._watches: list[Watch] = []
        self._hold = ExitStack()  # On the repository, for as long as there are watches.
        self._saves: dict[str, str] = {}
        self._is_polling = False
        self._tidied_at: int | None = None  # The repository's `bytes_written` then.
        server.on_close(self._running.close)

    async def warm_up(self, specs: Sequence[TreeSpec], max_bytes: int) -> None:
        """Take the first scans, as tasks of the server, so they go on if the turn is stopped."""
        for spec in specs:
            if spec not in self._first_scans:
                self._first_scans[spec] = anyio.Event()
                self.server.spawn(self._take_first_scan, spec)
            await self._first_scans[spec].wait()
        self._tidy_soon(max_bytes)

    async def prepare(self, specs: Sequence[TreeSpec], max_bytes: int) -> None:
        """As `warm_up`, but at no cost for trees that this process already has."""
        if any(spec in self._first_scans or not self._trees.has(spec) for spec in specs):
            await self.warm_up(specs, max_bytes)

    async def begin(self, watch: Watch, specs: Sequence[TreeSpec], *, observed: bool) -> None:
        """The caller must `end` the watch, even if this is cancelled."""
        async with self._lock:
            await self._attempt(partial(self._begin, watch, specs, observed), watch.journal)
        if not self._is_polling:
            self._is_polling = True
            self.server.spawn(self._poll)

    async def hand_over(self, watch: Watch, journal: Journal) -> None:
        """From now on the command's writes are another turn's."""

        def hand_over() -> None:
            if watch in self._watches:
                self._scan()
                watch.journal = journal
                self._running.announce(watch)

        async with self._lock:
            await self._attempt(hand_over)

    async def settle(self, watch: Watch, *, end: bool = False) -> None:
        """Record what the call has done so far, and perhaps stop watching it."""
        with anyio.CancelScope(shield=True):
            is_brief = time.time_ns() - watch.began < _BRIEF_NANOSECONDS
            if not self._is_idle(watch):
                async with self._lock:
                    await self._attempt(partial(self._settle, watch, is_brief))
            if end:
                async with self._lock:
                    self._end(watch)
            self._tidy_soon(watch.journal.max_bytes)

    async def note_save(self, path: str, text: str) -> None:
        """An editor is about to save this. What the file holds until then is not the user's."""
        await to_thread.run_sync(self._running.tell_of_save, path)
        if any(not watch.is_observed for watch in self._watches):
            async with self._lock:
                await self._catch_up(saving={path: text})
                self._saves[path] = text

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[set[str]]:
        """For our own writes. No running call is given the paths that the block adds to the set."""
        written: set[str] = set()
        async with self._lock:
            with anyio.CancelScope(shield=True):
                await self._catch_up()
            try:
                yield written
            finally:
                with anyio.CancelScope(shield=True):
                    await self._catch_up(written)

    async def bring_up_to_date(self) -> None:
        """Complete the records, with what running calls and killed servers have done."""
        async with self._lock:
            await to_thread.run_sync(self._recover)
            await self._catch_up()

    async def add(self, journal: Journal, done: Sequence[Change]) -> None:
        """Record a patch, from inside `writing`."""

        def save() -> None:
            with self.repository.held(), self.repository.session() as session:
                journal.refresh(self.repository, self.undos)
                sides = (side for change in done for side in (change.before, change.after))
                if sum(len(side.data) for side in sides if side) <= self.repository.room():
                    journal.add_patch(session, done)
                else:
                    from_thread.run_sync(journal.warn, _NO_ROOM)
                    for change in done:
                        journal.leave(str(change.path))
                journal.save(session)

        with anyio.CancelScope(shield=True):
            await self._attempt(save, journal)
        self._tidy_soon(journal.max_bytes)

    async def forget(
        self, thread_id: str, heir_of: Callable[[str], str | None], *, was_last: bool = True
    ) -> None:
        """Delete a thread's checkpoints, bytes and all, but for turns that another thread has too.

        `heir_of` gives that thread's id for a turn's. If the thread `was_last` in its workspace,
        the copy of that goes even if no turn changed anything.
        """

        def forget() -> None:
            self._recover()
            with self.repository.held():
                turns = [each.turn_id for each in self.repository.turns(thread_id)]
                heirs = {x: heir for x in turns if (heir := from_thread.run_sync(heir_of, x))}
                if self.repository.forget(thread_id, heirs) or was_last:
                    collection.request_collection(self.repository)

        async with self._lock:
            await self._attempt(forget)
        self._tidied_at = None
        for ended in list(self._first_scans.values()):  # Each holds the repository.
            await ended.wait()
        await self._tidy(None)

    async def _take_first_scan(self, spec: TreeSpec) -> None:
        """If this fails, the call's own scan is the first, and reports the cause."""
        try:
            if scanned := await to_thread.run_sync(self._trees.scan_anew, spec):
                with anyio.CancelScope(shield=True):
                    async with self._lock:
                        await self._attempt(partial(self._trees.adopt, *scanned, self._watches))
        finally:
            self._first_scans.pop(spec).set()

    async def _poll(self) -> None:
        pause, beat = _SHORTEST_PAUSE, time.monotonic()
        try:
            while self._watches:
                await anyio.sleep(pause)
                observed = [watch for watch in self._watches if watch.claims]
                if time.monotonic() - beat > HEARTBEAT_SECONDS:
                    beat = time.monotonic()
                    for file in (watch.file for watch in self._watches if not watch.claims):
                        with suppress(OSError):
                            os.utime(file or "")
                if not any(map(_has_news, observed)):
                    pause = _SHORTEST_PAUSE
                    continue
                began, written = time.monotonic(), self.repository.bytes_written
                async with self._lock:
                    await self._catch_up()
                was_busy = self.repository.bytes_written > written
                pause = min(pause * 2, _LONGEST_PAUSE) if was_busy else _SHORTEST_PAUSE
                pause = max(pause, min(time.monotonic() - began, _LONGEST_PAUSE))
                self._tidy_soon(observed[0].journal.max_bytes)
        finally:
            self._is_polling = False

    def _is_idle(self, watch: Watch) -> bool:
        """Whether it is known to have written nothing that is still to be recorded."""
        if watch.claims is None or self._lock.locked():
            return False
        with suppress(OSError):
            return not (watch.claims.live or watch.claims.has_news)
        return False

    def _begin(self, watch: Watch, specs: Sequence[TreeSpec], observed: bool) -> None:
        if not self._watches:
            self._hold.close()
            self._hold.enter_context(self.repository.held())
        watch.trees = self._trees.take(specs, self._watches)
        self._scan(also=watch)
        watch.began, watch.file = time.time_ns(), self._running.new_notes()
        if observed:
            watch.claims = Claims(watch.file)
        else:
            watch.began_count = self.repository.count()
        self._running.announce(watch)
        self._watches.append(watch)
        if any(tree.lacked_room for tree in watch.trees):
            from_thread.run_sync(watch.journal.warn, _NO_ROOM)

    def _settle(self, watch: Watch, is_brief: bool) -> None:
        if watch in self._watches:
            self._scan(trusted=watch if is_brief and not watch.claims else None)

    def _end(self, watch: Watch) -> None:
        if watch in self._watches:
            self._watches.remove(watch)
        self._running.withdraw(watch)
        if not self._watches:
            self._hold.close()
            self._saves.clear()

    async def _catch_up(
        self, ours: Collection[str] = (), saving: dict[str, str] | None = None
    ) -> None:
        if self._watches:
            await self._attempt(partial(self._scan, ours, saving=saving))

    def _scan(
        self,
        ours: Collection[str] = (),
        *,
        also: Watch | None = None,
        trusted: Watch | None = None,
        saving: dict[str, str] | None = None,
    ) -> None:
        """Scan every watched tree, and `also` those of a watch that is about to begin."""
        watches, repository = self._watches, self.repository
        trees = {tree for watch in [*watches, also] if watch for tree in watch.trees}
        observed = {watch: watch.claims for watch in watches if watch.claims}
        journals = {watch.journal for watch in watches}
        # A scan after many changes is long. Stop may cut it short if nobody needs it.
        check_cancelled = (lambda: None) if watches else from_thread.check_cancelled
        for claims in observed.values():
            claims.before_scan()
            # Or else a save just before the command closes the file would go uncounted.
            for tree, path in product(trees, claims.held):
                tree.dirty_folders.count_apart(path)
        with repository.session() as session:
            found = {x: x.scan(session.store, check_cancelled, repository.room()) for x in trees}
            events: Counter[str] = Counter()
            for tree in trees:
                events |= tree.dirty_folders.writes
            for journal in journals:
                journal.refresh(repository, self.undos)
            for watch, claims in observed.items():
                claims.after_scan(events)
                while claims.born:
                    watch.journal.note_birth(claims.born.pop())
            for watch in watches if saving else ():
                watch.typed |= {Path(path): text for path, text in (saving or {}).items()}
            attribution = Attribution(watches, events, self._saves, self._look_elsewhere)
            for tree, differences in found.items():
                for path in ours:
                    differences.pop(path, None)
                attribution.assign(tree, differences)
            for path in [x for x in self._saves if any(x in each for each in found.values())]:
                del self._saves[path]
            for watch, claims in observed.items():
                name_unseen_writes(watch, claims)
                doubt_contested(watch.journal, claims)
                claims.expire()
            for watch in watches:
                if not watch.is_observed:
                    name_writes_now_in_view(watch)
            if trusted and trusted.tentative:
                trusted.journal.record.doubtful -= trusted.tentative
                trusted.journal.is_unsaved, trusted.tentative = True, set()
            for journal in journals:
                journal.save(session)
        for tree in trees:
            self._trees.save(tree)

    def _look_elsewhere(self) -> Elsewhere:
        found = Elsewhere(set(), set(), set(), set())
        for call in self._running.calls_elsewhere():
            if call.observed:
                found.claimed.update(claimed_by(call))
            else:
                found.unobserved_roots.update(str(spec.root) for spec in call.specs)
        blind = [watch for watch in self._watches if not watch.is_observed]
        found.saved.update(*(saved_elsewhere(watch.file) for watch in blind if watch.file))
        since = min(watch.began_count or watch.began for watch in blind)
        with self.repository.session() as session:
            for record in session.saved_after(since, but=(x.journal.record for x in blind)):
                certain = record.steps.keys() - record.doubtful
                found.written.update((path, record.net(path).after) for path in certain)
                found.written.update((path, step.after) for path, step in record.undone.items())
                found.written.update(record.redone.items())
        return found

    def _recover(self) -> None:
        roll_back_abandoned(self.server.home)
        for folder in self._running.abandoned():
            try:
                with self.repository.held():
                    finish_records(self.repository, folder, self._trees.new)
            except (CheckpointError, OSError) as error:
                self._warn(f"What a server did before it died cannot be undone: {error}")

    async def _attempt(self, job: Callable[[], None], *journals: Journal) -> None:
        try:
            await to_thread.run_sync(job)
        except Exception as error:
            log.exception("checkpoints failed")
            for journal in {*journals, *(watch.journal for watch in self._watches)}:
                journal.give_up(str(error))
            # The trees may name bytes that were never stored.
            for watch in list(self._watches):
                self._end(watch)
            self._trees.close_all()

    def _tidy_soon(self, max_bytes: int) -> None:
        since = self._tidied_at
        if since is None or self.repository.bytes_written - since > max_bytes // 64:
            self.server.spawn(self._tidy, max_bytes)

    async def _tidy(self, max_bytes: int | None) -> None:
        def tidy() -> None:
            self._recover()
            self.repository.sweep()
            try:
                is_done = self._collect_if_due(max_bytes)
            except (CheckpointError, OSError) as error:
                self._warn(f"Old checkpoints could not be removed: {error}")
                is_done = True  # It is tried again once more has been written.
            if is_done and max_bytes:
                self._tidied_at = self.repository.bytes_written

        async with self._lock:
            if self.repository.git_dir.exists():
                await self._attempt(tidy)

    def _collect_if_due(self, max_bytes: int | None) -> bool:
        """False if it has to wait for another process."""
        requested = collection.is_requested(self.repository)
        if not requested and not (
            max_bytes and collection.is_too_large(self.repository, max_bytes)
        ):
            return True
        # After a deletion, a copy of a workspace stays only if a call needs it now.
        kept = self._trees.worth_keeping(self._watches, or_latest=not requested)
        blobs = {blob for tree in kept for blob in tree.blobs()}
        self._hold.close()
        try:
            epoch = collection.collect(self.repository, max_bytes, blobs, self._warn)
        finally:
            if self._watches:
                self._hold.enter_context(self.repository.held())
        if epoch is not None:
            self._trees.keep_only(kept, epoch, self._watches)
        return epoch is not None

    def _warn(self, message: str) -> None:
        """From a worker thread, to every client."""
        log.warning(message)
        from_thread.run_sync(self.server.broadcast, WarningNotification(message=message))


def _has_news(watch: Watch) -> bool:
    with suppress(OSError):
        if watch.claims and watch.claims.has_news:
            return True
    return any(tree.dirty_folders.has_events for tree in watch.trees)
