"""The threads in memory: loading and unloading them, and passing them between servers.

An idle thread goes to whichever server opens it. The one that had it then unloads it and tells its
clients. If one of them goes on to use it, it is loaded again, with its newer history.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

import anyio

from app_server.client import Client
from app_server.config.schema import Config
from app_server.ids import new_id, now_ms
from app_server.lineage import Lineage
from app_server.rpc.queues import Queues
from app_server.services.server import ServerServices
from app_server.services.team import Team
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.catalog import ThreadRow
from app_server.store.database import Database, StoreError
from app_server.store.log import Log
from app_server.store.store import check_id
from app_server.threads.claim import Claim
from app_server.threads.shown_settings import settings_updated
from app_server.threads.thread import LoadedThread
from protocol.errors import RpcError
from protocol.threads import (
    InactiveStatus,
    ThreadClosedNotification,
    ThreadStatusChangedNotification,
)

BUSY_RECHECK_SECONDS = 1
HANDOVER_CHECK_SECONDS = 0.5


class ForkSource(NamedTuple):
    row: ThreadRow
    log: Log
    before: int  # The position to stop at.


class _HandedOver(NamedTuple):
    """What is needed to take back a thread that another server took."""

    settings: Settings
    subscribers: list[Client]


class LoadedThreads:
    def __init__(
        self,
        server: ServerServices,
        queues: Queues,
        new_team: Callable[[LoadedThread], Team],
        pursue_goal: Callable[[LoadedThread], None],
        pass_on_settings: Callable[[LoadedThread], None],
    ) -> None:
        self._server = server
        self._new_team = new_team
        self._queues = queues
        self._pursue_goal = pursue_goal
        self._pass_on_settings = pass_on_settings
        self._threads: dict[str, LoadedThread] = {}
        self._handed_over: dict[str, _HandedOver] = {}
        self._idle_timers: dict[str, anyio.CancelScope] = {}
        self._watching_handovers = False

    def all(self) -> list[LoadedThread]:
        return [thread for thread in self._threads.values() if not thread.services.cancelled]

    def find(self, thread_id: str) -> LoadedThread | None:
        thread = self._threads.get(thread_id)
        return None if thread is None or thread.services.cancelled else thread

    def get(self, thread_id: str) -> LoadedThread:
        if thread := self.find(thread_id):
            return thread
        raise RpcError(f"thread not found: {check_id(thread_id)}")

    def is_open(self, thread_id: str) -> bool:
        """Whether clients may use the thread without resuming it."""
        return self.find(thread_id) is not None or thread_id in self._handed_over

    @asynccontextmanager
    async def created(
        self,
        settings: Settings,
        *,
        ephemeral: bool,
        source: ForkSource | None = None,
        lineage: Lineage | None = None,
    ) -> AsyncIterator[LoadedThread]:
        """A new thread, for the block to subscribe to."""
        store = None if ephemeral else self._server.store
        database, now = store.database if store else Database(None), now_ms()
        place = str(settings.cwd), settings.provider, settings.model
        row = ThreadRow(new_id(), *place, now, now, now, source=self._server.thread_source)
        if lineage:
            row = row._replace(parent=lineage.parent_id, lineage=lineage.to_json().decode())
        async with database.transaction():
            row = catalog.add(database, row)
        log = Log(database, row.key)
        claim = Claim(store, row.id, log)
        async with claim.taken():
            try:
                if source:
                    await log.copy_from(source.log, source.before)
                async with database.transaction():
                    log.append("settings", settings.to_json())
                    if source:
                        origin = source.row
                        kept = {"preview": origin.preview, "git_info": origin.git_info}
                        catalog.update(
                            database, log.key, listed=True, forked_from=origin.id, **kept
                        )
                    thread = LoadedThread(
                        self._server, row.id, log, claim, settings, self._update_idle_timer
                    )
            except BaseException:
                claim.close()
                raise
            async with self._started(thread):
                yield thread

    @asynccontextmanager
    async def claimed(self, thread_id: str) -> AsyncIterator[LoadedThread]:
        """A stored thread, up to date and ours to write. It is loaded if need be."""
        if thread := self.find(thread_id):
            async with thread.claim.taken() as was_held:
                if was_held or thread.claim.is_signed():
                    yield thread
                    return
            await self._hand_over(thread)
        async with self._loaded(thread_id) as thread:
            yield thread

    @asynccontextmanager
    async def borrowed(self, thread_id: str) -> AsyncIterator[LoadedThread]:
        """As `claimed`, but a thread that no client has open is unloaded afterwards."""
        was_open = self.is_open(thread_id)
        async with self.claimed(thread_id) as thread:
            yield thread
        if not was_open:
            await self._stop(thread)

    @asynccontextmanager
    async def taken_out(self, thread_id: str) -> AsyncIterator[ThreadRow]:
        """A stored thread, loaded in no server for the length of the block."""
        store = self._server.store
        row = store.existing(thread_id)
        if thread := self.find(thread_id):
            await self.unload(thread)
        await store.database.caught_up()
        claim = Claim(store, thread_id, Log(store.database, row.key))
        try:
            async with claim.taken():
                async with store.database.transaction():
                    store.existing(thread_id)
                    claim.sign()
                self._handed_over.pop(thread_id, None)
                yield row
        finally:
            claim.close()

    async def current(self, thread_id: str) -> LoadedThread | None:
        """As `find`, after making sure that no other server has taken the thread."""
        thread = self.find(thread_id)
        if thread and _was_taken(thread):
            await self._hand_over(thread)
            return None
        return thread

    async def unload(self, thread: LoadedThread) -> None:
        watchers, status = thread.watchers, InactiveStatus(type="notLoaded")
        await self._stop(thread)
        for emit in watchers:
            emit(ThreadStatusChangedNotification(thread_id=thread.id, status=status))

    def keep(self, child: LoadedThread, parent: LoadedThread | None) -> None:
        """Keep a sub-agent in memory for as long as its parent has it open."""
        child.parent = parent
        child.subscribers.parent = parent.subscribers if parent else None
        self._update_idle_timer(child)

    def unsubscribe(self, thread_id: str, client: Client) -> bool:
        """False if the client was not subscribed."""
        if (away := self._handed_over.get(thread_id)) and client in away.subscribers:
            away.subscribers.remove(client)
        thread = self.find(thread_id)
        if thread is None or client not in thread.subscribers.clients:
            return False
        thread.subscribers.remove(client)
        return True

    @asynccontextmanager
    async def _loaded(self, thread_id: str) -> AsyncIterator[LoadedThread]:
        store = self._server.store
        if closing := self._threads.get(thread_id):
            await closing.closed.wait()
        await store.database.caught_up()  # An unloaded thread keeps its claim until then.
        log = Log(store.database, store.existing(thread_id).key)
        claim, away = Claim(store, thread_id, log), self._handed_over.get(thread_id)
        async with claim.taken():
            async with store.database.transaction():
                row = store.existing(thread_id)  # Its last writer may have just deleted it.
                if away and row.archived:
                    raise archived(thread_id)
                settings = stored_settings(log)
                if away:
                    settings = settings.model_copy(update={"config": away.settings.config})
                thread = LoadedThread(
                    self._server, thread_id, log, claim, settings, self._update_idle_timer
                )
            async with self._started(thread):
                if away:
                    self._welcome_back(thread, self._handed_over.pop(thread_id))
                yield thread

    def _welcome_back(self, thread: LoadedThread, away: _HandedOver) -> None:
        for client in away.subscribers:
            if not client.cancelled:
                thread.subscribers.add(client)
        self._update_idle_timer(thread)
        if thread.settings != away.settings:
            thread.subscribers.emit(settings_updated(thread.id, thread.settings))

    async def _hand_over(self, thread: LoadedThread) -> None:
        if subscribers := list(thread.subscribers.clients):
            self._handed_over[thread.id] = _HandedOver(thread.settings, subscribers)
        await self._close(thread)

    async def _close(self, thread: LoadedThread) -> None:
        watchers = thread.watchers
        await self.unload(thread)
        for emit in watchers:
            emit(ThreadClosedNotification(thread_id=thread.id))

    @asynccontextmanager
    async def _started(self, thread: LoadedThread) -> AsyncIterator[None]:
        """Run the thread. If the block fails before anyone follows it, it is unloaded again."""
        ready = anyio.Event()
        self._threads[thread.id] = thread
        thread.services.new_team = partial(self._new_team, thread)
        thread.pursue_goal = partial(self._pursue_goal, thread)
        thread.pass_on_settings = partial(self._pass_on_settings, thread)
        self._server.spawn(self._own, thread, ready)
        if not (self._watching_handovers or thread.services.ephemeral):
            self._watching_handovers = True
            self._server.spawn(self._watch_for_handovers)
        with anyio.CancelScope(shield=True):
            await ready.wait()
        try:
            yield
        except BaseException:
            if not thread.subscribers.clients:
                thread.services.cancel()
            raise

    async def _stop(self, thread: LoadedThread) -> None:
        thread.services.cancel()
        await thread.closed.wait()

    async def _own(self, thread: LoadedThread, ready: anyio.Event) -> None:
        try:
            await thread.services.run_until_cancelled(ready.set)
        finally:
            del self._threads[thread.id]
            for client in list(thread.subscribers.clients):
                thread.subscribers.remove(client)
            self._update_idle_timer(thread)
            thread.claim.close()
            thread.closed.set()

    async def _watch_for_handovers(self) -> None:
        seen = None
        while True:
            await anyio.sleep(HANDOVER_CHECK_SECONDS)
            with suppress(StoreError):  # The next request that needs the store will report it.
                if seen != (seen := self._server.store.database.others_commits()):
                    for thread in self.all():
                        if _was_taken(thread):
                            self._server.spawn(self._hand_over_in_turn, thread.id)
                        elif thread.subscribers.clients and thread.services.refresh_goal():
                            thread.pursue_goal()

    async def _hand_over_in_turn(self, thread_id: str) -> None:
        async with self._queues.of(thread_id):
            await self.current(thread_id)

    def _update_idle_timer(self, thread: LoadedThread) -> None:
        """Start the timer that unloads a thread with no subscribers, or cancel it."""
        if thread.subscribers.clients or thread.parent or thread.services.cancelled:
            if timer := self._idle_timers.pop(thread.id, None):
                timer.cancel()
        elif thread.id not in self._idle_timers:
            timer = self._idle_timers[thread.id] = anyio.CancelScope()
            self._server.spawn(self._unload_when_idle, thread, timer)

    async def _unload_when_idle(self, thread: LoadedThread, timer: anyio.CancelScope) -> None:
        delay = Config().thread_unload_delay_secs
        with suppress(RpcError):  # Broken config is no reason to stay in memory.
            delay = thread.config().thread_unload_delay_secs
        with timer:
            await anyio.sleep(delay)
            while not await self._unload_if_idle(thread, timer):
                await anyio.sleep(BUSY_RECHECK_SECONDS)

    async def _unload_if_idle(self, thread: LoadedThread, timer: anyio.CancelScope) -> bool:
        async with self._queues.of(thread.id):
            if timer.cancel_called or thread.claim.in_use:
                return False
            del self._idle_timers[thread.id]
            await self._close(thread)
            return True


def stored_settings(log: Log) -> Settings:
    entry = log.latest("settings")
    if entry is None:
        raise StoreError(log.database.path, "a thread's settings are missing")
    return log.parse(entry, Settings)


def archived(thread_id: str) -> RpcError:
    return RpcError(f"session {thread_id} is archived. Unarchive it first.")


def _was_taken(thread: LoadedThread) -> bool:
    return not thread.claim.held and not thread.claim.is_signed()
